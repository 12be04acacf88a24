//! Emits atomic accesses and fences, in the sequences of Arm's "C/C++ Atomics ABI".

use super::encode::{Emitter, Reg, fields, long};
use super::inst::{Cc, Check, Field, Flexible, Form, form};
use super::{Arm64, ZR};
use crate::arch::risc::{Atomic, Isa, Transfer};
use crate::ir::{Order, Update, Width};
use crate::machine::{Features, PReg};

/// Returns the letter and the bit that mark an instruction as acquiring, and then those that mark
/// it as releasing. Each is empty if `order` does not ask for it.
fn ordering(order: Order, acquire_bit: u32, release_bit: u32) -> [(&'static str, u32); 2] {
    let mark = |holds, letter, bit: u32| if holds { (letter, 1 << bit) } else { ("", 0) };
    [
        mark(order.acquires(), "a", acquire_bit),
        mark(order.releases(), "l", release_bit),
    ]
}

/// Returns the instruction that computes the new value from the old one and the operand, or `None`
/// if the operand is itself the new value.
fn operation(update: Update) -> Option<Form> {
    Some(match update {
        Update::Add => form::ADD,
        Update::Sub => form::SUB,
        Update::And => form::AND,
        Update::Or => form::ORR,
        Update::Xor => form::EOR,
        Update::Exchange | Update::CompareAndSwap => return None,
    })
}

impl Emitter<'_> {
    /// Emits `name source, reg, [address]`, where the mnemonic is the three parts of `name` and a
    /// suffix for the width. Not every instruction has a `source`.
    fn on_memory(
        &mut self,
        name: [&str; 3],
        bits: u32,
        width: Width,
        source: Option<Reg>,
        [reg, address]: [PReg; 2],
    ) {
        let word = bits
            | (width as u32) << 30
            | fields(&[reg, address])
            | source.map_or(0, |it| u32::from(it.0.number()) << 16);
        let source =
            std::fmt::from_fn(|out| source.iter().try_for_each(|it| write!(out, "{it}, ")));
        let [a, b, c] = name;
        let suffix = ["b", "h", "", ""][width as usize];
        let reg = Reg(reg, width);
        let text = format_args!("{a}{b}{c}{suffix} {source}{reg}, [{}]", long(address));
        self.put(word, text);
    }

    /// Emits `ldar` or `stlr`. `ldar` cannot extend the sign, so that takes a further instruction.
    pub(super) fn ordered(&mut self, transfer: Transfer, reg: PReg, address: PReg) {
        let Transfer::Load { from, to, signed } = transfer else {
            let width = transfer.width();
            return self.on_memory(["stlr", "", ""], 0x089f_fc00, width, None, [reg, address]);
        };
        self.on_memory(["ldar", "", ""], 0x08df_fc00, from, None, [reg, address]);
        if signed {
            self.bitfield(Field::extension(from, signed), Reg(reg, to), reg);
        }
    }

    pub(super) fn fence(&mut self, order: Order) {
        match order {
            Order::Relaxed => {}
            Order::Acquire => self.put(0xd503_39bf, format_args!("dmb ishld")),
            _ => self.put(0xd503_3bbf, format_args!("dmb ish")),
        }
    }

    /// Emits an atomic update. Without LSE it is a loop of exclusive accesses.
    ///
    /// ```text
    /// again: ldaxr old, [address]
    ///        add new, old, value            or another operation
    ///        cmp old, expected; b.ne end    only for a compare-and-swap
    ///        stlxr status, new, [address]
    ///        cbnz status, again
    /// end:
    /// ```
    pub(super) fn atomic(&mut self, atomic: Atomic<PReg>) {
        if self.settings.has(Features::LSE) {
            return self.atomic_at_once(atomic);
        }
        let Atomic { update, width, .. } = atomic;
        let [old, expected, value, address] = atomic.regs;
        let [again, end] = [(); 2].map(|()| self.buffer.new_label());
        let [mut new, status] = Arm64::SCRATCH;
        let [(a, acquire), (l, release)] = ordering(atomic.order, 15, 15);
        self.buffer.bind(again);
        let bits = 0x085f_7c00 | acquire;
        self.on_memory(["ld", a, "xr"], bits, width, None, [old, address]);
        match operation(update) {
            Some(form) => self.alu(form, long(new), old, Flexible::plain(value)),
            None => new = value,
        }
        if update == Update::CompareAndSwap {
            let expected = match width {
                Width::Byte | Width::Half => Flexible::extended(expected, width, false),
                _ => Flexible::plain(expected),
            };
            self.alu(form::CMP, Reg(ZR, width), old, expected);
            self.buffer.branch(Some(Check::Flags((), Cc::NE)), end);
        }
        let bits = 0x0800_7c00 | release;
        let source = Some(Reg(status, Width::Word));
        self.on_memory(["st", l, "xr"], bits, width, source, [new, address]);
        let has_failed = Check::Zero {
            reg: status,
            width: Width::Word,
            is_zero: false,
        };
        self.buffer.branch(Some(has_failed), again);
        self.buffer.bind(end);
    }

    /// Emits an update as one LSE instruction: `cas`, `swp`, `ldadd`, `ldclr`, `ldeor` or `ldset`.
    fn atomic_at_once(&mut self, atomic: Atomic<PReg>) {
        let Atomic { update, width, .. } = atomic;
        let [old, expected, mut value, address] = atomic.regs;
        self.buffer.put(&[], format_args!(".arch_extension lse"));
        if update == Update::CompareAndSwap {
            let [(a, acquire), (l, release)] = ordering(atomic.order, 22, 15);
            let bits = 0x08a0_7c00 | acquire | release;
            let source = Some(Reg(old, width));
            self.mov(old, expected);
            return self.on_memory(["cas", a, l], bits, width, source, [value, address]);
        }
        if matches!(update, Update::Sub | Update::And) {
            // Subtraction adds the negation, and `and` clears the bits of the complement.
            let form = match update {
                Update::Sub => form::SUB,
                _ => form::ORN,
            };
            let opposite = Arm64::SCRATCH[0];
            self.alu(form, long(opposite), ZR, Flexible::plain(value));
            value = opposite;
        }
        let (name, operation) = match update {
            Update::Add | Update::Sub => ("ldadd", 0),
            Update::And => ("ldclr", 1),
            Update::Xor => ("ldeor", 2),
            Update::Or => ("ldset", 3),
            _ => ("swp", 8),
        };
        let [(a, acquire), (l, release)] = ordering(atomic.order, 23, 22);
        let bits = 0x3820_0000 | operation << 12 | acquire | release;
        let source = Some(Reg(value, width));
        self.on_memory([name, a, l], bits, width, source, [old, address]);
    }
}
