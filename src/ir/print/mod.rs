//! Prints functions as text, at any stage of the pipeline.
//!
//! A function that comes straight from the builder prints as valid IL. After that it may also have
//! offsets on addresses, jump tables, and block parameters, which take the place of phis.

mod events;

use std::fmt::{self, Display, Formatter, from_fn};

use super::{
    AbiType, Access, AggregateId, BinaryOp, Block, Cond, Edge, EventKind, Exit, Function, Inst,
    Loc, Mode,
};
use super::{Lane, VectorOp};
use super::{SigId, Signature, Signatures, SlotInfo, Symbol, Ty, UnaryOp, Update, Value, Width};
use crate::base::{HashMap, Id, IdVec};
use crate::image::{SourcePosition, write_full_name};
use events::Events;

/// The tables of a module that its functions refer to.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a, 'n> {
    /// Returns a symbol's name, and whether to print `extern` before it.
    pub symbol: &'a dyn Fn(Symbol) -> (&'n [u8], bool),
    pub signatures: &'a Signatures,
    /// Returns the name of an aggregate type.
    pub aggregate: &'a dyn Fn(AggregateId) -> String,
    /// Whether the text must be valid IL. If not it is a dump, for people.
    pub is_il: bool,
}

/// Prints a function.
pub(crate) fn function(function: &Function, context: Context) -> String {
    let printer = Printer::new(function, context);
    let mut text = format!("{} {{\n", printer.header());
    for block in listed_blocks(function) {
        text.extend(printer.lines(block).into_iter().map(|line| line + "\n"));
    }
    text + "}\n"
}

/// Prints the control-flow graph in Graphviz's language.
pub(crate) fn graph(function: &Function, context: Context) -> String {
    let printer = Printer::new(function, context);
    let escape = |text: &str| {
        text.replace('\\', r"\\")
            .replace('"', r#"\""#)
            .replace('\t', "  ")
    };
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

/// Returns the blocks to print. That leaves out the emptied blocks that passes leave behind.
fn listed_blocks(function: &Function) -> impl Iterator<Item = Block> {
    let mut is_listed = IdVec::filled(function.blocks.len(), false);
    for event in function.debug.iter().flat_map(|it| &it.events) {
        is_listed[event.block] = true;
    }
    for block in function.blocks.ids() {
        let data = &function[block];
        is_listed[block] |=
            block == function.entry() || data.exit != Exit::Trap || !data.body.is_empty();
        for edge in function.edges(block) {
            is_listed[edge.target] = true;
        }
    }
    function.blocks.ids().filter(move |&block| is_listed[block])
}

/// Spells the type of a parameter or a result. `name` gives an aggregate's name.
pub(crate) fn abi_type<A>(ty: &AbiType<A>, name: impl FnOnce(&A) -> String) -> String {
    match ty {
        AbiType::Base(ty) => ty.to_string(),
        AbiType::SubWord(op) => op.extension().map(extension).unwrap_or_default(),
        AbiType::Aggregate(aggregate) => format!(":{}", name(aggregate)),
        AbiType::Env => "env".into(),
    }
}

/// Spells a symbol's name, with its `$`, and in quotes if it needs them.
pub(crate) fn global(name: &[u8]) -> String {
    let mut spelling = vec![b'$'];
    write_full_name(&mut spelling, name);
    String::from_utf8_lossy(&spelling).into()
}

/// Spells a constant. A NaN is spelt as an integer, since only that keeps its payload.
pub(crate) fn constant(bits: u64, ty: Ty) -> String {
    match (ty, f32::from_bits(bits as u32), f64::from_bits(bits)) {
        (Ty::Single, single, _) if !single.is_nan() => format!("s_{single:?}"),
        (Ty::Double, _, double) if !double.is_nan() => format!("d_{double:?}"),
        _ => ty.width().signed(bits).to_string(),
    }
}

/// Spells each lane of a constant vector.
pub(crate) fn lanes(bits: u128, lane: Lane) -> Vec<String> {
    let spell = |index| match lane.get(bits, index) {
        bits if lane.is_float() => constant(bits, lane.ty()),
        bits => lane.width().signed(bits).to_string(),
    };
    (0..lane.count()).map(spell).collect()
}

/// Spells the instruction that makes a constant vector, in terms of these lanes.
pub(crate) fn literal(bits: u128, lane: Lane) -> String {
    let lanes = lanes(bits, lane);
    if bits == lane.repeat(bits as u64) {
        format!("splat.{} {}", lane.letter(), lanes[0])
    } else {
        format!("lanes.{} {}", lane.letter(), join(lanes))
    }
}

impl Display for Ty {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(["w", "l", "s", "d", "void", "v", "v256"][*self as usize])
    }
}

/// Returns the letter that stands for a width in the names of instructions.
pub(crate) fn letter(width: Width) -> char {
    ['b', 'h', 'w', 'l', 'v', 'v'][width as usize]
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

/// Spells an offset with its sign, or nothing for zero.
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
        (UnaryOp::SaturateToSigned, _) => format!("{from}tosisat"),
        (UnaryOp::SaturateToUnsigned, _) => format!("{from}touisat"),
        (UnaryOp::ByteSwap, _) => "bswap".into(),
        (UnaryOp::CountLeadingZeros, _) => "clz".into(),
        (UnaryOp::CountTrailingZeros, _) => "ctz".into(),
        (UnaryOp::CountOnes, _) => "popcnt".into(),
        (UnaryOp::RoundToZero, _) => "trunc".into(),
        (UnaryOp::RoundToEven, _) => "nearest".into(),
        _ => lower_case(op),
    }
}

fn binary_name(op: BinaryOp) -> String {
    match op {
        BinaryOp::RotateLeft => "rotl".into(),
        BinaryOp::RotateRight => "rotr".into(),
        _ => lower_case(op).replace("high", "h"),
    }
}

fn condition_name(cond: Cond) -> String {
    match cond {
        Cond::Ordered => "o".into(),
        Cond::Unordered => "uo".into(),
        _ => lower_case(cond).replace("float", ""),
    }
}

/// Returns the name of a load or store of a value of type `ty`.
fn access_name(verb: &str, access: Access, ty: Ty) -> String {
    let mode = match access.mode {
        Mode::Plain => String::new(),
        Mode::Atomic(order) => format!("atomic {} ", order.name()),
        mode => lower_case(mode) + " ",
    };
    match verb {
        _ if access.width == ty.width() => format!("{mode}{verb}{ty}"),
        "load" => format!("{mode}load{}", extension((access.width, access.signed))),
        _ => format!("{mode}{verb}{}", letter(access.width)),
    }
}

struct Printer<'a, 'n> {
    function: &'a Function,
    context: Context<'a, 'n>,
    /// The number of each temporary in valid IL. Constants are not counted, so the numbers do not
    /// depend on when they were interned.
    numbers: IdVec<Value, usize>,
    /// The position of the last `dbgloc` that was printed.
    loc: std::cell::Cell<Option<Loc>>,
    events: Events<'a>,
}

impl<'a, 'n> Printer<'a, 'n> {
    fn new(function: &'a Function, context: Context<'a, 'n>) -> Self {
        let mut count = 0;
        let number = |it: &super::function::ValueData| {
            let next = count + usize::from(!it.inst.is_constant());
            std::mem::replace(&mut count, next)
        };
        Printer {
            function,
            context,
            numbers: function.values.iter().map(number).collect(),
            loc: None.into(),
            events: Events::new(function.debug.as_deref().filter(|_| context.is_il)),
        }
    }

    /// Returns a `dbgloc` line, if the position has changed.
    fn locate(&self, loc: Option<Loc>) -> Option<String> {
        let position = self.function.position(loc).filter(|_| self.context.is_il);
        let SourcePosition { line, column, .. } = position?;
        (self.loc.replace(loc) != loc).then(|| format!("\tdbgloc {line}, {column}"))
    }

    /// Prints what is described before the instruction with this index.
    fn event_lines(&self, block: Block, index: u32) -> Vec<String> {
        let events = self.events.at(block, index);
        let lines = events.flat_map(|event| {
            let is_code = matches!(event.kind, EventKind::Assign(..) | EventKind::Read(..));
            let line = self.events.spell(self.function, event, |it| self.value(it));
            (self.locate(event.loc.filter(|_| is_code)).into_iter()).chain([line])
        });
        lines.collect()
    }

    fn call(&self, signature: SigId, operands: &[Value]) -> String {
        match &self.context.signatures[signature] {
            signature if signature.is_system => format!("syscall {}", self.values(&operands[1..])),
            signature => format!(
                "call {}({})",
                self.value(operands[0]),
                self.passed(signature, &operands[1..])
            ),
        }
    }

    fn header(&self) -> String {
        let function = self.function;
        let signature = &self.context.signatures[function.signature];
        let result = signature.result.map(|ty| self.abi_type(ty) + " ");
        let params = self.passed(signature, function.params(function.entry()));
        let name = global((self.context.symbol)(function.symbol).0);
        let convention = signature.convention.prefix();
        format!(
            "{convention}function {}{name}({params})",
            result.unwrap_or_default()
        )
    }

    /// Prints a block: its label, its remarks, its body and its exit.
    fn lines(&self, block: Block) -> Vec<String> {
        let function = self.function;
        let mut lines = vec![format!("@b{}", block.index())];
        if block == function.entry() {
            lines.extend(self.locate(function.first_loc));
            for (slot, info) in function.slots.entries() {
                let SlotInfo { size, align, .. } = info;
                let remark = if info.root.is_some() { " # root" } else { "" };
                let slot = slot.index();
                lines.push(format!("\t%slot{slot} =l alloc{align} {size}{remark}"));
            }
            if !function.roots.is_empty() {
                let names = function
                    .roots
                    .iter()
                    .map(|it| format!("%var{}", it.index()));
                lines.push(format!("\troot {}", join(names)));
            }
        } else if !function.params(block).is_empty() {
            lines[0] += &format!("({})", join(self.typed(function.params(block))));
        }
        if function[block].is_cold {
            lines[0] += " cold";
        }
        let remarks = function.remarks.iter().filter(|it| it.0 == block);
        lines.extend(remarks.map(|it| format!("\t# {}", it.1)));
        if self.context.is_il {
            // A temporary that crossed blocks would read back as a variable, not as a constant.
            lines.extend(self.literals([block]));
        } else if block == function.entry() {
            lines.extend(self.literals(listed_blocks(function)));
        }
        for (&value, index) in function.body(block).iter().zip(0..) {
            lines.extend(self.event_lines(block, index));
            if self.events.repeats(function[value]) {
                continue;
            }
            lines.extend(self.locate(function.values[value].loc));
            let name = self.temporary(value);
            let result = match (function[value], function.ty(value)) {
                (Inst::Set(var, _), _) => format!("%var{} ={} ", var.index(), function.vars[var]),
                (_, Ty::Void) => String::new(),
                (Inst::Call(signature, _), _) if !function.calls_lowered => {
                    let result = self.context.signatures[signature].result;
                    let ty = result.map(|ty| self.abi_type(ty)).unwrap_or_default();
                    format!("{name} ={ty} ")
                }
                (_, ty) => format!("{name} ={ty} "),
            };
            lines.push(format!("\t{result}{}", self.instruction(value)));
        }
        lines.extend(self.event_lines(block, function.body(block).len() as u32));
        lines.extend(self.locate(function[block].loc));
        let exit = lines.push_mut(format!("\t{}", self.exit(block)));
        if let Some(shares) = function.shares(block) {
            *exit += &format!(
                " # {}",
                join(shares.map(|it| format!("{:.0}%", 100.0 * it)))
            );
        }
        lines.extend(self.event_lines(block, u32::MAX));
        lines
    }

    /// Returns a line that defines each constant vector that these blocks use, since the IL cannot
    /// spell one as an operand. It has the lanes of its first user that has any, or else words.
    fn literals(&self, blocks: impl IntoIterator<Item = Block>) -> Vec<String> {
        let function = self.function;
        let mut used = Vec::new();
        let mut lanes = HashMap::default();
        let mut note = |value, lane: Option<Lane>| {
            let value = self.shown(value);
            if let Some(bits) = function.as_lanes(value) {
                let known = lanes.entry(value).or_insert_with(|| {
                    used.push((value, bits));
                    None
                });
                *known = known.or(lane);
            }
        };
        for block in blocks {
            for &user in function.body(block) {
                match function[user] {
                    Inst::Vector(VectorOp::Shuffle, _, [a, b, _]) => {
                        note(a, None);
                        note(b, None);
                    }
                    Inst::Vector(op, lane, _) if op.has_suffix() || op == VectorOp::Swizzle => {
                        function.for_each_operand(user, |it| note(it, Some(lane)));
                    }
                    _ => function.for_each_operand(user, |it| note(it, None)),
                }
            }
            self.events.operands(block).for_each(|it| note(it, None));
            function.for_each_exit_operand(block, |it| note(it, None));
            for edge in function.edges(block) {
                function[edge.args].iter().for_each(|&it| note(it, None));
            }
        }
        let line = |(value, bits)| {
            let made = literal(bits, lanes[&value].unwrap_or(Lane::Word));
            format!("\t{} ={} {made}", self.value(value), function.ty(value))
        };
        used.into_iter().map(line).collect()
    }

    /// Prints an operation on vectors. One that the IL lacks goes by its name in the IR.
    fn vector(&self, op: VectorOp, lane: Lane, operands: [Value; 3]) -> String {
        let mut name = op.name().map_or_else(|| lower_case(op), String::from);
        if op.has_suffix() {
            name += &format!(".{}", lane.letter());
        }
        let mut spelt = Vec::from_iter(operands[..op.arity()].iter().map(|&it| self.value(it)));
        if let Some(index) = op.index() {
            spelt.insert(1, index.to_string());
        } else if op == VectorOp::Shuffle
            && let Some(indices) = self.function.as_lanes(self.shown(operands[2]))
        {
            spelt[2] = join(indices.to_le_bytes().map(|it| it.to_string()));
        }
        format!("{name} {}", join(spelt))
    }

    fn instruction(&self, value: Value) -> String {
        let function = self.function;
        let name = match function[value] {
            Inst::Bits(_)
            | Inst::Lanes(..)
            | Inst::Global(..)
            | Inst::Slot(..)
            | Inst::Undefined
            | Inst::Param => {
                return format!("copy {}", self.value(value));
            }
            Inst::Get(var) => return format!("copy %var{}", var.index()),
            Inst::Set(..) => "copy".into(),
            Inst::ThreadLocal(symbol) => return format!("copy thread {}", self.symbol(symbol)),
            Inst::Call(signature, list) => {
                let it = &self.context.signatures[signature];
                let is_marked = it.is_leaf && !it.is_system;
                let leaf = if is_marked { "leaf " } else { "" };
                let call = self.call(signature, &function[list]);
                return format!("{leaf}{}{call}", it.convention.prefix());
            }
            Inst::Fence(order) => return format!("fence {}", order.name()),
            Inst::StackSave => return "stacksave".into(),
            Inst::StackRestore(_) => "stackrestore".into(),
            Inst::Fma(..) => "fma".into(),
            Inst::Pair(..) => "pair".into(),
            Inst::Overflows(it, a, _) => {
                let sign = if it.is_signed { 's' } else { 'u' };
                format!("{sign}{}o{}", lower_case(it.op), function.ty(a))
            }
            Inst::Atomic {
                update,
                width,
                order,
                expected,
                value,
                address,
            } => {
                let (verb, operands) = match update {
                    Update::CompareAndSwap => ("cas".into(), &[expected, value, address][..]),
                    Update::Exchange => ("xchg".into(), &[value, address][..]),
                    _ => (lower_case(update), &[value, address][..]),
                };
                let operands = self.values(operands);
                return format!("atomic {} {verb}{} {operands}", order.name(), letter(width));
            }
            Inst::Copy(_) => "copy".into(),
            Inst::Unary(op, a) => unary_name(op, function.ty(a)),
            Inst::Binary(op, ..) => binary_name(op),
            Inst::Compare(cond, a, _) => format!("c{}{}", condition_name(cond), function.ty(a)),
            Inst::Select(..) => "select".into(),
            Inst::Load { access, .. } => access_name("load", access, function.ty(value)),
            Inst::Store { access, value, .. } => access_name("store", access, function.ty(value)),
            Inst::Blit { .. } => "blit".into(),
            Inst::Alloc(_) => "alloc16".into(),
            Inst::Result(..) => "result".into(),
            Inst::Relocated(_) => "relocated".into(),
            Inst::Vector(op, lane, operands) => return self.vector(op, lane, operands),
            Inst::EndVectors => return "endvectors".into(),
            Inst::Keep(_) => "keep".into(),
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
            Exit::Switch(index, table)
                if let Some((_, cases)) =
                    function.sparse_switches.iter().find(|it| it.0 == block) =>
            {
                let edge = |at: u32| self.edge(&function.edges(block)[at as usize]);
                let cases = cases
                    .iter()
                    .zip(&function.tables[table])
                    .map(|(case, &at)| format!("{case} {}", edge(at)));
                let parts = [self.value(index), edge(0)].into_iter().chain(cases);
                format!("switch{} {}", function.ty(index), join(parts))
            }
            Exit::TailCall(signature, list) => {
                format!("tail {}", self.call(signature, &function[list]))
            }
            Exit::Trap if function[block].trap_code != 0 => {
                format!("hlt {}", function[block].trap_code)
            }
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

    /// Prints parameters or arguments. They have the signature's types until calls are lowered, and
    /// their own afterwards.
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

    /// Returns the value that is printed for an operand. A dump looks through copies, but valid IL
    /// names them.
    fn shown(&self, value: Value) -> Value {
        if self.context.is_il {
            value
        } else {
            self.function.resolve(value)
        }
    }

    /// Prints an operand.
    fn value(&self, value: Value) -> String {
        let value = self.shown(value);
        match (self.function[value], self.function.ty(value)) {
            (Inst::Bits(bits), ty) => constant(bits, ty),
            (Inst::Global(symbol, offset), _) => format!("{}{}", self.symbol(symbol), plus(offset)),
            (Inst::Slot(slot, offset), _) => format!("%slot{}{}", slot.index(), plus(offset)),
            (Inst::Undefined, _) => "undefined".into(),
            (Inst::Lanes(..), _) => format!("%lanes{}", value.index()),
            _ => self.temporary(value),
        }
    }

    fn temporary(&self, value: Value) -> String {
        if self.context.is_il {
            format!("%t{}", self.numbers[value])
        } else {
            format!("%v{}", value.index())
        }
    }

    fn symbol(&self, symbol: Symbol) -> String {
        let (name, is_extern) = (self.context.symbol)(symbol);
        format!("{}{}", if is_extern { "extern " } else { "" }, global(name))
    }

    fn abi_type(&self, ty: AbiType) -> String {
        abi_type(&ty, |&id| (self.context.aggregate)(id))
    }
}
