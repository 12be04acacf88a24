//! Expands each [`X64`] into real instructions, now that its operands have registers or spill
//! slots.
//!
//! Most x86 instructions overwrite their first source, so a destination that the allocator put
//! elsewhere is first loaded with a copy of it.

use iced_x86::Code;

use super::super::arg::{Arg, Mem, Via};
use super::super::form::{self, form};
use super::super::inst::{
    Address, AluOp, Base, Count, ShiftOp, Src, Transfer, UnaryOp, WideOp, X64,
};
use super::super::regs::{RCX, RDX, RSP};
use super::{Emitter, Flags, immediate, long, mentions, word};
use crate::arch::{reg, wide};
use crate::codegen::Opd;
use crate::codegen::mach::Constant;
use crate::codegen::regalloc::Location;
use crate::image::RelocTarget;
use crate::ir::{Ty, Width};
use crate::machine::{Class, Features, PReg};

impl Emitter<'_> {
    /// Returns the real address for `address`.
    #[inline]
    fn mem(&self, address: Address, operands: &[Location]) -> Mem {
        let mem = match address.base {
            Base::None => Mem::ZERO.plus(address.offset),
            Base::Reg(base) => Mem::at(reg(operands[base]), address.offset),
            Base::Slot(slot) => self.layout.slot(slot, address.offset),
            Base::Symbol(symbol) => {
                Mem::linked(Via::Distance, RelocTarget::Symbol(symbol), address.offset)
            }
        };
        Mem {
            index: address.index.map(|index| reg(operands[index])),
            scale: address.scale,
            ..mem
        }
    }

    /// Returns the real operand for `src`, with a register or an immediate at `width`.
    #[inline]
    pub(super) fn arg(&mut self, src: Src, width: Width, operands: &[Location]) -> Arg {
        match src {
            Src::Opd(operand) => match operands[operand] {
                Location::Reg(reg) => Arg::Reg(reg, width),
                Location::Spill(spill) => Arg::Mem(self.layout.spill(spill)),
            },
            Src::Mem(address) => Arg::Mem(self.mem(address, operands)),
            Src::Imm(imm) => immediate(imm.into(), width, false),
            Src::Literal(bits) => self.literal(bits),
            Src::StackPointer => Arg::Reg(RSP, width),
        }
    }

    /// Copies `a` to `dst`, if they differ.
    #[inline]
    pub(super) fn start_from(&mut self, dst: PReg, a: PReg, width: Width) {
        if dst != a {
            self.load_bits(dst, width, Arg::Reg(a, width));
        }
    }

    /// Prepares `dst = a op b` for a two-address instruction: makes `dst` hold one source, and
    /// returns the other. The allocator lets `b` be in `dst` only if the operation is commutative.
    #[inline]
    fn tie(&mut self, dst: PReg, a: PReg, b: Arg, width: Width) -> Arg {
        if b == Arg::Reg(dst, width) {
            return Arg::Reg(a, width);
        }
        self.start_from(dst, a, width);
        b
    }

    /// Emits `inst`, whose operands are at the locations `operands`.
    pub(super) fn expand(&mut self, inst: X64, operands: &[Location]) {
        let at = |operand: Opd| reg(operands[operand]);
        match inst {
            X64::Alu {
                op,
                width,
                dst,
                a,
                b,
            } => {
                let b = self.arg(b, width, operands);
                self.alu(op, width, at(dst), at(a), b);
            }
            X64::MulImm { width, dst, a, imm } => {
                let a = self.arg(a, width, operands);
                self.multiply(width, at(dst), a, imm);
            }
            X64::Update {
                op,
                width,
                address,
                b,
            } => {
                let b = self.arg(b, width, operands);
                self.operate(op, width, Arg::Mem(self.mem(address, operands)), b);
            }
            X64::Unary { op, width, dst, a } => self.unary(op, width, at(dst), at(a)),
            X64::Shift {
                op,
                width,
                dst,
                a,
                count,
            } => self.shift(op, width, at(dst), at(a), count),
            X64::Wide { op, width, b } => {
                let b = self.arg(b, width, operands);
                self.wide(op, width, b);
            }
            X64::Float { op, ty, dst, a, b } => {
                let b = self.arg(b, Width::Long, operands);
                if self.settings.has(Features::V3) {
                    let form = form::FLOAT_AVX[op as usize][wide(ty.width())];
                    return self.put(form, &[long(at(dst)), long(at(a)), b]);
                }
                let b = self.tie(at(dst), at(a), b, Width::Long);
                self.put(form::float(op, ty), &[long(at(dst)), b]);
            }
            X64::Lea {
                width,
                dst,
                address,
            } => self.sum(width, at(dst), self.mem(address, operands)),
            X64::Transfer { kind, dst, src } => self.transfer(kind, at(dst), src, operands),
            X64::Store {
                width,
                address,
                src,
            } => {
                let src = self.arg(src, width, operands);
                self.store(width, self.mem(address, operands), src);
            }
            X64::Set { test, dst, spare } => self.set(test, at(dst), spare.map(at), operands),
            X64::Select {
                test,
                width,
                dst,
                then,
                otherwise,
            } => {
                self.compare(test, operands);
                self.select(test.cc, width, at(dst), at(then), at(otherwise));
            }
            X64::Carry {
                op,
                test,
                width,
                dst,
                a,
            } => {
                self.compare(test, operands);
                self.start_from(at(dst), at(a), width);
                let forms = if op == AluOp::Add {
                    form::ADC_BYTE
                } else {
                    form::SBB_BYTE
                };
                self.put(
                    forms.at(width),
                    &[Arg::Reg(at(dst), width), immediate(0, width, true)],
                );
            }
            X64::Blit { from, to, size } => {
                let [from, to] = [from, to].map(|it| self.mem(it, operands));
                self.blit(from, to, size as i32);
            }
            X64::Bmi {
                op,
                width,
                dst,
                a,
                b,
            } => self.put(
                form::BMI[op as usize].at(width),
                &[dst, a, b].map(|it| Arg::Reg(at(it), width)),
            ),
            X64::Scan {
                count,
                width,
                dst,
                a,
            } => self.scan(count, width, at(dst), at(a)),
            X64::Mask {
                predicate,
                ty,
                dst,
                a,
                b,
            } => {
                let b = self.arg(b, Width::Long, operands);
                self.start_from(at(dst), at(a), Width::Long);
                let predicate = Arg::byte(predicate as u8);
                self.put(form::MASK[wide(ty.width())], &[long(at(dst)), b, predicate]);
            }
            X64::Fma { ty, dst, a, b, c } => {
                let b = self.arg(b, Width::Long, operands);
                self.start_from(at(dst), at(c), Width::Long);
                let form = form::FMA[wide(ty.width())];
                self.put(form, &[long(at(dst)), long(at(a)), b]);
            }
            X64::KeepFlags {
                op,
                width,
                dst,
                a,
                b,
            } => {
                match (op, self.arg(b, width, operands)) {
                    (None, b) => self.wide(WideOp::UMul, width, b),
                    (Some(AluOp::Mul), Arg::Imm(factor, _)) => {
                        self.multiply(width, at(dst), Arg::Reg(at(a), width), factor as i32)
                    }
                    (Some(op), b) => {
                        let b = self.tie(at(dst), at(a), b, width);
                        self.operate(op, width, Arg::Reg(at(dst), width), b);
                    }
                }
                self.flags = Flags::Reserved;
            }
            X64::Locked {
                op,
                width,
                address,
                b,
            } => {
                let to = Arg::Mem(self.mem(address, operands));
                let b = self.arg(b, width, operands);
                self.locked(width, |this| this.operate(op, width, to, b));
            }
            X64::Atomic {
                update,
                width,
                dst,
                address,
                value,
                spare,
            } => self.atomic(update, width, [dst, address, value].map(at), spare.map(at)),
            X64::Packed { .. }
            | X64::PackedStore { .. }
            | X64::PackedFma { .. }
            | X64::Blend { .. } => self.vector(inst, operands),
            X64::EndVectors => self.end_vectors(),
            X64::Fence => self.put(form(Code::Mfence, "mfence"), &[]),
            X64::SaveStack(dst) => self.start_from(at(dst), RSP, Width::Long),
            X64::RestoreStack(mark) => self.start_from(RSP, at(mark), Width::Long),
            // This is `rep movsb`.
            X64::CopyString => self.prefix(&[0xf3, 0xa4]),
            X64::Alloc { dst, size } => self.alloc(at(dst), at(size)),
            X64::ThreadLocal { dst, symbol } => self.thread_local(at(dst), symbol),
        }
    }

    /// Emits `imul $factor, a, dst`.
    fn multiply(&mut self, width: Width, dst: PReg, a: Arg, factor: i32) {
        let is_byte = i8::try_from(factor).is_ok();
        let forms = if is_byte {
            form::IMUL_BYTE
        } else {
            form::IMUL_IMM
        };
        let factor = immediate(factor.into(), width, is_byte);
        self.put(forms.at(width), &[Arg::Reg(dst, width), a, factor]);
    }

    fn unary(&mut self, op: UnaryOp, width: Width, dst: PReg, a: PReg) {
        self.start_from(dst, a, width);
        let forms = match op {
            UnaryOp::Neg => form::NEG,
            UnaryOp::Not => form::NOT,
            UnaryOp::ByteSwap => form::BSWAP,
        };
        self.put(forms.at(width), &[Arg::Reg(dst, width)]);
        if op == UnaryOp::Neg {
            self.flags = Flags::Result(Arg::Reg(dst, width));
        }
    }

    /// Counts zeros without relying on `lzcnt` or `tzcnt`. An older processor runs `tzcnt` as
    /// `bsf`. That and `bsr` leave their destination unchanged if the source is zero, so it is
    /// loaded first with the value for that case.
    ///
    /// ```text
    /// trailing: mov $bits, dst; tzcnt a, dst
    /// leading:  mov $2*bits-1, dst; bsr a, dst; xor $bits-1, dst
    /// ```
    fn scan(&mut self, count: Count, width: Width, dst: PReg, a: PReg) {
        let bits = u64::from(width.bits());
        let regs = [dst, a].map(|it| Arg::Reg(it, width));
        if count == Count::TrailingZeros {
            self.load_constant(dst, Constant::Bits(bits, Ty::Word));
            return self.put(form::COUNTS[count as usize].at(width), &regs);
        }
        self.load_constant(dst, Constant::Bits(2 * bits - 1, Ty::Word));
        self.put(form::BSR.at(width), &regs);
        self.apply_imm(&form::XOR, Width::Word, word(dst), bits as i64 - 1);
    }

    /// Emits an operation on `rdx:rax`. A division first extends `rax` to fill the pair.
    fn wide(&mut self, op: WideOp, width: Width, b: Arg) {
        let extensions = [form(Code::Cdq, "cltd"), form(Code::Cqo, "cqto")];
        match op {
            WideOp::Div => self.put(extensions[wide(width)], &[]),
            WideOp::UDiv => self.clear(RDX),
            WideOp::Mul | WideOp::UMul => {}
        }
        self.put(form::wide_op(op, width), &[b]);
    }

    /// Emits `op from, to`, and notes what the flags now say of the result.
    #[inline]
    fn operate(&mut self, op: AluOp, width: Width, to: Arg, from: Arg) {
        match form::alu(op) {
            Some(family) => {
                self.apply(family, width, to, from);
                self.flags = match from {
                    Arg::Reg(..) if op == AluOp::Add && from != to => Flags::Sum(to, from),
                    _ => Flags::Result(to),
                };
            }
            None => self.put(form::IMUL.at(width), &[to, from]),
        }
    }

    /// Emits `dst = a op b`. An addition uses `lea` where that saves a copy.
    fn alu(&mut self, op: AluOp, width: Width, dst: PReg, a: PReg, b: Arg) {
        if op == AluOp::Add && dst != a {
            match b {
                Arg::Imm(imm, _) => return self.sum(width, dst, Mem::at(a, imm as i32)),
                Arg::Reg(b, _) if b != dst => {
                    return self.sum(width, dst, Mem::at(a, 0).indexed(b, 1));
                }
                _ => {}
            }
        }
        let b = self.tie(dst, a, b, width);
        self.operate(op, width, Arg::Reg(dst, width), b);
    }

    /// Emits a shift by `count`, or by `cl` if that is `None`. It uses `lea` or `rorx` where that
    /// saves a copy.
    fn shift(&mut self, op: ShiftOp, width: Width, dst: PReg, a: PReg, count: Option<u8>) {
        let by = count.map_or(Arg::Reg(RCX, Width::Byte), Arg::byte);
        let to = Arg::Reg(dst, width);
        match (op, count) {
            // Doubling is shorter as `a + a`, which needs no displacement.
            (ShiftOp::Shl, Some(1)) if dst != a => {
                self.sum(width, dst, Mem::at(a, 0).indexed(a, 1))
            }
            (ShiftOp::Shl, Some(count @ 2..=3)) if dst != a => {
                self.sum(width, dst, Mem::ZERO.indexed(a, 1 << count))
            }
            (ShiftOp::Ror, Some(_)) if dst != a && self.settings.has(Features::V3) => {
                self.put(form::RORX.at(width), &[to, Arg::Reg(a, width), by])
            }
            _ => {
                self.start_from(dst, a, width);
                self.put(form::shift(op, width, count), &[to, by]);
            }
        }
    }

    /// Emits an instruction that computes `dst` from one source.
    fn transfer(&mut self, kind: Transfer, dst: PReg, src: Src, operands: &[Location]) {
        let (form, to, from) = match kind {
            Transfer::Bits(width) => {
                let src = self.arg(src, width, operands);
                return self.load_bits(dst, width, src);
            }
            Transfer::HighSingle => {
                let src = self.arg(src, Width::Long, operands);
                let pshufd = form(Code::Pshufd_xmm_xmmm128_imm8, "pshufd");
                // The order 0x55 copies the second single to every lane.
                return self.put(pshufd, &[long(dst), src, Arg::byte(0x55)]);
            }
            Transfer::SignExtend { from, to } => {
                (form::SIGN_EXTEND[from as usize][wide(to)], to, from)
            }
            Transfer::IntToFloat { from, to } => (
                form::INT_TO_FLOAT[wide(to.width())][wide(from)],
                to.width(),
                from,
            ),
            Transfer::FloatToInt { from, to } => (
                form::FLOAT_TO_INT[wide(from.width())][wide(to)],
                to,
                from.width(),
            ),
            Transfer::FloatResize { to } => {
                (form::RESIZE_TO[wide(to.width())], Width::Long, Width::Long)
            }
            Transfer::Sqrt(ty) => (form::SQRT[wide(ty.width())], Width::Long, Width::Long),
            Transfer::Round(ty, _) => (form::ROUND[wide(ty.width())], Width::Long, Width::Long),
            Transfer::Count(count, width) => (form::COUNTS[count as usize].at(width), width, width),
            Transfer::ClearLowestBit(width) => (form::BLSR.at(width), width, width),
        };
        let src = self.arg(src, from, operands);
        // Instructions that write a float register or count bits depend on the old value of their
        // destination, at least on some processors. Clearing it first breaks that false dependency.
        if (dst.class() == Class::Float || matches!(kind, Transfer::Count(..)))
            && !mentions(src, dst)
        {
            self.clear(dst);
        }
        match kind {
            Transfer::Round(_, how) => {
                self.put(form, &[long(dst), src, Arg::byte(how.immediate())])
            }
            _ => self.put(form, &[Arg::Reg(dst, to), src]),
        }
    }

    /// Copies `size` bytes, 16 at a time, through the scratch register. A remainder is copied as
    /// the last 8 or 16 bytes, which may overlap those before.
    fn blit(&mut self, from: Mem, to: Mem, size: i32) {
        for done in (0..size).step_by(16) {
            let (load, store, at) = match size - done {
                ..=8 => (form::FLOAT_LOAD[1], form::FLOAT_STORE[1], size - 8),
                _ => (form::VECTOR_LOAD, form::VECTOR_STORE, done.min(size - 16)),
            };
            self.put(load, &[long(self.scratch()), Arg::Mem(from.plus(at))]);
            self.put(store, &[Arg::Mem(to.plus(at)), long(self.scratch())]);
        }
    }
}
