//! Mach-O's numbers for sections, relocations and unwind encodings.

use object::{RelocationFlags, macho};

use crate::image::{Contents, Field, Processor, Reach, RelocKind, Section, SectionFlags, Width};

/// Returns a section's type and attributes.
pub(super) fn header(section: &Section) -> macho::SectionFlags {
    let mut flags = match (section.contents, section.has(SectionFlags::THREAD_LOCAL)) {
        (Contents::Zeros, true) => macho::S_THREAD_LOCAL_ZEROFILL,
        (Contents::Zeros, false) => macho::S_ZEROFILL,
        (Contents::InitArray, _) => macho::S_MOD_INIT_FUNC_POINTERS,
        (_, true) => macho::S_THREAD_LOCAL_REGULAR,
        (_, false) => macho::S_REGULAR,
    }
    .into();
    if section.has(SectionFlags::EXECUTABLE) {
        flags = flags | macho::S_ATTR_PURE_INSTRUCTIONS | macho::S_ATTR_SOME_INSTRUCTIONS;
    }
    // The linker keeps each record of stack maps just as long as the function that it refers to.
    if section.contents == Contents::StackMaps {
        flags |= macho::S_ATTR_LIVE_SUPPORT;
    }
    if section.has(SectionFlags::RETAINED) {
        flags |= macho::S_ATTR_NO_DEAD_STRIP;
    }
    flags
}

/// Returns the compact unwind encoding that tells the unwinder to look in `__eh_frame`.
pub(super) fn see_dwarf(processor: Processor) -> u32 {
    match processor {
        Processor::Amd64 => 0x0400_0000,
        _ => 0x0300_0000,
    }
}

/// Returns the type, the length and the PC-relative flag for a kind of relocation.
pub(super) fn relocation(
    processor: Processor,
    RelocKind(reach, field): RelocKind,
) -> RelocationFlags {
    use {Field::*, Processor::*, Reach::*};
    let (r_type, r_pcrel) = match (processor, reach, field) {
        (Amd64, Direct, Whole(_)) => (macho::X86_64_RELOC_UNSIGNED, false),
        (Amd64, Direct, _) => (macho::X86_64_RELOC_SIGNED, true),
        (Amd64, Call, _) => (macho::X86_64_RELOC_BRANCH, true),
        (Amd64, Got, _) => (macho::X86_64_RELOC_GOT_LOAD, true),
        (Amd64, ThreadDescriptor, _) => (macho::X86_64_RELOC_TLV, true),

        (Arm64, Direct, Whole(_)) => (macho::ARM64_RELOC_UNSIGNED, false),
        (Arm64, Direct, High) => (macho::ARM64_RELOC_PAGE21, true),
        (Arm64, Direct, AddLow | LoadLow) => (macho::ARM64_RELOC_PAGEOFF12, false),
        (Arm64, Call | Jump, _) => (macho::ARM64_RELOC_BRANCH26, true),
        (Arm64, Got, High) => (macho::ARM64_RELOC_GOT_LOAD_PAGE21, true),
        (Arm64, Got, _) => (macho::ARM64_RELOC_GOT_LOAD_PAGEOFF12, false),
        (Arm64, ThreadDescriptor, High) => (macho::ARM64_RELOC_TLVP_LOAD_PAGE21, true),
        (Arm64, ThreadDescriptor, _) => (macho::ARM64_RELOC_TLVP_LOAD_PAGEOFF12, false),
        _ => unreachable!("no target asks for {reach:?} in {field:?}"),
    };
    RelocationFlags::MachO {
        r_type,
        r_pcrel,
        r_length: if field == Whole(Width::Long) { 3 } else { 2 },
    }
}
