//! The classes of bytes, and the runs of letters that make names and keywords.

use super::keyword::Key;

pub(super) const IN_NAME: u8 = 1;
pub(super) const STARTS_NAME: u8 = 2;
pub(super) const BLANK: u8 = 4;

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

#[inline(always)]
pub(super) fn is(class: u8, byte: u8) -> bool {
    CLASSES[usize::from(byte)] & class != 0
}

/// Those of eight bytes that can continue a name, as an integer, and how many they are.
#[inline(always)]
pub(super) fn prefix(bytes: &[u8; 8]) -> (u64, usize) {
    const MASKS: [u64; 9] = {
        let (mut masks, mut length) = ([0; 9], 1);
        while length <= 8 {
            masks[length] = u64::MAX >> (64 - 8 * length);
            length += 1;
        }
        masks
    };
    let length = bytes.iter().position(|&it| !is(IN_NAME, it)).unwrap_or(8);
    (u64::from_le_bytes(*bytes) & MASKS[length], length)
}

/// How many letters a text begins with.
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

/// The eight bytes at an offset, with zeros for what lies past the end.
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

/// The key of the letters that begin at `start`, and where they end.
#[inline(always)]
pub(super) fn scan(text: &[u8], start: usize) -> (Key, usize) {
    let (head, length) = prefix(&eight(text, start));
    if length < 8 {
        return (Key::short(head), start + length);
    }
    let (tail, end) = scan_tail(text, start + 8);
    (Key { head, tail }, end)
}

/// The tail of the key whose head ends at `start`, and where the letters end.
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
