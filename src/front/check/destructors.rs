//! Registers destructors on Mach-O.
//!
//! dyld no longer runs the entries of `__mod_term_func`. So, as in clang, a constructor passes each
//! one to `__cxa_atexit`, which runs them in reverse when the program ends or the library is
//! unloaded. That constructor is generated as one more source of IL, which is allowed to name the
//! local functions of the other sources.

use std::fmt::Write;

use super::Declarations;
use crate::front::syntax::{DataDef, Item, Problem};
use crate::image::{Contents, Datum, Format, SectionId};

impl Declarations {
    /// Returns whether this section is a table of destructors that dyld would not run.
    fn needs_registration(&self, section: Option<SectionId>) -> bool {
        self.rules.format == Format::MachO
            && section.is_some_and(|it| self.module.sections[it].contents == Contents::FiniArray)
    }

    /// Checks that a table of destructors holds only addresses. The constructor is made from those,
    /// so any other item would be ignored in silence.
    pub(super) fn check_destructors(&mut self, def: &DataDef, section: Option<SectionId>) {
        let is_address = |item: &Item| matches!(item, Item::Address(..));
        if self.needs_registration(section) && !def.items.iter().all(is_address) {
            let message = "on this target, a table of destructors can hold only addresses";
            self.log.error(|| Problem::new(def.name.span, message));
        }
    }

    /// Returns the IL that registers the destructors, or `None` if there are none. It must be the
    /// next source to be added.
    pub fn registration(&mut self) -> Option<String> {
        let mut entries = Vec::new();
        for (index, data) in self.module.data.iter().enumerate() {
            if self.needs_registration(self.module.symbols[data.symbol].section)
                && self.is_linked_data(index)
            {
                entries.extend(data.items.iter().filter_map(|item| match *item {
                    Datum::Address { symbol, offset, .. } => Some((symbol, offset)),
                    _ => None,
                }));
            }
        }
        if entries.is_empty() {
            return None;
        }
        let mut text = String::from("function $register_destructors() {\n@start\n");
        for (index, (symbol, offset)) in entries.into_iter().enumerate() {
            let name = format!("destructor{index}");
            _ = writeln!(text, "%address =l add ${name}, {offset}");
            text += "%failed =w call $__cxa_atexit(l %address, l 0, l $__dso_handle)\n";
            self.symbols
                .lend(self.log.file + 1, name.as_bytes(), symbol);
        }
        text +=
            "ret\n}\nsection \".init_array\" data $registration = { l $register_destructors }\n";
        Some(text)
    }
}
