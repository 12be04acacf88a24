//! Emits vector instructions, in their SSE or AVX form as the CPU level allows.

use iced_x86::Code;

use super::super::arg::Arg;
use super::super::form::{self, form};
use super::super::packed::{self, Halved, Packed};
use super::Emitter;
use crate::machine::{Features, Size};

impl Emitter<'_> {
    /// Emits one instruction on vectors of `size`, with a destination, up to two sources and
    /// perhaps an immediate. SSE forms overwrite their first source, so without AVX `a` is first
    /// copied to `dst`.
    pub(super) fn packed(
        &mut self,
        packed: &Packed,
        size: Size,
        [dst, mut a, b]: [Option<Arg>; 3],
        imm: Option<u8>,
    ) {
        if !self.settings.has(Features::V3)
            && let Some(first) = a.take()
            && Some(first) != dst
        {
            self.packed(&packed::COPY, size, [dst, None, Some(first)], None);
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
            imm.map(Arg::byte),
        ];
        let form = form::vector(packed, size, self.settings.platform.features);
        let args = Vec::from_iter(args.into_iter().flatten());
        self.put(form.expect("selection has asked"), &args);
    }

    /// Emits `vzeroupper`, if AVX is in use.
    pub(super) fn end_vectors(&mut self) {
        if self.settings.has(Features::V3) {
            self.put(form(Code::VEX_Vzeroupper, "vzeroupper"), &[]);
        }
    }
}
