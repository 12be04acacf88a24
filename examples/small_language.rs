//! A small language with functions, loops and redefinition, compiled through the builder.
//!
//! Programs are S-expressions over 64-bit integers. Each top-level form is added to one engine, so
//! a new definition of a function takes over in the code that already calls it. The compiler checks
//! little itself: it gives the builder each form's position, and gets errors that point there.
//!
//! It also describes its lines and variables. Run it under gdb, and try `break program.lisp:5`,
//! `run` and `info locals`.

use std::collections::HashMap;
use std::error::Error;
use std::iter::Peekable;

use qbers::build::{Binary, Comparison, Function, Linkage, Module, Type, Value, Variable};
use qbers::{Options, jit};

const PROGRAM: &str = "\
(define (term n) (* n n))
(define (sum limit)
  (let total 0)
  (while limit
    (set total (+ total (term limit)))
    (set limit (- limit 1)))
  total)
(print (sum 10))

(define (term n) (if (< n 2) n (+ (term (- n 1)) (term (- n 2)))))
(print (sum 10))";

const MISTAKES: &str = "\
(define (broken n)
  (if n (let half 1) 0)
  half)";

type Outcome<T> = Result<T, Box<dyn Error>>;

type Describe = fn(&mut Function, Variable, &str, Type);

/// A word and its line.
type Token<'a> = (u32, &'a str);

enum Form<'a> {
    Atom(Token<'a>),
    List(Vec<Form<'a>>),
}
use Form::{Atom, List};

fn parse<'a>(tokens: &mut Peekable<impl Iterator<Item = Token<'a>>>) -> Outcome<Form<'a>> {
    match tokens.next().ok_or("a `)` is missing")? {
        (_, "(") => {
            let mut items = Vec::new();
            while tokens.next_if(|token| token.1 == ")").is_none() {
                items.push(parse(tokens)?);
            }
            Ok(List(items))
        }
        token => Ok(Atom(token)),
    }
}

struct Compiler<'a> {
    f: Function,
    variables: HashMap<&'a str, Variable>,
}

impl<'a> Compiler<'a> {
    fn compile(line: u32, name: &str, parameters: &[Form<'a>], body: &[Form<'a>]) -> Module {
        let (f, variables) = (Function::new(name, Some(Type::Long)), HashMap::new());
        let mut compiler = Compiler { f, variables };
        compiler.f.debug_location(line, 0);
        for parameter in parameters {
            let value = compiler.f.parameter(Type::Long);
            compiler.assign(parameter, value, Function::describe_parameter);
        }
        let result = compiler.sequence(body);
        compiler.f.ret(Some(result));
        let mut module = Module::new(name);
        module.debug_file("program.lisp");
        module.function(Linkage::exported(), &compiler.f);
        module
    }

    /// Assigns a variable. If it is new, `describe` shows it to debuggers.
    fn assign(&mut self, name: &Form<'a>, value: Value, describe: Describe) -> Value {
        match *name {
            Atom((_, name)) if let Some(&variable) = self.variables.get(name) => {
                self.f.set(variable, value)
            }
            Atom((_, name)) => {
                let variable = self.f.named_variable(name, value);
                describe(&mut self.f, variable, name, Type::Long);
                self.variables.insert(name, variable);
            }
            List(_) => self.f.refuse("expected a name"),
        }
        value
    }

    fn sequence(&mut self, forms: &[Form<'a>]) -> Value {
        forms
            .iter()
            .fold(0i64.into(), |_, form| self.expression(form))
    }

    fn expression(&mut self, form: &Form<'a>) -> Value {
        match form {
            &Atom((line, word)) => {
                self.f.position("program.lisp", line, 1);
                self.f.debug_location(line, 0);
                self.atom(word)
            }
            List(items) => match &items[..] {
                [Atom((_, "let" | "set")), name, value] => {
                    let value = self.expression(value);
                    self.assign(name, value, Function::describe)
                }
                [Atom((_, "if")), test, yes, no] => self.choice(test, [yes, no]),
                [Atom((_, "while")), test, body @ ..] => self.repetition(test, body),
                [Atom((_, name)), arguments @ ..] => self.apply(name, arguments),
                forms => self.sequence(forms),
            },
        }
    }

    fn atom(&mut self, word: &str) -> Value {
        if let Some(&variable) = self.variables.get(word) {
            return self.f.get(variable);
        }
        let number = word
            .parse()
            .inspect_err(|_| self.f.refuse(format!("there is no variable `{word}`")));
        number.unwrap_or(0i64).into()
    }

    fn choice(&mut self, test: &Form<'a>, arms: [&Form<'a>; 2]) -> Value {
        let [yes, no, done] = [(); 3].map(|()| self.f.block());
        let (test, result) = (self.expression(test), self.f.variable(0i64));
        self.f.branch(test, yes, no);
        for (block, arm) in [yes, no].into_iter().zip(arms) {
            self.f.enter(block);
            let value = self.expression(arm);
            self.f.set(result, value);
            self.f.jump(done);
        }
        self.f.enter(done);
        self.f.get(result)
    }

    fn repetition(&mut self, test: &Form<'a>, body: &[Form<'a>]) -> Value {
        let [head, again, done] = [(); 3].map(|()| self.f.block());
        self.f.enter(head);
        let test = self.expression(test);
        self.f.branch(test, again, done);
        self.f.enter(again);
        self.sequence(body);
        self.f.jump(head);
        self.f.enter(done);
        0i64.into()
    }

    fn apply(&mut self, name: &str, arguments: &[Form<'a>]) -> Value {
        let arguments: Vec<_> = arguments.iter().map(|it| self.expression(it)).collect();
        let f = &mut self.f;
        match (name, &arguments[..]) {
            ("+", &[a, b]) => f.binary(Binary::Add, a, b),
            ("-", &[a, b]) => f.binary(Binary::Sub, a, b),
            ("*", &[a, b]) => f.binary(Binary::Mul, a, b),
            ("<", &[a, b]) => {
                let holds = f.compare(Comparison::Lt, a, b);
                f.convert(holds, Type::Long)
            }
            _ => {
                let callee = f.global(name);
                f.call(Type::Long, callee, &arguments)
            }
        }
    }
}

/// Returns the value of each form that is not a definition.
fn run(engine: &jit::Engine, program: &str) -> Outcome<Vec<i64>> {
    let spaced = program.replace('(', " ( ").replace(')', " ) ");
    let lines = (1..).zip(spaced.lines());
    let mut tokens = lines
        .flat_map(|(line, text)| text.split_whitespace().map(move |word| (line, word)))
        .peekable();
    let mut results = Vec::new();
    while let Some(&(line, _)) = tokens.peek() {
        let form = parse(&mut tokens)?;
        // SAFETY: the language has no pointers, and can call only itself and `print`.
        unsafe {
            if let List(items) = &form
                && let [Atom((_, "define")), List(header), body @ ..] = &items[..]
                && let [Atom((line, name)), parameters @ ..] = &header[..]
            {
                engine.add(&[Compiler::compile(*line, name, parameters, body).source()])?;
            } else {
                engine.add(&[Compiler::compile(line, "top level", &[], &[form]).source()])?;
                results.push(engine.get::<fn() -> i64>("top level")?());
            }
        }
    }
    Ok(results)
}

fn main() -> Outcome<()> {
    let print = |number: i64| {
        println!("{number}");
        number
    };
    let linker = jit::Linker::new()
        .process_symbols(false)
        .function("print", print);
    #[cfg(feature = "gdb")]
    let linker = linker.gdb(true);
    let engine = jit::Engine::new(linker, Options::new());
    assert_eq!(run(&engine, PROGRAM)?, [385, 143]);

    let error = run(&engine, MISTAKES).unwrap_err().to_string();
    println!("{error}");
    assert!(
        error.contains("`half` is not assigned on every path") && error.contains("program.lisp:3")
    );
    Ok(())
}
