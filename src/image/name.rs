//! Symbol names as an assembler reads them.

use super::{Symbol, Symbols};

/// Whether every assembler takes this as one word, with no quotes.
pub(super) fn is_plain(name: &[u8]) -> bool {
    let is_inner = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$".contains(byte);
    matches!(name, [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'.', ..]) && name.iter().all(is_inner)
}

/// Writes a symbol as an instruction or a data directive refers to it.
pub(crate) fn write_name(out: &mut Vec<u8>, symbols: &Symbols, symbol: Symbol) {
    out.extend_from_slice(&symbols[symbol].name);
}
