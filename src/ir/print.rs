//! Functions as text, at any stage of the pipeline.
//!
//! The text is IL wherever the IL has the words. It adds `select`, `switch`, `get`, `set` and a few
//! operators, offsets on addresses, and block parameters, which take the place of phis.

use std::fmt::{self, Display, Formatter, from_fn};

use super::{AbiType, Access, Aggregate, AggregateId, Block, Cond, Edge, Exit, Function, Inst};
use super::{SigId, Signature, Symbol, Ty, UnaryOp, Value, Width};
use crate::base::{Id, IdVec};
use crate::image::Symbols;

/// The tables of a module that its functions refer to.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub symbols: &'a Symbols,
    pub signatures: &'a IdVec<SigId, Signature>,
    pub aggregates: &'a IdVec<AggregateId, Aggregate>,
}

pub(crate) fn function(function: &Function, context: Context) -> String {
    let printer = Printer { function, context };
    let mut text = format!("{} {{\n", printer.header());
    for block in listed_blocks(function) {
        text.extend(printer.lines(block).into_iter().map(|line| line + "\n"));
    }
    text + "}\n"
}

/// The control-flow graph in Graphviz's language.
pub(crate) fn graph(function: &Function, context: Context) -> String {
    let printer = Printer { function, context };
    let escape = |text: &str| (text.replace('\\', r"\\").replace('"', r#"\""#)).replace('\t', "  ");
    let title = escape(&printer.header());
    let mut text = format!("digraph {{\n\tlabel=\"{title}\" labelloc=t fontname=monospace\n");
    text += "\tnode [shape=box fontname=monospace]\n";
    for block in listed_blocks(function) {
        let lines = printer.lines(block);
        let label: String = lines.iter().map(|line| escape(line) + r"\l").collect();
        text += &format!("\tb{} [label=\"{label}\"]\n", block.index());
        for edge in function.edges(block) {
            text += &format!("\tb{} -> b{}\n", block.index(), edge.target.index());
        }
    }
    text + "}\n"
}

/// Passes leave emptied blocks behind, which nothing leads to.
fn listed_blocks(function: &Function) -> impl Iterator<Item = Block> {
    let mut is_listed = IdVec::filled(function.blocks.len(), false);
    for block in function.blocks.ids() {
        let data = &function[block];
        is_listed[block] |=
            block == function.entry() || data.exit != Exit::Trap || !data.body.is_empty();
        function
            .edges(block)
            .iter()
            .for_each(|edge| is_listed[edge.target] = true);
    }
    function.blocks.ids().filter(move |&block| is_listed[block])
}

pub(crate) fn abi_type(ty: AbiType, aggregates: &IdVec<AggregateId, Aggregate>) -> String {
    match ty {
        AbiType::Base(ty) => ty.to_string(),
        AbiType::SubWord(op) => op.extension().map(extension).unwrap_or_default(),
        AbiType::Aggregate(id) => format!(":{}", aggregates[id].name),
        AbiType::Env => "env".into(),
    }
}

impl Display for Ty {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(["w", "l", "s", "d", "void"][*self as usize])
    }
}

fn letter(width: Width) -> char {
    ['b', 'h', 'w', 'l'][width as usize]
}

fn extension((width, signed): (Width, bool)) -> String {
    format!("{}{}", if signed { 's' } else { 'u' }, letter(width))
}

fn lower_case(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn join(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

fn plus(offset: i32) -> impl Display {
    from_fn(move |out| match offset {
        0 => Ok(()),
        _ => write!(out, "{offset:+}"),
    })
}

fn unary_name(op: UnaryOp, from: Ty) -> String {
    match (op, op.extension()) {
        (_, Some(how)) => format!("ext{}", extension(how)),
        (UnaryOp::Truncate, _) => "copy".into(),
        (UnaryOp::FloatResize, _) if from == Ty::Single => "exts".into(),
        (UnaryOp::FloatResize, _) => "truncd".into(),
        (UnaryOp::FloatToSigned, _) => format!("{from}tosi"),
        (UnaryOp::FloatToUnsigned, _) => format!("{from}toui"),
        (UnaryOp::SignedToFloat, _) => format!("s{from}tof"),
        (UnaryOp::UnsignedToFloat, _) => format!("u{from}tof"),
        _ => lower_case(op),
    }
}

fn condition_name(cond: Cond) -> String {
    match cond {
        Cond::Ordered => "o".into(),
        Cond::Unordered => "uo".into(),
        _ => lower_case(cond).replace("float", ""),
    }
}

/// The name of a load or store of a value of type `ty`.
fn access_name(verb: &str, access: Access, ty: Ty) -> String {
    let volatile = if access.volatile { "volatile " } else { "" };
    match verb {
        _ if access.width == ty.width() => format!("{volatile}{verb}{ty}"),
        "load" => format!("{volatile}load{}", extension((access.width, access.signed))),
        _ => format!("{volatile}{verb}{}", letter(access.width)),
    }
}

struct Printer<'a> {
    function: &'a Function,
    context: Context<'a>,
}

impl Printer<'_> {
    fn header(&self) -> String {
        let function = self.function;
        let signature = &self.context.signatures[function.signature];
        let result = signature.result.map(|ty| self.abi_type(ty) + " ");
        let params = self.passed(signature, function.params(function.entry()));
        let name = self.symbol(function.symbol);
        format!("function {}{name}({params})", result.unwrap_or_default())
    }

    fn lines(&self, block: Block) -> Vec<String> {
        let function = self.function;
        let mut lines = vec![format!("@b{}", block.index())];
        if block == function.entry() {
            lines.extend(function.slots.entries().map(|(slot, info)| {
                format!(
                    "\t%slot{} =l alloc{} {}",
                    slot.index(),
                    info.align,
                    info.size
                )
            }));
        } else if !function.params(block).is_empty() {
            lines[0] += &format!("({})", join(self.typed(function.params(block))));
        }
        for &value in function.body(block) {
            let result = match (function[value], function.ty(value)) {
                (_, Ty::Void) => String::new(),
                (Inst::Call(signature, _), _) if !function.calls_lowered => {
                    let result = self.context.signatures[signature].result;
                    let ty = result.map(|ty| self.abi_type(ty)).unwrap_or_default();
                    format!("%v{} ={ty} ", value.index())
                }
                (_, ty) => format!("%v{} ={ty} ", value.index()),
            };
            lines.push(format!("\t{result}{}", self.instruction(value)));
        }
        lines.push(format!("\t{}", self.exit(block)));
        lines
    }

    fn instruction(&self, value: Value) -> String {
        let function = self.function;
        let name = match function[value] {
            Inst::Bits(_) | Inst::Global(..) | Inst::Slot(..) | Inst::Undefined | Inst::Param => {
                return format!("copy {}", self.value(value));
            }
            Inst::Get(var) => return format!("get %var{}", var.index()),
            Inst::Set(var, a) => return format!("set %var{}, {}", var.index(), self.value(a)),
            Inst::ThreadLocal(symbol) => return format!("copy thread {}", self.symbol(symbol)),
            Inst::Call(signature, list) => {
                let signature = &self.context.signatures[signature];
                let (callee, args) = (function[list][0], &function[list][1..]);
                return format!(
                    "call {}({})",
                    self.value(callee),
                    self.passed(signature, args)
                );
            }
            Inst::Copy(_) => "copy".into(),
            Inst::Unary(op, a) => unary_name(op, function.ty(a)),
            Inst::Binary(op, ..) => lower_case(op),
            Inst::Compare(cond, a, _) => format!("c{}{}", condition_name(cond), function.ty(a)),
            Inst::Select(..) => "select".into(),
            Inst::Load { access, .. } => access_name("load", access, function.ty(value)),
            Inst::Store { access, value, .. } => access_name("store", access, function.ty(value)),
            Inst::Blit { .. } => "blit".into(),
            Inst::Alloc(_) => "alloc16".into(),
            Inst::Result(..) => "result".into(),
            Inst::VaStart(_) => "vastart".into(),
            Inst::VaArg(_) => "vaarg".into(),
        };
        let mut operands = Vec::new();
        function[value].for_each_operand(&function.lists, |it| operands.push(self.value(it)));
        let suffix = match function[value] {
            Inst::Load { offset, .. } | Inst::Store { offset, .. } => plus(offset).to_string(),
            Inst::Blit { size, .. } => format!(", {size}"),
            Inst::Result(_, piece) => format!(", {piece}"),
            _ => String::new(),
        };
        format!("{name} {}{suffix}", join(operands))
    }

    fn exit(&self, block: Block) -> String {
        let function = self.function;
        let edges = join(function.edges(block).iter().map(|edge| self.edge(edge)));
        match function[block].exit {
            Exit::Jump => format!("jmp {edges}"),
            Exit::Branch(test) => format!("jnz {}, {edges}", self.value(test)),
            Exit::Switch(index, table) => {
                let table = &function.tables[table];
                format!("switch {}, {edges} by {table:?}", self.value(index))
            }
            Exit::Return(list) if list.is_empty() => "ret".into(),
            Exit::Return(list) => format!("ret {}", self.values(&function[list])),
            Exit::Trap => "hlt".into(),
        }
    }

    fn edge(&self, edge: &Edge) -> String {
        match &self.function[edge.args] {
            [] => format!("@b{}", edge.target.index()),
            args => format!("@b{}({})", edge.target.index(), self.values(args)),
        }
    }

    /// Parameters or arguments: with the signature's types, until they are split into pieces.
    fn passed(&self, signature: &Signature, values: &[Value]) -> String {
        if self.function.calls_lowered {
            return join(self.typed(values));
        }
        let pairs = signature.params.iter().zip(values);
        let spell = |(&ty, &value)| format!("{} {}", self.abi_type(ty), self.value(value));
        let mut items: Vec<_> = pairs.map(spell).collect();
        if let Some(named) = signature.named {
            items.insert(named.min(items.len()), "...".into());
        }
        join(items)
    }

    fn typed(&self, values: &[Value]) -> impl Iterator<Item = String> {
        let spell = |&value| format!("{} {}", self.function.ty(value), self.value(value));
        values.iter().map(spell)
    }

    fn values(&self, values: &[Value]) -> String {
        join(values.iter().map(|&value| self.value(value)))
    }

    fn value(&self, value: Value) -> String {
        let value = self.function.resolve(value);
        match (self.function[value], self.function.ty(value)) {
            (Inst::Bits(bits), Ty::Single) if !f32::from_bits(bits as u32).is_nan() => {
                format!("s_{:?}", f32::from_bits(bits as u32))
            }
            (Inst::Bits(bits), Ty::Double) if !f64::from_bits(bits).is_nan() => {
                format!("d_{:?}", f64::from_bits(bits))
            }
            (Inst::Bits(bits), ty) => ty.width().signed(bits).to_string(),
            (Inst::Global(symbol, offset), _) => format!("{}{}", self.symbol(symbol), plus(offset)),
            (Inst::Slot(slot, offset), _) => format!("%slot{}{}", slot.index(), plus(offset)),
            (Inst::Undefined, _) => "undefined".into(),
            _ => format!("%v{}", value.index()),
        }
    }

    fn symbol(&self, symbol: Symbol) -> String {
        match &self.context.symbols[symbol].name {
            name if crate::image::is_plain(name) => format!("${}", name.escape_ascii()),
            name => format!("$\"{}\"", name.escape_ascii()),
        }
    }

    fn abi_type(&self, ty: AbiType) -> String {
        abi_type(ty, self.context.aggregates)
    }
}
