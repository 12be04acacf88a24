//! Any calls of the builder, however mistaken, print, and give an object or a refusal.

#![no_main]

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use qbers::build::{Binary, Comparison, Overflow, Unary, Update};
use qbers::build::{Block, Convention, Function, Item, Linkage, Module, Type, Value, Variable};
use qbers::build::{Lane, VectorBinary, VectorUnary};
use qbers::{Level, Options, Target};

const NAMES: &[&str] = &[
    "f", "g", "x", "memcpy", "setjmp", "a \"b", ".text", "", "\0",
];
const NUMBERS: &[i64] = &[0, 1, -1, 7, 32, 255, 1 << 31, 1 << 40, i64::MIN];
/// None is both valid and large, which would spend the run on writing zeros.
const SIZES: &[u32] = &[8, 1, 0, 3, 4, 16, 24, 64, 4096, u32::MAX];
const ORDERS: &[Ordering] = &[SeqCst, Relaxed, Acquire, Release, AcqRel];
const BINARY: &[Binary] = {
    use Binary::*;
    &[
        Add, Sub, Mul, Div, URem, And, Shl, Sar, RotateLeft, MulHigh, Min, UMax, CopySign,
    ]
};
const UNARY: &[Unary] = &[
    Unary::LeadingZeros,
    Unary::SwapBytes,
    Unary::Abs,
    Unary::Floor,
];
const RELATIONS: &[Comparison] = {
    use Comparison::*;
    &[Eq, Lt, UGe, Unordered]
};
const LANES: &[Lane] = {
    use Lane::*;
    &[Byte, Half, Word, Long, Single, Double]
};
const VECTOR_BINARY: &[VectorBinary] = {
    use VectorBinary::*;
    &[
        Add, Sub, Mul, Div, Min, Max, UMin, UMax, Shl, Shr, Sar, AddSat, SubSat, UAddSat, USubSat,
        UAverage, MulQ15, Narrow, UNarrow, Dot,
    ]
};
const VECTOR_UNARY: &[VectorUnary] = {
    use VectorUnary::*;
    &[
        Neg, Abs, CountOnes, Sqrt, Floor, Ceil, Trunc, Nearest, WidenLow, WidenHigh, UWidenLow,
        UWidenHigh, AddPairs, UAddPairs, ToFloat, UToFloat, ToInt, ToUInt,
    ]
};
const SCALARS: &[Type] = {
    use Type::*;
    &[
        Long,
        Word,
        Single,
        Double,
        SignedByte,
        UnsignedByte,
        SignedHalf,
        UnsignedHalf,
        Environment,
        Vector,
    ]
};

struct Bytes<'a>(&'a [u8]);

impl Bytes<'_> {
    fn next(&mut self) -> usize {
        self.0.split_off_first().map_or(0, |&byte| byte.into())
    }

    /// Counts from the end, so that a small byte takes something recent.
    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[all.len() - 1 - self.next() % all.len()]
    }

    fn few<T>(&mut self, mut one: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.next() % 12).map(|_| one(self)).collect()
    }

    fn linkage(&mut self) -> Linkage {
        match self.next() % 16 {
            0 => Linkage::local(),
            1 => Linkage::exported().weak().hidden(),
            2 => Linkage::local().thread_local(),
            3 => Linkage::local().common(),
            4 => Linkage::local().inline(self.next() % 2 == 0),
            5 => Linkage::exported().section(self.pick(NAMES), self.pick(&["", "aw", "xT", "?"])),
            _ => Linkage::exported(),
        }
    }
}

/// All that has been made, by any function.
struct Made {
    types: Vec<Type>,
    values: Vec<Value>,
    variables: Vec<Variable>,
    blocks: Vec<Block>,
}

fn effect(f: &mut Function, made: &mut Made, bytes: &mut Bytes, [a, b]: [Value; 2]) {
    let (variable, block) = (bytes.pick(&made.variables), bytes.pick(&made.blocks));
    match bytes.next() % 22 {
        0 => made.variables.push(f.variable(a)),
        1 => f.set(variable, a),
        2 => made.blocks.push(f.block()),
        3 => f.enter(block),
        4 => f.jump(block),
        5 => f.branch(a, block, bytes.pick(&made.blocks)),
        6 => f.switch(
            a,
            block,
            &bytes.few(|it| (it.pick(NUMBERS), it.pick(&made.blocks))),
        ),
        7 if bytes.next() % 2 == 0 => f.ret_all(&bytes.few(|it| it.pick(&made.values))),
        7 => f.ret(Some(a)),
        8 => f.ret(None),
        9 => f.halt_if(a, 7),
        10 => f.mark_cold(),
        11 => f.store(a, b),
        12 => f.atomic_store(bytes.pick(ORDERS), a, b),
        13 => f.fence(bytes.pick(ORDERS)),
        14 => f.blit(a, b, bytes.pick(SIZES)),
        15 => f.va_start(a),
        16 => f.stack_restore(a),
        17 if bytes.next() % 2 == 0 => {
            let results = bytes.few(|it| it.pick(&made.types));
            let arguments = bytes.few(|it| it.pick(&made.values));
            let convention = bytes.pick(&[Convention::C, Convention::Tail]);
            made.values
                .extend(f.call_with(convention, &results, a, &arguments));
        }
        17 => f.call_void(a, &bytes.few(|it| it.pick(&made.values))),
        18 => f.tail_call(a, &bytes.few(|it| it.pick(&made.values))),
        19 => match bytes.next() % 6 {
            0 => f.begin_scope(),
            1 => f.end_scope(),
            2 => f.describe_at(a, bytes.pick(NAMES), bytes.pick(&made.types)),
            3 => {
                let variable = f.variable(a);
                f.describe(variable, bytes.pick(NAMES), bytes.pick(&made.types));
                made.variables.push(variable);
            }
            _ => f.debug_location(bytes.pick(SIZES), bytes.pick(SIZES)),
        },
        20 => f.mark_extern(bytes.pick(NAMES)),
        _ => *f = f.clone(),
    }
}

fn value(f: &mut Function, made: &Made, bytes: &mut Bytes, [a, b]: [Value; 2]) -> Value {
    let (ty, c) = (bytes.pick(&made.types), bytes.pick(&made.values));
    match bytes.next() % 36 {
        0 => f.parameter(ty),
        1 => Value::from(bytes.pick(NUMBERS)).with_type(ty),
        2 => a.with_type(ty),
        3 => f.get(bytes.pick(&made.variables)),
        4 => f.global(bytes.pick(NAMES)),
        5 => f.thread_local(bytes.pick(NAMES)),
        6 => f.binary(bytes.pick(BINARY), a, b),
        7 => f.unary(bytes.pick(UNARY), a),
        8 => f.negate(a),
        9 => f.fma(a, b, c),
        10 => f.compare(bytes.pick(RELATIONS), a, b),
        11 => f.overflows(bytes.pick(&[Overflow::Add, Overflow::UMul]), a, b),
        12 => f.select(a, b, c),
        13 => f.convert(a, ty),
        14 => f.convert_unsigned(a, ty),
        15 => f.saturate(a, ty),
        16 => f.cast(a),
        17 => f.aligned_slot(bytes.pick(SIZES), bytes.pick(SIZES)),
        18 => f.allocate(a),
        19 => f.stack_save(),
        20 => f.load(ty, a),
        21 => f.invariant_load(ty, a),
        22 => f.atomic_load(bytes.pick(ORDERS), ty, a),
        23 => f.atomic_update(SeqCst, bytes.pick(&[Update::Sub, Update::Xor]), a, b),
        24 => f.compare_and_swap(bytes.pick(ORDERS), a, b, c),
        25 => f.va_arg(ty, a),
        26 => f.call(ty, a, &bytes.few(|it| it.pick(&made.values))),
        27 => f.system_call(a, &bytes.few(|it| it.pick(&made.values))),
        28 => bytes.pick(&[1.5.into(), f32::NAN.into(), 1e300.into()]),
        29 => Value::ELLIPSIS,
        _ => vector(f, made, bytes, [a, b, c]),
    }
}

fn vector(f: &mut Function, made: &Made, bytes: &mut Bytes, [a, b, c]: [Value; 3]) -> Value {
    let (lane, index) = (bytes.pick(LANES), bytes.next() as u8 % 17);
    match bytes.next() % 13 {
        0 => std::array::from_fn::<u8, 16, _>(|_| bytes.next() as u8).into(),
        1 => f.vector_binary(bytes.pick(VECTOR_BINARY), lane, a, b),
        2 => f.vector_unary(bytes.pick(VECTOR_UNARY), lane, a),
        3 => f.vector_compare(bytes.pick(RELATIONS), lane, a, b),
        4 => f.vector_fma(lane, a, b, c),
        5 => f.bit_select(a, b, c),
        6 => f.splat(lane, a),
        7 => f.lanes(
            lane,
            &Vec::from_iter((0..index).map(|_| bytes.pick(&made.values))),
        ),
        8 => f.extract(lane, a, index),
        9 => f.insert(lane, a, index, b),
        10 => f.shuffle(a, b, std::array::from_fn(|_| bytes.next() as u8 % 33)),
        11 => f.swizzle(a, b),
        _ => f.signs(lane, a),
    }
}

fn function(made: &mut Made, bytes: &mut Bytes) -> Function {
    let results = bytes.few(|it| it.pick(&made.types));
    let convention = bytes.pick(&[Convention::C, Convention::Tail]);
    let mut f = Function::with_results(bytes.pick(NAMES), convention, &results);
    made.values.push(f.parameter(Type::Long));
    made.variables.push(f.variable(0i64));
    let last = f.block();
    made.blocks.push(last);
    while let step @ 1.. = bytes.next() % 32 {
        let operands = [bytes.pick(&made.values), bytes.pick(&made.values)];
        if step < 12 {
            effect(&mut f, made, bytes, operands);
        } else {
            let value = value(&mut f, made, bytes, operands);
            made.values.push(value);
        }
    }
    f.enter(last);
    let zero = |ty| match ty {
        Type::Vector => [0; 4].into(),
        _ => 0.into(),
    };
    f.ret_all(&Vec::from_iter(results.into_iter().map(zero)));
    f
}

fn define(module: &mut Module, made: &mut Made, bytes: &mut Bytes) {
    let field = |it: &mut Bytes| (it.pick(&made.types), it.pick(SIZES));
    let item = |it: &mut Bytes| match it.next() % 4 {
        0 => Item::Constant(it.pick(&made.values)),
        1 => Item::Bytes(it.pick(NAMES).as_bytes()),
        2 => Item::Zeros(it.pick(SIZES).into()),
        _ => Item::Address(it.pick(NAMES), it.pick(NUMBERS)),
    };
    let size = bytes.pick(SIZES);
    let ty = match bytes.next() % 12 {
        0 => module.structure(size, &bytes.few(field)),
        1 => module.union(size, &[&bytes.few(field), &bytes.few(field)]),
        2 => module.opaque(size, bytes.pick(SIZES)),
        3 => Module::new("other").opaque(8, size),
        4 => return module.data(bytes.linkage(), bytes.pick(NAMES), size, &bytes.few(item)),
        5 => return module.debug_file(bytes.pick(NAMES)),
        _ => return module.function(bytes.linkage(), &function(made, bytes)),
    };
    made.types.push(ty);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut bytes, mut module) = (Bytes(input), Module::new("fuzz"));
    let options = Options::new().threads(1).verify(true);
    let options = options.target(bytes.pick(Target::ALL));
    let mut made = Made {
        types: SCALARS.to_vec(),
        values: vec![1.into()],
        variables: Vec::new(),
        blocks: Vec::new(),
    };
    while !bytes.0.is_empty() {
        define(&mut module, &mut made, &mut bytes);
    }
    let _ = module.to_string();
    for level in [Level::O0, Level::O2] {
        if let Err(error) = qbers::object(&[module.source()], &options.clone().level(level)) {
            assert!(!error.to_string().contains("internal error"), "{error}");
        }
    }
});
