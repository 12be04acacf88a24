//! Prints an image as assembly for COFF, in the dialect that GNU as and Clang share.

use crate::image::write::asm::Printer;
use crate::image::{Binding, Contents, Layout, Part, Section, SectionFlags, Symbol, SymbolKind};

// The storage classes and the type of a function's entry in the symbol table.
const EXTERNAL_CLASS: u8 = 2;
const STATIC_CLASS: u8 = 3;
const FUNCTION_TYPE: u8 = 32;

/// Prints the whole image.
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
    // A linker keeps the unwind information, and so keeps whatever that refers to.
    if let Some(function) = layout.sections.iter().find_map(|it| it.described()) {
        let maps = out.image.names().maps_label(function);
        out.format(format_args!("\n.section .xdata\n\t.rva {maps}\n"));
    }
    for data in &layout.common {
        out.text(".comm ").name(data.symbol).extent(data);
    }
}

/// Prints the directive that starts a section.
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
    let is_writable = section.has(SectionFlags::WRITABLE);
    out.text(if is_writable { "w" } else { "r" });
    if section.has(SectionFlags::EXCLUDED) {
        out.text("n");
    }
    out.text("\"\n");
}

/// Prints one part of a section that has these contents.
fn define(out: &mut Printer, part: Part, contents: Contents) {
    out.align(part.align());
    match part {
        Part::Literals(code) => _ = out.bytes(&code.literals.body),
        Part::Maps(function, maps) => out.maps(function, maps),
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
            out.data(data, contents);
        }
    }
}

/// Prints a definition's linkage and its label.
fn label(out: &mut Printer, symbol: Symbol) {
    out.binding(symbol);
    out.name(symbol).text(":\n");
}
