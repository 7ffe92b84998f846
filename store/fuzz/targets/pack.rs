//! Any bytes as a pack, as the text of a sound bundle of either version or of a chunk from a member, and as a table whose checksum holds.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    compeer_store::read_as_pack_and_table(&folder.path().join("file"), bytes).expect("the disk works");
});
