//! The numbers that each machine's ELF supplement gives to file headers, notes and relocations.

use object::elf::{self, RelocationType};

use crate::image::{Field, Image, Processor, Reach, RelocKind, Section, Width};

pub(super) const PROPERTY_SECTION: &str = ".note.gnu.property";

/// Returns the `e_machine` and `e_flags` of the file header.
pub(super) fn header(processor: Processor) -> (elf::Machine, elf::FileFlags) {
    match processor {
        Processor::Amd64 => (elf::EM_X86_64, elf::FileFlags(0)),
        Processor::Arm64 => (elf::EM_AARCH64, elf::FileFlags(0)),
        Processor::Rv64 => (
            elf::EM_RISCV,
            elf::EF_RISCV_RVC | elf::EF_RISCV_FLOAT_ABI_DOUBLE,
        ),
    }
}

/// Returns the note that declares the code fit for control-flow protection: IBT and shadow stacks,
/// or BTI. Returns `None` for RISC-V, or if the input has such a section of its own.
pub(super) fn property_note(image: &Image) -> Option<Vec<u8>> {
    let is_note = |section: &Section| *section.name == *PROPERTY_SECTION.as_bytes();
    let (property, value) = match image.machine.processor {
        _ if image.sections.iter().any(is_note) => return None,
        Processor::Amd64 => (
            elf::GNU_PROPERTY_X86_FEATURE_1_AND,
            elf::GNU_PROPERTY_X86_FEATURE_1_IBT | elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK,
        ),
        Processor::Arm64 => (
            elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND,
            elf::GNU_PROPERTY_AARCH64_FEATURE_1_BTI,
        ),
        Processor::Rv64 => return None,
    };
    let kind = elf::NT_GNU_PROPERTY_TYPE_0.0;
    let owner = u32::from_le_bytes(*b"GNU\0");
    // The sizes of the name and the description come first. The description is one property, with
    // its size and its padded value.
    let words = [4, 16, kind, owner, property.0, 4, value, 0];
    Some(words.map(u32::to_le_bytes).concat())
}

/// Returns a machine's number for a kind of relocation, or `None` if it has none.
#[inline]
pub(super) fn relocation(
    processor: Processor,
    RelocKind(reach, field): RelocKind,
) -> Option<RelocationType> {
    use {Field::*, Processor::*, Reach::*};
    Some(match (processor, reach, field) {
        (Amd64, Direct, Whole(width)) => [
            elf::R_X86_64_8,
            elf::R_X86_64_16,
            elf::R_X86_64_32,
            elf::R_X86_64_64,
        ][width as usize],
        (Amd64, Direct, Distance) => elf::R_X86_64_PC32,
        (Amd64, Call, _) => elf::R_X86_64_PLT32,
        // GNU ld relaxes this to a `lea`. It would relax the newer GOTPCRELX to a 32-bit immediate,
        // and then fail for a symbol above 2 GiB, where Hare keeps its data.
        (Amd64, Got, _) => elf::R_X86_64_GOTPCREL,
        (Amd64, ThreadOffset, _) => elf::R_X86_64_TPOFF32,
        (Amd64, ThreadOffsetInGot, _) => elf::R_X86_64_GOTTPOFF,
        (Amd64, ThreadDescriptor, _) => elf::R_X86_64_TLSGD,

        (Arm64, Direct, Whole(Width::Half)) => elf::R_AARCH64_ABS16,
        (Arm64, Direct, Whole(Width::Word)) => elf::R_AARCH64_ABS32,
        (Arm64, Direct, Whole(Width::Long)) => elf::R_AARCH64_ABS64,
        (Arm64, Direct, Distance) => elf::R_AARCH64_PREL32,
        (Arm64, Direct, High) => elf::R_AARCH64_ADR_PREL_PG_HI21,
        (Arm64, Direct, AddLow) => elf::R_AARCH64_ADD_ABS_LO12_NC,
        (Arm64, Direct, LoadLow) => elf::R_AARCH64_LDST64_ABS_LO12_NC,
        (Arm64, Call, _) => elf::R_AARCH64_CALL26,
        (Arm64, Jump, _) => elf::R_AARCH64_JUMP26,
        (Arm64, Got, High) => elf::R_AARCH64_ADR_GOT_PAGE,
        (Arm64, Got, _) => elf::R_AARCH64_LD64_GOT_LO12_NC,
        (Arm64, ThreadOffset, High) => elf::R_AARCH64_TLSLE_ADD_TPREL_HI12,
        (Arm64, ThreadOffset, _) => elf::R_AARCH64_TLSLE_ADD_TPREL_LO12_NC,
        (Arm64, ThreadOffsetInGot, High) => elf::R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21,
        (Arm64, ThreadOffsetInGot, _) => elf::R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC,
        (Arm64, ThreadDescriptor, High) => elf::R_AARCH64_TLSDESC_ADR_PAGE21,
        (Arm64, ThreadDescriptor, LoadLow) => elf::R_AARCH64_TLSDESC_LD64_LO12,
        (Arm64, ThreadDescriptor, AddLow) => elf::R_AARCH64_TLSDESC_ADD_LO12,
        (Arm64, ThreadDescriptor, _) => elf::R_AARCH64_TLSDESC_CALL,

        (Rv64, Direct, Whole(Width::Word)) => elf::R_RISCV_32,
        (Rv64, Direct, Whole(Width::Long)) => elf::R_RISCV_64,
        (Rv64, Direct, Distance) => elf::R_RISCV_32_PCREL,
        (Rv64, Direct, High) => elf::R_RISCV_PCREL_HI20,
        (Rv64, Direct, AddLow | LoadLow) => elf::R_RISCV_PCREL_LO12_I,
        (Rv64, Call, _) => elf::R_RISCV_CALL_PLT,
        (Rv64, Got, _) => elf::R_RISCV_GOT_HI20,
        (Rv64, ThreadOffset, High) => elf::R_RISCV_TPREL_HI20,
        (Rv64, ThreadOffset, Marker) => elf::R_RISCV_TPREL_ADD,
        (Rv64, ThreadOffset, _) => elf::R_RISCV_TPREL_LO12_I,
        (Rv64, ThreadOffsetInGot, _) => elf::R_RISCV_TLS_GOT_HI20,
        (Rv64, ThreadDescriptor, _) => elf::R_RISCV_TLS_GD_HI20,
        _ => return None,
    })
}
