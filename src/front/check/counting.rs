//! Adds to a program the code that writes its profile, as one more source of IL.
//!
//! Each function gets a record in the data. How large that is shows only when its body is read, so
//! the records start as stand-ins, which the driver fills in once the code is made.

use std::fmt::Write;
use std::path::Path;

use super::Declarations;
use crate::base::Digest;
use crate::image::{Format, addressed_functions, quoted};

const COMMON: &str = include_str!("../../../runtime/profile.ssa");
const POSIX: &str = include_str!("../../../runtime/profile-posix.ssa");
const WINDOWS: &str = include_str!("../../../runtime/profile-windows.ssa");

impl Declarations {
    /// Returns the IL that adds the counts of the functions so far to the file at `path`. It must be
    /// the next source to be added.
    pub fn profile_writer(&mut self, path: &Path) -> String {
        let system = match self.rules.format {
            Format::Coff => WINDOWS,
            Format::Elf | Format::MachO => POSIX,
        };
        let mut text = [COMMON, system].concat();
        let path = quoted(path.as_os_str().as_encoded_bytes());
        _ = writeln!(text, "data $qbers.profile.path = {{ b {path}, b 0 }}");

        text += "data $qbers.profile.callees = { ";
        for (index, symbol) in addressed_functions(&self.module.symbols).enumerate() {
            let name = format!("qbers.profile.callee{index}");
            let digest = Digest::of_name(&self.module.symbols[symbol].name);
            _ = write!(text, "l ${name} {digest}, ");
            self.symbols
                .lend(self.log.file + 1, name.as_bytes(), symbol);
        }
        text += "l 0 0 }\ndata $qbers.profile.records = { ";
        for index in 0..self.heads.len() {
            _ = write!(text, "l $qbers.profile.{index}, ");
        }
        text += "l 0 }\n";
        for index in 0..self.heads.len() {
            _ = writeln!(text, "data $qbers.profile.{index} = align 8 {{ l 0 0 0 }}");
        }
        text
    }

    /// Notes the records of the first `count` functions. They end the source that was just added.
    pub fn note_records(&mut self, count: usize) {
        let data = &self.module.data;
        let records = data[data.len().saturating_sub(count)..].iter();
        self.records = records.map(|it| it.symbol).collect();
    }
}
