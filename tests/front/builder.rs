//! What the builder makes compiles, and computes what it says.

use qbers::build::{Binary, Comparison, Function, Item, Linkage, Module, Type, Value};
use qbers::{Options, jit};

/// Runs a function that takes nothing and returns a long.
fn run(mut module: Module, body: impl FnOnce(&mut Function) -> Value) -> i64 {
    let mut function = Function::new("test", Some(Type::Long));
    let result = body(&mut function);
    let result = function.convert(result, Type::Long);
    function.ret(Some(result));
    module.function(Linkage::exported(), &function);
    let built = qbers::object(&[module.source()], &Options::new()).unwrap();
    assert!(built.bytes() == crate::object(module.to_string()));
    let compiled = jit::compile_with(&[module.source()], &Options::new());
    // SAFETY: each test's code touches only its own stack and data.
    unsafe { compiled.call::<fn() -> i64>() }.unwrap()()
}

fn evaluate(body: impl FnOnce(&mut Function) -> Value) -> i64 {
    run(Module::new("built"), body)
}

#[test]
fn operators() {
    use Binary::*;
    let (a, b) = (-100i64, 7);
    let (ua, ub) = (a as u64, b as u64);
    let signed = [
        (Add, a + b),
        (Sub, a - b),
        (Mul, a * b),
        (Div, a / b),
        (Rem, a % b),
    ];
    let bitwise = [
        (And, a & b),
        (Or, a | b),
        (Xor, a ^ b),
        (Shl, a << b),
        (Sar, a >> b),
    ];
    let unsigned =
        [(UDiv, ua / ub), (URem, ua % ub), (Shr, ua >> ub)].map(|(op, it)| (op, it as i64));
    for (operator, expected) in signed.into_iter().chain(bitwise).chain(unsigned) {
        assert_eq!(
            evaluate(|f| f.binary(operator, a, 7)),
            expected,
            "{operator:?}"
        );
    }
    assert_eq!(evaluate(|f| f.binary(Add, 1, 1i64 << 40)), (1 << 40) + 1);
    assert_eq!(evaluate(|f| f.binary(Div, 9.0, 0.5)), 18);
    assert_eq!(evaluate(|f| f.negate(2.5f32)), -2);
}

#[test]
fn a_constant_takes_the_type_that_is_wanted() {
    let found = evaluate(|f| {
        let variable = f.variable(0f32);
        f.set(variable, 3);
        let three = f.get(variable);
        let product = f.binary(Binary::Mul, 2.5f64, three);
        f.binary(Binary::Mul, product, 2)
    });
    assert_eq!(found, 15);
}

#[test]
fn a_constant_count_is_taken_modulo_the_width() {
    use Binary::*;
    let (word, long) = (-0x1234_5678i32, -0x1234_5678_9abc_def1i64);
    for count in [32, 33, 64, 65, -1, (1 << 40) + 3, i64::MIN] {
        let low = count as u32;
        for (operator, of_word, of_long) in [
            (Shl, word.wrapping_shl(low), long.wrapping_shl(low)),
            (Sar, word.wrapping_shr(low), long.wrapping_shr(low)),
            (
                Shr,
                (word as u32).wrapping_shr(low) as i32,
                (long as u64).wrapping_shr(low) as i64,
            ),
            (RotateLeft, word.rotate_left(low), long.rotate_left(low)),
            (RotateRight, word.rotate_right(low), long.rotate_right(low)),
        ] {
            let shift = |value: Value, count: Value| {
                evaluate(|f| {
                    let slot = f.slot(8);
                    f.volatile_store(value, slot);
                    let value = f.volatile_load(value.ty(), slot);
                    f.binary(operator, value, count)
                })
            };
            for count in [Value::from(count), Value::from(count as i32)] {
                let found = (shift(word.into(), count), shift(long.into(), count));
                assert_eq!(found, (of_word.into(), of_long), "{operator:?} {count}");
            }
        }
    }
}

#[test]
fn constants_that_never_take_effect_are_accepted() {
    let found = evaluate(|f| {
        let size = f.variable(-1i64);
        let byte = f.convert(255, Type::UnsignedByte);
        let [never, done] = [(); 2].map(|()| f.block());
        f.switch(byte, done, &[(-1, never), (256, never)]);
        f.enter(never);
        f.set(size, 1i64 << 40);
        let huge = f.get(size);
        f.allocate(huge);
        f.halt();
        f.enter(done);
        byte
    });
    assert_eq!(found, 255);
}

#[test]
fn comparisons() {
    use Comparison::*;
    let holding = |relations: &[Comparison], a: Value, b: Value| {
        let holds = |&relation: &Comparison| evaluate(|f| f.compare(relation, a, b)) == 1;
        Vec::from_iter(relations.iter().copied().filter(holds))
    };
    let integer = [Eq, Ne, Lt, Le, Gt, Ge, ULt, ULe, UGt, UGe];
    assert_eq!(
        holding(&integer, (-1).into(), 1.into()),
        [Ne, Lt, Le, UGt, UGe]
    );
    assert_eq!(
        holding(&integer, 1i64.into(), 1.into()),
        [Eq, Le, Ge, ULe, UGe]
    );
    let float = [Eq, Ne, Lt, Le, Gt, Ge, Ordered, Unordered];
    assert_eq!(
        holding(&float, 2.0.into(), 1.0.into()),
        [Ne, Gt, Ge, Ordered]
    );
    assert_eq!(
        holding(&float, f32::NAN.into(), 1f32.into()),
        [Ne, Unordered]
    );
}

#[test]
fn conversions() {
    assert_eq!(
        evaluate(|f| f.convert_unsigned(-1, Type::Long)),
        u32::MAX.into()
    );
    assert_eq!(evaluate(|f| f.convert(0x1ffi64, Type::SignedByte)), -1);
    assert_eq!(evaluate(|f| f.convert(-1, Type::UnsignedHalf)), 0xffff);
    assert_eq!(evaluate(|f| f.convert(-3, Type::Single)), -3);
    let negative = |f: &mut Function| f.convert_unsigned(-5.0, Type::SignedByte);
    assert_eq!(evaluate(negative), -5);
    let mut f = Function::new("f", None);
    negative(&mut f);
    assert!(f.to_string().contains("dtosi"), "{f}");
    assert_eq!(
        evaluate(|f| f.convert_unsigned(-1, Type::Double)),
        u32::MAX.into()
    );
    assert_eq!(evaluate(|f| f.convert(16777217.0, Type::Single)), 16777216);
    assert_eq!(evaluate(|f| f.convert(3.5f32, Type::Double)), 3);
    assert_eq!(
        evaluate(|f| f.convert_unsigned(2f64.powi(63), Type::Long)),
        i64::MIN
    );
    for bits in [
        0x7ff8_0000_0000_1234,
        1,
        (-0.1f64).to_bits(),
        f64::INFINITY.to_bits(),
    ] {
        assert_eq!(evaluate(|f| f.cast(f64::from_bits(bits))), bits as i64);
    }
}

#[test]
fn variables_loops_and_code_after_a_jump() {
    let sum = evaluate(|f| {
        let (left, sum) = (f.variable(4i64 << 32), f.variable(0i64));
        let [head, body, done] = [(); 3].map(|()| f.block());
        f.enter(head);
        let before = f.get(left);
        f.branch(before, body, done);
        f.enter(body);
        let after = f.binary(Binary::Sub, before, 1i64 << 32);
        f.set(left, after);
        let total = f.get(sum);
        let total = f.binary(Binary::Add, total, before);
        f.set(sum, total);
        f.jump(head);
        f.halt();
        f.enter(done);
        f.get(sum)
    });
    assert_eq!(sum, 10 << 32);
}

#[test]
fn a_variable_may_be_made_on_one_path_and_set_on_the_other() {
    let mut f = Function::new("f", Some(Type::Word));
    let mut value = f.parameter(Type::Word);
    for _ in 0..20_000 {
        let [yes, no, join] = [(); 3].map(|()| f.block());
        f.branch(value, yes, no);
        f.enter(yes);
        let variable = f.variable(0);
        f.jump(join);
        f.enter(no);
        f.set(variable, 1);
        f.enter(join);
        value = f.get(variable);
    }
    f.ret(Some(value));
    let mut module = Module::new("built");
    module.function(Linkage::exported(), &f);
    qbers::check(&[module.source()], &Options::new()).unwrap();
}

#[test]
fn data_keeps_any_name_and_any_bytes() {
    let name = "a \"b\" \\ }";
    let bytes: Vec<u8> = (0..=255).collect();
    let mut module = Module::new("built");
    let half = Value::from(-2).with_type(Type::SignedHalf);
    let items = [Item::Bytes(&bytes), Item::Zeros(2), Item::Constant(half)];
    module.data(Linkage::local().section(".rodata", ""), name, 4, &items);
    module.data(
        Linkage::local().thread_local(),
        "pointer",
        8,
        &[Item::Address(name, 2)],
    );
    for (offset, ty, expected) in [
        (b'"'.into(), Type::UnsignedByte, 0x22),
        (b'\\'.into(), Type::UnsignedHalf, 0x5d5c),
        (255, Type::SignedByte, -1),
        (256, Type::Word, -2 << 16),
    ] {
        let found = run(module.clone(), |f| {
            let pointer = f.thread_local("pointer");
            let start = f.load(Type::Long, pointer);
            let address = f.binary(Binary::Add, start, offset - 2);
            f.volatile_load(ty, address)
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn aggregates_environments_and_variable_arguments() {
    let mut module = Module::new("built");
    module.debug_file("program.src");
    let filler = module.opaque(8, 8);
    let either = module.union(1, &[&[(Type::Long, 1)], &[(Type::UnsignedByte, 8)]]);
    let record = module.structure(1, &[(either, 1), (filler, 1)]);

    // Returns its copy of the record, with the environment and one more argument added to it.
    let mut f = Function::new("bump", Some(record));
    let (copy, env) = (f.parameter(record), f.parameter(Type::Environment));
    f.debug_location(3, 0);
    let (list, sum) = (f.slot(32), f.load(Type::Long, copy));
    let (callee, sum) = (f.global("first"), f.binary(Binary::Add, sum, env));
    let extra = f.call(
        Type::SignedByte,
        callee,
        &[list, Value::ELLIPSIS, 0x1fe.into()],
    );
    let extra = f.convert(extra, Type::Long);
    let sum = f.binary(Binary::Add, sum, extra);
    f.store(sum, copy);
    f.ret(Some(copy));
    module.function(Linkage::local(), &f);

    let mut f = Function::new("first", Some(Type::SignedByte));
    let list = f.parameter(Type::Long);
    f.va_start(list);
    let argument = f.va_arg(Type::Word, list);
    f.ret(Some(argument));
    module.function(Linkage::local(), &f);

    let found = run(module, |f| {
        let (original, kept, callee) = (f.slot(16), f.allocate(16), f.global("bump"));
        f.volatile_store(1000i64, original);
        let env = Value::from(30).with_type(Type::Environment);
        let result = f.call(record, callee, &[original.with_type(record), env]);
        f.blit(result, kept, 16);
        let (old, new) = (f.load(Type::Long, original), f.load(Type::Long, kept));
        f.binary(Binary::Sub, new, old)
    });
    assert_eq!(found, 28);
}

#[test]
fn linkage_is_spelt_as_in_the_il() {
    let mut module = Module::new("built");
    module.data(
        Linkage::exported().weak().hidden(),
        "a",
        8,
        &[Item::Constant(1.5.into())],
    );
    module.data(Linkage::local().common(), "b", 8, &[Item::Zeros(4)]);
    let written = "weak hidden data $a = { d d_1.5 } common data $b = { z 4 }";
    assert!(crate::object(module.to_string()) == crate::object(written));
}
