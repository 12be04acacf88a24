//! The directives for Mach-O.

use super::{OLDEST_SYSTEM, THREAD_BOOTSTRAP};
use crate::image::write::asm::Printer;
use crate::image::{
    Binding, Contents, Data, Layout, Part, Processor, Section, SectionFlags, Symbol,
};

pub(in crate::image::write) fn print(out: &mut Printer, layout: &Layout, separate: bool) {
    let image = out.image;
    out.format(format_args!(".build_version macos, {OLDEST_SYSTEM}, 0\n"));
    out.source_files();
    for section in layout.sections.iter() {
        if section.info.contents != Contents::Zeros {
            open(out, &section.info);
        }
        for &(_, part) in &section.parts {
            define(out, part, &section.info);
        }
    }
    for data in image
        .data
        .iter()
        .filter(|it| image.symbols[it.symbol].thread_local)
    {
        out.text("\n.section __DATA,__thread_vars,thread_local_variables");
        out.align(8);
        label(out, data.symbol);
        let first = image.names().annex(data.symbol);
        out.format(format_args!("\t.quad {THREAD_BOOTSTRAP}, 0, {first}\n"));
    }
    for data in &layout.common {
        linkage(out, data.symbol);
        out.text(".comm ").name(data.symbol);
        extent(out, data);
    }
    if separate {
        out.text("\n.subsections_via_symbols\n");
    }
}

fn open(out: &mut Printer, section: &Section) {
    out.text("\n.section ").bytes(&section.name);
    out.text(match section.contents {
        Contents::InitArray => ",mod_init_funcs",
        Contents::FiniArray => ",mod_term_funcs",
        _ if section.has(SectionFlags::THREAD_LOCAL) => ",thread_local_regular",
        _ => ",regular",
    });
    let attributes = [
        (SectionFlags::EXECUTABLE, "pure_instructions"),
        (SectionFlags::RETAINED, "no_dead_strip"),
    ];
    let present = attributes.into_iter().filter(|it| section.has(it.0));
    for ((_, attribute), separator) in present.zip([",", "+"]) {
        out.text(separator).text(attribute);
    }
    out.text("\n");
}

fn define(out: &mut Printer, part: Part, section: &Section) {
    let (symbol, image) = (part.symbol(), out.image);
    let (annex, is_thread_local) = (
        image.names().annex(symbol),
        image.symbols[symbol].thread_local,
    );
    if let (Part::Data(data), Contents::Zeros) = (part, section.contents) {
        if is_thread_local {
            out.format(format_args!(".tbss {annex}"));
        } else {
            linkage(out, symbol);
            out.text(".zerofill ")
                .bytes(&section.name)
                .text(",")
                .name(symbol);
        }
        return extent(out, data);
    }
    out.align(part.align());
    match part {
        Part::Literals(code) => _ = out.bytes(&code.literals.body),
        Part::Code(code) => {
            label(out, symbol);
            // Assemblers and ld64 would compact the rules as if there were only a prologue. This
            // one says nothing new of a callee-saved register, but has no compact form.
            let saved = if image.machine.processor == Processor::Amd64 {
                3
            } else {
                19
            };
            out.format(format_args!(
                "\t.cfi_startproc\n\t.cfi_same_value {saved}\n"
            ));
            out.bytes(&code.body).text("\t.cfi_endproc\n");
        }
        Part::Data(data) => {
            match is_thread_local {
                true => out.format(format_args!("{annex}:\n")),
                false => label(out, symbol),
            }
            out.items(data);
        }
    }
}

fn extent(out: &mut Printer, data: &Data) {
    out.format(format_args!(
        ", {}, {}\n",
        data.size.max(1),
        data.align.ilog2()
    ));
}

fn label(out: &mut Printer, symbol: Symbol) {
    linkage(out, symbol);
    out.name(symbol).text(":\n");
}

fn linkage(out: &mut Printer, symbol: Symbol) {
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
