//! Promotes the slots that are accessed in several ways, field by field.
//!
//! Each is cut into *cells* wherever a store begins or ends, so that a store always sets whole
//! cells. A load shifts and joins the cells that it covers.
//!
//! ```text
//! storew %a, slot; storew %b, slot+4         set lo, %a; set hi, %b
//! %x =l loadl slot                      =>   %x = extuw(lo) | extuw(hi) << 32
//! ```

use super::LARGEST_SLOT;
use super::survey::{Shape, Survey, Touch, slot_of};
use crate::base::{IdVec, List, Pool};
use crate::ir::{BinaryOp, Function, Inst, Slot, Ty, UnaryOp, Value, Var, Width, Writer};

bitflags::bitflags! {
    /// What happens at one offset of a slot.
    #[derive(Clone, Copy)]
    struct Marks: u8 {
        const WRITTEN = 1;
        /// A cell begins or ends here.
        const BOUND = 1 << 1;
        const SINGLE = 1 << 2;
        const DOUBLE = 1 << 3;
    }
}

#[derive(Clone, Copy)]
struct Cell {
    start: u32,
    size: u32,
    /// Holds the cell in its low bits, with anything above them.
    var: Var,
}

pub(super) fn split(func: &mut Function, survey: &Survey) {
    let is_mixed = |it: &&Touch| survey.slots[it.slot].shape == Shape::Mixed;
    let mut touches: Vec<_> = survey.touches.iter().filter(is_mixed).collect();
    let mut is_wanted = IdVec::filled(func.values.len(), false);
    touches.iter().for_each(|it| is_wanted[it.by] = true);
    touches.sort_unstable_by_key(|it| it.slot);
    let mut promoted = Promoted {
        slots: IdVec::filled(func.slots.len(), None),
        cells: Pool::default(),
    };
    for of_slot in touches.chunk_by(|a, b| a.slot == b.slot) {
        promoted.slots[of_slot[0].slot] = Some(cut(func, of_slot, &mut promoted.cells));
    }
    let mut out = Writer::new(func);
    for sites in survey.sites.chunk_by(|a, b| a.0 == b.0) {
        if sites.iter().any(|it| is_wanted[it.1]) {
            out.rewrite(sites[0].0, |out, value| promoted.rewrite(out, value));
            out.finish(sites[0].0);
        }
    }
}

/// Makes a variable for each cell that is ever written.
fn cut(func: &mut Function, touches: &[&Touch], cells: &mut Pool<Cell>) -> List {
    // A blit does not say where the fields are, but the loads do.
    let is_blitted_to = touches.iter().any(|it| it.is_store && it.ty == Ty::Void);
    let (mut marks, mut limit) = ([Marks::empty(); LARGEST_SLOT as usize + 1], 0);
    for touch in touches {
        let (start, end) = (
            usize::from(touch.start),
            usize::from(touch.start + touch.size),
        );
        if touch.is_store {
            marks[start..end]
                .iter_mut()
                .for_each(|it| *it |= Marks::WRITTEN);
            limit = limit.max(end as u32);
        }
        if touch.is_store || is_blitted_to || touch.ty == Ty::Single {
            [start, end]
                .into_iter()
                .for_each(|at| marks[at] |= Marks::BOUND);
        }
        marks[start] |= match touch.ty {
            Ty::Single => Marks::SINGLE,
            Ty::Double => Marks::DOUBLE,
            _ => Marks::empty(),
        };
    }
    let has = |at: u32, mark| marks[at as usize].contains(mark);
    let (mut list, mut end) = (List::EMPTY, 0);
    while let Some(start) = (end..limit).find(|&at| has(at, Marks::WRITTEN)) {
        let size = (1..8)
            .find(|size| has(start + size, Marks::BOUND))
            .unwrap_or(8);
        let ty = match size {
            8 if has(start, Marks::DOUBLE) => Ty::Double,
            4 if has(start, Marks::SINGLE) => Ty::Single,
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
        end = start + size;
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
        if let ([low, high], Ty::Double) = (self.cells, ty)
            && [low.start, low.size, high.size] == [self.start, 4, 4]
            && high.start == self.start + 4
        {
            let [low, high] = [0, 4].map(|at| self.part(at, 4).read(out, Ty::Single));
            return out.push(Inst::Pair(low, high), ty);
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
            None => out.func.bits(0, ty),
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
    if out.func.ty(value) == Ty::Double && ty.width() == Width::Word && bytes.is_multiple_of(4) {
        let half = [UnaryOp::LowSingle, UnaryOp::HighSingle][bytes as usize / 4];
        value = out.unary(half, Ty::Single, value);
    } else if bytes > 0 {
        let width: Width = out.func.ty(value).width();
        value = out.convert(value, Ty::int(width));
        value = out.binary_with(BinaryOp::Shr, value, (8 * bytes).into());
    }
    out.convert(value, ty)
}
