//! The sections that definitions name. Each has the flags that its name, its clauses and its
//! contents ask for, all together.

use super::{Declarations, c_string};
use crate::front::syntax::{Linkage, Name, Problem};
use crate::image::{Contents, Section, SectionFlags, SectionId, SymbolKind};

impl Declarations {
    /// The section that a definition of this kind names.
    pub(super) fn section(&mut self, linkage: &Linkage, kind: SymbolKind) -> Option<SectionId> {
        let (name, letters) = linkage.section.as_ref()?;
        let outcome = self.join_section(name, letters.as_ref(), linkage, kind);
        outcome.map_err(|problem| self.log.error(|| problem)).ok()
    }

    fn join_section(
        &mut self,
        written: &Name,
        letters: Option<&Name>,
        linkage: &Linkage,
        kind: SymbolKind,
    ) -> Result<SectionId, Problem> {
        let (name, span) = (c_string(written), written.span);
        let refuse = |fault| {
            Err(Problem::new(
                span,
                format!("section {} {fault}", written.quote("")),
            ))
        };
        if name.is_empty() {
            return Err(Problem::new(span, "a section needs a name"));
        } else if Section::is_reserved(&name) {
            return refuse("is part of the object file's own structure");
        }
        let given = letters.map_or(Ok(SectionFlags::empty()), |it| self.section_flags(it))?;
        let known = Section::known(&name);
        let (contents, implied) = match &known {
            Some(known) => (known.contents, known.flags),
            None if given.is_empty() && kind == SymbolKind::Data => (
                Contents::Bytes,
                SectionFlags::LOADED | SectionFlags::WRITABLE,
            ),
            None => (Contents::Bytes, SectionFlags::LOADED),
        };
        let needed = match (kind, linkage.thread) {
            (SymbolKind::Function, _) => SectionFlags::LOADED | SectionFlags::EXECUTABLE,
            (_, Some(_)) => {
                SectionFlags::LOADED | SectionFlags::WRITABLE | SectionFlags::THREAD_LOCAL
            }
            (_, None) => SectionFlags::empty(),
        };
        let flags = implied | given | needed;
        let is_thread_local = flags.contains(SectionFlags::THREAD_LOCAL);
        if kind == SymbolKind::Function && contents == Contents::Zeros {
            return refuse("can hold only zeros");
        } else if kind == SymbolKind::Function && is_thread_local {
            return refuse("is thread-local, and cannot hold a function");
        } else if known.is_some()
            && is_thread_local
            && !implied.contains(SectionFlags::THREAD_LOCAL)
        {
            return refuse("is not thread-local");
        } else if self.rules.is_assembly
            && flags != implied
            && matches!(&*name, b".text" | b".data" | b".bss")
        {
            return refuse("has fixed flags in assembly; an object can change them");
        }

        let sections = &mut self.module.sections;
        let id = *self.sections.entry(name).or_insert_with_key(|name| {
            let name = name[..].into();
            sections.push(Section {
                name,
                contents,
                flags,
            })
        });
        match (
            sections[id].has(SectionFlags::THREAD_LOCAL),
            is_thread_local,
        ) {
            (false, true) => return refuse("is not thread-local in an earlier definition"),
            (true, false) => return refuse("is thread-local in an earlier definition"),
            _ => sections[id].flags |= flags,
        }
        Ok(id)
    }

    fn section_flags(&self, letters: &Name) -> Result<SectionFlags, Problem> {
        SectionFlags::from_letters(&c_string(letters)).map_err(|letter| {
            let message = format!("unknown section flag `{}`", letter.escape_ascii());
            Problem::new(letters.span, message).help("the usual flags are `a`, `w`, `x` and `T`")
        })
    }
}
