//! The C library. `qbers.h` is its manual, and states what makes each function safe to call.
//!
//! It only translates. A handle is a `Box`, and a pointer that may be null is an `Option`.

#![allow(non_camel_case_types, reason = "types are named as in the header")]

mod files;
mod jit;
mod options;
mod report;

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use report::qbers_report;

/// Where a caller wants its report.
type ReportPlace<'a> = Option<&'a mut MaybeUninit<Option<Box<qbers_report>>>>;

type Outcome<T> = Result<T, qbers_report>;

/// Runs the body of a C function, which may add warnings to a report. A failure or a panic gives
/// null or false.
fn enter<T: Default>(place: ReportPlace, body: impl FnOnce(&mut qbers_report) -> Outcome<T>) -> T {
    static FIRST: Once = Once::new();
    FIRST.call_once(prepare);
    let mut remarks = qbers_report::default();
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(&mut remarks)));
    let (result, report) = match outcome.unwrap_or_else(|payload| Err(payload.into())) {
        Ok(result) => (result, remarks),
        Err(report) => (T::default(), report),
    };
    if let Some(place) = place {
        place.write(report.finish());
    }
    result
}

fn prepare() {
    // A panic's message goes to the report.
    panic::set_hook(Box::new(|_| {}));

    // Signal handlers and threads would outlive `dlclose`, so the library stays loaded.
    #[cfg(target_os = "linux")]
    // SAFETY: `dladdr` fills in the record, and `dlopen` loads nothing new.
    unsafe {
        let mut found = std::mem::zeroed();
        if libc::dladdr(prepare as *const _, &mut found) != 0 {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            libc::dlopen(found.dli_fname, flags);
            // A program that holds the static library is not found, which is no error of its own.
            libc::dlerror();
        }
    }
}

fn free<T>(handle: Option<Box<T>>) {
    enter(None, |_| {
        drop(handle);
        Ok(())
    });
}

fn given<T>(argument: Option<T>, name: &str) -> Outcome<T> {
    argument.ok_or_else(|| format!("`{name}` is null").into())
}

/// # Safety
/// The pointer is null, or starts a string that lasts for `'a`.
unsafe fn string<'a>(start: *const c_char, name: &str) -> Outcome<&'a str> {
    // SAFETY: passed on to the caller.
    let string = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) });
    (given(string, name)?.to_str()).map_err(|_| format!("`{name}` is not UTF-8").into())
}

/// # Safety
/// The pointer is null, or starts this many items that last for `'a`.
unsafe fn slice<'a, T>(start: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    if std::alloc::Layout::array::<T>(count).is_err() {
        return Err(format!("`{name}` cannot have the length {count}").into());
    }
    // SAFETY: passed on to the caller.
    let items = (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, count) });
    given(items, name)
}

/// Gives bytes as C takes them.
fn lend(bytes: Option<&[u8]>, length: Option<&mut MaybeUninit<usize>>) -> *const c_char {
    if let Some(length) = length {
        length.write(bytes.map_or(0, <[u8]>::len));
    }
    bytes.map_or_else(std::ptr::null, |it| it.as_ptr().cast())
}

#[unsafe(no_mangle)]
extern "C" fn qbers_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
