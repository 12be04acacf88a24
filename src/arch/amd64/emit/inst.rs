//! The real instructions behind each [`X64`].

use iced_x86::{Code, OpKind};

use super::super::arg::{Arg, Mem, Via};
use super::super::form::{self, form, wide};
use super::super::inst::{
    Address, AluOp, Base, Cc, Comparison, Count, ShiftOp, Src, Test, Transfer, UnaryOp, WideOp, X64,
};
use super::super::packed;
use super::super::regs::{RCX, RDX, RSP};
use super::{Emitter, Flags, immediate, long, reg, word};
use crate::codegen::Opd;
use crate::codegen::mach::Constant;
use crate::codegen::regalloc::Location;
use crate::image::RelocTarget;
use crate::ir::{Ty, Width};
use crate::machine::{Class, Features, PReg};

fn mentions(arg: Arg, reg: PReg) -> bool {
    match arg {
        Arg::Reg(it, _) => it == reg,
        Arg::Mem(mem) => mem.base == Some(reg) || mem.index == Some(reg),
        _ => false,
    }
}

impl Emitter<'_> {
    #[inline]
    fn mem(&self, address: Address, operands: &[Location]) -> Mem {
        let mem = match address.base {
            Base::None => Mem::ZERO.plus(address.offset),
            Base::Reg(base) => Mem::at(reg(operands[base]), address.offset),
            Base::Slot(slot) => self.frame.slot(slot, address.offset),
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

    #[inline]
    fn arg(&mut self, src: Src, width: Width, operands: &[Location]) -> Arg {
        match src {
            Src::Opd(operand) => match operands[operand] {
                Location::Reg(reg) => Arg::Reg(reg, width),
                Location::Spill(spill) => Arg::Mem(self.frame.spill(spill)),
            },
            Src::Mem(address) => Arg::Mem(self.mem(address, operands)),
            Src::Imm(imm) => immediate(imm.into(), width, false),
            Src::Literal(bits) => self.literal(bits),
        }
    }

    /// Copies `a` to `dst`, if they differ.
    #[inline]
    pub(super) fn start_from(&mut self, dst: PReg, a: PReg, width: Width) {
        if dst != a {
            self.load_bits(dst, width, Arg::Reg(a, width));
        }
    }

    /// Readies a two-address instruction, and returns its source. `b` is in `dst` only if the
    /// operation is commutative.
    #[inline]
    fn tie(&mut self, dst: PReg, a: PReg, b: Arg, width: Width) -> Arg {
        if b == Arg::Reg(dst, width) {
            return Arg::Reg(a, width);
        }
        self.start_from(dst, a, width);
        b
    }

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
                    return self.put(
                        form::FLOAT_AVX[op as usize][wide(ty.width())],
                        &[long(at(dst)), long(at(a)), b],
                    );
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
                self.put(
                    form::MASK[wide(ty.width())],
                    &[
                        long(at(dst)),
                        b,
                        Arg::Imm(predicate as i64, OpKind::Immediate8),
                    ],
                );
            }
            X64::Fma { ty, dst, a, b, c } => {
                let b = self.arg(b, Width::Long, operands);
                self.start_from(at(dst), at(c), Width::Long);
                self.put(
                    form::FMA[wide(ty.width())],
                    &[long(at(dst)), long(at(a)), b],
                );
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
                self.flags = Flags::Kept;
            }
            X64::Locked {
                op,
                width,
                address,
                b,
            } => {
                let (to, b) = (
                    Arg::Mem(self.mem(address, operands)),
                    self.arg(b, width, operands),
                );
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
            X64::Packed {
                form,
                size,
                dst,
                a,
                b,
                imm,
            } => {
                let is_word = [&packed::FROM_WORD, &packed::TO_WORD]
                    .into_iter()
                    .any(|it| it == form);
                let width = if is_word { Width::Word } else { Width::Long };
                let args = [Some(Src::Opd(dst)), a.map(Src::Opd), b]
                    .map(|it| Some(self.arg(it?, width, operands)));
                self.packed(form, size, args, imm);
            }
            X64::PackedStore { size, address, src } => {
                let to = Arg::Mem(self.mem(address, operands));
                self.packed(
                    &packed::STORE,
                    size,
                    [Some(to), None, Some(long(at(src)))],
                    None,
                );
            }
            X64::EndVectors => self.end_vectors(),
            X64::Fence => self.put(form(Code::Mfence, "mfence"), &[]),
            X64::SaveStack(dst) => self.start_from(at(dst), RSP, Width::Long),
            X64::RestoreStack(mark) => self.start_from(RSP, at(mark), Width::Long),
            X64::CopyString => self.prefix(&[0xf3, 0xa4]),
            X64::Alloc { dst, size } => self.alloc(at(dst), at(size)),
            X64::ThreadLocal { dst, symbol } => self.thread_local(at(dst), symbol),
        }
    }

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
    }

    /// Without BMI, `tzcnt` runs as `bsf`. That and `bsr` keep their destination if the source is zero.
    fn scan(&mut self, count: Count, width: Width, dst: PReg, a: PReg) {
        let (bits, regs) = (
            u64::from(width.bits()),
            [dst, a].map(|it| Arg::Reg(it, width)),
        );
        if count == Count::TrailingZeros {
            self.load_constant(dst, Constant::Bits(bits, Ty::Word));
            return self.put(form::COUNTS[count as usize].at(width), &regs);
        }
        self.load_constant(dst, Constant::Bits(2 * bits - 1, Ty::Word));
        self.put(form::BSR.at(width), &regs);
        self.apply_imm(&form::XOR, Width::Word, word(dst), bits as i64 - 1);
    }

    /// An operation on `rdx:rax`. A division first extends `rax` to fill the pair.
    fn wide(&mut self, op: WideOp, width: Width, b: Arg) {
        let extensions = [form(Code::Cdq, "cltd"), form(Code::Cqo, "cqto")];
        match op {
            WideOp::Div => self.put(extensions[wide(width)], &[]),
            WideOp::UDiv => self.clear(RDX),
            WideOp::Mul | WideOp::UMul => {}
        }
        self.put(form::wide_op(op, width), &[b]);
    }

    #[inline]
    fn operate(&mut self, op: AluOp, width: Width, to: Arg, from: Arg) {
        match form::alu(op) {
            Some(family) => {
                self.apply(family, width, to, from);
                self.flags = Flags::Result(to);
            }
            None => self.put(form::IMUL.at(width), &[to, from]),
        }
    }

    fn alu(&mut self, op: AluOp, width: Width, dst: PReg, a: PReg, b: Arg) {
        let sum = match (op, b) {
            (AluOp::Add, Arg::Imm(imm, _)) => Some(Mem::at(a, imm as i32)),
            (AluOp::Add, Arg::Reg(b, _)) if b != dst => Some(Mem {
                index: Some(b),
                ..Mem::at(a, 0)
            }),
            _ => None,
        };
        if let Some(sum) = sum.filter(|_| dst != a) {
            return self.sum(width, dst, sum);
        }
        let b = self.tie(dst, a, b, width);
        self.operate(op, width, Arg::Reg(dst, width), b);
    }

    fn shift(&mut self, op: ShiftOp, width: Width, dst: PReg, a: PReg, count: Option<u8>) {
        if let (ShiftOp::Shl, Some(count @ 1..=3), true) = (op, count, dst != a) {
            // Doubling is shorter as `a + a`, which needs no displacement.
            let (base, scale) = if count == 1 {
                (Some(a), 1)
            } else {
                (None, 1 << count)
            };
            let scaled = Mem {
                base,
                index: Some(a),
                scale,
                ..Mem::ZERO
            };
            return self.sum(width, dst, scaled);
        }
        if let (ShiftOp::Ror, Some(count), true) =
            (op, count, dst != a && self.settings.has(Features::V3))
        {
            return self.put(
                form::RORX.at(width),
                &[
                    Arg::Reg(dst, width),
                    Arg::Reg(a, width),
                    Arg::Imm(count.into(), OpKind::Immediate8),
                ],
            );
        }
        self.start_from(dst, a, width);
        let by = count.map_or(Arg::Reg(RCX, Width::Byte), |count| {
            Arg::Imm(count.into(), OpKind::Immediate8)
        });
        self.put(form::shift(op, width, count), &[Arg::Reg(dst, width), by]);
    }

    fn transfer(&mut self, kind: Transfer, dst: PReg, src: Src, operands: &[Location]) {
        let (form, to, from) = match kind {
            Transfer::Bits(width) => {
                let src = self.arg(src, width, operands);
                return self.load_bits(dst, width, src);
            }
            Transfer::HighSingle => {
                let src = self.arg(src, Width::Long, operands);
                let lanes = Arg::Imm(0x55, OpKind::Immediate8);
                return self.put(
                    form(Code::Pshufd_xmm_xmmm128_imm8, "pshufd"),
                    &[long(dst), src, lanes],
                );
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
        // These would wait for whatever last wrote their destination.
        if (dst.class() == Class::Float || matches!(kind, Transfer::Count(..)))
            && !mentions(src, dst)
        {
            self.clear(dst);
        }
        match kind {
            // The bit of eight keeps it from raising the inexact exception.
            Transfer::Round(_, how) => self.put(
                form,
                &[long(dst), src, Arg::Imm(how as i64 | 8, OpKind::Immediate8)],
            ),
            _ => self.put(form, &[Arg::Reg(dst, to), src]),
        }
    }

    fn compared(&mut self, test: Test, operands: &[Location]) -> [Arg; 2] {
        let width = match test.comparison {
            Comparison::Subtract(width) | Comparison::And(width) => width,
            Comparison::Float(ty) => ty.width(),
            Comparison::Kept => Width::Word,
        };
        [test.a, test.b].map(|src| self.arg(src, width, operands))
    }

    pub(super) fn compare(&mut self, test: Test, operands: &[Location]) {
        let [a, b] = self.compared(test, operands);
        match (test.comparison, a, b) {
            (Comparison::Kept, ..) => return self.flags = Flags::Unknown,
            _ if self.flags == Flags::Compared(test.comparison, a, b) => {}
            (Comparison::Subtract(width), Arg::Reg(..), Arg::Imm(0, _)) => {
                if self.flags == Flags::Result(a) && matches!(test.cc, Cc::Equal | Cc::NotEqual) {
                    return;
                }
                self.apply(&form::TEST, width, a, a);
            }
            (Comparison::Subtract(width), ..) => self.apply(&form::CMP, width, a, b),
            (Comparison::And(width), ..) => self.apply(&form::TEST, width, a, b),
            (Comparison::Float(ty), ..) => self.put(form::UCOMI[wide(ty.width())], &[a, b]),
        }
        self.flags = Flags::Compared(test.comparison, a, b);
    }

    fn set(&mut self, test: Test, dst: PReg, spare: Option<PReg>, operands: &[Location]) {
        let byte = |reg| Arg::Reg(reg, Width::Byte);
        let is_free = !self
            .compared(test, operands)
            .into_iter()
            .any(|arg| mentions(arg, dst));
        if is_free {
            self.clear(dst);
        }
        self.compare(test, operands);
        if let Some(spare) = spare {
            let (first, second, join) = match test.cc {
                Cc::FloatEqual => (Cc::Equal, Cc::NoParity, &form::AND),
                _ => (Cc::NotEqual, Cc::Parity, &form::OR),
            };
            self.put(form::set(first), &[byte(dst)]);
            self.put(form::set(second), &[byte(spare)]);
            self.apply(join, Width::Byte, byte(dst), byte(spare));
        } else {
            self.put(form::set(test.cc), &[byte(dst)]);
        }
        if !is_free {
            self.put(
                form::ZERO_EXTEND[Width::Byte as usize],
                &[word(dst), byte(dst)],
            );
        }
    }

    fn select(&mut self, cc: Cc, width: Width, dst: PReg, then: PReg, otherwise: PReg) {
        let flags = self.flags;
        let (cc, then, otherwise) = if dst == then {
            (cc.negated(), otherwise, then)
        } else {
            (cc, then, otherwise)
        };
        self.start_from(dst, otherwise, width);
        self.put(
            form::cmov(cc, width),
            &[Arg::Reg(dst, width), Arg::Reg(then, width)],
        );
        if matches!(flags, Flags::Compared(_, a, b) if !mentions(a, dst) && !mentions(b, dst)) {
            self.flags = flags;
        }
    }

    /// A last part of eight bytes or fewer moves as eight, and a longer one as sixteen, overlapping.
    fn blit(&mut self, from: Mem, to: Mem, size: i32) {
        for done in (0..size).step_by(16) {
            let (load, store, at) = match size - done {
                ..=8 => (form::FLOAT_LOAD[1], form::FLOAT_STORE[1], size - 8),
                _ => (
                    form(Code::Movups_xmm_xmmm128, "movups"),
                    form(Code::Movups_xmmm128_xmm, "movups"),
                    done.min(size - 16),
                ),
            };
            self.put(load, &[long(self.scratch()), Arg::Mem(from.plus(at))]);
            self.put(store, &[Arg::Mem(to.plus(at)), long(self.scratch())]);
        }
    }
}
