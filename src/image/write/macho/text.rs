//! Prints an image as assembly for Mach-O, in the dialect of LLVM's assembler.
//!
//! A thread-local's symbol names a descriptor of three words: the routine that finds the variable,
//! a key that the loader fills in, and the address of the initial value. That value has a label of
//! its own, the symbol's *annex*.

use super::{OLDEST_SYSTEM, THREAD_BOOTSTRAP};
use crate::base::Id;
use crate::image::write::asm::Printer;
use crate::image::write::dwarf;
use crate::image::{
    Binding, Code, Contents, FileId, Layout, Part, Processor, Section, SectionFlags, Symbol,
};

/// Prints the whole image. With `separate`, the linker may drop unused definitions.
pub(in crate::image::write) fn print(out: &mut Printer, layout: &Layout, separate: bool) {
    let image = out.image;
    out.format(format_args!(".build_version macos, {OLDEST_SYSTEM}, 0\n"));
    out.source_files();
    for section in layout.sections.iter() {
        if section.info.contents != Contents::Zeros {
            open_section(out, &section.info);
        }
        for &(_, part) in &section.parts {
            define(out, part, &section.info);
        }
    }
    let thread_locals = image
        .data
        .iter()
        .filter(|data| image.symbols[data.symbol].thread_local);
    for data in thread_locals {
        out.text("\n.section __DATA,__thread_vars,thread_local_variables");
        out.align(8);
        print_label(out, data.symbol);
        let initial = image.names().annex(data.symbol);
        out.format(format_args!("\t.quad {THREAD_BOOTSTRAP}, 0, {initial}\n"));
    }
    for data in &layout.common {
        print_linkage(out, data.symbol);
        out.text(".comm ").name(data.symbol).extent(data);
    }
    if !image.debug.files.is_empty() {
        print_debug_unit(out);
    }
    // Without `.subsections_via_symbols`, LLVM's assembler for AArch64 resolves a call to a weak
    // function in the same section, so the function cannot be overridden. That directive also lets
    // the linker drop data that is reached only by its section's bounds, which must be kept.
    let is_weak = |code: &Code| image.symbols[code.symbol].binding == Binding::Weak;
    let must_separate = !separate && image.functions.iter().any(is_weak);
    for data in &image.data {
        if must_separate && image.symbols[data.symbol].section.is_some() {
            out.declare(".no_dead_strip", data.symbol);
        }
    }
    if separate || must_separate {
        out.text("\n.subsections_via_symbols\n");
    }
}

/// Prints a DWARF compilation unit that lists every function. The assembler makes only a line
/// table, and the linker and `dsymutil` keep only the lines of the functions that a unit lists.
fn print_debug_unit(out: &mut Printer) {
    let image = out.image;
    out.text("\n.section __DWARF,__debug_abbrev,regular,debug\n");
    // These two abbreviations are for a unit, with a name, a directory and a line table, and for a
    // function, with a name, a start and an end.
    out.text("\t.byte 1, 0x11, 1, 0x03, 0x08, 0x1b, 0x08, 0x10, 0x06, 0, 0\n");
    out.text("\t.byte 2, 0x2e, 0, 0x03, 0x08, 0x11, 0x01, 0x12, 0x01, 0, 0, 0\n");
    out.text("\n.section __DWARF,__debug_info,regular,debug\n");
    // The header has the length, the version, the offset of the abbreviations and the size of an
    // address. The final 1 starts the unit's entry, by the number of its abbreviation.
    out.text("\t.long Lq_unit_end-Lq_unit\nLq_unit:\n\t.short 3\n\t.long 0\n\t.byte 8, 1\n");
    let directory = dwarf::directory(image).unwrap_or_default();
    for text in [image.debug.file_name(FileId::new(0)), &directory] {
        out.text("\t.asciz ").string(text).text("\n");
    }
    // The unit's line table is at the start of its section.
    out.text("\t.long 0\n");
    for code in &image.functions {
        let name = &image.symbols[code.symbol].name;
        out.text("\t.byte 2\n\t.asciz ").string(name);
        out.text("\n\t.quad ").name(code.symbol);
        out.format(format_args!(", Lq_end{}\n", code.symbol.index()));
    }
    out.text("\t.byte 0\nLq_unit_end:\n");
}

/// Prints the directive that starts a section which has bytes.
fn open_section(out: &mut Printer, section: &Section) {
    out.text("\n.section ").bytes(&section.name);
    out.text(match section.contents {
        Contents::InitArray => ",mod_init_funcs",
        Contents::StackMaps => ",regular,live_support",
        _ if section.has(SectionFlags::THREAD_LOCAL) => ",thread_local_regular",
        _ => ",regular",
    });
    let attributes = [
        (SectionFlags::EXECUTABLE, "pure_instructions"),
        (SectionFlags::RETAINED, "no_dead_strip"),
    ];
    let present = attributes.into_iter().filter(|it| section.has(it.0));
    // A comma comes before the first attribute, and a plus sign before the second.
    for ((_, attribute), separator) in present.zip([",", "+"]) {
        out.text(separator).text(attribute);
    }
    out.text("\n");
}

/// Prints one part of a section. Zeros are reserved by a directive that names the section itself.
fn define(out: &mut Printer, part: Part, section: &Section) {
    let image = out.image;
    let symbol = part.symbol();
    let annex = image.names().annex(symbol);
    let is_thread_local = image.symbols[symbol].thread_local;
    if let (Part::Data(data), Contents::Zeros) = (part, section.contents) {
        if is_thread_local {
            out.format(format_args!(".tbss {annex}"));
        } else {
            print_linkage(out, symbol);
            out.text(".zerofill ").bytes(&section.name);
            out.text(",").name(symbol);
        }
        return out.extent(data);
    }
    out.align(part.align());
    match part {
        Part::Literals(code) => _ = out.bytes(&code.literals.body),
        Part::Maps(function, maps) => out.maps(function, maps),
        Part::Code(code) => {
            print_label(out, symbol);
            out.text("\t.cfi_startproc\n");
            // Assemblers and ld64 would make a compact encoding of the unwind rules, as if there
            // were only a prologue. These extra rules say nothing new, but have no compact form,
            // which on x86-64 holds at most six registers. DWARF's register 16 is the return
            // address there, and its register 19 is `x19` on AArch64.
            out.text(match image.machine.processor {
                Processor::Amd64 => "\t.rept 7\n\t.cfi_offset 16, -8\n\t.endr\n",
                _ => "\t.cfi_same_value 19\n",
            });
            out.bytes(&code.body).text("\t.cfi_endproc\n");
            if !image.debug.files.is_empty() {
                out.format(format_args!("Lq_end{}:\n", symbol.index()));
            }
        }
        Part::Data(data) => {
            if is_thread_local {
                out.format(format_args!("{annex}:\n"));
            } else {
                print_label(out, symbol);
            }
            out.data(data, section.contents);
        }
    }
}

/// Prints a definition's linkage and its label.
fn print_label(out: &mut Printer, symbol: Symbol) {
    print_linkage(out, symbol);
    out.name(symbol).text(":\n");
}

/// Prints the directives for a symbol's binding and visibility.
fn print_linkage(out: &mut Printer, symbol: Symbol) {
    let info = &out.image.symbols[symbol];
    if matches!(info.binding, Binding::Global | Binding::Weak) {
        out.declare(".globl", symbol);
    }
    if info.binding == Binding::Weak {
        out.declare(".weak_definition", symbol);
    }
    if info.hidden {
        out.declare(".private_extern", symbol);
    }
}
