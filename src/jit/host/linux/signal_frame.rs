//! What the kernel leaves on a stack for a signal handler, and what it says of a fault.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use super::processor;
use super::stacks::{Mask, span_of};
use crate::jit::host::Fault;

/// No kernel's frame comes near this size.
pub(super) const LARGEST_FRAME: usize = 256 << 10;
/// The processor's saved state needs this alignment.
const FRAME_ALIGN: usize = 64;
/// No page is smaller, and code touches its stack at least this often as it grows it.
const PAGE: usize = 4 << 10;
/// A function of the C library may take this much stack without touching it.
const UNPROBED_FRAME: usize = 64 << 10;

/// The second and third arguments of a handler. Both point into the frame, which also holds the
/// handler's return address and the vector registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct SignalFrame {
    pub info: *mut libc::siginfo_t,
    pub context: *mut libc::ucontext_t,
}

/// Each method needs both pointers to be the kernel's, or those of a copy, for a signal that this
/// thread is handling.
impl SignalFrame {
    /// Whether the processor raised the signal, which then comes again if the handler returns.
    pub unsafe fn is_fault(self) -> bool {
        // SAFETY: passed on to the caller.
        unsafe { (*self.info).si_code > 0 }
    }

    pub unsafe fn interrupted(self) -> processor::Suspended {
        // SAFETY: passed on to the caller.
        processor::suspended(unsafe { &(*self.context).uc_mcontext })
    }

    /// Returns the signals that the interrupted code had blocked.
    pub unsafe fn mask(self) -> Mask {
        // SAFETY: the C library's set starts with the kernel's.
        unsafe { *(&raw const (*self.context).uc_sigmask).cast() }
    }

    /// Whether the kernel left the interrupted stack for the signal stack.
    pub unsafe fn has_changed_stack(self) -> bool {
        // SAFETY: passed on to the caller.
        let (stack, sp) = unsafe { (span_of(&(*self.context).uc_stack), self.interrupted().sp) };
        stack.contains(&processor::frame_start(self)) && !stack.contains(&sp)
    }

    /// Returns the frame's bytes, which reach to the top of the signal stack or else to the
    /// interrupted frame.
    pub unsafe fn span(self) -> Range<usize> {
        // SAFETY: passed on to the caller.
        let end = unsafe {
            if self.has_changed_stack() {
                span_of(&(*self.context).uc_stack).end
            } else {
                self.interrupted().sp
            }
        };
        processor::frame_start(self)..end
    }

    /// Copies the frame to just below `top`, where there must be room. The signal can then return
    /// from the copy.
    pub unsafe fn copy_below(self, top: usize) -> SignalFrame {
        // SAFETY: passed on to the caller.
        unsafe {
            let span = self.span();
            let distance = top.wrapping_sub(span.end) & !(FRAME_ALIGN - 1);
            let start = span.start.wrapping_add(distance) as *mut u8;
            start.copy_from(span.start as *const u8, span.len());
            let copy = SignalFrame {
                info: (self.info as usize).wrapping_add(distance) as _,
                context: (self.context as usize).wrapping_add(distance) as _,
            };
            processor::adjust_frame(copy, distance);
            copy
        }
    }

    pub unsafe fn fault(self) -> Option<Fault> {
        // SAFETY: passed on to the caller. The address means something for each of these signals.
        unsafe {
            if !self.is_fault() {
                return None;
            }
            let at = self.interrupted();
            let address = (*self.info).si_addr() as usize;
            match (*self.info).si_signo {
                processor::HALT => Some(Fault::Instruction(at.pc)),
                libc::SIGFPE => Some(Fault::Division),
                libc::SIGSEGV if is_overflow(address, at.sp) => Some(Fault::Stack),
                libc::SIGSEGV | libc::SIGBUS => Some(Fault::Access(address)),
                _ => None,
            }
        }
    }
}

/// Says what fault a signal reports, if any. It neither locks nor allocates.
///
/// # Safety
/// The pointers are the last two arguments of a handler that is running on this thread.
pub unsafe fn classify(info: *const c_void, context: *const c_void) -> Option<Fault> {
    let frame = SignalFrame {
        info: info.cast_mut().cast(),
        context: context.cast_mut().cast(),
    };
    // SAFETY: passed on to the caller.
    unsafe { frame.fault() }
}

/// A push or a call fails just below the stack pointer. An access above it can be an overflow too,
/// but only into a new frame, which has taken the pointer itself off the stack.
fn is_overflow(address: usize, sp: usize) -> bool {
    if address < sp {
        sp - address <= PAGE
    } else if address / PAGE == sp / PAGE {
        true
    } else {
        address - sp < UNPROBED_FRAME && !is_readable(sp)
    }
}

/// The kernel reads the set of signals before it refuses the operation, so nothing changes.
fn is_readable(address: usize) -> bool {
    const NO_OPERATION: c_int = -1;
    // SAFETY: the kernel checks the address, and `errno` is this thread's own.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        let size = size_of::<Mask>();
        libc::syscall(libc::SYS_rt_sigprocmask, NO_OPERATION, address, 0usize, size);
        errno.replace(before) != libc::EFAULT
    }
}
