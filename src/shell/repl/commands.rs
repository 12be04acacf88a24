//! The REPL's commands, which are the entries that begin with a colon.

use std::fmt::Write;

use qbers::outline::Kind as ItemKind;
use qbers::{Level, Source};

use super::error::{Error, INPUT, shown};
use super::items::{self, lossy};
use super::session::{PRELUDE, Session};
use super::tokens::integer;
use super::value;

/// The most bytes that `:mem` shows.
const MAX_DUMP: u64 = 1 << 16;

/// Carries out a command, given the rest of its line, and returns what to print.
type Action = fn(&mut Session, &str) -> Result<String, Error>;

/// A command, with its line of `:help`.
pub(super) struct Command {
    pub name: &'static str,
    /// The operands, as `:help` shows them. One in brackets may be left out.
    pub operands: &'static str,
    purpose: &'static str,
    action: Action,
}

const fn command(
    name: &'static str,
    operands: &'static str,
    purpose: &'static str,
    action: Action,
) -> Command {
    Command {
        name,
        operands,
        purpose,
        action,
    }
}

pub(super) const QUIT: &str = ":quit";

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &[
    command(":help", "", "Show this", |_, _| Ok(help())),
    command(":list", "", "List the definitions and the temporaries", |it, _| Ok(list(it))),
    command(":load", "FILE", "Load a file of IL", |it, path| silent(it.load(&[path.into()]))),
    command(":reload", "", "Load the loaded files again", reload),
    command(":save", "FILE", "Write the definitions as IL", |it, path| silent(it.save(path.as_ref(), false))),
    command(":save!", "FILE", "The same, even over text that the session does not hold", |it, path| silent(it.save(path.as_ref(), true))),
    command(":forget", "NAME", "Drop a definition; its callers keep it until it is defined again", |it, name| silent(it.forget(&items::global(name.as_bytes())))),
    command(":il", "NAME [PASS]", "Show a function after optimisation, or after a pass", |it, rest| dump(it, rest, false)),
    command(":cfg", "NAME [PASS]", "The same, as a Graphviz control-flow graph", |it, rest| dump(it, rest, true)),
    command(":asm", "NAME", "Show a function's machine code", |it, rest| Ok(it.engine.disassemble(&global(rest))?)),
    command(":mem", "ADDRESS COUNT", "Show bytes at a number, %temporary or $global", memory),
    command(":time", "CALL", "Run a call or an instruction, and show how long it took", time),
    command(":opt", "LEVEL", "Compile all functions at level 0, 1 or 2", optimise),
    command(":lib", "PATH", "Load a shared library", |it, path| silent(it.load_library(path))),
    command(QUIT, "", "Leave, as Ctrl-D does", |_, _| Ok(String::new())),
];

/// Returns the command that a line starts with, and the rest of the line.
pub(super) fn find(line: &str) -> Option<(&'static Command, &str)> {
    let (name, rest) = first_word(line);
    Some((COMMANDS.iter().find(|it| it.name == name)?, rest))
}

/// Splits a text into its first word and the rest, without the spaces around them.
fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (first, rest.trim_start())
}

/// Carries out the command on a line, and returns what to print.
pub(super) fn run(session: &mut Session, line: &str) -> Result<String, Error> {
    let Some((command, rest)) = find(line) else {
        let (name, _) = first_word(line);
        return Err(Error::new(format!("unknown command `{name}`; try `:help`")));
    };
    if rest.is_empty() != command.operands.is_empty() {
        let usage = format!("usage: {} {}", command.name, command.operands);
        return Err(Error::new(usage.trim_end()));
    }
    (command.action)(session, rest)
}

/// Returns the engine's form of a name that was typed with or without its `$`.
fn global(text: &str) -> String {
    lossy(&items::global(text.as_bytes())).into()
}

/// Returns the text of `:help`.
fn help() -> String {
    let mut text = String::from(
        "function, data, type  Define, or define again; lines are read up to the last }\n\
         %x =w add 1, 2        Run an instruction, and keep its result\n\
         %x                    Show a result again\n\
         <1, 2, 3, 4>, %x.b    A vector; a vector that is seen as other lanes\n\
         sq(12), %y = sq(%x)   Call a function with the types of its definition\n\
         call $puts(l \"hi\")    Call any function, such as the C library's\n\n",
    );
    for command in COMMANDS {
        let usage = format!("{} {}", command.name, command.operands);
        _ = writeln!(text, "{usage:<22}{}", command.purpose);
    }
    text + "\nAlways defined: print_word, print_long, print_hex, print_double, print_string\n"
}

/// Returns the text of `:list`: the definitions, the missing names and the temporaries.
fn list(session: &Session) -> String {
    let mut text = String::new();
    for (id, item) in session.items.iter() {
        if item.kind == ItemKind::Type && session.items.id_of(&item.name) == Some(id) {
            _ = match &item.name[..] {
                [b'"', name @ .., b'"'] => writeln!(text, "dbgtype \"{}\"", name.escape_ascii()),
                name => writeln!(text, "type {}", name.escape_ascii()),
            };
        } else if let Ok(definition) = session.engine.definition(&lossy(&item.name)) {
            _ = writeln!(text, "{definition}");
        }
    }
    for name in session.undefined() {
        _ = writeln!(text, "undefined {}", shown(&name));
    }
    for (name, value) in &session.bindings {
        _ = writeln!(text, "{} = {}", name.escape_ascii(), value.show());
    }
    text
}

/// Turns the result of work that prints nothing into that of an [`Action`].
fn silent(result: Result<(), Error>) -> Result<String, Error> {
    result.map(|()| String::new())
}

/// Loads all the session's files again, together.
fn reload(session: &mut Session, _: &str) -> Result<String, Error> {
    if session.files.is_empty() {
        return Err(Error::new("no file has been loaded"));
    }
    let paths: Vec<_> = session.files.iter().map(|it| it.path.clone()).collect();
    silent(session.load(&paths))
}

/// Compiles one function again, and returns its dump after a pass, as text or as a graph.
fn dump(session: &Session, operands: &str, as_graph: bool) -> Result<String, Error> {
    let (name, pass) = first_word(operands);
    session.function(name.as_bytes())?;
    let mut name = items::global(name.as_bytes());
    let mut text = PRELUDE.into();
    if let Some(id) = session.items.id_of(&name) {
        text = session.items.join(&[id].into());
        // The dump has the name as it is written, without any suffix.
        name = items::split(&session.items[id].text, None).remove(0).name;
    }
    let options = session.options.clone().dump_graphs(as_graph);
    let options = options.dump_pass(if pass.is_empty() { "optimised" } else { pass });
    let sources = [Source::new(INPUT, text)];
    let dumps = session.engine.inspect(&sources, &options)?;
    let skipped = || Error::new(format!("the pass `{pass}` does not run at this level"));
    let dump = dumps.iter().rfind(|dump| dump.function() == lossy(&name));
    let dump = dump.ok_or_else(skipped)?;
    Ok(format!("{}\n", dump.text().trim_end()))
}

/// Returns the hexadecimal dump of `:mem`.
fn memory(session: &mut Session, operands: &str) -> Result<String, Error> {
    let (address, count) = first_word(operands);
    let start = match (integer(address), address.starts_with('%')) {
        (Some(number), _) => number,
        (None, true) => session.evaluate(address)?.value.map_or(0, |it| it.bits),
        (None, false) => session.engine.address(&global(address))? as u64,
    };
    let count = integer(count).filter(|&count| count <= MAX_DUMP);
    let count =
        count.ok_or_else(|| Error::new(format!("COUNT is a number from 0 to {MAX_DUMP}")))?;
    Ok(value::hex_dump(start, count))
}

/// Evaluates an entry, and returns its value and how long it ran.
fn time(session: &mut Session, entry: &str) -> Result<String, Error> {
    let outcome = session.evaluate(entry)?;
    let shown = outcome.show(true);
    Ok(format!("{shown}time: {:.1?}\n", outcome.time))
}

/// Sets the level for later entries, and compiles every function again at that level.
fn optimise(session: &mut Session, level: &str) -> Result<String, Error> {
    let level = match level {
        "0" => Level::O0,
        "1" => Level::O1,
        "2" | "3" => Level::O2,
        _ => return Err(Error::new("LEVEL is 0, 1, 2 or 3")),
    };
    session.options = session.options.clone().level(level);
    session.engine.set_options(session.options.clone());
    let items = session.items.iter();
    let functions = items.filter(|(_, item)| item.kind == ItemKind::Function);
    silent(session.recompile(&functions.map(|(id, _)| id).collect()))
}
