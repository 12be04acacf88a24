//! A [`Source`] is one input: IL text or a built module. This file also turns a span of a source
//! into the line and column that a diagnostic shows.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::build;
use super::syntax::Span;
use crate::base::Excerpt;

/// A diagnostic shows at most this many bytes of a line on either side of a token's start.
const WIDEST_SHOWN: usize = 4096;

/// One file of IL, or one built module. Its types and unexported names are private to it.
///
/// ```
/// let borrowed = qbers::Source::new("one.ssa", "data $one = { w 1 }");
/// let owned = qbers::Source::new("two.ssa", format!("data $two = {{ w {} }}", 1 + 1));
/// assert!(qbers::check(&[borrowed, owned], &qbers::Options::new()).is_ok());
/// ```
#[derive(Clone)]
pub struct Source<'a> {
    name: Cow<'a, str>,
    pub(super) content: Content<'a>,
}

#[derive(Clone)]
pub(super) enum Content<'a> {
    Text(Arc<dyn Text + 'a>),
    Built(Cow<'a, build::Module>),
}

/// The storage of a source's text.
pub(super) trait Text: Send + Sync {
    fn bytes(&self) -> &[u8];

    /// Notes that this range has been read, so that its memory may be given back to the system.
    fn move_past(&self, _read: Range<usize>) {}
}

impl<T: AsRef<[u8]> + Send + Sync> Text for T {
    fn bytes(&self) -> &[u8] {
        self.as_ref()
    }
}

/// A file that is mapped into memory, and whose pages are released once they have been read.
#[cfg_attr(not(unix), expect(dead_code, reason = "only Unix takes pages back"))]
struct Mapped {
    map: memmap2::Mmap,
    /// The offset at which the last read ended.
    end: AtomicUsize,
    /// An estimate of how many bytes are resident. Races between threads only make it less exact.
    resident: AtomicUsize,
}

impl Text for Mapped {
    fn bytes(&self) -> &[u8] {
        &self.map
    }

    #[cfg(unix)]
    fn move_past(&self, read: Range<usize>) {
        use std::sync::atomic::Ordering::Relaxed;
        const MOST_RESIDENT: usize = 1 << 19;
        /// Linux maps this many bytes around a page that faults.
        const FAULT_AROUND: usize = 1 << 16;
        let is_jump = self.end.load(Relaxed) != read.start;
        let added = read.len() + if is_jump { FAULT_AROUND } else { 0 };
        let resident = self.resident.load(Relaxed) + added;
        self.end.store(read.end, Relaxed);
        if resident < MOST_RESIDENT {
            return self.resident.store(resident, Relaxed);
        }
        self.resident.store(0, Relaxed);
        // SAFETY: the pages are those of a file that does not change, so they come back the same.
        _ = unsafe {
            self.map
                .unchecked_advise(memmap2::UncheckedAdvice::DontNeed)
        };
    }
}

impl<'a> Source<'a> {
    /// The most bytes that a text may have.
    pub const LARGEST: u64 = 1 << 30;

    /// Makes a source from a string or bytes, borrowed or owned. Diagnostics call it `name`.
    pub fn new(name: impl Into<Cow<'a, str>>, text: impl AsRef<[u8]> + Send + Sync + 'a) -> Self {
        Source {
            name: name.into(),
            content: Content::Text(Arc::new(text)),
        }
    }

    /// Makes a source by mapping a regular file. Only the part that is being read takes memory.
    ///
    /// # Safety
    /// Nothing may write to the file or shorten it while the source or a clone of it lives.
    pub unsafe fn mapped(name: impl Into<Cow<'a, str>>, file: &File) -> io::Result<Self> {
        // SAFETY: the caller promises that the file does not change.
        let map = unsafe { memmap2::Mmap::map(file) }?;
        Ok(Source {
            name: name.into(),
            content: Content::Text(Arc::new(Mapped {
                map,
                end: 0.into(),
                resident: 0.into(),
            })),
        })
    }

    /// Notes that this range has been read, so that its memory may be given back to the system.
    #[inline]
    pub(super) fn move_past(&self, read: Range<usize>) {
        if let Content::Text(text) = &self.content {
            text.move_past(read);
        }
    }

    /// Returns a copy that borrows nothing.
    pub(super) fn to_static(&self) -> Source<'static> {
        let content = match &self.content {
            Content::Text(text) => Content::Text(Arc::new(Text::bytes(&**text).to_vec())),
            Content::Built(module) => Content::Built(Cow::Owned(build::Module::clone(module))),
        };
        Source {
            name: self.name.to_string().into(),
            content,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Returns the text after any byte-order mark, which is what spans index. A built module has
    /// none.
    pub(crate) fn text(&self) -> &[u8] {
        let Content::Text(text) = &self.content else {
            return &[];
        };
        let text = Text::bytes(&**text);
        &text[mark_length(text)..]
    }

    /// Returns the place at which a span starts, with the text of that line.
    pub(crate) fn excerpt(&self, span: Span) -> Excerpt {
        if let Content::Built(module) = &self.content {
            return module.excerpt(span);
        }
        let (before, after) = self.text().split_at(span.range().start);
        let is_newline = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let head = before.rsplit(is_newline).next().unwrap_or_default();
        let rest = after.split(is_newline).next().unwrap_or_default();
        let rest = rest[..rest.len().min(WIDEST_SHOWN)].trim_ascii_end();
        let (token, tail) = rest.split_at(span.range().len().min(rest.len()));
        let [head, token, tail] = [head, token, tail].map(String::from_utf8_lossy);
        let mut shown = None;
        if head.len() <= WIDEST_SHOWN {
            let range = head.len()..head.len() + token.len();
            shown = Some((format!("{head}{token}{tail}"), range));
        }
        Excerpt {
            file: self.name.to_string(),
            line: count_line_ends(before) + 1,
            column: head.chars().count() + 1,
            function: None,
            shown,
        }
    }
}

impl build::Module {
    /// Returns the module as a source for the JIT, [`object`](crate::object) and the other entry
    /// points.
    pub fn source(&self) -> Source<'_> {
        Source {
            name: self.name.as_str().into(),
            content: Content::Built(Cow::Borrowed(self)),
        }
    }
}

/// Returns the length of the UTF-8 byte-order mark that begins `text`, or zero if there is none.
pub(super) fn mark_length(text: &[u8]) -> usize {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    if text.starts_with(MARK) {
        MARK.len()
    } else {
        0
    }
}

/// Counts the line ends in `text`. A line ends in LF, CR, or CR followed by LF.
pub(crate) fn count_line_ends(text: &[u8]) -> usize {
    let is_last = |&at: &usize| text[at..].first_chunk() != Some(b"\r\n");
    memchr::memchr2_iter(b'\n', b'\r', text)
        .filter(is_last)
        .count()
}

impl std::fmt::Debug for Source<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = out.debug_struct("Source");
        fields.field("name", &self.name).finish_non_exhaustive()
    }
}
