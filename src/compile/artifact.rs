//! The public entry points that compile to the bytes of a file, or only check the input.

use std::time::{Duration, Instant};

use crate::base::{Diagnostic, Error, Options};
use crate::compile::record::Recorder;
use crate::compile::{self, Destination, Dump};
use crate::front::{Program, Source};
use crate::image::write;

/// Compiles the sources to one relocatable object, in the target's format: ELF, Mach-O or COFF.
///
/// ```
/// use qbers::{Options, Source, Target};
///
/// let source = Source::new("answer.ssa", "export data $answer = { w 42 }");
/// let object = qbers::object(&[source], &Options::new().target(Target::Arm64))?;
/// assert!(object.bytes().starts_with(b"\x7fELF"));
/// # Ok::<(), qbers::Error>(())
/// ```
pub fn object(sources: &[Source], options: &Options) -> Result<Artifact, Error> {
    build(sources, options, Destination::Object)
}

/// Compiles the sources to one file of assembly, for the GNU assembler or for clang's.
pub fn assembly(sources: &[Source], options: &Options) -> Result<Artifact, Error> {
    build(sources, options, Destination::Assembly)
}

/// Checks the input without compiling it, and returns the warnings. It finds every error that
/// [`object()`] or [`assembly`] would.
pub fn check(sources: &[Source], options: &Options) -> Result<Vec<Diagnostic>, Error> {
    compile::check_options(options, Destination::Assembly)?;
    let rules = compile::rules(options, Destination::Assembly);
    Program::declare(sources, options, rules, &())?.check(&())
}

/// Reads, compiles and writes the sources as an object or as assembly.
fn build(sources: &[Source], options: &Options, to: Destination) -> Result<Artifact, Error> {
    let start = Instant::now();
    let mut program = Program::declare(sources, options, compile::rules(options, to), &())?;
    let mut record = None;
    if options.loadable && to == Destination::Object {
        record = Some(Recorder::new(&mut program.declared.module, options)?);
    }
    let reading = start.elapsed();

    let (image, report) = compile::compile(program, &(), options, to)?;

    let start = Instant::now();
    let bytes = match to {
        Destination::Assembly => write::assembly(&image, options.function_sections),
        _ => write::object(&image, options.function_sections, |layout| {
            record.map(|it| it.finish(&image, layout))
        })?,
    };
    let mut timings = report.timings;
    if options.time_passes {
        timings.insert(0, ("read", reading));
        timings.push(("write", start.elapsed()));
    }

    Ok(Artifact {
        bytes,
        warnings: report.warnings,
        dumps: report.dumps,
        timings,
    })
}

/// The result of [`object()`] or [`assembly`]: the file's bytes, with any warnings, dumps and
/// timings.
#[derive(Clone, Debug)]
pub struct Artifact {
    bytes: Vec<u8>,
    warnings: Vec<Diagnostic>,
    dumps: Vec<Dump>,
    timings: Vec<(&'static str, Duration)>,
}

impl Artifact {
    /// Returns the contents of the file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Returns the [bytes](Self::bytes), and drops the rest.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Returns the warnings about the input, in input order.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Returns the dumps that [`Options::dump_pass`] asked for.
    pub fn dumps(&self) -> &[Dump] {
        &self.dumps
    }

    /// Returns each step's name and time, summed over threads. It is empty unless
    /// [`Options::time_passes`] is on.
    pub fn timings(&self) -> &[(&'static str, Duration)] {
        &self.timings
    }
}
