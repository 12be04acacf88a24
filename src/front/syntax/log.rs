//! Spans, the problems that are reported at them, and the log that collects those until they are
//! turned into public [`Diagnostic`]s.

use std::ops::Range;

use crate::base::{Diagnostic, Error, Excerpt, Severity};

/// At most this many errors, or warnings, are reported. Reading stops at this many errors.
pub(crate) const MOST_REPORTED: usize = 20;

/// A place in one source. In text it is a token's byte range, with sigil and quotes. In a built
/// module the two numbers are call sites, as `build/sites.rs` explains.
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

    /// Returns this span with `base` added to both its numbers.
    pub fn after(self, base: usize) -> Span {
        Span::new(base + self.start as usize, base + self.end as usize)
    }

    /// Returns the token at this span of `text`, as [`quote`] shows it.
    pub fn quote(self, text: &[u8]) -> String {
        quote(&text[self.range()])
    }
}

/// Returns a token in backquotes for a message, cut short after one line or 80 bytes.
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

/// An error or a warning at a span. It is boxed so that the parser's results stay small.
#[derive(Clone, Debug)]
pub(crate) struct Problem(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    span: Span,
    message: String,
    help: Option<String>,
    related: Option<(Place, &'static str)>,
    /// The excerpts for the span and the related place, if they were [settled](Log::settle) early.
    settled: [Option<Excerpt>; 2],
}

impl Problem {
    #[cold]
    pub fn new(span: Span, message: impl Into<String>) -> Problem {
        Problem(Box::new(Details {
            span,
            message: message.into(),
            help: None,
            related: None,
            settled: [None, None],
        }))
    }

    /// Adds advice on how to mend the problem.
    pub fn help(mut self, help: impl Into<String>) -> Problem {
        self.0.help = Some(help.into());
        self
    }

    /// Adds a second place that explains the problem, with its label.
    pub fn related(mut self, place: Place, label: &'static str) -> Problem {
        self.0.related = Some((place, label));
        self
    }

    /// Applies `renumber` to the problem's span and to that of its related place.
    pub fn moved(mut self, mut renumber: impl FnMut(Span) -> Span) -> Problem {
        self.0.span = renumber(self.0.span);
        if let Some((place, _)) = &mut self.0.related {
            place.span = renumber(place.span);
        }
        self
    }

    /// Sets the file of the related place, for a problem that was made without knowing it.
    pub fn in_file(mut self, file: usize) -> Problem {
        if let Some((place, _)) = &mut self.0.related {
            place.file = file as u32;
        }
        self
    }

    /// Adds "did you mean" with the candidate that is the fewest edits from `word`, if any is
    /// close. Of equally close candidates, the first wins.
    pub fn suggest<'a>(self, word: &[u8], candidates: impl Iterator<Item = &'a [u8]>) -> Problem {
        const LONGEST_COMPARED: usize = 64;
        let allowed = (word.len() / 3).clamp(1, 3);
        let typed = String::from_utf8_lossy(word);
        let nearest = candidates
            .filter(|it| it.len() <= LONGEST_COMPARED && it.len().abs_diff(word.len()) <= allowed)
            .map(String::from_utf8_lossy)
            .map(|it| (strsim::osa_distance(&typed, &it), it))
            // A sigil and one letter are a single edit from too many names to suggest any.
            .filter(|&(distance, _)| (1..=allowed).contains(&distance) && word.len() > 2)
            .min_by_key(|&(distance, _)| distance);
        match nearest {
            Some((_, it)) => self.help(format!("did you mean `{it}`?")),
            None => self,
        }
    }
}

/// The errors and warnings that have been found so far, each with the index of its source.
#[derive(Clone, Debug, Default)]
pub(crate) struct Log {
    /// The index of the source in which new problems are reported.
    pub file: usize,
    errors: Vec<(usize, Problem)>,
    warnings: Vec<(usize, Problem)>,
}

impl Log {
    /// Returns whether further errors would be dropped.
    pub fn is_full(&self) -> bool {
        self.errors.len() >= MOST_REPORTED
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Appends the problems of another log. [`Self::finish`] keeps only the earliest in the input.
    #[inline]
    pub fn merge(&mut self, other: Log) {
        self.errors.extend(other.errors);
        self.warnings.extend(other.warnings);
    }

    /// Puts the problems of `other` before this log's own, and drops those past the limit.
    pub fn put_after(&mut self, other: Log) {
        self.errors.splice(..0, other.errors);
        self.errors.truncate(MOST_REPORTED);
        self.warnings.splice(..0, other.warnings);
        self.warnings.truncate(MOST_REPORTED);
    }

    /// Returns the place of a span in the current source.
    pub fn place(&self, span: Span) -> Place {
        let file = self.file as u32;
        Place { file, span }
    }

    /// Reports an error. Describing it can take a search, so `problem` runs only if there is room.
    #[cold]
    pub fn error(&mut self, problem: impl FnOnce() -> Problem) {
        if !self.is_full() {
            self.errors.push((self.file, problem()));
        }
    }

    /// Reports a warning, if there is room for it.
    #[cold]
    pub fn warning(&mut self, problem: impl FnOnce() -> Problem) {
        if self.warnings.len() < MOST_REPORTED {
            self.warnings.push((self.file, problem()));
        }
    }

    /// Makes the excerpts for the spans of the current source that are about to lose their meaning,
    /// which are those that `excerpt` finds. The problems keep their order, as if they were `at`
    /// one span.
    pub fn settle(&mut self, at: Span, excerpt: impl Fn(Span) -> Option<Excerpt>) {
        for problems in [&mut self.errors, &mut self.warnings] {
            problems.sort_by_key(|(_, problem)| problem.0.span);
            for (_, Problem(details)) in problems {
                let related = details.related.filter(|it| it.0.file as usize == self.file);
                details.settled = [
                    excerpt(details.span),
                    related.and_then(|it| excerpt(it.0.span)),
                ];
                if details.settled[0].is_some() {
                    details.span = at;
                }
            }
        }
    }

    /// Returns the errors if there are any, and otherwise the warnings. `excerpt` finds a span in
    /// the source of the given index.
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

/// Sorts problems into input order, and turns the first few into diagnostics.
fn describe(
    mut problems: Vec<(usize, Problem)>,
    severity: Severity,
    excerpt: impl Fn(usize, Span) -> Excerpt,
) -> Vec<Diagnostic> {
    problems.sort_by_key(|(file, problem)| (*file, problem.0.span));
    problems.truncate(MOST_REPORTED);
    let describe = |(file, Problem(details)): (usize, Problem)| {
        let [place, related] = details.settled;
        let relate = |(Place { file, span }, label)| {
            (
                related.unwrap_or_else(|| excerpt(file as usize, span)),
                label,
            )
        };
        Diagnostic {
            severity,
            message: details.message,
            place: Some(place.unwrap_or_else(|| excerpt(file, details.span))),
            related: details.related.map(relate),
            help: details.help,
        }
    };
    problems.into_iter().map(describe).collect()
}
