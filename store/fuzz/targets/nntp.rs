//! Any line is a command or an error, and a block is the same however it is cut into pieces.

#![no_main]

use compeer_protocol::{
    Time,
    nntp::{Block, BlockReader, Command, LineEnd},
};

fn read_in_pieces(bytes: &[u8], size: usize, line_end: LineEnd) -> Option<Block> {
    let (mut reader, mut left) = (BlockReader::new(1000, line_end), Vec::new());
    bytes.chunks(size).find_map(|piece| {
        let input = [&left[..], piece].concat();
        let mut rest = &input[..];
        let block = reader.read(&mut rest);
        left = rest.to_vec();
        block
    })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = Command::parse(bytes, Time(1_700_000_000));
    for line_end in [LineEnd::Crlf, LineEnd::Lf] {
        assert_eq!(read_in_pieces(bytes, 1 + bytes.len() % 5, line_end), read_in_pieces(bytes, usize::MAX, line_end));
    }
});
