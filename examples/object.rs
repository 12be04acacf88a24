//! Writes an object file, links it with `cc` and runs it: `cargo run --example object`.

use std::process::Command;

use qbers::{Options, Source};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source = Source::new("hello.ssa", include_str!("hello.ssa"));
    let artifact = qbers::object(&[source], &Options::new())?;

    let folder = tempfile::tempdir()?;
    let (object, program) = (folder.path().join("hello.o"), folder.path().join("hello"));
    std::fs::write(&object, artifact.bytes())?;

    run(Command::new("cc").arg(&object).arg("-o").arg(&program))?;
    run(&mut Command::new(&program))
}

fn run(command: &mut Command) -> Result<(), Box<dyn std::error::Error>> {
    match command.status()? {
        status if status.success() => Ok(()),
        status => Err(format!("{command:?} failed: {status}").into()),
    }
}
