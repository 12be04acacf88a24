//! Identifies threads, finds out whether they have ended, and starts and wakes the JIT's own.

use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Returns a number that is not zero, and that no other live thread has.
pub fn thread_identity() -> u64 {
    // SAFETY: neither call can fail.
    unsafe { (libc::getpid() as u64) << 32 | libc::gettid() as u64 }
}

/// Returns whether the thread with this identity has ended. A thread from before a `fork` may be
/// the one that goes on in the child, so it never counts as ended there.
pub fn has_ended(identity: u64) -> bool {
    let process = (identity >> 32) as c_int;
    let thread = identity as c_int;
    // SAFETY: signal zero only asks.
    unsafe { process == libc::getpid() && libc::syscall(libc::SYS_tgkill, process, thread, 0) < 0 }
}

/// Returns whether the main thread has called `pthread_exit`, and only the caller keeps the process
/// alive. It opens no file descriptor, which the program could notice.
pub fn is_last_thread() -> bool {
    use std::os::unix::fs::MetadataExt;
    // The folder has two links of its own, one for the caller, and one for the main thread even
    // when that has ended. By then the kernel no longer knows the main thread's executable.
    std::fs::metadata("/proc/self/task").is_ok_and(|it| it.nlink() == 4)
        && std::fs::read_link("/proc/self/exe")
            .is_err_and(|it| it.kind() == std::io::ErrorKind::NotFound)
}

/// Starts a detached thread with all signals blocked, and returns whether it could. Unlike Rust's
/// own threads, it needs no lock that a child of `fork` could find taken.
pub fn spawn(work: fn()) -> bool {
    extern "C" fn start(work: *mut c_void) -> *mut c_void {
        // SAFETY: the name is a C string, and the pointer is the function that was given below.
        let work = unsafe {
            libc::pthread_setname_np(libc::pthread_self(), c"qbers".as_ptr());
            std::mem::transmute::<*mut c_void, fn()>(work)
        };
        _ = std::panic::catch_unwind(work);
        null_mut()
    }
    // SAFETY: zeros are valid sets, the function takes just this argument, and nothing else knows
    // of the thread. It inherits the mask.
    unsafe {
        let [mut all, mut mask] = zeroed();
        let mut thread = 0;
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut mask);
        let status = libc::pthread_create(&mut thread, null(), start, work as *mut c_void);
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
        status == 0 && libc::pthread_detach(thread) == 0
    }
}

/// Sleeps until the word is [woken](wake), unless it no longer holds `value`. Returns false if the
/// time ran out.
pub fn sleep_on(word: &AtomicU32, value: u32, patience: Duration) -> bool {
    let timeout = libc::timespec {
        tv_sec: patience.as_secs() as _,
        tv_nsec: patience.subsec_nanos().into(),
    };
    let wait = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word and the timeout outlive the call.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), wait, value, &raw const timeout) };
    result == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ETIMEDOUT)
}

/// Wakes the thread that sleeps on the word. It cannot fail, so it leaves `errno` alone.
pub fn wake(word: &AtomicU32) {
    let wake = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: this changes no memory.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), wake, 1) };
}
