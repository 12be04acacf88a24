//! The builder and the text say the same things about vectors, and each prints as the other reads.

use qbers::build::{Binary, Comparison, Function, Item, Lane, Linkage, Module, Type, Value};
use qbers::build::{VectorBinary, VectorUnary};
use qbers::jit::{self, Vector};
use qbers::{Level, Options, Source};

const LANES: [(Lane, char); 6] = [
    (Lane::Byte, 'b'),
    (Lane::Half, 'h'),
    (Lane::Word, 'w'),
    (Lane::Long, 'l'),
    (Lane::Single, 's'),
    (Lane::Double, 'd'),
];

/// Checks that a module's printed IL gives the same object at every level.
#[track_caller]
fn reads_back(module: &Module) {
    let text = module.to_string();
    for level in [Level::O0, Level::O1, Level::O2] {
        let options = Options::new().level(level).verify(true);
        let built = qbers::object(&[module.source()], &options).unwrap();
        let read = qbers::object(&[Source::new("printed.ssa", &text)], &options).unwrap();
        assert!(built.bytes() == read.bytes(), "at {level:?}:\n{text}");
    }
}

/// Runs a function that takes a vector and the word 7, and returns a vector.
#[track_caller]
fn run(
    mut module: Module,
    input: impl Into<Vector>,
    body: impl FnOnce(&mut Function, Value, Value) -> Value,
) -> Vector {
    let mut f = Function::new("test", Some(Type::Vector));
    let (vector, word) = (f.parameter(Type::Vector), f.parameter(Type::Word));
    let result = body(&mut f, vector, word);
    f.ret(Some(result));
    module.function(Linkage::exported(), &f);
    reads_back(&module);
    let compiled = jit::compile_with(&[module.source()], &Options::new());
    // SAFETY: each test's code touches only its own stack and data.
    unsafe { compiled.call::<fn(Vector, i32) -> Vector>() }.unwrap()(input.into(), 7)
}

#[track_caller]
fn words(input: [i32; 4], body: impl FnOnce(&mut Function, Value, Value) -> Value) -> [i32; 4] {
    run(Module::new("built"), input, body).lanes()
}

/// Checks that `make` builds the instruction `name` for just the lanes in `letters`, and that the
/// text has it for just those. `operands` are as it prints, of the vectors `%t0` and `%t1` and the
/// word `%t2`.
fn is_spelt(
    name: &str,
    letters: &str,
    operands: &str,
    make: impl Fn(&mut Function, Lane, [Value; 3]) -> Value,
) {
    for (lane, letter) in LANES {
        let mut f = Function::new("f", None);
        let params = [Type::Vector, Type::Vector, Type::Word].map(|ty| f.parameter(ty));
        let address = f.parameter(Type::Long);
        let result = make(&mut f, lane, params);
        f.store(result, address);
        f.ret(None);
        let mut module = Module::new("built");
        module.function(Linkage::exported(), &f);
        let line = format!("%t4 ={} {name}.{letter} {operands}\n", result.ty());
        if letters.contains(letter) {
            assert!(module.to_string().contains(&line), "{line}{module}");
            reads_back(&module);
        } else {
            let text = format!("function $f(v %t0, v %t1, w %t2) {{\n@start\n{line}ret\n}}");
            for source in [module.source(), Source::new("f.ssa", text)] {
                let error = qbers::check(&[source], &Options::new()).unwrap_err();
                assert!(
                    error.to_string().contains(&format!("not `.{letter}`")),
                    "{error}"
                );
            }
        }
    }
}

#[test]
fn each_operator_has_its_name_and_its_lanes() {
    use {VectorBinary::*, VectorUnary::*};
    #[rustfmt::skip]
    let binary = [
        (Add, "add", "bhwlsd"), (Sub, "sub", "bhwlsd"), (Mul, "mul", "bhwlsd"), (Div, "div", "sd"),
        (Min, "min", "bhwlsd"), (Max, "max", "bhwlsd"), (UMin, "umin", "bhwl"), (UMax, "umax", "bhwl"),
        (AddSat, "addsat", "bh"), (SubSat, "subsat", "bh"), (UAddSat, "uaddsat", "bh"),
        (USubSat, "usubsat", "bh"), (UAverage, "uavg", "bh"), (MulQ15, "mulq15", "h"),
        (Narrow, "narrow", "hwld"), (UNarrow, "unarrow", "hwl"), (Dot, "dot", "h"),
    ];
    for (op, name, letters) in binary {
        is_spelt(name, letters, "%t0, %t1", |f, lane, [a, b, _]| {
            f.vector_binary(op, lane, a, b)
        });
    }
    for (op, name) in [(Shl, "shl"), (Shr, "shr"), (Sar, "sar")] {
        is_spelt(name, "bhwl", "%t0, %t2", |f, lane, [a, _, n]| {
            f.vector_binary(op, lane, a, n)
        });
    }
    #[rustfmt::skip]
    let unary = [
        (Neg, "neg", "bhwlsd"), (Abs, "abs", "bhwlsd"), (CountOnes, "popcnt", "b"), (Sqrt, "sqrt", "sd"),
        (Floor, "floor", "sd"), (Ceil, "ceil", "sd"), (Trunc, "trunc", "sd"), (Nearest, "nearest", "sd"),
        (WidenLow, "widenlo", "bhws"), (WidenHigh, "widenhi", "bhws"), (UWidenLow, "uwidenlo", "bhw"),
        (UWidenHigh, "uwidenhi", "bhw"), (AddPairs, "addpairs", "bh"), (UAddPairs, "uaddpairs", "bh"),
        (ToFloat, "tofloat", "wl"), (UToFloat, "utofloat", "wl"), (ToInt, "toint", "sd"),
        (ToUInt, "touint", "sd"),
    ];
    for (op, name, letters) in unary {
        is_spelt(name, letters, "%t0", |f, lane, [a, ..]| {
            f.vector_unary(op, lane, a)
        });
    }
    is_spelt("fma", "sd", "%t0, %t1, %t0", |f, lane, [a, b, _]| {
        f.vector_fma(lane, a, b, a)
    });
    is_spelt("signs", "bhwl", "%t0", |f, lane, [a, ..]| f.signs(lane, a));
    is_spelt("extract", "bhwlsd", "%t1, 1", |f, lane, [_, b, _]| {
        f.extract(lane, b, 1)
    });
}

#[test]
fn comparisons() {
    use Comparison::*;
    let signed = [
        (Eq, [0, -1, 0]),
        (Ne, [-1, 0, -1]),
        (Lt, [-1, 0, 0]),
        (Le, [-1, -1, 0]),
    ];
    let greater = [(Gt, [0, 0, -1]), (Ge, [0, -1, -1])];
    for (relation, expected) in signed.into_iter().chain(greater) {
        let found = words([-1, 1, 2, 0], |f, v, _| {
            f.vector_compare(relation, Lane::Word, v, [1; 4])
        });
        assert_eq!(found[..3], expected, "{relation:?}");
        let found = run(Module::new("built"), [-1f32, 1.0, 2.0, 0.0], |f, v, _| {
            f.vector_compare(relation, Lane::Single, v, [1f32; 4])
        });
        assert_eq!(found.lanes::<[i32; 4]>()[..3], expected, "{relation:?}");
    }
    for (relation, expected) in [
        (ULt, [0, 0, 0, -1]),
        (ULe, [0, -1, 0, -1]),
        (UGt, [-1, 0, -1, 0]),
        (UGe, [-1, -1, -1, 0]),
    ] {
        let found = words([-1, 1, 2, 0], |f, v, _| {
            f.vector_compare(relation, Lane::Word, v, [1; 4])
        });
        assert_eq!(found, expected, "{relation:?}");
    }
}

#[test]
fn operations_without_lanes() {
    let input = [1, 2, 3, 4];
    assert_eq!(
        words(input, |f, v, _| f.binary(Binary::And, v, [6; 4])),
        [0, 2, 2, 4]
    );
    assert_eq!(
        words(input, |f, v, _| f.binary(Binary::Or, [6; 4], v)),
        [7, 6, 7, 6]
    );
    assert_eq!(
        words(input, |f, v, _| f.binary(Binary::Xor, v, [6; 4])),
        [7, 4, 5, 2]
    );
    assert_eq!(words(input, |f, v, n| f.select(n, [9; 4], v)), [9; 4]);
    assert_eq!(
        words(input, |f, v, _| f.bit_select([-1, 0, 1, 0], v, [8; 4])),
        [1, 8, 9, 8]
    );
    let indices = [12, 13, 14, 15, 20, 21, 22, 23, 0, 1, 2, 3, 4, 16, 1, 1];
    assert_eq!(
        words(input, |f, v, _| f.shuffle(v, [5, 6, 7, 8], indices)),
        [4, 6, 1, 0x502]
    );
    assert_eq!(words(input, |f, v, _| f.swizzle(v, indices)), [4, 0, 1, 2]);
}

#[test]
fn scalars_go_into_lanes() {
    let input = [1, 2, 3, 4];
    assert_eq!(
        words(input, |f, _, n| f.splat(Lane::Half, n)),
        [0x7_0007; 4]
    );
    assert_eq!(words(input, |f, _, _| f.splat(Lane::Byte, 255)), [-1; 4]);
    assert_eq!(words(input, |f, _, _| f.splat(Lane::Half, -1)), [-1; 4]);
    assert_eq!(
        words(input, |f, _, _| f.splat(Lane::Long, -2)),
        [-2, -1, -2, -1]
    );
    assert_eq!(
        words(input, |f, _, _| f.splat(Lane::Single, 1)),
        [0x3f80_0000; 4]
    );
    assert_eq!(
        words(input, |f, v, n| f.insert(Lane::Byte, v, 5, n)),
        [1, 0x702, 3, 4]
    );
    let mixed = |f: &mut Function, _, n| f.lanes(Lane::Word, &[5.into(), n, (-6).into(), n]);
    assert_eq!(words(input, mixed), [5, 7, -6, 7]);
    let by_long = |f: &mut Function, v, _| {
        f.vector_binary(VectorBinary::Shl, Lane::Word, v, (1i64 << 40) + 33)
    };
    assert_eq!(words(input, by_long), [2, 4, 6, 8]);
    let from_variable = |f: &mut Function, _, _| {
        let variable = f.variable(2f32);
        let two = f.get(variable);
        f.splat(Lane::Single, two)
    };
    assert_eq!(words(input, from_variable), [0x4000_0000; 4]);
    assert_eq!(
        words(input, |_, _, _| Value::from(-1).with_type(Type::Vector)),
        [-1, 0, 0, 0]
    );
}

#[test]
fn constants_keep_every_bit() {
    let payloads = [0x7fa0_0001, 0xffc1_2345, 0x8000_0000, 1].map(f32::from_bits);
    let found = run(Module::new("built"), [0; 4], |f, _, _| {
        f.vector_unary(VectorUnary::Neg, Lane::Single, payloads)
    });
    assert_eq!(
        found.lanes::<[u32; 4]>(),
        [0xffa0_0001, 0x7fc1_2345, 0, 0x8000_0001]
    );
    assert_eq!(
        Value::from([1.5, -2.0]).to_string(),
        "lanes.d d_1.5, d_-2.0"
    );
    assert_eq!(Value::from([255u8; 16]).to_string(), "splat.b -1");
}

#[test]
fn variables_and_constants_cross_blocks() {
    let found = words([1, 2, 3, 4], |f, v, n| {
        let step = f.splat(Lane::Word, 10);
        let (left, sum) = (f.variable(n), f.variable([100; 4]));
        let [body, done] = [(); 2].map(|()| f.block());
        f.enter(body);
        let total = f.get(sum);
        let total = f.vector_binary(VectorBinary::Add, Lane::Word, total, v);
        let total = f.vector_binary(VectorBinary::Sub, Lane::Word, total, step);
        f.set(sum, total);
        let count = f.get(left);
        let count = f.binary(Binary::Sub, count, 1);
        f.set(left, count);
        f.branch(count, body, done);
        f.enter(done);
        let total = f.get(sum);
        f.vector_binary(VectorBinary::Add, Lane::Word, total, step)
    });
    assert_eq!(found, [47, 54, 61, 68]);
}

#[test]
fn data_slots_fields_and_calls() {
    let mut module = Module::new("built");
    let items = [Item::Bytes(b"x"), Item::Constant([10, 20, 30, 40].into())];
    module.data(Linkage::local(), "table", 1, &items);
    let tagged = module.structure(1, &[(Type::Word, 1), (Type::Vector, 2)]);

    let mut f = Function::new("second", Some(Type::Vector));
    let (record, addend) = (f.parameter(tagged), f.parameter(Type::Vector));
    let address = f.binary(Binary::Add, record, 32);
    let field = f.volatile_load(Type::Vector, address);
    let sum = f.vector_binary(VectorBinary::Add, Lane::Word, field, addend);
    f.ret(Some(sum));
    module.function(Linkage::local().inline(false), &f);

    let found = run(module, [1, 2, 3, 4], |f, v, _| {
        let (record, table, callee) = (f.slot(48), f.global("table"), f.global("second"));
        let (from, to) = (
            f.binary(Binary::Add, table, 1),
            f.binary(Binary::Add, record, 32),
        );
        let loaded = f.invariant_load(Type::Vector, from);
        f.volatile_store(loaded, to);
        f.call(Type::Vector, callee, &[record.with_type(tagged), v])
    });
    assert_eq!(found.lanes::<[i32; 4]>(), [11, 22, 33, 44]);
}

/// Returns the IR that the reader makes of some lines, which have a word `%w` and return `%r`.
fn parsed(lines: &str) -> String {
    let text = format!("export function v $f(w %w) {{\n@start\n{lines}\nret %r\n}}");
    let options = Options::new().dump_pass("parse");
    let object = qbers::object(&[Source::new("f.ssa", text)], &options).unwrap();
    object.dumps()[0].text().to_owned()
}

#[test]
fn constant_lanes_are_read_as_a_literal() {
    let splat = parsed("%r =v splat.b 257");
    assert!(
        splat.contains("=v splat.w 16843009\n\tret %lanes"),
        "{splat}"
    );
    let mixed = parsed("%r =v lanes.w 1, %w, 3, 4");
    assert!(mixed.contains("=v lanes.w 1, 0, 3, 4\n"), "{mixed}");
    assert_eq!(mixed.matches("insert.w").count(), 1, "{mixed}");
}

#[test]
fn temporaries_need_not_be_in_ssa_form() {
    let text = "function v $f(w %n) {
        @start
            jmp @first
        @use
            %x =v add.w %x, %later
            %n =w sub %n, 1
            jnz %n, @use, @done
        @first
            %x =v splat.w 1
            %later =v lanes.w 1, 2, 3, 4
            jnz %n, @use, @unset
        @unset
            %maybe =v copy %later
        @done
            %unused =v xor %maybe, %maybe
            ret %x
        }";
    for level in [Level::O0, Level::O1, Level::O2] {
        let options = Options::new().level(level).verify(true);
        let compiled = jit::compile_with(&[Source::new("f.ssa", text)], &options);
        // SAFETY: the function only adds.
        let f = unsafe { compiled.call::<fn(i32) -> Vector>() }.unwrap();
        assert_eq!([f(0), f(3)], [[1; 4].into(), [4, 7, 10, 13].into()]);
    }
}

#[test]
fn the_new_words_are_still_names() {
    let program = |[a, b, c]: [&str; 3]| {
        format!(
            "type :{a} = {{ w }}\nfunction w ${b}(:{a} %{c}) {{\n@{a}\n%{b} =w loadw %{c}\n\
            jmp @{c}\n@{c}\nret %{b}\n}}\nexport data $x = {{ l ${b} }}"
        )
    };
    let plain = crate::object(program(["a", "add.w", "c"]));
    assert!(plain == crate::object(program(["v", "add.w", "lanes"])));
}
