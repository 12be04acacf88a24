//! The arithmetic that QBE lacks, by Rust's own operations.

use super::values::{Value, computed, exact, size_of};

/// `None` for any other instruction, and `Some(None)` if the result could be anything.
pub fn compute(op: &str, class: u8, [a, b, c]: [Value; 3]) -> Option<Option<Value>> {
    let is_float = matches!(class, b's' | b'd');
    Some(match op {
        "select" => a
            .unsigned(b'w')
            .map(|condition| if condition != 0 { b } else { c }),
        "abs" | "min" | "max" | "sqrt" | "floor" | "ceil" | "trunc" | "nearest" | "copysign"
        | "fma"
            if is_float =>
        {
            on_floats(op, class, a, b, c)
        }
        "abs" | "min" | "max" | "umin" | "umax" | "clz" | "ctz" | "popcnt" | "bswap" | "rotl"
        | "rotr" | "mulh" | "umulh" => on_integers(op, class, a, b).map(exact),
        "stosisat" | "stouisat" | "dtosisat" | "dtouisat" => a.float(op.as_bytes()[0]).map(|x| {
            exact(match (&op[3..4], class) {
                ("s", b'w') => x as i32 as u64,
                ("s", _) => x as i64 as u64,
                (_, b'w') => (x as u32).into(),
                _ => x as u64,
            })
        }),
        _ if matches!(op.get(1..5)?, "addo" | "subo" | "mulo") => {
            overflows(op, a, b).map(|it| exact(it.into()))
        }
        _ => return None,
    })
}

fn overflows(op: &str, a: Value, b: Value) -> Option<bool> {
    let class = op.as_bytes()[5];
    let (x, y) = (a.unsigned(class)?, b.unsigned(class)?);
    macro_rules! checked {
        ($ty:ty) => {
            match &op[1..4] {
                "add" => (x as $ty).checked_add(y as $ty),
                "sub" => (x as $ty).checked_sub(y as $ty),
                _ => (x as $ty).checked_mul(y as $ty),
            }
            .is_none()
        };
    }
    Some(match (op.starts_with('s'), class) {
        (true, b'w') => checked!(i32),
        (true, _) => checked!(i64),
        (false, b'w') => checked!(u32),
        (false, _) => checked!(u64),
    })
}

fn on_integers(op: &str, class: u8, a: Value, b: Value) -> Option<u64> {
    let (x, signed, size) = (
        a.unsigned(class)?,
        a.signed(class)?,
        8 * size_of(class) as u32,
    );
    macro_rules! at_width {
        ($($method:tt)*) => {
            if size == 32 { u64::from((x as u32).$($method)*) } else { x.$($method)* as u64 }
        };
    }
    Some(match op {
        "abs" => signed.unsigned_abs(),
        "clz" => at_width!(leading_zeros()),
        "ctz" => at_width!(trailing_zeros()),
        "popcnt" => at_width!(count_ones()),
        "bswap" => at_width!(swap_bytes()),
        "rotl" => at_width!(rotate_left(b.unsigned(b'w')? as u32)),
        "rotr" => at_width!(rotate_right(b.unsigned(b'w')? as u32)),
        "min" => signed.min(b.signed(class)?) as u64,
        "max" => signed.max(b.signed(class)?) as u64,
        "umin" => x.min(b.unsigned(class)?),
        "umax" => x.max(b.unsigned(class)?),
        "mulh" => ((i128::from(signed) * i128::from(b.signed(class)?)) >> size) as u64,
        _ => ((u128::from(x) * u128::from(b.unsigned(class)?)) >> size) as u64,
    })
}

fn on_floats(op: &str, class: u8, a: Value, b: Value, c: Value) -> Option<Value> {
    let x = a.float(class)?;
    let number = match op {
        "abs" => return a.with_sign(class, |_| 0),
        "copysign" => {
            let sign = b.unsigned(class)?;
            return a.with_sign(class, |_| sign);
        }
        "sqrt" => x.sqrt(),
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "trunc" => x.trunc(),
        "nearest" => x.round_ties_even(),
        "fma" if class == b's' => (x as f32)
            .mul_add(b.float(class)? as f32, c.float(class)? as f32)
            .into(),
        "fma" => x.mul_add(b.float(class)?, c.float(class)?),
        _ if b.float(class)?.is_nan() || x.is_nan() => f64::NAN,
        "min" => std::cmp::min_by(x, b.float(class)?, f64::total_cmp),
        _ => std::cmp::max_by(x, b.float(class)?, f64::total_cmp),
    };
    Some(computed(class, number, class, &[a, b, c]))
}
