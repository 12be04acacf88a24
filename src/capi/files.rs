//! The C functions that check IL, or compile it to the bytes of a file.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::options::qbers_options;

use super::{Outcome, ReportPlace, enter, free, given, lend, slice, string};
use crate::{Artifact, Error, Options, Source};

pub(super) type qbers_buffer = Vec<u8>;

#[repr(C)]
pub(super) struct qbers_source {
    name: *const c_char,
    text: *const c_char,
    length: usize,
}

/// Borrows an array of sources from C.
///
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

/// Does the work of `qbers_object` or `qbers_assembly`, whose Rust function is `make`. The report
/// gets the warnings, and the dumps and timings as notes.
///
/// # Safety
/// As for [`read`].
unsafe fn make_file(
    make: fn(&[Source], &Options) -> Result<Artifact, Error>,
    sources: *const qbers_source,
    count: usize,
    options: Option<&qbers_options>,
    report: ReportPlace,
) -> Option<Box<qbers_buffer>> {
    enter(report, |remarks| {
        // SAFETY: passed on to the caller.
        let sources = unsafe { read(sources, count) }?;
        let artifact = make(&sources, given(options, "options")?)?;
        remarks.add(artifact.warnings());
        for dump in artifact.dumps() {
            remarks.note(&format!("# after {}\n{}", dump.pass(), dump.text()));
        }
        for (step, time) in artifact.timings() {
            remarks.note(&format!("{step}: {time:?}"));
        }
        Ok(Some(Box::new(artifact.into_bytes())))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_check(
    sources: *const qbers_source,
    count: usize,
    options: Option<&qbers_options>,
    report: ReportPlace,
) -> bool {
    enter(report, |remarks| {
        // SAFETY: the caller gives `count` sources.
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
    // SAFETY: the caller gives `count` sources.
    unsafe { make_file(crate::object, sources, count, options, report) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_assembly(
    sources: *const qbers_source,
    count: usize,
    options: Option<&qbers_options>,
    report: ReportPlace,
) -> Option<Box<qbers_buffer>> {
    // SAFETY: the caller gives `count` sources.
    unsafe { make_file(crate::assembly, sources, count, options, report) }
}

#[unsafe(no_mangle)]
extern "C" fn qbers_buffer_bytes(
    buffer: Option<&qbers_buffer>,
    length: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    // The bytes have no terminator, so they are of no use without their length.
    if length.is_none() {
        return std::ptr::null();
    }
    lend(buffer.map(Vec::as_slice), length)
}

#[unsafe(no_mangle)]
extern "C" fn qbers_buffer_free(buffer: Option<Box<qbers_buffer>>) {
    free(buffer);
}
