//! Spells bytes as a quoted string, which assemblers and the IL read alike.

/// Writes a quoted string. Three octal digits are the one escape that all assemblers read alike.
pub(crate) fn write_string(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'"');
    for &byte in bytes {
        if matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\') {
            out.push(byte);
        } else {
            let digit = |shift: u8| b'0' + (byte >> shift & 7);
            out.extend([b'\\', digit(6), digit(3), digit(0)]);
        }
    }
    out.push(b'"');
}

/// Returns bytes as a string of the IL, with quotes and escapes.
pub(crate) fn quoted(bytes: &[u8]) -> String {
    let mut spelling = Vec::new();
    write_string(&mut spelling, bytes);
    String::from_utf8_lossy(&spelling).into()
}
