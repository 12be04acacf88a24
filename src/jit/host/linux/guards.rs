//! What a thread needs for guards: a count of those that are open, a stack for signals, and a stack
//! on which to raise a trap.
//!
//! The count only spares the handler work. Guards on coroutines end in any order and on any thread,
//! so the stack itself says whether a fault is under one: each guard leaves a frame there that
//! [`is_guard_frame`] knows.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use super::signal_frame::LARGEST_FRAME;
use super::stacks::{
    Call, Callback, GUARD_SIZE, STACK_SIZE, map_stack, set_signal_stack, signal_stack,
};
use super::{hold_system, processor, unmap};

/// A mapping has a guard area, the signal stack, the trap's stack, and at its end the [`Thread`].
/// The host's handlers run on this signal stack if it has set none, so it is as large as a thread's.
const SIZE: usize = STACK_SIZE + 2 * LARGEST_FRAME;
/// The handler needs no more than this beside the kernel's frame, even in a debug build.
const HANDLER_STACK: usize = 768;

#[repr(align(16))]
pub(super) struct Thread {
    /// No two threads ever have the same.
    ticket: u64,
    /// A guard that has moved to another thread stays in this count.
    open: Cell<usize>,
    /// The next fault of this instruction has been found to be under no guard.
    pub declined: Cell<Option<usize>>,
    /// The signal stack has been checked for the guards that have these fingerprints.
    checked: [Cell<usize>; 32],
}

/// The handler finds a thread's state through this key. In a library from `dlopen`, the first use of
/// a `thread_local!` would allocate.
static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

thread_local! {
    /// Guards use this copy of the key's value, which is quicker. It has no destructor, so it also
    /// works in other destructors and in exit handlers.
    static CURRENT: Cell<*const Thread> = const { Cell::new(null()) };
}

impl Thread {
    /// Returns the calling thread's state if it may be under a guard. It neither locks nor allocates.
    pub fn guarded() -> Option<&'static Thread> {
        // SAFETY: the key's value is null, or lasts until the thread clears it as it ends.
        let thread = unsafe { libc::pthread_getspecific(*KEY.get()?).cast::<Thread>().as_ref() }?;
        (thread.open.get() > 0).then_some(thread)
    }

    /// Returns the top of the stack for traps.
    pub fn trap_stack(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    fn mapping(&self) -> usize {
        self.trap_stack() + size_of::<Thread>() - SIZE
    }

    /// `None` means that memory or keys have run out. Faults are then passed on.
    #[cold]
    fn new() -> Option<&'static Thread> {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        let key = key()?;
        let start = map_stack(SIZE)?;
        let thread = (start + SIZE - size_of::<Thread>()) as *mut Thread;
        // SAFETY: the mapping is new, and lasts until the key's destructor has forgotten it.
        unsafe {
            thread.write(Thread {
                ticket: TICKETS.fetch_add(1, Ordering::Relaxed),
                open: Cell::new(0),
                declined: Cell::new(None),
                checked: Default::default(),
            });
            if libc::pthread_setspecific(key, thread.cast()) != 0 {
                unmap(start, SIZE);
                return None;
            }
            CURRENT.set(thread);
            Some(&*thread)
        }
    }

    /// Gives the thread our signal stack if it has none that the handler fits on. Without one, an
    /// overflow would end the process.
    #[cold]
    fn check_signal_stack(&self) {
        // SAFETY: this only reads what the kernel told the process. An old kernel gives zero.
        let frame = unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } as usize;
        let least = if frame == 0 { libc::SIGSTKSZ } else { frame };
        if signal_stack().len() < least + HANDLER_STACK {
            // SAFETY: the key's destructor withdraws the stack before it frees it.
            unsafe { set_signal_stack(self.mapping() + GUARD_SIZE..self.mapping() + STACK_SIZE) };
        }
    }
}

fn key() -> Option<libc::pthread_key_t> {
    /// A guard in a later destructor sets the key again, and so this runs again.
    unsafe extern "C" fn release(thread: *mut c_void) {
        CURRENT.set(null());
        // SAFETY: the value is this thread's state, and the thread is on neither of its stacks.
        unsafe {
            let start = (*thread.cast::<Thread>()).mapping();
            if signal_stack().start == start + GUARD_SIZE {
                set_signal_stack(0..0);
            }
            unmap(start, SIZE);
        }
    }
    let _system = hold_system();
    let mut key = 0;
    // SAFETY: the destructor is part of the library, which stays loaded.
    if KEY.get().is_none() && unsafe { libc::pthread_key_create(&mut key, Some(release)) } == 0 {
        KEY.get_or_init(|| key);
    }
    KEY.get().copied()
}

/// Counts as an open guard of the thread with this ticket, until it is dropped.
struct Open(Option<u64>);

impl Open {
    fn new(callback: Callback, prepare: fn()) -> Open {
        // SAFETY: the pointer is null, or to the state of this thread.
        let known = unsafe { CURRENT.get().as_ref() };
        let thread = known.or_else(|| {
            prepare();
            Thread::new()
        });
        let Some(thread) = thread else {
            return Open(None);
        };
        // The signal stack can go at any time: Rust's runtime takes it away before a thread's
        // destructors and the exit handlers run, even if it is ours. To ask the kernel costs fifty
        // guards, so we ask once for each closure and each depth of the stack.
        let fingerprint = callback as usize ^ (&raw const known as usize).rotate_left(32);
        let hash = fingerprint.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 59;
        if thread.checked[hash].replace(fingerprint) != fingerprint {
            thread.check_signal_stack();
        }
        thread.open.set(thread.open.get() + 1);
        Open(Some(thread.ticket))
    }
}

impl Drop for Open {
    /// The compiler must find `CURRENT` afresh, since a coroutine may be on another thread by now.
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: the pointer is null, or to the state of this thread.
        if let Some(thread) = unsafe { CURRENT.get().as_ref() }
            && Some(thread.ticket) == self.0
        {
            thread.open.set(thread.open.get() - 1);
        }
    }
}

/// Runs `work` under a guard's frame. `prepare` runs before a thread's first guard.
#[inline]
pub fn under_guard<T, F: FnOnce() -> T>(prepare: fn(), work: F) -> T {
    #[inline(never)]
    unsafe fn enter(data: *mut c_void, callback: Callback, prepare: fn()) {
        let _open = Open::new(callback, prepare);
        // SAFETY: passed on to the caller.
        unsafe { processor::guard_frame(data, callback) };
    }
    let mut call = Call::new(work);
    // SAFETY: the callback is the one for this call, which outlives it.
    unsafe { enter((&raw mut call).cast(), Call::<F, T>::run, prepare) };
    call.result.expect("the closure has returned")
}

/// Whether an address that [`walk_stack`] gives is in a guard's frame.
pub fn is_guard_frame(address: usize) -> bool {
    address + 1 == processor::guard_frame as *const () as usize + processor::GUARD_RETURN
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
        let goes_on = unsafe {
            match _Unwind_GetIP(frame) {
                0 => false,
                next => (*state.cast::<Visit>())(next - 1),
            }
        };
        if goes_on { 0 } else { END_OF_STACK }
    }
    // SAFETY: the state outlives the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}
