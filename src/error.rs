//! What can go wrong, and how it is shown.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// Why a compilation failed.
///
/// It displays as rustc's errors do, with ANSI colours under `{:#}`.
///
/// ```
/// let source = qbers::Source::new("typo.ssa", "function $f() {\n@start\n  rett\n}");
/// let error = qbers::check(&[source], &qbers::Options::new()).unwrap_err();
/// let first = &error.diagnostics()[0];
/// assert_eq!((first.line(), first.column()), (Some(3), Some(3)));
/// assert_eq!(first.help(), Some("did you mean `ret`?"));
/// ```
#[derive(Clone)]
pub struct Error(pub(crate) Vec<Diagnostic>);

impl Error {
    /// An error that has no place in the input.
    pub(crate) fn new(message: impl Into<String>) -> Error {
        Error(vec![Diagnostic {
            severity: Severity::Error,
            message: message.into(),
            place: None,
            related: None,
            help: None,
        }])
    }

    /// Each fault that was found, in input order. There is at least one.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (index, diagnostic) in self.0.iter().enumerate() {
            if index > 0 {
                out.write_str("\n\n")?;
            }
            Display::fmt(diagnostic, out)?;
        }
        Ok(())
    }
}

/// The same as [`Display`], because this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{self}")
    }
}

impl std::error::Error for Error {}

/// Whether a [`Diagnostic`] stops the compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// Nothing is produced.
    Error,
    /// The input is valid, but probably not what was meant.
    Warning,
}

/// One error or warning. It displays as in rustc, with ANSI colours under `{:#}`.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub(crate) severity: Severity,
    pub(crate) message: String,
    pub(crate) place: Option<Excerpt>,
    /// A second place, and what it has to do with the first.
    pub(crate) related: Option<(Excerpt, &'static str)>,
    pub(crate) help: Option<String>,
}

impl Diagnostic {
    /// Whether this is an error or a warning.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// The cause, in one line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it, if there is a likely answer.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// The name of the source at fault, if the fault has a place in the input.
    pub fn file(&self) -> Option<&str> {
        Some(&self.place.as_ref()?.file)
    }

    /// The line of the offending token, counted from 1.
    pub fn line(&self) -> Option<usize> {
        Some(self.place.as_ref()?.line)
    }

    /// The column of the offending token, counted in characters from 1.
    pub fn column(&self) -> Option<usize> {
        let place = self.place.as_ref()?;
        Some(place.text[..place.token.start].chars().count() + 1)
    }
}

impl Display for Diagnostic {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some(place) = &self.place {
            let caret = AnnotationKind::Primary.span(place.token.clone());
            group = group.element(place.snippet().annotation(caret));
        }
        if let Some((place, label)) = &self.related {
            let mark = AnnotationKind::Context.span(place.token.clone());
            group = group.element(place.snippet().annotation(mark.label(*label)));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        let renderer = if out.alternate() {
            Renderer::styled()
        } else {
            Renderer::plain()
        };
        out.write_str(&renderer.render(&[group]))
    }
}

/// A line of the input, and one token in it.
#[derive(Clone, Debug)]
pub(crate) struct Excerpt {
    pub file: String,
    pub line: usize,
    pub text: String,
    pub token: Range<usize>,
}

impl Excerpt {
    fn snippet<T: Clone>(&self) -> Snippet<'_, T> {
        Snippet::source(&self.text)
            .path(&self.file)
            .line_start(self.line)
    }
}
