//! Tells the unwinder, gdb and perf about new code.

use std::io::Write;
use std::ops::Range;

use gimli::write::{Address, EhFrame, EndianVec};

use super::os::Frames;
use crate::Error;
use crate::base::IdVec;
use crate::image::{Code, Image, Symbol};

#[derive(Clone, Copy, Default)]
pub(super) struct Tools {
    pub no_unwinding: bool,
    pub perf_map: bool,
    #[cfg(feature = "gdb")]
    pub gdb: bool,
}

/// Dropping this withdraws what the tools were told.
pub(super) struct Registrations {
    _frames: Option<Frames>,
    #[cfg(feature = "gdb")]
    _object: Option<super::gdb::Object>,
}

impl Tools {
    /// `sections` gives the address of each section of the image's layout.
    pub fn register(
        self,
        image: &Image,
        spans: &IdVec<Symbol, Range<usize>>,
        #[cfg(feature = "gdb")] sections: impl Iterator<Item = usize>,
    ) -> Result<Registrations, Error> {
        if self.perf_map {
            append_perf_map(image, spans)?;
        }
        // Older unwinders search all registered tables one by one, so none is added in vain.
        let unwinds = !self.no_unwinding && image.functions.iter().any(may_call);
        Ok(Registrations {
            _frames: unwinds.then(|| frames(image, spans)).transpose()?,
            #[cfg(feature = "gdb")]
            _object: (self.gdb.then(|| super::gdb::Object::new(image, sections))).transpose()?,
        })
    }
}

/// A function that calls must save its return address or align the stack, so it has unwind rules.
fn may_call(code: &Code) -> bool {
    !code.unwind.is_empty()
}

fn frames(image: &Image, spans: &IdVec<Symbol, Range<usize>>) -> Result<Frames, Error> {
    let address = |code: &Code| Address::Constant(spans[code.symbol].start as u64);
    let mut section = EhFrame(EndianVec::new(gimli::LittleEndian));
    crate::elf::frame_table(image, gimli::DW_EH_PE_absptr, address)
        .write_eh_frame(&mut section)
        .map_err(|error| Error::new(format!("cannot write unwind tables: {error}")))?;
    let mut table = section.0.into_vec();
    table.extend([0; 4]);
    // SAFETY: it is a whole section, and now ends in a zero length.
    Ok(unsafe { Frames::register(table) })
}

fn append_perf_map(image: &Image, spans: &IdVec<Symbol, Range<usize>>) -> Result<(), Error> {
    let line = |code: &Code| {
        let (span, name) = (&spans[code.symbol], &image.symbols[code.symbol].name);
        format!(
            "{:x} {:x} {}\n",
            span.start,
            span.len(),
            name.escape_ascii()
        )
    };
    let lines: String = image.functions.iter().map(line).collect();
    // perf looks nowhere else.
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(&path);
    file.and_then(|mut file| file.write_all(lines.as_bytes()))
        .map_err(|error| Error::new(format!("cannot write '{path}': {error}")))
}
