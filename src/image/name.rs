//! Symbol names and strings as an assembler reads them. The IL quotes both in the same way.
//!
//! GNU as takes any quoted name in a directive, but in an instruction it looks inside the quotes
//! for `%`, `@`, `,` and more. Instructions reach such a name through an alias:
//!
//! ```text
//! .weakref .Lqn7, "a@b"
//! call .Lqn7@PLT
//! ```

use super::{Section, Symbol, Symbols};
use crate::base::Id;

/// How every label that the compiler makes up begins.
pub(crate) const OWN_PREFIX: &str = ".Lq";

/// Whether every assembler takes this as one word, with no quotes.
pub(crate) fn is_plain(name: &[u8]) -> bool {
    let is_inner = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$".contains(byte);
    matches!(name, [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'.', ..]) && name.iter().all(is_inner)
}

/// Why no quoting lets an assembler take this name, if none does.
pub(crate) fn unspellable(name: &[u8], is_section: bool) -> Option<&'static str> {
    let is_own_label = matches!(
        name.strip_prefix(OWN_PREFIX.as_bytes()),
        Some([b'0'..=b'9', ..] | [b'n', b'0'..=b'9', ..])
    );
    match name {
        _ if is_own_label || name == b"." => Some("is reserved"),
        _ if name.contains(&b'\n') => Some("holds a newline"),
        _ if is_section => Some("is a section's"),
        [b'.', ..] => Section::known(name).map(|_| "is a section's"),
        _ => None,
    }
}

/// Whether instructions must use the symbol's [`alias`].
pub(crate) fn has_alias(name: &[u8]) -> bool {
    let is_inert = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$ :<>-".contains(byte);
    name.iter().any(|byte| byte.is_ascii() && !is_inert(byte))
}

pub(crate) fn alias(symbol: Symbol) -> String {
    format!("{OWN_PREFIX}n{}", symbol.index())
}

/// Writes a symbol as an instruction or a data directive refers to it.
pub(crate) fn write_name(out: &mut Vec<u8>, symbols: &Symbols, symbol: Symbol) {
    let name = &symbols[symbol].name;
    if has_alias(name) {
        out.extend_from_slice(alias(symbol).as_bytes());
    } else {
        write_full_name(out, name);
    }
}

/// Writes a name as a label or a linkage directive spells it. It holds no newline.
pub(crate) fn write_full_name(out: &mut Vec<u8>, name: &[u8]) {
    if is_plain(name) {
        return out.extend_from_slice(name);
    }
    out.push(b'"');
    for &byte in name {
        if matches!(byte, b'"' | b'\\') {
            out.push(b'\\');
        }
        out.push(byte);
    }
    out.push(b'"');
}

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
