//! Every mistake in the use of the builder gives the right result or an error.

use std::sync::atomic::Ordering::SeqCst;

use qbers::build::{Binary, Comparison, Declaration, Function, Item, Linkage, Module, Type, Value};
use qbers::build::{Lane, VectorBinary, VectorUnary};
use qbers::{Diagnostic, Options, jit};

fn first_error(module: &Module) -> Diagnostic {
    let linker = jit::Linker::new().function("host", |x: f64| x);
    let error = linker
        .compile(&[module.source()], &Options::new())
        .module()
        .unwrap_err();
    // Whatever is wrong with it, it still prints.
    assert!(!module.to_string().is_empty());
    error.diagnostics()[0].clone()
}

/// `make` gets a function that returns a long, and its word and long parameters. The error must
/// name a line of it, which follows the caller's.
#[track_caller]
fn refused(message: &str, make: impl FnOnce(&mut Function, Value, Value)) {
    let mut callee = Function::new("takes_long", None);
    callee.parameter(Type::Long);
    callee.ret(None);
    let mut f = Function::new("f", Some(Type::Long));
    let (word, long) = (f.parameter(Type::Word), f.parameter(Type::Long));
    make(&mut f, word, long);
    f.ret(Some(long));
    let mut module = Module::new("built");
    module.function(Linkage::local(), &callee);
    module.function(Linkage::exported(), &f);
    let (error, line) = (
        first_error(&module),
        std::panic::Location::caller().line() as usize,
    );
    assert!(error.message().contains(message), "{error}");
    assert!(
        error.to_string().contains("in the function `$f`"),
        "{error}"
    );
    assert!(
        error.file() == Some(file!()) && (line..line + 16).contains(&error.line().unwrap()),
        "{error}"
    );

    // The same body, built on demand, gives the same error, unless it has added a parameter.
    if !f.to_string().starts_with("function l $f(w %t0, l %t1) {") {
        return assert!(f.to_string().starts_with("function l $f(w %t0, l %t1, "));
    }
    let mut module = Module::new("built");
    module.import("host");
    module.function(Linkage::local(), &callee);
    let declaration = Declaration::new("f", &[Type::Word, Type::Long], Some(Type::Long));
    module.function_on_demand(Linkage::exported(), declaration, move |it, _| {
        *it = f.clone()
    });
    assert_eq!(first_error(&module).to_string(), error.to_string());
}

#[test]
fn nothing_is_cut_short_or_widened() {
    refused(
        "`total` is assigned as `l`, but its type is `w`",
        |f, _, long| {
            let total = f.named_variable("total", 0);
            f.set(total, long);
        },
    );
    refused("its type is `ub`", |f, word, long| {
        let byte = f.load(Type::UnsignedByte, long);
        let variable = f.variable(byte);
        f.set(variable, word);
    });
    refused("must be `l`", |f, word, long| {
        _ = f.binary(Binary::Add, long, word)
    });
    refused("must be `l`", |f, word, _| f.ret(Some(word)));
    refused("must be `l`", |f, word, long| f.store(long, word));
    refused("does not apply to `d`", |f, _, _| {
        _ = f.binary(Binary::And, 1.0, 2.0)
    });
}

#[test]
fn a_swap_has_one_width() {
    refused("differ in width", |f, _, address| {
        let old = f.load(Type::UnsignedByte, address);
        let new = f.binary(Binary::Add, old, 1);
        f.compare_and_swap(SeqCst, old, new, address);
    });
    refused("256 does not fit in `ub`", |f, _, address| {
        let old = f.load(Type::UnsignedByte, address);
        f.compare_and_swap(SeqCst, old, 256, address);
    });
}

#[test]
fn a_system_call_has_no_variable_arguments() {
    refused("`ELLIPSIS`", |f, _, long| {
        f.system_call(39, &[Value::ELLIPSIS, long]);
    });
}

#[test]
fn a_block_with_no_name_is_not_misspelt() {
    let mut f = Function::new("f", None);
    let entered = f.block();
    let forgotten = f.block();
    f.enter(entered);
    f.jump(forgotten);
    let mut module = Module::new("built");
    module.function(Linkage::exported(), &f);
    assert_eq!(first_error(&module).help(), None);
}

#[test]
fn a_constant_has_to_fit() {
    refused("4294967296 does not fit in `w`", |f, word, _| {
        _ = f.binary(Binary::Add, word, 1i64 << 32)
    });
    refused("does not fit in `w`", |f, word, _| {
        _ = f.compare(Comparison::Lt, word, 1i64 << 31)
    });
    refused("does not fit in `s`", |f, _, _| {
        _ = f.binary(Binary::Add, 1f32, 16777217)
    });
    refused("does not fit in `l`", |f, _, _| f.ret(Some(1.5.into())));
    refused("does not fit in `w`", |f, word, _| {
        let block = f.block();
        f.switch(word, block, &[(1 << 32, block)]);
        f.enter(block);
    });
}

#[test]
fn a_constant_shifted_by_a_long_is_a_long() {
    let mut f = Function::new("bit", Some(Type::Long));
    let count = f.parameter(Type::Long);
    let bit = f.binary(Binary::Shl, 1, count);
    f.ret(Some(bit));
    let mut module = Module::new("built");
    module.function(Linkage::exported(), &f);
    // SAFETY: it only shifts.
    let bit =
        unsafe { jit::compile_with(&[module.source()], &Options::new()).call::<fn(i64) -> i64>() };
    assert_eq!(bit.unwrap()(40), 1 << 40);
}

#[test]
fn what_is_foreign_is_refused() {
    let mut other = Function::new("other", None);
    let (value, variable, block) = (
        other.parameter(Type::Long),
        other.variable(0i64),
        other.block(),
    );
    let pair = Module::new("other").structure(8, &[(Type::Long, 2)]);
    refused("value belongs to another function", |f, _, _| {
        _ = f.negate(value)
    });
    refused("variable belongs to another function", |f, _, _| {
        _ = f.get(variable)
    });
    refused("variable belongs to another function", |f, _, _| {
        f.set(variable, 1)
    });
    refused("block belongs to another function", |f, _, _| f.jump(block));
    refused("type belongs to another module", |f, _, _| {
        _ = f.parameter(pair)
    });
    refused("value belongs to another function", |f, _, long| {
        let later = f.clone().negate(long);
        f.negate(later);
    });
}

#[test]
fn calls_match_every_known_signature() {
    let call = |name: &'static str, arguments: fn(Value, Value) -> Vec<Value>| {
        move |f: &mut Function, word, long| {
            let callee = f.global(name);
            f.call_void(callee, &arguments(word, long));
        }
    };
    let mut f = Function::new("f", None);
    let (word, long) = (f.parameter(Type::Word), f.parameter(Type::Long));
    for (make, message) in [
        (
            call("takes_long", |word, _| vec![word]),
            "passes `w` as argument 1, but the function takes `l`",
        ),
        (call("takes_long", |_, _| vec![1.into()]), "passes `w`"),
        (
            call("takes_long", |_, long| vec![long, long]),
            "has 2 arguments",
        ),
        (
            call("host", |_, long| vec![long]),
            "passes `l` as argument 1, but the function takes `d`",
        ),
    ] {
        let (mut callee, mut f, mut module) = (
            Function::new("takes_long", None),
            f.clone(),
            Module::new("built"),
        );
        callee.parameter(Type::Long);
        callee.ret(None);
        make(&mut f, word, long);
        f.ret(None);
        module.function(Linkage::exported(), &f);
        module.function(Linkage::local(), &callee);
        assert!(
            first_error(&module).message().contains(message),
            "{message}"
        );
    }
    refused(
        "expects `l`, but the function returns nothing",
        |f, _, long| {
            let callee = f.global("takes_long");
            f.call(Type::Long, callee, &[long]);
        },
    );
}

#[test]
fn every_path_defines_what_it_uses() {
    refused("is not made on every path", |f, word, long| {
        let (yes, join) = (f.block(), f.block());
        f.branch(word, yes, join);
        f.enter(yes);
        let negated = f.negate(long);
        f.enter(join);
        f.negate(negated);
    });
    refused("`x` is not assigned on every path", |f, word, long| {
        let (yes, join) = (f.block(), f.block());
        f.branch(word, yes, join);
        f.enter(yes);
        let x = f.named_variable("x", long);
        f.enter(join);
        f.get(x);
    });
    refused("undefined label `exit`", |f, _, _| {
        let exit = f.named_block("exit");
        f.jump(exit);
    });
    refused("`twice` is defined twice", |f, _, _| {
        let twice = f.named_block("twice");
        f.enter(twice);
        f.enter(twice);
    });
    refused(
        "returns nothing, but the function has a result",
        |f, _, _| f.ret(None),
    );
}

#[test]
fn an_error_is_at_the_position_that_was_given() {
    let mut f = Function::new("f", None);
    f.position("query.sql", 7, 3);
    let computed = f.negate(1);
    let mut module = Module::new("built");
    module.function(Linkage::exported(), &f);
    let error = first_error(&module);
    assert_eq!(
        (error.file(), error.line(), error.column()),
        (Some("query.sql"), Some(7), Some(3))
    );
    assert_eq!(error.message(), "the last block has no jump");

    let mut module = Module::new("built");
    module.data(Linkage::local(), "table", 8, &[Item::Constant(computed)]);
    assert_eq!(first_error(&module).line(), Some(line!() as usize - 1));
}

#[test]
fn a_check_passes_on_values_but_does_not_vouch_for_them() {
    refused("is not made on every path", |f, word, long| {
        let (yes, join) = (f.block(), f.block());
        f.branch(word, yes, join);
        f.enter(yes);
        let negated = f.negate(long);
        f.halt_if(word, 1);
        f.enter(join);
        f.halt_if(word, 2);
        f.negate(negated);
    });
}

#[test]
fn a_dropped_function_leaves_nothing_to_the_next() {
    let plain = || {
        let mut f = Function::new("f", Some(Type::Word));
        let x = f.parameter(Type::Word);
        let sum = f.binary(Binary::Add, x, 7);
        f.ret(Some(sum));
        let mut module = Module::new("built");
        module.function(Linkage::exported(), &f);
        let object = qbers::object(&[module.source()], &Options::new()).unwrap();
        (module.to_string(), object.bytes().to_vec())
    };
    let before = plain();
    let mut f = Function::new("faulty", None);
    let (list, unfinished) = (f.slot(32), f.block());
    f.debug_location(3, 4);
    f.va_start(list);
    f.variable(7);
    f.refuse("a mistake");
    f.jump(unfinished);
    drop(f);
    assert_eq!(plain(), before);
}

#[test]
fn vectors() {
    const ONES: [i32; 4] = [1; 4];
    refused("`div` takes `.s` or `.d`, not `.w`", |f, _, _| {
        f.vector_binary(VectorBinary::Div, Lane::Word, ONES, ONES);
    });
    refused("`popcnt` takes only `.b`", |f, _, _| {
        f.vector_unary(VectorUnary::CountOnes, Lane::Long, ONES);
    });
    refused("`cult` takes", |f, _, _| {
        f.vector_compare(Comparison::ULt, Lane::Single, ONES, ONES);
    });
    refused("no such relation", |f, _, _| {
        f.vector_compare(Comparison::Unordered, Lane::Single, ONES, ONES);
    });
    refused("from 0 to 1", |f, _, _| _ = f.extract(Lane::Long, ONES, 2));
    refused("from 0 to 15", |f, word, _| {
        _ = f.insert(Lane::Byte, ONES, 16, word)
    });
    refused("from 0 to 31", |f, _, _| {
        _ = f.shuffle(ONES, ONES, [32; 16])
    });
    refused("takes 4 operands, not 2", |f, word, _| {
        _ = f.lanes(Lane::Word, &[word, word])
    });
    refused("takes 2 operands, not 0", |f, _, _| {
        _ = f.lanes(Lane::Long, &[])
    });
    refused("256 does not fit", |f, _, _| _ = f.splat(Lane::Byte, 256));
    refused("-129 does not fit", |f, _, _| _ = f.splat(Lane::Byte, -129));
    refused("does not fit", |f, _, _| _ = f.splat(Lane::Word, 1.5));
    refused("must be `w`", |f, _, long| _ = f.splat(Lane::Half, long));
    refused("must be `v`", |f, word, _| _ = f.swizzle(ONES, word));
    refused("must be `v`", |f, _, long| {
        _ = f.binary(Binary::And, ONES, long)
    });
    refused("never a vector", |f, _, _| _ = f.bit_select(0, ONES, ONES));
    refused("never a vector", |f, _, _| {
        let variable = f.variable(ONES);
        f.set(variable, 0);
    });
    refused("its type is `l`", |f, _, long| {
        let variable = f.variable(long);
        f.set(variable, ONES);
    });
    refused("splat.w 1 does not fit in `l`", |f, _, _| {
        f.ret(Some(ONES.into()))
    });
    refused("`vector_binary`", |f, _, _| {
        _ = f.binary(Binary::Add, ONES, ONES)
    });
    refused("does not apply to `v`", |f, _, _| {
        _ = f.compare(Comparison::Eq, ONES, ONES)
    });
    refused("does not apply to `v`", |f, _, _| _ = f.negate(ONES));
    refused("does not apply to `v`", |f, _, _| _ = f.cast(ONES));
    refused("only integers", |f, _, long| {
        _ = f.atomic_load(SeqCst, Type::Vector, long)
    });
    refused("only integers", |f, _, long| {
        f.atomic_store(SeqCst, ONES, long)
    });
    refused("only integers", |f, _, long| {
        _ = f.compare_and_swap(SeqCst, ONES, ONES, long)
    });
    refused("only a scalar", |f, _, long| {
        _ = f.va_arg(Type::Vector, long)
    });
    refused("variable argument", |f, _, long| {
        f.call_void(long, &[long, Value::ELLIPSIS, ONES.into()]);
    });
    refused("must be `w`", |f, _, long| {
        let vector = f.load(Type::Vector, long);
        f.halt_if(vector, 1);
    });
    refused("must be `l`", |f, _, long| {
        let vector = f.load(Type::Vector, long);
        f.system_call(1, &[vector]);
    });
    refused("must be `v`", |f, _, long| {
        f.store(long.with_type(Type::Vector), long)
    });
    refused("must be `v`", |f, _, long| {
        _ = f.convert(long, Type::Vector)
    });
    refused("must be `l`", |f, _, long| {
        let vector = f.load(Type::Vector, long);
        f.convert(vector, Type::Long);
    });
    refused("does not fit in `l`", |f, _, _| {
        _ = f.load(Type::Word, ONES.into())
    });
}
