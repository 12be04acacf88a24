//! Which of the unwinder, gdb and perf are told about new code.

use std::io::Write;
use std::ops::Range;

use super::host;
use super::process::process;
use crate::base::Error;

#[derive(Clone, Copy, Default)]
pub(super) struct Tools {
    pub no_unwinding: bool,
    pub perf_map: bool,
    /// The code is the JIT's own, which backtraces leave out.
    pub is_glue: bool,
    #[cfg(feature = "gdb")]
    pub gdb: bool,
}

impl Tools {
    /// Gives spans of code names in perf's reports, if that was asked for.
    pub fn tell_perf<'a>(
        self,
        spans: impl Iterator<Item = (Range<usize>, &'a [u8])>,
    ) -> Result<(), Error> {
        if !self.perf_map {
            return Ok(());
        }
        let line = |(span, name): (Range<usize>, &[u8])| {
            format!(
                "{:x} {:x} {}\n",
                span.start,
                span.len(),
                name.escape_ascii()
            )
        };
        let lines: String = spans.filter(|it| !it.0.is_empty()).map(line).collect();
        let file = host::open_perf_map(&mut process().perf_map);
        file.and_then(|mut file| file.write_all(lines.as_bytes()))
            .map_err(|error| Error::new(format!("cannot write the perf map in /tmp: {error}")))
    }
}
