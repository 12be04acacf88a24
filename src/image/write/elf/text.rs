//! Prints an image as assembly for ELF, in the dialect that GNU as and Clang share.

use super::numbers::{PROPERTY_SECTION, property_note};
use crate::image::write::asm::Printer;
use crate::image::{Binding, Contents, Layout, OutputSection, Part, Processor, Symbol, SymbolKind};

/// Prints the whole image.
pub(in crate::image::write) fn print(out: &mut Printer, layout: &Layout) {
    let image = out.image;
    if image.machine.processor == Processor::Rv64 {
        // Branches have their sizes already, so the linker must not move code.
        out.text(".option norelax\n.option rvc\n");
    }
    out.source_files();
    for (symbol, info) in image.symbols.entries() {
        // An import that only its alias mentions would be weak.
        let needs_linkage = out.alias(symbol) || info.hidden || info.binding == Binding::Weak;
        if info.kind == SymbolKind::Import && needs_linkage {
            linkage(out, symbol);
        }
    }
    for section in layout.sections.iter() {
        open(out, section);
        for &(_, part) in &section.parts {
            define(out, part, section.info.contents);
        }
    }
    for data in &layout.common {
        linkage(out, data.symbol);
        out.text(".comm ").name(data.symbol);
        out.format(format_args!(", {}, {}\n", data.size, data.align));
    }
    if let Some(note) = &property_note(image) {
        out.format(format_args!(
            "\n.section {PROPERTY_SECTION},\"a\",@note\n.balign 8\n"
        ));
        out.text("\t.ascii ").string(note).text("\n");
    }
    out.text("\n.section .note.GNU-stack,\"\",@progbits\n");
}

/// Prints the directive that starts a section.
fn open(out: &mut Printer, output: &OutputSection) {
    let section = &output.info;
    out.text("\n.section ").string(&section.name).text(",\"");
    out.bytes(&Vec::from_iter(section.flags.letters()));
    if let Some(function) = output.described() {
        let inside = out.image.names().return_label(function, 0);
        return out.format(format_args!("o\",@progbits,{inside}\n"));
    }
    out.text(match section.contents {
        Contents::Bytes | Contents::StackMaps => "\",@progbits\n",
        Contents::Zeros => "\",@nobits\n",
        Contents::Note => "\",@note\n",
        Contents::PreinitArray => "\",@preinit_array\n",
        Contents::InitArray => "\",@init_array\n",
        Contents::FiniArray => "\",@fini_array\n",
    });
}

/// Prints one part of a section that has these contents.
fn define(out: &mut Printer, part: Part, contents: Contents) {
    out.align(part.align());
    match part {
        Part::Literals(code) => _ = out.bytes(&code.literals.body),
        Part::Maps(function, maps) => out.maps(function, maps),
        Part::Code(code) => {
            label(out, code.symbol, "function");
            out.text("\t.cfi_startproc\n").bytes(&code.body);
            out.text("\t.cfi_endproc\n.size ").name(code.symbol);
            out.text(", .-").reference(code.symbol).text("\n");
        }
        Part::Data(data) => {
            let is_tls = out.image.symbols[data.symbol].thread_local;
            let kind = if is_tls { "tls_object" } else { "object" };
            label(out, data.symbol, kind);
            out.data(data, contents);
            out.text(".size ").name(data.symbol);
            out.format(format_args!(", {}\n", data.size));
        }
    }
}

/// Prints a definition's linkage, its type `kind` and its label.
fn label(out: &mut Printer, symbol: Symbol, kind: &str) {
    linkage(out, symbol);
    out.text(".type ").name(symbol).text(", @").text(kind);
    out.text("\n").name(symbol).text(":\n");
}

/// Prints the directives for a symbol's binding and visibility.
fn linkage(out: &mut Printer, symbol: Symbol) {
    out.binding(symbol);
    if out.image.symbols[symbol].hidden {
        out.declare(".hidden", symbol);
    }
}
