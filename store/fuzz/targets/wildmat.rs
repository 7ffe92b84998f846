//! A wildmat means the same when it is written and read back.

#![no_main]

use compeer_protocol::{GroupName, Wildmat, glob_matches};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (pattern, name) = text.split_once('\n').unwrap_or((text, "a.b"));
    glob_matches(pattern.as_bytes(), name.as_bytes());
    if let (Ok(wildmat), Ok(group)) = (pattern.parse::<Wildmat>(), name.parse::<GroupName>()) {
        let again: Wildmat = wildmat.to_string().parse().expect("what is written can be read");
        assert_eq!(again.matches(&group), wildmat.matches(&group));
    }
});
