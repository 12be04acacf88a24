//! Memory as separate regions, so that any access outside a live one is noticed.

use super::Outcome;
use super::values::{Kind, UNKNOWN, Value, exact, size_of};

pub type Byte = (u8, Kind);

pub const UNKNOWN_BYTE: Byte = (0, Kind::Unknown);

/// What a byte must hold: the bits under the mask are these, and the others may be anything.
#[derive(Clone, Copy)]
pub struct KnownBits {
    pub bits: u8,
    pub mask: u8,
}

impl KnownBits {
    pub fn of((bits, kind): Byte) -> KnownBits {
        // A computed NaN is held with just the bits that must be set. Only its top byte is 0x7f.
        let mask = match kind {
            Kind::CanonicalNan if bits == 0x7f => 0x7f,
            Kind::Exact | Kind::CanonicalNan => 0xff,
            Kind::QuietNan => bits,
            Kind::Address(_) | Kind::Vector | Kind::Unknown => 0,
        };
        KnownBits { bits, mask }
    }
}

pub fn to_bytes(value: Value) -> [Byte; 8] {
    value.bits.to_le_bytes().map(|byte| (byte, value.kind))
}

/// Joins up to eight bytes. The result is unknown unless they are all of one kind.
pub fn from_bytes(bytes: &[Byte]) -> Value {
    let kind = bytes[0].1;
    let is_part_of_address = matches!(kind, Kind::Address(_)) && bytes.len() < 8;
    if is_part_of_address || bytes.iter().any(|byte| byte.1 != kind) {
        return UNKNOWN;
    }
    let bits = bytes
        .iter()
        .rev()
        .fold(0, |bits, byte| bits << 8 | u64::from(byte.0));
    Value { bits, kind }
}

#[derive(Default)]
pub struct Memory {
    /// The bytes and alignment of each region. A freed one has no bytes.
    regions: Vec<(Vec<Byte>, u64)>,
}

impl Memory {
    pub fn add(&mut self, bytes: Vec<Byte>, align: u64) -> Value {
        let kind = Kind::Address(self.regions.len() as u32);
        self.regions.push((bytes, align));
        Value { bits: 0, kind }
    }

    /// A region with eight bytes for each value.
    pub fn add_longs(&mut self, values: &[Value]) -> Value {
        self.add(values.iter().copied().flat_map(to_bytes).collect(), 8)
    }

    pub fn mark(&self) -> usize {
        self.regions.len()
    }

    pub fn free(&mut self, marks: std::ops::Range<usize>) {
        for (bytes, _) in &mut self.regions[marks] {
            *bytes = Vec::new();
        }
    }

    /// The bits of an address under a mask, if its region's alignment settles them.
    pub fn low_bits(&self, address: Value, mask: Value) -> Option<Value> {
        let Kind::Address(region) = address.kind else {
            return None;
        };
        let mask = mask.unsigned(b'l')?;
        (mask < self.regions[region as usize].1).then_some(exact(address.bits & mask))
    }

    pub fn span(&mut self, address: Value, size: usize) -> Outcome<&mut [Byte]> {
        let Kind::Address(region) = address.kind else {
            return Err("an access through what is no address");
        };
        let bytes = &mut self.regions[region as usize].0;
        let rest = bytes.get_mut(address.bits as usize..);
        rest.and_then(|rest| rest.get_mut(..size))
            .ok_or("an access out of bounds")
    }

    pub fn load(&mut self, class: u8, address: Value) -> Outcome<Value> {
        Ok(from_bytes(self.span(address, size_of(class))?))
    }

    pub fn store(&mut self, class: u8, value: Value, address: Value) -> Outcome<()> {
        let bytes = to_bytes(value.cut(class));
        let size = size_of(class);
        self.span(address, size)?.copy_from_slice(&bytes[..size]);
        Ok(())
    }

    /// Unless the spans may overlap, they must be the same or apart.
    pub fn copy(&mut self, from: Value, to: Value, size: usize, may_overlap: bool) -> Outcome<()> {
        let distance = from.bits.abs_diff(to.bits);
        if !may_overlap && from.kind == to.kind && (1..size as u64).contains(&distance) {
            return Err("an overlapping copy");
        }
        let bytes = self.span(from, size)?.to_vec();
        self.span(to, size)?.copy_from_slice(&bytes);
        Ok(())
    }

    pub fn known_bits(&mut self, address: Value, size: usize) -> Outcome<Vec<KnownBits>> {
        Ok(Vec::from_iter(
            self.span(address, size)?.iter().copied().map(KnownBits::of),
        ))
    }

    /// The bytes of a span, each `None` unless it is exact.
    pub fn known_bytes(&mut self, address: Value, size: usize) -> Outcome<Vec<Option<u8>>> {
        let known = |&(byte, kind): &Byte| (kind == Kind::Exact).then_some(byte);
        Ok(self.span(address, size)?.iter().map(known).collect())
    }
}
