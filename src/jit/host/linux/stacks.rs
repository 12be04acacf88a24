//! Runs Rust code on stacks of the JIT's own, and sets up signal stacks.
//!
//! Compiled code and signals enter the JIT on whatever stack the host has given them. That may be a
//! coroutine's, or a signal stack of a few KiB, neither of which has room for a compiler.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::{Callback, processor, unmap};

/// The size of a stack, as for a thread by default. Only the pages that are used take memory.
pub(super) const STACK_SIZE: usize = 8 << 20;
/// The size of the inaccessible area at a stack's low end. It is a whole number of any host's
/// pages.
pub(super) const GUARD_SIZE: usize = 64 << 10;

/// The addresses of stacks that are mapped but not in use. An empty place holds zero.
static IDLE: [AtomicUsize; 8] = [const { AtomicUsize::new(0) }; _];



/// A set of signals in the kernel's form. The C library's form takes 128 bytes of a small stack.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Mask(pub u64);

impl Mask {
    /// Every signal. That includes glibc's own two, whose handlers also use the signal stack.
    const ALL: Mask = Mask(!0);

    /// Makes this the thread's mask, and returns the old one.
    pub fn install(self) -> Mask {
        let mut old = Mask(0);
        let call = libc::SYS_rt_sigprocmask;
        let size = size_of::<Mask>();
        // SAFETY: both sets have the size that is given.
        unsafe { libc::syscall(call, libc::SIG_SETMASK, &raw const self, &raw mut old, size) };
        old
    }
}

/// Maps `size` bytes, of which the first [`GUARD_SIZE`] are inaccessible, and returns their
/// address.
pub(super) fn map_stack(size: usize) -> Option<usize> {
    let start = super::reserve(size)?;
    // SAFETY: the pages are new, and nothing else knows of them.
    unsafe {
        if libc::mprotect(start as _, GUARD_SIZE, libc::PROT_NONE) != 0 {
            unmap(start, size);
            return None;
        }
    }
    Some(start)
}

/// Returns an idle stack, or else a new one. Like [`give_back`], it uses no iterators, whose frames
/// in a debug build would not fit on a signal stack.
fn take_stack() -> Option<usize> {
    let mut index = 0;
    while index < IDLE.len() {
        let start = IDLE[index].swap(0, SeqCst);
        if start != 0 {
            return Some(start);
        }
        index += 1;
    }
    map_stack(STACK_SIZE)
}

/// Adds a stack to the idle ones. If there is no room, one of them is unmapped.
fn give_back(mut start: usize) {
    let mut index = 0;
    while start != 0 && index < IDLE.len() {
        start = IDLE[index].swap(start, SeqCst);
        index += 1;
    }
    if start != 0 {
        // SAFETY: the stack is idle, and no longer in the list.
        unsafe { unmap(start, STACK_SIZE) };
    }
}

/// Runs a callback as [`undisturbed`] runs a closure. Returns false if there is no memory for a
/// stack.
///
/// # Safety
/// The callback must be safe to call with the pointer.
pub(super) unsafe fn call_undisturbed(data: *mut c_void, callback: Callback) -> bool {
    // SAFETY: `errno` is this thread's own, and the stack is ours until it is given back.
    unsafe {
        let errno = *libc::__errno_location();
        // Once the thread has left its signal stack, the kernel would put the next signal's frame
        // over what is still in use there. So all signals are blocked.
        let mask = Mask::ALL.install();
        let mut has_run = false;
        if let Some(start) = take_stack() {
            processor::call_on_stack(data, callback, start + STACK_SIZE);
            give_back(start);
            has_run = true;
        }
        mask.install();
        *libc::__errno_location() = errno;
        has_run
    }
}

/// Runs `work` on a large stack with all signals blocked, and leaves `errno` as it was. It takes no
/// lock and does not call the allocator. Returns `None` if there is no memory for a stack.
pub fn undisturbed<T, F: FnOnce() -> T>(work: F) -> Option<T> {
    let mut call = Call::new(work);
    // SAFETY: the callback is the one for this call, which outlives it.
    unsafe { call_undisturbed((&raw mut call).cast(), Call::<F, T>::run) };
    call.result
}

/// A closure that assembly is to call, and its result once it has returned.
pub(super) struct Call<F, T> {
    work: Option<F>,
    pub result: Option<T>,
}

impl<T, F: FnOnce() -> T> Call<F, T> {
    pub fn new(work: F) -> Self {
        Call {
            work: Some(work),
            result: None,
        }
    }

    /// Calls the closure, and stores its result. This is the [`Callback`] for a `Call`.
    ///
    /// # Safety
    /// The pointer is to a `Self` that nothing else is using.
    pub unsafe extern "C-unwind" fn run(call: *mut c_void) {
        // SAFETY: passed on to the caller.
        let call = unsafe { &mut *call.cast::<Self>() };
        if let Some(work) = call.work.take() {
            call.result = Some(work());
        }
    }
}

/// Returns the addresses of the stack on which the kernel runs this thread's `SA_ONSTACK` handlers.
/// The range is empty if there is no such stack.
pub(super) fn signal_stack() -> std::ops::Range<usize> {
    let mut current = libc::stack_t {
        ss_sp: null_mut(),
        ss_flags: 0,
        ss_size: 0,
    };
    // SAFETY: the call only fills in the description.
    unsafe { libc::sigaltstack(std::ptr::null(), &mut current) };
    span_of(&current)
}

/// Returns the addresses of a signal stack, or an empty range if it is disabled.
pub(super) fn span_of(stack: &libc::stack_t) -> std::ops::Range<usize> {
    if stack.ss_flags & libc::SS_DISABLE != 0 {
        return 0..0;
    }
    stack.ss_sp as usize..stack.ss_sp as usize + stack.ss_size
}

/// Sets this thread's signal stack. An empty range leaves the thread with none.
///
/// # Safety
/// The memory must serve nothing else until it is replaced, or the thread ends.
pub(super) unsafe fn set_signal_stack(span: std::ops::Range<usize>) {
    let stack = libc::stack_t {
        ss_sp: span.start as _,
        ss_flags: if span.is_empty() { libc::SS_DISABLE } else { 0 },
        ss_size: span.len(),
    };
    // SAFETY: passed on to the caller.
    unsafe { libc::sigaltstack(&stack, null_mut()) };
}
