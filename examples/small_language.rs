//! A small language with functions, loops and redefinition, compiled through the builder.
//!
//! Programs are S-expressions over 64-bit integers. Each top-level form is added to one engine, so
//! a new definition of a function takes over in the code that already calls it.

use std::collections::HashMap;
use std::error::Error;
use std::iter::Peekable;

use qbers::build::{Binary, Comparison, Function, Linkage, Module, Type, Value, Variable};
use qbers::{Options, jit};

const PROGRAM: &str = "
    (define (term n) (* n n))
    (define (sum limit)
      (let total 0)
      (while limit
        (set total (+ total (term limit)))
        (set limit (- limit 1)))
      total)
    (print (sum 10))

    (define (term n) (if (< n 2) n (+ (term (- n 1)) (term (- n 2)))))
    (print (sum 10))
";

type Outcome<T> = Result<T, Box<dyn Error>>;

#[derive(Debug)]
enum Form<'a> {
    Atom(&'a str),
    List(Vec<Form<'a>>),
}
use Form::{Atom, List};

fn parse<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Outcome<Form<'a>> {
    match tokens.next().ok_or("a `)` is missing")? {
        "(" => {
            let mut items = Vec::new();
            while tokens.next_if_eq(&")").is_none() {
                items.push(parse(tokens)?);
            }
            Ok(List(items))
        }
        atom => Ok(Atom(atom)),
    }
}

struct Compiler<'a> {
    function: Function,
    variables: HashMap<&'a str, Variable>,
}

impl<'a> Compiler<'a> {
    fn compile(name: &str, parameters: &[Form<'a>], body: &[Form<'a>]) -> Outcome<Module> {
        let mut compiler = Compiler {
            function: Function::new(name, Some(Type::Long)),
            variables: HashMap::new(),
        };
        for parameter in parameters {
            let Atom(name) = parameter else {
                return Err(format!("{parameter:?} is not a name").into());
            };
            let value = compiler.function.parameter(Type::Long);
            compiler.declare(name, value);
        }
        let result = compiler.sequence(body)?;
        compiler.function.ret(Some(result));
        let mut module = Module::new(name);
        module.function(Linkage::exported(), &compiler.function);
        Ok(module)
    }

    fn declare(&mut self, name: &'a str, value: Value) {
        self.variables.insert(name, self.function.variable(value));
    }

    fn variable(&self, name: &str) -> Outcome<Variable> {
        Ok(*self
            .variables
            .get(name)
            .ok_or(format!("no variable {name}"))?)
    }

    fn sequence(&mut self, forms: &[Form<'a>]) -> Outcome<Value> {
        forms
            .iter()
            .try_fold(0i64.into(), |_, form| self.expression(form))
    }

    fn expression(&mut self, form: &Form<'a>) -> Outcome<Value> {
        let items = match form {
            Atom(atom) => {
                return Ok(match atom.parse::<i64>() {
                    Ok(number) => number.into(),
                    Err(_) => self.function.get(self.variable(atom)?),
                });
            }
            List(items) => &items[..],
        };
        match items {
            [Atom("let"), Atom(name), value] => {
                let value = self.expression(value)?;
                self.declare(name, value);
                Ok(value)
            }
            [Atom("set"), Atom(name), value] => {
                let value = self.expression(value)?;
                self.function.set(self.variable(name)?, value);
                Ok(value)
            }
            [Atom("if"), test, yes, no] => self.choice(test, [yes, no]),
            [Atom("while"), test, body @ ..] => self.repetition(test, body),
            [Atom(name), arguments @ ..] => {
                let arguments = arguments.iter().map(|form| self.expression(form));
                let arguments = arguments.collect::<Outcome<Vec<_>>>()?;
                Ok(self.apply(name, &arguments))
            }
            _ => Err(format!("cannot make sense of {form:?}").into()),
        }
    }

    fn choice(&mut self, test: &Form<'a>, arms: [&Form<'a>; 2]) -> Outcome<Value> {
        let [yes, no, done] = [(); 3].map(|()| self.function.block());
        let (test, result) = (self.expression(test)?, self.function.variable(0i64));
        self.function.branch(test, yes, no);
        for (block, arm) in [yes, no].into_iter().zip(arms) {
            self.function.enter(block);
            let value = self.expression(arm)?;
            self.function.set(result, value);
            self.function.jump(done);
        }
        self.function.enter(done);
        Ok(self.function.get(result))
    }

    fn repetition(&mut self, test: &Form<'a>, body: &[Form<'a>]) -> Outcome<Value> {
        let [head, again, done] = [(); 3].map(|()| self.function.block());
        self.function.enter(head);
        let test = self.expression(test)?;
        self.function.branch(test, again, done);
        self.function.enter(again);
        self.sequence(body)?;
        self.function.jump(head);
        self.function.enter(done);
        Ok(0i64.into())
    }

    fn apply(&mut self, name: &str, arguments: &[Value]) -> Value {
        let function = &mut self.function;
        match (name, arguments) {
            ("+", &[a, b]) => function.binary(Binary::Add, a, b),
            ("-", &[a, b]) => function.binary(Binary::Sub, a, b),
            ("*", &[a, b]) => function.binary(Binary::Mul, a, b),
            ("<", &[a, b]) => {
                let holds = function.compare(Comparison::Lt, a, b);
                function.convert(holds, Type::Long)
            }
            _ => {
                let callee = function.global(name);
                function.call(Type::Long, callee, arguments)
            }
        }
    }
}

fn main() -> Outcome<()> {
    let print = |number: i64| {
        println!("{number}");
        number
    };
    let linker = jit::Linker::new()
        .process_symbols(false)
        .function("print", print);
    let engine = jit::Engine::new(linker, Options::new());

    let spaced = PROGRAM.replace('(', " ( ").replace(')', " ) ");
    let mut tokens = spaced.split_whitespace().peekable();
    let mut results = Vec::new();
    while tokens.peek().is_some() {
        let form = parse(&mut tokens)?;
        if let List(items) = &form
            && let [Atom("define"), List(header), body @ ..] = &items[..]
            && let [Atom(name), parameters @ ..] = &header[..]
        {
            let module = Compiler::compile(name, parameters, body)?;
            // SAFETY: the language has no pointers, and can call only itself and `print`.
            unsafe { engine.add(&[module.source()]) }?;
        } else {
            let module = Compiler::compile("top level", &[], &[form])?;
            // SAFETY: as above.
            let run = unsafe {
                engine.add(&[module.source()])?;
                engine.get::<fn() -> i64>("top level")?
            };
            results.push(run());
        }
    }
    assert_eq!(results, [385, 143]);
    Ok(())
}
