//! Values, and the instructions that only compute them.

use std::cmp::Ordering;

use super::Outcome;

/// How much of a value, or of a byte of memory, the IL pins down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Exact,
    /// The bits are an offset from this region of memory.
    Address(u32),
    /// A quiet NaN with no payload, whose sign is the machine's choice.
    CanonicalNan,
    /// A quiet NaN whose sign and payload are the machine's choice.
    QuietNan,
    /// The bits are the number of a vector that the machine keeps. No byte is of this kind.
    Vector,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub bits: u64,
    pub kind: Kind,
}

pub const UNKNOWN: Value = Value {
    bits: 0,
    kind: Kind::Unknown,
};

pub fn exact(bits: u64) -> Value {
    let kind = Kind::Exact;
    Value { bits, kind }
}

fn sign_bit(class: u8) -> u64 {
    1 << (8 * size_of(class) - 1)
}

pub fn size_of(class: u8) -> usize {
    match class {
        b'b' => 1,
        b'h' => 2,
        b'w' | b's' => 4,
        _ => 8,
    }
}

/// The result of float arithmetic on `operands`, which are floats of the class `from`. A NaN has no
/// payload unless one of them has.
pub fn computed(class: u8, number: f64, from: u8, operands: &[Value]) -> Value {
    let mut result = float(class, number);
    if number.is_nan() && operands.iter().any(|it| it.may_have_payload(from)) {
        result.kind = Kind::QuietNan;
    }
    result
}

/// A number, which is rounded here if it is a single.
pub fn float(class: u8, number: f64) -> Value {
    let kind = if number.is_nan() {
        Kind::CanonicalNan
    } else {
        Kind::Exact
    };
    let number = if number.is_nan() { f64::NAN } else { number };
    let bits = match class {
        b's' => (number as f32).to_bits().into(),
        _ => number.to_bits(),
    };
    Value { bits, kind }
}

impl Value {
    pub fn plus(self, offset: u64) -> Value {
        let bits = self.bits.wrapping_add(offset);
        Value { bits, ..self }
    }

    /// Cut to the size of `class`. Part of an address could be anything.
    pub fn cut(self, class: u8) -> Value {
        match (size_of(class), self.kind) {
            (8, _) => self,
            (_, Kind::Address(_)) => UNKNOWN,
            (size, kind) => {
                let bits = self.bits & ((1 << (8 * size)) - 1);
                Value { bits, kind }
            }
        }
    }

    pub fn unsigned(self, class: u8) -> Option<u64> {
        (self.kind == Kind::Exact).then_some(self.cut(class).bits)
    }

    pub fn signed(self, class: u8) -> Option<i64> {
        let unused = 64 - 8 * size_of(class);
        Some(((self.unsigned(class)? << unused) as i64) >> unused)
    }

    pub fn float(self, class: u8) -> Option<f64> {
        let number = match class {
            b's' => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits),
        };
        let is_nan = matches!(self.kind, Kind::CanonicalNan | Kind::QuietNan) && number.is_nan();
        (self.kind == Kind::Exact || is_nan).then_some(number)
    }

    pub fn may_have_payload(self, class: u8) -> bool {
        let magnitude = self.cut(class).bits & (sign_bit(class) - 1);
        self.float(class).is_some_and(f64::is_nan)
            && (self.kind == Kind::QuietNan || magnitude != float(class, f64::NAN).bits)
    }

    /// The same float with another sign. No other bit changes, even in a signalling NaN.
    pub fn with_sign(self, class: u8, change: impl Fn(u64) -> u64) -> Option<Value> {
        self.float(class)?;
        let sign = sign_bit(class);
        Some(match self.kind {
            Kind::Exact => exact(self.bits & !sign | change(self.bits) & sign),
            _ => self,
        })
    }

    /// Extended as `sb`, `uh` and the like say.
    pub fn extended(self, how: &[u8]) -> Value {
        let bits = match how[0] {
            b's' => self.signed(how[1]).map(|number| number as u64),
            _ => self.unsigned(how[1]),
        };
        bits.map_or(UNKNOWN, exact)
    }
}

/// An instruction with a result of `class`, which the caller cuts to size.
pub fn compute(op: &str, class: u8, a: Value, b: Value) -> Outcome<Value> {
    let is_float = matches!(class, b's' | b'd');
    let result = match op.as_bytes() {
        b"copy" | b"cast" => Some(a),
        [b'c', relation @ .., class] => compare(relation, *class, a, b).map(|it| exact(it.into())),
        [b'e', b'x', b't', how @ ..] if how.len() == 2 => Some(a.extended(how)),
        b"exts" => a
            .float(b's')
            .map(|number| computed(class, number, b's', &[a])),
        b"truncd" => a
            .float(b'd')
            .map(|number| computed(class, number, b'd', &[a])),
        [from, b't', b'o', sign, b'i'] => {
            a.float(*from).and_then(|it| to_integer(it, *sign, class))
        }
        [sign, from, b't', b'o', b'f'] => to_float(a, *sign, *from, class),
        _ if is_float => float_arithmetic(op, class, a, b),
        b"div" | b"rem" | b"udiv" | b"urem" => {
            Some(divide(op, class, a, b).ok_or("a bad division")?)
        }
        _ => address_arithmetic(op, a, b).or_else(|| arithmetic(op, class, a, b).map(exact)),
    };
    Ok(result.unwrap_or(UNKNOWN))
}

fn arithmetic(op: &str, class: u8, a: Value, b: Value) -> Option<u64> {
    let x = a.unsigned(class)?;
    if op == "neg" {
        return Some(x.wrapping_neg());
    }
    let y = b.unsigned(class)?;
    let count = y % (8 * size_of(class) as u64);
    Some(match op {
        "add" => x.wrapping_add(y),
        "sub" => x.wrapping_sub(y),
        "mul" => x.wrapping_mul(y),
        "and" => x & y,
        "or" => x | y,
        "xor" => x ^ y,
        "shl" => x << count,
        "shr" => x >> count,
        "sar" => (a.signed(class)? >> count) as u64,
        _ => panic!("the oracle does not know `{op}`"),
    })
}

fn address_arithmetic(op: &str, a: Value, b: Value) -> Option<Value> {
    match (op, a.kind, b.kind) {
        ("add", Kind::Address(_), Kind::Exact) => Some(a.plus(b.bits)),
        ("add", Kind::Exact, Kind::Address(_)) => Some(b.plus(a.bits)),
        ("sub", Kind::Address(_), Kind::Exact) => Some(a.plus(b.bits.wrapping_neg())),
        ("sub", Kind::Address(_), _) if a.kind == b.kind => {
            Some(exact(a.bits.wrapping_sub(b.bits)))
        }
        _ => None,
    }
}

fn divide(op: &str, class: u8, a: Value, b: Value) -> Option<Value> {
    let (x, y) = (a.signed(class)?, b.signed(class)?);
    let overflows = y == -1 && x == i64::MIN >> (64 - 8 * size_of(class));
    Some(exact(match op {
        "udiv" => a.unsigned(class)?.checked_div(b.unsigned(class)?)?,
        "urem" => a.unsigned(class)?.checked_rem(b.unsigned(class)?)?,
        _ if overflows => return None,
        "div" => x.checked_div(y)? as u64,
        _ => x.checked_rem(y)? as u64,
    }))
}

/// Doubles are precise enough that rounding these results twice gives the right single.
fn float_arithmetic(op: &str, class: u8, a: Value, b: Value) -> Option<Value> {
    let x = a.float(class)?;
    let number = match op {
        "neg" => return a.with_sign(class, |bits| !bits),
        "add" => x + b.float(class)?,
        "sub" => x - b.float(class)?,
        "mul" => x * b.float(class)?,
        "div" => x / b.float(class)?,
        _ => panic!("the oracle does not know `{op}`"),
    };
    Some(computed(class, number, class, &[a, b]))
}

fn to_integer(number: f64, sign: u8, class: u8) -> Option<Value> {
    let values = 1_i128 << (8 * size_of(class));
    let least = if sign == b's' { -values / 2 } else { 0 };
    let whole = number as i128;
    (!number.is_nan() && (least..least + values).contains(&whole)).then_some(exact(whole as u64))
}

fn to_float(a: Value, sign: u8, from: u8, class: u8) -> Option<Value> {
    let whole: i128 = match sign {
        b's' => a.signed(from)?.into(),
        _ => a.unsigned(from)?.into(),
    };
    let number = if class == b's' {
        (whole as f32).into()
    } else {
        whole as f64
    };
    Some(float(class, number))
}

pub fn compare(relation: &[u8], class: u8, a: Value, b: Value) -> Option<bool> {
    let order = match (class, a.kind, b.kind) {
        (b's' | b'd', ..) => a.float(class)?.partial_cmp(&b.float(class)?),
        (b'l', Kind::Address(x), Kind::Address(y)) if x == y => {
            Some((a.bits as i64).cmp(&(b.bits as i64)))
        }
        (b'l', Kind::Address(_), _) if b == exact(0) => Some(Ordering::Greater),
        _ if relation[0] == b's' => Some(a.signed(class)?.cmp(&b.signed(class)?)),
        _ => Some(a.unsigned(class)?.cmp(&b.unsigned(class)?)),
    };
    Some(match relation {
        b"o" => order.is_some(),
        b"uo" => order.is_none(),
        b"eq" => order == Some(Ordering::Equal),
        b"ne" => order != Some(Ordering::Equal),
        [.., b'l', b't'] => order.is_some_and(Ordering::is_lt),
        [.., b'l', b'e'] => order.is_some_and(Ordering::is_le),
        [.., b'g', b't'] => order.is_some_and(Ordering::is_gt),
        _ => order.is_some_and(Ordering::is_ge),
    })
}
