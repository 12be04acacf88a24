//! The instructions on vectors. Each byte has its own [`Kind`], so what the IL leaves open in one
//! lane does not spread to the others.

use std::array;

use super::extensions;
use super::memory::{Byte, UNKNOWN_BYTE, from_bytes, to_bytes};
use super::values::{self, Kind, UNKNOWN, Value, exact, size_of};

pub type Vector = [Byte; 16];

/// An operand or a result.
#[derive(Clone, Copy)]
pub enum Datum {
    Scalar(Value),
    Vector(Vector),
}

impl Datum {
    pub fn exact_vector(bits: u128) -> Datum {
        Datum::Vector(bits.to_le_bytes().map(|byte| (byte, Kind::Exact)))
    }

    pub fn exact_scalar(bits: u64) -> Datum {
        Datum::Scalar(exact(bits))
    }

    /// A temporary that was never assigned holds an unknown scalar, whatever its type.
    pub fn bytes(self) -> Vector {
        match self {
            Datum::Vector(bytes) => bytes,
            Datum::Scalar(_) => [UNKNOWN_BYTE; 16],
        }
    }

    /// Returns what a store of `class` leaves in 16 unknown bytes.
    pub fn stored(self, class: u8) -> Vector {
        let mut bytes = self.bytes();
        if let Datum::Scalar(value) = self {
            bytes[..size_of(class)].copy_from_slice(&to_bytes(value.cut(class))[..size_of(class)]);
        }
        bytes
    }

    fn scalar(self) -> Value {
        match self {
            Datum::Scalar(value) => value,
            Datum::Vector(_) => UNKNOWN,
        }
    }

    fn lanes(self, lane: u8) -> Vec<Value> {
        self.bytes().chunks(size_of(lane)).map(from_bytes).collect()
    }
}

/// Joins values into a vector. Their number gives the size that each is cut to.
fn join(lanes: impl IntoIterator<Item = Value>) -> Datum {
    let lanes = Vec::from_iter(lanes);
    let size = 16 / lanes.len();
    let class = b"bhwl"[size.ilog2() as usize];
    let byte = |at: usize| to_bytes(lanes[at / size].cut(class))[at % size];
    Datum::Vector(array::from_fn(byte))
}

/// Returns whether an instruction with a result of `class` is one for [`compute`].
pub fn handles(op: &str, class: u8) -> bool {
    op.contains('.')
        || class == b'v'
            && matches!(
                op,
                "and" | "or" | "xor" | "bitselect" | "shuffle" | "swizzle"
            )
}

pub fn compute(op: &str, operands: &[Datum]) -> Datum {
    let Some((name, suffix)) = op.split_once('.') else {
        let bytes = Vec::from_iter(operands.iter().take(3).map(|it| it.bytes()));
        return Datum::Vector(array::from_fn(|at| byte_of(op, at, &bytes, operands)));
    };
    let lane = suffix.as_bytes()[0];
    let count = 16 / size_of(lane);
    let scalar = |at: usize| operands[at].scalar();
    let [mut a, b, c] = [0, 1, 2].map(|at| match operands.get(at) {
        Some(vector @ Datum::Vector(_)) => vector.lanes(lane),
        _ => vec![UNKNOWN; count],
    });
    match name {
        "splat" => join(vec![scalar(0); count]),
        "lanes" => join((0..count).map(scalar)),
        "extract" => Datum::Scalar(a[scalar(1).bits as usize]),
        "insert" => {
            // The other lanes keep their bytes, even where those are of several kinds.
            let (mut bytes, size) = (operands[0].bytes(), size_of(lane));
            let start = scalar(1).bits as usize * size;
            bytes[start..start + size].copy_from_slice(&operands[2].stored(lane)[..size]);
            Datum::Vector(bytes)
        }
        "signs" => {
            let bit = |at: usize| Some(u64::from(a[at].signed(lane)? < 0) << at);
            Datum::Scalar(
                (0..count)
                    .map(bit)
                    .sum::<Option<u64>>()
                    .map_or(UNKNOWN, exact),
            )
        }
        "shl" | "shr" | "sar" => join(a.iter().map(|&x| integer(shift(name, lane, x, scalar(1))))),
        "widenlo" | "uwidenlo" => join(a[..count / 2].iter().map(|&x| widen(name, lane, x))),
        "widenhi" | "uwidenhi" => join(a[count / 2..].iter().map(|&x| widen(name, lane, x))),
        "narrow" | "unarrow" => {
            a.extend(b);
            join(a.iter().map(|&x| narrow(name, lane, x)))
        }
        "addpairs" | "uaddpairs" | "dot" => {
            let term = |at: usize| match name {
                "dot" => Some(number(a[at], lane, true)? * number(b[at], lane, true)?),
                _ => number(a[at], lane, name == "addpairs"),
            };
            let sum = |pair: usize| Some(term(2 * pair)? + term(2 * pair + 1)?);
            join((0..count / 2).map(sum).map(integer))
        }
        _ => join((0..count).map(|at| lanewise(name, lane, [a[at], b[at], c[at]]))),
    }
}

/// Computes byte `at` of an instruction that has no suffix.
fn byte_of(op: &str, at: usize, bytes: &[Vector], operands: &[Datum]) -> Byte {
    const ZEROS: Byte = (0, Kind::Exact);
    const ONES: Byte = (0xff, Kind::Exact);
    match (op, bytes[0][at], bytes[1][at]) {
        ("shuffle", ..) => {
            let index = operands[2 + at].scalar().bits as usize;
            bytes[index / 16][index % 16]
        }
        ("swizzle", _, (index, Kind::Exact)) => *bytes[0].get(usize::from(index)).unwrap_or(&ZEROS),
        // A mask passes or hides even a byte that is not exact.
        ("bitselect", ONES, byte) | ("and", ONES, byte) | ("and", byte, ONES) => byte,
        ("bitselect", ZEROS, _) => bytes[2][at],
        ("and", ZEROS, _) | ("and", _, ZEROS) => ZEROS,
        (_, (x, Kind::Exact), (y, Kind::Exact)) => match op {
            "and" => (x & y, Kind::Exact),
            "or" => (x | y, Kind::Exact),
            "xor" => (x ^ y, Kind::Exact),
            _ => match bytes[2][at] {
                (z, Kind::Exact) => (x & y | !x & z, Kind::Exact),
                _ => UNKNOWN_BYTE,
            },
        },
        _ => UNKNOWN_BYTE,
    }
}

fn number(value: Value, lane: u8, is_signed: bool) -> Option<i128> {
    match is_signed {
        true => value.signed(lane).map(i128::from),
        false => value.unsigned(lane).map(i128::from),
    }
}

fn integer(number: Option<i128>) -> Value {
    number.map_or(UNKNOWN, |it| exact(it as u64))
}

fn clamp(number: i128, size: usize, is_signed: bool) -> i128 {
    let values = 1 << (8 * size);
    let least = if is_signed { -values / 2 } else { 0 };
    number.clamp(least, least + values - 1)
}

/// Runs a scalar instruction, which is one that cannot fail.
fn as_scalar(op: &str, class: u8, [a, b, c]: [Value; 3]) -> Value {
    match extensions::compute(op, class, [a, b, c]) {
        Some(result) => result.unwrap_or(UNKNOWN),
        None => values::compute(op, class, a, b).unwrap(),
    }
}

fn shift(name: &str, lane: u8, x: Value, count: Value) -> Option<i128> {
    let count = count.unsigned(b'w')? % (8 * size_of(lane) as u64);
    let x = number(x, lane, name == "sar")?;
    Some(if name == "shl" {
        x << count
    } else {
        x >> count
    })
}

fn widen(name: &str, lane: u8, x: Value) -> Value {
    match lane {
        b's' => as_scalar("exts", b'd', [x; 3]),
        _ => integer(number(x, lane, !name.starts_with('u'))),
    }
}

fn narrow(name: &str, lane: u8, x: Value) -> Value {
    let clamped = |it| clamp(it, size_of(lane) / 2, name == "narrow");
    match lane {
        b'd' => as_scalar("truncd", b's', [x; 3]),
        _ => integer(number(x, lane, true).map(clamped)),
    }
}

fn lanewise(name: &str, lane: u8, operands @ [a, b, _]: [Value; 3]) -> Value {
    let (conversion, class) = match (name, lane) {
        ("tofloat", b'w') => ("swtof", b's'),
        ("tofloat", _) => ("sltof", b'd'),
        ("utofloat", b'w') => ("uwtof", b's'),
        ("utofloat", _) => ("ultof", b'd'),
        ("toint", b's') => ("stosisat", b'w'),
        ("toint", _) => ("dtosisat", b'l'),
        ("touint", b's') => ("stouisat", b'w'),
        ("touint", _) => ("dtouisat", b'l'),
        _ if name != "ceil" && name.starts_with('c') => {
            let holds = values::compare(&name.as_bytes()[1..], lane, a, b);
            return integer(holds.map(|it| -i128::from(it)));
        }
        (_, b's' | b'd') => return as_scalar(name, lane, operands),
        _ => return integer(on_integers(name, lane, a, b)),
    };
    as_scalar(conversion, class, operands)
}

fn on_integers(name: &str, lane: u8, a: Value, b: Value) -> Option<i128> {
    let is_signed = !name.starts_with('u') && name != "popcnt";
    let (x, y) = (number(a, lane, is_signed)?, number(b, lane, is_signed));
    let clamped = |it| clamp(it, size_of(lane), is_signed);
    Some(match name {
        "neg" => -x,
        "abs" => x.abs(),
        "popcnt" => x.count_ones().into(),
        "add" => x + y?,
        "sub" => x - y?,
        "mul" => x * y?,
        "min" | "umin" => x.min(y?),
        "max" | "umax" => x.max(y?),
        "addsat" | "uaddsat" => clamped(x + y?),
        "subsat" | "usubsat" => clamped(x - y?),
        "uavg" => (x + y? + 1) / 2,
        "mulq15" => clamped((x * y? + 0x4000) >> 15),
        _ => panic!("the oracle does not know `{name}`"),
    })
}
