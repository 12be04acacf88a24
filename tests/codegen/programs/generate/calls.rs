//! Functions other than the entry, and calls to them. Only a function's own calls make cycles.

use std::fmt;

use super::Generator;
use super::memory::{LENT_SIZE, Region};
use super::operands::Class::{self, L, W};
use super::operands::Operand;

/// About how many instructions one call statement may run.
const MOST_COST: u32 = 4000;

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Base(Class),
    SubWord(&'static str),
    Aggregate(usize),
    Pointer,
    Env,
    /// How many more times the function may call itself.
    Depth,
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Base(class) => class.fmt(out),
            Type::SubWord(name) => name.fmt(out),
            Type::Aggregate(index) => write!(out, ":t{index}"),
            Type::Pointer => L.fmt(out),
            Type::Env => "env".fmt(out),
            Type::Depth => W.fmt(out),
        }
    }
}

#[derive(Clone, Default)]
pub struct Callee {
    name: String,
    params: Vec<Type>,
    /// What it reads after the `...`.
    variadic: Option<Vec<Class>>,
    result: Option<Type>,
    is_tailcc: bool,
    /// About how many instructions a call runs.
    pub cost: u32,
}

impl Callee {
    fn convention(&self) -> &'static str {
        if self.is_tailcc { "tailcc " } else { "" }
    }
}

impl Generator {
    fn passed_type(&mut self) -> Type {
        match self.rng.u8(..8) {
            0 => Type::SubWord(self.pick(&["sb", "ub", "sh", "uh"])),
            1 | 2 => Type::Aggregate(self.rng.usize(..self.shapes.len())),
            _ => Type::Base(self.class_or_vector()),
        }
    }

    fn signature(&mut self) -> Callee {
        // Functions with the same convention and result can make a chain of tail calls.
        let follows_tailcc = self.callees.last().is_some_and(|last| last.is_tailcc);
        let is_tailcc = self.one_in(4) != follows_tailcc;
        let count = match is_tailcc {
            true => self.pick(&[0, 2, 5, 9, 12, 16, 24]),
            false => self.pick(&[0, 1, 1, 2, 2, 3, 4, 7, 12]),
        };
        // Mostly vectors, so that a long list of them reaches the stack.
        let favours_vectors = self.wants_vector();
        let param = |_| {
            if favours_vectors && !self.one_in(6) {
                Type::Base(Class::V)
            } else if self.one_in(if is_tailcc { 60 } else { 5 }) {
                Type::Pointer
            } else {
                self.passed_type()
            }
        };
        let mut params: Vec<_> = (0..count).map(param).collect();
        let mut variadic = None;
        match self.rng.u8(..12) {
            0 => params.insert(0, Type::Env),
            1 if !is_tailcc => {
                let classes = (0..self.rng.u8(..12)).map(|_| self.pick(&[W, L, Class::D]));
                variadic = Some(classes.collect());
            }
            2..5 => params.push(Type::Depth),
            _ => {}
        }
        let result = match self.callees.last().map(|last| last.result) {
            Some(same) if self.rng.bool() || is_tailcc && !self.one_in(4) => same,
            _ if self.one_in(6) => None,
            _ => Some(self.passed_type()),
        };
        let name = format!(
            "${}f{}",
            if self.one_in(4) { "x_" } else { "" },
            self.callees.len()
        );
        Callee {
            name,
            params,
            variadic,
            result,
            is_tailcc,
            cost: 0,
        }
    }

    /// The text of a new function, which later ones may call.
    pub fn callee(&mut self) -> String {
        let (own, size) = (self.signature(), self.pick(&[1, 4, 12]));
        self.begin(own.clone(), size);
        self.body.may_return = true;
        let mut params = String::new();
        let mut depth = None;
        for &ty in &own.params {
            let param = self.temp();
            params += &format!("{ty} {param}, ");
            self.receive(ty, param);
            depth = depth.or((ty == Type::Depth).then_some(param));
        }
        if let Some(classes) = &own.variadic {
            params += "...";
            self.read_variadic(classes);
        }
        self.prologue();
        if self.one_in(3) {
            self.quick_return();
        }
        if let Some(depth) = depth {
            let (base, deeper) = (self.label(), self.label());
            emit!(self, "jnz {depth}, {deeper}, {base}");
            self.start(base);
            self.leave();
            self.start(deeper);
            self.body.deeper = Some(op!(self, W, "sub {depth}, 1"));
            if self.rng.bool() {
                self.recurse();
            }
        }
        self.statements(12);
        self.leave();
        let cost = self.body.own.cost * if depth.is_some() { 8 } else { 1 };
        let linkage = if own.name.starts_with("$x_") {
            "export "
        } else {
            ""
        };
        let result = own.result.map_or(String::new(), |ty| format!("{ty} "));
        let header = format!(
            "{linkage}{}{}function {result}{}({params})",
            self.pick(&["", "", "", "inline ", "noinline "]),
            own.convention(),
            own.name
        );
        self.callees.push(Callee { cost, ..own });
        self.end(&header)
    }

    /// An early return, which a profile may make the function's fast path. An update before it must
    /// not be made twice.
    fn quick_return(&mut self) {
        if self.one_in(3) {
            self.update();
        }
        let (quick, rest, condition) = (self.label(), self.label(), self.condition());
        emit!(self, "jnz {condition}, {quick}, {rest}");
        self.start(quick);
        let (values, regions) = (self.body.values.len(), self.body.regions.len());
        let value = self.body.own.result.map(|ty| self.supply(ty).to_string());
        emit!(self, "ret {}", value.unwrap_or_default());
        self.body.values.truncate(values);
        self.body.regions.truncate(regions);
        self.start(rest);
    }

    fn read_variadic(&mut self, classes: &[Class]) {
        let list = self.slot(32, 8);
        emit!(self, "vastart {list}");
        for &class in classes {
            let value = op!(self, class, "vaarg {list}");
            self.offer(class, value);
        }
    }

    /// Puts a parameter or a call's result to use.
    fn receive(&mut self, ty: Type, value: Operand) {
        match ty {
            Type::Base(class) => _ = self.offer(class, value),
            Type::Env => _ = self.offer(L, value),
            Type::Depth => _ = self.offer(W, value),
            Type::SubWord(name) => _ = offer!(self, W, "ext{name} {value}"),
            Type::Pointer => self.body.regions.push(Region::alias(value, LENT_SIZE)),
            Type::Aggregate(index) => {
                let mut shape = self.shapes[index].clone();
                self.rng.shuffle(&mut shape.leaves);
                for &(offset, scalar) in shape.leaves.iter().take(3) {
                    let address = self.at(value, offset);
                    self.load_from(scalar, address);
                }
                if (0..shape.size).all(|offset| shape.holds(offset)) {
                    self.body
                        .regions
                        .push(Region::own(value, shape.size, shape.align));
                }
            }
        }
    }

    /// An argument, or a value to return.
    fn supply(&mut self, ty: Type) -> Operand {
        match ty {
            Type::Base(class) => self.operand(class),
            Type::Env => self.operand(L),
            Type::SubWord(_) => self.operand(W),
            Type::Depth => op!(self, W, "and {}, 3", self.operand(W)),
            Type::Pointer => self.address(LENT_SIZE),
            Type::Aggregate(index) => {
                let (size, align) = (self.shapes[index].size, self.shapes[index].align);
                let regions = self.body.regions.iter().rev();
                let mut fitting = regions.filter(|it| it.size >= size && it.align >= align);
                if let Some(region) = fitting.nth(self.rng.usize(..4)) {
                    return region.base;
                }
                let slot = self.slot(size, align);
                if self.shapes[index].leaves.len() < 6 {
                    for (offset, scalar) in self.shapes[index].leaves.clone() {
                        let address = self.at(slot, offset);
                        self.store_to(scalar, address);
                    }
                } else {
                    self.fill(slot, size);
                }
                slot
            }
        }
    }

    /// An aggregate copied whole, with any padding that was never set, and then read by member.
    pub fn record(&mut self) {
        let index = self.rng.usize(..self.shapes.len());
        let (size, align) = (self.shapes[index].size, self.shapes[index].align);
        let (original, copy) = (self.supply(Type::Aggregate(index)), self.slot(size, align));
        emit!(self, "blit {original}, {copy}, {size}");
        self.receive(Type::Aggregate(index), copy);
    }

    /// Writes a call, and gives its result if it has one. `depth` is for a call to oneself.
    fn call_to(&mut self, callee: &Callee, depth: Option<Operand>) -> Option<Operand> {
        self.body.own.cost += self.body.runs * callee.cost;
        let mut arguments = String::new();
        for &ty in &callee.params {
            let value = depth
                .filter(|_| ty == Type::Depth)
                .unwrap_or_else(|| self.supply(ty));
            arguments += &format!("{ty} {value}, ");
        }
        if let Some(classes) = &callee.variadic {
            arguments += "...";
            for &class in classes {
                arguments += &format!(", {class} {}", self.operand(class));
            }
        }
        let mut target = callee.name.clone();
        if self.one_in(5) {
            target = op!(self, L, "add {target}, {}", self.perhaps_hidden(L, 0)).to_string();
        }
        let convention = callee.convention();
        let Some(ty) = callee.result else {
            emit!(self, "{convention}call {target}({arguments})");
            return None;
        };
        Some(op!(self, ty, "{convention}call {target}({arguments})"))
    }

    fn use_result(&mut self, callee: &Callee, depth: Option<Operand>) {
        let is_scalar = !matches!(callee.result, Some(Type::Aggregate(_)));
        if is_scalar && self.one_in(10) {
            let result = None;
            self.call_to(
                &Callee {
                    result,
                    ..callee.clone()
                },
                depth,
            );
        } else if let Some((value, ty)) = self.call_to(callee, depth).zip(callee.result) {
            self.receive(ty, value);
        }
    }

    pub fn call_and_use(&mut self, index: usize) {
        self.use_result(&self.callees[index].clone(), None);
    }

    fn recurse(&mut self) {
        self.use_result(
            &Callee {
                cost: 0,
                ..self.body.own.clone()
            },
            self.body.deeper,
        );
    }

    pub fn call(&mut self) {
        if let Some(index) = self.rng.choice(0..self.callees.len())
            && self.callees[index].cost * self.body.runs < MOST_COST
        {
            self.call_and_use(index);
        }
    }

    /// Returns, often with the result of one last call.
    pub fn leave(&mut self) {
        let (values, regions) = (self.body.values.len(), self.body.regions.len());
        let result = self.body.own.result;
        let fitting = self
            .callees
            .iter()
            .filter(|it| it.result == result && it.cost < MOST_COST);
        let mut last_call = self
            .rng
            .choice(fitting.collect::<Vec<_>>())
            .cloned()
            .filter(|it| self.rng.bool() || it.is_tailcc);
        let depth = self.body.deeper.filter(|_| !self.one_in(3));
        if depth.is_some() {
            last_call = Some(Callee {
                cost: 0,
                ..self.body.own.clone()
            });
        }
        self.observe_all();
        // A callee with this function's own scalar signature can always be jumped to. Windows
        // passes a vector by address.
        let is_scalar = |ty: &Type| {
            !matches!(
                ty,
                Type::Aggregate(_) | Type::Pointer | Type::Base(Class::V)
            )
        };
        // So can one that fits in the four registers of Windows, where a result's address may take
        // one.
        let free = 4 - usize::from(matches!(result, Some(Type::Aggregate(_))));
        let is_small = |it: &Callee| it.params.len() <= free || it.params == self.body.own.params;
        // In `tailcc` so can any, but a pointer might lead to the frame that is freed.
        let may_jump =
            last_call
                .as_ref()
                .is_some_and(|it| match (self.body.own.is_tailcc, it.is_tailcc) {
                    (true, true) => !it.params.contains(&Type::Pointer),
                    (false, false) => {
                        it.params.iter().all(is_scalar) && it.variadic.is_none() && is_small(it)
                    }
                    _ => false,
                });
        if let Some(callee) =
            last_call.take_if(|it| may_jump && (self.rng.bool() || it.is_tailcc && self.rng.bool()))
        {
            self.publish_sums();
            self.call_to(
                &Callee {
                    result: None,
                    is_tailcc: false,
                    ..callee
                },
                depth,
            );
            self.body
                .text
                .insert_str(self.body.text.rfind("call ").unwrap(), "tail ");
            self.body.values.truncate(values);
            return self.body.regions.truncate(regions);
        }
        let value = match (last_call, result) {
            (None, Some(Type::Base(W | L))) if self.rng.bool() => Some(self.total()),
            (last_call, _) => {
                self.publish_sums();
                match last_call {
                    Some(callee) => self.call_to(&callee, depth),
                    None => result.map(|ty| self.supply(ty)),
                }
            }
        };
        emit!(
            self,
            "ret {}",
            value.map_or(String::new(), |value| value.to_string())
        );
        self.body.values.truncate(values);
        self.body.regions.truncate(regions);
    }
}
