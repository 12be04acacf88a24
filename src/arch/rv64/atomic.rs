//! Atomics, in the sequences of the psABI's "RISC-V Atomics ABI Specification".

use super::encode::{Emitter, fields, name, wide};
use super::inst::{Cc, Comparison, Form, form};
use super::{Rv64, TEMPORARY, ZERO};
use crate::arch::risc::{Atomic, Isa};
use crate::ir::{Order, Update, Width};
use crate::machine::PReg;

const LOAD_RESERVED: Form = Form("lr", 2);
const STORE_CONDITIONAL: Form = Form("sc", 3);

/// Whether an instruction acquires, and whether it releases.
type Ordering = (bool, bool);

/// What makes the new value from the old one and the operand, unless it is the operand.
fn operation(update: Update) -> Option<Form> {
    Some(match update {
        Update::Add => form::ADD[1],
        Update::Sub => form::SUB[1],
        Update::And => form::AND,
        Update::Or => form::OR,
        Update::Xor => form::XOR,
        Update::Exchange | Update::CompareAndSwap => return None,
    })
}

impl Emitter<'_> {
    pub(super) fn fence(&mut self, order: Order) {
        match order {
            Order::Relaxed => {}
            Order::Acquire => self.put(0x0230_000f, format_args!("fence r, rw")),
            Order::Release => self.put(0x0310_000f, format_args!("fence rw, w")),
            Order::AcqRel => self.put(0x8330_000f, format_args!("fence.tso")),
            Order::SeqCst => self.put(0x0330_000f, format_args!("fence rw, rw")),
        }
    }

    fn on_memory(
        &mut self,
        form @ Form(op, function): Form,
        width: Width,
        (acquires, releases): Ordering,
        [dst, value, address]: [PReg; 3],
    ) {
        let ordering = u32::from(acquires) << 1 | u32::from(releases);
        let word = 0x202f
            | (wide(width) as u32) << 12
            | function << 27
            | ordering << 25
            | fields(&[dst, address, value]);
        let (size, ordering) = (
            ["w", "d"][wide(width)],
            ["", ".rl", ".aq", ".aqrl"][ordering as usize],
        );
        let value = std::fmt::from_fn(|out| {
            if form == LOAD_RESERVED {
                Ok(())
            } else {
                write!(out, "{}, ", name(value))
            }
        });
        self.put(
            word,
            format_args!(
                "{op}.{size}{ordering} {}, {value}({})",
                name(dst),
                name(address)
            ),
        );
    }

    pub(super) fn atomic(&mut self, atomic: Atomic<PReg>) {
        let Atomic {
            update,
            width,
            order,
            regs: [old, _, mut value, address],
        } = atomic;
        let form = match update {
            _ if width < Width::Word => return self.reserve_and_store(atomic),
            Update::CompareAndSwap => return self.reserve_and_store(atomic),
            Update::Add | Update::Sub => Form("amoadd", 0),
            Update::Exchange => Form("amoswap", 1),
            Update::Xor => Form("amoxor", 4),
            Update::Or => Form("amoor", 8),
            Update::And => Form("amoand", 12),
        };
        if update == Update::Sub {
            self.binary(form::SUB[1], TEMPORARY, ZERO, value);
            value = TEMPORARY;
        }
        self.on_memory(
            form,
            width,
            (order.acquires(), order.releases()),
            [old, value, address],
        );
    }

    fn zero_extend(&mut self, to: PReg, from: PReg, width: Width) {
        if width == Width::Byte {
            return self.immediate(form::ANDI, to, from, 0xff);
        }
        self.immediate(form::SLLI[1], to, from, 48);
        self.immediate(form::SRLI[1], to, to, 48);
    }

    /// A byte or a half is changed within its word. The loop has at most sixteen instructions, so
    /// it is sure to make progress.
    fn reserve_and_store(
        &mut self,
        Atomic {
            update,
            width,
            order,
            regs: [old, expected, value, address],
        }: Atomic<PReg>,
    ) {
        let ([again, end], [step, shift], word) = (
            [(); 2].map(|()| self.buffer.new_label()),
            Rv64::SCRATCH,
            TEMPORARY,
        );
        let (loads, stores) = (
            (order.acquires(), order == Order::SeqCst),
            (false, order.releases()),
        );
        if width >= Width::Word {
            self.buffer.bind(again);
            self.on_memory(LOAD_RESERVED, width, loads, [old, ZERO, address]);
            self.buffer
                .branch(Some(Comparison(Cc::NE, old, expected)), end);
            self.on_memory(STORE_CONDITIONAL, width, stores, [word, value, address]);
        } else {
            self.immediate(form::SLLI[1], shift, address, 3);
            self.immediate(form::ANDI, step, address, -4);
            self.buffer.bind(again);
            self.on_memory(LOAD_RESERVED, width, loads, [word, ZERO, step]);
            self.binary(form::SRL[0], old, word, shift);
            self.zero_extend(old, old, width);
            if update == Update::CompareAndSwap {
                self.zero_extend(step, expected, width);
                self.buffer.branch(Some(Comparison(Cc::NE, old, step)), end);
            }
            let mut new = value;
            if let Some(form) = operation(update) {
                self.binary(form, step, old, value);
                new = step;
            }
            // These are the bits that change.
            self.binary(form::XOR, step, new, old);
            self.zero_extend(step, step, width);
            self.binary(form::SLL[0], step, step, shift);
            self.binary(form::XOR, word, word, step);
            self.immediate(form::ANDI, step, address, -4);
            self.on_memory(STORE_CONDITIONAL, width, stores, [word, word, step]);
        }
        self.buffer
            .branch(Some(Comparison(Cc::NE, word, ZERO)), again);
        self.buffer.bind(end);
    }
}
