//! Results, and how they print.

use crate::front::check::{MemberKind, Types};
use crate::image::Width;
use crate::ir::{AbiType, AggregateId, Ty};

/// Longer arrays are cut short.
const SHOWN: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Value {
    pub ty: AbiType,
    /// For an aggregate, the address of a copy that lasts for the session.
    pub bits: u64,
    /// A long that is known to be an address prints in hexadecimal.
    is_address: bool,
}

impl Value {
    /// A callee need not extend a narrow result, so that is done here.
    pub fn new(ty: AbiType, bits: u64, is_address: bool) -> Value {
        let bits = match ty {
            AbiType::SubWord(op) if let Some((width, signed)) = op.extension() => {
                width.extend(bits, signed)
            }
            _ => bits,
        };
        Value {
            ty,
            bits,
            is_address,
        }
    }

    pub fn show(self, types: &Types) -> String {
        match self.ty {
            AbiType::Aggregate(id) => aggregate(types, id, self.bits),
            AbiType::Base(Ty::Long) if self.is_address => format!("{:#x}", self.bits),
            other => scalar(other.ty().width(), other.ty().is_float(), self.bits),
        }
    }
}

fn scalar(width: Width, is_float: bool, bits: u64) -> String {
    match (width, is_float) {
        (Width::Word, true) => format!("{:?}", f32::from_bits(bits as u32)),
        (_, true) => format!("{:?}", f64::from_bits(bits)),
        (Width::Byte | Width::Half, _) => bits.to_string(),
        _ => width.signed(bits).to_string(),
    }
}

/// `{ 1, [2.5, 3.5], { 4 | 5 } }`, with a bar between the variants of a union.
fn aggregate(types: &Types, id: AggregateId, address: u64) -> String {
    let size = |kind| match kind {
        MemberKind::Scalar(width, _) => u64::from(Width::bytes(width)),
        MemberKind::Aggregate(id) => types.aggregates[id].size.into(),
    };
    let element = |kind, address| match kind {
        MemberKind::Scalar(width, is_float) => {
            let bytes = read(address, size(kind)).into_iter().rev();
            let bits = bytes.fold(0, |bits, byte| bits << 8 | u64::from(byte));
            scalar(width, is_float, bits)
        }
        MemberKind::Aggregate(id) => aggregate(types, id, address),
    };
    let array = |kind, start: u64, count: u64| {
        let elements = (0..count).map(|index| element(kind, start + index * size(kind)));
        let mut shown: Vec<_> = elements.take(SHOWN).collect();
        shown.extend((count > SHOWN as u64).then(|| "...".into()));
        format!("[{}]", shown.join(", "))
    };
    let (mut text, mut end) = (String::from("{"), None);
    for member in &types.members[id] {
        let (start, count) = (address + u64::from(member.offset), u64::from(member.count));
        text += end.map_or(" ", |end| if start < end { " | " } else { ", " });
        text += &if count == 1 {
            element(member.kind, start)
        } else {
            array(member.kind, start, count)
        };
        end = Some(start + count * size(member.kind));
    }
    let bytes = size(MemberKind::Aggregate(id));
    if end.is_none() && bytes > 0 {
        return array(MemberKind::Scalar(Width::Byte, false), address, bytes);
    }
    text + " }"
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
