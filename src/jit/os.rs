//! The C library and the unwinder, as the JIT uses them on x86-64 Linux.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::Error;

unsafe extern "C" {
    static environ: *const *const c_char;
    fn __cxa_atexit(handler: usize, argument: usize, owner: usize) -> c_int;
    fn __cxa_finalize(owner: usize);
    fn __register_frame(table: *const u8);
    fn __deregister_frame(table: *const u8);
}

pub fn check_host() -> Result<(), Error> {
    Ok(())
}

/// A handle from `dlopen`. Libraries are never unloaded.
#[derive(Clone, Copy, Debug)]
pub struct Library(usize);

impl Library {
    /// # Safety
    /// Runs the library's constructors.
    pub unsafe fn open(path: &[u8]) -> Result<Library, String> {
        let path = CString::new(path).map_err(|error| error.to_string())?;
        // SAFETY: the path is a C string, and so is what `dlerror` returns after a failure.
        unsafe {
            match libc::dlopen(path.as_ptr(), libc::RTLD_NOW) as usize {
                0 => Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into()),
                handle => Ok(Library(handle)),
            }
        }
    }

    /// Everything that the process has loaded, then the maths library, which a Rust program may
    /// not have linked.
    pub fn process() -> impl Iterator<Item = Library> {
        static MATHS: OnceLock<Option<Library>> = OnceLock::new();
        // SAFETY: the system's maths library is safe to load.
        let maths = || *MATHS.get_or_init(|| unsafe { Library::open(b"libm.so.6") }.ok());
        let loaded = Library(libc::RTLD_DEFAULT as usize);
        std::iter::once(loaded).chain(std::iter::once_with(maths).flatten())
    }

    /// For a thread-local, this is the address of the calling thread's copy.
    pub fn find(self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is never closed.
        let address = unsafe { libc::dlsym(self.0 as *mut c_void, name.as_ptr()) };
        (!address.is_null()).then_some(address as usize)
    }
}

pub fn environment() -> *const *const c_char {
    // SAFETY: this only copies the pointer.
    unsafe { environ }
}

/// Undoes what the Rust runtime does to signals before `main`.
pub fn restore_signals() {
    for signal in [libc::SIGPIPE, libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: the default action runs no code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Has `handler` called when the process exits or `owner` is finalised, whichever is first.
///
/// # Safety
/// The handler must be safe to call until then.
pub unsafe fn at_exit(handler: usize, owner: usize) {
    // SAFETY: passed on to the caller.
    unsafe { __cxa_atexit(handler, 0, owner) };
}

pub fn finalize(owner: usize) {
    // SAFETY: whoever registered the handlers vouched for them.
    unsafe { __cxa_finalize(owner) }
}

/// An `.eh_frame` section that the unwinder knows for as long as this lives.
pub struct Frames(pub Vec<u8>);

impl Frames {
    /// # Safety
    /// The table must be well formed and end in a zero length.
    pub unsafe fn register(table: Vec<u8>) -> Frames {
        // SAFETY: the bytes stay where they are until `drop`.
        unsafe { __register_frame(table.as_ptr()) };
        Frames(table)
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        // SAFETY: the table was registered.
        unsafe { __deregister_frame(self.0.as_ptr()) }
    }
}

/// Has `release` called as this thread ends, after the program's own thread destructors. Unlike
/// Rust's destructors it is not called by `exit`, whose handlers may still need the data.
pub fn at_thread_exit(release: fn()) {
    static KEYS: OnceLock<[libc::pthread_key_t; 2]> = OnceLock::new();

    // Destructors run in rounds, in order of their keys, so an earlier key waits for a round.
    unsafe extern "C" fn wait(release: *mut c_void) {
        // SAFETY: the key exists.
        KEYS.get()
            .map(|keys| unsafe { libc::pthread_setspecific(keys[0], release) });
    }
    unsafe extern "C" fn run(release: *mut c_void) {
        // SAFETY: the value was made from a `fn()`.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(release)() }
    }

    let keys = KEYS.get_or_init(|| {
        [run, wait].map(|destructor| {
            let mut key = libc::pthread_key_t::MAX;
            // SAFETY: `key` is writable. On failure it stays invalid, and the data leaks.
            unsafe { libc::pthread_key_create(&mut key, Some(destructor)) };
            key
        })
    });
    // SAFETY: an invalid key is refused.
    unsafe { libc::pthread_setspecific(keys[1], release as *const c_void) };
}
