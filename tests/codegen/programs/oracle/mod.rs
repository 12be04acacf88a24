//! An evaluator of IL text that shares nothing with the compiler.
//!
//! It tracks what the IL leaves open (addresses, NaN payloads, unset memory) through every value,
//! and refuses a program whose course depends on any of it. So the shrinker may edit blindly.

mod extensions;
mod memory;
pub mod syntax;
mod values;
pub mod vectors;

use std::collections::HashMap;

use super::collected::COLLECTOR;
use super::{ENTRY, FENCED_PAGE, PAGE_SIZE, STATE, STATE_SIZE};
use crate::shapes::Shape;
pub use memory::KnownBits;
use memory::{Memory, UNKNOWN_BYTE};
pub use syntax::tokens;
use syntax::{Function, Line, Module, Word};
use values::{Kind, UNKNOWN, Value, compute, exact};
use vectors::{Datum, Vector};

/// The error says why the program has no defined result.
pub type Outcome<T> = Result<T, &'static str>;

/// The one error that is a defined result: a trapping access has left the page.
const FAULT: &str = "a fault";

const MOST_STEPS: usize = 50_000;
const DEEPEST_CALL: usize = 40;

/// The bytes that the entry function's result points to, as far as the IL defines them. After a
/// fault, they are the bytes of the state and then those of the page.
pub fn evaluate(il: &str, shapes: &[Shape]) -> Outcome<Vec<KnownBits>> {
    observe(il, shapes, &mut |_, _| {})
}

/// Given a temporary's name without its `%`, returns its bits, if the IL defines them. With the flag
/// set, it returns those of the word that the temporary points to.
pub type Inspect<'a> = &'a mut dyn FnMut(&str, bool) -> Option<u64>;

/// Works as [`evaluate`] does, and calls `observer` with the number of each line that is about to run.
pub fn observe(
    il: &str,
    shapes: &[Shape],
    observer: &mut dyn FnMut(usize, Inspect),
) -> Outcome<Vec<KnownBits>> {
    let module = syntax::parse(il);
    let mut machine = Machine {
        module: &module,
        shapes,
        observer,
        memory: Memory::default(),
        globals: HashMap::new(),
        vectors: Vec::new(),
        page: UNKNOWN,
        steps: 0,
        depth: 0,
    };
    let library = [
        "$memcpy",
        "$memmove",
        "$memset",
        "$memcmp",
        "$sqrt",
        "$sqrtf",
        "$fabs",
        "$fabsf",
        FENCED_PAGE,
        COLLECTOR,
    ];
    for &name in module.functions.keys().chain(&library) {
        machine
            .globals
            .insert(name, machine.memory.add(Vec::new(), 1));
    }
    if il.contains(FENCED_PAGE) {
        machine.page = machine.memory.add(vec![UNKNOWN_BYTE; PAGE_SIZE], 16);
    }
    for (name, items) in &module.data {
        let items = items.iter().map(|&item| machine.value(&[], item));
        let items = items.collect::<Outcome<Vec<_>>>()?;
        machine
            .globals
            .insert(name, machine.memory.add_longs(&items));
    }
    // Even code that never runs must link.
    let lines = module.functions.values().flat_map(|it| &it.lines);
    for &word in lines.flat_map(|line| &line.words) {
        if let Word::Global(_) = word {
            machine.value(&[], word)?;
        }
    }
    let entry = module.functions.get(ENTRY).ok_or("no entry")?;
    match machine.run(entry, &[]) {
        Err(FAULT) => {
            let state = machine.value(&[], Word::Global(STATE))?;
            let state = machine.memory.known_bits(state, STATE_SIZE)?;
            Ok([state, machine.memory.known_bits(machine.page, PAGE_SIZE)?].concat())
        }
        state => machine.memory.known_bits(state?, STATE_SIZE),
    }
}

struct Machine<'a> {
    module: &'a Module<'a>,
    shapes: &'a [Shape],
    observer: &'a mut dyn FnMut(usize, Inspect),
    memory: Memory,
    globals: HashMap<&'a str, Value>,
    /// Every vector that has been computed. A [`Value`] holds an index into these.
    vectors: Vec<Vector>,
    page: Value,
    steps: usize,
    depth: usize,
}

/// The types and operands of a list of parameters or arguments.
fn typed<'a>(words: &[Word<'a>]) -> Vec<(&'a str, Word<'a>)> {
    let pairs = words.windows(2).filter_map(|pair| match *pair {
        [Word::Other(ty), operand] if ty != "..." => Some((ty, operand)),
        _ => None,
    });
    pairs.collect()
}

fn size(value: Value) -> Outcome<usize> {
    let size = value.unsigned(b'l').filter(|&size| size < 1 << 16);
    Ok(size.ok_or("a bad size")? as usize)
}

impl<'a> Machine<'a> {
    fn value(&self, temps: &[Value], word: Word) -> Outcome<Value> {
        match word {
            Word::Temp(temp) => Ok(temps[temp]),
            Word::Bits(bits) => Ok(exact(bits)),
            Word::Global(name) => self.globals.get(name).copied().ok_or("an undefined global"),
            Word::Label(_) | Word::Other(_) => Ok(UNKNOWN),
        }
    }

    fn datum(&self, value: Value) -> Datum {
        match value.kind {
            Kind::Vector => Datum::Vector(self.vectors[value.bits as usize]),
            _ => Datum::Scalar(value),
        }
    }

    fn keep(&mut self, datum: Datum) -> Value {
        match datum {
            Datum::Scalar(value) => value,
            Datum::Vector(vector) => {
                self.vectors.push(vector);
                Value {
                    bits: self.vectors.len() as u64 - 1,
                    kind: Kind::Vector,
                }
            }
        }
    }

    /// What the other side of a call receives. An aggregate is copied, but not its padding.
    fn pass(&mut self, ty: &str, value: Value) -> Outcome<Value> {
        Ok(match ty.as_bytes() {
            [b':', ..] => {
                let shape = &self.shapes[ty[2..].parse::<usize>().unwrap()];
                let mut bytes = self.memory.span(value, shape.size)?.to_vec();
                for offset in (0..shape.size).filter(|&offset| !shape.holds(offset)) {
                    bytes[offset] = UNKNOWN_BYTE;
                }
                self.memory.add(bytes, shape.align as u64)
            }
            how @ [_, _] => value.extended(how).cut(b'w'),
            &[class] => value.cut(class),
            _ => value,
        })
    }

    fn run(&mut self, function: &'a Function<'a>, arguments: &[(&str, Value)]) -> Outcome<Value> {
        self.depth += 1;
        let params = typed(&function.params);
        if self.depth > DEEPEST_CALL || arguments.len() < params.len() {
            return Err("a bad call");
        }
        let frame = self.memory.mark();
        let mut passed = Vec::new();
        for &(ty, value) in arguments {
            passed.push(self.pass(ty, value)?);
        }
        let mut temps = vec![UNKNOWN; function.names.len()];
        let declarations = function.lines.iter().filter(|it| it.op == "root");
        for &root in declarations.flat_map(|it| &it.words) {
            if let Word::Temp(temp) = root {
                temps[temp] = exact(0);
            }
        }
        for (&(_, param), &value) in params.iter().zip(&passed) {
            if let Word::Temp(temp) = param {
                temps[temp] = value;
            }
        }
        let variadic = self.memory.add_longs(&passed[params.len()..]);
        let result = self.run_body(function, &mut temps, variadic)?;
        let end = self.memory.mark();
        let result = self.pass(function.result.unwrap_or("l"), result)?;
        self.memory.free(frame..end);
        self.depth -= 1;
        Ok(result)
    }

    fn run_body(
        &mut self,
        function: &'a Function,
        temps: &mut [Value],
        variadic: Value,
    ) -> Outcome<Value> {
        let (mut next, mut block) = (0, usize::MAX);
        loop {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                return Err("too many steps");
            }
            let line = &function.lines[next];
            next += 1;
            (self.observer)(line.number, &mut |name, is_pointer| {
                let mut value = temps[*function.names.get(&*format!("%{name}"))?];
                if is_pointer {
                    value = self.memory.load(b'w', value).ok()?;
                }
                (value.kind == Kind::Exact).then_some(value.bits)
            });
            let mut operands = [UNKNOWN; 3];
            for (operand, &word) in operands.iter_mut().zip(&line.words) {
                *operand = self.value(temps, word)?;
            }
            match (line.op, &line.words[..]) {
                ("@", &[Word::Label(label), ..]) => {
                    next += self.run_phis(&function.lines[next..], block, temps)?;
                    block = label;
                }
                ("jmp", [Word::Label(target)]) => next = function.labels[target],
                ("jnz", [_, Word::Label(yes), Word::Label(no)]) => {
                    let condition = operands[0].unsigned(b'w').ok_or("an unknown condition")?;
                    next = function.labels[if condition != 0 { yes } else { no }];
                }
                ("switchw" | "switchl", [_, default, cases @ ..]) => {
                    let class = line.op.as_bytes()[6];
                    let subject = operands[0].unsigned(class).ok_or("an unknown subject")?;
                    let is_taken = |case: &&[Word]| matches!(case[0], Word::Bits(key) if exact(key).cut(class).bits == subject);
                    let Word::Label(target) = cases
                        .chunks(2)
                        .find(is_taken)
                        .map_or(default, |case| &case[1])
                    else {
                        return Err("a bad switch");
                    };
                    next = function.labels[target];
                }
                ("tail", [_, callee, arguments @ ..]) => {
                    return self.call(self.value(temps, *callee)?, arguments, temps);
                }
                ("ret", _) => return Ok(operands[0]),
                ("hlt", _) => return Err("a halt"),
                ("vastart", _) => self.memory.store(b'l', variadic, operands[0])?,
                _ => {
                    let value = self.execute(line, operands, temps);
                    if value.is_err() && line.mark == Some("trapping") {
                        let address = operands[usize::from(line.result.is_none())];
                        if self.is_near_page(address) {
                            return Err(FAULT);
                        }
                    }
                    assign(line, value?, temps);
                }
            }
        }
    }

    /// Whether an access at this address lies within the page and its two unmapped neighbours.
    fn is_near_page(&self, address: Value) -> bool {
        let reach = -(PAGE_SIZE as i64)..=2 * PAGE_SIZE as i64 - 16;
        matches!(address.kind, Kind::Address(_))
            && address.kind == self.page.kind
            && reach.contains(&(address.bits as i64))
    }

    /// Runs the phis at the start of `lines` all at once, and counts them.
    fn run_phis(&self, lines: &[Line], from: usize, temps: &mut [Value]) -> Outcome<usize> {
        let mut values = Vec::new();
        for phi in lines.iter().take_while(|line| line.op == "phi") {
            let mut pairs = phi.words.chunks(2);
            let pair = pairs.find(|pair| matches!(pair[0], Word::Label(label) if label == from));
            values.push(self.value(temps, pair.ok_or("a bad phi")?[1])?);
        }
        for (phi, &value) in lines.iter().zip(&values) {
            assign(phi, value, temps);
        }
        Ok(values.len())
    }

    fn execute(
        &mut self,
        line: &Line<'a>,
        [a, b, c]: [Value; 3],
        temps: &[Value],
    ) -> Outcome<Value> {
        let class = line.result.map_or(b'l', |(_, ty)| ty.as_bytes()[0]);
        let memory = &mut self.memory;
        match line.op.as_bytes() {
            b"call" => self.call(a, &line.words[1..], temps),
            b"fence" | b"root" => Ok(UNKNOWN),
            b"loadv" => {
                let bytes = (*memory.span(a, 16)?).try_into().unwrap();
                Ok(self.keep(Datum::Vector(bytes)))
            }
            b"storev" => {
                let bytes = self.datum(a).bytes();
                self.memory.span(b, 16)?.copy_from_slice(&bytes);
                Ok(UNKNOWN)
            }
            _ if vectors::handles(line.op, class) => {
                let datum = |&word| Ok(self.datum(self.value(temps, word)?));
                let operands = line.words.iter().map(datum).collect::<Outcome<Vec<_>>>()?;
                Ok(self.keep(vectors::compute(line.op, &operands)))
            }
            b"stacksave" => Ok(Value {
                bits: memory.mark() as u64,
                kind: Kind::Unknown,
            }),
            b"stackrestore" => {
                memory.free((a.bits as usize).min(memory.mark())..memory.mark());
                Ok(UNKNOWN)
            }
            [verb @ .., width]
                if line.order.is_some()
                    && !line.op.starts_with("load")
                    && !line.op.starts_with("store") =>
            {
                let old = memory.load(*width, if verb == b"cas" { c } else { b })?;
                match verb {
                    b"cas"
                        if old
                            .unsigned(*width)
                            .zip(a.unsigned(*width))
                            .map(|(old, expected)| old == expected)
                            .ok_or("an unknown swap")? =>
                    {
                        memory.store(*width, b, c)?
                    }
                    b"cas" => {}
                    b"xchg" => memory.store(*width, a, b)?,
                    _ => memory.store(*width, compute(&line.op[..verb.len()], b'l', old, a)?, b)?,
                }
                Ok(old)
            }
            _ if let Some(value) = extensions::compute(line.op, class, [a, b, c]) => {
                Ok(value.unwrap_or(UNKNOWN))
            }
            b"blit" => memory.copy(a, b, size(c)?, false).and(Ok(UNKNOWN)),
            b"vaarg" => {
                let cursor = memory.load(b'l', a)?;
                memory.store(b'l', cursor.plus(8), a)?;
                memory.load(class, cursor)
            }
            b"loadw" => Ok(memory.load(b'w', a)?.extended(b"sw")),
            [b'l', b'o', b'a', b'd', how @ ..] => match how {
                &[_, width] => Ok(memory.load(width, a)?.extended(how)),
                _ => memory.load(class, a),
            },
            [b's', b't', b'o', b'r', b'e', width] => memory.store(*width, a, b).and(Ok(UNKNOWN)),
            [b'a', b'l', b'l', ..] => {
                let align = line.op["alloc".len()..].parse().unwrap();
                Ok(memory.add(vec![UNKNOWN_BYTE; size(a)?], align))
            }
            b"and" if let Some(bits) = memory.low_bits(a, b) => Ok(bits),
            _ => compute(line.op, class, a, b),
        }
    }

    fn call(&mut self, callee: Value, words: &[Word], temps: &[Value]) -> Outcome<Value> {
        let found = self.globals.iter().find(|global| *global.1 == callee);
        let name = *found.ok_or("a bad callee")?.0;
        let mut arguments = Vec::new();
        for (ty, word) in typed(words) {
            arguments.push((ty, self.value(temps, word)?));
        }
        if let Some(function) = self.module.functions.get(name) {
            return self.run(function, &arguments);
        }
        match (name, &arguments[..]) {
            (FENCED_PAGE, []) => Ok(self.page),
            // A program cannot tell whether its objects move.
            (COLLECTOR, _) => Ok(UNKNOWN),
            (_, &[(ty, x)]) => {
                let class = ty.as_bytes()[0];
                let op = if name.starts_with("$sqrt") {
                    // Wine's library gives a signalling NaN back as it is, which C allows.
                    if x.may_have_payload(class) {
                        return Ok(UNKNOWN);
                    }
                    "sqrt"
                } else {
                    "abs"
                };
                let result = extensions::compute(op, class, [x, UNKNOWN, UNKNOWN]);
                Ok(result.flatten().unwrap_or(UNKNOWN))
            }
            (_, &[(_, a), (_, b), (_, count)]) => self.call_on_spans(name, a, b, size(count)?),
            _ => Err("a bad call"),
        }
    }

    fn call_on_spans(&mut self, name: &str, a: Value, b: Value, size: usize) -> Outcome<Value> {
        let memory = &mut self.memory;
        match name {
            "$memset" => {
                let byte = b.cut(b'b');
                memory.span(a, size)?.fill((byte.bits as u8, byte.kind));
            }
            // Only the sign of this is the C library's promise, and generated code tests no more.
            "$memcmp" => {
                let (x, y) = (memory.known_bytes(a, size)?, memory.known_bytes(b, size)?);
                let is_known = x.iter().chain(&y).all(Option::is_some);
                return Ok(if is_known {
                    exact(x.cmp(&y) as u64)
                } else {
                    UNKNOWN
                });
            }
            _ => memory.copy(b, a, size, name == "$memmove")?,
        }
        Ok(a)
    }
}

fn assign(line: &Line, value: Value, temps: &mut [Value]) {
    if let Some((temp, ty)) = line.result {
        temps[temp] = if let &[class] = ty.as_bytes() {
            value.cut(class)
        } else {
            value
        };
    }
}
