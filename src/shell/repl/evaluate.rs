//! Runs an instruction or a call, by writing a function around it. With `%k` bound to 3, the entry
//! `%r = sq(%k)` becomes
//!
//! ```text
//! function $.entry(l %.out) {
//! @.start
//! %k =l copy 3
//! %r =l call $sq(l %k)
//! storel %r, %.out
//! @.end
//! ret
//! }
//! ```

use std::time::{Duration, Instant};

use qbers::Source;
use qbers::build::Type;
use qbers::jit::{Definition, Shape};

use super::error::{Error, shown};
use super::items::{global, lossy};
use super::session::{INPUT, Session};
use super::tokens::{self, Kind, Token, tokens};
use super::value::{Value, extended, held};

/// The name of a result that has none, or whose name is also an operand's.
const RESULT: &str = "%.result";
const LONG: Shape = Shape::Scalar(Type::Long);

pub(super) struct Outcome {
    /// The temporary that the value is now bound to.
    name: Option<String>,
    pub value: Option<Value>,
    pub time: Duration,
}

/// An entry as IL.
struct Instruction {
    /// What follows `%name =type`.
    text: String,
    result: Option<Shape>,
    is_address: bool,
}

impl Session {
    pub fn evaluate(&mut self, entry: &str) -> Result<Outcome, Error> {
        let all: Vec<_> = tokens(entry.as_bytes()).collect();
        let (name, declared, rest) = match &all[..] {
            [name, equals, rest @ ..] if name.kind == Kind::Temporary && equals.is("=") => {
                match rest {
                    [ty, rest @ ..]
                        if let Some(ty) = self.parse_type(*ty)
                            && !rest.is_empty()
                            && !rest[0].is("(") =>
                    {
                        (Some(name), Some(ty), rest)
                    }
                    _ => (Some(name), None, rest),
                }
            }
            [name] if name.kind == Kind::Temporary => {
                let (name, value, time) = (None, Some(self.binding(*name)?), Duration::ZERO);
                return Ok(Outcome { name, value, time });
            }
            rest => (None, None, rest),
        };
        let instruction = self.instruction(entry, rest, declared)?;
        if let (Some(name), None) = (name, &instruction.result) {
            let name = name.as_str();
            return Err(Error::new(format!(
                "{name} needs a type, as in `{name} =w add 1, 2`"
            )));
        }
        let is_operand = |name: &Token| rest.iter().any(|it| it.text == name.text);
        let result = name
            .filter(|name| !is_operand(name))
            .map_or(RESULT.into(), Token::as_str);
        let (value, time) = self.run(&result, &instruction)?;
        if let Some((name, value)) = name.zip(value.clone()) {
            self.bindings.insert(name.text.into(), value);
        }
        let name = name.map(|name| name.as_str().into());
        Ok(Outcome { name, value, time })
    }

    pub fn show(&self, outcome: &Outcome, with_name: bool) -> String {
        let value = outcome.value.as_ref().map(Value::show);
        match (value, &outcome.name) {
            (Some(value), Some(name)) if with_name => format!("{name} = {value}\n"),
            (Some(value), _) => format!("{value}\n"),
            (None, _) => String::new(),
        }
    }

    fn binding(&self, name: Token) -> Result<Value, Error> {
        let unbound = || Error::new(format!("{} has no value", name.as_str()));
        self.bindings.get(name.text).cloned().ok_or_else(unbound)
    }

    /// The type of an operand for which nothing else gives one.
    fn own_type(&self, token: Token) -> Result<Shape, Error> {
        Ok(Shape::Scalar(match token.kind {
            Kind::Temporary => held(&self.binding(token)?.shape),
            Kind::Number if integer(&token.as_str()).is_none() => Type::Double,
            _ => Type::Long,
        }))
    }

    fn spell(&self, shape: &Shape) -> String {
        match shape {
            Shape::Aggregate(layout) => format!(":{}", self.engine.type_name(layout)),
            Shape::Scalar(ty) => ty.to_string(),
        }
    }

    fn parse_type(&self, token: Token) -> Option<Shape> {
        use Type::*;
        if let Some(name) = token.as_str().strip_prefix(':') {
            return self.engine.layout(name).map(Shape::Aggregate);
        }
        let scalars = [
            Word,
            Long,
            Single,
            Double,
            SignedByte,
            UnsignedByte,
            SignedHalf,
            UnsignedHalf,
        ];
        scalars
            .into_iter()
            .find(|ty| token.is(&ty.to_string()))
            .map(Shape::Scalar)
    }

    pub fn function(&self, spelling: &[u8]) -> Result<Definition, Error> {
        let name = global(spelling);
        let definition =
            Some(self.engine.definition(&lossy(&name))?).filter(Definition::is_function);
        definition.ok_or_else(|| Error::new(format!("{} is data, not a function", shown(&name))))
    }

    fn instruction(
        &self,
        entry: &str,
        rest: &[Token],
        declared: Option<Shape>,
    ) -> Result<Instruction, Error> {
        let from = |index: usize| rest.get(index).map_or("", |it| &entry[it.start..]);
        let plain = |text, result| Instruction {
            text,
            result,
            is_address: false,
        };
        let address = |text| Instruction {
            is_address: true,
            ..plain(text, declared.clone().or(Some(LONG)))
        };
        Ok(match rest {
            [call, callee, ..] if call.is("call") && callee.kind == Kind::Global => {
                let defined = self.function(callee.text).ok().and_then(|it| it.result());
                plain(from(0).into(), declared.or(defined))
            }
            [callee, open, arguments @ .., close]
                if open.is("(") && close.is(")") && !callee.is("call") =>
            {
                let callee = format!("${}", callee.as_str().trim_start_matches('$'));
                let (arguments, defined) = self.arguments(&callee, arguments)?;
                plain(format!("call {callee}({arguments})"), declared.or(defined))
            }
            // Asking the engine serves thread-locals too.
            [only]
                if only.kind == Kind::Global
                    && let Ok(at) = self.engine.address(&lossy(&global(only.text))) =>
            {
                address(format!("copy {}", at.addr()))
            }
            [only] if matches!(only.kind, Kind::Global | Kind::String) => {
                address(format!("copy {}", from(0)))
            }
            [only] if matches!(only.kind, Kind::Number | Kind::Temporary) => {
                let ty = declared.unwrap_or(self.own_type(*only)?);
                plain(format!("copy {}", self.operand(*only, &ty)?), Some(ty))
            }
            [first, ..]
                if first.is_any(&["ret", "jmp", "jnz", "phi", "switchw", "switchl", "tail"])
                    && !from(1).starts_with('(')
                    || first.kind == Kind::Label
                    || first.is("}") =>
            {
                return Err(Error::new(format!(
                    "`{}` belongs inside a function",
                    first.as_str()
                )));
            }
            // The stack would be gone by the next entry.
            [alloc, size] if alloc.is_any(&["alloc4", "alloc8", "alloc16"]) => {
                let calloc = libc::calloc as *const () as usize;
                address(format!("call {calloc}(l 1, l {})", size.as_str()))
            }
            _ => plain(from(0).into(), declared),
        })
    }

    /// Gives the arguments of a short call their types, and returns the callee's result type.
    fn arguments(&self, callee: &str, list: &[Token]) -> Result<(String, Option<Shape>), Error> {
        let function = self
            .function(callee.as_bytes())
            .map_err(|error| match error {
                Error::Library(error) if self.items.get(&global(callee.as_bytes())).is_none() => {
                    let message = error.diagnostics()[0].message();
                    Error::new(format!(
                        "{message}; call a C function in full, as in `%r =w call {callee}(l 1)`"
                    ))
                }
                other => other,
            })?;
        let params = function.parameters();
        let given: Vec<_> = list
            .split(|it| it.is(","))
            .filter(|it| !it.is_empty())
            .collect();
        let wanted = params.len();
        if given.len() < wanted || given.len() > wanted && !function.is_variadic() {
            let plural = if wanted == 1 { "" } else { "s" };
            return Err(Error::new(format!(
                "{callee} takes {wanted} argument{plural}, not {}",
                given.len()
            )));
        }
        let mut arguments = Vec::new();
        for (index, tokens) in given.iter().enumerate() {
            let &[token] = *tokens else {
                let message =
                    "an argument of a short call is one number, string, %temporary or $global";
                return Err(Error::new(message));
            };
            let ty = match params.get(index) {
                Some(ty) => ty.clone(),
                None => self.own_type(token)?,
            };
            arguments.push(format!("{} {}", self.spell(&ty), self.operand(token, &ty)?));
        }
        if function.is_variadic() {
            arguments.insert(wanted, "...".into());
        }
        Ok((arguments.join(", "), function.result()))
    }

    fn run(
        &mut self,
        result: &str,
        instruction: &Instruction,
    ) -> Result<(Option<Value>, Duration), Error> {
        let il = self.wrap(result, instruction);
        self.garbage.note_text(il.as_bytes());
        // SAFETY: the user asked for this code to run, and the guard catches its faults.
        let entry = unsafe {
            let added = self.engine.add(&[Source::new(INPUT, il)]);
            added.map_err(Error::InEntry)?;
            self.engine.get::<fn(*mut u64)>(".entry")?
        };
        let mut bits = 0;
        let mut out = &raw mut bits;
        if let Some(shape @ Shape::Aggregate(_)) = &instruction.result {
            // A copy that lasts for the session, aligned as `malloc` would.
            let copy = vec![0u128; shape.size().div_ceil(16)].leak();
            out = copy.as_mut_ptr().cast();
            bits = out as u64;
        }
        let start = Instant::now();
        entry(out);
        let time = start.elapsed();
        // SAFETY: it has returned, and nothing else knows of it.
        unsafe { self.engine.discard(".entry") };
        let value = |ty| Value::new(ty, bits, instruction.is_address);
        Ok((instruction.result.clone().map(value), time))
    }

    /// The function around an instruction, with the bindings that it uses and its strings in lasting memory.
    fn wrap(&mut self, result: &str, instruction: &Instruction) -> String {
        let store = match &instruction.result {
            None => String::new(),
            Some(shape @ Shape::Aggregate(_)) => format!("blit {result}, %.out, {}", shape.size()),
            Some(ty) => format!("store{} {result}, %.out", held(ty)),
        };
        let line = match &instruction.result {
            None => instruction.text.clone(),
            Some(ty) => format!("{result} ={} {}", self.spell(ty), instruction.text),
        };
        let mut bound = String::new();
        for token in tokens(instruction.text.as_bytes()) {
            if let Some(value) = self.bindings.get(token.text) {
                let ty = held(&value.shape);
                bound += &format!("{} ={ty} copy {}\n", token.as_str(), value.bits);
            }
        }
        let line = tokens::replace(line.as_bytes(), |token| {
            (token.kind == Kind::String).then(|| {
                let mut bytes = qbers::outline::unquote(token.text);
                bytes.push(0);
                (bytes.leak().as_ptr() as usize).to_string().into()
            })
        });
        let line = String::from_utf8_lossy(&line);
        format!("function $.entry(l %.out) {{\n@.start\n{bound}{line}\n{store}\n@.end\nret\n}}")
    }
}

/// Decimal, or hexadecimal after `0x`.
pub(super) fn integer(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text
            .parse()
            .ok()
            .or(text.parse::<i64>().ok().map(i64::cast_unsigned)),
    }
}

impl Session {
    /// Spells an argument as an operand of the parameter's type, if it fits.
    fn operand(&self, token: Token, of: &Shape) -> Result<String, Error> {
        let (text, ty) = (token.as_str(), held(of));
        let fits = |bits: u64| match *of {
            Shape::Scalar(Type::Word) if bits >> 32 == 0 => true,
            Shape::Scalar(ty) => extended(ty, bits) as u64 == bits,
            Shape::Aggregate(_) => true,
        };
        let bare = text.split_once('_').map_or(&*text, |(_, bare)| bare);
        let (spelling, is_fit) = match (token.kind, ty) {
            (Kind::Number, Type::Single | Type::Double) => {
                let is_infinite = match ty {
                    Type::Single => bare.parse().is_ok_and(f32::is_infinite),
                    _ => bare.parse().is_ok_and(f64::is_infinite),
                };
                (format!("{ty}_{bare}"), !is_infinite || bare.contains("inf"))
            }
            (Kind::Number, _) => {
                let bits = integer(&text)
                    .ok_or_else(|| Error::new(format!("expected an integer, found `{text}`")))?;
                let has_wrapped =
                    bits.cast_signed() < 0 && !text.starts_with('-') && ty != Type::Long;
                (bits.cast_signed().to_string(), fits(bits) && !has_wrapped)
            }
            (Kind::Temporary, Type::Word) => {
                let value = self.binding(token)?;
                (
                    text.to_string(),
                    fits(extended(held(&value.shape), value.bits) as u64),
                )
            }
            (Kind::String | Kind::Global, _) => (text.to_string(), ty == Type::Long),
            _ => (text.to_string(), true),
        };
        let misfit = || Error::new(format!("`{text}` does not fit in `{}`", self.spell(of)));
        is_fit.then_some(spelling).ok_or_else(misfit)
    }
}
