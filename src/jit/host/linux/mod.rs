//! The host for Linux with glibc. This file wraps the plain services of the C library, and
//! `processor` is the file for the processor that qbers was built for.

/// Spells a number below 8,192 as two bytes of LEB128, for the unwind rules of `processor`.
macro_rules! leb128 {
    ($number:literal) => { concat!("(", $number, " & 0x7f) | 0x80, ", $number, " >> 7") };
}

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod faults;
#[cfg(feature = "gdb")]
mod gdb;
mod guards;
mod libraries;
mod signal_frame;
mod stacks;
mod threads;
mod unwinder;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::base::Error;
pub use faults::handle_faults;
#[cfg(feature = "gdb")]
pub use gdb::{gdb_list, notify_gdb};
pub use guards::{is_guard_frame, under_guard};
use libraries::owner;
pub use libraries::{
    Library, find_behind_libraries, find_in_libraries, find_in_maths, find_in_process, is_in_library,
    stay_loaded, thread_address,
};
pub use processor::{
    block_routine, call_first_word, first_call, publish_code, publish_stores, read_registers,
    thread_entry, thread_pointer_offset, thread_routine, without_signature,
};
pub use signal_frame::classify;
pub use stacks::undisturbed;
pub use threads::{has_ended, is_last_thread, sleep_on, spawn, thread_identity, wake};
pub use unwinder::{rule_at, unloaded_libraries, walk_stack};
#[cfg(target_arch = "x86_64")]
use x86_64 as processor;
#[cfg(target_arch = "aarch64")]
use aarch64 as processor;

unsafe extern "C" {
    static environ: *const *const c_char;
    static mut program_invocation_name: *const c_char;
    static mut program_invocation_short_name: *const c_char;
    fn __cxa_atexit(handler: usize, argument: usize, owner: usize) -> c_int;
    fn __cxa_at_quick_exit(handler: usize, owner: usize) -> c_int;
    fn __register_atfork(before: usize, parent: usize, child: usize, owner: usize) -> c_int;
    fn __cxa_finalize(owner: usize);
    fn __register_frame(table: *const u8);
    fn __deregister_frame(table: *const u8);
}

/// A function that assembly calls with the pointer that it was given.
type Callback = unsafe extern "C-unwind" fn(*mut c_void);

/// Returns the calling thread's address for a thread-local of compiled code.
///
/// # Safety
/// The descriptor has the address of a live storage, and an offset in its block. The storage's
/// first word is a function that takes the storage, and returns the calling thread's block.
unsafe extern "C" fn locate(&[storage, offset]: &[usize; 2]) -> usize {
    // SAFETY: passed on to the caller.
    let block = unsafe { *(storage as *const extern "C" fn(usize) -> usize) };
    block(storage) + offset
}

/// Returns an error if the JIT cannot run on this host. Here it always can.
pub fn check() -> Result<(), Error> {
    Ok(())
}

/// Takes the lock under which the JIT lists the loaded libraries and installs its signal handler.
/// `fork` takes it too, last of all, since a child could otherwise inherit glibc's lock for
/// `dl_iterate_phdr` while it is held.
pub fn hold_system() -> MutexGuard<'static, ()> {
    static SYSTEM: Mutex<()> = Mutex::new(());
    SYSTEM.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the C library's `environ`.
pub fn environment() -> *const *const c_char {
    // SAFETY: this only copies the pointer.
    unsafe { environ }
}

/// Runs `main` as the program of this name, and exits with its result. It first undoes what Rust's
/// runtime has done to the process's signals.
pub fn become_program(name: Option<&'static CStr>, main: impl FnOnce() -> c_int) -> ! {
    /// Handles a `pthread_exit` in `main`, which unwinds the stack, and would make Rust's outermost
    /// frame abort. When the unwinding gets here, this calls it again from a frame that has no
    /// caller.
    struct ThreadExit;
    impl Drop for ThreadExit {
        fn drop(&mut self) {
            if !std::thread::panicking() {
                processor::exit_thread();
            }
        }
    }
    // SAFETY: the name lasts for ever, and the default action of a signal runs no code.
    unsafe {
        if let Some(name) = name {
            let folder = name.to_bytes().iter().rposition(|&byte| byte == b'/');
            program_invocation_name = name.as_ptr();
            program_invocation_short_name = name.as_ptr().add(folder.map_or(0, |it| it + 1));
        }
        // If Rust's runtime has started, it has handlers for `SIGSEGV` and `SIGBUS`, and has
        // ignored `SIGPIPE`.
        for signal in [libc::SIGSEGV, libc::SIGBUS] {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(signal, null_mut(), &mut action);
            if owner(action.sa_sigaction).path.is_empty() {
                libc::signal(signal, libc::SIG_DFL);
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            }
        }
    }
    let _thread_exit = ThreadExit;
    // SAFETY: this is how a C program ends.
    unsafe { libc::exit(main()) }
}

/// Has `exit` call a handler with the argument and the exit status. Returns zero on success.
///
/// # Safety
/// The handler must be safe to call with the argument until the process ends.
pub unsafe fn at_exit(handler: usize, argument: usize) -> c_int {
    // SAFETY: passed on to the caller.
    unsafe { __cxa_atexit(handler, argument, 0) }
}

/// Has `quick_exit` call a handler. Returns zero on success.
///
/// # Safety
/// The handler must be safe to call until `owner` is [forgotten](forget_handlers).
pub unsafe fn at_quick_exit(handler: usize, owner: usize) -> c_int {
    // SAFETY: passed on to the caller.
    unsafe { __cxa_at_quick_exit(handler, owner) }
}

/// Registers handlers for before a `fork`, and for after it. Returns zero on success.
///
/// # Safety
/// As for [`at_quick_exit`]. A handler may be zero.
pub unsafe fn at_fork([before, parent, child]: [usize; 3], owner: usize) -> c_int {
    // SAFETY: passed on to the caller.
    unsafe { __register_atfork(before, parent, child, owner) }
}

/// Withdraws the handlers that were registered for this owner, as `dlclose` does for a library.
pub fn forget_handlers(owner: usize) {
    // SAFETY: whoever registered the handlers vouched for them.
    unsafe { __cxa_finalize(owner) }
}

/// Tells the unwinder of an `.eh_frame` section, or makes it forget one.
///
/// # Safety
/// The table is well formed, ends in a zero length, and stays where it is until it is forgotten.
pub unsafe fn set_frames_known(table: &[u8], is_known: bool) {
    let tell = if is_known {
        __register_frame
    } else {
        __deregister_frame
    };
    // libgcc takes a whole table, and LLVM's libunwind one description at a time.
    let path = owner(__register_frame as *const () as usize).path;
    if !path.windows(9).any(|it| it == b"libunwind") {
        // SAFETY: passed on to the caller.
        return unsafe { tell(table.as_ptr()) };
    }
    let mut rest = table;
    while let ([length, common_entry, ..], _) = rest.as_chunks() {
        if *common_entry != [0; 4] {
            // SAFETY: passed on to the caller.
            unsafe { tell(rest.as_ptr()) };
        }
        rest = &rest[4 + u32::from_ne_bytes(*length) as usize..];
    }
}

/// Returns the address of new zeroed pages. Unlike the allocator, this works in a signal handler.
pub fn map(size: usize) -> Option<usize> {
    map_with(size, 0)
}

/// Maps pages as [`map`] does, for a large area of which only a little will be used.
pub fn reserve(size: usize) -> Option<usize> {
    let start = map_with(size, libc::MAP_NORESERVE)?;
    // SAFETY: this is only advice, about pages that are new.
    unsafe { libc::madvise(start as _, size, libc::MADV_NOHUGEPAGE) };
    Some(start)
}

fn map_with(size: usize, flags: c_int) -> Option<usize> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the kernel chooses the place.
    let start = unsafe { libc::mmap(null_mut(), size, access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return None;
    }
    Some(start as usize)
}

/// # Safety
/// The pages are from [`map`] or [`reserve`], and nothing uses them any more.
pub unsafe fn unmap(start: usize, size: usize) {
    // SAFETY: passed on to the caller.
    unsafe { libc::munmap(start as _, size) };
}

/// Opens `/tmp/perf-PID.map` for appending. Anyone may have put something under that name, so the
/// file is made afresh unless it is the one that this process made. `known` records that file, as
/// its process, device and inode.
pub fn open_perf_map(known: &mut Option<[u64; 3]>) -> std::io::Result<std::fs::File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
    let process = std::process::id();
    let path = format!("/tmp/perf-{process}.map");
    let identity = |it: std::fs::Metadata| [process.into(), it.dev(), it.ino()];
    let mut options = std::fs::File::options();
    options.append(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    if let Some(known) = *known
        && let Ok(file) = options.open(&path)
        && identity(file.metadata()?) == known
    {
        return Ok(file);
    }
    _ = std::fs::remove_file(&path);
    let file = options.create_new(true).mode(0o600).open(&path)?;
    *known = Some(identity(file.metadata()?));
    Ok(file)
}

/// Puts a mapping in the place of the pages at `to`, at one stroke: a thread that is running them
/// never finds them missing.
///
/// # Safety
/// As many bytes at `to` are mapped, and whatever uses them can use the new ones.
pub unsafe fn move_pages(pages: memmap2::Mmap, to: usize) -> std::io::Result<()> {
    let (from, size) = (pages.as_ptr().cast_mut().cast(), pages.len());
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    // SAFETY: passed on to the caller.
    if unsafe { libc::mremap(from, size, size, flags, to) } == libc::MAP_FAILED {
        return Err(std::io::Error::last_os_error());
    }
    // The old addresses are free now, and may be another's at any moment.
    std::mem::forget(pages);
    Ok(())
}
