//! Emits atomic updates. A locked instruction is a full fence, so every memory order gets the same
//! code.

use super::super::arg::{Arg, Mem};
use super::super::form::{self, Family};
use super::super::inst::Cc;
use super::Emitter;
use crate::ir::{Update, Width};
use crate::machine::PReg;

const LOCK: u8 = 0xf0;

impl Emitter<'_> {
    /// Emits the one instruction of `write` with a `lock` prefix. Assemblers put that after the
    /// operand-size prefix of a 16-bit instruction, so the encoder does too.
    pub(super) fn locked(&mut self, width: Width, write: impl FnOnce(&mut Self)) {
        if self.buffer.is_text() {
            self.buffer.print(format_args!("\tlock"));
            return write(self);
        }
        let start = self.buffer.bytes().len();
        self.prefix(&[LOCK]);
        write(self);
        if width == Width::Half {
            self.buffer.bytes().swap(start, start + 1);
        }
    }

    /// Emits an update that leaves the old value, zero-extended, in `dst`.
    ///
    /// Addition and subtraction use `lock xadd`, and an exchange `xchg`. For a compare-and-swap,
    /// `dst` is `rax` and already holds the expected value. Logic has a `spare`, and loops with
    /// `dst` in `rax`:
    ///
    /// ```text
    ///        mov (address), dst
    /// again: mov dst, spare
    ///        and value, spare
    ///        lock cmpxchg spare, (address)
    ///        jne again
    /// ```
    pub(super) fn atomic(
        &mut self,
        update: Update,
        width: Width,
        [dst, address, value]: [PReg; 3],
        spare: Option<PReg>,
    ) {
        let memory = Arg::Mem(Mem::at(address, 0));
        let full = width.max(Width::Word);
        let locked = |this: &mut Self, forms: form::Sized, reg| {
            this.locked(width, |this| {
                this.put(forms.at(width), &[memory, Arg::Reg(reg, width)])
            })
        };
        match (update, spare) {
            (Update::CompareAndSwap, _) => locked(self, form::CMPXCHG, value),
            (_, Some(spare)) => {
                let family: &Family = match update {
                    Update::And => &form::AND,
                    Update::Or => &form::OR,
                    _ => &form::XOR,
                };
                let again = self.buffer.new_label();
                self.load_bits(dst, width, memory);
                self.buffer.bind(again);
                self.start_from(spare, dst, full);
                self.apply(family, full, Arg::Reg(spare, full), Arg::Reg(value, full));
                locked(self, form::CMPXCHG, spare);
                self.jump_if(Some(Cc::NotEqual), again);
            }
            _ => {
                self.start_from(dst, value, full);
                if update == Update::Sub {
                    self.put(form::NEG.at(full), &[Arg::Reg(dst, full)]);
                }
                if update == Update::Exchange {
                    self.put(form::XCHG.at(width), &[memory, Arg::Reg(dst, width)]);
                } else {
                    locked(self, form::XADD, dst);
                }
            }
        }
        if width < Width::Word {
            self.load_bits(dst, width, Arg::Reg(dst, width));
        }
    }
}
