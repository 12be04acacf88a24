//! Gathers lines, from a terminal or a pipe, into entries.

use std::collections::VecDeque;
use std::io;

use rustyline::error::ReadlineError;

use super::commands;
use super::editor::Editor;
use super::guard::Guard;
use super::items::{self, Progress};
use super::session::Session;
use super::tokens::tokens;

/// The source of entries.
pub(super) struct Input {
    /// The line editor, or `None` if the input is not a terminal.
    editor: Option<Editor>,
    /// Lines that have been read, but are not yet part of an entry.
    waiting: VecDeque<Vec<u8>>,
    guard: Guard,
    /// The start of the script's next line.
    partial: Vec<u8>,
}

impl Input {
    pub fn new(interactive: bool, guard: Guard) -> io::Result<Input> {
        let editor = interactive.then(Editor::new).transpose();
        Ok(Input {
            editor: editor.map_err(io::Error::other)?,
            waiting: VecDeque::new(),
            guard,
            partial: Vec::new(),
        })
    }

    /// Returns the next entry, or `None` at the end of the input. The last entry may be unfinished.
    pub fn next(&mut self, session: &Session) -> io::Result<Option<Vec<u8>>> {
        let mut entry = Vec::new();
        let mut progress = Progress::default();
        while entry.is_empty() || items::starts_definition(&entry) && progress.is_unfinished() {
            match self.waiting.pop_front() {
                Some(line) if entry.is_empty() && tokens(&line).next().is_none() => {}
                // The function's `}` must have been forgotten.
                Some(line) if progress.has_function && starts_entry(&line) => {
                    self.waiting.push_front(line);
                    break;
                }
                Some(line) => {
                    progress.add_line(&line);
                    entry.extend(line.into_iter().chain([b'\n']));
                }
                None => match self.read(if entry.is_empty() { "> " } else { ". " }, session) {
                    Ok(()) => {}
                    Err(ReadlineError::Interrupted) => {
                        entry.clear();
                        progress = Progress::default();
                    }
                    Err(ReadlineError::Eof) => break,
                    Err(error) => return Err(io::Error::other(error)),
                },
            }
        }
        if let Some(editor) = &mut self.editor {
            editor.remember(&String::from_utf8_lossy(&entry));
        }
        Ok((!entry.is_empty()).then_some(entry))
    }

    /// Reads one or more lines into `waiting`. A line ends in `\n`, `\r\n` or `\r`.
    fn read(&mut self, prompt: &str, session: &Session) -> rustyline::Result<()> {
        let text = match &mut self.editor {
            Some(editor) => editor.read(prompt, session)?.into_bytes(),
            None => self.script_lines().ok_or(ReadlineError::Eof)?,
        };
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        for line in text.split(|&byte| byte == b'\n') {
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            let parts = line.split(|&byte| byte == b'\r');
            self.waiting.extend(parts.map(Vec::from));
        }
        Ok(())
    }

    /// Waits for at least one whole line of the script, and returns all that have arrived, without
    /// the last line's ending. Returns `None` at the end of the script.
    fn script_lines(&mut self) -> Option<Vec<u8>> {
        loop {
            let part = self.guard.read_script();
            match part.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')) {
                Some(end) => {
                    let start = std::mem::replace(&mut self.partial, part[end + 1..].to_vec());
                    return Some([&start, &part[..end]].concat());
                }
                None if part.is_empty() => {
                    return Some(std::mem::take(&mut self.partial)).filter(|it| !it.is_empty());
                }
                None => self.partial.extend(part),
            }
        }
    }
}

/// Returns whether a line can only be the start of a definition or a command.
fn starts_entry(line: &[u8]) -> bool {
    items::starts_definition(line) || commands::find(&String::from_utf8_lossy(line)).is_some()
}
