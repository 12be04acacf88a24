//! One function for each format of RISC-V instruction, which emits either its bits or its assembly
//! text.

use std::fmt::{Arguments, Display};

use super::compress::{compress, scatter, short};
use super::inst::{Cc, Comparison, Condition, Form, form};
use super::{RA, Rv64, TEMPORARY, TP, ZERO};
use crate::arch::risc::{self, Link, Transfer, fits};
use crate::arch::wide;
use crate::image::{Field::*, Reach::*, RelocKind, RelocTarget};
use crate::ir::Width;
use crate::machine::{Class, PReg};

pub(super) type Emitter<'a> = risc::Emitter<'a, Rv64>;

/// The relocation for one part of an address, and the operator that asks the assembler for it.
pub(super) type Part = (RelocKind, &'static str);

const LOW: Part = (RelocKind(Direct, AddLow), "%pcrel_lo");
const AUIPC: u32 = 0x17;
const LUI: u32 = 0x37;
const JALR: u32 = 0x67;

#[rustfmt::skip]
const NAMES: [&str; PReg::COUNT] = [
    "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3", "a4", "a5",
    "a6", "a7", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6",
    "ft0", "ft1", "ft2", "ft3", "ft4", "ft5", "ft6", "ft7", "fs0", "fs1", "fa0", "fa1", "fa2", "fa3",
    "fa4", "fa5", "fa6", "fa7", "fs2", "fs3", "fs4", "fs5", "fs6", "fs7", "fs8", "fs9", "fs10", "fs11",
    "ft8", "ft9", "ft10", "ft11",
];

pub(super) fn name(reg: PReg) -> &'static str {
    NAMES[reg.index()]
}

/// Returns the bits that name `regs` as `rd`, `rs1` and `rs2`: the destination and two sources.
pub(super) fn fields(regs: &[PReg]) -> u32 {
    regs.iter()
        .zip([7, 15, 20])
        .map(|(reg, place)| u32::from(reg.number()) << place)
        .sum()
}

/// Returns the low twelve bits of `value`, sign-extended as an instruction does with them.
pub(super) fn low_part(value: i32) -> i32 {
    value << 20 >> 20
}

/// Returns the immediate of `lui` or `auipc` that gives `value` when its low part is added.
fn high_part(value: i32) -> u32 {
    value.wrapping_sub(low_part(value)) as u32
}

/// Returns the instruction for an access to a register of `class`. A word is loaded with `lw` even
/// if it is unsigned, since words are held sign-extended.
fn load_or_store(transfer: Transfer, class: Class) -> Form {
    let width = transfer.width();
    let (names, opcode) = match (transfer, class) {
        (Transfer::Store(_), Class::Int) => (["sb", "sh", "sw", "sd"], 0x23),
        (Transfer::Store(_), Class::Float) => (["", "", "fsw", "fsd"], 0x27),
        (_, Class::Float) => (["", "", "flw", "fld"], 0x07),
        (Transfer::Load { to, signed, .. }, _) if signed || to == width => {
            (["lb", "lh", "lw", "ld"], 0x03)
        }
        _ => (["lbu", "lhu", "lwu", ""], 0x4003),
    };
    Form(names[width as usize], opcode | (width as u32) << 12)
}

impl Emitter<'_> {
    /// Emits one instruction as `text`, or as `word` in its two-byte form if it has one.
    #[inline]
    pub(super) fn put(&mut self, word: u32, text: Arguments) {
        match compress(word) {
            Some(half) => self.buffer.put(&half.to_le_bytes(), text),
            None => self.buffer.put(&word.to_le_bytes(), text),
        }
    }

    /// Emits an instruction with one source. A conversion that rounds towards zero says so in its
    /// text.
    pub(super) fn unary(&mut self, Form(op, bits): Form, dst: PReg, a: PReg) {
        let rounding = if bits >> 12 & 7 == 1 { ", rtz" } else { "" };
        let text = format_args!("{op} {}, {}{rounding}", name(dst), name(a));
        self.put(bits | fields(&[dst, a]), text);
    }

    pub(super) fn binary(&mut self, form @ Form(op, bits): Form, dst: PReg, a: PReg, b: PReg) {
        // The two-byte forms need the destination as their first source.
        let may_swap =
            || form::ADD.contains(&form) || [form::AND, form::OR, form::XOR].contains(&form);
        let (a, b) = if dst == b && may_swap() {
            (b, a)
        } else {
            (a, b)
        };
        let text = format_args!("{op} {}, {}, {}", name(dst), name(a), name(b));
        self.put(bits | fields(&[dst, a, b]), text);
    }

    pub(super) fn fma(&mut self, width: Width, regs: [PReg; 4]) {
        let word = 0x7043
            | (wide(width) as u32) << 25
            | u32::from(regs[3].number()) << 27
            | fields(&regs[..3]);
        let [dst, a, b, c] = regs.map(name);
        let size = ["s", "d"][wide(width)];
        self.put(word, format_args!("fmadd.{size} {dst}, {a}, {b}, {c}"));
    }

    /// Emits an instruction on a register and a 12-bit immediate.
    pub(super) fn immediate(&mut self, form @ Form(op, bits): Form, dst: PReg, a: PReg, imm: i32) {
        let word = bits | (imm as u32) << 20 | fields(&[dst, a]);
        match (form == form::ADDI[1], a, imm) {
            (true, ZERO, _) => self.put(word, format_args!("li {}, {imm}", name(dst))),
            (true, _, 0) => self.put(word, format_args!("mv {}, {}", name(dst), name(a))),
            _ => self.put(word, format_args!("{op} {}, {}, {imm}", name(dst), name(a))),
        }
    }

    /// Loads all of `value` but its [low part](low_part).
    pub(super) fn load_upper(&mut self, dst: PReg, value: i32) {
        let high = high_part(value);
        let text = format_args!("lui {}, {:#x}", name(dst), high >> 12);
        self.put(LUI | high | fields(&[dst]), text);
    }

    /// Emits a load or store at an offset that fits twelve signed bits.
    pub(super) fn access_offset(&mut self, transfer: Transfer, reg: PReg, base: PReg, offset: i32) {
        let Form(op, bits) = load_or_store(transfer, reg.class());
        let operands = match transfer {
            Transfer::Load { .. } => (offset as u32) << 20 | fields(&[reg, base]),
            Transfer::Store(_) => {
                (offset as u32 >> 5) << 25 | (offset as u32 & 31) << 7 | fields(&[ZERO, base, reg])
            }
        };
        let text = format_args!("{op} {}, {offset}({})", name(reg), name(base));
        self.put(bits | operands, text);
    }

    /// Emits an instruction with a relocation, which is never compressed. In assembly, `before` is
    /// followed by the target's name and a closing bracket.
    fn link(&mut self, word: u32, link: Link, before: Arguments) {
        self.put_linked(&word.to_le_bytes(), link, before, format_args!(")"));
    }

    /// Emits the `auipc` of an address that is relative to the code. The next instruction must be
    /// [`Self::add_low`] or [`Self::load_low`], whose relocation refers back to this one.
    pub(super) fn relative(&mut self, dst: PReg, part: Part, target: RelocTarget, offset: i32) {
        let text = format_args!("1: auipc {}, {}(", name(dst), part.1);
        self.link(AUIPC | fields(&[dst]), Link(part.0, target, offset), text);
    }

    /// Completes the address that the previous `auipc` started in `dst`.
    pub(super) fn add_low(&mut self, dst: PReg) {
        self.add_part(dst, LOW, RelocTarget::Previous);
    }

    /// Loads 64 bits from the address that the previous `auipc` started in `base`.
    pub(super) fn load_low(&mut self, dst: PReg, base: PReg) {
        let Form(op, bits) = load_or_store(Transfer::RELOAD, dst.class());
        let code = (bits | fields(&[dst, base])).to_le_bytes();
        let link = Link(LOW.0, RelocTarget::Previous, 0);
        let before = format_args!("{op} {}, {}(", name(dst), LOW.1);
        self.put_linked(&code, link, before, format_args!(")({})", name(base)));
    }

    /// Emits an `addi` of the low bits of the target's address or offset to `dst`.
    pub(super) fn add_part(&mut self, dst: PReg, (kind, operator): Part, target: RelocTarget) {
        let word = form::ADDI[1].1 | fields(&[dst, dst]);
        let text = format_args!("addi {0}, {0}, {operator}(", name(dst));
        self.link(word, Link(kind, target, 0), text);
    }

    /// Adds `tp` to `dst`, with the relocation that marks this step of the local-exec sequence.
    pub(super) fn add_thread_pointer(&mut self, dst: PReg, target: RelocTarget) {
        let link = Link(RelocKind(ThreadOffset, Marker), target, 0);
        let text = format_args!("add {0}, {0}, tp, %tprel_add(", name(dst));
        self.link(form::ADD[1].1 | fields(&[dst, dst, TP]), link, text);
    }

    /// Emits a `lui` of the high bits of the target's offset.
    pub(super) fn load_upper_part(&mut self, dst: PReg, part: Part, target: RelocTarget) {
        let text = format_args!("lui {}, {}(", name(dst), part.1);
        self.link(LUI | fields(&[dst]), Link(part.0, target, 0), text);
    }

    /// Emits a call if `returns` is true, and otherwise a tail call. Each is an `auipc` and a
    /// `jalr`, with one relocation for both.
    pub(super) fn call_target(&mut self, target: RelocTarget, returns: bool) {
        let (op, link, via) = if returns {
            ("call", RA, RA)
        } else {
            ("tail", ZERO, TEMPORARY)
        };
        let code = u64::from(JALR | fields(&[link, via])) << 32 | u64::from(AUIPC | fields(&[via]));
        let link = Link(RelocKind(Call, Branch), target, 0);
        let before = format_args!("{op} ");
        self.put_linked(&code.to_le_bytes(), link, before, format_args!("@plt"));
    }

    /// Calls the address in `to` if `returns` is true, and otherwise jumps to it.
    pub(super) fn jump_to_register(&mut self, to: PReg, returns: bool) {
        let (op, link) = if returns { ("jalr", RA) } else { ("jr", ZERO) };
        let word = JALR | fields(&[link, to]);
        self.put(word, format_args!("{op} {}", name(to)));
    }

    /// Emits a branch of the size that [`short_size`] gives, or an unconditional jump of eight
    /// bytes, which is an `auipc` and a `jalr` through the temporary.
    pub(super) fn plain_branch(
        &mut self,
        condition: Option<Condition>,
        to: impl Display,
        distance: i32,
        size: u32,
    ) {
        let bits = |top, bits: &[u32]| scatter(distance, top, bits);
        let code = match (condition, size) {
            (None, 2) => 0xa001 | bits(12, &[11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5]),
            (None, 4) => {
                0x6f | bits(31, &[20, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 11])
                    | distance as u32 & 0xf_f000
            }
            (None, _) => {
                let jump = JALR | (distance as u32) << 20 | fields(&[ZERO, TEMPORARY]);
                let code = u64::from(jump) << 32
                    | u64::from(AUIPC | high_part(distance) | fields(&[TEMPORARY]));
                let text = format_args!("jump {to}, {}", name(TEMPORARY));
                return self.buffer.put(&code.to_le_bytes(), text);
            }
            (Some(Comparison(cc, a, _)), 2) => {
                0xc001
                    | u32::from(cc.0) << 13
                    | u32::from(a.number() % 8) << 7
                    | bits(12, &[8, 4, 3])
                    | bits(6, &[7, 6, 2, 1, 5])
            }
            (Some(Comparison(cc, a, b)), _) => {
                0x63 | u32::from(cc.0) << 12
                    | fields(&[ZERO, a, b])
                    | bits(31, &[12, 10, 9, 8, 7, 6, 5])
                    | bits(11, &[4, 3, 2, 1, 11])
            }
        };
        let code = &code.to_le_bytes()[..size as usize];
        match condition.map(|Comparison(cc, a, b)| (Cc::NAMES[usize::from(cc.0)], name(a), b)) {
            None => self.buffer.put(code, format_args!("j {to}")),
            Some((cc @ ("eq" | "ne"), a, ZERO)) => {
                self.buffer.put(code, format_args!("b{cc}z {a}, {to}"))
            }
            Some((cc, a, b)) => self
                .buffer
                .put(code, format_args!("b{cc} {a}, {}, {to}", name(b))),
        }
    }
}

/// Returns the size of the one instruction that branches this far, if there is one.
pub(super) fn short_size(condition: Option<Condition>, distance: i64) -> Option<u32> {
    let (two_bytes, four_bytes) = match condition {
        // `jal` has 21 bits. One is held back, since no assembler lengthens a jump that falls
        // short.
        None => (Some(12), 20),
        Some(Comparison(Cc::EQ | Cc::NE, a, ZERO)) => (short(a.number().into()).map(|_| 9), 13),
        Some(_) => (None, 13),
    };
    match two_bytes {
        Some(bits) if fits(distance, bits) => Some(2),
        _ => fits(distance, four_bytes).then_some(4),
    }
}
