//! The owner of all instances, and the way from Rust into their functions.

use std::any::Any;
use std::cell::Cell;
use std::fmt::{self, Display, Formatter};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use anyhow::{Error, Result, bail};
use qbers::jit::{self, TrapKind};
use wasmparser::{FuncType, GlobalType, MemoryType, TableType};

use super::table::Reference;
use super::types::Signatures;
use super::{External, Memory, Table};
use crate::glue::HostFunction;
use crate::layout::Slot;
use crate::trap::Trap;

const STACK_SIZE: usize = 8 << 20;

/// How much of the stack is kept for the host. That is enough to compile glue, or to unwind.
const HOST_STACK_SIZE: usize = 1 << 20;

/// Runs `work` on a thread whose stack has a known size, and gives it the limit for a [`Store`].
pub fn with_stack<T: Send>(work: impl FnOnce(usize) -> T + Send) -> std::io::Result<T> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(STACK_SIZE);
        let thread = builder.spawn_scoped(scope, || {
            let top = 0u8;
            work(&raw const top as usize - STACK_SIZE + HOST_STACK_SIZE)
        })?;
        Ok(thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

/// A WebAssembly exception at this address. It is the payload of a panic while it propagates, and
/// an error if nothing catches it.
#[derive(Debug)]
pub struct Exception(pub usize);

/// A host function's request to end the program with this status. It travels as an [`Exception`]
/// does, but no `try_table` catches it.
#[derive(Debug)]
pub struct Exit(pub u8);

/// Owns instances and all that they use. They may refer to each other in cycles, through tables and
/// globals, so nothing is freed until the store is.
pub struct Store {
    pub(super) stack_limit: usize,
    pub(super) signatures: Signatures,
    memories: Vec<Rc<Memory>>,
    others: Vec<Rc<dyn Any>>,
}

impl Store {
    pub fn new(stack_limit: usize) -> Store {
        Store {
            stack_limit,
            signatures: Signatures::default(),
            memories: Vec::new(),
            others: Vec::new(),
        }
    }

    /// Keeps an object alive, at one address, for as long as the store lives.
    pub(super) fn keep<T: 'static>(&mut self, object: T) -> Rc<T> {
        let object = Rc::new(object);
        self.others.push(object.clone());
        object
    }

    pub fn memory(&mut self, ty: MemoryType) -> Result<Rc<Memory>> {
        let memory = Rc::new(Memory::new(ty)?);
        self.memories.push(memory.clone());
        Ok(memory)
    }

    pub fn table(&mut self, ty: TableType, initial: Reference) -> Result<Rc<Table>> {
        Ok(self.keep(Table::new(ty, initial)?))
    }

    pub fn global(&mut self, ty: GlobalType, value: Slot) -> External {
        External::Global(ty, self.keep(Cell::new(value)).as_ptr())
    }

    /// Makes a function from a closure, which finds the arguments in its slots and leaves the
    /// results there.
    pub fn function(
        &mut self,
        ty: &FuncType,
        closure: impl Fn(&mut [Slot]) + 'static,
    ) -> Result<External> {
        let signature = self.signatures.intern(ty, &[]);
        let function = HostFunction::new(&signature.shape, self.stack_limit, Box::new(closure))?;
        Ok(External::Function(signature, self.keep(function).code))
    }

    /// Calls a function, and returns its results. The error may be a [`Trap`], an [`Exception`] or
    /// an [`Exit`].
    ///
    /// # Safety
    /// The function must be of this store, and the arguments valid values of its parameters' types.
    pub unsafe fn call(&self, function: &External, arguments: &[Slot]) -> Result<Vec<Slot>> {
        let External::Function(signature, code) = function else {
            bail!("only a function can be called");
        };
        let mut slots = vec![0; signature.shape.slots()];
        slots[..arguments.len()].copy_from_slice(arguments);
        // SAFETY: passed on to the caller.
        let call = || jit::guard(|| unsafe { signature.call(*code, slots.as_mut_ptr()) });
        match catch_unwind(AssertUnwindSafe(call)) {
            Ok(Ok(())) => {
                slots.truncate(signature.shape.results.len());
                Ok(slots)
            }
            Ok(Err(trap)) => Err(self.explain(trap)),
            Err(payload) => Err(match payload.downcast::<Exception>() {
                Ok(exception) => (*exception).into(),
                Err(other) => match other.downcast::<Exit>() {
                    Ok(exit) => (*exit).into(),
                    Err(panic) => resume_unwind(panic),
                },
            }),
        }
    }

    /// Says what a trap of qbers means in WebAssembly.
    fn explain(&self, trap: jit::Trap) -> Error {
        let is_reserved = |address| self.memories.iter().any(|it| it.reserves(address));
        match trap.kind {
            TrapKind::Halt(code) if let Some(trap) = Trap::from_code(code) => trap.into(),
            TrapKind::Access(address) if is_reserved(address) => Trap::MemoryBounds.into(),
            TrapKind::StackOverflow => Trap::StackExhausted.into(),
            // A lazy function has turned out to be invalid.
            TrapKind::Compilation if let Some(error) = trap.error => error.into(),
            _ => Error::new(trap).context("the compiled code is at fault"),
        }
    }
}

impl Display for Exception {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str("uncaught exception")
    }
}

impl Display for Exit {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "exit with status {}", self.0)
    }
}

impl std::error::Error for Exception {}
impl std::error::Error for Exit {}
