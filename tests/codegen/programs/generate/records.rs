//! Loops over records: arrays whose elements have several fields, and a few objects whose fields
//! every round reads and writes.

use super::Generator;
use super::arrays::{ELEMENTS, WINDOW};
use super::operands::Class::{L, W};
use crate::programs::PAGE_SIZE;

impl Generator {
    /// Each round loads the fields of one element, and stores those of another.
    pub fn interleaved_loop(&mut self) {
        self.on_page(|it, page| {
            let rounds = it.rng.usize(1..=WINDOW / 8 - 2);
            let mut base = page;
            let [source, mut target] = [(); 2].map(|()| {
                let element = it.pick(&ELEMENTS[..7]);
                let count = it.pick(&[2, 2, 4, 1]).min(8 / element.2);
                let size = count * element.2;
                let near = it.rng.usize(..16);
                let first = it.pick(&[0, near, PAGE_SIZE - rounds * size]);
                if base == page || it.rng.bool() {
                    base = op!(it, L, "add {page}, {}", it.hidden(L, 0));
                }
                let is_falling = it.one_in(6);
                let step = if is_falling {
                    -(size as i64)
                } else {
                    size as i64
                };
                let start = first + usize::from(is_falling) * (rounds - 1) * size;
                (element, count, it.at(base, start), step)
            });
            // An update in place may store to a field that the same round has yet to load.
            let is_in_place = it.one_in(3);
            if is_in_place {
                target = source;
                target.2 = op!(it, L, "add {}, {}", source.2, it.hidden(L, 0));
            }
            let twist = if is_in_place {
                it.rng.usize(..source.1)
            } else {
                0
            };
            let mut accesses = Vec::from_iter((0..source.1).map(|field| (false, field)));
            accesses.extend((0..target.1).map(|field| (true, field)));
            match it.rng.u8(..if is_in_place { 3 } else { 8 }) {
                0 => it.rng.shuffle(&mut accesses),
                1 | 2 => accesses.sort_by_key(|it| it.1 ^ if it.0 { twist } else { 0 }),
                3 => _ = accesses.remove(it.rng.usize(..accesses.len())),
                _ => {}
            }
            let mut values = vec![it.value(W)];
            it.tight_loop(rounds, |it, round| {
                for (is_store, field) in accesses {
                    let ((load, store, size, _), _, start, step) =
                        if is_store { target } else { source };
                    let element = op!(it, L, "add {start}, {}", op!(it, L, "mul {round}, {step}"));
                    let address = it.at(element, field * size);
                    if is_store {
                        let op = it.pick(&["add", "sub", "xor", "min", "umax"]);
                        let last = values[values.len() - 1 - field % values.len()];
                        let value = op!(it, W, "{op} {last}, {}", it.pick(&values));
                        emit!(it, "store{store} {value}, {address}");
                    } else {
                        values.push(op!(it, W, "load{load} {address}"));
                    }
                }
            });
        });
    }

    /// Each round updates fields of objects that may overlap one another, or an array.
    pub fn solver_loop(&mut self) {
        self.on_page(|it, page| {
            let pointer = |it: &mut Generator| {
                let any = it.rng.u64(..200);
                let place = it.pick(&[0, 8, 64, 128, 192, any]);
                op!(it, L, "add {page}, {}", it.hidden(L, place))
            };
            let objects = Vec::from_iter((0..it.rng.u8(1..4)).map(|_| pointer(it)));
            let array = pointer(it);
            let (load, store, size, class) = it.pick(&ELEMENTS[..8]);
            let rounds = it.pick(&[1, 2, 3, 9, 16]);
            let field = |it: &mut Generator| {
                let object = it.pick(&objects);
                let offset = size * it.rng.usize(..6) + usize::from(it.one_in(30));
                it.at(object, offset)
            };
            it.tight_loop(rounds, |it, round| {
                let element = op!(it, L, "add {array}, {}", op!(it, L, "mul {round}, {size}"));
                let mut value = op!(it, class, "load{load} {element}");
                for _ in 0..it.rng.u8(1..6) {
                    let address = field(it);
                    let old = op!(it, class, "load{load} {address}");
                    value = op!(
                        it,
                        class,
                        "{} {old}, {value}",
                        it.pick(&["add", "xor", "sub"])
                    );
                    match it.rng.u8(..8) {
                        0..3 => emit!(it, "store{store} {value}, {address}"),
                        3 => emit!(it, "store{store} {value}, {}", field(it)),
                        4 => it.in_some_rounds(round, |it| {
                            emit!(it, "store{store} {value}, {address}")
                        }),
                        _ => {}
                    }
                }
                if it.rng.bool() {
                    emit!(it, "store{store} {value}, {element}");
                } else {
                    it.observe(class, value);
                }
            });
        });
    }
}
