//! The directives for COFF.

use crate::image::write::asm::Printer;
use crate::image::{Binding, Contents, Layout, Part, Section, SectionFlags, Symbol, SymbolKind};

const EXTERNAL_CLASS: u8 = 2;
const STATIC_CLASS: u8 = 3;
const FUNCTION_TYPE: u8 = 32;

pub(in crate::image::write) fn print(out: &mut Printer, layout: &Layout) {
    out.source_files();
    for (symbol, info) in out.image.symbols.entries() {
        // An import that only its alias mentions would be weak.
        if out.alias(symbol) && info.kind == SymbolKind::Import {
            out.declare(".globl", symbol);
        }
    }
    for section in layout.sections.iter() {
        open(out, &section.info);
        for &(_, part) in &section.parts {
            define(out, part, section.info.contents);
        }
    }
    for data in &layout.common {
        out.text(".comm ").name(data.symbol).extent(data);
    }
}

fn open(out: &mut Printer, section: &Section) {
    // GNU's assembler has opened these already, and warns of any flags.
    if let b".text" | b".data" | b".bss" = &*section.name {
        out.text("\n").bytes(&section.name).text("\n");
        return;
    }
    out.text("\n.section ").string(&section.name).text(",\"");
    out.text(match section.contents {
        Contents::Zeros => "b",
        _ if section.has(SectionFlags::EXECUTABLE) => "x",
        _ => "d",
    });
    out.text(if section.has(SectionFlags::WRITABLE) {
        "w"
    } else {
        "r"
    });
    out.text(if section.has(SectionFlags::EXCLUDED) {
        "n\"\n"
    } else {
        "\"\n"
    });
}

fn define(out: &mut Printer, part: Part, contents: Contents) {
    out.align(part.align());
    match part {
        Part::Literals(code) => _ = out.bytes(&code.literals.body),
        Part::Code(code) => {
            let class = match out.image.symbols[code.symbol].binding {
                Binding::Local => STATIC_CLASS,
                _ => EXTERNAL_CLASS,
            };
            out.text(".def ").name(code.symbol);
            out.format(format_args!(
                "; .scl {class}; .type {FUNCTION_TYPE}; .endef\n"
            ));
            label(out, code.symbol);
            if code.prologue.is_empty() {
                out.bytes(&code.body);
            } else {
                out.declare("\t.seh_proc", code.symbol);
                out.bytes(&code.body).text("\t.seh_endproc\n");
            }
        }
        Part::Data(data) => {
            label(out, data.symbol);
            match contents {
                Contents::Zeros => out.zeros(data.size),
                _ => out.items(data),
            }
        }
    }
}

fn label(out: &mut Printer, symbol: Symbol) {
    match out.image.symbols[symbol].binding {
        Binding::Global => out.declare(".globl", symbol),
        Binding::Weak => out.declare(".weak", symbol),
        Binding::Local | Binding::Common => {}
    }
    out.name(symbol).text(":\n");
}
