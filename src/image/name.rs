//! Symbol names and strings as an assembler reads them. The IL quotes both in the same way.
//!
//! GNU as takes any quoted name in a directive, but in an instruction it looks inside the quotes
//! for `%`, `@`, `,` and more. Instructions reach such a name through an alias:
//!
//! ```text
//! .weakref .Lqn7, "a@b"
//! call .Lqn7@PLT
//! ```

use std::borrow::Cow;
use std::fmt::Display;

use super::{Binding, Format, Section, Symbol, Symbols};
use crate::base::Id;

/// Returns whether every assembler takes this name as one word, with no quotes.
pub(crate) fn is_plain(name: &[u8]) -> bool {
    let is_inner = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$".contains(byte);
    matches!(name, [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'.', ..]) && name.iter().all(is_inner)
}

/// A module's symbols, as a format spells them.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub format: Format,
    pub symbols: &'a Symbols,
}

impl<'a> Names<'a> {
    /// Returns the name by which the linker knows a symbol.
    pub fn linked(self, symbol: Symbol) -> Cow<'a, [u8]> {
        let info = &self.symbols[symbol];
        match self.format {
            Format::MachO if !info.is_verbatim => [b"_", &*info.name].concat().into(),
            _ => (&*info.name).into(),
        }
    }

    /// If an assembler cannot take a symbol's name however it is quoted, returns the reason, as the
    /// end of a sentence about the name. `is_section` says that a section has the same name.
    pub fn unspellable(self, symbol: Symbol, is_section: bool) -> Option<&'static str> {
        let name = &*self.linked(symbol);
        let is_own_label = matches!(
            name.strip_prefix(self.format.data_prefix().as_bytes()),
            Some([b'0'..=b'9', ..] | [b'n', b'0'..=b'9', ..])
        );
        let is_weak = self.symbols[symbol].binding == Binding::Weak;
        match name {
            _ if is_own_label || name == b"." => Some("is reserved"),
            _ if name.contains(&b'\n') => Some("holds a newline"),
            [b'L', ..] if self.format == Format::MachO => Some("is reserved"),
            _ if self.format == Format::MachO => None,
            // Through an alias, GNU as gets a weak definition's address wrong by its offset.
            _ if self.format == Format::Coff && is_weak && self.has_alias(symbol) => {
                Some("is weak, and looks like part of an operand")
            }
            _ if is_section => Some("is a section's"),
            [b'.', ..] => Section::is_known(self.format, name).then_some("is a section's"),
            _ => None,
        }
    }

    /// Returns whether instructions must use the symbol's [alias](Self::alias).
    pub fn has_alias(self, symbol: Symbol) -> bool {
        let info = &self.symbols[symbol];
        match self.format {
            Format::Elf => {
                let is_inert =
                    |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$ :<>-".contains(byte);
                info.name
                    .iter()
                    .any(|byte| byte.is_ascii() && !is_inert(byte))
            }
            // Mach-O text is never given to GNU as.
            Format::MachO => false,
            // Clang has no `.weakref` for COFF, so a name gets an alias only if GNU as misreads it.
            Format::Coff => {
                const SUFFIX: &[u8] = b"@SECREL32";
                let mut parts = info.name.windows(SUFFIX.len());
                let misread: &[u8] = match info.binding {
                    _ if info.thread_local => br#""\,;@"#,
                    // A weak symbol is named only by a pointer in data, never by an instruction.
                    Binding::Weak => b"",
                    _ => br#""\"#,
                };
                info.name.starts_with(b"%")
                    || info.name.iter().any(|byte| misread.contains(byte))
                    || parts.any(|it| it.eq_ignore_ascii_case(SUFFIX))
            }
        }
    }

    /// Returns the plain label that stands for a symbol whose own name would be misread.
    pub fn alias(self, symbol: Symbol) -> String {
        format!("{}n{}", self.format.own_prefix(), symbol.index())
    }

    /// Returns the label of a symbol's *annex*, the bytes that it has besides its own: a function's
    /// literals, or on Mach-O a thread-local's initial value.
    pub fn annex(self, symbol: Symbol) -> impl Display + use<> {
        let prefix = self.format.data_prefix();
        std::fmt::from_fn(move |out| write!(out, "{prefix}{}_0", symbol.index()))
    }

    /// Returns the label of the record of a function's stack maps.
    pub fn maps_label(self, function: Symbol) -> String {
        format!("{}{}_maps", self.format.data_prefix(), function.index())
    }

    /// Returns the label of the return address of the call that has this index in a function's
    /// stack maps.
    pub fn return_label(self, function: Symbol, call: usize) -> String {
        format!("{}{}_r{call}", self.format.own_prefix(), function.index())
    }

    /// Writes a symbol as an instruction or a data directive refers to it.
    pub fn write_reference(self, out: &mut Vec<u8>, symbol: Symbol) {
        if self.has_alias(symbol) {
            out.extend_from_slice(self.alias(symbol).as_bytes());
        } else {
            write_full_name(out, &self.linked(symbol));
        }
    }
}

/// Writes a name as a label or a linkage directive spells it. The name must hold no newline.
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
