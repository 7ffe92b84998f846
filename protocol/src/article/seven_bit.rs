//! Two character sets for Korean and Chinese are 8-bit ones with the high bits taken off. This puts those bits back.

/// RFC 1557 has Korean text between the bytes "shift out" and "shift in", after one announcement.
pub(super) fn iso_2022_kr_as_euc_kr(mut text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    let mut is_shifted = false;
    loop {
        let length = match text {
            [] => return out,
            [0x1b, b'$', b')', b'C', ..] => 4,
            [shift @ (0x0e | 0x0f), ..] => {
                is_shifted = *shift == 0x0e;
                1
            }
            [byte, ..] => {
                is_shifted &= *byte != b'\n';
                out.push(if is_shifted && byte.is_ascii_graphic() { byte | 0x80 } else { *byte });
                1
            }
        };
        text = &text[length..];
    }
}

/// RFC 1843 has Chinese text between `~{` and `~}`.
pub(super) fn hz_as_gbk(mut text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    let mut is_shifted = false;
    loop {
        let length = match text {
            [] => return out,
            [b'~', shift @ (b'{' | b'}'), ..] => {
                is_shifted = *shift == b'{';
                2
            }
            [first @ b'!'..=b'~', second @ b'!'..=b'~', ..] if is_shifted => {
                out.extend([first | 0x80, second | 0x80]);
                2
            }
            [b'~', b'\r', b'\n', ..] => 3,
            [b'~', b'~', ..] => {
                out.push(b'~');
                2
            }
            [byte, ..] => {
                is_shifted &= *byte != b'\n';
                out.push(*byte);
                1
            }
        };
        text = &text[length..];
    }
}
