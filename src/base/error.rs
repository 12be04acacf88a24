//! Errors and warnings, and their rendering in the style of rustc.

use std::any::Any;
use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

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
    /// Returns an error that has no place in the input.
    pub(crate) fn new(message: impl Into<String>) -> Error {
        Error(vec![Diagnostic {
            severity: Severity::Error,
            message: message.into(),
            place: None,
            related: None,
            help: None,
        }])
    }

    /// Returns the errors that were found, in input order. There is at least one.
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

/// Prints the same as [`Display`], because `unwrap` and a failing `main` show this form.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{self}")
    }
}

impl std::error::Error for Error {}

/// Returns the text that a panic was raised with.
pub(crate) fn panic_message(cause: &(dyn Any + Send)) -> &str {
    let formatted = cause.downcast_ref::<String>().map(String::as_str);
    formatted
        .or(cause.downcast_ref::<&str>().copied())
        .unwrap_or("a panic")
}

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
    /// A second place that explains the first, and its label, such as "first defined here".
    pub(crate) related: Option<(Excerpt, &'static str)>,
    pub(crate) help: Option<String>,
}

impl Diagnostic {
    /// Returns whether this is an error or a warning.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// Returns the message, which is one line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Returns advice on how to mend the fault, if there is any.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// Returns the text of the line at fault, and the byte range of the offending token in that
    /// text. The result is `None` for built input, for a fault with no place, and for a token that
    /// is more than 4,096 bytes into its line.
    pub fn excerpt(&self) -> Option<(&str, Range<usize>)> {
        let (line, token) = self.place.as_ref()?.shown.as_ref()?;
        Some((line, token.clone()))
    }

    /// Returns the name of the source at fault, or `None` if the fault has no place in the input.
    pub fn file(&self) -> Option<&str> {
        Some(&self.place.as_ref()?.file)
    }

    /// Returns the line of the offending token, counted from 1.
    pub fn line(&self) -> Option<usize> {
        Some(self.place.as_ref()?.line)
    }

    /// Returns the column of the offending token, counted in characters from 1.
    pub fn column(&self) -> Option<usize> {
        Some(self.place.as_ref()?.column)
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
            group = group.element(place.element(AnnotationKind::Primary, None));
        }
        if let Some((place, label)) = &self.related {
            group = group.element(place.element(AnnotationKind::Context, Some(label)));
        }
        if let Some(name) = self.place.as_ref().and_then(|it| it.function.as_ref()) {
            group = group.element(Level::NOTE.message(format!("in the function `{name}`")));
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

/// A place in the input, with all that is needed to show it once the source is gone.
#[derive(Clone, Debug)]
pub(crate) struct Excerpt {
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// For built input, the name of the enclosing function, as the IL spells it.
    pub function: Option<String>,
    /// The line's text and the token's byte range in it. It is `None` for built input, and for a
    /// token that is too far into its line to show.
    pub shown: Option<(String, Range<usize>)>,
}

impl Excerpt {
    /// Returns the part of a report that shows this place: a snippet, or else just a position.
    fn element(&self, kind: AnnotationKind, label: Option<&'static str>) -> Element<'_> {
        let Some((text, token)) = &self.shown else {
            return Origin::path(&self.file)
                .line(self.line)
                .char_column(self.column)
                .into();
        };
        let snippet = Snippet::source(text).path(&self.file).line_start(self.line);
        snippet
            .annotation(kind.span(token.clone()).label(label))
            .into()
    }
}
