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

use super::session::{INPUT, Session};
use super::tokens::{self, Kind, Token, tokens};
use super::value::Value;
use crate::base::Error;
use crate::front::Source;
use crate::front::text::{decode_global, decode_string};
use crate::ir::{AbiType, AggregateId, Signature, Ty, UnaryOp, Width, print};

/// The name of a result that has none, or whose name is also an operand's.
const RESULT: &str = "%.result";
const LONG: AbiType = AbiType::Base(Ty::Long);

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
    result: Option<AbiType>,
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
        if let (Some(name), None) = (name, instruction.result) {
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
        if let Some((name, value)) = name.zip(value) {
            self.bindings.insert(name.text.into(), value);
        }
        let name = name.map(|name| name.as_str().into());
        Ok(Outcome { name, value, time })
    }

    pub fn show(&self, outcome: &Outcome, with_name: bool) -> String {
        let value = outcome.value.map(|it| it.show(&self.engine.pieces().types));
        match (value, &outcome.name) {
            (Some(value), Some(name)) if with_name => format!("{name} = {value}\n"),
            (Some(value), _) => format!("{value}\n"),
            (None, _) => String::new(),
        }
    }

    fn binding(&self, name: Token) -> Result<Value, Error> {
        let unbound = || Error::new(format!("{} has no value", name.as_str()));
        self.bindings.get(name.text).copied().ok_or_else(unbound)
    }

    /// The type of an operand for which nothing else gives one.
    fn own_type(&self, token: Token) -> Result<AbiType, Error> {
        Ok(AbiType::Base(match token.kind {
            Kind::Temporary => self.binding(token)?.ty.ty(),
            Kind::Number if integer(&token.as_str()).is_none() => Ty::Double,
            _ => Ty::Long,
        }))
    }

    fn spell(&self, ty: AbiType) -> String {
        let types = &mut self.engine.pieces().types;
        match ty {
            AbiType::Aggregate(id) => format!(":{}", types.lasting_name(id)),
            _ => print::abi_type(ty, &types.aggregates),
        }
    }

    fn parse_type(&self, token: Token) -> Option<AbiType> {
        if let [b':', name @ ..] = token.text {
            let found = self.engine.pieces().types.find(name);
            return found.map(AbiType::Aggregate);
        }
        let bases = [Ty::Word, Ty::Long, Ty::Single, Ty::Double].map(AbiType::Base);
        let narrow = |width| [true, false].map(|it| AbiType::SubWord(UnaryOp::extend(width, it)));
        let narrow = [Width::Byte, Width::Half].into_iter().flat_map(narrow);
        narrow.chain(bases).find(|&ty| token.is(&self.spell(ty)))
    }

    fn signature(&self, callee: &[u8]) -> Result<Signature, Error> {
        let pieces = self.engine.pieces();
        let function = &pieces.find(&decode_global(callee))?.definition;
        function.expect_function().cloned()
    }

    fn instruction(
        &self,
        entry: &str,
        rest: &[Token],
        declared: Option<AbiType>,
    ) -> Result<Instruction, Error> {
        let from = |index: usize| rest.get(index).map_or("", |it| &entry[it.start..]);
        let plain = |text, result| Instruction {
            text,
            result,
            is_address: false,
        };
        let address = |text| Instruction {
            is_address: true,
            ..plain(text, declared.or(Some(LONG)))
        };
        Ok(match rest {
            [call, callee, ..] if call.is("call") && callee.kind == Kind::Global => {
                let defined = self.signature(callee.text).ok().and_then(|it| it.result);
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
                    && let Ok(at) = self.engine.pieces().address_of(&decode_global(only.text)) =>
            {
                address(format!("copy {at}"))
            }
            [only] if matches!(only.kind, Kind::Global | Kind::String) => {
                address(format!("copy {}", from(0)))
            }
            [only] if matches!(only.kind, Kind::Number | Kind::Temporary) => {
                let ty = declared.unwrap_or(self.own_type(*only)?);
                plain(format!("copy {}", self.operand(*only, ty)?), Some(ty))
            }
            [first, ..]
                if first.is_any(&["ret", "jmp", "jnz", "phi"]) && !from(1).starts_with('(')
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
    fn arguments(&self, callee: &str, list: &[Token]) -> Result<(String, Option<AbiType>), Error> {
        let signature = self.signature(callee.as_bytes()).map_err(|mut error| {
            if self.item(&decode_global(callee.as_bytes())).is_none() {
                error.0[0].message +=
                    &format!("; call a C function in full, as in `%r =w call {callee}(l 1)`");
            }
            error
        })?;
        let given: Vec<_> = list
            .split(|it| it.is(","))
            .filter(|it| !it.is_empty())
            .collect();
        let wanted = signature.params.len();
        if given.len() < wanted || given.len() > wanted && signature.named.is_none() {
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
            let ty = match signature.params.get(index) {
                Some(&ty) => ty,
                None => self.own_type(token)?,
            };
            arguments.push(format!("{} {}", self.spell(ty), self.operand(token, ty)?));
        }
        if signature.named.is_some() {
            arguments.insert(wanted, "...".into());
        }
        Ok((arguments.join(", "), signature.result))
    }

    fn run(
        &mut self,
        result: &str,
        instruction: &Instruction,
    ) -> Result<(Option<Value>, Duration), Error> {
        let il = self.wrap(result, instruction);
        // SAFETY: the user asked for this code to run, and the guard catches its faults.
        let entry = unsafe {
            let added = self.engine.add(&[Source::new(INPUT, il)]);
            added.map_err(as_typed)?;
            self.engine.get::<fn(*mut u64)>(".entry")?
        };
        let mut bits = 0;
        let mut out = &raw mut bits;
        if let Some(AbiType::Aggregate(id)) = instruction.result {
            // A copy that lasts for the session, aligned as `malloc` would.
            let copy = vec![0u128; self.size_of(id).div_ceil(16)].leak();
            out = copy.as_mut_ptr().cast();
            bits = out as u64;
        }
        let start = Instant::now();
        entry(out);
        let time = start.elapsed();
        self.engine.pieces().discard(b".entry");
        let value = |ty| Value::new(ty, bits, instruction.is_address);
        Ok((instruction.result.map(value), time))
    }

    fn size_of(&self, id: AggregateId) -> usize {
        self.engine.pieces().types.aggregates[id].size as usize
    }

    /// The function around an instruction, with the bindings that it uses and its strings in lasting memory.
    fn wrap(&mut self, result: &str, instruction: &Instruction) -> String {
        let store = match instruction.result {
            None => String::new(),
            Some(AbiType::Aggregate(id)) => format!("blit {result}, %.out, {}", self.size_of(id)),
            Some(ty) => format!("store{} {result}, %.out", ty.ty()),
        };
        let line = match instruction.result {
            None => instruction.text.clone(),
            Some(ty) => format!("{result} ={} {}", self.spell(ty), instruction.text),
        };
        let mut bound = String::new();
        for token in tokens(instruction.text.as_bytes()) {
            if let Some(value) = self.bindings.get(token.text) {
                let ty = value.ty.ty();
                bound += &format!("{} ={ty} copy {}\n", token.as_str(), value.bits);
            }
        }
        let line = tokens::replace(line.as_bytes(), |token| {
            (token.kind == Kind::String).then(|| {
                let mut bytes = Vec::new();
                decode_string(token.text, &mut bytes);
                bytes.push(0);
                (bytes.leak().as_ptr() as usize).to_string().into()
            })
        });
        let line = String::from_utf8_lossy(&line);
        format!("function $.entry(l %.out) {{\n@.start\n{bound}{line}\n{store}\n@.end\nret\n}}")
    }
}

/// Leaves the function that was written around an entry out of an error.
fn as_typed(mut error: Error) -> Error {
    error.0.truncate(1);
    let first = &mut error.0[0];
    first.message = first.message.replace(" (used by $.entry)", "");
    first.related = None;
    first.place.iter_mut().for_each(|place| place.line = 1);
    error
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
    fn operand(&self, token: Token, of: AbiType) -> Result<String, Error> {
        let (text, ty) = (token.as_str(), of.ty());
        let (width, signs) = match of {
            AbiType::SubWord(op) if let Some((width, signed)) = op.extension() => {
                (width, [signed; 2])
            }
            _ => (ty.width(), [true, false]),
        };
        let fits = |bits: u64| {
            signs
                .iter()
                .any(|&signed| width.extend(bits, signed) == bits)
        };
        let bare = text.split_once('_').map_or(&*text, |(_, bare)| bare);
        let (spelling, is_fit) = match (token.kind, ty) {
            (Kind::Number, Ty::Single | Ty::Double) => {
                let is_infinite = match ty {
                    Ty::Single => bare.parse().is_ok_and(f32::is_infinite),
                    _ => bare.parse().is_ok_and(f64::is_infinite),
                };
                (format!("{ty}_{bare}"), !is_infinite || bare.contains("inf"))
            }
            (Kind::Number, _) => {
                let bits = integer(&text)
                    .ok_or_else(|| Error::new(format!("expected an integer, found `{text}`")))?;
                let has_wrapped =
                    bits.cast_signed() < 0 && !text.starts_with('-') && ty != Ty::Long;
                (bits.cast_signed().to_string(), fits(bits) && !has_wrapped)
            }
            (Kind::Temporary, Ty::Word) => {
                let value = self.binding(token)?;
                let bits = value.ty.ty().width().extend(value.bits, true);
                (text.to_string(), fits(bits))
            }
            (Kind::String | Kind::Global, _) => (text.to_string(), ty == Ty::Long),
            _ => (text.to_string(), true),
        };
        let misfit = || Error::new(format!("`{text}` does not fit in `{}`", self.spell(of)));
        is_fit.then_some(spelling).ok_or_else(misfit)
    }
}
