//! Turns the faults of compiled code into errors.
//!
//! The handler makes the thread appear to have called [`raise`] at the faulting instruction, on a
//! stack of its own. That unwinds like a panic, so the destructors of Rust frames on the way run.
//! It does so only if the stack has a guard's frame, which may not be so among coroutines.

use std::ffi::c_void;
use std::fmt::{self, Display, Formatter};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::code_map::{CodeMap, Site};
use super::host::{self, Fault, TrapHooks};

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
    /// The address of the faulting instruction. In an outer frame, an address inside the call.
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
/// On a coroutine, a guard covers that coroutine's stack alone. If the coroutine moves to another
/// thread, that thread must resume it under a guard of its own.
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
    let result = catch_unwind(AssertUnwindSafe(|| host::under_guard(prepare, work)));
    result.map_err(|payload| {
        *payload
            .downcast()
            .unwrap_or_else(|panic| resume_unwind(panic))
    })
}

fn prepare() {
    host::handle_faults(TrapHooks { is_compiled, raise });
}

/// What [`guard`] would call the fault that a signal reports, for a host that has a handler of its
/// own. It takes no lock and allocates nothing.
///
/// The fault may be in any code. There is none if the signal was sent, or if an instruction outside
/// compiled code is illegal.
///
/// # Safety
/// The pointers are the last two arguments of an `SA_SIGINFO` handler that this thread is running.
pub unsafe fn classify(info: *const c_void, context: *const c_void) -> Option<TrapKind> {
    // SAFETY: passed on to the caller.
    kind_of(unsafe { host::classify(info, context) }?)
}

fn kind_of(fault: Fault) -> Option<TrapKind> {
    Some(match fault {
        Fault::Instruction(address) if !is_compiled(address) => return None,
        Fault::Instruction(address) => TrapKind::Halt(site(address).map_or(0, |it| it.code)),
        Fault::Division => TrapKind::Division,
        Fault::Access(address) => TrapKind::Access(address),
        Fault::Stack => TrapKind::StackOverflow,
    })
}

fn is_compiled(address: usize) -> bool {
    // SAFETY: the thread is running whatever code is there.
    unsafe { CodeMap::find(address) }.is_some()
}

fn site(address: usize) -> Option<Site<'static>> {
    // SAFETY: the thread is inside whatever code is there, until the trap has been made.
    unsafe { CodeMap::find(address) }
        .filter(|it| !it.tools.is_glue)?
        .site(address)
}

/// Returns only if no guard can be reached: there is none on this stack, or code that has no unwind
/// table is in the way.
fn raise(fault: Fault) {
    let Some(kind) = kind_of(fault) else { return };
    let mut frames = Vec::new();
    let mut is_guarded = false;
    host::walk_stack(&mut |address| {
        is_guarded |= host::is_guard_frame(address);
        if frames.len() < MOST_FRAMES {
            frames.extend(Frame::at(address));
        }
        !is_guarded || frames.len() < MOST_FRAMES
    });
    if is_guarded && cfg!(panic = "unwind") {
        resume_unwind(Box::new(Trap { kind, frames }));
    }
}

impl Frame {
    fn at(address: usize) -> Option<Frame> {
        let site = site(address)?;
        Some(Frame {
            address,
            function: site.function.into(),
            position: (site.position).map(|(file, line, column)| (file.into(), line, column)),
        })
    }
}

impl Display for TrapKind {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            TrapKind::Halt(code) => write!(out, "`hlt {code}` reached"),
            TrapKind::Division => write!(out, "division by zero or overflow"),
            TrapKind::Access(address) => write!(out, "invalid memory access at {address:#x}"),
            TrapKind::StackOverflow => write!(out, "stack overflow"),
        }
    }
}

impl Display for Trap {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.kind)?;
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
