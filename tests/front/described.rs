//! The lines and the builder's methods that describe variables.

use qbers::build::{Binary, DebugType, Function, Item, Linkage, Module, Type};
use qbers::{Level, Options, Source};

fn error(il: &str) -> String {
    let source = Source::new("a.ssa", il.replace(';', "\n"));
    qbers::check(&[source], &Options::new())
        .unwrap_err()
        .to_string()
}

#[test]
fn mistakes_in_text_are_errors() {
    let in_body = [
        (
            r#"dbgvar "x", sl, %w"#,
            "`%w` is too small for its variable",
        ),
        (r#"dbgvar "x", sw, at %w"#, "`%w` is no long"),
        (
            r#"dbgvar "x", [2]ub, %l"#,
            "cannot hold a structure or an array",
        ),
        (r#"dbgvar "x", sw, %none"#, "`%none` is never assigned"),
        (r#"dbgvar "x", *"Pont", %l"#, "did you mean `Point`"),
        (r#"dbgvar "x", w, %w"#, "expected a type such as `sw`"),
        (r#"dbgvar "", sw, %w"#, "cannot be empty"),
        (r#"dbgvar "x", [-1]sw, at %l"#, "must fit 32 bits"),
        (r#"dbgvar "x, sw, %w"#, "string"),
        (r#"%x =w dbgvar "x", sw, %w"#, "result"),
        ("dbgend", "no scope to end"),
        (&"dbgbegin;".repeat(1025), "only 1024 deep"),
    ];
    for (line, message) in in_body {
        let il = format!(
            "dbgfile \"a\";dbgtype \"Point\" = 0 {{}};function $f(w %w, l %l) {{;@s;{line};ret;}}"
        );
        assert!(error(&il).contains(message), "{}", error(&il));
    }
    let whole = [
        (
            r#"function $f(w %w) {;@s;dbgvar "x", sw, %w;ret;}"#,
            "needs a `dbgfile`",
        ),
        (
            r#"dbgglobal "x", sw data $x = { w 0 }"#,
            "needs a `dbgfile`",
        ),
        (r#"dbgtype "A" = 8 { "a" "A" 0 }"#, "not defined yet"),
        (
            r#"dbgtype "A" = 8 { "b" "B" 0 };dbgtype "B" = 8 {}"#,
            "not defined yet",
        ),
        (r#"dbgtype "A" = 8 { "a" [2]sw 1 }"#, "does not fit"),
        (r#"dbgtype "A" = -1 {}"#, "from 0 to 1 GiB"),
        (
            r#"dbgfile "a";dbgglobal "x", sw thread data $x = { w 0 }"#,
            "cannot be described",
        ),
        (
            r#"dbgfile "a";dbgglobal "x", sw function $x() {;@s;ret;}"#,
            "only data",
        ),
    ];
    for (il, message) in whole {
        assert!(error(il).contains(message), "{}", error(il));
    }
}

#[test]
fn a_name_may_hold_any_mark_of_the_il() {
    let il = "dbgfile \"a\"\nexport function l $f(l %x) {\n@s\ndbgloc 1
        dbgvar \"$y # {\\\"\", ul, %x\ndbgvar \"}\", ul, %x # \"\nret $f\n}";
    let object = qbers::object(&[Source::new("a.ssa", il)], &Options::new()).unwrap();
    assert!(object.bytes().windows(8).any(|it| it == b"$y # {\"\0"));
}

fn built() -> Module {
    let mut module = Module::new("built");
    module.debug_file("list.src");
    let node = || DebugType::named("Node");
    module.debug_type(
        "Node",
        16,
        &[
            ("value", Type::Long.into(), 0),
            ("next", node().pointer(), 8),
        ],
    );
    module.data(
        Linkage::local().described("empty", node()),
        "empty",
        8,
        &[Item::Zeros(16)],
    );
    let mut f = Function::new("sum", Some(Type::Long));
    f.debug_location(1, 0);
    let first = f.parameter(Type::Long);
    let list = f.root(first);
    f.describe_parameter(list, "list", node().pointer());
    let total = f.variable(0i64);
    f.describe(total, "total", Type::Long);
    let empty = f.global("empty");
    f.describe_at(empty, "none", node().array(1));
    let [test, body, done] = [(); 3].map(|()| f.block());
    f.enter(test);
    f.debug_location(2, 0);
    let current = f.get(list);
    f.branch(current, body, done);
    f.begin_scope();
    f.enter(body);
    f.debug_location(3, 0);
    let loaded = f.load(Type::Long, current);
    let value = f.variable(loaded);
    f.describe(value, "value", DebugType::from(Type::Long).unsigned());
    let [old, more] = [total, value].map(|it| f.get(it));
    let new = f.binary(Binary::Add, old, more);
    f.set(total, new);
    let link = f.binary(Binary::Add, current, 8i64);
    let next = f.load(Type::Long, link);
    f.set(list, next);
    f.jump(test);
    f.end_scope();
    f.enter(done);
    f.debug_location(4, 0);
    let result = f.get(total);
    f.ret(Some(result));
    module.function(Linkage::exported(), &f);
    module
}

#[test]
fn built_descriptions_print_as_il_that_gives_the_same_object() {
    let module = built();
    let il = module.to_string();
    let object = |source| {
        qbers::object(&[source], &Options::new())
            .unwrap()
            .into_bytes()
    };
    assert!(
        object(module.source()) == object(Source::new("built", &il)),
        "{il}"
    );
    let last = [30usize, 0];
    let list = [12, last.as_ptr() as usize];
    for source in [module.source(), Source::new("built", &il)] {
        let compiled = qbers::jit::compile_with(&[source], &Options::new().level(Level::O0));
        let sum = unsafe { compiled.call::<fn(*const usize) -> usize>() }.unwrap();
        assert_eq!(sum(list.as_ptr()), 42);
    }
}

#[test]
fn mistakes_of_the_builder_are_errors() {
    type Mistake = fn(&mut Function);
    let cases: [(Mistake, &str); 4] = [
        (
            |f| {
                let [x, _] = [1, 2].map(|it| f.variable(it));
                f.describe(x, "x", Type::Word);
            },
            "straight after it is made",
        ),
        (
            |f| {
                let x = f.variable(1);
                f.describe(x, "x", Type::Long);
            },
            "too small",
        ),
        (
            |f| f.describe_at(0i64.into(), "x", DebugType::named("Lost")),
            "no `dbgtype` defines `Lost`",
        ),
        (|f| f.end_scope(), "no scope to end"),
    ];
    for (mistake, message) in cases {
        let mut f = Function::new("f", None);
        mistake(&mut f);
        f.ret(None);
        let mut module = Module::new("built");
        module.debug_file("a.src");
        module.function(Linkage::exported(), &f);
        let error = qbers::check(&[module.source()], &Options::new())
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(message) && error.contains("described.rs"),
            "{error}"
        );
    }
}
