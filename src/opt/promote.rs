//! Turns stack slots into variables, field by field, and builds SSA.
//!
//! A slot qualifies if its address is only ever loaded from, stored to or blitted, at constant
//! offsets. It is cut into *cells* wherever a store begins or ends, so that a store always sets
//! whole cells; a load shifts and joins the cells that it covers.
//!
//! ```text
//! storew %a, slot; storew %b, slot+4         set lo, %a; set hi, %b
//! %x =l loadl slot                      =>   %x = extuw(lo) | extuw(hi) << 32
//! ```

use super::{Context, Outcome, ssa};
use crate::base::{IdVec, List, Pool};
use crate::ir::analysis::Cfg;
use crate::ir::{BinaryOp, Function, Inst, Slot, Ty, UnaryOp, Value, Var, Width, Writer};

/// A slot that is used further in stays in memory. Each byte has a bit in a [`Usage`].
pub(super) const LARGEST_SLOT: u32 = 127;
/// Front ends store more in a slot than they asked for, so slots grow, by up to this much in all.
const MOST_GROWTH: u32 = 1 << 20;

/// Sets of byte offsets within a slot.
#[derive(Clone, Copy, Default)]
struct Usage {
    escapes: bool,
    is_blitted_to: bool,
    is_accessed: bool,
    /// How far the stores to it reach.
    end: u32,
    store_bounds: u128,
    load_bounds: u128,
    written: u128,
    singles: u128,
    doubles: u128,
}

#[derive(Clone, Copy)]
struct Cell {
    start: u32,
    size: u32,
    /// Holds the cell in its low bits, with anything above them.
    var: Var,
}

pub(crate) fn promote(func: &mut Function, context: &Context) -> Outcome {
    // The input has yet to be swept for the first time.
    let mut changed = !func.is_swept;
    if !func.slots.is_empty() {
        let cfg = &*func.cfg();
        let mut usage = survey(func, cfg);
        // After `longjmp`, a slot has its latest value, which a register would not.
        let stays = context.names_setjmp(func);
        let mut growth = MOST_GROWTH;
        for (usage, slot) in usage.iter_mut().zip(func.slots.iter_mut()) {
            usage.escapes |= stays;
            if let Some(rest) = growth.checked_sub(usage.end.saturating_sub(slot.size)) {
                (slot.size, growth) = (slot.size.max(usage.end), rest);
            }
        }
        let mut cells = Pool::with_capacity(func.slots.len());
        func.vars.reserve(func.slots.len());
        let slots = usage.iter().map(|usage| {
            (usage.is_accessed && !usage.escapes).then(|| cut(func, usage, &mut cells))
        });
        let promoted = Promoted {
            slots: slots.collect(),
            cells,
        };
        if promoted.slots.iter().any(Option::is_some) {
            changed = true;
            let mut out = Writer::new(func);
            for &block in &cfg.order {
                out.rewrite(block, |out, value| promoted.rewrite(out, value));
                out.finish(block);
            }
            // With no slots left, later runs have nothing to survey.
            if usage.iter().all(|usage| !usage.escapes) {
                func.slots.clear();
            }
        }
    }
    changed |= !func.vars.is_empty();
    ssa::construct(func);
    Outcome::rewritten(changed)
}

#[inline]
fn slot_of(func: &Function, address: Value) -> Option<(Slot, i32)> {
    if let Inst::Slot(slot, offset) = func[func.resolve(address)] {
        Some((slot, offset))
    } else {
        None
    }
}

/// Notes how each slot is used, folding constant offsets into slot addresses on the way.
fn survey(func: &mut Function, cfg: &Cfg) -> IdVec<Slot, Usage> {
    let mut usage = IdVec::filled(func.slots.len(), Usage::default());
    let escape = |usage: &mut IdVec<Slot, Usage>, func: &Function, value| {
        if let Some((slot, _)) = slot_of(func, value) {
            usage[slot].escapes = true;
        }
    };
    for &block in &cfg.order {
        for at in func[block].body.positions() {
            let value = func.at(at);
            let mut touch = |address, offset, size, ty, is_store| {
                let (slot, base) = slot_of(func, address)?;
                usage[slot].touch(i64::from(base) + i64::from(offset), size, ty, is_store);
                Some(())
            };
            match func[value] {
                Inst::Load {
                    access,
                    address,
                    offset,
                } if !access.is_ordered() => {
                    touch(address, offset, access.width.bytes(), func.ty(value), false);
                }
                Inst::Store {
                    access,
                    value,
                    address,
                    offset,
                } => {
                    touch(address, offset, access.width.bytes(), func.ty(value), true);
                    escape(&mut usage, func, value);
                    if access.is_ordered() {
                        escape(&mut usage, func, address);
                    }
                }
                Inst::Blit { from, to, size } => {
                    touch(from, 0, size, Ty::Void, false);
                    touch(to, 0, size, Ty::Void, true);
                }
                Inst::Copy(_) => {}
                Inst::Binary(BinaryOp::Add, a, b)
                    if let Some(sum) =
                        offset_slot(func, a, b).or_else(|| offset_slot(func, b, a)) =>
                {
                    func[value] = Inst::Copy(func.constant(sum, Ty::Long));
                }
                _ => func.for_each_operand(value, |operand| escape(&mut usage, func, operand)),
            }
        }
        func.for_each_exit_operand(block, |value| escape(&mut usage, func, value));
        for edge in func.edges(block) {
            func[edge.args]
                .iter()
                .for_each(|&arg| escape(&mut usage, func, arg));
        }
    }
    usage
}

#[inline]
fn offset_slot(func: &Function, address: Value, distance: Value) -> Option<Inst> {
    func[func.resolve(address)]
        .displaced(func.as_signed(func.resolve(distance))?)
        .filter(|it| matches!(it, Inst::Slot(..)))
}

impl Usage {
    /// A blit's type is `Void`.
    #[inline]
    fn touch(&mut self, start: i64, size: u32, ty: Ty, is_store: bool) {
        let end = start + i64::from(size);
        if is_store {
            self.end = self.end.max(u32::try_from(end).unwrap_or(0));
        }
        if start < 0 || end > LARGEST_SLOT.into() {
            self.escapes = true;
            return;
        }
        let (first, past) = (1 << start, 1 << end);
        self.is_accessed = true;
        if is_store {
            self.store_bounds |= first | past;
            self.written |= past - first;
            self.is_blitted_to |= ty == Ty::Void;
        } else {
            self.load_bounds |= first | past;
        }
        match ty {
            Ty::Single => self.singles |= first,
            Ty::Double => self.doubles |= first,
            _ => {}
        }
    }
}

/// Makes a variable for each cell that is ever written.
fn cut(func: &mut Function, usage: &Usage, cells: &mut Pool<Cell>) -> List {
    // A blit does not say where the fields are, but the loads do.
    let bounds = usage.store_bounds
        | if usage.is_blitted_to {
            usage.load_bounds
        } else {
            0
        };
    let mut list = List::EMPTY;
    let mut start = 0;
    while usage.written >> start != 0 {
        start += (usage.written >> start).trailing_zeros();
        let size = (1 + (bounds >> (start + 1)).trailing_zeros()).min(8);
        let ty = match size {
            8 if usage.doubles >> start & 1 != 0 => Ty::Double,
            4 if usage.singles >> start & 1 != 0 => Ty::Single,
            _ => holder(size),
        };
        list = cells.append(
            list,
            Cell {
                start,
                size,
                var: func.vars.push(ty),
            },
        );
        start += size;
    }
    list
}

fn holder(size: u32) -> Ty {
    if size > 4 { Ty::Long } else { Ty::Word }
}

struct Promoted {
    slots: IdVec<Slot, Option<List>>,
    cells: Pool<Cell>,
}

/// Bytes of a promoted slot, and the cells that overlap them.
#[derive(Clone, Copy)]
struct Region<'a> {
    start: u32,
    size: u32,
    cells: &'a [Cell],
}

impl Promoted {
    #[inline]
    fn region(
        &self,
        func: &Function,
        address: Value,
        offset: i32,
        size: u32,
    ) -> Option<Region<'_>> {
        let (slot, base) = slot_of(func, address)?;
        let cells = &self.cells[self.slots[slot]?];
        Some(
            Region {
                start: 0,
                size: 0,
                cells,
            }
            .part((base + offset) as u32, size),
        )
    }

    #[inline]
    fn rewrite(&self, out: &mut Writer, value: Value) {
        match out.func[value] {
            Inst::Load {
                access,
                address,
                offset,
            } if let Some(region) =
                self.region(out.func, address, offset, access.width.bytes()) =>
            {
                let ty = out.func.ty(value);
                out.func[value] = match region.cells {
                    [cell]
                        if region.is(cell)
                            && out.func.vars[cell.var] == ty
                            && access.width == ty.width() =>
                    {
                        Inst::Get(cell.var)
                    }
                    _ if access.width == ty.width() => Inst::Copy(region.read(out, ty)),
                    _ => Inst::Unary(
                        UnaryOp::extend(access.width, access.signed),
                        region.read(out, Ty::Word),
                    ),
                };
                out.keep(value);
            }
            Inst::Store {
                access,
                value: stored,
                address,
                offset,
            } if let Some(region) =
                self.region(out.func, address, offset, access.width.bytes()) =>
            {
                match region.cells {
                    [cell] => {
                        out.func[value] =
                            Inst::Set(cell.var, out.convert(stored, out.func.vars[cell.var]));
                        out.keep(value);
                    }
                    _ => region.write(out, |out, at, _, ty| shifted_down(out, stored, at, ty)),
                }
            }
            Inst::Blit { from, to, size } => match (
                self.region(out.func, from, 0, size),
                self.region(out.func, to, 0, size),
            ) {
                (None, None) => out.keep(value),
                (None, Some(to)) => to.write(out, |out, at, size, ty| {
                    out.load_bytes(ty, size, from, at as i32)
                }),
                (Some(from), Some(to)) => {
                    to.write(out, |out, at, size, ty| from.part(at, size).read(out, ty))
                }
                (Some(from), None) => {
                    for cell in from.cells {
                        let at = cell.start.saturating_sub(from.start);
                        let size = (cell.start + cell.size - from.start).min(from.size) - at;
                        let ty = if size == cell.size {
                            out.func.vars[cell.var]
                        } else {
                            holder(size)
                        };
                        let part = from.part(at, size).read(out, ty);
                        out.store_bytes(part, size, to, at as i32);
                    }
                }
            },
            _ => out.keep(value),
        }
    }
}

impl<'a> Region<'a> {
    #[inline]
    fn part(self, offset: u32, size: u32) -> Region<'a> {
        let start = self.start + offset;
        let cells = &self.cells[self
            .cells
            .iter()
            .take_while(|it| it.start + it.size <= start)
            .count()..];
        let count = cells
            .iter()
            .take_while(|it| size > 0 && it.start < start + size)
            .count();
        Region {
            start,
            size,
            cells: &cells[..count],
        }
    }

    fn is(self, cell: &Cell) -> bool {
        (cell.start, cell.size) == (self.start, self.size)
    }

    /// The region, of at most eight bytes, in the low bits of a `ty`.
    fn read(self, out: &mut Writer, ty: Ty) -> Value {
        let get =
            |out: &mut Writer, cell: &Cell| out.push(Inst::Get(cell.var), out.func.vars[cell.var]);
        if let [cell] = self.cells
            && cell.start <= self.start
        {
            let whole = get(out, cell);
            return shifted_down(out, whole, self.start - cell.start, ty);
        }
        let mut joined = None;
        for cell in self.cells {
            let skipped = self.start.saturating_sub(cell.start);
            let whole = get(out, cell);
            let mut part = shifted_down(out, whole, skipped, Ty::int(ty.width()));
            if cell.start + cell.size < self.start + self.size {
                part = out.binary_with(BinaryOp::And, part, (1 << (8 * (cell.size - skipped))) - 1);
            }
            if cell.start > self.start {
                part = out.binary_with(BinaryOp::Shl, part, (8 * (cell.start - self.start)).into());
            }
            joined = Some(joined.map_or(part, |joined| out.binary(BinaryOp::Or, joined, part)));
        }
        match joined {
            Some(joined) => out.convert(joined, ty),
            None => out.func.constant(Inst::Undefined, ty),
        }
    }

    /// Sets each cell to what `content` gives for its offset in the region, size and type.
    fn write(self, out: &mut Writer, mut content: impl FnMut(&mut Writer, u32, u32, Ty) -> Value) {
        for cell in self.cells {
            let value = content(
                out,
                cell.start - self.start,
                cell.size,
                out.func.vars[cell.var],
            );
            out.push(Inst::Set(cell.var, value), Ty::Void);
        }
    }
}

/// `value` without its first `bytes`, as a `ty`.
fn shifted_down(out: &mut Writer, mut value: Value, bytes: u32, ty: Ty) -> Value {
    if bytes > 0 {
        let width: Width = out.func.ty(value).width();
        value = out.convert(value, Ty::int(width));
        value = out.binary_with(BinaryOp::Shr, value, (8 * bytes).into());
    }
    out.convert(value, ty)
}
