//! Interleaved accesses: loads or stores of all the fields of an element, such as the two channels
//! of a sample or the four of a pixel.
//!
//! Together they are one wider access of unit stride. So each such group is described as a
//! [virtual](super::reduction) load whose fields are shifted out, or a virtual store whose fields
//! are shifted in, and the rest of the vectoriser needs to know nothing of it.

use super::Verdict;
use super::stream::Stream;
use crate::base::HashMap;
use crate::ir::{Access, BinaryOp, Inst, Ty, UnaryOp, Value, Width};
use crate::opt::alias::overlap_at;
use crate::opt::induction::{Induction, MemoryAccess, Refusal};

/// Returns whether an access may be to one field of an element that fits a long.
pub(super) fn is_field(stream: &Stream) -> bool {
    let step = stream.address.step.constant.unsigned_abs();
    matches!(step, 2 | 4 | 8) && step > stream.access.width.bytes().into()
}

/// Replaces the accesses to the fields of each element with one to the whole element. A load takes
/// the place of the first of them, and a store that of the last. Adds to `choices` what each
/// replaced load amounts to.
pub(super) fn merge(
    induction: &mut Induction,
    streams: Vec<Stream>,
    choices: &mut HashMap<Value, Value>,
) -> Verdict<Vec<Stream>> {
    if !streams.iter().any(is_field) {
        return Ok(streams);
    }
    // This has the index at which each access is now made.
    let mut places: Vec<_> = (0..streams.len()).collect();
    let mut waiting: Vec<_> = (0..streams.len())
        .filter(|&it| is_field(&streams[it]))
        .collect();
    waiting.sort_by_key(|&it| streams[it].address.start.constant);
    let mut merged: Vec<_> = streams
        .iter()
        .map(|it| (!is_field(it)).then_some(*it))
        .collect();
    while !waiting.is_empty() {
        let members = take_element(&streams, &mut waiting).ok_or(Refusal::Stride)?;
        let fields: Vec<_> = members.iter().map(|&it| streams[it]).collect();
        let place = if fields[0].access.stored.is_some() {
            members.iter().max()
        } else {
            members.iter().min()
        };
        let place = *place.ok_or(Refusal::Stride)?;
        members.iter().for_each(|&it| places[it] = place);
        merged[place] = Some(whole_element(induction, &fields, choices)?);
    }
    for (at, later) in streams.iter().enumerate() {
        for (before, earlier) in streams[..at].iter().enumerate() {
            if places[before] > places[at] {
                require_commuting(induction, earlier, later)?;
            }
        }
    }
    Ok(merged.into_iter().flatten().collect())
}

/// Removes from `waiting` its first access, and those to the later fields of the same element.
/// Returns their indices, or `None` if some field has no access.
fn take_element(streams: &[Stream], waiting: &mut Vec<usize>) -> Option<Vec<usize>> {
    let first = streams[waiting[0]];
    let size = first.access.width.bytes();
    let shape = |it: &Stream| (it.address.step, it.access.width, it.access.stored.is_some());
    let offsets = (0..first.address.step.constant.abs()).step_by(size as usize);
    let take = |offset| {
        let start = first.address.start.plus(offset);
        let is_next = |&it: &usize| {
            streams[it].address.start == start && shape(&streams[it]) == shape(&first)
        };
        Some(waiting.remove(waiting.iter().position(is_next)?))
    };
    offsets.map(take).collect()
}

/// Makes sure that two accesses of one iteration may change places.
fn require_commuting(induction: &mut Induction, a: &Stream, b: &Stream) -> Verdict<()> {
    if a.access.stored.or(b.access.stored).is_none() || !induction.may_alias(&a.access, &b.access) {
        return Ok(());
    }
    if (a.address.start.base, a.address.step) != (b.address.start.base, b.address.step) {
        return induction
            .require_apart(&a.access, &b.access)
            .ok_or(Refusal::Overlap);
    }
    let distance = b
        .address
        .start
        .constant
        .wrapping_sub(a.address.start.constant);
    if overlap_at(distance, a.access.width.bytes(), b.access.width.bytes()) {
        return Err(Refusal::Overlap);
    }
    Ok(())
}

/// Returns the virtual access to the element that has these fields, from the lowest address up.
fn whole_element(
    induction: &mut Induction,
    fields: &[Stream],
    choices: &mut HashMap<Value, Value>,
) -> Verdict<Stream> {
    let first = fields[0];
    let narrow = first.access.width;
    let width = Width::within(narrow.bytes() * fields.len() as u32);
    let ty = Ty::int(width);
    let func = induction.func();
    if fields.iter().any(|it| func[it.access.inst].is_trapping()) {
        return Err(Refusal::Stride);
    }
    let old = func[first.access.inst].as_access().ok_or(Refusal::Stride)?;
    let access = Access::plain(width);
    induction.prelude.move_to(first.access.inst);
    let mut out = Virtuals(induction);
    let shifts = (0..).step_by(narrow.bits() as usize);
    let (inst, stored) = if old.stored.is_some() {
        let mut element = None;
        for (stored, shift) in fields.iter().filter_map(|it| it.access.stored).zip(shifts) {
            let mut field = out.convert(stored, ty);
            if narrow < Width::Word {
                field = out.with_constant(BinaryOp::And, field, narrow.mask());
            }
            field = out.with_constant(BinaryOp::Shl, field, shift);
            element = Some(element.map_or(field, |it| {
                out.add(Inst::Binary(BinaryOp::Or, it, field), ty)
            }));
        }
        let element = element.ok_or(Refusal::Stride)?;
        (
            out.add(
                Inst::store(access, element, old.address, old.offset),
                Ty::Void,
            ),
            Some(element),
        )
    } else {
        let element = out.add(Inst::load(access, old.address, old.offset), ty);
        for (load, shift) in fields.iter().map(|it| it.access.inst).zip(shifts) {
            let field = out.with_constant(BinaryOp::Shr, element, shift);
            choices.insert(load, out.as_loaded(field, load));
        }
        (element, None)
    };
    let access = MemoryAccess {
        inst,
        width,
        stored,
        ..first.access
    };
    Ok(Stream { access, ..first })
}

/// Adds virtual values to a loop.
struct Virtuals<'a, 'b>(&'a mut Induction<'b>);

impl Virtuals<'_, '_> {
    fn add(&mut self, inst: Inst, ty: Ty) -> Value {
        self.0.add_virtual(inst, ty)
    }

    fn with_constant(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        if op.is_shift() && bits == 0 {
            return a;
        }
        let ty = self.0.func().ty(a);
        let b = self.0.prelude.func.bits(bits, op.second_type(ty));
        self.add(Inst::Binary(op, a, b), ty)
    }

    fn convert(&mut self, value: Value, ty: Ty) -> Value {
        let steps = UnaryOp::conversion(self.0.func().ty(value), ty);
        steps.fold(value, |value, (op, ty)| {
            self.add(Inst::Unary(op, value), ty)
        })
    }

    /// Returns what `load` gives, if memory holds the low bits of `value`.
    fn as_loaded(&mut self, value: Value, load: Value) -> Value {
        let ty = self.0.func().ty(load);
        match self.0.func()[load] {
            Inst::Load { access, .. } if access.width < ty.width() => {
                let word = self.convert(value, Ty::Word);
                self.add(
                    Inst::Unary(UnaryOp::extend(access.width, access.signed), word),
                    ty,
                )
            }
            _ => self.convert(value, ty),
        }
    }
}
