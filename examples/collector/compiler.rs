//! Compiles the Lisp to IL.
//!
//! A number `n` is held as `2n + 1`, and `nil`, which is also false, as zero. Any other value points
//! to an object on the heap: a word with its size, and then its fields. A closure's fields are its
//! code and the values that it has captured. Types are not checked.
//!
//! All that the compiler does for the collector is to keep each value that may be a pointer in a
//! root, and to read it from there when it is needed. qbers finds out where each one is live.

use qbers::build::{
    Binary, Comparison, Convention, Function, Linkage, Module, Type, Value, Variable,
};

use crate::reader::Expression::{self, List, Name, Number};

type Outcome<T> = Result<T, String>;

/// Where the value of an expression is.
#[derive(Clone, Copy)]
enum Place {
    /// The collector never changes this value, so it can simply be kept.
    Immediate(Value),
    Root(Variable),
    /// The value is in this field of the running closure.
    Captured(usize),
}

/// The state of compiling a program.
struct Program<'a> {
    module: Module,
    /// The names that are defined at the top level.
    globals: Vec<&'a str>,
    lambdas: usize,
}

/// The state of compiling one function.
struct Body<'a, 'p> {
    program: &'p mut Program<'a>,
    f: Function,
    /// The running closure, if the function is a `lambda`.
    closure: Option<Variable>,
    /// The variables in scope, the innermost last.
    scope: Vec<(&'a str, Place)>,
}

/// Returns a module that exports `run`, which calls the program's `main` with one number.
pub fn compile(definitions: &[Expression]) -> Outcome<Module> {
    let mut functions = Vec::new();
    for definition in definitions {
        match definition {
            List(items)
                if let [Name(define), List(head), body] = &items[..]
                    && let [Name(name), params @ ..] = &head[..]
                    && define == "define" =>
            {
                functions.push((&**name, params, body))
            }
            _ => return Err("expected `(define (name parameters) body)`".into()),
        }
    }
    let mut program = Program {
        module: Module::new("lisp"),
        globals: functions.iter().map(|it| it.0).collect(),
        lambdas: 0,
    };
    for (name, params, body) in functions {
        program.function(&format!("lisp.{name}"), None, params, body)?;
    }

    let mut f = Function::new("run", Some(Type::Long));
    let number = f.parameter(Type::Long);
    let doubled = f.binary(Binary::Add, number, number);
    let argument = f.binary(Binary::Add, doubled, 1);
    let main = f.global("lisp.main");
    let result = f.call_with(Convention::Tail, &[Type::Long], main, &[argument])[0];
    let result = f.binary(Binary::Sar, result, 1);
    f.ret(Some(result));
    program.module.function(Linkage::exported(), &f);
    Ok(program.module)
}

impl<'a> Program<'a> {
    /// Compiles a function. A `lambda` has `captured` names, and takes its closure first.
    fn function(
        &mut self,
        name: &str,
        captured: Option<&[&'a str]>,
        params: &'a [Expression],
        body: &'a Expression,
    ) -> Outcome<()> {
        // With this convention, any call can be a tail call.
        let mut f = Function::with_results(name, Convention::Tail, &[Type::Long]);
        let mut parameter = || {
            let value = f.parameter(Type::Long);
            f.root(value)
        };
        let closure = captured.map(|_| parameter());
        let fields = (1..).map(Place::Captured);
        let mut scope = Vec::from_iter(captured.unwrap_or_default().iter().copied().zip(fields));
        for param in params {
            let Name(name) = param else {
                return Err("a parameter must be a name".into());
            };
            scope.push((name, Place::Root(parameter())));
        }
        let mut this = Body {
            program: self,
            f,
            closure,
            scope,
        };
        this.finish_with(body, None)?;
        let f = this.f;
        self.module.function(Linkage::local(), &f);
        Ok(())
    }
}

impl<'a> Body<'a, '_> {
    /// Returns a value as it is now. It is good only until the next call.
    fn read(&mut self, place: Place) -> Value {
        match place {
            Place::Immediate(value) => value,
            Place::Root(root) => self.f.get(root),
            Place::Captured(field) => {
                let closure = self.f.get(self.closure.expect("only a closure captures"));
                self.field(closure, field)
            }
        }
    }

    fn field(&mut self, object: Value, index: usize) -> Value {
        let address = self.f.binary(Binary::Add, object, 8 + 8 * index as i64);
        self.f.load(Type::Long, address)
    }

    /// Compiles an expression whose value goes to `result`, or else is returned.
    fn finish_with(&mut self, expression: &'a Expression, result: Option<Variable>) -> Outcome<()> {
        let (head, rest) = parts(expression);
        match (head, rest) {
            (Some("if"), [test, then, otherwise]) => {
                let test = self.evaluate(test)?;
                let test = self.read(test);
                let holds = self.f.compare(Comparison::Ne, test, 0);
                let [yes, no] = [(); 2].map(|()| self.f.block());
                let join = result.map(|_| self.f.block());
                self.f.branch(holds, yes, no);
                for (block, arm) in [(yes, then), (no, otherwise)] {
                    self.f.enter(block);
                    self.finish_with(arm, result)?;
                    join.into_iter().for_each(|join| self.f.jump(join));
                }
                join.into_iter().for_each(|join| self.f.enter(join));
            }
            (Some("let"), [Name(name), value, body]) => {
                let place = self.evaluate(value)?;
                self.scope.push((name, place));
                self.finish_with(body, result)?;
                self.scope.pop();
            }
            _ => match (self.primitive(expression)?, result) {
                (None, _) => self.call(expression, result)?,
                (Some(place), Some(result)) => {
                    let value = self.read(place);
                    self.f.set(result, value);
                }
                (Some(place), None) => {
                    let value = self.read(place);
                    self.f.ret(Some(value));
                }
            },
        }
        Ok(())
    }

    fn evaluate(&mut self, expression: &'a Expression) -> Outcome<Place> {
        if let Some(place) = self.primitive(expression)? {
            return Ok(place);
        }
        let result = self.f.root(0i64);
        self.finish_with(expression, Some(result))?;
        Ok(Place::Root(result))
    }

    fn evaluate_all(&mut self, expressions: &'a [Expression]) -> Outcome<Vec<Place>> {
        expressions.iter().map(|it| self.evaluate(it)).collect()
    }

    /// Compiles an expression, unless it is an `if`, a `let` or a call.
    fn primitive(&mut self, expression: &'a Expression) -> Outcome<Option<Place>> {
        Ok(Some(match (expression, parts(expression)) {
            (&Number(number), _) => Place::Immediate((number << 1 | 1).into()),
            (Name(name), _) if name == "nil" => Place::Immediate(0i64.into()),
            (Name(name), _) => self.find(name).ok_or(format!("`{name}` is no variable"))?,
            (_, (Some("lambda"), [List(params), body])) => self.lambda(params, body)?,
            (_, (Some("cons"), fields @ [_, _])) => {
                let fields = self.evaluate_all(fields)?;
                self.allocate(&fields)
            }
            (_, (Some(part @ ("car" | "cdr")), [pair])) => {
                let pair = self.evaluate(pair)?;
                let pair = self.read(pair);
                let value = self.field(pair, usize::from(part == "cdr"));
                Place::Root(self.f.root(value))
            }
            (_, (Some(operator @ ("+" | "-" | "*" | "%" | "<" | "=")), operands @ [_, _])) => {
                let places = self.evaluate_all(operands)?;
                let [a, b] = [places[0], places[1]].map(|it| self.read(it));
                Place::Immediate(self.arithmetic(operator, a, b))
            }
            _ => return Ok(None),
        }))
    }

    fn find(&self, name: &str) -> Option<Place> {
        Some(self.scope.iter().rfind(|it| it.0 == name)?.1)
    }

    fn arithmetic(&mut self, operator: &str, a: Value, b: Value) -> Value {
        let f = &mut self.f;
        if let "<" | "=" = operator {
            let relation = match operator {
                "<" => Comparison::Lt,
                _ => Comparison::Eq,
            };
            let holds = f.compare(relation, a, b);
            return f.convert_unsigned(holds, Type::Long);
        }
        let [twice_a, twice_b] = [a, b].map(|it| f.binary(Binary::Sub, it, 1));
        let twice_result = match operator {
            "+" => f.binary(Binary::Add, twice_a, twice_b),
            "-" => f.binary(Binary::Sub, twice_a, twice_b),
            "%" => f.binary(Binary::Rem, twice_a, twice_b),
            _ => {
                let b = f.binary(Binary::Sar, b, 1);
                f.binary(Binary::Mul, twice_a, b)
            }
        };
        f.binary(Binary::Add, twice_result, 1)
    }

    fn lambda(&mut self, params: &'a [Expression], body: &'a Expression) -> Outcome<Place> {
        self.program.lambdas += 1;
        let name = format!("lambda.{}", self.program.lambdas);
        let captured = self.scope.iter().filter(|it| body.mentions(it.0));
        let (names, places): (Vec<_>, Vec<_>) = captured.copied().unzip();
        self.program.function(&name, Some(&names), params, body)?;
        let code = Place::Immediate(self.f.global(&name));
        Ok(self.allocate(&[&[code], &places[..]].concat()))
    }

    /// Makes an object by bumping a pointer, after a collection if the space is full.
    fn allocate(&mut self, fields: &[Place]) -> Place {
        let f = &mut self.f;
        let size = 8 + 8 * fields.len() as i64;
        let [next, limit, collect] = ["next", "limit", "collect"].map(|it| f.global(it));
        let [full, ready] = [(); 2].map(|()| f.block());
        let [start, limit] = [next, limit].map(|it| f.load(Type::Long, it));
        let object = f.root(start);
        let end = f.binary(Binary::Add, start, size);
        let is_full = f.compare(Comparison::UGt, end, limit);
        f.branch(is_full, full, ready);
        f.enter(full);
        f.mark_cold();
        let start = f.call(Type::Long, collect, &[]);
        f.set(object, start);
        f.jump(ready);

        f.enter(ready);
        let start = f.get(object);
        let end = f.binary(Binary::Add, start, size);
        f.store(end, next);
        f.store(size | 1, start);
        for (&field, offset) in fields.iter().zip((8i64..).step_by(8)) {
            // The fields are read only now, since the collection may have moved them.
            let value = self.read(field);
            let address = self.f.binary(Binary::Add, start, offset);
            self.f.store(value, address);
        }
        Place::Root(object)
    }

    /// Compiles a call whose value goes to `result`, or else a tail call.
    fn call(&mut self, call: &'a Expression, result: Option<Variable>) -> Outcome<()> {
        let (head, rest) = parts(call);
        let global = head.filter(|it| self.find(it).is_none() && self.program.globals.contains(it));
        let places = match call {
            _ if global.is_some() => self.evaluate_all(rest)?,
            List(all) if !all.is_empty() => self.evaluate_all(all)?,
            _ => return Err("`()` is no expression".into()),
        };
        let arguments = Vec::from_iter(places.into_iter().map(|it| self.read(it)));
        let callee = match global {
            Some(name) => self.f.global(&format!("lisp.{name}")),
            None => self.field(arguments[0], 0),
        };
        match result {
            None => self.f.tail_call(callee, &arguments),
            Some(result) => {
                let values = self
                    .f
                    .call_with(Convention::Tail, &[Type::Long], callee, &arguments);
                self.f.set(result, values[0]);
            }
        }
        Ok(())
    }
}

/// If the expression is a list that starts with a name, returns the name and the rest.
fn parts(expression: &Expression) -> (Option<&str>, &[Expression]) {
    match expression {
        List(items) if let [Name(head), rest @ ..] = &items[..] => (Some(head), rest),
        _ => (None, &[]),
    }
}
