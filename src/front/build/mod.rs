//! Builds IL from typed calls, so that a front end need not format any text.
//!
//! The builder picks each instruction's spelling from the types of its operands, and makes up the
//! names of temporaries, labels and types. Nothing here fails: a [`Module`] holds the IL that it
//! prints as, and compiling its [`source`](Module::source) reports any mistake against that IL.
//!
//! ```
//! use qbers::build::{Binary, Function, Linkage, Module, Type};
//!
//! let mut function = Function::new("twice", Some(Type::Long));
//! let x = function.parameter(Type::Long);
//! let doubled = function.binary(Binary::Mul, x, 2);
//! function.ret(Some(doubled));
//!
//! let mut module = Module::new("example");
//! module.function(Linkage::exported(), &function);
//! assert!(module.to_string().contains("%t1 =l mul %t0, 2"));
//!
//! let compiled = qbers::jit::compile_with(&[module.source()], &qbers::Options::new());
//! // SAFETY: the function only multiplies.
//! let twice = unsafe { compiled.call::<fn(i64) -> i64>() }?;
//! assert_eq!(twice(21), 42);
//! # Ok::<(), qbers::Error>(())
//! ```

mod function;
mod value;

use std::fmt::{self, Display, Formatter, Write, from_fn};

pub use function::{Binary, Block, Comparison, Function, Variable};
pub use value::{Aggregate, Type, Value};

use crate::front::Source;
use crate::image::{write_full_name, write_string};

/// Functions, data and types that are compiled together. It displays as IL.
#[derive(Clone, Debug)]
pub struct Module {
    name: String,
    text: Text,
    aggregates: u32,
}

impl Module {
    /// An empty module. Diagnostics call it by `name`.
    pub fn new(name: impl Into<String>) -> Module {
        Module {
            name: name.into(),
            text: Text::default(),
            aggregates: 0,
        }
    }

    /// The module as the JIT, [`object`](crate::object) and the other entry points take it.
    pub fn source(&self) -> Source<'_> {
        Source::new(&self.name, &self.text.0)
    }

    /// Adds a function.
    pub fn function(&mut self, linkage: Linkage, function: &Function) {
        self.text.line(format_args!("{}{function}", linkage.text));
    }

    /// Adds data. Its items are packed, with no padding between them.
    pub fn data(&mut self, linkage: Linkage, name: &str, align: u32, items: &[Item]) {
        let (linkage, name, items) = (linkage.text, global(name), separated(items, ", "));
        self.text.line(format_args!(
            "{linkage}data {name} = align {align} {{ {items} }}"
        ));
    }

    /// Defines a structure, laid out as in C. Each field has a type and a count. Its alignment is
    /// its fields', or `align` if that is more.
    pub fn structure(&mut self, align: u32, fields: &[(Type, u32)]) -> Type {
        self.aggregate(align, members(fields))
    }

    /// Defines a union, whose variants are written as for [`structure`](Self::structure).
    pub fn union(&mut self, align: u32, variants: &[&[(Type, u32)]]) -> Type {
        let variant = |fields| from_fn(move |out| write!(out, "{{ {} }}", members(fields)));
        self.aggregate(align, separated(variants.iter().copied().map(variant), " "))
    }

    /// Defines a type of which only the alignment and size are known. It is passed in memory.
    pub fn opaque(&mut self, align: u32, size: u32) -> Type {
        self.aggregate(align, size)
    }

    /// Names the file that [`Function::debug_location`] refers to, in the functions added later.
    pub fn debug_file(&mut self, name: &str) {
        self.text
            .line(format_args!("dbgfile {}", string(name.as_bytes())));
    }

    fn aggregate(&mut self, align: u32, body: impl Display) -> Type {
        let ty = Type::Aggregate(Aggregate(self.aggregates));
        self.aggregates += 1;
        self.text
            .line(format_args!("type {ty} = align {align} {{ {body} }}"));
        ty
    }
}

impl Display for Module {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text.0)
    }
}

/// Who can see a definition, and where it is placed.
#[derive(Clone, Debug)]
pub struct Linkage {
    text: String,
}

impl Linkage {
    /// Seen only by its own module.
    pub fn local() -> Linkage {
        Linkage {
            text: String::new(),
        }
    }

    /// Seen by everything that it is linked with.
    pub fn exported() -> Linkage {
        Linkage::local().with("export")
    }

    /// Exported, but gives way to another definition of its name.
    pub fn weak(self) -> Linkage {
        self.with("weak")
    }

    /// Exported, but not from the executable or shared library that it ends up in.
    pub fn hidden(self) -> Linkage {
        self.with("hidden")
    }

    /// Data of which each thread has its own copy.
    pub fn thread_local(self) -> Linkage {
        self.with("thread")
    }

    /// Zeroed data that the linker merges with others of its name.
    pub fn common(self) -> Linkage {
        self.with("common")
    }

    /// Placed in this section. `flags` are the assembler's letters, beyond those the name implies.
    pub fn section(self, name: &str, flags: &str) -> Linkage {
        let [name, flags] = [name, flags].map(|it| string(it.as_bytes()));
        self.with(format_args!("section {name} {flags}"))
    }

    fn with(mut self, clause: impl Display) -> Linkage {
        self.text += &format!("{clause} ");
        self
    }
}

/// A part of a data definition. It displays as IL.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Item<'a> {
    /// A constant, as wide as its type.
    Constant(Value),
    /// These bytes, with no zero added.
    Bytes(&'a [u8]),
    /// This many zero bytes.
    Zeros(u64),
    /// The address of a global, plus an offset.
    Address(&'a str, i64),
}

impl Display for Item<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Item::Constant(value) => write!(out, "{} {value}", value.ty().stored()),
            Item::Bytes(bytes) => write!(out, "b {}", string(bytes)),
            Item::Zeros(count) => write!(out, "z {count}"),
            Item::Address(name, offset) => write!(out, "l {} + {offset}", global(name)),
        }
    }
}

/// Lines of IL.
#[derive(Clone, Debug, Default)]
struct Text(String);

impl Text {
    fn line(&mut self, line: fmt::Arguments) {
        // Writing to a string cannot fail.
        _ = writeln!(self.0, "{line}");
    }
}

fn separated<T: Display>(items: impl IntoIterator<Item = T> + Clone, gap: &str) -> impl Display {
    from_fn(move |out| {
        let mut gaps = [""].into_iter().chain(std::iter::repeat(gap));
        let mut items = items.clone().into_iter().zip(&mut gaps);
        items.try_for_each(|(item, gap)| write!(out, "{gap}{item}"))
    })
}

fn members(fields: &[(Type, u32)]) -> impl Display {
    let member =
        |&(ty, count): &(Type, u32)| from_fn(move |out| write!(out, "{} {count}", ty.stored()));
    separated(fields.iter().map(member), ", ")
}

fn global(name: &str) -> String {
    let mut spelling = vec![b'$'];
    write_full_name(&mut spelling, name.as_bytes());
    String::from_utf8_lossy(&spelling).into()
}

fn string(bytes: &[u8]) -> String {
    let mut spelling = Vec::new();
    write_string(&mut spelling, bytes);
    String::from_utf8_lossy(&spelling).into()
}
