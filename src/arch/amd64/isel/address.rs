//! Folds sums into addressing modes, and loads and constants into operands.
//!
//! A [`Mode`] is built from IR values without side effects, so that several can be tried. Only
//! `realize` makes its values operands of an instruction.

use super::super::inst::{Address, Base, Src};
use super::Selector;
use crate::codegen::mach::{Constraint, Role};
use crate::ir::{BinaryOp, Inst, Slot, Symbol, Ty, UnaryOp, Value, Width, displace};

/// The base of a [`Mode`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ModeBase {
    #[default]
    None,
    Value(Value),
    Slot(Slot),
    Symbol(Symbol),
}

/// The address `base + index * scale + offset`, in terms of IR values. Each `with_` method adds a
/// term, and returns `None` if the mode has no room for it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Mode {
    pub base: ModeBase,
    /// The index and its scale.
    pub index: Option<(Value, u8)>,
    pub offset: i32,
}

impl Mode {
    /// Returns the mode `base + offset`.
    fn at(base: ModeBase, offset: i32) -> Mode {
        Mode {
            base,
            index: None,
            offset,
        }
    }

    /// Adds `value` as the base, or else as the index.
    fn with_register(mut self, value: Value) -> Option<Mode> {
        match self.base {
            ModeBase::None => self.base = ModeBase::Value(value),
            ModeBase::Value(_) | ModeBase::Slot(_) => return self.with_index(value, 1),
            ModeBase::Symbol(_) => return None,
        }
        Some(self)
    }

    /// Adds `value * scale` as the index.
    fn with_index(mut self, value: Value, scale: u8) -> Option<Mode> {
        if self.index.is_some() {
            return None;
        }
        self.index = Some((value, scale));
        Some(self)
    }

    /// Adds the address of a slot as the base. A value that was the base becomes the index.
    fn with_slot(mut self, slot: Slot) -> Option<Mode> {
        match self.base {
            ModeBase::None => {}
            ModeBase::Value(base) => self = self.with_index(base, 1)?,
            ModeBase::Slot(_) | ModeBase::Symbol(_) => return None,
        }
        self.base = ModeBase::Slot(slot);
        Some(self)
    }

    fn with_offset(mut self, distance: i64) -> Option<Mode> {
        self.offset = displace(self.offset, distance)?;
        Some(self)
    }
}

impl Selector<'_> {
    /// Returns the addressing mode for `address + offset` that folds in the most arithmetic.
    pub(super) fn mode(&self, address: Value, offset: i32) -> Mode {
        if let Some(Inst::Global(symbol, offset)) = self.func[address].displaced(offset.into())
            && self.settings.is_near(symbol)
        {
            return Mode::at(ModeBase::Symbol(symbol), offset);
        }
        if let Some((slot, offset)) = self.in_frame(address, offset) {
            return Mode::at(ModeBase::Slot(slot), offset);
        }
        self.add_term(Mode::at(ModeBase::None, offset), address, true, 3)
            .unwrap_or(Mode::at(ModeBase::Value(address), offset))
    }

    /// Adds `value` to a mode, and folds in up to `depth` levels of the arithmetic behind it. For a
    /// memory access (`is_address`), as against a `lea`, it also folds values that have other uses,
    /// since repeating them in an address costs nothing.
    fn add_term(&self, mode: Mode, value: Value, is_address: bool, depth: u8) -> Option<Mode> {
        let func = self.func;
        let opened = match func[value] {
            Inst::Bits(_) => func
                .as_signed(value)
                .and_then(|distance| mode.with_offset(distance)),
            Inst::Slot(slot, offset) => mode
                .with_slot(slot)
                .and_then(|mode| mode.with_offset(offset.into())),
            Inst::Binary(op, a, b)
                if depth > 0
                    && (self.absorbable(value).is_some() || is_address && self.is_local(value)) =>
            {
                match (op, func.as_signed(b)) {
                    (BinaryOp::Add, _) => self.add_sum(mode, a, b, is_address, depth - 1),
                    (BinaryOp::Shl, Some(count @ 1..=3)) => self.add_scaled(mode, a, 1 << count),
                    (BinaryOp::Mul, Some(scale @ (1 | 2 | 4 | 8))) => {
                        self.add_scaled(mode, a, scale as u8)
                    }
                    _ => None,
                }
            }
            _ => None,
        };
        opened.or_else(|| mode.with_register(value))
    }

    /// Adds `a + b` to a mode. If folding `a` leaves no room for `b`, `a` is taken whole.
    pub(super) fn add_sum(
        &self,
        mode: Mode,
        a: Value,
        b: Value,
        is_address: bool,
        depth: u8,
    ) -> Option<Mode> {
        let with_first = |first_depth| {
            let mode = self.add_term(mode, a, is_address, first_depth)?;
            self.add_term(mode, b, is_address, depth)
        };
        with_first(depth).or_else(|| with_first(0))
    }

    /// Adds `index * scale` to a mode. A constant that is added to `index` moves into the offset.
    fn add_scaled(&self, mode: Mode, index: Value, scale: u8) -> Option<Mode> {
        if let Some(Inst::Binary(BinaryOp::Add, inner, step)) = self.absorbable(index)
            && let Some(step) = self.func.as_signed(step)
            && let Some(distance) = step.checked_mul(scale.into())
            && let Some(moved) = mode.with_offset(distance)
        {
            return moved.with_index(inner, scale);
        }
        mode.with_index(index, scale)
    }

    /// Makes a mode's values operands of the next instruction.
    pub(super) fn realize(&mut self, mode: Mode, role: Role) -> Address {
        let base = match mode.base {
            ModeBase::None => Base::None,
            ModeBase::Value(value) => Base::Reg(self.operand(value, role, Constraint::Register)),
            ModeBase::Symbol(symbol) => Base::Symbol(symbol),
            ModeBase::Slot(slot) => {
                self.use_frame();
                Base::Slot(slot)
            }
        };
        let index = mode
            .index
            .map(|(value, _)| self.operand(value, role, Constraint::Register));
        Address {
            base,
            index,
            scale: mode.index.map_or(1, |(_, scale)| scale),
            offset: mode.offset,
        }
    }

    /// Returns the operand for an access to `address + offset`.
    pub(super) fn address(&mut self, address: Value, offset: i32, role: Role) -> Address {
        self.realize(self.mode(address, offset), role)
    }

    /// Returns `value` if it is an integer constant that fits a sign-extended 32-bit immediate.
    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        self.func.as_signed(value)?.try_into().ok()
    }

    /// Returns whether `value` is a load whose low `width` bits its user can read from memory
    /// itself.
    #[inline(always)]
    pub(super) fn is_loadable(&self, value: Value, width: Width) -> bool {
        self.loadable(value, width).is_some()
    }

    /// Returns the address and offset of such a load. A trapping one must be read whole, since any
    /// of its bytes may be the one that faults.
    #[inline(always)]
    fn loadable(&self, value: Value, width: Width) -> Option<(Value, i32)> {
        let (access, address, offset) = self.whole_load(value)?;
        let is_enough = access.width == width || access.width > width && !access.is_trapping();
        is_enough.then_some((address, offset))
    }

    /// Returns an operand for the low `width` bits of `value`: the memory of a load that can be
    /// folded, a float literal, or else a register or spill slot.
    pub(super) fn reg_or_mem(&mut self, value: Value, width: Width, role: Role) -> Src {
        match (self.loadable(value, width), self.func[value]) {
            (Some((address, offset)), _) => {
                self.absorb_whole(value);
                Src::Mem(self.address(address, offset, role))
            }
            (_, Inst::Bits(bits)) if self.func.ty(value).is_float() && bits != 0 => {
                Src::Literal(bits)
            }
            _ => Src::Opd(self.operand(value, role, Constraint::Anywhere)),
        }
    }

    /// Returns an operand for `value` that is an immediate, a register or memory.
    pub(super) fn source(&mut self, value: Value, role: Role) -> Src {
        match self.immediate(value) {
            Some(imm) => Src::Imm(imm),
            None => self.reg_or_mem(value, self.func.ty(value).width(), role),
        }
    }

    pub(super) fn reg_or_imm(&mut self, value: Value) -> Src {
        self.immediate(value)
            .map_or_else(|| Src::Opd(self.read(value)), Src::Imm)
    }

    /// Returns the long that `value` is a truncation of, if nothing else needs `value`. Otherwise
    /// returns `value`.
    pub(super) fn untruncated(&self, value: Value) -> Value {
        match self.absorbable(value) {
            Some(Inst::Unary(UnaryOp::Truncate, long)) if self.func.ty(long) == Ty::Long => long,
            _ => value,
        }
    }
}
