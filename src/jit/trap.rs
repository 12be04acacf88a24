//! Turns the faults of compiled code into errors.
//!
//! The handler makes the thread appear to have called [`raise`] at the faulting instruction, on a
//! stack of its own. That unwinds like a panic, so the destructors of Rust frames on the way run.

use std::fmt::{self, Display, Formatter};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::code_map::{CodeMap, Site};
use super::host::{self, CodeKind, Fault};

const MOST_FRAMES: usize = 64;

/// Why compiled code stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TrapKind {
    /// It reached `hlt`, with this code.
    Halt(u16),
    /// It divided by zero, or the least integer by -1. Only x86-64 traps on that.
    Division,
    /// It read, wrote or called this address. Zero also stands for one that the processor cannot form.
    Access(usize),
    /// It ran out of stack.
    StackOverflow,
}

/// A function that was running.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Of the instruction, or in a caller of a byte of the call.
    pub address: usize,
    /// Its name, without the `$`.
    pub function: String,
    /// The file, the line and the column of the `dbgloc` that was in force.
    pub position: Option<(String, u32, u32)>,
}

/// A fault in compiled code, which [`guard`] has caught.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trap {
    /// What happened.
    pub kind: TrapKind,
    /// Up to 64 compiled frames, from the one at fault outwards.
    pub frames: Vec<Frame>,
}

/// Runs `work`, and returns an error if compiled code traps meanwhile on this thread.
///
/// The first call installs signal handlers, which pass on every fault that is not compiled code's
/// under a guard. There, any call of a bad address is a trap, since it may be a tail call of compiled
/// code. A trap leaves by unwinding, so it needs what a panic through that code would.
///
/// ```
/// use qbers::jit::{self, TrapKind};
///
/// let il = "function l $f(l %p) {\n@start\n %y =l loadl %p\n ret %y\n}";
/// let f = unsafe { jit::compile(il).call::<fn(*const i64) -> i64>() }?;
/// assert_eq!(jit::guard(|| f(&25)).unwrap(), 25);
/// assert_eq!(jit::guard(|| f(std::ptr::null())).unwrap_err().kind, TrapKind::Access(0));
/// # Ok::<(), qbers::Error>(())
/// ```
#[inline]
pub fn guard<T>(work: impl FnOnce() -> T) -> Result<T, Trap> {
    let outer = host::enter_guard(kind_at, raise);
    let result = catch_unwind(AssertUnwindSafe(work));
    host::leave_guard(outer);
    result.map_err(|payload| {
        *payload
            .downcast()
            .unwrap_or_else(|panic| resume_unwind(panic))
    })
}

fn kind_at(address: usize) -> CodeKind {
    // SAFETY: the thread is running whatever code is there.
    match unsafe { CodeMap::find(address) } {
        _ if !cfg!(panic = "unwind") => CodeKind::Impassable,
        Some(map) if map.tools.no_unwinding => CodeKind::Impassable,
        Some(_) => CodeKind::Compiled,
        None => CodeKind::Other,
    }
}

fn site(address: usize) -> Option<Site<'static>> {
    // SAFETY: the thread is inside whatever code is there, until the trap has been made.
    unsafe { CodeMap::find(address) }
        .filter(|it| !it.tools.is_glue)?
        .site(address)
}

fn raise(fault: Fault) -> ! {
    let mut frames = Vec::new();
    host::walk_stack(&mut |address| {
        frames.extend(site(address).map(|it| {
            Frame {
                address,
                function: it.function.into(),
                position: it
                    .position
                    .map(|(file, line, column)| (file.into(), line, column)),
            }
        }));
        frames.len() < MOST_FRAMES
    });
    let kind = match fault {
        Fault::Instruction(address) => TrapKind::Halt(site(address).map_or(0, |it| it.code)),
        Fault::Division => TrapKind::Division,
        Fault::Access(address) => TrapKind::Access(address),
        Fault::Stack => TrapKind::StackOverflow,
    };
    resume_unwind(Box::new(Trap { kind, frames }))
}

impl Display for Trap {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.kind {
            TrapKind::Halt(code) => write!(out, "`hlt {code}` reached"),
            TrapKind::Division => write!(out, "division by zero or overflow"),
            TrapKind::Access(address) => write!(out, "invalid memory access at {address:#x}"),
            TrapKind::StackOverflow => write!(out, "stack overflow"),
        }?;
        for frame in &self.frames {
            write!(out, "\n  in ${}", frame.function)?;
            frame
                .position
                .iter()
                .try_for_each(|(file, line, column)| write!(out, " at {file}:{line}:{column}"))?;
        }
        Ok(())
    }
}

impl std::error::Error for Trap {}
