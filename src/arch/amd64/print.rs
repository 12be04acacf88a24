//! Turns a real instruction into a line for the GNU assembler.

use super::arg::{Arg, Mem, Target, Via};
use super::form::Form;
use super::inst::Cc;
use crate::codegen::CodeBuffer;
use crate::image::{RelocTarget, Symbols};
use crate::ir::Width;
use crate::machine::{Class, PReg};

type Buffer = CodeBuffer<Option<Cc>>;

pub(super) fn print(out: &mut Buffer, symbols: &Symbols, form: Form, args: &[Arg]) {
    out.print(format_args!("\t{}{}", form.name, form.suffix));
    for (at, arg) in args.iter().rev().enumerate() {
        // An indirect call's name ends in the star that goes before its operand.
        out.text().extend_from_slice(if at > 0 {
            b", "
        } else if form.name.ends_with('*') {
            b""
        } else {
            b" "
        });
        match *arg {
            Arg::Reg(reg, width) => register(out, reg, width),
            Arg::Wide(reg) => out.print(format_args!("%ymm{}", reg.number())),
            Arg::Mem(mem) => memory(out, symbols, mem),
            Arg::ThreadPointer => out.text().extend_from_slice(b"%fs:0"),
            Arg::Imm(imm, _) => out.print(format_args!("${imm}")),
            Arg::Target(Target::Function(target)) => link(out, symbols, Via::Plt, target),
            Arg::Target(Target::Distance(_)) => unreachable!("text jumps to labels"),
        }
    }
    out.text().push(b'\n');
    // Given `@GOTPCREL`, assemblers choose the relocation that the encoder avoids.
    if let [_, Arg::Mem(mem)] = args
        && let Some((Via::Got, target)) = mem.link
    {
        out.text()
            .extend_from_slice(b"\t.reloc .-4, R_X86_64_GOTPCREL, ");
        link(out, symbols, Via::Got, target);
        out.text().extend_from_slice(b"-4\n");
    }
}

fn register(out: &mut Buffer, reg: PReg, width: Width) {
    out.print(format_args!("%{}", register_name(reg, width)));
}

pub(super) fn register_name(reg: PReg, width: Width) -> impl std::fmt::Display {
    const FIRST_EIGHT: [[&str; 8]; 4] = [
        ["al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil"],
        ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"],
        ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"],
        ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"],
    ];
    std::fmt::from_fn(move |out| match (reg.class(), reg.number()) {
        (Class::Float, number) => write!(out, "xmm{number}"),
        (_, number @ 8..) => write!(out, "r{number}{}", ["b", "w", "d", ""][width as usize]),
        (_, number) => out.write_str(FIRST_EIGHT[width as usize][usize::from(number)]),
    })
}

fn link(out: &mut Buffer, symbols: &Symbols, via: Via, target: RelocTarget) {
    out.print_target(symbols, target);
    out.text().extend_from_slice(match via {
        Via::Distance | Via::Got => b"",
        Via::GotEntry => b"@GOTPCREL",
        Via::Plt => b"@PLT",
        Via::ThreadOffset => b"@tpoff",
        Via::ThreadOffsetInGot => b"@gottpoff",
        Via::TlsDescriptor => b"@tlsgd",
    });
}

fn memory(out: &mut Buffer, symbols: &Symbols, mem: Mem) {
    let has_registers = mem.base.or(mem.index).is_some();
    if let Some((Via::Got, _)) = mem.link {
        out.text().push(b'0');
    } else if let Some((via, target)) = mem.link {
        link(out, symbols, via, target);
        if mem.offset != 0 {
            out.print(format_args!("{:+}", mem.offset));
        }
    } else if mem.offset != 0 || !has_registers {
        out.print(format_args!("{}", mem.offset));
    }
    if has_registers {
        out.text().push(b'(');
        if let Some(base) = mem.base {
            register(out, base, Width::Long);
        }
        if let Some(index) = mem.index {
            out.text().push(b',');
            register(out, index, Width::Long);
            out.print(format_args!(",{}", mem.scale));
        }
        out.text().push(b')');
    } else if mem.link.is_some() {
        out.text().extend_from_slice(b"(%rip)");
    }
}
