//! Decodes the literals that need more than scanning: floats, strings and quoted names.

use std::borrow::Cow;

/// Returns the bits of a float that is spelt as C's `strtod` reads it, or `None` if it is
/// malformed.
pub(super) fn float(spelling: &[u8], is_double: bool) -> Option<u64> {
    let spelling = str::from_utf8(spelling).ok()?;
    let unsigned = spelling.strip_prefix(['+', '-']).unwrap_or(spelling);
    if unsigned.starts_with(['+', '-']) {
        return None;
    }
    let (width, precision) = if is_double { (64, 53) } else { (32, 24) };
    let magnitude = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => hexadecimal(digits, width, precision)?,
        _ if is_double => unsigned.parse::<f64>().ok()?.to_bits(),
        _ => unsigned.parse::<f32>().ok()?.to_bits().into(),
    };
    Some(magnitude | u64::from(spelling.starts_with('-')) << (width - 1))
}

/// Returns the bits of the float nearest to a hexadecimal spelling such as `1.8p1`, with ties to
/// even. The float has `width` bits, and its significand has `precision`.
fn hexadecimal(spelling: &str, width: i64, precision: i64) -> Option<u64> {
    let (digits, power) = spelling.split_once(['p', 'P']).unwrap_or((spelling, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut exponent = i64::from(power.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut mantissa = 0u128;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u128::from(digit.to_digit(16)?);
        if mantissa >> 64 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // Digits this far down only break ties.
            mantissa |= u128::from(digit != 0);
            exponent += 4;
        }
    }
    let Some(top_bit) = mantissa.checked_ilog2() else {
        return Some(0);
    };
    let bias = (1 << (width - precision - 1)) - 1;
    // `scale` is the result's unbiased exponent, and `spare` counts the bits to round away.
    let scale = (exponent + i64::from(top_bit)).clamp(1 - bias, bias + 1);
    let rounded = match scale - (precision - 1) - exponent {
        _ if scale > bias => 1 << (precision - 1),
        spare @ ..=0 => mantissa << -spare,
        spare @ 1..100 => (mantissa + (1 << (spare - 1)) - 1 + (mantissa >> spare & 1)) >> spare,
        _ => 0,
    };
    // The leading one of a normal number adds the last one to the exponent field.
    Some((((scale + bias - 1) as u64) << (precision - 1)) + rounded as u64)
}

/// Returns how many of a string's first bytes need no decoding.
fn plain_length(spelling: &[u8]) -> usize {
    memchr::memchr2(b'\\', b'\r', spelling).unwrap_or(spelling.len())
}

/// Returns the bytes of a string token, which borrow from it if it has no escape.
pub(super) fn decoded(token: &[u8]) -> Cow<'_, [u8]> {
    let spelling = &token[1..token.len() - 1];
    if plain_length(spelling) == spelling.len() {
        return spelling.into();
    }
    let mut bytes = Vec::new();
    decode_string(token, &mut bytes);
    bytes.into()
}

/// Appends the bytes of a string token, with escapes read as the GNU assembler reads them.
pub(crate) fn decode_string(token: &[u8], out: &mut Vec<u8>) {
    let mut rest = &token[1..token.len() - 1];
    out.reserve(rest.len());
    loop {
        if !matches!(rest, [] | [b'\\' | b'\r', ..]) {
            let plain;
            (plain, rest) = rest.split_at(plain_length(rest));
            out.extend_from_slice(plain);
        }
        let byte;
        (byte, rest) = match rest {
            [] => return,
            [b'\r', b'\n', rest @ ..] => (b'\n', rest),
            [b'\\', b'0'..=b'9', ..] => number(&rest[1..], 3, 10, 8),
            [b'\\', b'x' | b'X', digits @ ..] => number(digits, usize::MAX, 16, 16),
            [b'\\', letter, rest @ ..] => (escape(*letter), rest),
            [byte, rest @ ..] => (*byte, rest),
        };
        out.push(byte);
    }
}

/// Returns the byte that a backslash and this letter stand for.
fn escape(letter: u8) -> u8 {
    match letter {
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        other => other,
    }
}

/// Reads up to `longest` digits of a numeric escape. Returns the low byte of their value in `base`,
/// and the rest of the text. The digits are those of the radix `alphabet`, which differs from
/// `base` because the GNU assembler accepts 8 and 9 in an octal escape.
fn number(text: &[u8], longest: usize, alphabet: u32, base: u8) -> (u8, &[u8]) {
    let digits = text.iter().take(longest);
    let digits = digits.map_while(|&byte| char::from(byte).to_digit(alphabet));
    let mut value = 0u8;
    let mut count = 0;
    for digit in digits {
        value = value.wrapping_mul(base).wrapping_add(digit as u8);
        count += 1;
    }
    (value, &text[count..])
}

/// Returns the symbol's name for a `$name` or `$"name"` token. In quotes, only `\"` and `\\` are
/// escapes, and CR LF stands for LF.
pub(crate) fn decode_global(token: &[u8]) -> Cow<'_, [u8]> {
    let [b'$', b'"', quoted @ .., b'"'] = token else {
        return Cow::Borrowed(&token[1..]);
    };
    let mut name = Vec::with_capacity(quoted.len());
    let mut rest = quoted;
    while let [b'\\', byte @ (b'"' | b'\\'), tail @ ..]
    | [b'\r', byte @ b'\n', tail @ ..]
    | [byte, tail @ ..] = rest
    {
        name.push(*byte);
        rest = tail;
    }
    Cow::Owned(name)
}
