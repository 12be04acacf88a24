//! Type legalisation for a machine without vector registers: each vector becomes two longs.
//!
//! It needs a function whose calls have been lowered, so that none takes or gives a vector, and it
//! leaves one that has no vectors and has been swept.
//!
//! Loads, stores, selects, parameters and variables are split in two. Other operations are computed
//! lane by lane, and the lanes of each result are packed into its two halves. A later operation in
//! the same block takes those lanes as they are, and the sweep removes any packing that is unused.

use super::lanewise::{Computed, Scalars, Unpack, Upper, scalars};
use crate::base::IdVec;
use crate::ir::{
    BinaryOp, Block, Function, Inst, Lane, LoadOrStore, Ty, UnaryOp, Value, Var, VectorOp, Width,
    Writer, sweep,
};

/// The low and the high long of a vector.
type Halves = [Value; 2];

/// Replaces every vector in the function with two longs.
pub(crate) fn split_vectors(func: &mut Function) {
    // Most functions have none, and a loop with no exit is unrolled.
    let types = func.values.iter().map(|it| it.ty);
    if types.fold(false, |found, ty| found | ty.is_vector()) {
        split(func);
    }
}

#[cold]
#[inline(never)]
fn split(func: &mut Function) {
    let mut splitter = Splitter {
        halves: IdVec::filled(func.values.len(), None),
        lanes: IdVec::filled(func.values.len(), None),
        high_vars: IdVec::filled(func.vars.len(), None),
        block: func.entry(),
    };
    for var in func.vars.ids() {
        if func.vars[var].is_vector() {
            func.vars[var] = Ty::Long;
            splitter.high_vars[var] = Some(func.vars.push(Ty::Long));
        }
    }
    func.clear_unreachable_blocks();
    // Reverse postorder reaches each definition before its uses.
    let cfg = func.cfg();
    let mut out = Writer::new(func);
    for &block in &cfg.order {
        splitter.block = block;
        splitter.split_params(out.func, block);
        out.rewrite(block, |out, value| splitter.visit(out, value));
        out.finish(block);
        splitter.split_args(out.func, block);
    }
    sweep(func);
}

struct Splitter {
    /// The halves of each vector that has been visited.
    halves: IdVec<Value, Option<Halves>>,
    /// For a vector that was computed lane by lane, its block and its lanes.
    lanes: IdVec<Value, Option<(Block, Scalars)>>,
    /// For each vector variable, the one for its high half. It keeps the low half itself.
    high_vars: IdVec<Var, Option<Var>>,
    /// The block being visited.
    block: Block,
}

impl Splitter {
    fn halves(&self, func: &mut Function, vector: Value) -> Halves {
        let vector = func.resolve(vector);
        match func[vector] {
            Inst::Lanes(low, high) => [low, high],
            Inst::Undefined => [func.constant(Inst::Undefined, Ty::Long); 2],
            _ => self.halves[vector].expect("a definition dominates its uses"),
        }
    }

    /// Returns the scalars that `vector` was packed from, if they are of this width. Those of
    /// another block are not offered, since they would take more registers than the halves do.
    fn lanes(&self, vector: Value, width: Width) -> Option<&[Value]> {
        let (block, scalars) = self.lanes[vector].as_ref()?;
        (*block == self.block && scalars.lane.width() == width).then_some(&scalars.values)
    }

    fn split_params(&mut self, func: &mut Function, block: Block) {
        let mut params = Vec::new();
        for at in func[block].params.positions() {
            let param = func.at(at);
            if func.ty(param).is_vector() {
                let halves = [(); 2].map(|()| func.add(Inst::Param, Ty::Long));
                self.halves[param] = Some(halves);
                params.extend(halves);
            } else {
                params.push(param);
            }
        }
        func.set_params(block, &params);
    }

    fn split_args(&self, func: &mut Function, block: Block) {
        for edge in func[block].edges.positions() {
            let mut args = Vec::new();
            for at in func.edge(edge).args.positions() {
                let arg = func.at(at);
                if func.ty(arg).is_vector() {
                    args.extend(self.halves(func, arg));
                } else {
                    args.push(arg);
                }
            }
            func.set_args(edge, &args);
        }
    }

    /// Writes what takes the place of `value`, or keeps it if it has nothing to do with vectors.
    fn visit(&mut self, out: &mut Writer, value: Value) {
        let is_vector = out.func.ty(value).is_vector();
        let halves = match out.func[value] {
            Inst::Vector(op, lane, operands) => {
                return self.operate(out, value, (op, lane, operands));
            }
            inst if let Some(parts) = inst.as_access()
                && parts.access.width.is_vector() =>
            {
                self.access(out, parts)
            }
            Inst::Get(low) if let Some(high) = self.high_vars[low] => {
                [low, high].map(|var| out.push(Inst::Get(var), Ty::Long))
            }
            Inst::Set(low, new) if let Some(high) = self.high_vars[low] => {
                for (var, half) in [low, high].into_iter().zip(self.halves(out.func, new)) {
                    out.push(Inst::Set(var, half), Ty::Void);
                }
                return;
            }
            Inst::Select(condition, then, otherwise) if is_vector => {
                let [then, otherwise] = [then, otherwise].map(|it| self.halves(out.func, it));
                [0, 1].map(|at| out.select(condition, then[at], otherwise[at]))
            }
            // Only copies and constants are left, and their users look through them.
            _ if is_vector => return,
            _ => return out.keep(value),
        };
        self.halves[value] = Some(halves);
    }

    /// Writes a load or store as two, and returns them.
    fn access(&self, out: &mut Writer, mut parts: LoadOrStore) -> Halves {
        let stored = parts.stored.map(|it| self.halves(out.func, it));
        let ty = if stored.is_some() { Ty::Void } else { Ty::Long };
        // A store that is sure to trap must not write one half and then fault on the other. Storing
        // its first and last bytes back unchanged tries both of the pages that it can touch.
        if stored.is_some() && parts.access.is_trapping() {
            parts.access.width = Width::Byte;
            for offset in [parts.offset, parts.offset + 15] {
                let old = out.push(Inst::load(parts.access, parts.address, offset), Ty::Word);
                let probe = Inst::store(parts.access, old, parts.address, offset);
                out.push(probe, Ty::Void);
            }
        }
        parts.access.width = Width::Long;
        [0, 1].map(|at| {
            let half = LoadOrStore {
                offset: parts.offset + 8 * at as i32,
                stored: stored.map(|halves| halves[at]),
                ..parts
            };
            out.push(half.inst(), ty)
        })
    }

    fn operate(
        &mut self,
        out: &mut Writer,
        value: Value,
        (op, lane, [a, b, _]): (VectorOp, Lane, [Value; 3]),
    ) {
        let width = lane.width();
        let a = out.func.resolve(a);
        if let VectorOp::Insert(index) = op
            && !out.func[a].is_constant()
            && self.lanes(a, width).is_none()
        {
            // The other lanes need not be unpacked.
            let mut halves = self.halves(out.func, a);
            let (at, start) = position(width, index);
            let others = out.binary_with(BinaryOp::And, halves[at], !(width.mask() << start));
            let new = place(out, b, width, start);
            halves[at] = out.binary(BinaryOp::Or, others, new);
            self.halves[value] = Some(halves);
            return;
        }
        match scalars(out, value, self) {
            Computed::Scalar(scalar) => out.func[value] = Inst::Copy(scalar),
            Computed::Vector(scalars) => {
                let (low, high) = scalars.values.split_at(scalars.values.len() / 2);
                let width = scalars.lane.width();
                let first = pack(out, low, width);
                let second = if high == low {
                    first
                } else {
                    pack(out, high, width)
                };
                self.halves[value] = Some([first, second]);
                self.lanes[value] = Some((self.block, scalars));
            }
        }
    }
}

impl Unpack for Splitter {
    fn unpack(
        &self,
        out: &mut Writer,
        vector: Value,
        lane: Lane,
        index: u8,
        upper: Upper,
    ) -> Value {
        let width = lane.width();
        if let Some(values) = self.lanes(vector, width) {
            let scalar = out.convert(values[usize::from(index)], lane.ty());
            return upper.extend(out, scalar, lane);
        }
        let (at, start) = position(width, index);
        let mut long = self.halves(out.func, vector)[at];
        let mut shift = |op, count: u32| {
            if count > 0 {
                long = out.binary_with(op, long, count.into());
            }
        };
        if width >= Width::Word || upper == Upper::Anything {
            shift(BinaryOp::Sar, start);
        } else {
            let is_signed = upper == Upper::Sign;
            let down = if is_signed {
                BinaryOp::Sar
            } else {
                BinaryOp::Shr
            };
            shift(BinaryOp::Shl, 64 - width.bits() - start);
            shift(down, 64 - width.bits());
        }
        out.convert(long, lane.ty())
    }
}

/// Returns which half a lane is in, and the number of its first bit there.
fn position(width: Width, index: u8) -> (usize, u32) {
    let bit = u32::from(index) * width.bits();
    (bit as usize / 64, bit % 64)
}

/// Writes a long that has the low `width` of `scalar` from bit `start` on, and zeros elsewhere.
fn place(out: &mut Writer, scalar: Value, width: Width, start: u32) -> Value {
    let bits = out.convert(scalar, Ty::int(width));
    if width == Width::Long {
        return bits;
    }
    // The top lane's upper bits are shifted out, so it can have the extension that is free.
    let extension = if start + width.bits() == 64 {
        UnaryOp::SignExtend32
    } else {
        UnaryOp::extend(width, false)
    };
    let long = out.unary(extension, Ty::Long, bits);
    match start {
        0 => long,
        _ => out.binary_with(BinaryOp::Shl, long, start.into()),
    }
}

/// Writes the long that has these lanes.
fn pack(out: &mut Writer, lanes: &[Value], width: Width) -> Value {
    let is_splat = lanes.iter().all(|&it| it == lanes[0]);
    if is_splat && width < Width::Word && out.func.as_bits(lanes[0]).is_none() {
        let first = place(out, lanes[0], width, 0);
        return out.binary_with(BinaryOp::Mul, first, Lane::int(width).repeat(1) as u64);
    }
    let mut known = 0;
    let mut packed = None;
    for (&scalar, start) in lanes.iter().zip((0..).step_by(width.bits() as usize)) {
        if let Some(bits) = out.func.as_bits(scalar) {
            known |= (bits & width.mask()) << start;
        } else {
            let part = place(out, scalar, width, start);
            packed = Some(packed.map_or(part, |rest| out.binary(BinaryOp::Or, rest, part)));
        }
    }
    match packed {
        None => out.func.bits(known, Ty::Long),
        Some(packed) if known == 0 => packed,
        Some(packed) => out.binary_with(BinaryOp::Or, packed, known),
    }
}
