//! Asks the terminal where its cursor is, so that a prompt does not overwrite output that lacks a
//! newline. rustyline can ask too, but it takes whatever is typed first for the answer.

use std::io::Write;
use std::mem::zeroed;

/// How long to wait for an answer. The editor drops one that comes later.
const PATIENCE_MS: i32 = 150;

pub(super) enum Reply {
    Column(u32),
    /// The bytes of a key that came first. The editor has not seen it.
    Key(Vec<u8>),
    /// Keys were waiting, so the question was not put.
    NotAsked,
    Silence,
}

fn has_input(milliseconds: i32) -> bool {
    let mut input = libc::pollfd {
        fd: libc::STDIN_FILENO,
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: there is one such entry.
    unsafe { libc::poll(&mut input, 1, milliseconds) > 0 }
}

/// Takes no more than this one byte from the terminal.
fn next_byte() -> Option<u8> {
    let mut byte = 0u8;
    // SAFETY: there is room for one byte.
    (has_input(PATIENCE_MS)
        && unsafe { libc::read(libc::STDIN_FILENO, (&raw mut byte).cast(), 1) } == 1)
        .then_some(byte)
}

pub(super) fn ask() -> Reply {
    // SAFETY: zeros are valid settings, and the terminal gets its own back.
    unsafe {
        let mut usual = zeroed();
        libc::tcgetattr(libc::STDIN_FILENO, &mut usual);
        let mut raw = usual;
        libc::cfmakeraw(&mut raw);
        libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &raw);
        let reply = if has_input(0) {
            Reply::NotAsked
        } else {
            converse()
        };
        libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &usual);
        reply
    }
}

fn converse() -> Reply {
    _ = std::io::stdout()
        .write_all(b"\x1b[6n")
        .and_then(|()| std::io::stdout().flush());
    let mut bytes = Vec::new();
    while let Some(byte) = next_byte() {
        bytes.push(byte);
        match (&bytes[..], str::from_utf8(&bytes)) {
            ([0x1b, b'[', .., b'R'], Ok(text)) => {
                let column = text.trim_end_matches('R').rsplit(';').next();
                return Reply::Column(column.and_then(|it| it.parse().ok()).unwrap_or(1));
            }
            ([0x1b] | [0x1b, b'[' | b'O'] | [0x1b, b'[', .., b'0'..=b';'], _) => {}
            (_, Err(error)) if error.error_len().is_none() => {}
            _ => break,
        }
    }
    if bytes.is_empty() {
        Reply::Silence
    } else {
        Reply::Key(bytes)
    }
}
