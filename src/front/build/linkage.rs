//! The builder's form of the keywords that come before a definition, such as `export`.

use super::DebugType;
use crate::front::syntax::{self, Described, Name, Span};
use crate::ir::Inlining;

/// A keyword that is present. Its span is filled in by [`Linkage::at`].
const SET: Option<Span> = Some(Span::NOWHERE);

/// The visibility and placement of a function or of data.
///
/// Start from [`local`](Self::local) or [`exported`](Self::exported), and chain the other methods.
#[derive(Clone, Debug)]
pub struct Linkage(syntax::Linkage<'static>);

impl Linkage {
    /// Returns the linkage of a definition that only its own module can see.
    pub fn local() -> Linkage {
        Linkage(syntax::Linkage::default())
    }

    /// Returns the linkage of a definition that everything linked with it can see.
    pub fn exported() -> Linkage {
        Linkage::local().with(|it| it.export = SET)
    }

    /// Exports the definition, but lets another definition of the same name override it.
    pub fn weak(self) -> Linkage {
        self.with(|it| it.weak = SET)
    }

    /// Exports the definition to other modules, but not from the executable or shared library that
    /// it ends up in.
    pub fn hidden(self) -> Linkage {
        self.with(|it| it.hidden = SET)
    }

    /// Gives each thread its own copy of the data.
    pub fn thread_local(self) -> Linkage {
        self.with(|it| it.thread = SET)
    }

    /// Lets the linker merge the data with other common data of the same name. It must be all
    /// zeros.
    pub fn common(self) -> Linkage {
        self.with(|it| it.common = SET)
    }

    /// Asks for the function to be inlined whatever its size if `always` is true, and never to be
    /// inlined if it is false.
    pub fn inline(self, always: bool) -> Linkage {
        let inlining = if always {
            Inlining::Always
        } else {
            Inlining::Never
        };
        self.with(|it| it.inlining = Some((inlining, Span::NOWHERE)))
    }

    /// Places the definition in the named section. `flags` has the assembler's letters, such as
    /// `"aw"`, for any flags that the name does not imply.
    pub fn section(self, name: &str, flags: &str) -> Linkage {
        let [name, flags] = [name, flags].map(|text| Name::owned(text, Span::NOWHERE));
        self.with(|it| it.section = Some((name, Some(flags))))
    }

    /// Shows the data to debuggers, as a global variable of this name and type.
    pub fn described(self, name: &str, ty: impl Into<DebugType>) -> Linkage {
        let described = ty.into().describing(name, Span::NOWHERE);
        self.with(|it| it.described = Some(described.into()))
    }

    fn with(mut self, change: impl FnOnce(&mut syntax::Linkage<'static>)) -> Linkage {
        change(&mut self.0);
        self
    }

    /// Returns the checker's form of this linkage, with every keyword placed at `span`.
    pub(super) fn at(self, span: Span) -> syntax::Linkage<'static> {
        let syntax::Linkage {
            export,
            thread,
            common,
            weak,
            hidden,
            inlining,
            section,
            described,
        } = self.0;
        let moved = |name| Name { span, ..name };
        syntax::Linkage {
            export: export.and(Some(span)),
            thread: thread.and(Some(span)),
            common: common.and(Some(span)),
            weak: weak.and(Some(span)),
            hidden: hidden.and(Some(span)),
            inlining: inlining.map(|(inlining, _)| (inlining, span)),
            section: section.map(|(name, flags)| (moved(name), flags.map(moved))),
            described: described.map(|it| {
                Box::new(Described {
                    name: moved(it.name),
                    ty: it.ty,
                    type_span: span,
                })
            }),
        }
    }
}
