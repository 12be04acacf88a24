//! Collects the faults of one run.

use std::ops::Range;

use crate::base::{Diagnostic, Error, Excerpt, Severity};

/// Reading stops at this many errors, and says nothing of warnings past as many.
pub(crate) const MOST_REPORTED: usize = 20;

/// Where something comes from. In text it is a token's bytes, sigil and quotes included; the builder
/// gives the two numbers a meaning of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub const NOWHERE: Span = Span { start: 0, end: 0 };

    #[inline]
    pub fn new(start: usize, end: usize) -> Span {
        Span {
            start: start as u32,
            end: end as u32,
        }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn after(self, base: usize) -> Span {
        Span::new(base + self.start as usize, base + self.end as usize)
    }

    /// The token as a message quotes it.
    pub fn quote(self, text: &[u8]) -> String {
        quote(&text[self.range()])
    }
}

pub(crate) fn quote(token: &[u8]) -> String {
    const LONGEST: usize = 80;
    let shown = token
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    let shown = &shown[..shown.len().min(LONGEST)];
    let more = if shown.len() < token.len() { "..." } else { "" };
    format!("`{}{more}`", String::from_utf8_lossy(shown))
}

/// A span in any of the sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub file: u32,
    pub span: Span,
}

/// A fault at a span. It is boxed so that the parser's results stay small.
#[derive(Clone, Debug)]
pub(crate) struct Problem(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    span: Span,
    message: String,
    help: Option<String>,
    related: Option<(Place, &'static str)>,
}

impl Problem {
    #[cold]
    pub fn new(span: Span, message: impl Into<String>) -> Problem {
        Problem(Box::new(Details {
            span,
            message: message.into(),
            help: None,
            related: None,
        }))
    }

    pub fn help(mut self, help: impl Into<String>) -> Problem {
        self.0.help = Some(help.into());
        self
    }

    pub fn related(mut self, place: Place, label: &'static str) -> Problem {
        self.0.related = Some((place, label));
        self
    }

    /// The same problem, with its places renumbered.
    pub fn moved(mut self, mut renumber: impl FnMut(Span) -> Span) -> Problem {
        self.0.span = renumber(self.0.span);
        (self.0.related.iter_mut()).for_each(|(place, _)| place.span = renumber(place.span));
        self
    }

    /// Says that both its places are in this file.
    pub fn in_file(mut self, file: usize) -> Problem {
        self.0
            .related
            .iter_mut()
            .for_each(|(place, _)| place.file = file as u32);
        self
    }

    /// Offers the first of the candidates nearest to `word`, if any is near.
    pub fn suggest<'a>(self, word: &[u8], candidates: impl Iterator<Item = &'a [u8]>) -> Problem {
        const LONGEST_COMPARED: usize = 64;
        let allowed = (word.len() / 3).clamp(1, 3);
        let typed = String::from_utf8_lossy(word);
        let nearest = candidates
            .filter(|it| it.len() <= LONGEST_COMPARED && it.len().abs_diff(word.len()) <= allowed)
            .map(String::from_utf8_lossy)
            .map(|it| (strsim::osa_distance(&typed, &it), it))
            // A sigil and one letter are one edit from too much.
            .filter(|&(distance, _)| (1..=allowed).contains(&distance) && word.len() > 2)
            .min_by_key(|&(distance, _)| distance);
        match nearest {
            Some((_, it)) => self.help(format!("did you mean `{it}`?")),
            None => self,
        }
    }
}

/// The errors and warnings so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Log {
    /// The source that the spans of new problems are in.
    pub file: usize,
    errors: Vec<(usize, Problem)>,
    warnings: Vec<(usize, Problem)>,
}

impl Log {
    pub fn is_full(&self) -> bool {
        self.errors.len() >= MOST_REPORTED
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Takes over the problems of another log. Only the earliest will be shown.
    #[inline]
    pub fn merge(&mut self, other: Log) {
        self.errors.extend(other.errors);
        self.warnings.extend(other.warnings);
    }

    /// Takes over the problems of another log as if they had been reported first.
    pub fn put_after(&mut self, other: Log) {
        self.errors.splice(..0, other.errors);
        self.errors.truncate(MOST_REPORTED);
        self.warnings.splice(..0, other.warnings);
        self.warnings.truncate(MOST_REPORTED);
    }

    pub fn place(&self, span: Span) -> Place {
        let file = self.file as u32;
        Place { file, span }
    }

    /// A problem can take a search to describe, so it is only built if it will be shown.
    #[cold]
    pub fn error(&mut self, problem: impl FnOnce() -> Problem) {
        if !self.is_full() {
            self.errors.push((self.file, problem()));
        }
    }

    #[cold]
    pub fn warning(&mut self, problem: impl FnOnce() -> Problem) {
        if self.warnings.len() < MOST_REPORTED {
            self.warnings.push((self.file, problem()));
        }
    }

    /// The errors, or the warnings if there are none.
    pub fn finish(
        self,
        excerpt: impl Fn(usize, Span) -> Excerpt,
    ) -> Result<Vec<Diagnostic>, Error> {
        if self.errors.is_empty() {
            Ok(describe(self.warnings, Severity::Warning, excerpt))
        } else {
            Err(Error(describe(self.errors, Severity::Error, excerpt)))
        }
    }
}

fn describe(
    mut problems: Vec<(usize, Problem)>,
    severity: Severity,
    excerpt: impl Fn(usize, Span) -> Excerpt,
) -> Vec<Diagnostic> {
    problems.sort_by_key(|(file, problem)| (*file, problem.0.span));
    problems.truncate(MOST_REPORTED);
    let describe = |(file, Problem(it)): (usize, Problem)| Diagnostic {
        severity,
        message: it.message,
        place: Some(excerpt(file, it.span)),
        related: (it.related)
            .map(|(place, label)| (excerpt(place.file as usize, place.span), label)),
        help: it.help,
    };
    problems.into_iter().map(describe).collect()
}
