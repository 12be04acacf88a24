//! Enough of WASI's first preview for a command that prints. It sees no files and no environment.

use std::cell::OnceCell;
use std::io::Write;
use std::panic::resume_unwind;
use std::rc::Rc;

use anyhow::Result;
use wasmparser::{TypeRef, ValType};

use crate::layout::Slot;
use crate::module::Module;
use crate::runtime::{Exit, Exports, Memory, Store};
use crate::trap::Trap;

pub const MODULE: &str = "wasi_snapshot_preview1";

/// The error numbers that calls return.
enum Errno {
    Success = 0,
    BadDescriptor = 8,
    Io = 29,
    NotImplemented = 52,
    NotSeekable = 70,
}

pub struct Wasi {
    /// The program's name and its arguments.
    pub arguments: Vec<String>,
    /// The program's memory, once it has been instantiated.
    pub memory: OnceCell<Rc<Memory>>,
}

impl Wasi {
    /// Returns a function for each one that the module imports from WASI.
    pub fn exports(self: &Rc<Wasi>, store: &mut Store, module: &Module) -> Result<Exports> {
        let mut exports = Exports::new();
        for import in module.imports.iter().filter(|it| it.module == MODULE) {
            let TypeRef::Func(ty) = import.ty else {
                continue;
            };
            // A call returns nothing but an error number, so it cannot forge a reference.
            let ty = &module.types[ty as usize];
            if !matches!(ty.results(), [] | [ValType::I32]) {
                continue;
            }
            let (wasi, name, count) = (self.clone(), import.name.clone(), ty.params().len());
            let function = store.function(ty, move |slots| {
                let arguments = Vec::from_iter(slots[..count].iter().map(|&it| it as usize));
                let errno = wasi.call(&name, &arguments).unwrap_or_else(|it| it.raise());
                if let Some(result) = slots.first_mut() {
                    *result = errno as Slot;
                }
            })?;
            exports.insert(import.name.clone(), function);
        }
        Ok(exports)
    }

    fn call(&self, name: &str, arguments: &[usize]) -> Result<Errno, Trap> {
        match (name, arguments) {
            ("proc_exit", &[status]) => resume_unwind(Box::new(Exit(status as u8))),
            ("args_sizes_get", &[count, size]) => self.sizes(&self.arguments, count, size),
            ("args_get", &[pointers, text]) => self.strings(&self.arguments, pointers, text),
            ("environ_sizes_get", &[count, size]) => self.sizes(&[], count, size),
            ("environ_get", &[pointers, text]) => self.strings(&[], pointers, text),
            ("fd_write", &[1, parts, count, written]) => {
                self.write(std::io::stdout(), parts, count, written)
            }
            ("fd_write", &[2, parts, count, written]) => {
                self.write(std::io::stderr(), parts, count, written)
            }
            ("fd_fdstat_get", &[0..=2, status]) => {
                // The type of the file is unknown, and it has no flags and no rights.
                self.memory()?.write(status, &[0; 24])?;
                Ok(Errno::Success)
            }
            ("fd_close", &[0..=2]) => Ok(Errno::Success),
            ("fd_seek", &[0..=2, ..]) => Ok(Errno::NotSeekable),
            (_, &[descriptor, ..]) if name.starts_with("fd_") && descriptor > 2 => {
                Ok(Errno::BadDescriptor)
            }
            _ => Ok(Errno::NotImplemented),
        }
    }

    fn memory(&self) -> Result<&Rc<Memory>, Trap> {
        self.memory.get().ok_or(Trap::MemoryBounds)
    }

    fn load(&self, address: usize) -> Result<usize, Trap> {
        let bytes = self.memory()?.read(address, 4)?;
        Ok(u32::from_le_bytes(bytes.as_chunks().0[0]) as usize)
    }

    fn store(&self, address: usize, word: usize) -> Result<(), Trap> {
        self.memory()?.write(address, &(word as u32).to_le_bytes())
    }

    fn sizes(&self, strings: &[String], count: usize, size: usize) -> Result<Errno, Trap> {
        self.store(count, strings.len())?;
        self.store(size, strings.iter().map(|it| it.len() + 1).sum())?;
        Ok(Errno::Success)
    }

    fn strings(&self, strings: &[String], pointers: usize, mut text: usize) -> Result<Errno, Trap> {
        for (index, string) in strings.iter().enumerate() {
            self.store(pointers + 4 * index, text)?;
            self.memory()?
                .write(text, &[string.as_bytes(), &[0]].concat())?;
            text += string.len() + 1;
        }
        Ok(Errno::Success)
    }

    /// Writes the `count` buffers whose addresses and lengths are listed at `parts`.
    fn write(
        &self,
        mut out: impl Write,
        parts: usize,
        count: usize,
        written: usize,
    ) -> Result<Errno, Trap> {
        let mut total = 0;
        for part in (parts..).step_by(8).take(count) {
            let bytes = self
                .memory()?
                .read(self.load(part)?, self.load(part + 4)?)?;
            if out.write_all(&bytes).and_then(|()| out.flush()).is_err() {
                return Ok(Errno::Io);
            }
            total += bytes.len();
        }
        self.store(written, total)?;
        Ok(Errno::Success)
    }
}
