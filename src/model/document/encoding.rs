//! Bytes to text: UTF-8 with or without a byte order mark, and the UTF-16 that PowerShell writes.

use super::DocumentError;

pub fn decode(bytes: &[u8]) -> Result<String, DocumentError> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let good = &bytes[..error.utf8_error().valid_up_to()];
            let line = good.split(|byte| *byte == b'\n').count();
            DocumentError::new(
                line,
                "this is neither UTF-8 nor UTF-16; save the file as UTF-8",
            )
        })?,
    };
    // Files joined with `cat` have a mark at the start of each.
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace("\n\u{feff}", "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, DocumentError> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    text.ok()
        .filter(|_| rest.is_empty())
        .ok_or_else(|| DocumentError::new(1, "this is damaged UTF-16 text"))
}
