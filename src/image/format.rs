//! The kinds of object file, and what each can express.

use super::{Processor, Width};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Elf,
    MachO,
    Coff,
}

/// What the input, and the code made of it, must keep to.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub narrowest_address: Width,
    /// What an address in data must be aligned to.
    pub address_alignment: u64,
    pub data_alignment: u64,
    pub thread_alignment: u64,
    pub named_sections: usize,
    /// Whether zeroed data may lie beyond the reach of the code.
    pub has_far_data: bool,
    /// Whether zeroed thread data takes no room in the file.
    pub has_blank_threads: bool,
    /// Whether a jump table may point into a function that the loader could replace.
    pub has_weak_tables: bool,
}

impl Format {
    pub fn limits(self, processor: Processor) -> Limits {
        let elf = Limits {
            narrowest_address: match processor {
                Processor::Amd64 => Width::Byte,
                Processor::Arm64 => Width::Half,
                Processor::Rv64 => Width::Word,
            },
            address_alignment: 1,
            data_alignment: u64::MAX,
            thread_alignment: u64::MAX,
            named_sections: usize::MAX,
            has_far_data: true,
            has_blank_threads: true,
            has_weak_tables: true,
        };
        let is_arm = processor == Processor::Arm64;
        match self {
            Format::Elf => elf,
            Format::MachO => Limits {
                narrowest_address: Width::Long,
                address_alignment: if is_arm { 8 } else { 1 },
                // The loader keeps no alignment above a page's.
                data_alignment: if is_arm { 1 << 14 } else { 1 << 12 },
                thread_alignment: 16,
                // Of 255, the rest are the compiler's.
                named_sections: 240,
                has_far_data: false,
                has_blank_threads: true,
                // ld64 warns of each entry.
                has_weak_tables: false,
            },
            Format::Coff => Limits {
                narrowest_address: Width::Long,
                address_alignment: 1,
                data_alignment: 1 << 13,
                thread_alignment: 16,
                named_sections: 32_000,
                has_far_data: false,
                has_blank_threads: false,
                has_weak_tables: true,
            },
        }
    }

    /// How every label that the compiler makes up begins. Assemblers drop such names.
    pub fn own_prefix(self) -> &'static str {
        match self {
            Format::MachO => "Lq",
            Format::Elf | Format::Coff => ".Lq",
        }
    }

    /// Likewise for a label of data. Apple's linker has to see those.
    pub fn data_prefix(self) -> &'static str {
        match self {
            Format::MachO => "lq",
            Format::Elf | Format::Coff => ".Lq",
        }
    }
}
