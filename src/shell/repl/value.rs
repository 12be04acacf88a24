//! Results, and how they print.

use qbers::build::Type;
use qbers::jit::{Layout, Shape};

/// Longer arrays are cut short.
const SHOWN: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Value {
    pub shape: Shape,
    /// For an aggregate, the address of a copy that lasts for the session.
    pub bits: u64,
    /// A long that is known to be an address prints in hexadecimal.
    is_address: bool,
}

/// The type of the temporary that holds one.
pub(super) fn held(shape: &Shape) -> Type {
    match *shape {
        Shape::Aggregate(_) | Shape::Scalar(Type::Environment | Type::Long) => Type::Long,
        Shape::Scalar(ty @ (Type::Single | Type::Double)) => ty,
        Shape::Scalar(_) => Type::Word,
    }
}

/// The number that the low bits make as an integer of this type. Words and longs are signed.
pub(super) fn extended(ty: Type, bits: u64) -> i64 {
    match ty {
        Type::SignedByte => (bits as i8).into(),
        Type::UnsignedByte => (bits as u8).into(),
        Type::SignedHalf => (bits as i16).into(),
        Type::UnsignedHalf => (bits as u16).into(),
        Type::Word => (bits as i32).into(),
        _ => bits as i64,
    }
}

impl Value {
    /// A callee need not extend a narrow result, so that is done here.
    pub fn new(shape: Shape, bits: u64, is_address: bool) -> Value {
        let bits = match shape {
            Shape::Scalar(ty) if shape.size() < 4 => extended(ty, bits) as u64,
            _ => bits,
        };
        Value {
            shape,
            bits,
            is_address,
        }
    }

    pub fn show(&self) -> String {
        match &self.shape {
            Shape::Aggregate(layout) => aggregate(layout, self.bits),
            Shape::Scalar(Type::Long) if self.is_address => format!("{:#x}", self.bits),
            Shape::Scalar(ty) => scalar(*ty, self.bits),
        }
    }
}

fn scalar(ty: Type, bits: u64) -> String {
    match ty {
        Type::Single => format!("{:?}", f32::from_bits(bits as u32)),
        Type::Double => format!("{:?}", f64::from_bits(bits)),
        _ => extended(ty, bits).to_string(),
    }
}

fn element(shape: &Shape, address: u64) -> String {
    match shape {
        Shape::Scalar(ty) => {
            let bytes = read(address, shape.size() as u64).into_iter().rev();
            scalar(*ty, bytes.fold(0, |bits, byte| bits << 8 | u64::from(byte)))
        }
        Shape::Aggregate(layout) => aggregate(layout, address),
    }
}

fn array(shape: &Shape, start: u64, count: usize) -> String {
    let elements = (0..count).map(|index| element(shape, start + (index * shape.size()) as u64));
    let mut shown: Vec<_> = elements.take(SHOWN).collect();
    shown.extend((count > SHOWN).then(|| "...".into()));
    format!("[{}]", shown.join(", "))
}

/// `{ 1, [2.5, 3.5], { 4 | 5 } }`, with a bar between the variants of a union.
fn aggregate(layout: &Layout, address: u64) -> String {
    let (mut text, mut end) = (String::from("{"), None);
    for (offset, shape, count) in layout.fields() {
        let start = address + offset as u64;
        text += end.map_or(" ", |end| if offset < end { " | " } else { ", " });
        text += &if count == 1 {
            element(&shape, start)
        } else {
            array(&shape, start, count)
        };
        end = Some(offset + count * shape.size());
    }
    match Shape::Aggregate(layout.clone()).size() {
        size @ 1.. if end.is_none() => array(&Shape::Scalar(Type::UnsignedByte), address, size),
        _ => text + " }",
    }
}

/// Sixteen bytes to a line, as numbers and as text.
pub(super) fn hex_dump(start: u64, count: u64) -> String {
    let line = |(row, bytes): (usize, &[u8])| {
        let letter = |&byte| match byte {
            b' '..=b'~' => char::from(byte),
            _ => '.',
        };
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
        let letters: String = bytes.iter().map(letter).collect();
        format!("{:x}  {digits:<48} {letters}\n", start + 16 * row as u64)
    };
    let bytes = read(start, count);
    bytes.chunks(16).enumerate().map(line).collect()
}

/// The bytes at any address. Call it only under the guard.
fn read(address: u64, count: u64) -> Vec<u8> {
    // SAFETY: a volatile read assumes nothing of the memory, and the guard catches a fault.
    let byte = |offset| unsafe { (address.wrapping_add(offset) as *const u8).read_volatile() };
    (0..count).map(byte).collect()
}
