//! The `UNWIND_INFO` of a Win64 function.

use crate::image::Step;

const VERSION: u8 = 1;

const PUSH_NONVOL: u8 = 0;
const ALLOC_LARGE: u8 = 1;
const ALLOC_SMALL: u8 = 2;
const SET_FPREG: u8 = 3;
const SAVE_XMM128: u8 = 8;
const SAVE_XMM128_FAR: u8 = 9;

/// Each step has the offset of its end, which is below 256.
pub(super) fn info(steps: &[(u32, Step)]) -> Vec<u8> {
    let (mut slots, mut frame_register) = (Vec::new(), 0);
    for &(end, step) in steps.iter().rev() {
        // An amount that is too large to scale into one more slot takes two.
        let amount = |bytes: u32, scale| match u16::try_from(bytes / scale) {
            Ok(scaled) => (false, scaled.to_le_bytes().to_vec()),
            Err(_) => (true, bytes.to_le_bytes().to_vec()),
        };
        let (operation, operand, more) = match step {
            Step::Push(reg) => (PUSH_NONVOL, reg, Vec::new()),
            Step::Allocate(bytes @ ..=128) => (ALLOC_SMALL, (bytes / 8 - 1) as u8, Vec::new()),
            Step::Allocate(bytes) => {
                let (is_far, more) = amount(bytes, 8);
                (ALLOC_LARGE, is_far.into(), more)
            }
            Step::SetFrame(reg) => {
                frame_register = reg;
                (SET_FPREG, 0, Vec::new())
            }
            Step::SaveVector(reg, offset) => {
                let (is_far, more) = amount(offset, 16);
                (
                    if is_far { SAVE_XMM128_FAR } else { SAVE_XMM128 },
                    reg,
                    more,
                )
            }
        };
        slots.extend([end as u8, operation | operand << 4]);
        slots.extend(more);
    }
    let size = steps.last().map_or(0, |it| it.0 as u8);
    let mut info = vec![VERSION, size, (slots.len() / 2) as u8, frame_register];
    info.extend(slots);
    info.resize(info.len().next_multiple_of(4), 0);
    info
}
