//! The real instructions behind those on vectors.

use iced_x86::{Code, OpKind};

use super::super::arg::Arg;
use super::super::form::form;
use super::super::packed::{self, Halved, Packed};
use super::Emitter;
use crate::machine::{Features, Size};

impl Emitter<'_> {
    /// The operands are the destination and up to two sources. Any SSE register takes its size here.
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
        let sized = |arg: Option<Arg>, halved| match arg? {
            Arg::Reg(reg, _)
                if size == Size::V256 && (packed.halved != halved || halved == Halved::Neither) =>
            {
                Some(Arg::Wide(reg))
            }
            arg => Some(arg),
        };
        let imm = imm.map(|it| Arg::Imm(it.into(), OpKind::Immediate8));
        let args = [
            sized(dst, Halved::Destination),
            sized(a, Halved::Neither),
            sized(b, Halved::Source),
            imm,
        ];
        let form = packed.form(size, self.settings.platform.features);
        self.put(
            form.expect("selection has asked"),
            &Vec::from_iter(args.into_iter().flatten()),
        );
    }

    pub(super) fn end_vectors(&mut self) {
        if self.settings.has(Features::V3) {
            self.put(form(Code::VEX_Vzeroupper, "vzeroupper"), &[]);
        }
    }
}
