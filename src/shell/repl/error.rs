//! What the REPL says when an entry fails.

use std::fmt::{self, Display, Formatter};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::session::INPUT;

pub(super) enum Error {
    Own(String),
    Library(qbers::Error),
    /// In the function that was written around an entry, of which only the entry is shown.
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
                (
                    first.message().replace(" (used by $.entry)", ""),
                    Some(first),
                )
            }
        };
        let excerpt = first.and_then(|it| it.excerpt());
        let snippet = excerpt.map(|(line, token)| {
            Snippet::source(line)
                .path(INPUT)
                .annotation(AnnotationKind::Primary.span(token))
        });
        let help = first
            .and_then(|it| it.help())
            .map(|it| Level::HELP.message(it));
        let group = Group::with_title(Level::ERROR.primary_title(message))
            .elements(snippet)
            .elements(help);
        out.write_str(&Renderer::styled().render(&[group]))
    }
}

/// A global's name, as messages show it.
pub(super) fn shown(name: &[u8]) -> String {
    format!("${}", String::from_utf8_lossy(name).escape_debug())
}
