//! The frames of inlined calls, in traps, in walks and at addresses.

use std::cell::RefCell;

use qbers::jit::{self, Linker, Module};
use qbers::{Options, Source};

use crate::source;

const NESTED: &str = "dbgfile \"a.src\"
    function l $inner(l %x) {;@start;root %x;dbgloc 10;jnz %x, @look, @fail
        @fail;dbgloc 11;hlt 3
        @look;dbgloc 12;call $look();ret %x;}
    dbgfile \"b.src\"
    function l $middle(l %x) {;@start;dbgloc 20;dbgbegin;dbgloc 21;%y =l call $inner(l %x);dbgend
        dbgloc 22;%y =l add %y, 1;ret %y;}
    export function l $outer(l %x) {;@start;dbgloc 30, 4;%y =l call $middle(l %x)
        dbgloc 31;%y =l add %y, 1;ret %y;}";

thread_local! {
    static SEEN: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Records each frame of the walk, and then the chain of calls at the innermost one's address.
fn look() {
    let mut seen = Vec::new();
    let mut addresses = Vec::new();
    let walked = jit::walk(|frame| {
        let site = frame.site();
        seen.push(format!(
            "{}:{} {}",
            site.function,
            site.position.unwrap().1,
            frame.roots().len()
        ));
        addresses.push(frame.address());
    });
    walked.unwrap();
    let innermost = unsafe { jit::locate(addresses[0] as *const u8) };
    let chain = std::iter::successors(innermost, jit::Site::caller);
    seen.extend(chain.map(|it| it.function.to_owned()));
    SEEN.set(seen);
}

fn compiled_and_loaded(sources: &[Source]) -> [Module; 2] {
    let linker = Linker::new().function("look", look);
    let object = qbers::object(sources, &Options::new().loadable(true)).unwrap();
    let both = [
        linker.compile(sources, &Options::new()),
        linker.load(object.bytes()),
    ];
    both.map(|it| it.module().unwrap())
}

#[test]
fn a_trap_lists_each_inlined_call() {
    for module in compiled_and_loaded(&source(NESTED)) {
        let outer = unsafe { module.get::<fn(usize) -> usize>("outer") }.unwrap();
        let trap = jit::guard(|| outer(0)).unwrap_err();
        let shown = "`hlt 3` reached\n  in $inner at a.src:11:0\n  in $middle at b.src:21:0\n  in $outer at b.src:30:4";
        assert_eq!(trap.to_string(), shown);
        let are_inlined = trap.frames.iter().map(|it| it.is_inlined);
        assert_eq!(Vec::from_iter(are_inlined), [true, true, false]);
    }
}

#[test]
fn a_walk_visits_each_inlined_call_and_each_root_once() {
    for module in compiled_and_loaded(&source(NESTED)) {
        let outer = unsafe { module.get::<fn(usize) -> usize>("outer") }.unwrap();
        assert_eq!(outer(5), 7);
        let expected = [
            "inner:12 0",
            "middle:21 0",
            "outer:30 1",
            "inner",
            "middle",
            "outer",
        ];
        assert_eq!(SEEN.take(), expected);
    }
}

#[test]
fn a_function_with_no_positions_counts_as_its_call_and_takes_in_none_that_has_them() {
    let il = "function $bare(l %p) {;@start;volatile storel 1, %p;ret;}
        dbgfile \"a.src\"
        function $placed(l %p) {;@start;dbgloc 5;call $bare(l %p);dbgloc 6;ret;}
        export function $outer(l %p) {;@start;call $placed(l %p);ret;}";
    for module in compiled_and_loaded(&source(il)) {
        let outer = unsafe { module.get::<fn(usize)>("outer") }.unwrap();
        let trap = jit::guard(|| outer(8)).unwrap_err().to_string();
        assert!(
            trap.ends_with("0x8\n  in $placed at a.src:5:0\n  in $outer"),
            "{trap}"
        );
    }
}
