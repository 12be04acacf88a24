//! Skims a function's body: finds where it ends and which globals it names, without reading its
//! instructions. That is all that the declaration phase needs, and `memchr` does most of it.

use memchr::{memchr2, memchr3, memmem};

use super::letters::{IN_NAME, is};
use super::scanner::Scanner;
use crate::front::syntax::{Mention, Name};

/// Returns whether only blanks stand on the line before `at`.
fn begins_line(text: &[u8], at: usize) -> bool {
    let last = text[..at].iter().rfind(|byte| !b" \t".contains(byte));
    matches!(last, None | Some(b'\n' | b'\r'))
}

/// Returns whether any line of a text begins with `dbgloc`.
pub(crate) fn has_dbgloc(text: &[u8]) -> bool {
    memmem::find_iter(text, "dbgloc").any(|at| begins_line(text, at))
}

/// Moves past the `}` that ends a body, and fills `mentions` with the globals that it names. If the
/// `}` is missing, this stops at the next definition or the end of the text. Returns whether the
/// body has a string.
pub(super) fn skim<'s>(scanner: &mut Scanner<'s>, mentions: &mut Vec<(Name<'s>, Mention)>) -> bool {
    let text = scanner.text;
    let mut start = scanner.offset();
    // These two bytes are rare, so one search for them serves for many of the others.
    let next_rare = |from| memchr2(b'{', b'"', &text[from..]).map_or(text.len(), |it| from + it);
    let mut rare = next_rare(start);
    let mut has_strings = false;
    mentions.clear();
    loop {
        let from = scanner.offset();
        let at = memchr3(b'$', b'#', b'}', &text[from..]).map_or(text.len(), |it| from + it);
        if rare < from {
            rare = next_rare(from);
        }
        if rare < at {
            if text[rare] == b'"' {
                has_strings = true;
                skip_strings(scanner, rare, at);
                continue;
            }
            // A body has no `{`, so one that comes first suggests that the `}` is missing.
            if start < at && find_next_definition(scanner, start, at) {
                mentions.retain(|it| it.0.span.range().start < scanner.offset());
                return has_strings;
            }
            start = start.max(scanner.offset());
        }
        scanner.resume(at);
        match scanner.peek() {
            b'#' => scanner.skip_line(),
            b'$' => {
                if let Some(mut mention) = mention(text, at)
                    && let Ok(name) = scanner.global_name()
                {
                    mention.is_callee = scanner.peek() == b'(';
                    mentions.push((name, mention));
                } else {
                    scanner.resume(at + 1);
                }
            }
            // A `}` ends the body only if it is first or last on its line.
            _ if !scanner.eat(b'}') || scanner.at_line_end() || begins_line(text, at) => {
                return has_strings;
            }
            _ => {}
        }
    }
}

/// Moves past the string whose quote is at `start`, and past any others that begin before `limit`
/// with no `{` in between. A string that does not end on its line ends with it.
#[cold]
fn skip_strings(scanner: &mut Scanner, mut start: usize, limit: usize) {
    let text = scanner.text;
    loop {
        let mut at = start + 1;
        while let Some(byte) = text.get(at).filter(|it| !b"\"\n\r".contains(it)) {
            at += 1 + usize::from(*byte == b'\\');
        }
        at = text
            .len()
            .min(at + usize::from(text.get(at) == Some(&b'"')));
        match text
            .get(at..limit)
            .and_then(|rest| memchr2(b'{', b'"', rest))
        {
            Some(next) if text[at + next] == b'"' => start = at + next,
            _ => return scanner.resume(at),
        }
    }
}

/// Returns what the keywords `thread` and `extern` before the `$` at `at` say. Returns `None` if
/// the `$` is in the middle of another name.
fn mention(text: &[u8], at: usize) -> Option<Mention> {
    let is_in_name = |&byte: &u8| is(IN_NAME, byte) || matches!(byte, b'%' | b'@' | b':');
    if is_in_name(&text[at - 1]) {
        return None;
    }
    let mut before = &text[..at];
    let mut mention = Mention::default();
    loop {
        before = before.trim_ascii_end();
        if !matches!(before.last(), Some(b'd' | b'n')) {
            return Some(mention);
        }
        let (rest, word) = before.split_at(before.len().saturating_sub(6));
        match word {
            _ if rest.last().is_none_or(is_in_name) => return Some(mention),
            b"thread" => mention.is_thread_local = true,
            b"extern" => mention.is_extern = true,
            _ => return Some(mention),
        }
        before = rest;
    }
}

/// Moves to the first line between these offsets that begins a definition, and returns whether
/// there is one.
#[cold]
fn find_next_definition(scanner: &mut Scanner, start: usize, end: usize) -> bool {
    scanner.resume(start);
    while scanner.offset() < end && !scanner.opens_definition() {
        scanner.skip_line();
        scanner.skip_newlines();
    }
    scanner.offset() < end
}
