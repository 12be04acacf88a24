//! Signals from compiled code.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use super::{map, processor, unmap};
use crate::jit::host::{CodeKind, Fault};
use crate::jit::process::process;

const SIGNALS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, processor::HALT];
/// Of the stack that a trap is raised on, and of one for handlers.
const STACK: usize = 128 << 10;
/// A fault this near the stack pointer is the stack's end: frames touch each page as they grow.
const NEAR_THE_TOP: usize = 16 << 10;
/// What the routine for thread data touches first, as a trap cannot leave from the middle of Rust.
pub(super) const ROUTINE_STACK: usize = 2 << 10;

struct Installed {
    previous: [libc::sigaction; SIGNALS.len()],
    kind_at: fn(usize) -> CodeKind,
    raise: fn(Fault) -> !,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

/// The two stacks, the handlers' first.
struct Stacks(Cell<usize>);

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
    /// Zero until the thread's first guard.
    static TRAP_STACK_TOP: Cell<usize> = const { Cell::new(0) };
    static STACKS: Stacks = const { Stacks(Cell::new(0)) };
}

/// Returns what [`leave_guard`] takes. `kind_at` runs in the handler.
#[inline]
pub fn enter_guard(kind_at: fn(usize) -> CodeKind, raise: fn(Fault) -> !) -> bool {
    if TRAP_STACK_TOP.get() == 0 {
        prepare(kind_at, raise);
    }
    IS_GUARDED.replace(true)
}

#[inline]
pub fn leave_guard(outer: bool) {
    IS_GUARDED.set(outer);
}

fn handler_stack() -> libc::stack_t {
    // SAFETY: zeros are a valid description, which the call only fills in.
    unsafe {
        let mut current = zeroed();
        libc::sigaltstack(null(), &mut current);
        current
    }
}

#[cold]
fn prepare(kind_at: fn(usize) -> CodeKind, raise: fn(Fault) -> !) {
    let _process = process();
    let mut is_first = false;
    // SAFETY: zeros are valid actions. The handler is installed only once all that it reads is there.
    unsafe {
        INSTALLED.get_or_init(|| {
            let mut previous = [zeroed(); _];
            SIGNALS
                .iter()
                .zip(&mut previous)
                .for_each(|(&signal, action)| _ = libc::sigaction(signal, null(), action));
            is_first = true;
            Installed {
                previous,
                kind_at,
                raise,
            }
        });
        let action = libc::sigaction {
            sa_sigaction: handle as *const () as usize,
            sa_flags: libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER,
            ..zeroed()
        };
        SIGNALS
            .iter()
            .filter(|_| is_first)
            .for_each(|&signal| _ = libc::sigaction(signal, &action, null_mut()));
    }
    // With no memory, or in a thread that is ending, faults are passed on.
    _ = STACKS.try_with(|stacks| {
        let Some(start) = map(2 * STACK) else { return };
        stacks.0.set(start);
        TRAP_STACK_TOP.set(start + 2 * STACK);
        if handler_stack().ss_flags & libc::SS_DISABLE != 0 {
            // SAFETY: the stack lasts until the thread's end, which withdraws it.
            unsafe {
                libc::sigaltstack(
                    &libc::stack_t {
                        ss_sp: start as _,
                        ss_flags: 0,
                        ss_size: STACK,
                    },
                    null_mut(),
                )
            };
        }
    });
}

impl Drop for Stacks {
    fn drop(&mut self) {
        let (start, current) = (self.0.get(), handler_stack());
        TRAP_STACK_TOP.set(0);
        // SAFETY: the thread is on neither stack, and the kernel is told to forget the handlers'.
        unsafe {
            if current.ss_sp as usize == start {
                libc::sigaltstack(
                    &libc::stack_t {
                        ss_flags: libc::SS_DISABLE,
                        ..current
                    },
                    null_mut(),
                );
            }
            if start != 0 {
                unmap(start, 2 * STACK);
            }
        }
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(installed) = INSTALLED.get() else {
        return;
    };
    // SAFETY: the kernel passes these two, and the action that was there before takes them as it asked.
    unsafe {
        let is_fault = (*info).si_code > 0;
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext;
        if is_fault
            && IS_GUARDED.get()
            && divert(installed, signal, (*info).si_addr() as usize, registers).is_some()
        {
            return;
        }
        let previous =
            &installed.previous[SIGNALS.iter().position(|&it| it == signal).unwrap_or(0)];
        match previous.sa_sigaction {
            libc::SIG_IGN if !is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                if !is_fault {
                    libc::raise(signal);
                }
            }
            handler => {
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                libc::pthread_sigmask(libc::SIG_BLOCK, &previous.sa_mask, null_mut());
                std::mem::transmute::<usize, extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)>(
                    handler,
                )(signal, info, context);
            }
        }
    }
}

/// # Safety
/// The registers are those of a fault on this thread.
unsafe fn divert(
    installed: &Installed,
    signal: c_int,
    address: usize,
    registers: &mut libc::mcontext_t,
) -> Option<()> {
    let top = TRAP_STACK_TOP.get().checked_sub(size_of::<Suspended>())?;
    let mut frame = processor::suspended(registers);
    let sp = frame.sp;
    let probe = processor::thread_routine as *const () as usize + processor::ROUTINE_PROBE;
    let is_ours = if frame.pc == probe {
        let sp = sp + ROUTINE_STACK;
        // SAFETY: the routine has done nothing but move the stack pointer.
        let caller = unsafe { processor::caller(Suspended { sp, ..frame }) };
        (installed.kind_at)(caller.pc - 1) == CodeKind::Compiled
    } else {
        (installed.kind_at)(frame.pc) == CodeKind::Compiled
    };
    if is_ours {
        // An unwinder looks at the byte before a return address.
        frame.pc += 1;
    } else if signal != processor::HALT && address == frame.pc {
        // SAFETY: where there is no code, a call has only just been made.
        frame = unsafe { processor::caller(frame) };
        // The host may seem to be the caller, since a tail call leaves no trace.
        ((installed.kind_at)(frame.pc.wrapping_sub(1)) != CodeKind::Impassable).then_some(())?;
    } else {
        return None;
    }
    // SAFETY: nothing is on that stack while compiled code runs.
    unsafe { *(top as *mut Suspended) = frame };
    processor::enter_bridge(registers, top, [signal as usize, address, sp]);
    Some(())
}

/// What the unwind rules of an interrupted frame may name, besides callee-saved registers. The
/// bridge is a frame on another stack, which starts with this and says that it is its caller's.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Suspended {
    pub pc: usize,
    pub sp: usize,
    /// What a large frame is measured from while it is being probed.
    pub anchor: usize,
    /// The return address, on a machine that has a register for it.
    pub link: usize,
}

/// What the bridge calls.
pub(super) extern "C-unwind" fn classify(signal: c_int, address: usize, sp: usize) -> ! {
    let fault = match signal {
        processor::HALT => Fault::Instruction(address),
        libc::SIGFPE => Fault::Division,
        _ if address.abs_diff(sp) < NEAR_THE_TOP => Fault::Stack,
        _ => Fault::Access(address),
    };
    (INSTALLED.wait().raise)(fault)
}

/// Visits an address in each frame's current instruction, outwards, for as long as `visit` asks.
pub fn walk_stack(mut visit: &mut dyn FnMut(usize) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(usize) -> bool;
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            step: unsafe extern "C" fn(usize, *mut c_void) -> c_int,
            state: *mut c_void,
        ) -> c_int;
        fn _Unwind_GetIP(frame: usize) -> usize;
    }
    unsafe extern "C" fn step(frame: usize, state: *mut c_void) -> c_int {
        const END_OF_STACK: c_int = 5;
        // SAFETY: the unwinder passes its own frame, and the state that it was given.
        let goes_on = unsafe { (*state.cast::<Visit>())(_Unwind_GetIP(frame).wrapping_sub(1)) };
        if goes_on { 0 } else { END_OF_STACK }
    }
    // SAFETY: the state outlives the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}
