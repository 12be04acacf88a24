//! The emitter, which expands allocated instructions into real ones and has them encoded or
//! printed.
//!
//! This file has the helpers that all its parts use, and the implementation of
//! [`codegen::Emitter`]. Listings in this folder are in AT&T order, with the destination last.

mod atomic;
mod condition;
mod fixed_frame;
mod frame;
mod inst;
mod leave;
mod thread;
mod vector;

use iced_x86::{Code, OpKind};

use super::arg::{Arg, Mem, Target, Via};
use super::form::{self, Family, Form, form};
use super::inst::{Cc, Test, X64};
use super::regs::{R10, R11, RAX};
use super::{Amd64, encode, packed, print};
use crate::arch::{reg, wide};
use crate::codegen::mach::Constant;
use crate::codegen::regalloc::{Location, Spill};
use crate::codegen::{self, Arrival, Callee, CodeBuffer, Frame, Label, Settings};
use crate::image::{Format, RelocTarget};
use crate::ir::{Slot, Symbol, Ty, Width};
use crate::machine::abi::Note;
use crate::machine::{Class, PReg, Size};

/// What the processor's flags are known to hold, which can save a comparison.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flags {
    Unknown,
    /// The flags come from an overflow check's arithmetic, and nothing may change them before the
    /// test that reads them.
    Reserved,
    /// The zero and sign flags describe this operand.
    Result(Arg),
    /// The zero and sign flags describe the first operand, to which the second has been added. The
    /// carry flag says whether the first is below the second.
    Sum(Arg, Arg),
    /// The flags are those of this comparison of these operands.
    Compared(super::inst::Comparison, Arg, Arg),
}

/// Writes the code of one function.
pub(crate) struct Emitter<'a> {
    buffer: &'a mut CodeBuffer<Option<Cc>>,
    settings: &'a Settings<'a>,
    layout: frame::FrameLayout<'a>,
    flags: Flags,
    /// The slow paths of thread-local lookups, which are emitted at the end of the function.
    first_uses: Vec<thread::FirstUse>,
}

fn long(reg: PReg) -> Arg {
    Arg::Reg(reg, Width::Long)
}

fn word(reg: PReg) -> Arg {
    Arg::Reg(reg, Width::Word)
}

/// Returns whether `arg` is `reg`, or an address that uses it.
fn mentions(arg: Arg, reg: PReg) -> bool {
    match arg {
        Arg::Reg(other, _) => other == reg,
        Arg::Mem(mem) => mem.base == Some(reg) || mem.index == Some(reg),
        _ => false,
    }
}

/// Returns an immediate for an operation of `width`. With `is_byte` it is encoded as one
/// sign-extended byte.
fn immediate(imm: i64, width: Width, is_byte: bool) -> Arg {
    use OpKind::*;
    let kinds = [
        [Immediate8, Immediate16, Immediate32, Immediate32to64],
        [Immediate8, Immediate8to16, Immediate8to32, Immediate8to64],
    ];
    Arg::Imm(imm, kinds[usize::from(is_byte)][width as usize])
}

/// Returns the address of the byte at `offset` in the function's literal pool.
fn in_literals(offset: i32) -> Mem {
    Mem::linked(Via::Distance, RelocTarget::Literals, offset)
}

impl Emitter<'_> {
    /// Encodes or prints one real instruction. `args` has the destination first.
    #[inline(always)]
    fn put(&mut self, form: Form, args: &[Arg]) {
        if self.flags != Flags::Reserved {
            self.flags = Flags::Unknown;
        }
        if self.buffer.is_text() {
            print::print(self.buffer, self.settings.names(), form, args);
        } else {
            encode::encode(self.buffer, form.code, args);
        }
    }

    /// Returns an SSE register that any instruction may overwrite.
    fn scratch(&self) -> PReg {
        self.settings.registers().scratch[1]
    }

    /// Emits raw bytes, such as prefixes, which assembly spells with `.byte`.
    fn prefix(&mut self, bytes: &[u8]) {
        if !self.buffer.is_text() {
            return self.buffer.bytes().extend_from_slice(bytes);
        }
        for byte in bytes {
            self.buffer.print(format_args!("\t.byte {byte:#x}\n"));
        }
    }

    /// Emits a two-operand instruction, in the form that suits the kind of `from`.
    #[inline]
    fn apply(&mut self, family: &Family, width: Width, to: Arg, from: Arg) {
        match from {
            Arg::Imm(imm, _) => self.apply_imm(family, width, to, imm),
            Arg::Reg(..) => self.put(family.from_reg.at(width), &[to, from]),
            _ => self.put(family.from_mem.at(width), &[to, from]),
        }
    }

    /// Emits a two-operand instruction with an immediate, in one byte if that is possible.
    fn apply_imm(&mut self, family: &Family, width: Width, to: Arg, imm: i64) {
        let imm = width.signed(imm as u64);
        let (forms, is_byte) = match &family.from_byte {
            Some(short) if i8::try_from(imm).is_ok() => (short, true),
            _ => (&family.from_imm, false),
        };
        self.put(forms.at(width), &[to, immediate(imm, width, is_byte)]);
    }

    fn lea(&mut self, to: PReg, mem: Mem) {
        self.sum(Width::Long, to, mem);
    }

    /// Emits a `lea` of any width, which computes the sum that `mem` stands for.
    fn sum(&mut self, width: Width, to: PReg, mem: Mem) {
        self.put(form::LEA.at(width), &[Arg::Reg(to, width), Arg::Mem(mem)]);
    }

    /// Adds `bits` to the literal pool, and returns the operand that reads them.
    fn literal(&mut self, bits: u64) -> Arg {
        Arg::Mem(in_literals(self.buffer.literal(bits) as i32))
    }

    /// Works as [`Self::literal`] does for a vector, which is aligned to 16.
    fn vector_literal(&mut self, bits: u128) -> Arg {
        Arg::Mem(in_literals(self.buffer.vector_literal(bits) as i32))
    }

    /// Emits `movl $imm, to`, which clears the upper half and leaves the flags alone.
    fn load_word(&mut self, to: PReg, imm: i32) {
        let imm = immediate(imm.into(), Width::Word, false);
        self.put(form(Code::Mov_r32_imm32, "movl"), &[word(to), imm]);
    }

    /// Sets `reg` to zero, without changing the flags if they are reserved.
    fn clear(&mut self, reg: PReg) {
        match reg.class() {
            Class::Int if self.flags == Flags::Reserved => self.load_word(reg, 0),
            Class::Int => self.apply(&form::XOR, Width::Word, word(reg), word(reg)),
            Class::Float => self.put(form(Code::Xorps_xmm_xmmm128, "xorps"), &[long(reg); 2]),
        }
    }

    /// Moves the low `width` bits of `from` into `to`. The rest of `to` becomes zero, except that a
    /// move between SSE registers copies all of the register.
    fn load_bits(&mut self, to: PReg, width: Width, from: Arg) {
        let pair = wide(width);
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
                self.put(form::FLOAT_STORE[wide(width)], &[Arg::Mem(to), from])
            }
            _ => self.apply(&form::MOV, width, Arg::Mem(to), from),
        }
    }

    /// Loads a constant or an address, with the shortest instruction that serves.
    fn load_constant(&mut self, to: PReg, constant: Constant) {
        match constant {
            Constant::Bits(0, _) => self.clear(to),
            Constant::Bits(bits, _) if to.class() == Class::Float => {
                let literal = self.literal(bits);
                self.load_bits(to, Width::Long, literal);
            }
            Constant::Bits(bits @ ..=0xffff_ffff, _) => self.load_word(to, bits as i32),
            Constant::Bits(bits, _) if i32::try_from(bits as i64).is_ok() => {
                self.apply_imm(&form::MOV, Width::Long, long(to), bits as i64)
            }
            Constant::Bits(bits, _) => self.put(
                form(Code::Mov_r64_imm64, "movabsq"),
                &[long(to), Arg::Imm(bits as i64, OpKind::Immediate64)],
            ),
            Constant::Literal(offset) => self.lea(to, in_literals(offset)),
            Constant::Table(_) => unreachable!("a table has been placed"),
            Constant::Vector(_) => unreachable!("a vector goes to `load_vector`"),
            Constant::Slot(slot, offset) => self.lea(to, self.layout.slot(slot, offset)),
            Constant::Global(symbol, offset) => self.load_address(to, symbol, offset),
        }
    }

    /// Loads the address `symbol + offset`: with `lea` if the symbol is at a fixed distance from
    /// the code, and otherwise through a pointer that the linker or loader fills in.
    fn load_address(&mut self, to: PReg, symbol: Symbol, offset: i32) {
        let linked = |via, offset| Mem::linked(via, RelocTarget::Symbol(symbol), offset);
        if self.settings.is_near(symbol) {
            return self.lea(to, linked(Via::Distance, offset));
        }
        let entry = if self.settings.platform.format == Format::Coff {
            // COFF has no GOT, but MinGW's start-up code points this word at a DLL's data.
            in_literals(self.buffer.pointer_to(symbol) as i32)
        } else if self.settings.symbols[symbol].is_far {
            // GNU ld would relax a plain GOT load to a `lea`, and then find that it does not reach.
            self.lea(to, linked(Via::GotEntry, 0));
            Mem::at(to, 0)
        } else {
            linked(Via::Got, 0)
        };
        self.load_bits(to, Width::Long, Arg::Mem(entry));
        if offset != 0 {
            self.lea(to, Mem::at(to, offset));
        }
    }

    /// Jumps to `to` if `cc` holds, or always if it is `None`. The two float conditions test the
    /// parity flag too, which a NaN sets.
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

    /// Emits `body` behind a branch that skips it if `cc` holds.
    fn unless(&mut self, cc: Cc, body: impl FnOnce(&mut Self)) {
        let end = self.buffer.new_label();
        self.jump_if(Some(cc), end);
        body(self);
        self.buffer.bind(end);
    }

    /// Emits a call or a tail call, in the form `direct` or `indirect` as the callee requires.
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

/// The prefix that exempts an indirect jump from needing a landing pad.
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
            layout: frame::FrameLayout::new(frame),
            flags: Flags::Unknown,
            first_uses: Vec::new(),
        }
    }

    fn buffer(&mut self) -> &mut CodeBuffer<Option<Cc>> {
        self.buffer
    }

    fn describe_entry(&mut self) {
        if self.layout.frame.freed > 0 {
            self.describe_return_address(self.layout.frame.freed as i32);
        }
    }

    fn start_block(&mut self, has_frame: bool) {
        self.flags = Flags::Unknown;
        if !self.layout.frame.is_fixed {
            self.describe_frame(has_frame);
        }
    }

    fn prologue(&mut self) {
        if self.layout.frame.below_incoming > 0 {
            self.widen_arguments();
        }
        if self.layout.frame.is_fixed {
            self.build_fixed_frame();
        } else {
            self.build_frame();
        }
    }

    fn landing_pad(&mut self, arrival: Arrival) {
        // The jump of a switch has the `notrack` prefix, so its targets need no landing pad.
        if arrival != Arrival::Switch {
            self.put(form(Code::Endbr64, "endbr64"), &[]);
        }
    }

    fn save_vector(&mut self, from: PReg, slot: Slot, offset: i32) {
        let to = Arg::Mem(self.layout.slot(slot, offset));
        self.put(form::VECTOR_STORE, &[to, long(from)]);
    }

    fn copy(&mut self, to: PReg, from: PReg) {
        self.load_bits(to, Width::Long, long(from));
    }

    fn exchange(&mut self, a: PReg, b: PReg, _: PReg) {
        self.put(form::XCHG.at(Width::Long), &[long(a), long(b)]);
    }

    fn reload(&mut self, to: PReg, from: Spill) {
        self.load_bits(to, Width::Long, Arg::Mem(self.layout.spill(from)));
    }

    fn spill(&mut self, to: Spill, from: PReg) {
        self.store(Width::Long, self.layout.spill(to), long(from));
    }

    fn move_vector(&mut self, to: Location, from: Location, size: Size) {
        let form = match (to, from) {
            (Location::Spill(_), _) => &packed::STORE,
            (_, Location::Spill(_)) => &packed::LOAD,
            _ => &packed::COPY,
        };
        let [to, from] = [to, from].map(|it| match it {
            Location::Reg(reg) => Some(long(reg)),
            Location::Spill(spill) => Some(Arg::Mem(self.layout.spill(spill))),
        });
        self.packed(form, size, [to, None, from], None);
    }

    fn load_vector(&mut self, to: PReg, bits: u128, size: Size) {
        let to = Some(long(to));
        let form = match (bits, size) {
            // An instruction on 128 bits clears the upper half too.
            (0, _) => return self.packed(&packed::PXOR, Size::V128, [to; 3], None),
            (u128::MAX, _) => return self.packed(&packed::PCMPEQD, size, [to; 3], None),
            (_, Size::V256) => &packed::LOAD_TWICE,
            _ => &packed::COPY,
        };
        let literal = self.vector_literal(bits);
        self.packed(form, size, [to, None, Some(literal)], None);
    }

    fn materialize(&mut self, to: Location, constant: Constant) {
        match (to, constant) {
            (Location::Reg(to), _) => self.load_constant(to, constant),
            (Location::Spill(to), Constant::Bits(bits, ty))
                if let Ok(imm) = i32::try_from(ty.width().signed(bits)) =>
            {
                let to = Arg::Mem(self.layout.spill(to));
                self.apply_imm(&form::MOV, Width::Long, to, imm.into());
            }
            // No integer register is free, so `rax` waits in the scratch register meanwhile.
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

    fn body_from_pointer(&self) -> i32 {
        self.layout.body_from_pointer()
    }

    fn incoming_from_body(&self) -> i32 {
        self.layout.incoming_from_body()
    }

    fn reclaim(&mut self, bytes: u32) {
        self.grow(bytes as i32);
    }

    fn sibling_call(&mut self, callee: Callee, freed: u32, has_frame: bool) {
        self.leave(has_frame, freed as i32);
        if let Some(Note(bits)) = self.settings.note(callee, freed) {
            self.load_constant(R10, Constant::Bits(bits, Ty::Long));
            self.apply(&form::ADD, Width::Long, long(R10), long(R11));
        }
        match callee {
            Callee::Indirect if self.layout.frame.is_fixed => self.end_epilogue_indirectly(),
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

    /// Emits a jump through a table, whose entries are distances from its start.
    ///
    /// ```text
    /// cmp $count, index; jae default
    /// movslq (table,index,4), target
    /// add table, target
    /// jmp *target
    /// ```
    fn switch(&mut self, operands: &[Location], count: usize, default: Label) {
        let [index, table, target] = [0, 1, 2].map(|at| reg(operands[at]));
        self.apply_imm(&form::CMP, Width::Long, long(index), count as i64);
        self.jump_if(Some(Cc::AboveOrEqual), default);
        let entry = Arg::Mem(Mem::at(table, 0).indexed(index, 4));
        let movslq = form::SIGN_EXTEND[Width::Word as usize][1];
        self.put(movslq, &[long(target), entry]);
        self.apply(&form::ADD, Width::Long, long(target), long(table));
        if self.settings.has_landing_pads() {
            self.prefix(&[NOTRACK]);
        }
        self.put(JUMP_INDIRECT, &[long(target)]);
    }

    fn ret(&mut self, has_frame: bool) {
        // The instruction frees the arguments, if its operand can count them.
        let freed = u16::try_from(self.layout.area(has_frame)).unwrap_or(0);
        self.leave(has_frame, freed.into());
        if freed == 0 {
            return self.put(form(Code::Retnq, "ret"), &[]);
        }
        let freed = Arg::Imm(freed.into(), OpKind::Immediate16);
        self.put(form(Code::Retnq_imm16, "ret"), &[freed]);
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
        for done in (0..size).step_by(10) {
            let nop = encode::nop((size - done).min(10) as usize);
            self.buffer.bytes().extend_from_slice(nop);
        }
    }
}
