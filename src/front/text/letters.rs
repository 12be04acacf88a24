//! Classifies bytes, and scans the runs of *letters* that make names and keywords. A letter is any
//! byte that can continue a name, so digits, `.`, `_` and `$` count.

use super::keyword::Key;

pub(super) const IN_NAME: u8 = 1;
pub(super) const STARTS_NAME: u8 = 2;
pub(super) const BLANK: u8 = 4;

/// The set of classes of each byte.
static CLASSES: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'.' => IN_NAME | STARTS_NAME,
            b'0'..=b'9' | b'$' => IN_NAME,
            b' ' | b'\t' => BLANK,
            _ => 0,
        };
        byte += 1;
    }
    table
};

/// Returns whether a byte is in a class, such as [`BLANK`].
#[inline(always)]
pub(super) fn is(class: u8, byte: u8) -> bool {
    CLASSES[usize::from(byte)] & class != 0
}

/// Returns the leading letters of eight bytes as a little-endian integer, and how many they are.
#[inline(always)]
pub(super) fn prefix(bytes: &[u8; 8]) -> (u64, usize) {
    const MASKS: [u64; 9] = {
        let mut masks = [0; 9];
        let mut length = 1;
        while length <= 8 {
            masks[length] = u64::MAX >> (64 - 8 * length);
            length += 1;
        }
        masks
    };
    let length = bytes.iter().position(|&it| !is(IN_NAME, it)).unwrap_or(8);
    (u64::from_le_bytes(*bytes) & MASKS[length], length)
}

/// Returns how many letters `text` begins with.
#[inline(always)]
pub(super) fn count(text: &[u8]) -> usize {
    let (chunks, rest) = text.as_chunks();
    for (index, chunk) in chunks.iter().enumerate() {
        if let (_, length @ ..8) = prefix(chunk) {
            return 8 * index + length;
        }
    }
    8 * chunks.len() + rest.iter().take_while(|&&it| is(IN_NAME, it)).count()
}

/// Returns the eight bytes at an offset, with zeros for any that lie past the end.
#[inline(always)]
fn eight(text: &[u8], at: usize) -> [u8; 8] {
    #[cold]
    fn padded(rest: &[u8]) -> [u8; 8] {
        std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
    }
    let rest = &text[at..];
    match rest.first_chunk() {
        Some(whole) => *whole,
        None => padded(rest),
    }
}

/// Returns the key of the letters that begin at `start`, and the offset at which they end.
#[inline(always)]
pub(super) fn scan(text: &[u8], start: usize) -> (Key, usize) {
    let (head, length) = prefix(&eight(text, start));
    if length < 8 {
        return (Key::short(head), start + length);
    }
    let (tail, end) = scan_tail(text, start + 8);
    (Key { head, tail }, end)
}

/// Returns the tail of the key whose first eight letters end at `start`, and the offset at which
/// the letters end.
#[inline(never)]
pub(super) fn scan_tail(text: &[u8], start: usize) -> (u64, usize) {
    let (mut tail, mut length) = prefix(&eight(text, start));
    let mut end = start + length;
    while length == 8 {
        let bytes;
        (bytes, length) = prefix(&eight(text, end));
        if length > 0 {
            tail = Key::extend_tail(tail, bytes);
        }
        end += length;
    }
    (tail, end)
}
