//! GNU assembly text. The target has printed each function's instructions; this adds the rest.

use std::fmt::Arguments;
use std::io::Write;

use super::elf::{PROPERTY_SECTION, property_note};
use crate::base::Id;
use crate::image::{
    self, Binding, Contents, Data, Datum, Image, Layout, Part, Processor, Section, Symbol,
    SymbolKind,
};

/// The most bytes of data on one line.
const BYTES_PER_LINE: usize = 64;

/// With `separate`, each definition that names no section gets one of its own.
pub(crate) fn write(image: &Image, separate: bool) -> Vec<u8> {
    let layout = Layout::new(image, separate);
    let code_size: usize = image.functions.iter().map(|code| code.body.len()).sum();
    let mut printer = Printer {
        image,
        out: Vec::with_capacity(code_size + 128 * image.symbols.len()),
    };
    if image.machine.processor == Processor::Rv64 {
        // Branches have their sizes already, so the linker must not move code.
        printer.text(".option norelax\n.option rvc\n");
    }
    printer.declarations();
    for section in layout.sections.iter() {
        printer.section(&section.info);
        for &(_, part) in &section.parts {
            printer.part(part, section.info.contents);
        }
    }
    for data in &layout.common {
        printer.linkage(data.symbol);
        printer.text(".comm ").name(data.symbol);
        printer.format(format_args!(", {}, {}\n", data.size, data.align));
    }
    if let Some(note) = &property_note(image) {
        printer.format(format_args!(
            "\n.section {PROPERTY_SECTION},\"a\",@note\n.balign 8\n"
        ));
        printer.text("\t.ascii ").string(note).text("\n");
    }
    printer.text("\n.section .note.GNU-stack,\"\",@progbits\n");
    printer.out
}

struct Printer<'a> {
    image: &'a Image,
    out: Vec<u8>,
}

impl Printer<'_> {
    /// Source files, aliases and the linkage of imports.
    fn declarations(&mut self) {
        let image = self.image;
        for file in image.debug.files.ids() {
            self.format(format_args!(".file {} ", file.index() + 1));
            self.string(image.debug.file_name(file)).text("\n");
        }
        for (symbol, info) in image.symbols.entries() {
            let has_alias = image::has_alias(&info.name);
            if has_alias {
                self.text(".weakref ").text(&image::alias(symbol));
                self.text(", ").name(symbol).text("\n");
            }
            // An import that only its alias mentions would be weak.
            let needs_linkage = has_alias || info.hidden || info.binding == Binding::Weak;
            if info.kind == SymbolKind::Import && needs_linkage {
                self.linkage(symbol);
            }
        }
    }

    fn section(&mut self, section: &Section) {
        self.text("\n.section ").string(&section.name).text(",\"");
        self.out.extend(section.flags.letters());
        self.text(match section.contents {
            Contents::Bytes => "\",@progbits\n",
            Contents::Zeros => "\",@nobits\n",
            Contents::Note => "\",@note\n",
            Contents::PreinitArray => "\",@preinit_array\n",
            Contents::InitArray => "\",@init_array\n",
            Contents::FiniArray => "\",@fini_array\n",
        });
    }

    fn part(&mut self, part: Part, contents: Contents) {
        self.format(format_args!("\n.balign {}\n", part.align()));
        match part {
            Part::Literals(code) => self.out.extend_from_slice(&code.literals.body),
            Part::Code(code) => {
                self.label(code.symbol, "function")
                    .text("\t.cfi_startproc\n");
                self.out.extend_from_slice(&code.body);
                self.text("\t.cfi_endproc\n.size ").name(code.symbol);
                self.text(", .-").reference(code.symbol).text("\n");
            }
            Part::Data(data) => {
                let is_tls = self.image.symbols[data.symbol].thread_local;
                self.label(data.symbol, if is_tls { "tls_object" } else { "object" });
                match contents {
                    Contents::Zeros => self.zeros(data.size),
                    _ => self.items(data),
                }
                self.text(".size ").name(data.symbol);
                self.format(format_args!(", {}\n", data.size));
            }
        }
    }

    fn items(&mut self, data: &Data) {
        for item in &data.items {
            match *item {
                Datum::Bytes(ref bytes) => {
                    for line in bytes.chunks(BYTES_PER_LINE) {
                        self.text("\t.ascii ").string(line).text("\n");
                    }
                }
                Datum::Zeros(count) => self.zeros(count),
                Datum::Address {
                    symbol,
                    offset,
                    width,
                } => {
                    self.text(["\t.byte ", "\t.short ", "\t.int ", "\t.quad "][width as usize]);
                    self.reference(symbol);
                    if offset != 0 {
                        self.format(format_args!("{offset:+}"));
                    }
                    self.text("\n");
                }
            }
        }
    }

    fn zeros(&mut self, count: u64) {
        // GNU as warns of an empty run.
        if count > 0 {
            self.format(format_args!("\t.zero {count}\n"));
        }
    }

    fn label(&mut self, symbol: Symbol, kind: &str) -> &mut Self {
        self.linkage(symbol);
        self.text(".type ").name(symbol).text(", @").text(kind);
        self.text("\n").name(symbol).text(":\n")
    }

    fn linkage(&mut self, symbol: Symbol) {
        let info = &self.image.symbols[symbol];
        let binding = match info.binding {
            Binding::Global => Some(".globl "),
            Binding::Weak => Some(".weak "),
            Binding::Local | Binding::Common => None,
        };
        for directive in binding.into_iter().chain(info.hidden.then_some(".hidden ")) {
            self.text(directive).name(symbol).text("\n");
        }
    }

    fn name(&mut self, symbol: Symbol) -> &mut Self {
        image::write_full_name(&mut self.out, &self.image.symbols[symbol].name);
        self
    }

    /// The symbol as an expression holds it.
    fn reference(&mut self, symbol: Symbol) -> &mut Self {
        image::write_name(&mut self.out, &self.image.symbols, symbol);
        self
    }

    fn string(&mut self, bytes: &[u8]) -> &mut Self {
        image::write_string(&mut self.out, bytes);
        self
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.out.extend_from_slice(text.as_bytes());
        self
    }

    fn format(&mut self, text: Arguments) {
        self.out.write_fmt(text).expect("a vector takes any write");
    }
}
