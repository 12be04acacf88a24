//! Emits atomic updates and fences, in the sequences of the psABI's "RISC-V Atomics ABI
//! Specification".

use super::encode::{Emitter, fields, name};
use super::inst::{Cc, Comparison, Form, form};
use super::{Rv64, TEMPORARY, ZERO};
use crate::arch::risc::{Atomic, Isa};
use crate::arch::wide;
use crate::ir::{Order, Update, Width};
use crate::machine::PReg;

// The number in each atomic instruction's form is its `funct5` field.
const LOAD_RESERVED: Form = Form("lr", 2);
const STORE_CONDITIONAL: Form = Form("sc", 3);

/// An instruction's `aq` and `rl` bits: whether it acquires, and whether it releases.
type Ordering = (bool, bool);

/// Returns the instruction that computes the new value from the old one and the operand, or `None`
/// if the operand is itself the new value.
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

    /// Emits `lr`, `sc` or an `amo` instruction on a long, or on a word for any other width.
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
        let size = ["w", "d"][wide(width)];
        let ordering = ["", ".rl", ".aq", ".aqrl"][ordering as usize];
        let [dst, value, address] = [dst, value, address].map(name);
        let text = match form {
            LOAD_RESERVED => format_args!("{op}.{size}{ordering} {dst}, ({address})"),
            _ => format_args!("{op}.{size}{ordering} {dst}, {value}, ({address})"),
        };
        self.put(word, text);
    }

    /// Emits an atomic update. For a word or a long, all but a compare-and-swap are one `amo`
    /// instruction, and subtraction adds the negation.
    pub(super) fn atomic(&mut self, atomic: Atomic<PReg>) {
        let Atomic { update, width, .. } = atomic;
        let [old, _, mut value, address] = atomic.regs;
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
        let ordering = (atomic.order.acquires(), atomic.order.releases());
        self.on_memory(form, width, ordering, [old, value, address]);
    }

    /// Zero-extends a byte or a half.
    fn zero_extend(&mut self, to: PReg, from: PReg, width: Width) {
        if width == Width::Byte {
            return self.immediate(form::ANDI, to, from, 0xff);
        }
        self.immediate(form::SLLI[1], to, from, 48);
        self.immediate(form::SRLI[1], to, to, 48);
    }

    /// Emits an update as a loop of `lr` and `sc`. The loop has at most sixteen instructions, as
    /// the guarantee of forward progress requires. For a word or a long it is a compare-and-swap:
    ///
    /// ```text
    /// again: lr old, (address)
    ///        bne old, expected, end
    ///        sc failed, value, (address)
    ///        bnez failed, again
    /// ```
    ///
    /// A byte or a half is changed within the aligned word that holds it:
    ///
    /// ```text
    /// again: lr word, (address & -4)
    ///        old = zero_extend(word >> shift)
    ///        bne old, zero_extend(expected), end     only for a compare-and-swap
    ///        word ^= zero_extend(new ^ old) << shift
    ///        sc failed, word, (address & -4)
    ///        bnez failed, again
    /// ```
    fn reserve_and_store(&mut self, atomic: Atomic<PReg>) {
        let Atomic { update, width, .. } = atomic;
        let [old, expected, value, address] = atomic.regs;
        let [again, end] = [(); 2].map(|()| self.buffer.new_label());
        let [step, shift] = Rv64::SCRATCH;
        let word = TEMPORARY;
        let loads = (atomic.order.acquires(), atomic.order == Order::SeqCst);
        let stores = (false, atomic.order.releases());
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
            // Flip only the bits in which the new value differs from the old.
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
