//! An engine's declared names, and the addresses that keep its old pieces alive.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use qbers::Options;
use qbers::jit::{self, Engine, Linker, TrapKind};

use crate::{assert_error, source};

#[track_caller]
fn add(engine: &Engine, il: &str) {
    unsafe { engine.add(&source(il)) }.unwrap();
}

#[test]
fn a_declared_name_waits_for_its_definition() {
    // The C library has all of these, and the optimiser knows two of them.
    for name in ["labs", "memset", "abort"] {
        for options in [Options::new().builtins(true), Options::new().lazy(true)] {
            let engine = Engine::new(Linker::new(), options);
            engine.declare(name).unwrap();
            let call = format!("%y =l call ${name}(l %x, w 0, l 0)");
            add(
                &engine,
                &format!("function l $f(l %x) {{;@start;{call};ret %y;}}"),
            );
            let f = unsafe { engine.get::<fn(i64) -> i64>("f") }.unwrap();
            let trap = jit::guard(|| f(-1)).unwrap_err();
            assert_eq!(
                (trap.kind, &*trap.frames[0].function),
                (TrapKind::Halt(0), name)
            );
            assert_error(engine.definition(name), "declared, but not defined");
            assert_error(
                unsafe { engine.get::<fn()>(name) },
                "declared, but not defined",
            );
            assert_eq!(engine.definitions().len(), 1);
            let data = source(&format!("data ${name} = {{ l 0 }}"));
            assert_error(unsafe { engine.add(&data) }, "declared as a function");

            let address = engine.address(name).unwrap();
            add(
                &engine,
                &format!("function l ${name}(l %a, w %b, l %c) {{;@start;ret 42;}}"),
            );
            engine.declare(name).unwrap();
            unsafe { engine.collect() };
            assert_eq!((f(-1), engine.address(name).unwrap()), (42, address));
            let other = source(&format!("function ${name}() {{;@start;ret;}}"));
            assert_error(unsafe { engine.add(&other) }, "cannot redefine");
        }
    }
}

#[test]
fn pieces_may_call_one_another_with_any_convention() {
    let engine = Engine::new(Linker::new(), Options::new());
    let spare = String::from_iter((0..10).map(|it| format!(", l %spare{it}")));
    engine.declare("odd").unwrap();
    for (name, other, result) in [("even", "odd", 1), ("odd", "even", 0)] {
        let il = format!(
            "tailcc function w ${name}(w %n{spare}) {{;@start;jnz %n, @more, @done
            @more;%n =w sub %n, 1;tail call ${other}(w %n{spare});@done;ret {result};}}"
        );
        add(&engine, &il);
    }
    let zeros = ", l 0".repeat(10);
    add(
        &engine,
        &format!("function w $f(w %n) {{;@start;%r =w tailcc call $even(w %n{zeros});ret %r;}}"),
    );
    let f = unsafe { engine.get::<fn(u32) -> u32>("f") }.unwrap();
    assert_eq!((f(1_000_000), f(1_000_001)), (1, 0));
}

#[test]
fn an_address_in_use_keeps_its_function_or_data() {
    let engine = Engine::new(Linker::new(), Options::new());
    add(&engine, "function l $base() {;@start;ret 40;}");
    add(
        &engine,
        "function l $f() {;@start;%x =l call $base();ret %x;}",
    );
    add(&engine, "data $table = { l 1, l 2 }");
    let [f, table] = ["f", "table"].map(|it| engine.address(it).unwrap() as usize);
    ["base", "f", "table"]
        .iter()
        .for_each(|it| engine.remove(it).unwrap());
    unsafe {
        assert_eq!(engine.collect_except(&[table + 8, 1, f]), 0);
        let call = std::mem::transmute::<usize, extern "C" fn() -> i64>(f);
        assert_eq!(call() + *((table + 8) as *const i64), 42);
        assert_eq!(engine.collect_except(&[f]), 1);
        assert_eq!(engine.collect_except(&[]), 2);
    }
}

#[test]
fn running_code_can_collect_while_it_is_being_replaced() {
    static FREED: AtomicUsize = AtomicUsize::new(usize::MAX);
    for options in [Options::new(), Options::new().lazy(true)] {
        let engine = Engine::new(Linker::new(), options);
        let own = engine.clone();
        let replace = move || {
            add(&own, "function l $f() {;@start;ret 0;}");
            let mut running = Vec::new();
            jit::walk(|frame| running.push(frame.address())).unwrap();
            FREED.store(unsafe { own.collect_except(&running) }, SeqCst);
        };
        engine.set_linker(Linker::new().function("replace", replace));
        add(&engine, "function l $f() {;@start;call $replace();ret 42;}");
        let f = unsafe { engine.get::<fn() -> i64>("f") }.unwrap();
        assert_eq!((f(), FREED.load(SeqCst)), (42, 0));
        assert_eq!((unsafe { engine.collect() }, f()), (1, 0));
    }
}
