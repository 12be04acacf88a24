//! The emitter for load-store machines, written in terms of the primitives of [`Isa`].

use std::fmt::Arguments;

use super::frame::FrameLayout;
use super::{Base, Emitter, Isa, Shared, Source, Transfer};
use crate::arch::reg;
use crate::codegen::mach::Constant;
use crate::codegen::regalloc::{Location, Spill};
use crate::codegen::{self, Arrival, Callee, CodeBuffer, Frame, FramePlace, Label, Settings};
use crate::image::{RelocKind, RelocTarget, is_plain};
use crate::ir::{Slot, Ty};
use crate::machine::{PReg, Size};

/// A field of an instruction that the linker fills in: its relocation, target and addend.
#[derive(Clone, Copy)]
pub(crate) struct Link(pub RelocKind, pub RelocTarget, pub i32);

impl<T: Isa> Emitter<'_, T> {
    /// Emits the instruction `code` with a relocation. In assembly, the name of the link's target
    /// goes between `before` and `after`.
    pub fn put_linked(&mut self, code: &[u8], link: Link, before: Arguments, after: Arguments) {
        let Link(kind, target, offset) = link;
        self.buffer.put(code, before);
        if !self.buffer.is_text() {
            return self
                .buffer
                .relocate(code.len() as u32, kind, target, offset.into());
        }
        // Remove the newline that `put` wrote, since the line continues.
        self.buffer.text().pop();
        let names = self.settings.names();
        let quote = match target {
            RelocTarget::Symbol(it)
                if let name = names.linked(it)
                    && is_plain(&name)
                    && T::needs_quotes(&name) =>
            {
                "\""
            }
            _ => "",
        };
        self.buffer.print(format_args!("{quote}"));
        self.buffer.print_target(names, target);
        self.buffer
            .print(format_args!("{quote}{}", T::suffix(names.format, kind)));
        if offset != 0 {
            self.buffer.print(format_args!("{offset:+}"));
        }
        self.buffer.print(format_args!("{after}\n"));
    }

    /// Returns the register of an operand that may be the zero register.
    pub fn source(operands: &[Location], source: Source) -> PReg {
        source.map_or(T::ZERO, |it| reg(operands[it]))
    }

    /// Returns the base register and the offset of a byte in a slot.
    fn slot_address(&self, slot: Slot, offset: i32) -> (PReg, i32) {
        self.locate(self.layout.frame.slot(slot, offset))
    }

    /// Returns the base register and the offset of an access whose operands are at `operands`.
    #[inline]
    pub fn address(&self, base: Base, offset: i32, operands: &[Location]) -> (PReg, i32) {
        match base {
            Base::Reg(base) => (reg(operands[base]), offset),
            Base::Slot(slot) => self.slot_address(slot, offset),
        }
    }

    /// Returns the base register and the offset of a spill slot.
    fn spill_address(&self, spill: Spill) -> (PReg, i32) {
        self.locate(self.layout.frame.spill(spill))
    }

    /// Emits a load or store at any offset. The temporary takes what the instruction cannot encode.
    fn access_at(&mut self, transfer: Transfer, reg: PReg, (mut base, offset): (PReg, i32)) {
        let near = T::near_part(offset, transfer.width());
        if near != offset {
            T::add_offset(self, T::TEMPORARY, base, offset - near);
            base = T::TEMPORARY;
        }
        T::access(self, transfer, reg, base, near);
    }

    fn load_constant(&mut self, to: PReg, constant: Constant) {
        match constant {
            Constant::Bits(bits, ty) => T::load_bits(self, to, bits, ty),
            Constant::Literal(offset) => T::load_address(self, to, RelocTarget::Literals, offset),
            Constant::Table(_) => unreachable!("a table has been placed"),
            Constant::Vector(_) => unreachable!("a vector goes to `load_vector`"),
            Constant::Slot(slot, offset) => {
                let (base, offset) = self.slot_address(slot, offset);
                T::add_offset(self, to, base, offset);
            }
            Constant::Global(symbol, offset) if self.settings.is_near(symbol) => {
                T::load_address(self, to, RelocTarget::Symbol(symbol), offset);
            }
            Constant::Global(symbol, offset) => {
                T::load_from_got(self, to, symbol);
                if offset != 0 {
                    T::add_offset(self, to, to, offset);
                }
            }
        }
    }

    fn copy_16_bytes(&mut self, from: PReg, to: PReg, offset: i32) {
        T::access_pair(self, Transfer::RELOAD, T::SCRATCH, from, offset);
        T::access_pair(self, Transfer::SPILL, T::SCRATCH, to, offset);
    }

    /// Copies `size` bytes from `ends[0]` to `ends[1]`, through the scratch registers.
    ///
    /// With `cursors`, a loop first copies 64 bytes in each iteration, and leaves 16 to 79. The
    /// rest is copied 16 and then 8 bytes at a time, and the last eight may overlap those before.
    fn blit(&mut self, mut ends: [PReg; 2], mut size: i32, cursors: Option<[PReg; 2]>) {
        if let Some(cursors) = cursors {
            let iterations = (size - 16) / 64;
            let again = self.buffer.new_label();
            T::copy(self, cursors[0], ends[0]);
            T::copy(self, cursors[1], ends[1]);
            T::load_bits(self, T::TEMPORARY, iterations as u64 - 1, Ty::Long);
            self.buffer.bind(again);
            for offset in (0..64).step_by(16) {
                self.copy_16_bytes(cursors[0], cursors[1], offset);
            }
            for cursor in cursors {
                T::add_offset(self, cursor, cursor, 64);
            }
            T::add_offset(self, T::TEMPORARY, T::TEMPORARY, -1);
            self.buffer
                .branch(Some(T::not_negative(T::TEMPORARY)), again);
            ends = cursors;
            size -= 64 * iterations;
        }
        let [from, to] = ends;
        for offset in (0..size / 16).map(|block| 16 * block) {
            self.copy_16_bytes(from, to, offset);
        }
        let carrier = T::SCRATCH[1];
        for offset in (size / 16 * 16..size).step_by(8).map(|at| at.min(size - 8)) {
            self.access_at(Transfer::RELOAD, carrier, (from, offset));
            self.access_at(Transfer::SPILL, carrier, (to, offset));
        }
    }
}

impl<'a, T: Isa> codegen::Emitter<'a, T> for Emitter<'a, T> {
    fn new(
        buffer: &'a mut CodeBuffer<T::Branch>,
        frame: &'a Frame,
        settings: &'a Settings<'a>,
    ) -> Self {
        Emitter {
            buffer,
            settings,
            layout: FrameLayout::new::<T>(frame, settings.wants_backtraces),
            describes_frame: false,
        }
    }

    fn buffer(&mut self) -> &mut CodeBuffer<T::Branch> {
        self.buffer
    }

    fn describe_entry(&mut self) {
        if self.layout.frame.freed > 0 {
            self.track(T::STACK_POINTER, 0);
        }
    }

    fn start_block(&mut self, has_frame: bool) {
        self.describe_frame(has_frame);
    }

    fn prologue(&mut self) {
        self.build_frame();
    }

    fn landing_pad(&mut self, arrival: Arrival) {
        T::landing_pad(self, arrival);
    }

    fn save_vector(&mut self, from: PReg, slot: Slot, offset: i32) {
        self.access_at(
            Transfer::VECTOR_SPILL,
            from,
            self.slot_address(slot, offset),
        );
    }

    fn move_vector(&mut self, to: Location, from: Location, _: Size) {
        match (to, from) {
            (Location::Spill(to), _) => {
                self.access_at(Transfer::VECTOR_SPILL, reg(from), self.spill_address(to));
            }
            (_, Location::Spill(from)) => {
                self.access_at(Transfer::VECTOR_RELOAD, reg(to), self.spill_address(from));
            }
            _ => T::copy_vector(self, reg(to), reg(from)),
        }
    }

    fn load_vector(&mut self, to: PReg, bits: u128, _: Size) {
        T::load_vector(self, to, bits);
    }

    fn copy(&mut self, to: PReg, from: PReg) {
        T::copy(self, to, from);
    }

    fn reload(&mut self, to: PReg, from: Spill) {
        self.access_at(Transfer::RELOAD, to, self.spill_address(from));
    }

    fn spill(&mut self, to: Spill, from: PReg) {
        self.access_at(Transfer::SPILL, from, self.spill_address(to));
    }

    fn materialize(&mut self, to: Location, constant: Constant) {
        let spill = match to {
            Location::Reg(to) => return self.load_constant(to, constant),
            Location::Spill(spill) => spill,
        };
        let constant = match constant {
            // RISC-V reads a single as a NaN unless the upper half of its register is all ones.
            Constant::Bits(bits, Ty::Single) => Constant::Bits(bits | u64::MAX << 32, Ty::Long),
            Constant::Bits(0, _) => return self.spill(spill, T::ZERO),
            _ => constant,
        };
        self.load_constant(T::SCRATCH[1], constant);
        self.spill(spill, T::SCRATCH[1]);
    }

    #[inline]
    fn inst(&mut self, inst: T::Inst, operands: &[Location]) {
        let at = |operand| reg(operands[operand]);
        match inst {
            Shared::Own(inst) => T::inst(self, inst, operands),
            Shared::Access {
                transfer,
                reg,
                base,
                offset,
            } => {
                let address = self.address(base, offset, operands);
                self.access_at(transfer, Self::source(operands, reg), address);
            }
            Shared::Blit {
                from,
                to,
                size,
                cursors,
            } => {
                let cursors = cursors.map(|pair| pair.map(at));
                self.blit([from, to].map(at), size as i32, cursors);
            }
            Shared::Alloc { dst, size } => self.alloc(at(dst), at(size)),
            Shared::SaveStack(dst) => T::add_offset(self, at(dst), T::STACK_POINTER, 0),
            Shared::RestoreStack(mark) => T::add_offset(self, T::STACK_POINTER, at(mark), 0),
            Shared::ThreadLocal { dst, symbol } => T::thread_local(self, at(dst), symbol),
        }
    }

    fn call(&mut self, callee: Callee) {
        T::call(self, callee, true);
    }

    fn body_from_pointer(&self) -> i32 {
        self.layout.body_from_pointer()
    }

    fn incoming_from_body(&self) -> i32 {
        self.locate(FramePlace::Incoming(0)).1 - self.locate(FramePlace::Body(0)).1
    }

    fn reclaim(&mut self, bytes: u32) {
        self.move_stack(-(bytes as i32));
    }

    fn sibling_call(&mut self, callee: Callee, freed: u32, has_frame: bool) {
        self.leave(has_frame, freed, |this| {
            if let Some(note) = this.settings.note(callee, freed) {
                T::leave_note(this, note);
            }
            T::call(this, callee, false);
        });
    }

    fn jump(&mut self, to: Label) {
        self.buffer.branch(None, to);
    }

    fn branch(&mut self, test: T::Test, operands: &[Location], when: bool, to: Label) {
        let condition = T::condition(self, test, operands, when);
        self.buffer.branch(Some(condition), to);
    }

    fn switch(&mut self, operands: &[Location], count: usize, default: Label) {
        T::switch(self, [0, 1, 2].map(|at| reg(operands[at])), count, default);
    }

    fn ret(&mut self, has_frame: bool) {
        self.leave(has_frame, 0, T::ret);
    }

    fn trap(&mut self) {
        T::trap(self);
    }

    fn branch_size(branch: T::Branch, distance: i64) -> u32 {
        T::branch_size(branch, distance)
    }

    fn write_branch(&mut self, branch: T::Branch, to: Label, distance: i64, size: u32) {
        T::write_branch(self, branch, to, distance, size);
    }

    fn write_nops(&mut self, size: u32) {
        let nops = self.settings.platform.machine.padding.iter().cycle();
        self.buffer.bytes().extend(nops.take(size as usize));
    }
}
