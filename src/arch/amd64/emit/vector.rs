//! Emits vector instructions, in their SSE or AVX form as the CPU level allows.

use iced_x86::Code;

use super::super::arg::Arg;
use super::super::form::{self, form};
use super::super::inst::{Src, VectorSrc, X64};
use super::super::packed::{self, Halved, Packed};
use super::{Emitter, long};
use crate::arch::reg;
use crate::codegen::Opd;
use crate::codegen::regalloc::Location;
use crate::ir::Width;
use crate::machine::{Features, Size};

impl Emitter<'_> {
    /// Emits a machine instruction on vectors, whose operands are at the locations `operands`.
    #[inline(never)]
    pub(super) fn vector(&mut self, inst: X64, operands: &[Location]) {
        let source = |this: &mut Self, src, width| match src {
            VectorSrc::Plain(src) => this.arg(src, width, operands),
            VectorSrc::Literal(bytes) => this.vector_literal(u128::from_le_bytes(bytes)),
        };
        let at = |operand: Opd| long(reg(operands[operand]));
        match inst {
            X64::Packed {
                form,
                size,
                dst,
                a,
                b,
                imm,
            } => {
                let dst = Arg::Reg(reg(operands[dst]), form.scalar);
                let b = b.map(|it| source(self, it, form.scalar));
                let a = a.map(|it| Arg::Reg(reg(operands[it]), form.scalar));
                if *form != packed::COPY || b != Some(dst) {
                    self.packed(form, size, [Some(dst), a, b], imm.map(Arg::byte));
                }
            }
            X64::PackedStore {
                form,
                size,
                address,
                src,
                imm,
            } => {
                let to = self.arg(Src::Mem(address), Width::Long, operands);
                self.packed(
                    form,
                    size,
                    [Some(to), None, Some(at(src))],
                    imm.map(Arg::byte),
                );
            }
            X64::PackedFma {
                form,
                size,
                dst,
                a,
                b,
                c,
            } => {
                if at(dst) != at(c) {
                    self.packed(
                        &packed::COPY,
                        size,
                        [Some(at(dst)), None, Some(at(c))],
                        None,
                    );
                }
                let b = source(self, b, Width::Long);
                self.packed(form, size, [at(dst), at(a), b].map(Some), None);
            }
            X64::Blend {
                size,
                dst,
                mask,
                then,
                otherwise,
            } => {
                let args = [dst, otherwise, then].map(|it| Some(at(it)));
                self.packed(&packed::PBLENDVB, size, args, Some(at(mask)));
            }
            _ => unreachable!("{inst:?} is a scalar instruction"),
        }
    }

    /// Emits one instruction on vectors of `size`, with a destination, up to two sources and
    /// perhaps a last operand, such as an immediate. SSE forms overwrite their first source, so
    /// without AVX `a` is first copied to `dst`, or else changes places with a `b` that is there.
    pub(super) fn packed(
        &mut self,
        packed: &Packed,
        size: Size,
        [dst, mut a, mut b]: [Option<Arg>; 3],
        last: Option<Arg>,
    ) {
        if !self.settings.has(Features::V3)
            && let first @ Some(_) = a.take()
            && first != dst
        {
            if b == dst {
                b = first;
            } else {
                self.packed(&packed::COPY, size, [dst, None, first], None);
            }
        }
        // A register is named as `ymm` unless the instruction halves that operand.
        let sized = |arg: Option<Arg>, halved| match arg? {
            Arg::Reg(reg, _)
                if size == Size::V256 && (packed.halved != halved || halved == Halved::Neither) =>
            {
                Some(Arg::Wide(reg))
            }
            arg => Some(arg),
        };

        let args = [
            sized(dst, Halved::Destination),
            sized(a, Halved::Neither),
            sized(b, Halved::Source),
            sized(last, Halved::Neither),
        ];
        let form = form::vector(packed, size, self.settings.platform.features);
        let mut given = [Arg::byte(0); 4];
        let mut count = 0;
        for arg in args.into_iter().flatten() {
            given[count] = arg;
            count += 1;
        }
        self.put(form.expect("selection has asked"), &given[..count]);
    }

    /// Emits `vzeroupper`, if AVX is in use.
    pub(super) fn end_vectors(&mut self) {
        if self.settings.has(Features::V3) {
            self.put(form(Code::VEX_Vzeroupper, "vzeroupper"), &[]);
        }
    }
}
