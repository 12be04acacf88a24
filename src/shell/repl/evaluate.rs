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
use qbers::build::{Convention, Type};
use qbers::jit::{Definition, Shape};

use super::error::{Error, INPUT, shown};
use super::items::{global, lossy};
use super::session::Session;
use super::tokens::{self, Kind, Token, bare_float, integer, tokens};
use super::value::{Value, extended, held, is_vector, lasting};
use super::vector::{self, View};

/// The temporary for a result that has no name, or whose name is also that of an operand.
const RESULT: &str = "%.result";
/// The temporary for a literal vector has this name and a number.
const LITERAL: &str = "%.vector";
const LONG: Shape = Shape::Scalar(Type::Long);

/// What evaluating an entry has given.
pub(super) struct Outcome {
    /// The temporary that the value is now bound to.
    name: Option<String>,
    pub value: Option<Value>,
    /// How long the code ran, not counting compiling it.
    pub time: Duration,
}

impl Outcome {
    /// Returns the line to print, which is empty if there is no value.
    pub fn show(&self, with_name: bool) -> String {
        match (&self.value, &self.name) {
            (Some(value), Some(name)) if with_name => format!("{name} = {}\n", value.show()),
            (Some(value), _) => format!("{}\n", value.show()),
            (None, _) => String::new(),
        }
    }
}

/// An entry that has been turned into one instruction of IL.
struct Instruction {
    /// The text that follows `%name =type`.
    text: String,
    result: Option<Shape>,
    /// Whether the result is known to be an address, and so prints in hexadecimal.
    is_address: bool,
}

impl Session {
    /// Runs an instruction or a call, or looks up a temporary. A named result stays bound.
    pub fn evaluate(&mut self, entry: &str) -> Result<Outcome, Error> {
        let (entry, literals) = without_literals(entry)?;
        self.bindings.extend(literals.iter().cloned());
        let outcome = self.evaluate_plain(&entry);
        for (name, _) in &literals {
            self.bindings.remove(name);
        }
        outcome
    }

    /// Does [`Self::evaluate`] for an entry that has no literal vectors.
    fn evaluate_plain(&mut self, entry: &str) -> Result<Outcome, Error> {
        let all: Vec<_> = tokens(entry.as_bytes()).collect();
        let is_assignment = |a: &Token, b: &Token| a.kind == Kind::Temporary && b.is("=");
        let (name, declared, rest) = match &all[..] {
            // In `%r = d(1)`, the word `d` is a function and not a type.
            [name, equals, ty, next, ..]
                if is_assignment(name, equals)
                    && !next.is("(")
                    && let Some(ty) = self.parse_type(*ty) =>
            {
                (Some(name), Some(ty), &all[3..])
            }
            [name, equals, rest @ ..] if is_assignment(name, equals) => (Some(name), None, rest),
            [name] if name.kind == Kind::Temporary => {
                return Ok(Outcome {
                    name: None,
                    value: Some(self.binding(*name)?),
                    time: Duration::ZERO,
                });
            }
            rest => (None, None, rest),
        };
        let instruction = self.instruction(entry, rest, declared)?;
        if let (Some(name), None) = (name, &instruction.result) {
            let name = name.as_str();
            let message = format!("{name} needs a type, as in `{name} =w add 1, 2`");
            return Err(Error::new(message));
        }
        let is_operand = |name: &Token| rest.iter().any(|it| it.text == name.text);
        let result = name.filter(|name| !is_operand(name));
        let result = result.map_or(RESULT.into(), Token::as_str);
        let (value, time) = self.run(&result, &instruction)?;
        if let Some((name, value)) = name.zip(value.clone()) {
            self.bindings.insert(name.text.into(), value);
        }
        let name = name.map(|name| name.as_str().into());
        Ok(Outcome { name, value, time })
    }

    /// Returns the value that a temporary is bound to. If `%x` is a vector and `%x.w` is not bound,
    /// that is the same vector seen as words.
    fn binding(&self, name: Token) -> Result<Value, Error> {
        let text = name.as_str();
        let viewed = || {
            let (stem, suffix) = text.rsplit_once('.')?;
            let value = self.bindings.get(stem.as_bytes())?;
            let view = Some(View::named(suffix)?);
            is_vector(&value.ty).then(|| Value::vector(value.bits, view))
        };
        let found = self.bindings.get(name.text).cloned().or_else(viewed);
        found.ok_or_else(|| Error::new(format!("{text} has no value")))
    }

    /// Guesses the lanes of the vector that an instruction gives. For a call, it looks into the
    /// callee's text.
    fn view(&self, instruction: &str) -> Option<View> {
        let known = |token: Token| self.binding(token).ok()?.view;
        match &Vec::from_iter(tokens(instruction.as_bytes()))[..] {
            [call, callee, _, arguments @ .., _] if call.is("call") => {
                let callee = self.items.get(&global(callee.text))?;
                let arguments = arguments.split(|it| it.is(","));
                vector::of_function(&callee.text, arguments.map(|it| known(*it.last()?)))
            }
            all => vector::of_instruction(all, known),
        }
    }

    /// Returns the type of an operand for which no parameter or declaration gives one.
    fn own_type(&self, token: Token) -> Result<Shape, Error> {
        Ok(Shape::Scalar(match token.kind {
            Kind::Temporary => held(&self.binding(token)?.ty),
            Kind::Number if integer(&token.as_str()).is_none() => Type::Double,
            _ => Type::Long,
        }))
    }

    /// Returns a type as IL writes it.
    fn spell(&self, ty: &Shape) -> String {
        match ty {
            Shape::Aggregate(layout) => format!(":{}", self.engine.type_name(layout)),
            Shape::Scalar(ty) => ty.to_string(),
        }
    }

    /// Returns the type that a token names, if it names one.
    fn parse_type(&self, token: Token) -> Option<Shape> {
        use Type::*;
        if let Some(name) = token.as_str().strip_prefix(':') {
            return self.engine.layout(name).map(Shape::Aggregate);
        }
        let whole = [Word, Long, Single, Double, Vector];
        let narrow = [SignedByte, UnsignedByte, SignedHalf, UnsignedHalf];
        let mut scalars = whole.into_iter().chain(narrow);
        let found = scalars.find(|ty| token.is(&ty.to_string()));
        found.map(Shape::Scalar)
    }

    /// Returns the definition of a function, whose name is given as it was typed.
    pub fn function(&self, spelling: &[u8]) -> Result<Definition, Error> {
        let name = global(spelling);
        let definition = self.engine.definition(&lossy(&name))?;
        if !definition.is_function() {
            let message = format!("{} is data, not a function", shown(&name));
            return Err(Error::new(message));
        }
        Ok(definition)
    }

    /// Turns an entry into an instruction. `rest` is its tokens after any `%name =type`, and
    /// `declared` is that type.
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
            [call, callee, ..] | [_, call, callee, ..] | [_, _, call, callee, ..]
                if call.is("call")
                    && rest[0].is_any(&["call", "tailcc", "leaf"])
                    && callee.kind == Kind::Global =>
            {
                let defined = self.function(callee.text).ok().and_then(|it| it.result());
                plain(from(0).into(), declared.or(defined))
            }
            [callee, open, arguments @ .., close]
                if open.is("(") && close.is(")") && !callee.is("call") =>
            {
                let callee = format!("${}", callee.as_str().trim_start_matches('$'));
                let (arguments, function) = self.arguments(&callee, arguments)?;
                let call = match function.convention() {
                    Convention::Tail => "tailcc call",
                    _ => "call",
                };
                let result = declared.or(function.result());
                plain(format!("{call} {callee}({arguments})"), result)
            }
            // The engine is asked for the address, so that this also works for thread data.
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
                let message = format!("`{}` belongs inside a function", first.as_str());
                return Err(Error::new(message));
            }
            // Memory on the stack would be gone by the next entry, so this takes it from the heap.
            [alloc, size] if alloc.is_any(&["alloc4", "alloc8", "alloc16"]) => {
                let calloc = libc::calloc as *const () as usize;
                address(format!("call {calloc}(l 1, l {})", size.as_str()))
            }
            _ => plain(from(0).into(), declared),
        })
    }

    /// Returns the arguments of a short call, such as `sq(3)`, as IL, with their types, and the
    /// callee's definition.
    fn arguments(&self, callee: &str, list: &[Token]) -> Result<(String, Definition), Error> {
        let function = match self.function(callee.as_bytes()) {
            Err(Error::Library(error)) if self.items.get(&global(callee.as_bytes())).is_none() => {
                let message = error.diagnostics()[0].message();
                let help = format!("call a C function in full, as in `%r =w call {callee}(l 1)`");
                return Err(Error::new(format!("{message}; {help}")));
            }
            other => other?,
        };
        let params = function.parameters();
        let given = Vec::from_iter(list.split(|it| it.is(",")).filter(|it| !it.is_empty()));
        let count = given.len();
        let wanted = params.len();
        if count < wanted || count > wanted && !function.is_variadic() {
            let plural = if wanted == 1 { "" } else { "s" };
            let message = format!("{callee} takes {wanted} argument{plural}, not {count}");
            return Err(Error::new(message));
        }
        let mut arguments = Vec::new();
        for (index, tokens) in given.iter().enumerate() {
            let &[token] = *tokens else {
                let message = "an argument of a short call is one number, vector, string, %temporary or $global";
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
        Ok((arguments.join(", "), function))
    }

    /// Compiles and runs an instruction whose result is the temporary `result`. Returns its value,
    /// and how long it ran.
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
        if let Some(ty) = &instruction.result
            && (is_vector(ty) || matches!(ty, Shape::Aggregate(_)))
        {
            bits = lasting(&vec![0; ty.size()]);
            out = bits as *mut u64;
        }
        let start = Instant::now();
        entry(out);
        let time = start.elapsed();
        // SAFETY: it has returned, and nothing else knows of it.
        unsafe { self.engine.discard(".entry") };
        let value = |ty| match is_vector(&ty) {
            true => Value::vector(bits, self.view(&instruction.text)),
            false => Value::new(ty, bits, instruction.is_address),
        };
        Ok((instruction.result.clone().map(value), time))
    }

    /// Returns the IL of the function around an instruction. The function sets the temporaries that
    /// the instruction uses, and each string becomes the address of a copy that lasts for the
    /// session.
    fn wrap(&mut self, result: &str, instruction: &Instruction) -> String {
        let store = match &instruction.result {
            None => String::new(),
            Some(ty @ Shape::Aggregate(_)) => format!("blit {result}, %.out, {}", ty.size()),
            Some(ty) => format!("store{} {result}, %.out", held(ty)),
        };
        let line = match &instruction.result {
            None => instruction.text.clone(),
            Some(ty) => format!("{result} ={} {}", self.spell(ty), instruction.text),
        };
        let mut bound = String::new();
        for token in tokens(instruction.text.as_bytes()) {
            if token.kind == Kind::Temporary
                && let Ok(value) = self.binding(token)
            {
                let ty = held(&value.ty);
                let verb = if ty == Type::Vector { "loadv" } else { "copy" };
                bound += &format!("{} ={ty} {verb} {}\n", token.as_str(), value.bits);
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

    /// Returns an argument as an operand of type `of`, or an error if its value does not fit.
    fn operand(&self, token: Token, of: &Shape) -> Result<String, Error> {
        let text = token.as_str();
        let ty = held(of);
        let fits = |bits: u64| match *of {
            Shape::Scalar(Type::Word) if bits >> 32 == 0 => true,
            Shape::Scalar(ty) => extended(ty, bits) as u64 == bits,
            Shape::Aggregate(_) => true,
        };
        let bare = bare_float(&text);
        let (spelling, is_fit) = match (token.kind, ty) {
            (Kind::Number, Type::Vector) => {
                let message = format!("expected a vector such as `<1, 2, 3, 4>`, found `{text}`");
                return Err(Error::new(message));
            }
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
                let bits = extended(held(&value.ty), value.bits) as u64;
                (text.to_string(), fits(bits) && !is_vector(&value.ty))
            }
            (Kind::String | Kind::Global, _) => (text.to_string(), ty == Type::Long),
            _ => (text.to_string(), true),
        };
        if !is_fit {
            let message = format!("`{text}` does not fit in `{}`", self.spell(of));
            return Err(Error::new(message));
        }
        Ok(spelling)
    }
}

/// A temporary's name, and its value.
type Binding = (Vec<u8>, Value);

/// Returns an entry with a temporary in the place of each literal vector, and those temporaries.
fn without_literals(entry: &str) -> Result<(String, Vec<Binding>), Error> {
    let all = Vec::from_iter(tokens(entry.as_bytes()));
    let mut text = String::new();
    let mut literals = Vec::new();
    let mut copied = 0;
    let mut rest = &all[..];
    while let Some(open) = rest.iter().position(|it| it.is("<")) {
        let close = rest[open..].iter().position(|it| it.is(">"));
        let close = open + close.ok_or_else(|| Error::new("this vector lacks its `>`"))?;
        let (bytes, view) = vector::literal(&rest[open + 1..close], &all)?;
        let name = format!("{LITERAL}{}", literals.len() + 1);
        text += &entry[copied..rest[open].start];
        text += &name;
        literals.push((name.into(), Value::vector(lasting(&bytes), Some(view))));
        copied = rest[close].end();
        rest = &rest[close + 1..];
    }
    Ok((text + &entry[copied..], literals))
}
