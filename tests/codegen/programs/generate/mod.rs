//! Writes random programs, in the shapes that front ends emit and optimisers look for.
//!
//! A function is a nest of statements. Each draws on the values and regions of memory in scope
//! and adds its own. A value that nothing has used by the end of its scope is added into a sum or
//! stored, and so reaches the state that the program returns.

/// Writes a line.
macro_rules! emit {
    ($generator:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $generator.line(&text)
    }};
}

/// Writes an instruction and gives its result.
macro_rules! op {
    ($generator:expr, $ty:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $generator.define($ty, &text)
    }};
}

/// Like `op!`, and later statements may use the result or compute it again.
macro_rules! offer {
    ($generator:expr, $class:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $generator.define_and_offer($class, text)
    }};
}

mod arithmetic;
mod arrays;
mod branches;
mod bundles;
mod calls;
mod chains;
mod extensions;
mod faults;
mod loops;
mod memory;
mod operands;
mod records;
mod tight;
mod vectors;

use std::fmt::{Display, Write};

use fastrand::Rng;

use super::{ENTRY, Program, STATE_SIZE};
use crate::shapes::{Shape, shapes};
use branches::Comparison;
use calls::Callee;
use memory::{GLOBALS, Region};
use operands::Class::{self, D, L, S, V, W};
use operands::{Label, Operand, Variable};

/// Each kind of statement, with its usual weight and whether it holds other statements.
type Statement = (fn(&mut Generator), u32, bool);

const STATEMENTS: &[Statement] = &[
    (Generator::arithmetic, 12, false),
    (Generator::float_arithmetic, 5, false),
    (Generator::division, 4, false),
    (Generator::conversion, 4, false),
    (Generator::algebra, 5, false),
    (Generator::bit_chain, 5, false),
    (Generator::rotation, 1, false),
    (Generator::byte_swap, 1, false),
    (Generator::further_arithmetic, 8, false),
    (Generator::borderline_float, 2, false),
    (Generator::plain_select, 3, false),
    (Generator::checked_arithmetic, 3, false),
    (Generator::spelt_overflow, 1, false),
    (Generator::spelt_high_product, 1, false),
    (Generator::carries, 2, false),
    (Generator::bitwise_choice, 1, false),
    (Generator::compared_choice, 1, false),
    (Generator::atomic, 3, false),
    (Generator::scratch_stack, 1, false),
    (Generator::repetition, 4, false),
    (Generator::comparison_as_value, 4, false),
    (Generator::assignment, 10, false),
    (Generator::load, 8, false),
    (Generator::store, 8, false),
    (Generator::update, 3, false),
    (Generator::byte_by_byte, 3, false),
    (Generator::copy, 4, false),
    (Generator::new_region, 2, false),
    (Generator::alias, 3, false),
    (Generator::interference, 4, false),
    (Generator::library_call, 2, false),
    (Generator::call, 8, false),
    (Generator::record, 2, false),
    (Generator::selection, 4, false),
    (Generator::guarded, 3, false),
    (Generator::escape, 2, false),
    (Generator::lend, 1, true),
    (Generator::pressure, 2, true),
    (Generator::conditional, 9, true),
    (Generator::set_on_one_path, 1, true),
    (Generator::switch, 2, true),
    (Generator::counted_loop, 5, true),
    (Generator::pointer_loop, 1, true),
    (Generator::tangle, 1, true),
    (Generator::array_loop, 4, true),
    (Generator::successive_loops, 3, true),
    (Generator::brink, 2, true),
    (Generator::feedback_loop, 2, true),
    (Generator::slot_loop, 2, true),
    (Generator::runaway_loop, 3, true),
    (Generator::chain_loop, 2, true),
    (Generator::slow_choice_loop, 1, true),
    (Generator::shifted_update, 1, true),
    (Generator::carried_bits, 1, true),
    (Generator::interleaved_loop, 3, true),
    (Generator::solver_loop, 3, true),
    (Generator::like_work, 8, true),
    (Generator::long_sum, 2, true),
    (Generator::state_machine, 1, true),
];

fn all_statements() -> impl Iterator<Item = &'static Statement> {
    STATEMENTS.iter().chain(vectors::STATEMENTS)
}

/// The state starts with a copy of each global, and the rest is cells of eight bytes.
const FIRST_CELL: usize = GLOBALS.len() * memory::GLOBAL_SIZE;

struct Generator {
    rng: Rng,
    shapes: Vec<Shape>,
    /// Numbers that the program loads, so that the compiler cannot know them.
    inputs: Vec<u64>,
    callees: Vec<Callee>,
    /// For each of [`all_statements`]. Each program stresses a few kinds and lacks others.
    weights: Vec<u32>,
    names: u32,
    next_cell: usize,
    has_arrays: bool,
    /// Of each 16 values whose class is free, how many are vectors. If none, the program has none.
    vector_share: u8,
    /// Of each 16 plain loads and stores, how many become trapping.
    trapping_share: u8,
    /// Whether a trapping access may end the program.
    may_fault: bool,
    body: Body,
}

/// The function being written.
#[derive(Default)]
struct Body {
    own: Callee,
    /// The `alloc`s of the first block.
    slots: String,
    text: String,
    block: Label,
    values: Vec<Offered>,
    regions: Vec<Region>,
    comparisons: Vec<Comparison>,
    variables: Vec<Variable>,
    /// Where `break` and `continue` may go.
    exits: Vec<Label>,
    may_return: bool,
    has_vector_sum: bool,
    /// The depth to pass to a recursive call, if one may be made.
    deeper: Option<Operand>,
    statements_left: u32,
    nesting: u32,
    /// At most how often the current statement runs in one call.
    runs: u32,
}

struct Offered {
    operand: Operand,
    class: Class,
    instruction: Option<String>,
    is_used: bool,
}

pub fn generate(seed: u64, may_fault: bool) -> Program {
    let mut rng = Rng::with_seed(seed);
    let vector_share = if rng.u8(..20) == 0 { 0 } else { rng.u8(1..6) };
    let weight = |statement: &Statement| statement.1 * [0, 1, 1, 1, 2, 6][rng.usize(..6)];
    let mut weights = Vec::from_iter(all_statements().map(weight));
    if vector_share == 0 {
        weights.truncate(STATEMENTS.len());
    }
    let mut generator = Generator {
        weights,
        vector_share,
        trapping_share: [0, 0, 0, 4, 12, 16][rng.usize(..6)],
        may_fault,
        shapes: shapes(&mut rng, 3, 16, false),
        rng,
        inputs: vec![0],
        callees: Vec::new(),
        names: 0,
        next_cell: FIRST_CELL,
        has_arrays: false,
        body: Body::default(),
    };
    let mut il: String = generator.shapes.iter().map(|shape| &*shape.il).collect();
    for _ in 0..generator.rng.u32(..4) {
        il += &generator.callee();
    }
    il += &generator.entry();
    il += &generator.data();
    let shapes = generator.shapes;
    Program { il, shapes }
}

impl Generator {
    fn entry(&mut self) -> String {
        self.begin(Callee::default(), 20);
        self.prologue();
        for callee in 0..self.callees.len() {
            self.statements(3);
            self.call_and_use(callee);
        }
        if self.vector_share > 0 {
            self.vector_operation();
        }
        self.statements(20);
        if self.may_fault {
            let endings = [Self::array_loop, Self::successive_loops, Self::brink];
            self.pick(&endings)(self);
        }
        self.observe_all();
        self.publish_sums();
        for (index, global) in GLOBALS.iter().enumerate() {
            let copy = op!(self, L, "add $x_state, {}", index * memory::GLOBAL_SIZE);
            emit!(self, "blit {global}, {copy}, {}", memory::GLOBAL_SIZE);
        }
        emit!(self, "ret $x_state");
        self.end(&format!("export function l {ENTRY}()"))
    }

    fn data(&mut self) -> String {
        let longs = |numbers: &[u64]| -> String {
            numbers
                .iter()
                .map(|&it| format!(" {}", it as i64))
                .collect()
        };
        let mut data = if self.has_arrays {
            self.noise()
        } else {
            String::new()
        };
        for (global, linkage) in GLOBALS.iter().zip(["export ", "", "thread "]) {
            let numbers = [(); memory::GLOBAL_SIZE / 8].map(|()| self.number(L));
            let name = global.trim_start_matches("thread ");
            writeln!(data, "{linkage}data {name} = {{ l{} }}", longs(&numbers)).unwrap();
        }
        let (inputs, state) = (longs(&self.inputs), longs(&[0; STATE_SIZE / 8]));
        writeln!(data, "data $lent = {{ l {} }}", GLOBALS[0]).unwrap();
        writeln!(data, "export data $x_inputs = {{ l{inputs} }}").unwrap();
        writeln!(data, "export data $x_state = {{ l{state} }}").unwrap();
        data
    }

    fn begin(&mut self, own: Callee, most_statements: u32) {
        self.body = Body {
            own,
            block: self.label(),
            statements_left: self.rng.u32(..=most_statements),
            runs: 1,
            ..Body::default()
        };
        self.body.slots = format!("{}\n", self.body.block);
        emit!(self, "%sumw =w copy 0");
        emit!(self, "%suml =l copy 0");
    }

    fn prologue(&mut self) {
        self.body
            .regions
            .extend(Region::globals(self.rng.u8(..8) == 0));
        for _ in 0..self.rng.u32(..4) {
            self.new_variable();
        }
        for _ in 0..self.rng.u32(..2) {
            self.new_region();
        }
    }

    fn end(&self, header: &str) -> String {
        format!("{header} {{\n{}{}}}\n", self.body.slots, self.body.text)
    }

    /// Up to `most` statements.
    fn statements(&mut self, most: u32) {
        for _ in 0..self.rng.u32(most / 3..=most) {
            let Some(left) = self.body.statements_left.checked_sub(1) else {
                return;
            };
            self.body.statements_left = left;
            let mut ticket = self.rng.u32(..self.weights.iter().sum::<u32>().max(1));
            for (&(statement, _, nests), &weight) in all_statements().zip(&self.weights) {
                if ticket < weight {
                    if !nests || self.body.nesting < 4 {
                        statement(self);
                    }
                    break;
                }
                ticket -= weight;
            }
        }
    }

    /// Writes code that does not dominate what follows it.
    fn scope<T>(&mut self, write: impl FnOnce(&mut Generator) -> T) -> T {
        let body = &mut self.body;
        let (values, regions) = (body.values.len(), body.regions.len());
        let (comparisons, exits, runs) = (body.comparisons.len(), body.exits.len(), body.runs);
        body.nesting += 1;
        let result = write(self);
        self.observe_since(values);
        let body = &mut self.body;
        body.values.truncate(values);
        body.regions.truncate(regions);
        body.comparisons.truncate(comparisons);
        body.exits.truncate(exits);
        body.runs = runs;
        body.nesting -= 1;
        result
    }

    fn observe(&mut self, class: Class, value: Operand) {
        match class {
            W | L => emit!(self, "%sum{class} ={class} add %sum{class}, {value}"),
            S | D => emit!(self, "store{class} {value}, {}", self.cell()),
            V => self.observe_vector(value),
        }
    }

    /// Observes most of the unused values from this index on. The rest are dead code.
    fn observe_since(&mut self, first: usize) {
        for index in first..self.body.values.len() {
            let Offered {
                operand,
                class,
                is_used,
                ..
            } = self.body.values[index];
            if !is_used && !self.one_in(12) {
                self.observe(class, operand);
            }
        }
    }

    /// Observes what would be lost if the function returned here.
    fn observe_all(&mut self) {
        self.observe_since(0);
        for variable in self.body.variables.clone() {
            let value = self.read(variable);
            self.observe(variable.class, value);
        }
        for region in self.body.regions.clone() {
            self.observe_region(region);
        }
        self.publish_vector_sum();
    }

    fn total(&mut self) -> Operand {
        op!(self, L, "xor %suml, {}", op!(self, L, "extuw %sumw"))
    }

    fn publish_sums(&mut self) {
        let (cell, total) = (self.cell(), self.total());
        let before = op!(self, L, "mul {}, 33", op!(self, L, "loadl {cell}"));
        emit!(
            self,
            "storel {}, {cell}",
            op!(self, L, "add {before}, {total}")
        );
    }

    fn cell(&mut self) -> Operand {
        self.wide_cell(8)
    }

    /// Returns the address of the next `size` bytes of the state, which is used as a ring.
    fn wide_cell(&mut self, size: usize) -> Operand {
        if self.next_cell + size > STATE_SIZE {
            self.next_cell = FIRST_CELL;
        }
        self.next_cell += size;
        op!(self, L, "add $x_state, {}", self.next_cell - size)
    }

    fn line(&mut self, text: &str) {
        self.body.own.cost += self.body.runs;
        let text = self.perhaps_trapping(text);
        self.body.text.extend(["\t", &text, "\n"]);
    }

    fn temp(&mut self) -> Operand {
        self.names += 1;
        Operand::Temp(self.names)
    }

    fn label(&mut self) -> Label {
        self.names += 1;
        Label(self.names)
    }

    fn start(&mut self, label: Label) {
        self.body.block = label;
        writeln!(self.body.text, "{label}").unwrap();
    }

    fn define(&mut self, ty: impl Display, instruction: &str) -> Operand {
        let result = self.temp();
        emit!(self, "{result} ={ty} {instruction}");
        result
    }

    fn define_and_offer(&mut self, class: Class, instruction: String) -> Operand {
        let result = self.define(class, &instruction);
        self.offer(class, result).instruction = Some(instruction);
        result
    }

    fn offer(&mut self, class: Class, operand: Operand) -> &mut Offered {
        self.body.values.push_mut(Offered {
            operand,
            class,
            instruction: None,
            is_used: false,
        })
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
