//! The C functions that look at running code: guards, traps, positions and the stack walker.
//! `qbers.h` documents each of them.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::panic::{catch_unwind, resume_unwind};
use std::ptr::{null, null_mut};

use super::{ReportPlace, enter, given};
use crate::jit::{self, Site, StackFrame, Trap, TrapKind, guard};

type qbers_work = unsafe extern "C-unwind" fn(data: *mut c_void);
type qbers_frame<'a> = StackFrame<'a>;
type qbers_visitor = unsafe extern "C" fn(data: *mut c_void, frame: &qbers_frame) -> bool;

#[repr(C)]
enum qbers_trap_kind {
    QBERS_NO_TRAP,
    QBERS_HALT,
    QBERS_DIVISION,
    QBERS_ACCESS,
    QBERS_STACK_OVERFLOW,
}

#[repr(C)]
struct qbers_trap {
    kind: qbers_trap_kind,
    detail: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_guard(
    work: Option<qbers_work>,
    data: *mut c_void,
    trap: Option<&mut MaybeUninit<qbers_trap>>,
    report: ReportPlace,
) -> bool {
    use qbers_trap_kind::*;
    let mut found = None;
    let has_returned = enter(report, |_| {
        let work = given(work, "work")?;
        // SAFETY: the caller gives a function that can be called with `data`.
        guard(|| unsafe { work(data) }).inspect_err(|trap| found = Some(trap.kind))?;
        Ok(true)
    });
    let (kind, detail) = match found {
        None | Some(TrapKind::Compilation) => (QBERS_NO_TRAP, 0),
        Some(TrapKind::Halt(code)) => (QBERS_HALT, code.into()),
        Some(TrapKind::Division) => (QBERS_DIVISION, 0),
        Some(TrapKind::Access(address)) => (QBERS_ACCESS, address),
        Some(TrapKind::StackOverflow) => (QBERS_STACK_OVERFLOW, 0),
    };
    if let Some(trap) = trap {
        trap.write(qbers_trap { kind, detail });
    }
    has_returned
}

#[unsafe(no_mangle)]
extern "C-unwind" fn qbers_raise(code: u16) {
    // This keeps the panic for want of a guard from being printed.
    enter(None, |_| Ok(()));
    if let Err(payload) = catch_unwind(|| jit::raise(code))
        && payload.is::<Trap>()
    {
        resume_unwind(payload);
    }
}

#[repr(C)]
struct qbers_site {
    address: *const c_void,
    function: *const c_char,
    file: *const c_char,
    line: u32,
    column: u32,
    code: u16,
}

impl qbers_site {
    fn new(address: usize, site: Site) -> qbers_site {
        let (function, file) = site.c_names();
        let (_, line, column) = site.position.unwrap_or_default();
        qbers_site {
            address: address as *const c_void,
            function: function.as_ptr(),
            file: site.position.map_or(null(), |_| file.as_ptr()),
            line,
            column,
            code: site.code,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_locate(
    address: *const c_void,
    depth: usize,
    site: Option<&mut MaybeUninit<qbers_site>>,
) -> bool {
    // SAFETY: the caller keeps any code there alive.
    let found = unsafe { jit::locate(address.cast()) };
    let found = found.and_then(|it| std::iter::successors(Some(it), Site::caller).nth(depth));
    if let (Some(found), Some(site)) = (found, site) {
        site.write(qbers_site::new(address.addr(), found));
    }
    found.is_some()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_walk(
    visit: Option<qbers_visitor>,
    data: *mut c_void,
    report: ReportPlace,
) -> bool {
    enter(report, |_| {
        let visit = given(visit, "visit")?;
        jit::walk(|frame| {
            // SAFETY: the caller gives a function that can be called with `data`.
            if !unsafe { visit(data, frame) } {
                frame.stop();
            }
        })?;
        Ok(true)
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_frame_site(
    frame: Option<&qbers_frame>,
    site: Option<&mut MaybeUninit<qbers_site>>,
) -> bool {
    let (Some(frame), Some(site)) = (frame, site) else {
        return false;
    };
    site.write(qbers_site::new(frame.address(), frame.site()));
    true
}

#[unsafe(no_mangle)]
extern "C" fn qbers_frame_root(frame: Option<&qbers_frame>, index: usize) -> *mut *mut c_void {
    let root = frame.and_then(|it| it.root(index));
    root.unwrap_or(null_mut()).cast()
}
