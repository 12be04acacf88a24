//! The names that no quoting lets an assembler take.

use crate::Error;
use crate::base::{HashSet, IdVec};
use crate::image::{Binding, OWN_PREFIX, Section, SectionId, Symbols, alias, is_implied_section};

/// Renames each local symbol that assembly cannot spell, and refuses any other.
/// Instructions hold names as text, so this comes before code generation.
pub(crate) fn adapt_names(
    symbols: &mut Symbols,
    sections: &IdVec<SectionId, Section>,
) -> Result<(), Error> {
    let sections: HashSet<&[u8]> = sections.iter().map(|section| &*section.name).collect();
    for symbol in symbols.ids() {
        let info = &mut symbols[symbol];
        let name = &*info.name;
        let is_own_label = matches!(
            name.strip_prefix(OWN_PREFIX.as_bytes()),
            Some([b'0'..=b'9', ..] | [b'n', b'0'..=b'9', ..])
        );
        let reason = if name.is_empty() || name == b"." || is_own_label {
            "is reserved"
        } else if name.contains(&b'\n') {
            "holds a newline"
        } else if sections.contains(name) || is_implied_section(name) {
            "is a section's"
        } else {
            continue;
        };
        if info.binding != Binding::Local {
            return Err(Error::new(format!(
                "the name $\"{}\" {reason}, so assembly cannot spell it; an object can",
                name.escape_ascii()
            )));
        }
        info.name = alias(symbol).into_bytes().into();
    }
    Ok(())
}
