//! The container: headers, and each section's place in the file.

use object::LittleEndian;
use object::elf::{self, FileFlags};
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, SectionHeader};

use crate::Error;
use crate::image::{Contents, Machine, OutputSection, Part};

/// No reader needs a section's bytes to be aligned further than this in the file.
const MAX_FILE_ALIGN: u64 = 64;

/// A string table.
pub(super) struct Strings(Vec<u8>);

impl Strings {
    pub fn new() -> Strings {
        Strings(vec![0])
    }

    /// Adds the string that the pieces spell, and returns its offset.
    pub fn add(&mut self, pieces: &[&[u8]]) -> u32 {
        let offset = self.0.len() as u32;
        for piece in pieces {
            self.0.extend_from_slice(piece);
        }
        self.0.push(0);
        offset
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

enum Body<'a> {
    Absent,
    Bytes(&'a [u8]),
    Parts(&'a [(u64, Part<'a>)]),
}

pub(super) struct File<'a> {
    machine: &'a Machine,
    encoder: Encoder<LittleEndian>,
    /// All but the null section.
    sections: Vec<(SectionHeader, Body<'a>)>,
    names: Strings,
    size: u64,
}

impl<'a> File<'a> {
    pub fn new(machine: &'a Machine, encoder: Encoder<LittleEndian>) -> File<'a> {
        File {
            machine,
            encoder,
            sections: Vec::new(),
            names: Strings::new(),
            size: encoder.file_header_size(),
        }
    }

    /// Adds a section whose name comes in pieces, and returns its index.
    pub fn add(&mut self, name: &[&[u8]], mut header: SectionHeader, bytes: &'a [u8]) -> u32 {
        header.sh_name = self.names.add(name);
        header.sh_size = bytes.len() as u64;
        self.place(header, Body::Bytes(bytes))
    }

    pub fn add_parts(&mut self, section: &'a OutputSection) -> u32 {
        let header = SectionHeader {
            sh_name: self.names.add(&[&section.name]),
            sh_type: match section.attributes.contents {
                Contents::Bytes => elf::SHT_PROGBITS,
                Contents::Zeros => elf::SHT_NOBITS,
                Contents::Note => elf::SHT_NOTE,
                Contents::PreinitArray => elf::SHT_PREINIT_ARRAY,
                Contents::InitArray => elf::SHT_INIT_ARRAY,
                Contents::FiniArray => elf::SHT_FINI_ARRAY,
            },
            sh_flags: section.attributes.flags,
            sh_size: section.size,
            sh_addralign: section.align,
            ..SectionHeader::default()
        };
        match section.attributes.contents {
            Contents::Zeros => self.place(header, Body::Absent),
            _ => self.place(header, Body::Parts(&section.parts)),
        }
    }

    fn place(&mut self, mut header: SectionHeader, body: Body<'a>) -> u32 {
        header.sh_offset = self
            .size
            .next_multiple_of(header.sh_addralign.min(MAX_FILE_ALIGN));
        if !matches!(body, Body::Absent) {
            self.size = header.sh_offset + header.sh_size;
        }
        self.sections.push((header, body));
        self.sections.len() as u32
    }

    pub fn finish(mut self) -> Result<Vec<u8>, Error> {
        let encoder = self.encoder;
        let sh_name = self.names.add(&[b".shstrtab"]);
        let names = std::mem::take(&mut self.names.0);
        let mut file: File = self;
        let header = SectionHeader {
            sh_name,
            sh_size: names.len() as u64,
            ..encoder.strtab_section_header()
        };
        let shstrtab_index = file.place(header, Body::Bytes(&names));
        let layout = FileHeaderLayout {
            e_shoff: file.size.next_multiple_of(encoder.address_size()),
            section_num: shstrtab_index + 1,
            shstrtab_index,
            ..FileHeaderLayout::default()
        };

        let headers_size = u64::from(layout.section_num) * encoder.section_header_size();
        let mut out = zeroed(layout.e_shoff + headers_size)?;
        encoder
            .file_header(&mut &mut out[..], &file.header(), &layout)
            .map_err(|error| Error::new(error.to_string()))?;
        let (bodies, mut headers) = out.split_at_mut(layout.e_shoff as usize);
        encoder.null_section_header(&mut headers, &layout);
        for (header, body) in &file.sections {
            encoder.section_header(&mut headers, header);
            let start = header.sh_offset as usize;
            match body {
                Body::Absent => {}
                Body::Bytes(bytes) => bodies[start..][..bytes.len()].copy_from_slice(bytes),
                Body::Parts(parts) => copy_parts(parts, file.machine, &mut bodies[start..]),
            }
        }
        Ok(out)
    }

    fn header(&self) -> FileHeader {
        // GNU ld honours the flag only in a file that is marked as using GNU's extensions.
        let mut flags = self.sections.iter().map(|(header, _)| header.sh_flags);
        let retains = flags.any(|flags| flags.0 & elf::SHF_GNU_RETAIN.0 != 0);
        FileHeader {
            os_abi: if retains {
                elf::ELFOSABI_GNU
            } else {
                elf::ELFOSABI_NONE
            },
            e_type: elf::ET_REL,
            e_machine: self.machine.elf_machine,
            e_flags: FileFlags(self.machine.elf_flags),
            ..FileHeader::default()
        }
    }
}

/// Pages that are never written take no memory, so long runs of zeros in data cost nothing.
fn zeroed(size: u64) -> Result<Vec<u8>, Error> {
    // `vec!` aborts when it is refused, so ask first.
    match usize::try_from(size) {
        Ok(size) if Vec::<u8>::new().try_reserve_exact(size).is_ok() => Ok(vec![0; size]),
        _ => Err(Error::new(format!(
            "an object of {size} bytes does not fit in memory"
        ))),
    }
}

fn copy_parts(parts: &[(u64, Part)], machine: &Machine, out: &mut [u8]) {
    let mut end = 0;
    for &(offset, part) in parts {
        let start = offset as usize;
        if let Part::Code(_) = part {
            for (byte, &padding) in out[end..start]
                .iter_mut()
                .zip(machine.padding.iter().cycle())
            {
                *byte = padding;
            }
        }
        part.copy_to(&mut out[start..]);
        end = start + part.size() as usize;
    }
}
