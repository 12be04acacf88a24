//! The constant vectors that one instruction can make: `movi`, `mvni` or `fmov`. Each expands an
//! immediate of eight bits into a lane, and repeats that.

use super::encode::{Emitter, fields};
use super::immediate;
use crate::ir::{Lane, Width};
use crate::machine::PReg;

/// How the immediate becomes a lane.
#[derive(Clone, Copy)]
enum Expansion {
    /// It is shifted left by this many bits, and zeros come in.
    Shifted(u32),
    /// It is shifted left, and ones come in.
    Filled(u32),
    /// Each of its bits becomes a byte of zeros or of ones.
    Bytes,
    Float,
}

/// A vector that is one instruction's immediate.
#[derive(Clone, Copy)]
pub(super) struct Repeated {
    /// The bits of each lane.
    lane: u64,
    width: Width,
    immediate: u32,
    expansion: Expansion,
    /// Whether the instruction complements the expanded immediate.
    is_inverted: bool,
}

/// The expansions of an integer immediate, each with its lanes' width.
const SHIFTS: [(Width, Expansion); 9] = [
    (Width::Byte, Expansion::Shifted(0)),
    (Width::Half, Expansion::Shifted(0)),
    (Width::Half, Expansion::Shifted(8)),
    (Width::Word, Expansion::Shifted(0)),
    (Width::Word, Expansion::Shifted(8)),
    (Width::Word, Expansion::Shifted(16)),
    (Width::Word, Expansion::Shifted(24)),
    (Width::Word, Expansion::Filled(8)),
    (Width::Word, Expansion::Filled(16)),
];

/// The expansions that are tried first and last. Processors know the first as a way to make zero.
const MASK: (Width, Expansion) = (Width::Long, Expansion::Bytes);
const FLOATS: [(Width, Expansion); 2] = [
    (Width::Word, Expansion::Float),
    (Width::Long, Expansion::Float),
];

impl Expansion {
    /// Returns the immediate that expands to `lane`, if there is one.
    fn immediate(self, lane: u64, width: Width) -> Option<u32> {
        let shifted = |count: u32, filling: u64| {
            let field = lane >> count & 0xff;
            (field << count | filling == lane).then_some(field as u32)
        };
        match self {
            Expansion::Shifted(count) => shifted(count, 0),
            Expansion::Filled(count) => shifted(count, (1 << count) - 1),
            Expansion::Float => immediate::float(lane, width),
            Expansion::Bytes => {
                let add = |field: u32, byte| match byte {
                    0 => Some(field << 1),
                    0xff => Some(field << 1 | 1),
                    _ => None,
                };
                lane.to_be_bytes().into_iter().try_fold(0, add)
            }
        }
    }
}

impl Repeated {
    /// Returns the immediate for a constant vector, if it has one.
    pub fn of(bits: u128) -> Option<Repeated> {
        let attempt = |(width, expansion): (Width, Expansion), is_inverted: bool| {
            let lane = bits as u64 & width.mask();
            if Lane::int(width).repeat(lane) != bits {
                return None;
            }
            let expanded = if is_inverted {
                lane ^ width.mask()
            } else {
                lane
            };
            Some(Repeated {
                lane,
                width,
                immediate: expansion.immediate(expanded, width)?,
                expansion,
                is_inverted,
            })
        };
        // Every repeated byte has a plain form, so none reaches `mvni`, which has no such lanes.
        let mut plain = [MASK].into_iter().chain(SHIFTS).chain(FLOATS);
        let found = plain.find_map(|form| attempt(form, false));
        found.or_else(|| SHIFTS.into_iter().find_map(|form| attempt(form, true)))
    }
}

impl Emitter<'_> {
    /// Emits the instruction that puts `vector` in `to`.
    pub(super) fn move_repeated(&mut self, to: PReg, vector: Repeated) {
        let Repeated {
            lane,
            width,
            immediate,
            expansion,
            is_inverted,
        } = vector;
        // These are the fields `cmode` and `op` of Arm's reference manual.
        let cmode = match (expansion, width) {
            (Expansion::Bytes, _) | (_, Width::Byte) => 0b1110,
            (Expansion::Shifted(count), Width::Half) => 0b1000 | (count / 8) << 1,
            (Expansion::Shifted(count), _) => (count / 8) << 1,
            (Expansion::Filled(count), _) => 0b1100 | (count / 16),
            (Expansion::Float, _) => 0b1111,
        };
        let op = u32::from(is_inverted || width == Width::Long);
        let split = (immediate >> 5) << 16 | (immediate & 0x1f) << 5;
        let word = 0x4f00_0400 | op << 29 | cmode << 12 | split | fields(&[to]);

        let name = if is_inverted { "mvni" } else { "movi" };
        let lanes = ["16b", "8h", "4s", "2d"][width as usize];
        let dst = format_args!("v{}.{lanes}", to.number());
        let float = match width {
            Width::Long => f64::from_bits(lane),
            _ => f32::from_bits(lane as u32).into(),
        };
        let text = std::fmt::from_fn(|out| match expansion {
            Expansion::Shifted(0) => write!(out, "{name} {dst}, #{immediate:#x}"),
            Expansion::Shifted(count) => write!(out, "{name} {dst}, #{immediate:#x}, lsl #{count}"),
            Expansion::Filled(count) => write!(out, "{name} {dst}, #{immediate:#x}, msl #{count}"),
            Expansion::Bytes => write!(out, "{name} {dst}, #{lane:#x}"),
            Expansion::Float => write!(out, "fmov {dst}, #{float:?}"),
        });
        self.put(word, format_args!("{text}"));
    }
}
