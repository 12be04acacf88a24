//! How vectors print, and how they are typed, as in `<1, 2, 3, 4>`.
//!
//! A vector's type does not say what its lanes are. So each value carries a [`View`], which is
//! guessed from the text of the instruction that made it. A wrong guess changes only how the
//! value prints.

use std::collections::BTreeMap;

use super::error::Error;
use super::tokens::{Kind, Token, bare_float, integer, tokens};

/// The bytes of a vector, with lane 0 first.
pub(super) type Bytes = [u8; 16];

/// A way to read a vector as lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct View {
    /// The size of a lane in bytes.
    size: usize,
    form: Form,
}

/// How a lane prints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Signed,
    Unsigned,
    Hexadecimal,
    Float,
}

impl View {
    /// The view of a vector whose lanes nothing has told.
    pub const UNKNOWN: View = View {
        size: 4,
        form: Form::Hexadecimal,
    };

    /// Returns the view that a suffix names: an instruction's, such as `w`, or that of an integer
    /// after `u` for unsigned or `x` for hexadecimal.
    pub fn named(suffix: &str) -> Option<View> {
        let (form, letter) = match suffix.as_bytes() {
            [letter @ (b's' | b'd')] => (Form::Float, letter),
            [letter] => (Form::Signed, letter),
            [b'u', letter] => (Form::Unsigned, letter),
            [b'x', letter] => (Form::Hexadecimal, letter),
            _ => return None,
        };
        let size = match (letter, form) {
            (b'b', _) => 1,
            (b'h', _) => 2,
            (b'w', _) | (b's', Form::Float) => 4,
            (b'l', _) | (b'd', Form::Float) => 8,
            _ => return None,
        };
        Some(View { size, form })
    }

    /// Returns the name of an instruction without its suffix, and the view that the suffix names.
    fn of_name(word: Token) -> Option<(String, View)> {
        let text = word.as_str();
        let (name, suffix) = text.split_once('.').filter(|_| word.kind == Kind::Word)?;
        Some((name.into(), View::named(suffix)?))
    }

    /// Returns whether a number is too large for a signed lane.
    fn needs_top_bit(self, token: Token) -> bool {
        let text = token.as_str();
        !text.starts_with('-') && integer(&text).is_some_and(|it| it >> (8 * self.size - 1) != 0)
    }

    pub fn show(self, bytes: &[u8]) -> String {
        let spare = 64 - 8 * self.size;
        let lane = |bytes: &[u8]| {
            let bits = bytes.iter().rfold(0, |bits, &it| bits << 8 | u64::from(it));
            match self.form {
                Form::Signed => ((bits << spare).cast_signed() >> spare).to_string(),
                Form::Unsigned => bits.to_string(),
                Form::Hexadecimal => format!("0x{bits:0digits$x}", digits = 2 * self.size),
                Form::Float if self.size == 4 => format!("{:?}", f32::from_bits(bits as u32)),
                Form::Float => format!("{:?}", f64::from_bits(bits)),
            }
        };
        let lanes = Vec::from_iter(bytes.chunks(self.size).map(lane));
        format!("<{}>", lanes.join(", "))
    }

    /// Returns the bits of one lane of a literal.
    fn parse(self, token: Token) -> Result<u64, Error> {
        let text = token.as_str();
        let spare = 64 - 8 * self.size;
        let bits = if self.form != Form::Float {
            let fits = |&bits: &u64| match text.starts_with('-') {
                true => (bits << spare).cast_signed() >> spare == bits.cast_signed(),
                false => bits << spare >> spare == bits,
            };
            integer(&text).filter(fits)
        } else if self.size == 4 {
            let number = bare_float(&text).parse::<f32>().ok();
            let fits = |it: &f32| !it.is_infinite() || text.contains("inf");
            number.filter(fits).map(|it| it.to_bits().into())
        } else {
            let number = bare_float(&text).parse::<f64>().ok();
            let fits = |it: &f64| !it.is_infinite() || text.contains("inf");
            number.filter(fits).map(f64::to_bits)
        };
        let kind = if self.form == Form::Float {
            "float"
        } else {
            "integer"
        };
        let width = 8 * self.size;
        bits.ok_or_else(|| Error::new(format!("`{text}` does not fit in a {width}-bit {kind}")))
    }
}

/// Parses the tokens between the `<` and the `>` of a literal. Their count gives the size of a
/// lane. The lanes are floats if any is written as one, or if the suffix of an instruction in
/// `entry` says so and none is hexadecimal.
pub(super) fn literal(inside: &[Token], entry: &[Token]) -> Result<(Bytes, View), Error> {
    let mut lanes = Vec::new();
    for lane in inside.split(|it| it.is(",")) {
        match lane {
            &[number] if matches!(number.kind, Kind::Number | Kind::Word) => lanes.push(number),
            _ => {
                return Err(Error::new(
                    "a vector is a list of numbers, as in `<1, 2, 3, 4>`",
                ));
            }
        }
    }
    let count = lanes.len();
    if !matches!(count, 2 | 4 | 8 | 16) {
        return Err(Error::new(format!(
            "a vector has 2, 4, 8 or 16 lanes, not {count}"
        )));
    }
    let size = size_of::<Bytes>() / count;
    let with = |form| View { size, form };
    let wanted = entry.iter().find_map(|&it| View::of_name(it));
    let has = |test: &dyn Fn(Token) -> bool| lanes.iter().any(|&it| test(it));
    let is_integer = |it: Token| it.text.iter().all(|it| matches!(it, b'0'..=b'9' | b'-'));
    let view = if has(&|it| it.text.starts_with(b"0x")) {
        with(Form::Hexadecimal)
    } else if size >= 4 && has(&|it| !is_integer(it))
        || wanted.is_some_and(|it| it.1 == with(Form::Float))
    {
        with(Form::Float)
    } else if has(&|it| with(Form::Signed).needs_top_bit(it)) {
        with(Form::Unsigned)
    } else {
        with(Form::Signed)
    };
    let mut bytes = Bytes::default();
    for (lane, token) in bytes.chunks_mut(size).zip(lanes) {
        lane.copy_from_slice(&view.parse(token)?.to_le_bytes()[..size]);
    }
    Ok((bytes, view))
}

/// Returns the view for the result of an instruction, given the tokens after its `=v`. `known`
/// returns the view of an operand. An instruction with no suffix passes on that of an operand.
pub(super) fn of_instruction(
    instruction: &[Token],
    known: impl Fn(Token) -> Option<View>,
) -> Option<View> {
    let (&word, operands) = instruction.split_first()?;
    let Some((name, view)) = View::of_name(word) else {
        // The first operand of `bitselect` is a mask, and says nothing of what it chooses.
        let operands = operands.iter().skip(word.is("bitselect").into());
        return operands
            .filter(|_| !word.is("call"))
            .find_map(|&it| known(it));
    };
    let size = match &name[..] {
        "widenlo" | "widenhi" | "uwidenlo" | "uwidenhi" | "addpairs" | "uaddpairs" | "dot" => {
            (2 * view.size).min(8)
        }
        "narrow" | "unarrow" => view.size.div_ceil(2),
        _ => view.size,
    };
    let form = match &name[..] {
        "tofloat" | "utofloat" => Form::Float,
        "toint" => Form::Signed,
        "touint" | "shr" => Form::Unsigned,
        _ if name.starts_with('u') => Form::Unsigned,
        // A comparison gives masks, whatever it compares.
        _ if name.starts_with('c') && name != "ceil" => Form::Signed,
        // These work alike on signed and unsigned lanes, so the operands decide.
        "add" | "sub" | "mul" | "shl" | "insert" | "splat" | "lanes"
            if view.form != Form::Float =>
        {
            let is_alike = |it: &View| it.size == size && it.form != Form::Float;
            match operands.iter().find_map(|&it| known(it)).filter(is_alike) {
                Some(operand) => operand.form,
                None if operands.iter().any(|&it| view.needs_top_bit(it)) => Form::Unsigned,
                None => Form::Signed,
            }
        }
        _ => view.form,
    };
    Some(View { size, form })
}

/// Returns the view for the result of a function, from its text and the views of its arguments. It
/// follows the lines in order, whatever the jumps, up to the first `ret` that has a view.
pub(super) fn of_function(
    text: &[u8],
    arguments: impl Iterator<Item = Option<View>>,
) -> Option<View> {
    let header = tokens(text).take_while(|it| it.kind != Kind::Label);
    let params = header.filter(|it| it.kind == Kind::Temporary);
    let mut views = BTreeMap::from_iter(params.map(|it| it.text).zip(arguments));
    for line in text.split(|it| matches!(it, b'\n' | b'\r')) {
        let known = |token: Token| *views.get(token.text)?;
        match &Vec::from_iter(tokens(line))[..] {
            [name, equals, ty, instruction @ ..] if equals.is("=") && ty.is("v") => {
                let view = of_instruction(instruction, known);
                views.insert(name.text, view);
            }
            &[ret, result] if ret.is("ret") && known(result).is_some() => return known(result),
            _ => {}
        }
    }
    None
}
