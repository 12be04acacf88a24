//! Reports, which give a C caller errors, warnings, traps and notes as one kind of list. Each has a
//! text for people to read, and a list of messages for programs.

use std::any::Any;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;

use super::{free, lend};
use crate::jit::Trap;
use crate::{Diagnostic, Error, Severity};

#[repr(C)]
#[derive(Clone, Copy)]
enum qbers_severity {
    QBERS_ERROR,
    QBERS_WARNING,
    QBERS_NOTE,
}

use qbers_severity::*;

#[repr(C)]
struct qbers_message {
    severity: qbers_severity,
    text: *const c_char,
    help: *const c_char,
    file: *const c_char,
    line: usize,
    column: usize,
}

/// A file, a line and a column.
type Position<'a> = Option<(&'a str, usize, usize)>;

#[derive(Default)]
pub(super) struct qbers_report {
    /// The whole report, laid out for a person.
    text: String,
    messages: Vec<qbers_message>,
    /// The strings that the messages point to.
    strings: Vec<CString>,
}

impl qbers_report {
    /// Adds a paragraph to the text.
    fn show(&mut self, paragraph: impl Display) {
        let gap = if self.text.is_empty() { "" } else { "\n\n" };
        self.text += &format!("{gap}{paragraph}");
    }

    /// Adds a message to the list.
    fn list(&mut self, severity: qbers_severity, text: &str, help: Option<&str>, at: Position) {
        let (file, line, column) = at.map_or((None, 0, 0), |it| (Some(it.0), it.1, it.2));
        let [text, help, file] = [Some(text), help, file].map(|it| {
            let string = it.and_then(|it| CString::new(it.replace('\0', "\\0")).ok());
            string.map_or_else(std::ptr::null, |it| self.strings.push_mut(it).as_ptr())
        });
        self.messages.push(qbers_message {
            severity,
            text,
            help,
            file,
            line,
            column,
        });
    }

    /// Adds errors or warnings, to both the text and the list.
    pub fn add(&mut self, diagnostics: &[Diagnostic]) {
        for it in diagnostics {
            let severity = match it.severity() {
                Severity::Warning => QBERS_WARNING,
                _ => QBERS_ERROR,
            };
            let position = || Some((it.file()?, it.line()?, it.column()?));
            self.show(it);
            self.list(severity, it.message(), it.help(), position());
        }
    }

    /// Adds a note, to both the text and the list.
    pub fn note(&mut self, text: &str) {
        self.show(text);
        self.list(QBERS_NOTE, text, None, None);
    }

    /// Returns the report as C gets it, or `None` if it is empty.
    pub fn finish(mut self) -> Option<Box<qbers_report>> {
        if self.messages.is_empty() {
            return None;
        }
        self.text.push('\0');
        Some(Box::new(self))
    }
}

impl From<Error> for qbers_report {
    fn from(error: Error) -> qbers_report {
        let mut report = qbers_report::default();
        report.add(error.diagnostics());
        report
    }
}

impl From<String> for qbers_report {
    fn from(message: String) -> qbers_report {
        let mut report = qbers_report::default();
        report.show(format_args!("error: {message}"));
        report.list(QBERS_ERROR, &message, None, None);
        report
    }
}

impl From<Trap> for qbers_report {
    fn from(trap: Trap) -> qbers_report {
        let mut report = qbers_report::default();
        let text = trap.to_string();
        report.show(format_args!("error: {text}"));
        let positions = Vec::from_iter(trap.frames.iter().map(|frame| {
            let (file, line, column) = frame.position.as_ref()?;
            Some((&**file, *line as usize, *column as usize))
        }));
        let cause = text.lines().next().unwrap_or_default();
        let innermost = positions.first().copied().flatten();
        report.list(QBERS_ERROR, cause, None, innermost);
        for (frame, position) in trap.frames.iter().zip(positions) {
            report.list(QBERS_NOTE, &frame.function, None, position);
        }
        report
    }
}

/// Reports what has unwound to the boundary with C: a trap in a constructor, or a panic.
impl From<Box<dyn Any + Send>> for qbers_report {
    fn from(payload: Box<dyn Any + Send>) -> qbers_report {
        if let Some(trap) = payload.downcast_ref::<Trap>() {
            return trap.clone().into();
        }
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or(payload.downcast_ref().copied());
        format!("internal error: {}", cause.unwrap_or("a panic")).into()
    }
}

#[unsafe(no_mangle)]
extern "C" fn qbers_report_text(
    report: Option<&qbers_report>,
    length: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    let text = report.and_then(|it| it.text.strip_suffix('\0'));
    lend(text.map(str::as_bytes), length)
}

#[unsafe(no_mangle)]
extern "C" fn qbers_report_message(
    report: Option<&qbers_report>,
    index: usize,
) -> Option<&qbers_message> {
    report?.messages.get(index)
}

#[unsafe(no_mangle)]
extern "C" fn qbers_report_free(report: Option<Box<qbers_report>>) {
    free(report);
}
