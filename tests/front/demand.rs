//! Bodies that are built on demand, in checks, in files and in print.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use qbers::build::{Binary, Declaration, Function, Item, Linkage, Module, Type, Value};
use qbers::{Diagnostic, Level, Options, Source, Target};

/// An estimate that keeps a body out of the inliner's plan.
const STREAMED: usize = 1 << 20;

fn unary(name: impl Into<String>) -> Declaration {
    Declaration::new(name, &[Type::Long], Some(Type::Long))
}

fn call(f: &mut Function, name: &str, argument: Value) -> Value {
    let callee = f.global(name);
    f.call(Type::Long, callee, &[argument])
}

fn assembly(source: Source, options: &Options) -> String {
    let artifact = qbers::assembly(&[source], options).unwrap();
    String::from_utf8(artifact.bytes().to_vec()).unwrap()
}

fn errors(module: &Module) -> Vec<Diagnostic> {
    let error = qbers::check(&[module.source()], &Options::new()).unwrap_err();
    assert!(!module.to_string().is_empty());
    error.diagnostics().to_vec()
}

/// Returns a module in which `$f` adds the thread-local `$count` to a call of the local `$next`.
fn counting(sizes: [usize; 2]) -> Module {
    let mut module = Module::new("counting");
    module.import_thread_local("count");
    module.import("never_used");
    module.debug_file("counting.c");
    module.function_on_demand(Linkage::exported(), unary("f").size(sizes[0]), |f, x| {
        f.debug_location(12, 0);
        let next = call(f, "next", x[0]);
        let count = f.thread_local("count");
        let count = f.load(Type::Long, count);
        let sum = f.binary(Binary::Add, next, count);
        f.ret(Some(sum));
    });
    module.function_on_demand(Linkage::local(), unary("next").size(sizes[1]), |f, x| {
        let next = f.binary(Binary::Add, x[0], 1);
        f.ret(Some(next));
    });
    module
}

#[test]
fn a_small_program_compiles_as_its_text_does() {
    let module = counting([10, 10]);
    let printed = module.to_string();
    for level in [Level::O0, Level::O2] {
        let options = Options::new().target(Target::Amd64Sysv).level(level);
        let [built, read] =
            [module.source(), Source::new("text", &printed)].map(|it| assembly(it, &options));
        // Labels are numbered by symbol.
        let matters = |line: &&str| !line.starts_with(".L") && !line.contains("endbr64");
        assert!(
            built
                .lines()
                .filter(matters)
                .eq(read.lines().filter(matters))
        );
        // Another body might take the address of `$next`, so it needs a landing pad too.
        let functions = built.matches("@function").count();
        assert_eq!(built.matches("endbr64").count(), functions);
        assert!(!built.contains("never_used"));
    }
}

#[test]
fn only_a_body_that_is_held_is_inlined() {
    let options = Options::new().target(Target::Amd64Sysv).verify(true);
    let uses = |sizes| {
        let text = assembly(counting(sizes).source(), &options);
        let is_call = |line: &str| line.trim().starts_with("call") && line.contains("next");
        (text.lines().any(is_call), text.contains("next:"))
    };
    assert_eq!(uses([10, 10]), (false, false));
    assert_eq!(uses([STREAMED, 10]), (false, true));
    assert_eq!(uses([10, STREAMED]), (true, true));
}

#[test]
fn a_streamed_body_may_write_private_data() {
    let mut module = Module::new("private");
    module.data(Linkage::local(), "flag", 8, &[Item::Constant(77i64.into())]);
    module.function_on_demand(Linkage::exported(), unary("read"), |f, _| {
        let flag = f.global("flag");
        let flag = f.load(Type::Long, flag);
        f.ret(Some(flag));
    });
    let options = Options::new().target(Target::Amd64Sysv);
    let is_folded = |module: &Module| assembly(module.source(), &options).contains("$77");
    module.function_on_demand(Linkage::exported(), unary("other"), |f, _| f.halt());
    assert!(is_folded(&module));
    module.function_on_demand(
        Linkage::exported(),
        unary("write").size(STREAMED),
        |f, x| {
            let flag = f.global("flag");
            f.store(x[0], flag);
            f.ret(Some(x[0]));
        },
    );
    assert!(!is_folded(&module));
}

#[test]
fn errors_come_in_order_from_any_number_of_threads() {
    let built = Arc::new(AtomicUsize::new(0));
    let mut module = Module::new("many");
    for number in 0..12 {
        let size = [5000, STREAMED][number as usize % 2];
        let declaration = unary(format!("f{number}")).size(size);
        let built = built.clone();
        module.function_on_demand(Linkage::local(), declaration, move |f, _| {
            built.fetch_add(1, SeqCst);
            f.position("input", number + 1, 1);
            f.refuse("wrong");
            f.halt();
        });
    }
    for (level, threads) in [(Level::O0, 1), (Level::O2, 1), (Level::O2, 4)] {
        let options = Options::new().level(level).threads(threads);
        let error = qbers::object(&[module.source()], &options).unwrap_err();
        let lines = error.diagnostics().iter().map(|it| it.line().unwrap());
        assert!(lines.eq(1..=12), "{error}");
        assert_eq!(built.swap(0, SeqCst), 12);
    }
}

#[test]
fn a_body_keeps_to_what_its_module_has_declared() {
    type Body = fn(&mut Function);
    let cases: [(Body, &str); 5] = [
        (|f| _ = f.global("absent"), "`$absent` is not defined"),
        (|f| _ = f.global("own"), "`$own` is thread-local"),
        (|f| _ = f.thread_local("puts"), "`$puts` is not thread-"),
        (|f| f.mark_extern("f"), "cannot mark it `extern`"),
        (|f| f.debug_location(1, 1), "needs a `dbgfile`"),
    ];
    for (body, expected) in cases {
        let mut module = Module::new("built");
        module.import("puts");
        module.data(Linkage::local().thread_local(), "own", 8, &[Item::Zeros(8)]);
        module.function_on_demand(Linkage::local(), unary("f"), move |f, _| {
            f.mark_extern("puts");
            body(f);
            f.halt();
        });
        let [error] = &errors(&module)[..] else {
            panic!("one error is expected")
        };
        assert!(error.message().contains(expected), "{error}");
        assert_eq!(error.file(), Some(file!()));
    }
}

#[test]
fn a_bad_declaration_is_reported_at_its_line() {
    let foreign = Module::new("other").structure(8, &[(Type::Long, 1)]);
    let declare = |parameters| Declaration::new("f", parameters, None);
    type Body = fn(&mut Function, &[Value]);
    let halt: Body = |f, _| f.halt();
    let cases: [(_, Body, _); 6] = [
        (declare(&[Type::Environment; 2]), halt, "only one `env`"),
        (
            declare(std::slice::from_ref(&foreign)),
            halt,
            "another module",
        ),
        (declare(&[]), |f, _| f.variadic(), "that were declared"),
        (
            declare(&[]),
            |f, _| *f = Function::new("g", None),
            "that were declared",
        ),
        (declare(&[]), |_, _| panic!("one\ntwo"), "panicked: one two"),
        (declare(&[]), |_, _| {}, "has no jump"),
    ];
    for (declaration, body, expected) in cases {
        let mut module = Module::new("built");
        module.function_on_demand(Linkage::local(), declaration, body);
        let line = line!() as usize - 1;
        let error = &errors(&module)[0];
        assert!(error.message().contains(expected), "{error}");
        assert_eq!((error.file(), error.line()), (Some(file!()), Some(line)));
    }
}
