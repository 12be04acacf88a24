//! Faults of compiled code, as errors.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;

use qbers::jit::{self, Linker, Module, TrapKind, guard};
use qbers::{Level, Options};

use crate::{DIVISION_TRAPS, is_rerun, link, module, rerun, source};

pub const FAULTS: &str = "dbgfile \"query.sql\"
    export function l $halt(l %x) {;@s;jnz %x, @no, @yes;@yes;dbgloc 3, 4;hlt 7;@no;jnz %x, @other, @yes;@other;dbgloc 5;hlt 9;}
    export function l $divide(l %x) {;@s;dbgloc 10, 2;%y =l div -9223372036854775808, %x;ret %y;}
    export function l $load(l %x) {;@s;dbgloc 20, 1;%y =l volatile loadl %x;ret 0;}
    export function l $jump(l %x) {;@s;dbgloc 25, 1;%y =l call %x();%y =l add %y, 1;ret %y;}
    export function l $deep(l %x) {;@s;dbgloc 30, 1;%p =l alloc8 64;volatile storel %x, %p;%y =l call $deep(l %p);%z =l volatile loadl %p;%y =l add %y, %z;ret %y;}
    noinline function l $inner(l %x) {;@s;dbgloc 40, 1;%y =l volatile loadl %x;ret %y;}
    export function l $outer(l %x) {;@s;dbgloc 50, 6;%y =l call $inner(l %x);dbgloc 51;%y =l add %y, 1;ret %y;}";

pub fn get(module: &Module, name: &str) -> Box<dyn Fn(i64) -> i64 + Send + Sync> {
    unsafe { module.get::<fn(i64) -> i64>(name) }.unwrap()
}

/// Calls one of [`FAULTS`] under a guard, and returns how it trapped.
pub fn fault(name: &str, argument: i64) -> TrapKind {
    let f = get(&module(FAULTS), name);
    guard(|| f(argument)).unwrap_err().kind
}

/// The module is of [`FAULTS`].
pub fn assert_traps(module: &Module) {
    for (name, argument, kind, frames) in [
        ("halt", 0, TrapKind::Halt(7), &[("halt", 3, 4)][..]),
        ("halt", 1, TrapKind::Halt(9), &[("halt", 5, 0)]),
        ("divide", 0, TrapKind::Division, &[("divide", 10, 2)]),
        ("divide", -1, TrapKind::Division, &[("divide", 10, 2)]),
        ("load", 24, TrapKind::Access(24), &[("load", 20, 1)]),
        ("jump", 40, TrapKind::Access(40), &[("jump", 25, 1)]),
        (
            "outer",
            8,
            TrapKind::Access(8),
            &[("inner", 40, 1), ("outer", 50, 6)],
        ),
    ] {
        let f = get(module, name);
        if kind == TrapKind::Division && !DIVISION_TRAPS {
            assert_eq!(guard(|| f(argument)).unwrap(), i64::MIN * argument.abs());
            continue;
        }
        let trap = guard(|| f(argument)).unwrap_err();
        let found = trap.frames.iter().map(|it| {
            let (file, line, column) = it.position.as_ref().unwrap();
            assert_eq!(file, "query.sql");
            (&*it.function, *line, *column)
        });
        assert_eq!((trap.kind, &*found.collect::<Vec<_>>()), (kind, frames));
    }
    let deep = get(module, "deep");
    let trap = guard(|| deep(0)).unwrap_err();
    assert_eq!(
        (trap.kind, trap.frames.len()),
        (TrapKind::StackOverflow, 64)
    );
}

#[test]
fn each_kind_has_its_position_on_any_thread() {
    for options in [
        Options::new(),
        Options::new().level(Level::O0),
        Options::new().lazy(true),
        Options::new().tiered(true),
    ] {
        let module = jit::compile_with(&source(FAULTS), &options)
            .module()
            .unwrap();
        std::thread::scope(|scope| {
            (0..4).for_each(|_| _ = scope.spawn(|| (0..3).for_each(|_| assert_traps(&module))))
        });
    }
}

#[test]
fn guards_nest_and_run_destructors_and_let_panics_by() {
    let (load, held) = (get(&module(FAULTS), "load"), Arc::new(()));
    let inner = held.clone();
    let linker = Linker::new().function("host", move |x: i64| {
        let _held = inner.clone();
        assert_eq!(guard(|| load(0)).unwrap_err().kind, TrapKind::Access(0));
        assert_ne!(x, 5);
        load(x)
    });
    let f = get(
        &link(
            &linker,
            "function l $f(l %x) {;@s;%y =l call $host(l %x);%y =l add %y, 1;ret %y;}",
        ),
        "f",
    );
    let trap = guard(|| f(16)).unwrap_err();
    assert_eq!(
        trap.to_string(),
        "invalid memory access at 0x10\n  in $load at query.sql:20:1\n  in $f"
    );
    assert_eq!(guard(|| f(&raw const held as i64)).unwrap(), 1);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| guard(|| f(5)))).is_err());
    assert_eq!(Arc::strong_count(&held), 2);
}

/// Such frames are probed, some in a loop whose unwind rules name a scratch register.
#[test]
fn a_stack_may_overflow_in_the_middle_of_a_large_frame() {
    for size in ["5000", "40000", "1000000", "%size"] {
        let il = format!(
            "function l $f(l %size) {{;@s;%p =l alloc8 {size};volatile storel 1, %p
            %y =l call $f(l %size);%z =l volatile loadl %p;%y =l add %y, %z;ret %y;}}"
        );
        let f = get(&module(&il), "f");
        assert_eq!(
            guard(|| f(70_000)).unwrap_err().kind,
            TrapKind::StackOverflow
        );
    }
}

#[test]
fn a_stack_may_overflow_on_the_way_to_thread_data() {
    let il = "thread data $t = { l 0 }
        function l $f(l %x) {;@s;volatile storel %x, thread $t
        %y =l call $f(l %x);volatile storel %y, thread $t;ret %y;}";
    let f = get(&module(il), "f");
    let trap = guard(|| f(0)).unwrap_err();
    assert_eq!(trap.kind, TrapKind::StackOverflow);
    assert_eq!(trap.frames[0].function, "f");
}

#[test]
fn a_tail_call_of_a_bad_address_traps() {
    for call in ["%y =l call %x();ret %y", "tail call %x()"] {
        let f = get(
            &module(&format!("function l $f(l %x) {{;@s;{call};}}")),
            "f",
        );
        assert_eq!(guard(|| f(40)).unwrap_err().kind, TrapKind::Access(40));
    }
}

#[test]
fn an_address_is_located_while_its_code_lives() {
    let module = module(FAULTS);
    let halt = get(&module, "halt");
    let address = guard(|| halt(0)).unwrap_err().frames[0].address;
    let site = unsafe { jit::locate(address as *const u8) }.unwrap();
    assert_eq!(
        (site.function, site.position, site.code),
        ("halt", Some(("query.sql", 3, 4)), 7)
    );
    assert!(unsafe { jit::locate(get as *const u8) }.is_none());
}

#[test]
fn a_trap_with_no_guard_ends_the_process() {
    if is_rerun() {
        let load = get(&module(FAULTS), "load");
        assert!(guard(|| load(0)).is_err());
        load(0);
        return;
    }
    assert_eq!(
        rerun(&mut Command::new("env"))
            .output()
            .unwrap()
            .status
            .signal(),
        Some(libc::SIGSEGV)
    );
}

#[test]
fn the_hosts_faults_reach_its_own_handler() {
    extern "C" fn handler(_: i32) {
        unsafe { libc::_exit(42) }
    }
    if is_rerun() {
        let ours = handler as *const () as usize;
        unsafe { libc::signal(libc::SIGSEGV, ours) };
        get(&module(FAULTS), "divide")(1);
        assert_eq!(
            unsafe { libc::signal(libc::SIGSEGV, ours) },
            ours,
            "nothing is installed unasked"
        );
        _ = guard(|| unsafe { black_box(std::ptr::dangling::<u64>()).read_volatile() });
        return;
    }
    assert_eq!(
        rerun(&mut Command::new("env"))
            .output()
            .unwrap()
            .status
            .code(),
        Some(42)
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_stored_quotient_is_sure_to_trap() {
    let il =
        "function l $f(l %x) {;@s;%p =l alloc8 8;%y =l div %x, 0;volatile storel %y, %p;ret 0;}";
    let f = get(&module(il), "f");
    assert_eq!(guard(|| f(0)).unwrap_err().kind, TrapKind::Division);
}
