//! Expands allocated instructions into real ones.

mod atomic;
mod fixed_frame;
mod frame;
mod inst;
mod thread;
mod vector;

use iced_x86::{Code, OpKind};

use super::arg::{Arg, Mem, Target, Via};
use super::form::{self, Family, Form, form};
use super::inst::{Cc, Test, X64};
use super::regs::{R11, RAX};
use super::{Amd64, encode, packed, print};
use crate::arch::reg;
use crate::codegen::mach::Constant;
use crate::codegen::regalloc::{Location, Spill};
use crate::codegen::{self, Arrival, Callee, CodeBuffer, Frame, Label, Settings};
use crate::image::{Format, RelocTarget};
use crate::ir::{Slot, Width};
use crate::machine::{Class, PReg, Size};

/// What the flags are known to say, which can save a comparison.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flags {
    Unknown,
    /// The next test needs them as they are.
    Kept,
    /// The zero flag describes this register.
    Result(Arg),
    Compared(super::inst::Comparison, Arg, Arg),
}

pub(crate) struct Emitter<'a> {
    buffer: &'a mut CodeBuffer<Option<Cc>>,
    settings: &'a Settings<'a>,
    frame: frame::Shape<'a>,
    flags: Flags,
    first_uses: Vec<thread::FirstUse>,
}

fn long(reg: PReg) -> Arg {
    Arg::Reg(reg, Width::Long)
}

fn word(reg: PReg) -> Arg {
    Arg::Reg(reg, Width::Word)
}

/// An immediate of the operation's own width, or of one byte.
fn immediate(imm: i64, width: Width, is_byte: bool) -> Arg {
    use OpKind::*;
    let kinds = [
        [Immediate8, Immediate16, Immediate32, Immediate32to64],
        [Immediate8, Immediate8to16, Immediate8to32, Immediate8to64],
    ];
    Arg::Imm(imm, kinds[usize::from(is_byte)][width as usize])
}

impl Emitter<'_> {
    #[inline(always)]
    fn put(&mut self, form: Form, args: &[Arg]) {
        if self.flags != Flags::Kept {
            self.flags = Flags::Unknown;
        }
        if self.buffer.is_text() {
            print::print(self.buffer, self.settings.names(), form, args);
        } else {
            encode::encode(self.buffer, form.code, args);
        }
    }

    /// An SSE register that is free for any instruction's own use.
    fn scratch(&self) -> PReg {
        self.settings.registers().scratch[1]
    }

    /// Bytes that are no instruction on their own.
    fn prefix(&mut self, bytes: &[u8]) {
        if !self.buffer.is_text() {
            return self.buffer.bytes().extend_from_slice(bytes);
        }
        for byte in bytes {
            self.buffer.print(format_args!("\t.byte {byte:#x}\n"));
        }
    }

    /// Picks the form of a two-operand instruction by its source.
    #[inline]
    fn apply(&mut self, family: &Family, width: Width, to: Arg, from: Arg) {
        match from {
            Arg::Imm(imm, _) => self.apply_imm(family, width, to, imm),
            Arg::Reg(..) => self.put(family.from_reg.at(width), &[to, from]),
            _ => self.put(family.from_mem.at(width), &[to, from]),
        }
    }

    fn apply_imm(&mut self, family: &Family, width: Width, to: Arg, imm: i64) {
        let imm = width.signed(imm as u64);
        let short = family
            .from_byte
            .as_ref()
            .filter(|_| i8::try_from(imm).is_ok());
        self.put(
            short.unwrap_or(&family.from_imm).at(width),
            &[to, immediate(imm, width, short.is_some())],
        );
    }

    fn lea(&mut self, to: PReg, mem: Mem) {
        self.sum(Width::Long, to, mem);
    }

    /// An addressing mode's arithmetic, at any width.
    fn sum(&mut self, width: Width, to: PReg, mem: Mem) {
        self.put(form::LEA.at(width), &[Arg::Reg(to, width), Arg::Mem(mem)]);
    }

    fn literal(&mut self, bits: u64) -> Arg {
        Arg::Mem(Mem::linked(
            Via::Distance,
            RelocTarget::Literals,
            self.buffer.literal(bits) as i32,
        ))
    }

    fn clear(&mut self, reg: PReg) {
        match reg.class() {
            Class::Int if self.flags == Flags::Kept => self.put(
                form(Code::Mov_r32_imm32, "movl"),
                &[word(reg), immediate(0, Width::Word, false)],
            ),
            Class::Int => self.apply(&form::XOR, Width::Word, word(reg), word(reg)),
            Class::Float => self.put(
                form(Code::Xorps_xmm_xmmm128, "xorps"),
                &[long(reg), long(reg)],
            ),
        }
    }

    /// The low `width` bits of `from`, with zeros above unless both are SSE registers.
    fn load_bits(&mut self, to: PReg, width: Width, from: Arg) {
        let pair = form::wide(width);
        let form = match (to.class(), from) {
            (Class::Int, Arg::Reg(from, _)) if from.class() == Class::Float => {
                form::FLOAT_TO_BITS[pair]
            }
            (Class::Int, _) => form::ZERO_EXTEND[width as usize],
            (Class::Float, Arg::Reg(from, _)) if from.class() == Class::Int => {
                form::BITS_TO_FLOAT[pair]
            }
            (Class::Float, Arg::Reg(..)) => form(Code::Movaps_xmm_xmmm128, "movaps"),
            (Class::Float, _) => form::FLOAT_LOAD[pair],
        };
        self.put(form, &[Arg::Reg(to, width.max(Width::Word)), from]);
    }

    fn store(&mut self, width: Width, to: Mem, from: Arg) {
        match from {
            Arg::Reg(reg, _) if reg.class() == Class::Float => {
                self.put(form::FLOAT_STORE[form::wide(width)], &[Arg::Mem(to), from])
            }
            _ => self.apply(&form::MOV, width, Arg::Mem(to), from),
        }
    }

    fn load_constant(&mut self, to: PReg, constant: Constant) {
        match constant {
            Constant::Bits(0, _) => self.clear(to),
            Constant::Bits(bits, _) if to.class() == Class::Float => {
                let literal = self.literal(bits);
                self.load_bits(to, Width::Long, literal);
            }
            Constant::Bits(bits @ ..=0xffff_ffff, _) => {
                self.put(
                    form(Code::Mov_r32_imm32, "movl"),
                    &[
                        word(to),
                        immediate((bits as i32).into(), Width::Word, false),
                    ],
                );
            }
            Constant::Bits(bits, _) if i32::try_from(bits as i64).is_ok() => {
                self.apply_imm(&form::MOV, Width::Long, long(to), bits as i64)
            }
            Constant::Bits(bits, _) => self.put(
                form(Code::Mov_r64_imm64, "movabsq"),
                &[long(to), Arg::Imm(bits as i64, OpKind::Immediate64)],
            ),
            Constant::Literal(offset) => self.lea(
                to,
                Mem::linked(Via::Distance, RelocTarget::Literals, offset),
            ),
            Constant::Table(_) => unreachable!("a table has been placed"),
            Constant::Slot(slot, offset) => self.lea(to, self.frame.slot(slot, offset)),
            Constant::Global(symbol, offset) if self.settings.is_near(symbol) => {
                self.lea(
                    to,
                    Mem::linked(Via::Distance, RelocTarget::Symbol(symbol), offset),
                );
            }
            Constant::Global(symbol, offset) => {
                let mut entry = Mem::linked(Via::Got, RelocTarget::Symbol(symbol), 0);
                if self.settings.platform.format == Format::Coff {
                    // There is no GOT, but MinGW points this at a library's data as a program starts.
                    let pointer = self.buffer.pointer_to(symbol) as i32;
                    entry = Mem::linked(Via::Distance, RelocTarget::Literals, pointer);
                } else if self.settings.symbols[symbol].is_far {
                    // GNU ld would make the load a `lea`, and then find that it does not reach.
                    self.lea(
                        to,
                        Mem::linked(Via::GotEntry, RelocTarget::Symbol(symbol), 0),
                    );
                    entry = Mem::at(to, 0);
                }
                self.load_bits(to, Width::Long, Arg::Mem(entry));
                if offset != 0 {
                    self.lea(to, Mem::at(to, offset));
                }
            }
        }
    }

    /// `None` jumps always.
    fn jump_if(&mut self, cc: Option<Cc>, to: Label) {
        match cc {
            Some(Cc::FloatNotEqual) => {
                self.jump_if(Some(Cc::NotEqual), to);
                self.jump_if(Some(Cc::Parity), to);
            }
            Some(Cc::FloatEqual) => {
                self.unless(Cc::Parity, |this| this.jump_if(Some(Cc::Equal), to))
            }
            _ if !self.buffer.is_text() => self.buffer.branch(cc, to),
            _ => {
                let Form { name, suffix, .. } = form::jump(cc, true);
                self.buffer
                    .print(format_args!("\t{name}{suffix} {}\n", self.buffer.name(to)));
            }
        }
    }

    fn unless(&mut self, cc: Cc, body: impl FnOnce(&mut Self)) {
        let end = self.buffer.new_label();
        self.jump_if(Some(cc), end);
        body(self);
        self.buffer.bind(end);
    }

    fn transfer_control(&mut self, callee: Callee, direct: Form, indirect: Form) {
        match callee {
            Callee::Symbol(symbol) => {
                self.put(direct, &[Arg::function(RelocTarget::Symbol(symbol))])
            }
            Callee::Indirect => self.put(indirect, &[long(R11)]),
            Callee::System => self.put(form(Code::Syscall, "syscall"), &[]),
        }
    }
}

/// Exempts an indirect jump from needing a landing pad.
const NOTRACK: u8 = 0x3e;
const CALL: Form = form(Code::Call_rel32_64, "call");
const CALL_INDIRECT: Form = form(Code::Call_rm64, "call *");
const JUMP_INDIRECT: Form = form(Code::Jmp_rm64, "jmp *");

impl<'a> codegen::Emitter<'a, Amd64> for Emitter<'a> {
    fn new(
        buffer: &'a mut CodeBuffer<Option<Cc>>,
        frame: &'a Frame,
        settings: &'a Settings<'a>,
    ) -> Self {
        Emitter {
            buffer,
            settings,
            frame: frame::Shape::new(frame),
            flags: Flags::Unknown,
            first_uses: Vec::new(),
        }
    }

    fn buffer(&mut self) -> &mut CodeBuffer<Option<Cc>> {
        self.buffer
    }

    fn start_block(&mut self, has_frame: bool) {
        self.flags = Flags::Unknown;
        if !self.frame.frame.is_fixed {
            self.describe_frame(has_frame);
        }
    }

    fn prologue(&mut self) {
        match self.frame.frame.is_fixed {
            true => self.build_fixed_frame(),
            false => self.build_frame(),
        }
    }

    fn epilogue(&mut self) {
        match self.frame.frame.is_fixed {
            true => self.remove_fixed_frame(),
            false => self.remove_frame(),
        }
    }

    fn landing_pad(&mut self, arrival: Arrival) {
        // A switch jumps with `notrack`.
        if arrival != Arrival::Switch {
            self.put(form(Code::Endbr64, "endbr64"), &[]);
        }
    }

    fn save_vector(&mut self, from: PReg, slot: Slot, offset: i32) {
        let to = Arg::Mem(self.frame.slot(slot, offset));
        self.put(form(Code::Movups_xmmm128_xmm, "movups"), &[to, long(from)]);
    }

    fn copy(&mut self, to: PReg, from: PReg) {
        self.load_bits(to, Width::Long, long(from));
    }

    fn reload(&mut self, to: PReg, from: Spill) {
        self.load_bits(to, Width::Long, Arg::Mem(self.frame.spill(from)));
    }

    fn spill(&mut self, to: Spill, from: PReg) {
        self.store(Width::Long, self.frame.spill(to), long(from));
    }

    fn move_vector(&mut self, to: Location, from: Location, size: Size) {
        let form = match (to, from) {
            (Location::Spill(_), _) => &packed::STORE,
            (_, Location::Spill(_)) => &packed::LOAD,
            _ => &packed::COPY,
        };
        let [to, from] = [to, from].map(|it| match it {
            Location::Reg(reg) => Some(long(reg)),
            Location::Spill(spill) => Some(Arg::Mem(self.frame.spill(spill))),
        });
        self.packed(form, size, [to, None, from], None);
    }

    fn materialize(&mut self, to: Location, constant: Constant) {
        match (to, constant) {
            (Location::Reg(to), _) => self.load_constant(to, constant),
            (Location::Spill(to), Constant::Bits(bits, ty))
                if let Ok(imm) = i32::try_from(ty.width().signed(bits)) =>
            {
                self.apply_imm(
                    &form::MOV,
                    Width::Long,
                    Arg::Mem(self.frame.spill(to)),
                    imm.into(),
                );
            }
            (Location::Spill(to), _) => {
                self.copy(self.scratch(), RAX);
                self.load_constant(RAX, constant);
                self.spill(to, RAX);
                self.copy(RAX, self.scratch());
            }
        }
    }

    #[inline]
    fn inst(&mut self, inst: X64, operands: &[Location]) {
        self.expand(inst, operands);
    }

    fn call(&mut self, callee: Callee) {
        self.transfer_control(callee, CALL, CALL_INDIRECT);
    }

    fn sibling_call(&mut self, callee: Callee) {
        match callee {
            Callee::Indirect if self.frame.frame.is_fixed => self.end_epilogue_indirectly(),
            _ => self.transfer_control(callee, form::jump(None, false), JUMP_INDIRECT),
        }
    }

    fn jump(&mut self, to: Label) {
        self.jump_if(None, to);
    }

    fn branch(&mut self, test: Test, operands: &[Location], when: bool, to: Label) {
        self.compare(test, operands);
        self.jump_if(Some(if when { test.cc } else { test.cc.negated() }), to);
    }

    fn switch(&mut self, operands: &[Location], count: usize, default: Label) {
        let [index, table, target] = [0, 1, 2].map(|at| reg(operands[at]));
        self.apply_imm(&form::CMP, Width::Long, long(index), count as i64);
        self.jump_if(Some(Cc::AboveOrEqual), default);
        let entry = Mem {
            index: Some(index),
            scale: 4,
            ..Mem::at(table, 0)
        };
        self.put(
            form::SIGN_EXTEND[Width::Word as usize][1],
            &[long(target), Arg::Mem(entry)],
        );
        self.apply(&form::ADD, Width::Long, long(target), long(table));
        if self.settings.has_landing_pads() {
            self.prefix(&[NOTRACK]);
        }
        self.put(JUMP_INDIRECT, &[long(target)]);
    }

    fn ret(&mut self) {
        self.put(form(Code::Retnq, "ret"), &[]);
    }

    fn out_of_line(&mut self) {
        for first_use in std::mem::take(&mut self.first_uses) {
            self.make_block(first_use);
        }
    }

    fn trap(&mut self) {
        self.put(form(Code::Ud2, "ud2"), &[]);
    }

    fn branch_size(cc: Option<Cc>, distance: i64) -> u32 {
        if i8::try_from(distance - 2).is_ok() {
            2
        } else {
            5 + u32::from(cc.is_some())
        }
    }

    fn write_branch(&mut self, cc: Option<Cc>, _: Label, distance: i64, size: u32) {
        let target = Target::Distance(distance - i64::from(size));
        self.put(form::jump(cc, size == 2), &[Arg::Target(target)]);
    }

    fn write_nops(&mut self, size: u32) {
        let sizes = (0..size).step_by(10).map(|done| (size - done).min(10));
        sizes.for_each(|size| {
            self.buffer
                .bytes()
                .extend_from_slice(encode::nop(size as usize))
        });
    }
}
