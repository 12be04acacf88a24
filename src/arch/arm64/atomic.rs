//! Atomics, in the sequences of Arm's "C/C++ Atomics ABI".

use super::encode::{Emitter, Reg, fields, long};
use super::inst::{Cc, Check, Field, Flexible, Form, form};
use super::{Arm64, ZR};
use crate::arch::risc::{Atomic, Isa, Transfer};
use crate::ir::{Order, Update, Width};
use crate::machine::{Features, PReg};

fn suffix(width: Width) -> &'static str {
    ["b", "h", "", ""][width as usize]
}

/// The bit and the letter that an instruction has if `holds`.
fn marked(holds: bool, bit: u32, letter: &str) -> (u32, &str) {
    if holds { (1 << bit, letter) } else { (0, "") }
}

/// What makes the new value from the old one and the operand, unless it is the operand.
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
    /// `source` comes first in the text, where the instruction has one.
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
        self.put(
            word,
            format_args!(
                "{a}{b}{c}{} {source}{}, [{}]",
                suffix(width),
                Reg(reg, width),
                long(address)
            ),
        );
    }

    pub(super) fn ordered(&mut self, transfer: Transfer, reg: PReg, address: PReg) {
        let Transfer::Load { from, to, signed } = transfer else {
            return self.on_memory(
                ["stlr", "", ""],
                0x089f_fc00,
                transfer.width(),
                None,
                [reg, address],
            );
        };
        self.on_memory(["ldar", "", ""], 0x08df_fc00, from, None, [reg, address]);
        if signed {
            self.bitfield(
                Field {
                    start: 0,
                    size: from.bits() as u8,
                    moves_up: false,
                    signed,
                },
                Reg(reg, to),
                reg,
            );
        }
    }

    pub(super) fn fence(&mut self, order: Order) {
        match order {
            Order::Relaxed => {}
            Order::Acquire => self.put(0xd503_39bf, format_args!("dmb ishld")),
            _ => self.put(0xd503_3bbf, format_args!("dmb ish")),
        }
    }

    pub(super) fn atomic(&mut self, atomic: Atomic<PReg>) {
        if self.settings.has(Features::LSE) {
            return self.atomic_at_once(atomic);
        }
        let Atomic {
            update,
            width,
            order,
            regs: [old, expected, value, address],
        } = atomic;
        let ([again, end], [mut new, status]) =
            ([(); 2].map(|()| self.buffer.new_label()), Arm64::SCRATCH);
        let (acquires, releases) = (
            marked(order.acquires(), 15, "a"),
            marked(order.releases(), 15, "l"),
        );
        self.buffer.bind(again);
        self.on_memory(
            ["ld", acquires.1, "xr"],
            0x085f_7c00 | acquires.0,
            width,
            None,
            [old, address],
        );
        match operation(update) {
            Some(form) => self.alu(form, long(new), old, Flexible::plain(value)),
            None => new = value,
        }
        if update == Update::CompareAndSwap {
            let expected = match width {
                Width::Byte | Width::Half => Flexible::Extended {
                    reg: expected,
                    from: width,
                    signed: false,
                    shift: 0,
                },
                _ => Flexible::plain(expected),
            };
            self.alu(form::CMP, Reg(ZR, width), old, expected);
            self.buffer.branch(Some(Check::Flags((), Cc::NE)), end);
        }
        self.on_memory(
            ["st", releases.1, "xr"],
            0x0800_7c00 | releases.0,
            width,
            Some(Reg(status, Width::Word)),
            [new, address],
        );
        self.buffer.branch(
            Some(Check::Zero {
                reg: status,
                width: Width::Word,
                is_zero: false,
            }),
            again,
        );
        self.buffer.bind(end);
    }

    fn atomic_at_once(
        &mut self,
        Atomic {
            update,
            width,
            order,
            regs: [old, expected, mut value, address],
        }: Atomic<PReg>,
    ) {
        self.buffer.put(&[], format_args!(".arch_extension lse"));
        if update == Update::CompareAndSwap {
            let (acquires, releases) = (
                marked(order.acquires(), 22, "a"),
                marked(order.releases(), 15, "l"),
            );
            self.mov(old, expected);
            return self.on_memory(
                ["cas", acquires.1, releases.1],
                0x08a0_7c00 | acquires.0 | releases.0,
                width,
                Some(Reg(old, width)),
                [value, address],
            );
        }
        if matches!(update, Update::Sub | Update::And) {
            // These add the negation, and clear the bits of the complement.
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
        let (acquires, releases) = (
            marked(order.acquires(), 23, "a"),
            marked(order.releases(), 22, "l"),
        );
        let bits = 0x3820_0000 | operation << 12 | acquires.0 | releases.0;
        self.on_memory(
            [name, acquires.1, releases.1],
            bits,
            width,
            Some(Reg(value, width)),
            [old, address],
        );
    }
}
