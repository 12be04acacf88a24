//! Scalar replacement of aggregates: promotes the slots that are accessed in several ways, field by
//! field.
//!
//! Each such slot is cut into *cells* wherever a store begins or ends, so that a store always sets
//! whole cells. Each cell becomes a variable. A load shifts and joins the cells that it covers.
//!
//! ```text
//! storew %a, slot; storew %b, slot+4         set lo, %a; set hi, %b
//! %x =l loadl slot                      =>   %x = extuw(lo) | extuw(hi) << 32
//! ```
//!
//! The exception is a cell that holds a vector. It stays whole, and smaller accesses insert and
//! extract its [`lanes`].

use super::survey::{SlotAccess, SlotKind, Survey, slot_of};
use super::{LARGEST_SLOT, lanes};
use crate::base::{IdVec, List, Pool};
use crate::ir::{BinaryOp, Function, Inst, Slot, Ty, UnaryOp, Value, Var, Width, Writer};

bitflags::bitflags! {
    /// What the accesses do at one offset of a slot.
    #[derive(Clone, Copy)]
    struct Marks: u8 {
        /// Some store writes the byte here.
        const WRITTEN = 1;
        /// A cell begins or ends here, unless this is within a vector's cell.
        const BOUND = 1 << 1;
        /// A single is accessed here.
        const SINGLE = 1 << 2;
        /// A double is accessed here.
        const DOUBLE = 1 << 3;
        /// A vector is stored here, or is loaded from here and may have been copied in.
        const VECTOR = 1 << 4;
    }
}

/// Some bytes of a slot that have a variable of their own.
#[derive(Clone, Copy)]
struct Cell {
    start: u32,
    size: u32,
    /// The variable that holds the cell in its low bits. The bits above them may be anything.
    var: Var,
}

impl Cell {
    fn get(&self, out: &mut Writer) -> Value {
        out.push(Inst::Get(self.var), out.func.vars[self.var])
    }
}

/// Replaces every access to a slot of mixed kind with `Get`s and `Set`s of its cells.
pub(super) fn split(func: &mut Function, survey: &Survey) {
    let is_mixed = |it: &&SlotAccess| survey.slots[it.slot].kind == SlotKind::Mixed;
    let mut accesses: Vec<_> = survey.accesses.iter().filter(is_mixed).collect();
    let mut is_wanted = IdVec::filled(func.values.len(), false);
    accesses.iter().for_each(|it| is_wanted[it.inst] = true);
    accesses.sort_unstable_by_key(|it| it.slot);
    let mut promoted = Promoted {
        slots: IdVec::filled(func.slots.len(), None),
        cells: Pool::default(),
    };
    for of_slot in accesses.chunk_by(|a, b| a.slot == b.slot) {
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

/// Cuts a slot into cells, given all the accesses to it. Only bytes that are written get a cell.
/// Returns the cells' list in the pool, sorted by offset.
fn cut(func: &mut Function, accesses: &[&SlotAccess], cells: &mut Pool<Cell>) -> List {
    // A blit does not say where the fields are, but the loads do.
    let is_blitted_to = accesses.iter().any(|it| it.is_store && it.ty == Ty::Void);
    let mut marks = [Marks::empty(); LARGEST_SLOT as usize + 1];
    let mut limit = 0;
    for access in accesses {
        let start = usize::from(access.start);
        let end = start + usize::from(access.size);
        if access.is_store {
            for mark in &mut marks[start..end] {
                *mark |= Marks::WRITTEN;
            }
            limit = limit.max(end as u32);
        }
        if access.is_store || is_blitted_to || access.ty == Ty::Single {
            marks[start] |= Marks::BOUND;
            marks[end] |= Marks::BOUND;
        }
        marks[start] |= match access.ty {
            Ty::Single => Marks::SINGLE,
            Ty::Double => Marks::DOUBLE,
            Ty::V128 if access.is_store || is_blitted_to => Marks::VECTOR,
            _ => Marks::empty(),
        };
    }
    let has = |at: u32, mark| marks[at as usize].contains(mark);
    let mut list = List::EMPTY;
    let mut end = 0;
    while let Some(start) = (end..limit).find(|&at| has(at, Marks::WRITTEN)) {
        let size = if has(start, Marks::VECTOR) {
            16
        } else {
            (1..8)
                .find(|size| has(start + size, Marks::BOUND))
                .unwrap_or(8)
        };
        let ty = match size {
            16 => Ty::V128,
            8 if has(start, Marks::DOUBLE) => Ty::Double,
            4 if has(start, Marks::SINGLE) => Ty::Single,
            _ => holder(size),
        };
        let var = func.vars.push(ty);
        list = cells.append(list, Cell { start, size, var });
        end = start + size;
    }
    list
}

/// Returns the integer type that holds this many bytes.
fn holder(size: u32) -> Ty {
    if size > 4 { Ty::Long } else { Ty::Word }
}

/// The cells of each slot that is being split.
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
    /// Returns the `size` bytes at `address + offset`, if they are in a slot that is being split.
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
        let whole = Region {
            start: 0,
            size: LARGEST_SLOT,
            cells,
        };
        Some(whole.part((base + offset) as u32, size))
    }

    /// Writes the code that replaces `value` if it accesses such a slot, and otherwise keeps it.
    #[inline]
    fn rewrite(&self, out: &mut Writer, value: Value) {
        let inst = out.func[value];
        if let Inst::Blit { from, to, size } = inst {
            return self.rewrite_blit(out, value, from, to, size);
        }
        if let Some(it) = inst.as_access()
            && let Some(region) = self.region(out.func, it.address, it.offset, it.size())
        {
            let ty = out.func.ty(value);
            let is_whole = it.access.width == ty.width();
            out.func[value] = match (it.stored, region.cells) {
                (Some(stored), [cell]) if region.is(cell) => {
                    Inst::Set(cell.var, out.convert(stored, out.func.vars[cell.var]))
                }
                (Some(stored), _) => {
                    return region
                        .write(out, |out, at, size, ty| bytes_of(out, stored, at, size, ty));
                }
                (None, [cell]) if is_whole && region.is(cell) && out.func.vars[cell.var] == ty => {
                    Inst::Get(cell.var)
                }
                (None, _) if is_whole => Inst::Copy(region.read(out, ty)),
                (None, _) => {
                    let extension = UnaryOp::extend(it.access.width, it.access.signed);
                    Inst::Unary(extension, region.read(out, Ty::Word))
                }
            };
        }
        out.keep(value);
    }

    /// Copies cell by cell, if either side of a blit is in a slot that is being split.
    fn rewrite_blit(&self, out: &mut Writer, blit: Value, from: Value, to: Value, size: u32) {
        let source = self.region(out.func, from, 0, size);
        match (source, self.region(out.func, to, 0, size)) {
            (None, None) => out.keep(blit),
            (None, Some(to)) => to.write(out, |out, at, size, ty| {
                out.load_bytes(ty, size, from, at as i32)
            }),
            (Some(from), Some(to)) => {
                to.write(out, |out, at, size, ty| from.part(at, size).read(out, ty))
            }
            (Some(from), None) => {
                for cell in from.cells {
                    let (at, size) = from.overlap(cell);
                    let copy = |out: &mut Writer, at, size, ty| {
                        let part = from.part(at, size).read(out, ty);
                        out.store_bytes(part, size, to, at as i32);
                    };
                    if size == cell.size {
                        copy(out, at, size, out.func.vars[cell.var]);
                        continue;
                    }
                    for done in (0..size).step_by(8) {
                        let size = (size - done).min(8);
                        copy(out, at + done, size, holder(size));
                    }
                }
            }
        }
    }
}

impl<'a> Region<'a> {
    /// Returns the `size` bytes at `offset` in this region.
    #[inline]
    fn part(self, offset: u32, size: u32) -> Region<'a> {
        let start = self.start + offset;
        let cells = &self.cells[self.cells.partition_point(|it| it.start + it.size <= start)..];
        let cells = &cells[..cells.partition_point(|it| size > 0 && it.start < start + size)];
        Region { start, size, cells }
    }

    /// Whether the region is exactly this cell.
    fn is(self, cell: &Cell) -> bool {
        (cell.start, cell.size) == (self.start, self.size)
    }

    /// Returns the offset in the region and the size of the bytes that it shares with a cell.
    fn overlap(self, cell: &Cell) -> (u32, u32) {
        let at = cell.start.saturating_sub(self.start);
        let end = (cell.start + cell.size - self.start).min(self.size);
        (at, end - at)
    }

    /// Returns as a `ty` the bytes that the region shares with a cell.
    fn read_cell(self, out: &mut Writer, cell: &Cell, ty: Ty) -> Value {
        let whole = cell.get(out);
        let skipped = self.start.saturating_sub(cell.start);
        bytes_of(out, whole, skipped, self.overlap(cell).1, ty)
    }

    /// Returns the region's bytes in the low bits of a `ty`, which is large enough for them.
    fn read(self, out: &mut Writer, ty: Ty) -> Value {
        if ty.is_vector() {
            return self.read_vector(out);
        }
        if let [cell] = self.cells
            && cell.start <= self.start
        {
            return self.read_cell(out, cell, ty);
        }
        // Two singles that are read as a double stay in float registers.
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
            let mut part = self.read_cell(out, cell, Ty::int(ty.width()));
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

    /// Returns the region's 16 bytes as a vector.
    #[cold]
    fn read_vector(self, out: &mut Writer) -> Value {
        let mut vector = out.func.zero(Ty::V128);
        for cell in self.cells {
            if self.is(cell) {
                return cell.get(out);
            }
            let (start, size) = self.overlap(cell);
            vector = lanes::insert(out, vector, (start, size), |out, at, size, ty| {
                self.part(start + at, size).read(out, ty)
            });
        }
        vector
    }

    /// Sets the region, piece by piece, to what `content` gives for each piece's offset in the
    /// region, size and type.
    fn write(self, out: &mut Writer, mut content: impl FnMut(&mut Writer, u32, u32, Ty) -> Value) {
        for cell in self.cells {
            let (start, size) = self.overlap(cell);
            // Only a vector's cell can be written in part.
            let value = if size < cell.size {
                let old = cell.get(out);
                let skipped = self.start.saturating_sub(cell.start);
                lanes::insert(out, old, (skipped, size), |out, at, size, ty| {
                    content(out, start + at, size, ty)
                })
            } else {
                content(out, start, size, out.func.vars[cell.var])
            };
            out.push(Inst::Set(cell.var, value), Ty::Void);
        }
    }
}

/// Returns a scalar `ty` whose low bytes are the `size` bytes of `value` that follow its first
/// `bytes`.
fn bytes_of(out: &mut Writer, mut value: Value, bytes: u32, size: u32, ty: Ty) -> Value {
    if out.func.ty(value).is_vector() {
        value = lanes::extract(out, value, bytes, size);
    } else if out.func.ty(value) == Ty::Double
        && ty.width() == Width::Word
        && bytes.is_multiple_of(4)
    {
        let half = [UnaryOp::LowSingle, UnaryOp::HighSingle][bytes as usize / 4];
        value = out.unary(half, Ty::Single, value);
    } else if bytes > 0 {
        let width: Width = out.func.ty(value).width();
        value = out.convert(value, Ty::int(width));
        value = out.binary_with(BinaryOp::Shr, value, (8 * bytes).into());
    }
    out.convert(value, ty)
}
