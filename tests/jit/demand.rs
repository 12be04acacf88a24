//! Bodies that are built on demand, in modules, engines and loaded objects.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use qbers::build::{
    Binary, Comparison, Convention, Declaration, Function, Item, Linkage, Module, Type, Value,
};
use qbers::jit::{self, Engine, Linker, Policy, TrapKind, guard};
use qbers::{Level, Options};

use crate::{assert_error, source};

/// An estimate that keeps a body out of the inliner's plan.
const STREAMED: usize = 1 << 20;

type Unary = Box<dyn Fn(i64) -> i64 + Send + Sync>;

fn unary(name: &str) -> Declaration {
    Declaration::new(name, &[Type::Long], Some(Type::Long))
}

fn get(module: &jit::Module, name: &str) -> Unary {
    unsafe { module.get::<fn(i64) -> i64>(name) }.unwrap()
}

fn call(f: &mut Function, name: &str, argument: Value) -> Value {
    let callee = f.global(name);
    f.call(Type::Long, callee, &[argument])
}

fn linker() -> Linker {
    Linker::new().function("twice", |x: i64| 2 * x)
}

fn compile(module: &Module, options: &Options) -> Result<jit::Module, qbers::Error> {
    linker().compile(&[module.source()], options).module()
}

fn all_options() -> [Options; 6] {
    let options = Options::new;
    [
        options().level(Level::O0),
        options().level(Level::O1),
        options(),
        options().lazy(true),
        options().tiered(true),
        options().lazy(true).tiered(true),
    ]
}

/// Returns a module in which `$f(x)` is `twice(part(x)) + base`, where `$part` adds one to any
/// number but zero, at which it halts. The counts say how often those two bodies have been built.
fn program(size: usize) -> (Module, Arc<[AtomicUsize; 2]>) {
    let counts = Arc::new([0, 0].map(AtomicUsize::new));
    let mut module = Module::new("program");
    let count = counts.clone();
    module.function_on_demand(Linkage::exported(), unary("f").size(size), move |f, x| {
        count[0].fetch_add(1, SeqCst);
        let part = call(f, "part", x[0]);
        let doubled = call(f, "twice", part);
        let base = f.global("base");
        let base = f.load(Type::Long, base);
        let sum = f.binary(Binary::Add, doubled, base);
        f.ret(Some(sum));
    });
    let count = counts.clone();
    module.function_on_demand(Linkage::local(), unary("part"), move |f, x| {
        count[1].fetch_add(1, SeqCst);
        let is_zero = f.compare(Comparison::Eq, x[0], 0);
        f.halt_if(is_zero, 3);
        let next = f.binary(Binary::Add, x[0], 1);
        f.ret(Some(next));
    });
    module.data(
        Linkage::local(),
        "base",
        8,
        &[Item::Constant(100i64.into())],
    );
    module.import("twice");
    (module, counts)
}

fn read(counts: &[AtomicUsize; 2]) -> [usize; 2] {
    counts.each_ref().map(|it| it.load(SeqCst))
}

#[test]
fn each_body_is_built_once_and_small_ones_are_inlined() {
    for size in [10, STREAMED] {
        for (level, frames) in [(Level::O0, 2), (Level::O1, 2), (Level::O2, 1)] {
            let (module, counts) = program(size);
            let f = get(
                &compile(&module, &Options::new().level(level)).unwrap(),
                "f",
            );
            assert_eq!((f(4), read(&counts)), (110, [1, 1]));
            assert_eq!(guard(|| f(0)).unwrap_err().frames.len(), frames);
        }
    }
}

#[test]
fn a_lazy_body_is_built_at_its_first_call() {
    let (module, counts) = program(10);
    let f = get(&compile(&module, &Options::new().lazy(true)).unwrap(), "f");
    drop(module);
    assert_eq!(read(&counts), [0, 0]);
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| assert_eq!(f(4), 110))));
    assert_eq!(read(&counts), [1, 1]);
    drop(f);
    assert_eq!(Arc::strong_count(&counts), 1, "the callbacks are freed");
}

#[test]
fn a_tiered_body_is_built_again_to_be_optimised() {
    for (size, lazy) in [(10, false), (STREAMED, false), (STREAMED, true)] {
        let (module, counts) = program(size);
        let compiled = compile(&module, &Options::new().tiered(true).lazy(lazy)).unwrap();
        let f = get(&compiled, "f");
        assert_eq!((f(4), read(&counts)), (110, [1, 1]));
        compiled.optimise().wait().unwrap();
        assert_eq!((f(4), read(&counts)), (110, [2, 2]));
        assert_eq!(guard(|| f(0)).unwrap_err().frames.len(), 1);
    }
}

#[test]
fn tiered_code_stays_if_its_second_body_fails() {
    for panics in [false, true] {
        let count = AtomicUsize::new(0);
        let mut module = Module::new("fickle");
        module.function_on_demand(Linkage::exported(), unary("f"), move |f, x| {
            if count.fetch_add(1, SeqCst) > 0 {
                assert!(!panics, "not again");
                f.refuse("not again");
            }
            f.ret(Some(x[0]));
        });
        let compiled = compile(&module, &Options::new().tiered(true)).unwrap();
        assert_error(compiled.optimise().wait(), "not again");
        assert_eq!(get(&compiled, "f")(7), 7);
    }
}

#[test]
fn an_object_of_bodies_on_demand_loads() {
    for size in [10, STREAMED] {
        let (mut module, _) = program(size);
        module.import("never_used");
        let object = qbers::object(&[module.source()], &Options::new().loadable(true)).unwrap();
        let loaded = linker().load(object.bytes()).module().unwrap();
        assert_eq!(get(&loaded, "f")(4), 110);
    }
}

#[test]
fn a_piece_uses_the_engine_and_follows_redefinitions() {
    let twice = |by| {
        source(&format!(
            "function l $twice(l %x) {{;@s;%y =l mul %x, {by};ret %y;}}"
        ))
    };
    for options in all_options() {
        let engine = Engine::new(Linker::new(), options);
        unsafe {
            engine.add(&twice(2)).unwrap();
            engine.add(&[program(STREAMED).0.source()]).unwrap();
            let f = engine.get::<fn(i64) -> i64>("f").unwrap();
            // A lazy body has not named `$twice` yet, and must keep it alive all the same.
            engine.collect();
            assert_eq!(f(4), 110);
            engine.add(&twice(3)).unwrap();
            engine.optimise().wait().unwrap();
            assert_eq!(f(4), 115);
        }
    }
}

#[test]
fn names_follow_their_source_and_the_policy() {
    struct Renaming;
    impl Policy for Renaming {
        fn name_for(&self, source: usize, name: &[u8]) -> Option<Vec<u8>> {
            (source == 1 && name == b"twice").then(|| b"thrice".into())
        }
    }
    // The sources on either side have private names that the module has too.
    let [before] = source(
        "data $base = { l 1 };function l $part(l %x) {;@s;ret 0;}
        export function l $thrice(l %x) {;@s;%y =l mul %x, 3;ret %y;}",
    );
    let [after] = source("data $base = { l 2 }");
    for options in all_options() {
        let engine = Engine::new(linker(), options);
        let (module, _) = program(10);
        let sources = [before.clone(), module.source(), after.clone()];
        unsafe { engine.add_with(&sources, &Renaming) }.unwrap();
        assert_eq!(
            unsafe { engine.get::<fn(i64) -> i64>("f") }.unwrap()(4),
            115
        );
    }
}

#[test]
fn a_body_uses_thread_data_and_aggregates() {
    let mut module = Module::new("rich");
    let pair = module.structure(8, &[(Type::Long, 2)]);
    let five = [Item::Constant(5i64.into())];
    module.data(Linkage::local().thread_local(), "own", 8, &five);
    let second = Declaration::new("second", &[pair], Some(Type::Long));
    module.function_on_demand(Linkage::local(), second, |f, pair| {
        let address = f.binary(Binary::Add, pair[0].with_type(Type::Long), 8);
        let second = f.load(Type::Long, address);
        f.ret(Some(second));
    });
    module.function_on_demand(Linkage::exported(), unary("f"), move |f, x| {
        let second = call(f, "second", x[0].with_type(pair));
        let own = f.thread_local("own");
        let own = f.load(Type::Long, own);
        let sum = f.binary(Binary::Add, second, own);
        f.ret(Some(sum));
    });
    for options in all_options() {
        let f = get(&compile(&module, &options).unwrap(), "f");
        assert_eq!(f([1i64, 20].as_ptr() as i64), 25);
    }
}

#[test]
fn a_body_receives_a_list_of_results_that_its_module_has_not_seen() {
    let results = [Type::Long, Type::Word, Type::Long];
    let mut module = Module::new("lists");
    module.function_on_demand(Linkage::exported(), unary("f"), move |f, x| {
        let callee = f.global("spread");
        let all = f.call_with(Convention::Tail, &results, callee, x);
        let sum = f.binary(Binary::Add, all[0], all[2]);
        f.ret(Some(sum));
    });
    let spread = Declaration::with_results("spread", Convention::Tail, &[Type::Long], &results);
    module.function_on_demand(Linkage::local(), spread, |f, x| {
        f.ret_all(&[x[0], 1.into(), 30i64.into()]);
    });
    for options in all_options() {
        assert_eq!(get(&compile(&module, &options).unwrap(), "f")(12), 42);
    }
    let printed = jit::compile(module.to_string()).module().unwrap();
    assert_eq!(get(&printed, "f")(12), 42);
}

/// Returns a module in which `$good(x)` calls `$bad` unless `x` is zero.
fn flawed(body: fn(&mut Function, &[Value])) -> Module {
    let mut module = Module::new("flawed");
    module.import("twice");
    module.function_on_demand(Linkage::local(), unary("bad").size(STREAMED), body);
    module.function_on_demand(Linkage::exported(), unary("good"), |f, x| {
        let [yes, no] = [f.block(), f.block()];
        f.branch(x[0], yes, no);
        f.enter(yes);
        call(f, "bad", x[0]);
        f.enter(no);
        f.ret(Some(9i64.into()));
    });
    module
}

#[test]
fn a_late_mistake_is_an_error_or_a_trap() {
    type Body = fn(&mut Function, &[Value]);
    let cases: [(Body, &str); 6] = [
        (|f, _| f.ret(None), "this returns nothing"),
        (|f, _| f.refuse("no such opcode"), "no such opcode"),
        (|_, _| panic!("oops"), "building `$bad` panicked: oops"),
        (|f, _| _ = f.parameter(Type::Word), "that were declared"),
        (
            |f, _| _ = f.global("absent"),
            "`$absent` is not defined or imported",
        ),
        (
            |f, _| {
                let result = call(f, "twice", 1.5f64.into());
                f.ret(Some(result));
            },
            "this call of `$twice` passes `d`",
        ),
    ];
    for (body, expected) in cases {
        let module = flawed(body);
        for options in [&all_options()[..3], &[Options::new().tiered(true)]].concat() {
            assert_error(compile(&module, &options), expected);
        }
        let good = get(
            &compile(&module, &Options::new().lazy(true)).unwrap(),
            "good",
        );
        for _ in 0..2 {
            assert_eq!(good(0), 9);
            let trap = guard(|| good(1)).unwrap_err();
            assert_eq!(trap.kind, TrapKind::Compilation);
            assert_eq!(trap.frames[0].function, "good");
            assert!(trap.to_string().contains(expected), "{trap}");
            assert_error(Err::<(), _>(trap.error.unwrap()), expected);
        }
        let unguarded = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| good(1)));
        let message = unguarded.unwrap_err().downcast::<String>().unwrap();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_missing_import_is_an_error_at_once_if_it_is_used() {
    for options in all_options() {
        let (mut module, _) = program(10);
        let compiled = jit::compile_with(&[module.source()], &options).module();
        assert_error(compiled, "undefined symbol $twice");
        module.import("never_used");
        assert_eq!(get(&compile(&module, &options).unwrap(), "f")(4), 110);
    }
}
