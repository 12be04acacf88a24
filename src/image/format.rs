//! The kinds of object file, and what each can express.

use super::{Processor, Width};

/// A kind of object file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Elf,
    MachO,
    Coff,
}

/// What a format can express on a processor. The front end refuses input that goes beyond it.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The narrowest address that data may hold.
    pub narrowest_address: Width,
    /// The alignment that an address in data must have.
    pub address_alignment: u64,
    /// The greatest alignment of data.
    pub data_alignment: u64,
    /// The greatest alignment of thread-local data.
    pub thread_alignment: u64,
    /// The most sections that the input may name.
    pub named_sections: usize,
    /// Whether zeroed data may lie beyond the reach of the code.
    pub has_far_data: bool,
    /// Whether zeroed thread-local data takes no room in the file.
    pub has_blank_threads: bool,
    /// Whether a jump table or a stack map may point into a function that could be replaced.
    pub has_weak_tables: bool,
}

impl Format {
    /// Returns what the format can express on this processor.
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
                // Mach-O allows 255 sections, and the rest are left for the compiler's own.
                named_sections: 240,
                has_far_data: false,
                has_blank_threads: true,
                // ld64 would warn about each entry of such a table.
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

    /// Returns the prefix of the labels that the compiler makes up. Assemblers leave such names out
    /// of the symbol table.
    pub fn own_prefix(self) -> &'static str {
        match self {
            Format::MachO => "Lq",
            Format::Elf | Format::Coff => ".Lq",
        }
    }

    /// Returns the prefix of the labels that the compiler makes up for data. Apple's linker has to
    /// see these, so there they stay in the object's symbol table.
    pub fn data_prefix(self) -> &'static str {
        match self {
            Format::MachO => "lq",
            Format::Elf | Format::Coff => ".Lq",
        }
    }
}
