//! Expands allocated instructions into real ones.

use super::encode::{Emitter, Reg, fields, long, reaches, scaled};
use super::inst::{A64, Cc, Check, Comparison, Condition, Flexible, Shift, Test, form};
use super::{Arm64, SP, ZR, immediate, x};
use crate::arch::reg;
use crate::arch::risc::{Isa, Link, Transfer, fits};
use crate::codegen::regalloc::Location;
use crate::codegen::{Arrival, Callee, Label, Target, TlsModel};
use crate::image::{Field::*, Format, Reach::*, RelocKind, RelocTarget};
use crate::ir::{Symbol, Ty, Width};
use crate::machine::{Class, PReg};

const TEMPORARY: PReg = x(16);

/// A relocation, and the prefix that asks an assembler for ELF for it.
type Part = (RelocKind, &'static str);

const PAGE: Part = (RelocKind(Direct, High), "");
const GOT_PAGE: Part = (RelocKind(Got, High), ":got:");
const GOT_LOW: Part = (RelocKind(Got, LoadLow), ":got_lo12:");
const ADD_LOW: Part = (RelocKind(Direct, AddLow), ":lo12:");
const LOAD_LOW: Part = (RelocKind(Direct, LoadLow), ":lo12:");
const THREAD_HIGH: Part = (RelocKind(ThreadOffset, High), ":tprel_hi12:");
const THREAD_LOW: Part = (RelocKind(ThreadOffset, AddLow), ":tprel_lo12_nc:");
const THREAD_GOT_PAGE: Part = (RelocKind(ThreadOffsetInGot, High), ":gottprel:");
const THREAD_GOT_LOW: Part = (RelocKind(ThreadOffsetInGot, LoadLow), ":gottprel_lo12:");
const DESCRIPTOR_PAGE: Part = (RelocKind(ThreadDescriptor, High), ":tlsdesc:");
const DESCRIPTOR_LOAD: Part = (RelocKind(ThreadDescriptor, LoadLow), ":tlsdesc_lo12:");
const DESCRIPTOR_ADD: Part = (RelocKind(ThreadDescriptor, AddLow), ":tlsdesc_lo12:");

/// The 16-bit parts of a constant that differ from those of `background`, with their shifts.
fn parts(bits: u64, background: u64, width: Width) -> impl Iterator<Item = (u16, u32)> {
    let shifts = (0..width.bits()).step_by(16);
    shifts
        .map(move |shift| ((bits >> shift) as u16, shift))
        .filter(move |&(part, _)| part != background as u16)
}

impl Emitter<'_> {
    /// Apple's assembler takes a [suffix](Isa::suffix) instead.
    fn spelt(&self, (kind, prefix): Part) -> Part {
        (
            kind,
            if self.settings.platform.format == Format::Elf {
                prefix
            } else {
                ""
            },
        )
    }

    /// Whether a relocation can hold this offset. Mach-O's has 24 bits, and assemblers spoil a
    /// negative one.
    fn can_link(&self, offset: i32) -> bool {
        self.settings.platform.format == Format::Elf || (0..1 << 23).contains(&offset)
    }

    fn page(&mut self, to: PReg, part: Part, target: RelocTarget, offset: i32) {
        let (kind, prefix) = self.spelt(part);
        self.link(
            0x9000_0000 | fields(&[to]),
            Link(kind, target, offset),
            format_args!("adrp {}, {prefix}", long(to)),
            "",
        );
    }

    fn add_part(&mut self, to: PReg, part: Part, target: RelocTarget, offset: i32) {
        let (kind, prefix) = self.spelt(part);
        let (shift, after) = if kind == THREAD_HIGH.0 {
            (1 << 22, ", lsl #12")
        } else {
            (0, "")
        };
        let word = 0x9100_0000 | shift | fields(&[to, to]);
        self.link(
            word,
            Link(kind, target, offset),
            format_args!("add {0}, {0}, #{prefix}", long(to)),
            after,
        );
    }

    fn load_part(&mut self, to: PReg, base: PReg, part: Part, target: RelocTarget, offset: i32) {
        let (kind, prefix) = self.spelt(part);
        let word = 0xf940_0000 | (to.class() as u32) << 26 | fields(&[to, base]);
        self.link(
            word,
            Link(kind, target, offset),
            format_args!("ldr {}, [{}, #{prefix}", long(to), long(base)),
            "]",
        );
    }

    fn thread_pointer(&mut self, to: PReg) {
        self.put(
            0xd53b_d040 | fields(&[to]),
            format_args!("mrs {}, tpidr_el0", long(to)),
        );
    }

    fn load_int(&mut self, to: PReg, bits: u64) {
        let width = if bits >> 32 == 0 {
            Width::Word
        } else {
            Width::Long
        };
        let (dst, cost) = (Reg(to, width), |background| {
            parts(bits, background, width).count()
        });
        let background = if cost(u64::MAX) < cost(0) {
            u64::MAX
        } else {
            0
        };
        if cost(background) > 1 && immediate::logical(bits, width).is_some() {
            return self.alu(form::ORR, dst, ZR, Flexible::Imm(bits));
        }
        let mut parts = parts(bits, background, width);
        let (first, shift) = parts.next().unwrap_or((background as u16, 0));
        let form = if background == 0 {
            form::MOVZ
        } else {
            form::MOVN
        };
        self.move_wide(form, dst, first ^ background as u16, shift);
        parts.for_each(|(part, shift)| self.move_wide(form::MOVK, dst, part, shift));
    }

    fn load_float(&mut self, to: PReg, bits: u64, width: Width) {
        if let Some(field) = immediate::float(bits, width) {
            let value = if width == Width::Long {
                f64::from_bits(bits)
            } else {
                f32::from_bits(bits as u32).into()
            };
            self.move_float(Reg(to, width), field, value);
        } else if bits == 0 {
            Arm64::copy(self, to, ZR);
        } else if parts(bits, 0, width).count() > 2
            && let offset = self.buffer.literal(bits) as i32
            && self.can_link(offset)
        {
            self.page(TEMPORARY, PAGE, RelocTarget::Literals, offset);
            self.load_part(to, TEMPORARY, LOAD_LOW, RelocTarget::Literals, offset);
        } else {
            self.load_int(TEMPORARY, bits);
            Arm64::copy(self, to, TEMPORARY);
        }
    }

    fn count_ones(&mut self, dst: Reg, a: PReg, spare: PReg) {
        let (number, both) = (spare.number(), fields(&[spare, spare]));
        self.registers(form::FMOV_TO_FLOAT, [dst.1; 2], &[spare, a]);
        self.put(
            0x0e20_5800 | both,
            format_args!("cnt v{number}.8b, v{number}.8b"),
        );
        self.put(
            0x0e31_b800 | both,
            format_args!("addv b{number}, v{number}.8b"),
        );
        self.registers(form::FMOV_TO_INT, [Width::Word; 2], &[dst.0, spare]);
    }

    fn compare(&mut self, comparison: Comparison, operands: &[Location]) {
        let at = |operand| reg(operands[operand]);
        match comparison {
            Comparison::Int { form, width, a, b } => {
                self.alu(form, Reg(ZR, width), at(a), b.map(at))
            }
            Comparison::Float { width, a, b } => self.compare_floats(Reg(at(a), width), b.map(at)),
        }
    }
}

impl Isa for Arm64 {
    type Own = A64;
    type Condition = Condition;

    const STACK_POINTER: PReg = SP;
    const LINK: PReg = x(30);
    const ZERO: PReg = ZR;
    const SCRATCH: [PReg; 2] = super::REGISTERS.scratch;
    const RESULT: PReg = x(0);
    const TEMPORARY: PReg = TEMPORARY;
    const DWARF_FLOATS: u16 = 64;
    const POINTS_ABOVE_RECORD: bool = false;

    fn needs_quotes(name: &[u8]) -> bool {
        super::names::looks_like_operand(name)
    }

    fn suffix(format: Format, RelocKind(reach, field): RelocKind) -> &'static str {
        let [page, low] = match reach {
            _ if format == Format::Elf => return "",
            Direct => ["@PAGE", "@PAGEOFF"],
            Got => ["@GOTPAGE", "@GOTPAGEOFF"],
            ThreadDescriptor => ["@TLVPPAGE", "@TLVPPAGEOFF"],
            _ => return "",
        };
        if field == High { page } else { low }
    }

    /// `bti`, spelt as the hint that older assemblers and processors know it for.
    fn landing_pad(out: &mut Emitter, arrival: Arrival) {
        let hint = if arrival == Arrival::Call { 34 } else { 36 };
        out.put(0xd503_201f | hint << 5, format_args!("hint #{hint}"));
    }

    fn copy_vector(out: &mut Emitter, to: PReg, from: PReg) {
        out.copy_vector(to, from);
    }

    fn access_vector(out: &mut Emitter, is_store: bool, reg: PReg, address: (PReg, i32)) {
        out.access_vector(is_store, reg, address);
    }

    fn near_part(offset: i32, width: Width) -> i32 {
        let is_held = |&offset: &i32| fits(offset.into(), 9) || scaled(offset, width).is_some();
        [offset, offset & 0xfff]
            .into_iter()
            .find(is_held)
            .unwrap_or(0)
    }

    fn access(out: &mut Emitter, transfer: Transfer, reg: PReg, base: PReg, offset: i32) {
        out.access_offset(transfer, reg, base, offset);
    }

    fn access_pair(
        out: &mut Emitter,
        transfer: Transfer,
        regs: [PReg; 2],
        base: PReg,
        offset: i32,
    ) {
        out.pair(transfer, regs, base, offset);
    }

    fn copy(out: &mut Emitter, to: PReg, from: PReg) {
        let form = match (to.class(), from.class()) {
            (Class::Int, Class::Int) => return out.mov(to, from),
            (Class::Int, Class::Float) => form::FMOV_TO_INT,
            (Class::Float, Class::Int) => form::FMOV_TO_FLOAT,
            (Class::Float, Class::Float) => form::FMOV,
        };
        out.registers(form, [Width::Long; 2], &[to, from]);
    }

    fn load_bits(out: &mut Emitter, to: PReg, bits: u64, ty: Ty) {
        match to.class() {
            Class::Int => out.load_int(to, bits),
            Class::Float => out.load_float(to, bits, ty.width()),
        }
    }

    fn load_address(out: &mut Emitter, to: PReg, target: RelocTarget, offset: i32) {
        let linked = if out.can_link(offset) { offset } else { 0 };
        out.page(to, PAGE, target, linked);
        out.add_part(to, ADD_LOW, target, linked);
        if linked != offset {
            Arm64::add_offset(out, to, to, offset);
        }
    }

    fn load_from_got(out: &mut Emitter, to: PReg, symbol: Symbol) {
        out.page(to, GOT_PAGE, RelocTarget::Symbol(symbol), 0);
        out.load_part(to, to, GOT_LOW, RelocTarget::Symbol(symbol), 0);
    }

    fn thread_local(out: &mut Emitter, to: PReg, symbol: Symbol) {
        let target = RelocTarget::Symbol(symbol);
        match out.settings.tls_model(symbol) {
            TlsModel::LocalExec => {
                out.thread_pointer(to);
                out.add_part(to, THREAD_HIGH, target, 0);
                return out.add_part(to, THREAD_LOW, target, 0);
            }
            TlsModel::InitialExec => {
                out.page(to, THREAD_GOT_PAGE, target, 0);
                out.load_part(to, to, THREAD_GOT_LOW, target, 0);
            }
            TlsModel::Indexed | TlsModel::Table(_) => unreachable!("only x86-64 has these"),
            TlsModel::Descriptor => {
                out.page(to, DESCRIPTOR_PAGE, target, 0);
                out.load_part(to, to, DESCRIPTOR_LOAD, target, 0);
                out.access_offset(Transfer::RELOAD, x(1), to, 0);
                return out.jump_to_register(x(1), true);
            }
            TlsModel::GeneralDynamic => {
                out.page(to, DESCRIPTOR_PAGE, target, 0);
                out.load_part(x(1), to, DESCRIPTOR_LOAD, target, 0);
                out.add_part(to, DESCRIPTOR_ADD, target, 0);
                out.put_linked(
                    &[],
                    Link(RelocKind(ThreadDescriptor, Marker), target, 0),
                    format_args!(".tlsdesccall "),
                    format_args!(""),
                );
                out.jump_to_register(x(1), true);
            }
        }
        out.thread_pointer(TEMPORARY);
        out.alu(form::ADD, long(to), to, Flexible::plain(TEMPORARY));
    }

    fn add_offset(out: &mut Emitter, to: PReg, from: PReg, offset: i32) {
        let (form, size) = (
            if offset < 0 { form::SUB } else { form::ADD },
            offset.unsigned_abs().into(),
        );
        if immediate::arithmetic(size).is_some() {
            out.alu(form, long(to), from, Flexible::Imm(size));
        } else {
            out.load_int(TEMPORARY, size);
            out.alu_on_stack(form, to, from, TEMPORARY);
        }
    }

    fn grow_stack(out: &mut Emitter, size: PReg) {
        out.alu_on_stack(form::SUB, SP, SP, size);
    }

    #[inline]
    fn inst(out: &mut Emitter, inst: A64, operands: &[Location]) {
        let at = |operand| reg(operands[operand]);
        let source = |source| Emitter::source(operands, source);
        match inst {
            A64::Alu {
                form,
                width,
                dst,
                a,
                b,
            } => out.alu(form, Reg(at(dst), width), source(a), b.map(at)),
            A64::Registers { form, widths, regs } => {
                out.registers(
                    form,
                    widths,
                    &regs.map(source)[..regs.iter().flatten().count()],
                );
            }
            A64::Bitfield {
                field,
                width,
                dst,
                a,
            } => out.bitfield(field, Reg(at(dst), width), at(a)),
            A64::Rotate {
                count,
                width,
                dst,
                a,
            } => out.rotate(Reg(at(dst), width), at(a), count),
            A64::Select {
                form,
                comparison,
                cc,
                width,
                dst,
                then,
                otherwise,
            } => {
                out.compare(comparison, operands);
                out.choose(
                    form,
                    Reg(at(dst), width),
                    source(then),
                    source(otherwise),
                    cc,
                );
            }
            A64::CountOnes {
                width,
                dst,
                a,
                spare,
            } => out.count_ones(Reg(at(dst), width), at(a), at(spare)),
            A64::Ordered {
                transfer,
                reg,
                address,
            } => out.ordered(transfer, source(reg), at(address)),
            A64::Atomic(atomic) => out.atomic(atomic.allocated(operands)),
            A64::Vector(inst) => out.vector(inst, operands),
            A64::Fence(order) => out.fence(order),
            A64::Indexed {
                transfer,
                reg,
                base,
                index,
            } => out.access_indexed(transfer, source(reg), at(base), index.map(at)),
        }
    }

    fn call(out: &mut Emitter, callee: Callee, returns: bool) {
        let symbol = match callee {
            Callee::Symbol(symbol) => symbol,
            Callee::System => return out.put(0xd400_0001, format_args!("svc #0")),
            Callee::Indirect if returns => return out.jump_to_register(Arm64::CALLEE, true),
            // A function's landing pad takes a jump only through `x16` or `x17`.
            Callee::Indirect => {
                out.mov(TEMPORARY, Arm64::CALLEE);
                return out.jump_to_register(TEMPORARY, false);
            }
        };
        let (name, word, kind) = match returns {
            true => ("bl", 0x9400_0000, RelocKind(Call, Branch)),
            false => ("b", 0x1400_0000, RelocKind(Jump, Branch)),
        };
        out.link(
            word,
            Link(kind, RelocTarget::Symbol(symbol), 0),
            format_args!("{name} "),
            "",
        );
    }

    fn switch(out: &mut Emitter, [index, base, target]: [PReg; 3], count: usize, default: Label) {
        let mut limit = Flexible::Imm(count as u64);
        if immediate::arithmetic(count as u64).is_none() {
            out.load_int(TEMPORARY, count as u64);
            limit = Flexible::plain(TEMPORARY);
        }
        out.alu(form::CMP, long(ZR), index, limit);
        out.buffer.branch(Some(Check::Flags((), Cc::HS)), default);
        let entry = Transfer::Load {
            from: Width::Word,
            to: Width::Long,
            signed: true,
        };
        out.access_indexed(entry, target, base, Flexible::Shifted(index, Shift::Lsl, 2));
        out.alu(form::ADD, long(target), target, Flexible::plain(base));
        out.jump_to_register(target, false);
    }

    fn ret(out: &mut Emitter) {
        out.put(0xd65f_03c0, format_args!("ret"));
    }

    fn trap(out: &mut Emitter) {
        out.put(0xd420_0000 | 1000 << 5, format_args!("brk #1000"));
    }

    fn condition(out: &mut Emitter, test: Test, operands: &[Location], when: bool) -> Condition {
        let condition = match test {
            Check::Flags(comparison, cc) => {
                out.compare(comparison, operands);
                Check::Flags((), cc)
            }
            Check::Zero {
                reg: tested,
                width,
                is_zero,
            } => Check::Zero {
                reg: reg(operands[tested]),
                width,
                is_zero,
            },
            Check::Bit {
                reg: tested,
                bit,
                is_zero,
            } => Check::Bit {
                reg: reg(operands[tested]),
                bit,
                is_zero,
            },
        };
        if when { condition } else { condition.negated() }
    }

    fn not_negative(reg: PReg) -> Condition {
        Check::Bit {
            reg,
            bit: 63,
            is_zero: true,
        }
    }

    /// The opposite condition can skip a plain branch. Beyond the reach of that, the branch goes
    /// through an address that four instructions work out.
    fn branch_size(condition: Option<Condition>, distance: i64) -> u32 {
        let skip = 4 * u32::from(condition.is_some());
        match () {
            () if reaches(condition, distance) => 4,
            () if reaches(None, distance - i64::from(skip)) => skip + 4,
            () => skip + 20,
        }
    }

    fn write_branch(
        out: &mut Emitter,
        mut condition: Option<Condition>,
        to: Label,
        mut distance: i64,
        mut size: u32,
    ) {
        if let Some(skipping) = condition.take_if(|_| size > 4) {
            out.short_branch(
                Some(skipping.negated()),
                format_args!(".+{size}"),
                size.into(),
            );
            (distance, size) = (distance - 4, size - 4);
        }
        if size == 4 {
            return out.short_branch(condition, out.buffer.name(to), distance);
        }
        let offset = Arm64::SCRATCH[1];
        out.put(
            0x1000_0000 | fields(&[TEMPORARY]),
            format_args!("adr {}, .", long(TEMPORARY)),
        );
        out.move_wide(form::MOVZ, Reg(offset, Width::Word), distance as u16, 0);
        out.move_wide(
            form::MOVK,
            Reg(offset, Width::Word),
            (distance >> 16) as u16,
            16,
        );
        let offset = Flexible::Extended {
            reg: offset,
            from: Width::Word,
            signed: true,
            shift: 0,
        };
        out.alu(form::ADD, long(TEMPORARY), TEMPORARY, offset);
        // A return needs no landing pad.
        out.put(
            0xd65f_0000 | fields(&[x(0), TEMPORARY]),
            format_args!("ret {}", long(TEMPORARY)),
        );
    }
}
