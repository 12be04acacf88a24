//! Builds one function.

use std::fmt::{self, Display, Formatter};

use super::{Text, Type, Value, global, separated};

/// An operator on two values of one type. A shift's count is any integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binary {
    /// The sum. Integers wrap.
    Add,
    /// The difference. Integers wrap.
    Sub,
    /// The product. Integers wrap.
    Mul,
    /// The quotient of floats, or of signed integers.
    Div,
    /// The quotient of unsigned integers.
    UDiv,
    /// The remainder of signed integers.
    Rem,
    /// The remainder of unsigned integers.
    URem,
    /// The bits that are in both.
    And,
    /// The bits that are in either.
    Or,
    /// The bits that are in just one.
    Xor,
    /// A shift to the left.
    Shl,
    /// A shift to the right that brings in zeros.
    Shr,
    /// A shift to the right that keeps the sign.
    Sar,
}

/// A relation between two values of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// `==`
    Eq,
    /// `!=`
    Ne,
    /// `<` on floats or signed integers.
    Lt,
    /// `<=` on floats or signed integers.
    Le,
    /// `>` on floats or signed integers.
    Gt,
    /// `>=` on floats or signed integers.
    Ge,
    /// `<` on unsigned integers.
    ULt,
    /// `<=` on unsigned integers.
    ULe,
    /// `>` on unsigned integers.
    UGt,
    /// `>=` on unsigned integers.
    UGe,
    /// Neither float is a NaN.
    Ordered,
    /// Either float is a NaN.
    Unordered,
}

/// A place to jump to, within the [`Function`] that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block(u32);

/// A value that can be assigned again, within the [`Function`] that made it. The compiler finds
/// the phis that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable(Value);

/// A function whose instructions are appended in order. It displays as IL.
///
/// It begins in its first block. Instructions that follow a jump before another block is
/// [entered](Self::enter) are unreachable, which is allowed.
#[derive(Clone, Debug)]
pub struct Function {
    name: String,
    result: Option<Type>,
    parameters: Vec<Value>,
    is_variadic: bool,
    /// What the first block begins with.
    opening: Text,
    body: Text,
    temporaries: u32,
    blocks: u32,
    has_jumped: bool,
}

impl Function {
    /// A function with no parameters yet.
    pub fn new(name: impl Into<String>, result: Option<Type>) -> Function {
        Function {
            name: name.into(),
            result,
            parameters: Vec::new(),
            is_variadic: false,
            opening: Text::default(),
            body: Text::default(),
            temporaries: 0,
            blocks: 0,
            has_jumped: false,
        }
    }

    /// Adds a parameter.
    pub fn parameter(&mut self, ty: Type) -> Value {
        let value = self.temporary(ty);
        self.parameters.push(value);
        if ty.is_sub_word() {
            self.opening
                .line(format_args!("\t{value} =w ext{ty} {value}"));
        }
        value
    }

    /// A new variable, of its first value's type.
    pub fn variable(&mut self, value: impl Into<Value>) -> Variable {
        Variable(self.copy(value.into()))
    }

    /// What a variable holds now.
    pub fn get(&mut self, variable: Variable) -> Value {
        self.copy(variable.0)
    }

    /// Assigns a variable.
    pub fn set(&mut self, Variable(name): Variable, value: impl Into<Value>) {
        let ty = name.ty().held();
        self.emit(format_args!(
            "{name} ={ty} copy {}",
            value.into().fitted(ty)
        ));
    }

    /// The address of a function or of data, in this module or outside it.
    pub fn global(&mut self, name: &str) -> Value {
        self.compute(Type::Long, format_args!("copy {}", global(name)))
    }

    /// The address of this thread's copy of thread-local data.
    pub fn thread_local(&mut self, name: &str) -> Value {
        self.compute(Type::Long, format_args!("copy thread {}", global(name)))
    }

    /// Applies an operator.
    pub fn binary(&mut self, operator: Binary, a: impl Into<Value>, b: impl Into<Value>) -> Value {
        let (a, b) = (a.into(), b.into());
        let (ty, a, b) = match operator {
            Binary::Shl | Binary::Shr | Binary::Sar => (a.ty().held(), a, b),
            _ => a.unify(b),
        };
        let name = format!("{operator:?}").to_lowercase();
        self.compute(ty, format_args!("{name} {a}, {b}"))
    }

    /// A word that is one if the relation holds, and else zero.
    pub fn compare(
        &mut self,
        relation: Comparison,
        a: impl Into<Value>,
        b: impl Into<Value>,
    ) -> Value {
        use Comparison::*;
        let (ty, a, b) = a.into().unify(b.into());
        let name = match relation {
            Ordered => "o".into(),
            Unordered => "uo".into(),
            Lt | Le | Gt | Ge if !ty.is_float() => format!("s{relation:?}").to_lowercase(),
            _ => format!("{relation:?}").to_lowercase(),
        };
        self.compute(Type::Word, format_args!("c{name}{ty} {a}, {b}"))
    }

    /// The negation.
    pub fn negate(&mut self, value: impl Into<Value>) -> Value {
        let value = value.into();
        self.compute(value.ty().held(), format_args!("neg {value}"))
    }

    /// The same number as another type, as Rust's `as` gives it, with words and longs taken as
    /// signed. A float that the integer cannot hold gives an unspecified value.
    pub fn convert(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.conversion(value.into(), to, 's')
    }

    /// Like [`convert`](Self::convert), with words and longs taken as unsigned.
    pub fn convert_unsigned(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.conversion(value.into(), to, 'u')
    }

    /// The bits of a float as an integer of its width, or the other way round.
    pub fn cast(&mut self, value: impl Into<Value>) -> Value {
        let value = value.into();
        let ty = match value.ty().held() {
            Type::Word => Type::Single,
            Type::Single => Type::Word,
            Type::Double => Type::Long,
            _ => Type::Double,
        };
        self.compute(ty, format_args!("cast {value}"))
    }

    /// The address of a fixed part of the frame, aligned to 16. It can be asked for anywhere.
    pub fn slot(&mut self, size: u32) -> Value {
        let address = self.temporary(Type::Long);
        self.opening
            .line(format_args!("\t{address} =l alloc16 {size}"));
        address
    }

    /// The address of new stack, aligned to 16, which lasts until the function returns.
    pub fn allocate(&mut self, size: impl Into<Value>) -> Value {
        self.compute(Type::Long, format_args!("alloc16 {}", size.into()))
    }

    /// Reads a scalar from memory.
    pub fn load(&mut self, ty: Type, address: Value) -> Value {
        self.compute(ty, format_args!("load{ty} {address}"))
    }

    /// Writes a scalar to memory, as wide as its type.
    pub fn store(&mut self, value: impl Into<Value>, address: Value) {
        self.write("store", value.into(), address);
    }

    /// A [`load`](Self::load) that is never removed, merged or reordered with another of its kind.
    pub fn volatile_load(&mut self, ty: Type, address: Value) -> Value {
        self.compute(ty, format_args!("volatile load{ty} {address}"))
    }

    /// A [`store`](Self::store) that is never removed, merged or reordered with another of its kind.
    pub fn volatile_store(&mut self, value: impl Into<Value>, address: Value) {
        self.write("volatile store", value.into(), address);
    }

    /// Copies bytes. The two spans are the same or do not overlap.
    pub fn blit(&mut self, from: Value, to: Value, size: u32) {
        self.emit(format_args!("blit {from}, {to}, {size}"));
    }

    /// Calls the function at an address, such as [`global`](Self::global) gives. Each argument is
    /// passed as its own type; see [`Value::with_type`] and [`Value::ELLIPSIS`].
    pub fn call(&mut self, result: Type, callee: Value, arguments: &[Value]) -> Value {
        let (value, arguments) = (self.temporary(result), passed(arguments));
        self.emit(format_args!("{value} ={result} call {callee}({arguments})"));
        self.filled(value)
    }

    /// Like [`call`](Self::call), for a function that returns nothing.
    pub fn call_void(&mut self, callee: Value, arguments: &[Value]) {
        self.emit(format_args!("call {callee}({})", passed(arguments)));
    }

    /// Makes this function variadic, and starts reading its further arguments through `list`: the
    /// address of 32 bytes.
    pub fn va_start(&mut self, list: Value) {
        self.is_variadic = true;
        self.emit(format_args!("vastart {list}"));
    }

    /// The next argument of a list.
    pub fn va_arg(&mut self, ty: Type, list: Value) -> Value {
        self.compute(ty, format_args!("vaarg {list}"))
    }

    /// Gives the instructions that follow a position in the
    /// [`debug_file`](super::Module::debug_file). Column zero is none.
    pub fn debug_location(&mut self, line: u32, column: u32) {
        self.emit(format_args!("dbgloc {line}, {column}"));
    }

    /// A new block, to jump to and to [`enter`](Self::enter) once.
    pub fn block(&mut self) -> Block {
        self.blocks += 1;
        Block(self.blocks)
    }

    /// Goes on in `block`. The block before falls through to it, unless it has jumped.
    pub fn enter(&mut self, block: Block) {
        self.has_jumped = false;
        self.body.line(format_args!("@b{}", block.0));
    }

    /// Jumps.
    pub fn jump(&mut self, target: Block) {
        self.leave(format_args!("jmp @b{}", target.0));
    }

    /// Jumps to `yes` if the integer is not zero, and else to `no`.
    pub fn branch(&mut self, mut condition: Value, yes: Block, no: Block) {
        // The IL's `jnz` would test only the low half of a long.
        if condition.ty().held() == Type::Long {
            condition = self.compare(Comparison::Ne, condition, 0);
        }
        self.leave(format_args!("jnz {condition}, @b{}, @b{}", yes.0, no.0));
    }

    /// Returns.
    pub fn ret(&mut self, value: Option<Value>) {
        match value.map(|value| value.fitted(self.result.unwrap_or(Type::Word))) {
            Some(value) => self.leave(format_args!("ret {value}")),
            None => self.leave(format_args!("ret")),
        }
    }

    /// Stops the program, at a point that should never be reached.
    pub fn halt(&mut self) {
        self.leave(format_args!("hlt"));
    }

    fn write(&mut self, verb: &str, value: Value, address: Value) {
        let ty = value.ty().stored();
        self.emit(format_args!("{verb}{ty} {value}, {address}"));
    }

    fn conversion(&mut self, value: Value, to: Type, sign: char) -> Value {
        let (from, held) = (value.ty().held(), to.held());
        // A sub-word already fills its word, so as a word it is signed or not negative.
        let source_sign = if value.ty() == from { sign } else { 's' };
        let name = match (from, held) {
            (Type::Single, Type::Double) => "exts".into(),
            (Type::Double, Type::Single) => "truncd".into(),
            (Type::Word, Type::Long) => format!("ext{source_sign}w"),
            _ if from.is_float() == held.is_float() => "copy".into(),
            _ if from.is_float() => format!("{from}to{sign}i"),
            _ => format!("{source_sign}{from}tof"),
        };
        let value = self.filled(value);
        let converted = self.compute(to, format_args!("{name} {value}"));
        self.filled(converted)
    }

    /// A sub-word with the rest of its word filled, or any other value as it is.
    fn filled(&mut self, value: Value) -> Value {
        match value.ty() {
            ty if ty.is_sub_word() => self.compute(ty, format_args!("ext{ty} {value}")),
            _ => value,
        }
    }

    fn temporary(&mut self, ty: Type) -> Value {
        self.temporaries += 1;
        Value::temporary(self.temporaries - 1, ty)
    }

    fn copy(&mut self, value: Value) -> Value {
        self.compute(value.ty(), format_args!("copy {value}"))
    }

    fn compute(&mut self, ty: Type, instruction: fmt::Arguments) -> Value {
        let value = self.temporary(ty);
        self.emit(format_args!("{value} ={} {instruction}", ty.held()));
        value
    }

    fn leave(&mut self, jump: fmt::Arguments) {
        self.emit(jump);
        self.has_jumped = true;
    }

    fn emit(&mut self, instruction: fmt::Arguments) {
        if self.has_jumped {
            let unreachable = self.block();
            self.enter(unreachable);
        }
        self.body.line(format_args!("\t{instruction}"));
    }
}

fn passed(values: &[Value]) -> impl Display {
    separated(values.iter().map(Value::passed), ", ")
}

impl Display for Function {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str("function ")?;
        if let Some(result) = self.result {
            write!(out, "{result} ")?;
        }
        let ellipsis = self.is_variadic.then_some(&Value::ELLIPSIS);
        let parameters = self.parameters.iter().chain(ellipsis).map(Value::passed);
        let (name, parameters) = (global(&self.name), separated(parameters, ", "));
        write!(
            out,
            "{name}({parameters}) {{\n@start\n{}{}}}",
            self.opening.0, self.body.0
        )
    }
}
