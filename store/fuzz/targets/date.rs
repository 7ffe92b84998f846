//! A date that is read can be written, and read back.

#![no_main]

use compeer_protocol::Time;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(time) = Time::from_header(bytes) {
        assert_eq!(Time::from_header(time.to_header().as_bytes()), Some(time));
    }
});
