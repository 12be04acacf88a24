//! Folds sums into addressing modes, and loads and constants into operands.

use super::super::inst::{Address, Base, Src};
use super::Selector;
use crate::codegen::mach::{Constraint, Role};
use crate::ir::{BinaryOp, Inst, Slot, Symbol, Ty, UnaryOp, Value, Width, displace};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Anchor {
    #[default]
    None,
    Value(Value),
    Slot(Slot),
    Symbol(Symbol),
}

/// An addressing mode over IR values.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Mode {
    pub base: Anchor,
    pub index: Option<(Value, u8)>,
    pub offset: i32,
}

impl Mode {
    fn with_register(self, value: Value) -> Option<Mode> {
        match (self.base, self.index) {
            (Anchor::None, _) => Some(Mode {
                base: Anchor::Value(value),
                ..self
            }),
            (Anchor::Value(_) | Anchor::Slot(_), None) => Some(Mode {
                index: Some((value, 1)),
                ..self
            }),
            _ => None,
        }
    }

    fn with_offset(self, distance: i64) -> Option<Mode> {
        Some(Mode {
            offset: displace(self.offset, distance)?,
            ..self
        })
    }
}

impl Selector<'_> {
    /// The mode for `address + offset`.
    pub(super) fn mode(&self, address: Value, offset: i32) -> Mode {
        if let Some(Inst::Global(symbol, offset)) = self.func[address].displaced(offset.into())
            && self.settings.is_near(symbol)
        {
            return Mode {
                base: Anchor::Symbol(symbol),
                index: None,
                offset,
            };
        }
        if let Some((slot, offset)) = self.in_frame(address, offset) {
            return Mode {
                base: Anchor::Slot(slot),
                index: None,
                offset,
            };
        }
        let start = Mode {
            offset,
            ..Mode::default()
        };
        self.add_term(start, address, true, 3).unwrap_or(Mode {
            base: Anchor::Value(address),
            ..start
        })
    }

    /// Adds `value` to a mode, opening up to `depth` levels of it. An address opens values that
    /// have other uses too, as that costs it nothing.
    pub(super) fn add_term(
        &self,
        mode: Mode,
        value: Value,
        is_address: bool,
        depth: u8,
    ) -> Option<Mode> {
        let func = self.func;
        let opened = match func[value] {
            Inst::Bits(_) => func
                .as_signed(value)
                .and_then(|distance| mode.with_offset(distance)),
            Inst::Slot(slot, offset) => {
                let others = match mode.base {
                    Anchor::None => Some(mode),
                    Anchor::Value(base) if mode.index.is_none() => Some(Mode {
                        index: Some((base, 1)),
                        ..mode
                    }),
                    _ => None,
                };
                others.and_then(|mode| {
                    Mode {
                        base: Anchor::Slot(slot),
                        ..mode
                    }
                    .with_offset(offset.into())
                })
            }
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

    pub(super) fn add_sum(
        &self,
        mode: Mode,
        a: Value,
        b: Value,
        is_address: bool,
        depth: u8,
    ) -> Option<Mode> {
        let with_first = |first_depth| {
            self.add_term(
                self.add_term(mode, a, is_address, first_depth)?,
                b,
                is_address,
                depth,
            )
        };
        with_first(depth).or_else(|| with_first(0))
    }

    fn add_scaled(&self, mode: Mode, index: Value, scale: u8) -> Option<Mode> {
        mode.index.is_none().then_some(())?;
        if let Some(Inst::Binary(BinaryOp::Add, inner, step)) = self.absorbable(index)
            && let Some(moved) = self
                .func
                .as_signed(step)
                .and_then(|step| mode.with_offset(step.checked_mul(scale.into())?))
        {
            return Some(Mode {
                index: Some((inner, scale)),
                ..moved
            });
        }
        Some(Mode {
            index: Some((index, scale)),
            ..mode
        })
    }

    /// Makes a mode's values operands of the next instruction.
    pub(super) fn realize(&mut self, mode: Mode, role: Role) -> Address {
        let base = match mode.base {
            Anchor::None => Base::None,
            Anchor::Value(value) => Base::Reg(self.operand(value, role, Constraint::Register)),
            Anchor::Symbol(symbol) => Base::Symbol(symbol),
            Anchor::Slot(slot) => {
                self.touch_frame();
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

    pub(super) fn address(&mut self, address: Value, offset: i32, role: Role) -> Address {
        self.realize(self.mode(address, offset), role)
    }

    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        self.func.as_signed(value)?.try_into().ok()
    }

    /// Whether the low `width` bits of `value` can be read from memory in its load's stead.
    pub(super) fn is_loadable(&self, value: Value, width: Width) -> bool {
        self.absorbable_load(value)
            .is_some_and(|(access, ..)| access.width >= width)
    }

    /// The low `width` bits of `value`, in a register or in memory.
    pub(super) fn reg_or_mem(&mut self, value: Value, width: Width, role: Role) -> Src {
        match (self.absorbable_load(value), self.func[value]) {
            (Some((access, address, offset)), _) if access.width >= width => {
                Src::Mem(self.address(address, offset, role))
            }
            (_, Inst::Bits(bits)) if self.func.ty(value).is_float() && bits != 0 => {
                Src::Literal(bits)
            }
            _ => Src::Opd(self.operand(value, role, Constraint::Anywhere)),
        }
    }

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

    /// `value`, or the long that it is the low word of if nothing else needs that word.
    pub(super) fn untruncated(&self, value: Value) -> Value {
        match self.absorbable(value) {
            Some(Inst::Unary(UnaryOp::Truncate, long)) if self.func.ty(long) == Ty::Long => long,
            _ => value,
        }
    }
}
