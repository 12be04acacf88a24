//! Gathers lines, from a terminal or a pipe, into entries.

use std::collections::VecDeque;
use std::io::{self, BufRead};

use rustyline::error::ReadlineError;

use super::editor::Editor;
use super::session::Session;
use super::tokens::tokens;
use super::{commands, items};

pub(super) struct Input {
    /// `None` if the input is not a terminal.
    editor: Option<Editor>,
    /// Read, but not yet part of an entry.
    waiting: VecDeque<Vec<u8>>,
}

impl Input {
    pub fn new(interactive: bool) -> io::Result<Input> {
        Ok(Input {
            editor: interactive
                .then(Editor::new)
                .transpose()
                .map_err(io::Error::other)?,
            waiting: VecDeque::new(),
        })
    }

    /// The next entry, which at the end of the input may be unfinished.
    pub fn next(&mut self, session: &Session) -> io::Result<Option<Vec<u8>>> {
        let mut entry = Vec::new();
        while entry.is_empty() || items::is_unfinished(&entry) {
            match self.waiting.pop_front() {
                Some(line) if entry.is_empty() && tokens(&line).next().is_none() => {}
                Some(line) if cuts_short(&entry, &line) => {
                    self.waiting.push_front(line);
                    break;
                }
                Some(line) => entry.extend(line.into_iter().chain([b'\n'])),
                None => match self.read(if entry.is_empty() { "> " } else { ". " }, session) {
                    Ok(()) => {}
                    Err(ReadlineError::Interrupted) => entry.clear(),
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

    fn read(&mut self, prompt: &str, session: &Session) -> rustyline::Result<()> {
        let text = match &mut self.editor {
            Some(editor) => editor.read(prompt, session)?.into_bytes(),
            None => io::stdin()
                .lock()
                .split(b'\n')
                .next()
                .ok_or(ReadlineError::Eof)??,
        };
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        self.waiting
            .extend(text.split(|&byte| byte == b'\n').map(Vec::from));
        Ok(())
    }
}

/// Whether a line cannot belong to the open function, whose `}` must have been forgotten.
fn cuts_short(entry: &[u8], line: &[u8]) -> bool {
    (items::starts_definition(line) || commands::find(&String::from_utf8_lossy(line)).is_some())
        && tokens(entry).any(|token| token.is("function"))
}
