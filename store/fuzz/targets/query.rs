//! Any text is a search or an error that can be shown.

#![no_main]

use compeer_store::search::Query;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = text.parse::<Query>() {
        assert!(!error.to_string().is_empty());
    }
});
