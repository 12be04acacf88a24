//! Turns a real instruction into bytes, through iced-x86.

use iced_x86::{Code, Encoder, Instruction, OpKind, Register};
use object::elf;

use super::arg::{Arg, Mem, Via};
use super::inst::Cc;
use crate::codegen::CodeBuffer;
use crate::image::RelocKind;
use crate::ir::Width;
use crate::mach::{Class, PReg};

#[inline]
fn register(reg: PReg, width: Width) -> Register {
    let number = u32::from(reg.number());
    match (reg.class(), width) {
        (Class::Float, _) => Register::XMM0 + number,
        // The four high bytes come between `bl` and `spl`.
        (_, Width::Byte) => Register::AL + (number + if number < 4 { 0 } else { 4 }),
        (_, Width::Half) => Register::AX + number,
        (_, Width::Word) => Register::EAX + number,
        (_, Width::Long) => Register::RAX + number,
    }
}

fn reloc_kind(via: Via) -> RelocKind {
    RelocKind(
        match via {
            Via::Distance => elf::R_X86_64_PC32,
            Via::Plt => elf::R_X86_64_PLT32,
            // GNU ld makes this a `lea`. It would make the newer GOTPCRELX a 32-bit immediate,
            // and then fail for a symbol above 2 GiB, where Hare keeps its data.
            Via::Got => elf::R_X86_64_GOTPCREL,
            Via::ThreadOffset => elf::R_X86_64_TPOFF32,
            Via::ThreadOffsetInGot => elf::R_X86_64_GOTTPOFF,
            Via::TlsDescriptor => elf::R_X86_64_TLSGD,
        }
        .0,
    )
}

#[inline]
fn set_memory(inst: &mut Instruction, mem: &Mem) {
    let base = mem.base.map(|base| register(base, Width::Long));
    inst.set_memory_base(base.unwrap_or(if mem.link.is_some() {
        Register::RIP
    } else {
        Register::None
    }));
    if let Some(index) = mem.index {
        inst.set_memory_index(register(index, Width::Long));
        inst.set_memory_index_scale(mem.scale.into());
    }
    // To iced, size 1 means "as short as fits" and 8 means all 32 bits.
    inst.set_memory_displ_size(if mem.link.is_some() || base.is_none() {
        8
    } else {
        (mem.offset != 0).into()
    });
    if mem.link.is_none() {
        inst.set_memory_displacement64(i64::from(mem.offset) as u64);
    }
}

fn append(encoder: &mut Encoder, bytes: &mut Vec<u8>, inst: &Instruction) -> usize {
    encoder.set_buffer(std::mem::take(bytes));
    let length = encoder
        .encode(inst, 0)
        .expect("the emitter makes only valid instructions");
    *bytes = encoder.take_buffer();
    length
}

pub(super) fn encode(
    encoder: &mut Encoder,
    buffer: &mut CodeBuffer<Option<Cc>>,
    code: Code,
    args: &[Arg],
) {
    let mut inst = Instruction::default();
    inst.set_code(code);
    let mut link = None;
    for (at, arg) in (0..).zip(args) {
        let kind = match *arg {
            Arg::Reg(reg, width) => {
                inst.set_op_register(at, register(reg, width));
                continue;
            }
            Arg::Imm(imm, kind) => {
                inst.set_op_kind(at, kind);
                inst.set_immediate_i64(at, imm);
                continue;
            }
            Arg::Mem(ref mem) => {
                set_memory(&mut inst, mem);
                link = mem.link.map(|(via, target)| (via, target, mem.offset));
                OpKind::Memory
            }
            Arg::ThreadPointer => {
                set_memory(&mut inst, &Mem::ZERO);
                inst.set_segment_prefix(Register::FS);
                OpKind::Memory
            }
            Arg::Function(target) => {
                link = Some((Via::Plt, target, 0));
                OpKind::NearBranch64
            }
        };
        inst.set_op_kind(at, kind);
    }
    let length = append(encoder, &mut buffer.bytes, &inst);
    if let Some((via, target, offset)) = link {
        let fields = encoder.get_constant_offsets();
        let back = length
            - if via == Via::Plt {
                fields.immediate_offset()
            } else {
                fields.displacement_offset()
            };
        let field = buffer.bytes.len() - back;
        buffer.bytes[field..field + 4].fill(0);
        // The processor counts from the end of the instruction, and the linker from the field.
        let bias = if via == Via::ThreadOffset {
            0
        } else {
            back as i64
        };
        buffer.relocate(
            back as u32,
            reloc_kind(via),
            target,
            i64::from(offset) - bias,
        );
    }
}

/// A jump that goes `distance` bytes from its own start.
pub(super) fn encode_jump(encoder: &mut Encoder, bytes: &mut Vec<u8>, code: Code, distance: i64) {
    let mut inst = Instruction::default();
    inst.set_code(code);
    inst.set_op0_kind(OpKind::NearBranch64);
    inst.set_near_branch64(distance as u64);
    append(encoder, bytes, &inst);
}

/// The recommended instruction of `size` bytes, at most ten, that does nothing.
pub(super) fn nop(size: usize) -> &'static [u8] {
    const LONGEST: [u8; 10] = [0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0];
    match size {
        0..=2 => &[0x66, 0x90][2 - size..],
        3 => &[0x0f, 0x1f, 0],
        4 => &[0x0f, 0x1f, 0x40, 0],
        5 | 6 => &[0x66, 0x0f, 0x1f, 0x44, 0, 0][6 - size..],
        7 => &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
        8 => &LONGEST[2..],
        9 => &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        _ => &LONGEST,
    }
}
