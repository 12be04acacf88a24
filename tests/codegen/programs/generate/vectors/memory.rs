//! Vectors and their lanes in memory. Plain loads and stores come with those of scalars.

use super::super::Generator;
use super::super::arrays::WINDOW;
use super::super::memory::GLOBAL_SIZE;
use super::super::operands::Class::{L, V};
use super::super::operands::Operand::{self, Int};
use super::class_of;
use crate::programs::lanes::{Lane, OPERATIONS};
use crate::programs::{FENCED_PAGE, PAGE_SIZE};

impl Generator {
    fn load_lane(&mut self, lane: Lane, address: Operand) -> Operand {
        let sign = if lane.size() < 4 {
            self.pick(&["s", "u"])
        } else {
            ""
        };
        op!(self, class_of(lane), "load{sign}{lane} {address}")
    }

    /// Returns the address of `size` bytes, next to which any wider access faults.
    fn at_fence(&mut self, size: usize) -> Operand {
        let page = op!(self, L, "call {FENCED_PAGE}()");
        let start = self.pick(&[0, PAGE_SIZE - 16, PAGE_SIZE - 16]);
        let place = op!(self, L, "add {page}, {}", self.hidden(L, start as u64));
        emit!(self, "storev {}, {place}", self.operand(V));
        self.at(page, if start == 0 { 0 } else { PAGE_SIZE - size })
    }

    /// A load or store of one lane, a splat of a load, or a widening load.
    pub(super) fn lane_access(&mut self) {
        let form = self.rng.u8(..6);
        let lane = if form == 0 {
            self.pick(&[Lane('l'), Lane('d')])
        } else {
            self.any_lane_type()
        };
        let address = match self.one_in(4) {
            true => self.at_fence(lane.size()),
            false => self.address(lane.size()),
        };
        if form > 3 {
            // The store may be narrower than the lane.
            let is_narrower = !lane.is_float() && self.one_in(6);
            let width = if is_narrower { Lane('b') } else { lane };
            emit!(self, "store{width} {}, {address}", self.extraction(lane));
            let stored = self.load_lane(lane, address);
            self.offer(class_of(lane), stored);
            return;
        }
        let mut scalar = self.load_lane(lane, address);
        // A load that is folded into its user must not move past a store.
        if self.one_in(5) {
            emit!(self, "storeb {}, {address}", self.rng.u8(..));
        }
        if self.one_in(8) {
            self.offer(class_of(lane), scalar);
        }
        if form > 0 && !lane.is_float() && self.one_in(8) {
            let narrow = self.pick(&["loadsb", "loadub"]);
            scalar = op!(self, class_of(lane), "{narrow} {address}");
        }
        let vector = match self.rng.u8(..if form == 0 { 2 } else { 4 }) {
            0 => op!(self, V, "splat.{lane} {scalar}"),
            1 => op!(
                self,
                V,
                "insert.{lane} {}, 0, {scalar}",
                self.uniform(lane, 0.0)
            ),
            _ => {
                let (vector, index) = (self.vector(lane), self.lane_index(lane));
                op!(self, V, "insert.{lane} {vector}, {index}, {scalar}")
            }
        };
        let result = if form == 0 {
            self.widened(vector)
        } else {
            vector
        };
        self.offer(V, result);
    }

    fn widened(&mut self, vector: Operand) -> Operand {
        let widenings = OPERATIONS.iter().filter(|it| it.name.contains("widen"));
        let operation = self.pick(&Vec::from_iter(widenings));
        self.apply(*operation, vector)
    }

    /// Volatile and invariant accesses, and a load of which only a part is used.
    pub(super) fn marked_vector_access(&mut self) {
        if self.one_in(4) {
            return emit!(
                self,
                "volatile storev {}, {}",
                self.operand(V),
                self.address(16)
            );
        }
        let loaded = match self.rng.u8(..3) {
            0 => op!(self, V, "volatile loadv {}", self.address(16)),
            1 => {
                let offset = self.rng.usize(..=8 * self.inputs.len());
                self.inputs.extend([(); 2].map(|()| self.rng.u64(..)));
                op!(
                    self,
                    V,
                    "invariant loadv {}",
                    op!(self, L, "add $x_inputs, {offset}")
                )
            }
            _ => op!(self, V, "loadv {}", self.address(16)),
        };
        let lane = self.any_lane_type();
        match self.rng.u8(..3) {
            0 => {
                let wide = self.widened(loaded);
                self.offer(V, wide);
            }
            1 => {
                _ = offer!(
                    self,
                    class_of(lane),
                    "extract.{lane} {loaded}, {}",
                    self.lane_index(lane)
                )
            }
            _ => _ = self.offer(V, loaded),
        }
    }

    /// A slot that does not escape, and is used both as vectors and as scalars.
    pub(super) fn punned_slot(&mut self) {
        let (size, align) = (self.pick(&[16, 16, 32]), self.pick(&[4, 8, 16, 16]));
        let (mut slot, lane) = (self.slot(size, align), self.any_lane_type());
        for start in (0..size).step_by(16) {
            let is_whole = self.rng.bool() || lane.size() == 1;
            for offset in (start..start + 16).step_by(if is_whole { 16 } else { lane.size() }) {
                self.write_part(slot, offset, (!is_whole).then_some(lane));
            }
        }
        for _ in 0..self.rng.u8(1..5) {
            let other = self.any_lane_type();
            let lane = self.pick(&[lane, lane, other]);
            let offset = self.rng.usize(..size / lane.size()) * lane.size();
            let start = self.nearly(offset / 16 * 16, offset.min(size - 16));
            match self.rng.u8(..8) {
                0 => {
                    let copy = self.slot(size, align);
                    emit!(self, "blit {slot}, {copy}, {size}");
                    slot = copy;
                }
                1 => self.write_part(slot, offset, Some(lane)),
                2 => {
                    let (condition, after) = (self.condition(), self.label());
                    self.leave_unless(condition, after);
                    let (offset, lane) = self.pick(&[(start, None), (offset, Some(lane))]);
                    self.scope(|it| it.write_part(slot, offset, lane));
                    self.start(after);
                }
                3..6 => {
                    let address = self.at(slot, offset);
                    let scalar = self.load_lane(lane, address);
                    self.offer(class_of(lane), scalar);
                }
                _ => _ = offer!(self, V, "loadv {}", self.at(slot, start)),
            }
        }
        if self.rng.bool() {
            offer!(self, V, "loadv {}", self.at(slot, size - 16));
        }
    }

    /// Stores one lane, or without one a whole vector. A float is never a computed NaN.
    fn write_part(&mut self, base: Operand, offset: usize, lane: Option<Lane>) {
        let address = self.at(base, offset);
        let Some(lane) = lane else {
            return emit!(self, "storev {}, {address}", self.operand(V));
        };
        let (class, bits) = (class_of(lane), self.lane_bits(lane));
        let scalar = match self.rng.u8(..3) {
            0 => self.constant(class),
            1 if !lane.is_float() => self.value(class),
            _ => self.hidden(class, bits),
        };
        emit!(self, "store{lane} {scalar}, {address}");
    }

    /// A loop over arrays of vectors, which may overlap, and may end at an unmapped page.
    pub(super) fn vector_loop(&mut self) {
        if self.one_in(3) {
            return self.on_page(|it, page| {
                let arrays = [(); 3].map(|()| {
                    let start = it.pick(&[0, 1, 16, 48]);
                    let start = it.pick(&[start, PAGE_SIZE - WINDOW + 48 - start]);
                    op!(it, L, "add {page}, {}", it.perhaps_hidden(L, start as i64))
                });
                it.walk_vectors(arrays, WINDOW - 48);
            });
        }
        let regions = [(); 3].map(|()| self.region(GLOBAL_SIZE));
        let size = regions.iter().map(|it| it.size).min().unwrap();
        self.walk_vectors(regions.map(|it| it.base), size.min(160));
    }

    /// Reads two arrays of `size` bytes, and writes the third or accumulates a result.
    fn walk_vectors(&mut self, arrays: [Operand; 3], size: usize) {
        let stride = self.pick(&[16, 16, 16, 16, 32, 8]);
        let most = ((size - 16) / stride + 1).min(20);
        let rounds = most - self.rng.usize(..most.min(4));
        let (first, step) = match self.one_in(4) {
            true => (size - 16, -(stride as i64)),
            false => (size - 16 - stride * (most - 1), stride as i64),
        };
        let starts = arrays.map(|array| self.at(array, first));
        let cursors = self
            .rng
            .bool()
            .then(|| starts.map(|it| self.variable(L, it)));
        let (lane, operation) = (self.any_lane_type(), self.pick(&OPERATIONS));
        let (initial, invariant) = (self.vector(lane), self.vector(operation.lane));
        let total = self.variable(V, initial);
        let body = |it: &mut Generator, round: Operand| {
            let offset = op!(it, L, "mul {round}, {}", Int(step));
            let [from, other, to] = match cursors {
                None => starts.map(|start| op!(it, L, "add {start}, {offset}")),
                Some(cursors) => cursors.map(|cursor| {
                    let address = it.read(cursor);
                    let next = op!(it, L, "add {address}, {step}");
                    it.write(cursor, next);
                    address
                }),
            };
            let (x, y) = (op!(it, V, "loadv {from}"), op!(it, V, "loadv {other}"));
            it.offer(V, invariant).is_used = true;
            it.offer(V, y).is_used = true;
            let mut result = it.apply(operation, x);
            if it.one_in(4) {
                result = it.shuffled(result);
            }
            if !it.one_in(3) {
                emit!(it, "storev {result}, {to}");
            }
            let before = it.read(total);
            let after = match it.pick(&["add", "add", "sub", "max", "min", "fma", "copy"]) {
                "copy" => before,
                "fma" if lane.is_float() => op!(it, V, "fma.{lane} {result}, {y}, {before}"),
                "fma" => op!(it, V, "xor {before}, {result}"),
                name => op!(it, V, "{name}.{lane} {before}, {result}"),
            };
            it.write(total, after);
        };
        self.tight_loop(rounds, |it, round| it.scope(|it| body(it, round)));
        let last = self.read(total);
        self.offer_settled(lane, last);
    }
}
