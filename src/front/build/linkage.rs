//! What stands before a definition.

use crate::front::syntax::{self, Name, Span};
use crate::ir::Inlining;

const SET: Option<Span> = Some(Span::NOWHERE);

/// Who can see a definition, and where it is placed.
#[derive(Clone, Debug)]
pub struct Linkage(syntax::Linkage<'static>);

impl Linkage {
    /// Seen only by its own module.
    pub fn local() -> Linkage {
        Linkage(syntax::Linkage::default())
    }

    /// Seen by everything that it is linked with.
    pub fn exported() -> Linkage {
        Linkage::local().with(|it| it.export = SET)
    }

    /// Exported, but gives way to another definition of its name.
    pub fn weak(self) -> Linkage {
        self.with(|it| it.weak = SET)
    }

    /// Exported, but not from the executable or shared library that it ends up in.
    pub fn hidden(self) -> Linkage {
        self.with(|it| it.hidden = SET)
    }

    /// Data of which each thread has its own copy.
    pub fn thread_local(self) -> Linkage {
        self.with(|it| it.thread = SET)
    }

    /// Zeroed data that the linker merges with others of its name.
    pub fn common(self) -> Linkage {
        self.with(|it| it.common = SET)
    }

    /// A function that is inlined whatever its size, or never.
    pub fn inline(self, always: bool) -> Linkage {
        let inlining = if always {
            Inlining::Always
        } else {
            Inlining::Never
        };
        self.with(|it| it.inlining = Some((inlining, Span::NOWHERE)))
    }

    /// Placed in this section. `flags` are the assembler's letters, beyond those the name implies.
    pub fn section(self, name: &str, flags: &str) -> Linkage {
        self.with(|it| {
            it.section = Some((
                Name::owned(name, Span::NOWHERE),
                Some(Name::owned(flags, Span::NOWHERE)),
            ))
        })
    }

    fn with(mut self, change: impl FnOnce(&mut syntax::Linkage<'static>)) -> Linkage {
        change(&mut self.0);
        self
    }

    /// With every clause at `span`.
    pub(super) fn at(self, span: Span) -> syntax::Linkage<'static> {
        let mut it = self.0;
        let flags = [
            &mut it.export,
            &mut it.thread,
            &mut it.common,
            &mut it.weak,
            &mut it.hidden,
        ];
        let names = it
            .section
            .iter_mut()
            .flat_map(|(name, flags)| flags.iter_mut().chain([name]));
        let others = names
            .map(|name| &mut name.span)
            .chain(it.inlining.iter_mut().map(|it| &mut it.1));
        flags
            .into_iter()
            .flatten()
            .chain(others)
            .for_each(|it| *it = span);
        it
    }
}
