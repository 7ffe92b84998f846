//! Any text as a ticket, and any bytes as what its checksum covers.

#![no_main]

use compeer_protocol::mesh::{Ticket, decode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = String::from_utf8_lossy(bytes).parse::<Ticket>();
    if let Ok(Ok(again)) = decode::<Ticket>(bytes).map(|ticket| ticket.to_string().parse::<Ticket>()) {
        assert_eq!(again.to_string().parse().as_ref(), Ok(&again));
    }
});
