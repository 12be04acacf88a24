//! Stacks of the JIT's own. Compiled code and signals enter the JIT on whatever stack the host has
//! given them, which may be a coroutine's or a few KiB for handlers.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::{processor, unmap};

/// A thread has this much by default. Only the pages that are touched take memory.
pub(super) const STACK_SIZE: usize = 8 << 20;
/// This is a whole number of pages of any size.
pub(super) const GUARD_SIZE: usize = 64 << 10;

/// These are the starts of mappings that nothing is running on, or zeros.
static IDLE: [AtomicUsize; 8] = [const { AtomicUsize::new(0) }; _];

/// Assembly calls such a function with the pointer that it was given.
pub(super) type Callback = unsafe extern "C-unwind" fn(*mut c_void);

/// A set of signals as the kernel has it. The C library's takes 128 bytes of a small stack.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Mask(pub u64);

impl Mask {
    /// This has glibc's own two signals as well, whose handlers also use the signal stack.
    const ALL: Mask = Mask(!0);

    /// Makes this the thread's mask, and returns the old one.
    pub fn install(self) -> Mask {
        let mut old = Mask(0);
        // SAFETY: both sets have the size that is given.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigprocmask,
                libc::SIG_SETMASK,
                &raw const self,
                &raw mut old,
                size_of::<Mask>(),
            )
        };
        old
    }
}

/// Maps `size` bytes, of which the first [`GUARD_SIZE`] fault when they are touched.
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

// These two use no iterators, whose frames in a debug build would not fit on a signal stack.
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

/// Does for a callback what [`undisturbed`] does for a closure, and tells whether it ran.
///
/// # Safety
/// The callback must be safe to call with the pointer.
pub(super) unsafe fn call_undisturbed(data: *mut c_void, callback: Callback) -> bool {
    // SAFETY: `errno` is this thread's own, and the stack is ours until it is given back.
    unsafe {
        let errno = *libc::__errno_location();
        // Once we have left a signal stack, the kernel would put the next signal over what is on it.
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

/// Runs `work` on a large stack, with no signal handler coming in between, and leaves `errno` as it
/// was. It neither locks nor calls the allocator. `None` means that there is no memory for a stack.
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

/// Returns the stack on which the kernel runs this thread's `SA_ONSTACK` handlers. It has no bytes
/// if there is none.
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

pub(super) fn span_of(stack: &libc::stack_t) -> std::ops::Range<usize> {
    if stack.ss_flags & libc::SS_DISABLE != 0 {
        return 0..0;
    }
    stack.ss_sp as usize..stack.ss_sp as usize + stack.ss_size
}

/// An empty span leaves the thread with no signal stack.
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
