//! The error of a failed entry, and how it is shown.

use std::fmt::{self, Display, Formatter};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// The name that messages give to typed text.
pub(super) const INPUT: &str = "<input>";

/// Why an entry failed.
pub(super) enum Error {
    /// A message of the REPL's own.
    Own(String),
    /// An error from the library, which is shown as it is.
    Library(qbers::Error),
    /// An error in the function that was written around an entry. Only the entry's line is shown.
    InEntry(qbers::Error),
}

impl Error {
    pub fn new(message: impl Into<String>) -> Error {
        Error::Own(message.into())
    }
}

impl From<qbers::Error> for Error {
    fn from(error: qbers::Error) -> Error {
        Error::Library(error)
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (message, first) = match self {
            Error::Own(message) => (message.clone(), None),
            Error::Library(error) => return error.fmt(out),
            Error::InEntry(error) => {
                let first = &error.diagnostics()[0];
                let message = first.message().replace(" (used by $.entry)", "");
                (message, Some(first))
            }
        };
        let excerpt = first.and_then(|it| it.excerpt());
        let snippet = excerpt.map(|(line, token)| {
            let annotation = AnnotationKind::Primary.span(token);
            Snippet::source(line).path(INPUT).annotation(annotation)
        });
        let help = first.and_then(|it| Some(Level::HELP.message(it.help()?)));
        let title = Level::ERROR.primary_title(message);
        let group = Group::with_title(title).elements(snippet).elements(help);
        out.write_str(&Renderer::styled().render(&[group]))
    }
}

/// Formats a global's name for a message, with its `$`.
pub(super) fn shown(name: &[u8]) -> String {
    format!("${}", String::from_utf8_lossy(name).escape_debug())
}
