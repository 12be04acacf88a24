//! Checking, and compiling to the bytes of a file.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::options::qbers_options;
use super::report::qbers_report;
use super::{Outcome, ReportPlace, enter, free, given, lend, slice, string};
use crate::Artifact;
use crate::Source;

type qbers_buffer = Artifact;

#[repr(C)]
pub(super) struct qbers_source {
    name: *const c_char,
    text: *const c_char,
    length: usize,
}

/// # Safety
/// Each pointer is null, or leads to what the header describes, which lasts for `'a`.
pub(super) unsafe fn read<'a>(
    first: *const qbers_source,
    count: usize,
) -> Outcome<Vec<Source<'a>>> {
    // SAFETY: passed on to the caller.
    unsafe {
        let sources = slice(first, count, "sources")?.iter().map(|it| {
            let text = slice(it.text.cast::<u8>(), it.length, "text")?;
            Ok(Source::new(string(it.name, "name")?, text))
        });
        sources.collect()
    }
}

fn buffer(artifact: Artifact, remarks: &mut qbers_report) -> Option<Box<qbers_buffer>> {
    remarks.add(artifact.warnings());
    for dump in artifact.dumps() {
        remarks.note(&format!("# after {}\n{}", dump.pass(), dump.text()));
    }
    for (step, time) in artifact.timings() {
        remarks.note(&format!("{step}: {time:?}"));
    }
    Some(Box::new(artifact))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_check(
    sources: *const qbers_source,
    count: usize,
    options: Option<&qbers_options>,
    report: ReportPlace,
) -> bool {
    enter(report, |remarks| {
        // SAFETY: the caller gives that many.
        let sources = unsafe { read(sources, count) }?;
        remarks.add(&crate::check(&sources, given(options, "options")?)?);
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_object(
    sources: *const qbers_source,
    count: usize,
    options: Option<&qbers_options>,
    report: ReportPlace,
) -> Option<Box<qbers_buffer>> {
    enter(report, |remarks| {
        // SAFETY: the caller gives that many.
        let sources = unsafe { read(sources, count) }?;
        let artifact = crate::object(&sources, given(options, "options")?)?;
        Ok(buffer(artifact, remarks))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_assembly(
    sources: *const qbers_source,
    count: usize,
    options: Option<&qbers_options>,
    report: ReportPlace,
) -> Option<Box<qbers_buffer>> {
    enter(report, |remarks| {
        // SAFETY: the caller gives that many.
        let sources = unsafe { read(sources, count) }?;
        let artifact = crate::assembly(&sources, given(options, "options")?)?;
        Ok(buffer(artifact, remarks))
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_buffer_bytes(
    buffer: Option<&qbers_buffer>,
    length: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    lend(
        buffer.filter(|_| length.is_some()).map(Artifact::bytes),
        length,
    )
}

#[unsafe(no_mangle)]
extern "C" fn qbers_buffer_free(buffer: Option<Box<qbers_buffer>>) {
    free(buffer);
}
