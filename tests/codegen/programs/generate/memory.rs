//! Statements that read and write memory, at any width and alignment and through any alias.

use std::fmt::Write;

use super::Generator;
use super::operands::Class::{self, D, L, S, V, W};
use super::operands::Operand::{self, Global, Int};
use crate::shapes::{SCALARS, Scalar};

const VECTOR: Scalar = Scalar {
    letter: 'v',
    size: 16,
    c: "",
};

pub const GLOBALS: [&str; 3] = ["$x_shared", "$private", "thread $own"];
pub const GLOBAL_SIZE: usize = 48;

/// How many bytes a pointer reaches when it is passed to a function or left in `$lent`.
pub const LENT_SIZE: usize = 16;

/// Memory of which every byte is set.
#[derive(Clone, Copy)]
pub struct Region {
    pub base: Operand,
    pub size: usize,
    pub align: usize,
    /// Whether it may be part of another region.
    pub is_alias: bool,
}

impl Region {
    pub fn own(base: Operand, size: usize, align: usize) -> Region {
        Region {
            base,
            size,
            align,
            is_alias: false,
        }
    }

    pub fn alias(base: Operand, size: usize) -> Region {
        Region {
            base,
            size,
            align: 1,
            is_alias: true,
        }
    }

    pub fn globals(with_thread_local: bool) -> impl Iterator<Item = Region> {
        let names = &GLOBALS[..2 + usize::from(with_thread_local)];
        names
            .iter()
            .map(|name| Region::own(Global(name), GLOBAL_SIZE, 8))
    }
}

fn class_of(scalar: Scalar) -> Class {
    match scalar.letter {
        'l' => L,
        's' => S,
        'd' => D,
        'v' => V,
        _ => W,
    }
}

impl Generator {
    pub fn slot(&mut self, size: usize, align: usize) -> Operand {
        let (slot, align) = (self.temp(), align.max(4));
        writeln!(self.body.slots, "\t{slot} =l alloc{align} {size}").unwrap();
        slot
    }

    /// A region of at least `size` bytes, most often a recent one.
    pub fn region(&mut self, size: usize) -> Region {
        let regions = self.body.regions.iter().rev().filter(|it| it.size >= size);
        let reach = if self.rng.bool() { 2 } else { usize::MAX };
        let regions: Vec<_> = regions.take(reach).copied().collect();
        self.pick(&regions)
    }

    pub fn at(&mut self, base: Operand, offset: usize) -> Operand {
        match self.rng.u8(..16) {
            0 => op!(self, L, "add {offset}, {base}"),
            1 => op!(self, L, "sub {base}, {}", -(offset as i64)),
            _ if offset == 0 => base,
            _ => op!(self, L, "add {base}, {offset}"),
        }
    }

    /// Where `size` bytes fit in the region, most often aligned and near its start.
    fn offset(&mut self, region: Region, size: usize) -> usize {
        let room = region.size - size;
        let last = room.min(self.pick(&[8, 16, room]));
        let offset = self.rng.usize(..=last);
        if self.one_in(6) {
            offset
        } else {
            offset - offset % size.clamp(1, 8)
        }
    }

    /// The address of `size` bytes somewhere.
    pub fn address(&mut self, size: usize) -> Operand {
        let region = self.region(size);
        let scale = self.pick(&[1, 2, 4, 8, 12, size.max(1)]);
        let last = (1 << ((region.size - size) / scale + 1).ilog2()) - 1;
        if last == 0 || !self.one_in(4) {
            let offset = self.offset(region, size);
            return self.at(region.base, offset);
        }
        let bias = self.pick(&[0, 0, 1, 5, 1 << 31]);
        let index = op!(self, W, "and {}, {last}", self.value(W));
        let index = op!(self, W, "sub {index}, {bias}");
        let index = op!(self, L, "extsw {index}");
        let scaled = op!(self, L, "mul {index}, {scale}");
        let address = op!(self, L, "add {}, {scaled}", region.base);
        let offset = self.rng.usize(..=region.size - size - last * scale);
        self.at(address, bias * scale + offset)
    }

    /// Returns the type of an access, which may also be a whole vector.
    pub fn scalar(&mut self) -> Scalar {
        if self.wants_vector() {
            return VECTOR;
        }
        SCALARS[self.pick(&[0, 1, 2, 2, 3, 3, 4, 5])]
    }

    /// An instruction that loads the scalar, and a class for its result.
    pub fn loader(&mut self, scalar: Scalar) -> (String, Class) {
        let (letter, class) = (scalar.letter, class_of(scalar));
        match class {
            _ if matches!(scalar.size, 4 | 8) && self.one_in(8) => ("load".into(), class),
            W if letter == 'w' && self.rng.bool() => ("loadw".into(), self.pick(&[W, W, L])),
            W => (
                format!("load{}{letter}", self.pick(&['s', 'u'])),
                self.int_class(),
            ),
            _ => (format!("load{letter}"), class),
        }
    }

    pub fn load_from(&mut self, scalar: Scalar, address: Operand) {
        let (load, class) = self.loader(scalar);
        offer!(self, class, "{load} {address}");
    }

    /// Floats are mostly fresh, since a computed NaN would make unknown what is loaded there.
    pub fn store_to(&mut self, scalar: Scalar, address: Operand) {
        let class = class_of(scalar);
        let value = match class {
            S | D if self.rng.bool() => op!(self, class, "swtof {}", self.value(W)),
            _ => self.operand(class),
        };
        emit!(self, "store{} {value}, {address}", scalar.letter);
    }

    pub fn load(&mut self) {
        let scalar = self.scalar();
        let address = self.address(scalar.size);
        self.load_from(scalar, address);
    }

    pub fn store(&mut self) {
        let scalar = self.scalar();
        let address = self.address(scalar.size);
        self.store_to(scalar, address);
    }

    /// A load, an operation and a store to the same place, perhaps with a store between.
    pub fn update(&mut self) {
        let scalar = if self.wants_vector() {
            VECTOR
        } else {
            self.pick(&SCALARS[..4])
        };
        let (address, (load, class)) = (self.address(scalar.size), self.loader(scalar));
        let (other, op) = (self.operand(class), self.operator(class));
        let old = op!(self, class, "{load} {address}");
        if self.one_in(3) {
            self.store();
        }
        let (a, b) = self.pick(&[(old, other), (old, other), (other, old)]);
        let new = op!(self, class, "{op} {a}, {b}");
        emit!(self, "store{} {new}, {address}", scalar.letter);
        if self.one_in(3) {
            let kept = self.pick(&[old, new]);
            self.offer(class, kept);
        }
    }

    /// A wide number read or written a byte at a time, in either order.
    pub fn byte_by_byte(&mut self) {
        let class = self.int_class();
        let size = self.pick(&[2, 3, 4, class.bits() as usize / 8]);
        let (base, is_big_endian, is_store) =
            (self.address(size), self.rng.bool(), self.rng.bool());
        let mut whole = if is_store { self.value(class) } else { Int(0) };
        let is_falling = self.one_in(3);
        for turn in 0..size {
            let byte = if is_falling { size - 1 - turn } else { turn };
            let address = self.at(base, byte);
            let shift = 8 * if is_big_endian { size - 1 - byte } else { byte };
            if is_store {
                emit!(
                    self,
                    "storeb {}, {address}",
                    op!(self, class, "shr {whole}, {shift}")
                );
            } else {
                let piece = op!(self, class, "{} {address}", self.nearly("loadub", "loadsb"));
                whole = op!(
                    self,
                    class,
                    "or {whole}, {}",
                    op!(self, class, "shl {piece}, {shift}")
                );
            }
            if self.one_in(16) {
                self.store();
            }
        }
        self.offer(class, whole);
    }

    pub fn copy(&mut self) {
        let (from, to) = (self.region(1), self.region(1));
        let most = from.size.min(to.size);
        let size = if self.one_in(3) {
            most
        } else {
            self.rng.usize(..=most)
        };
        let (source, target) = (self.offset(from, size), self.offset(to, size));
        let is_apart = match from.base == to.base {
            true => source.abs_diff(target) >= size,
            false => !from.is_alias && !to.is_alias,
        };
        let is_same = from.base == to.base && source == target;
        let (from, to) = (self.at(from.base, source), self.at(to.base, target));
        match self.rng.u8(..6) {
            0 if is_apart => self.call_on_span("memcpy", to, &format!("l {from}"), size),
            1..4 if is_apart || is_same => emit!(self, "blit {from}, {to}, {size}"),
            2 | 4 => self.call_on_span("memmove", to, &format!("l {from}"), size),
            _ => self.copy_in_pieces(from, to, size),
        }
    }

    fn copy_in_pieces(&mut self, from: Operand, to: Operand, size: usize) {
        let piece = if self.wants_vector() {
            VECTOR
        } else {
            self.pick(&SCALARS[..4])
        };
        for index in 0..(size / piece.size).min(5) {
            let (source, target) = (
                self.at(from, index * piece.size),
                self.at(to, index * piece.size),
            );
            let (load, class) = self.loader(piece);
            emit!(
                self,
                "store{} {}, {target}",
                piece.letter,
                op!(self, class, "{load} {source}")
            );
        }
    }

    fn call_on_span(&mut self, name: &str, to: Operand, source: &str, size: usize) {
        let count = if self.one_in(5) {
            self.hidden(L, size as u64)
        } else {
            Int(size as i64)
        };
        if self.rng.bool() {
            return emit!(self, "call ${name}(l {to}, {source}, l {count})");
        }
        let result = op!(self, L, "call ${name}(l {to}, {source}, l {count})");
        self.body.regions.push(Region::alias(result, size));
    }

    pub fn library_call(&mut self) {
        let size = self.pick(&[0, 1, 2, 3, 4, 7, 8, 12, 16, 17, 32]);
        match self.rng.u8(..4) {
            0 => {
                let (to, byte) = (self.address(size), self.operand(W));
                self.call_on_span("memset", to, &format!("w {byte}"), size);
            }
            1 => {
                let (a, b) = (self.address(size), self.address(size));
                let order = op!(self, W, "call $memcmp(l {a}, l {b}, l {size})");
                offer!(
                    self,
                    W,
                    "c{}w {order}, 0",
                    self.pick(&["eq", "ne", "slt", "sgt"])
                );
            }
            _ => {
                let (class, suffix) = self.pick(&[(S, "f"), (D, "")]);
                let name = self.pick(&["sqrt", "fabs"]);
                offer!(
                    self,
                    class,
                    "call ${name}{suffix}({class} {})",
                    self.operand(class)
                );
            }
        }
    }

    /// Sets every byte of new memory.
    pub fn fill(&mut self, base: Operand, size: usize) {
        if size <= GLOBAL_SIZE && self.one_in(4) {
            return emit!(self, "blit {}, {base}, {size}", self.address(size));
        }
        if size > GLOBAL_SIZE && self.body.regions.iter().any(|it| it.size >= size) {
            return emit!(self, "blit {}, {base}, {size}", self.address(size));
        }
        if size > 32 {
            return emit!(
                self,
                "call $memset(l {base}, w {}, l {size})",
                self.operand(W)
            );
        }
        let mut offset = 0;
        while offset < size {
            let scalar = self.scalar();
            if offset + scalar.size <= size && offset % scalar.size == 0 {
                let address = self.at(base, offset);
                self.store_to(scalar, address);
                offset += scalar.size;
            }
        }
    }

    /// A slot, or stack taken at run time, whose alignment is now and then observed.
    pub fn new_region(&mut self) {
        let size = self.pick(&[4, 8, 8, 12, 16, 16, 21, 24, 40, 136]);
        let size = if self.one_in(12) {
            self.pick(&[300, 4200])
        } else {
            size
        };
        let align = self.pick(&[4, 8, 16]);
        let base = match self.one_in(5) {
            true => op!(
                self,
                L,
                "alloc{align} {}",
                self.perhaps_hidden(L, size as i64)
            ),
            false => self.slot(size, align),
        };
        self.fill(base, size);
        if self.one_in(8) {
            offer!(self, L, "and {base}, {}", align - 1);
        }
        self.body.regions.push(Region::own(base, size, align));
    }

    pub fn observe_region(&mut self, region: Region) {
        if !region.is_alias && !matches!(region.base, Global(_)) {
            for offset in (0..region.size / 4).map(|word| 4 * word).take(6) {
                if self.rng.bool() {
                    let word = op!(self, W, "loadw {}", self.at(region.base, offset));
                    self.observe(W, word);
                }
            }
        }
    }

    /// A second way to reach memory, which the compiler may be unable to trace.
    pub fn alias(&mut self) {
        let size = self.pick(&[4, 8, LENT_SIZE]);
        let base = match self.rng.u8(..5) {
            0 => op!(self, L, "loadl $lent"),
            1 => {
                let address = self.address(size);
                let variable = self.variable(L, address);
                self.read(variable)
            }
            2 => op!(self, L, "add {}, {}", self.address(size), self.hidden(L, 0)),
            _ => {
                let (condition, a, b) = (self.condition(), self.address(size), self.address(size));
                self.choose(condition, L, |_| a, b)
            }
        };
        self.body.regions.push(Region::alias(base, size));
    }

    /// Two accesses to one place, and between them another through a disguised address.
    pub fn interference(&mut self) {
        let (scalar, other) = (self.scalar(), self.scalar());
        let place = self.address(scalar.size.max(other.size));
        let disguised = match self.rng.u8(..3) {
            0 => op!(self, L, "add {place}, {}", self.hidden(L, 0)),
            1 => {
                let (condition, elsewhere) = (self.condition(), self.address(other.size.max(8)));
                self.choose(condition, L, |_| place, elsewhere)
            }
            _ => self.at(place, scalar.size.saturating_sub(other.size)),
        };
        let mut accesses = [(scalar, place), (other, disguised)];
        self.rng.shuffle(&mut accesses);
        for (scalar, address) in [accesses[0], accesses[1], accesses[0]] {
            if self.rng.bool() {
                self.load_from(scalar, address);
            } else {
                self.store_to(scalar, address);
            }
        }
    }

    /// Leaves an address where any function can find it, for the length of a few statements.
    pub fn lend(&mut self) {
        let before = op!(self, L, "loadl $lent");
        emit!(self, "storel {}, $lent", self.address(LENT_SIZE));
        let exits = std::mem::take(&mut self.body.exits);
        let may_return = std::mem::take(&mut self.body.may_return);
        self.call();
        self.alias();
        self.statements(4);
        (self.body.exits, self.body.may_return) = (exits, may_return);
        emit!(self, "storel {before}, $lent");
    }
}
