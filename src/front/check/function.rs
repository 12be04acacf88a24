//! Builds a function's IR, and checks the type of each operand on the way.

use super::flow::{Argument, Flow, take_arguments};
use super::symbols::Call;
use super::temps::{self, Temps};
use super::{GIB, Positions, Reader};
use crate::base::List;
use crate::front::syntax::{
    Action, BlockDef, Builds, FunctionDef, Jump, Mention, Number, Operand, OperandKind, Operation,
    Problem, Prototype, Span, Statement, Temp, count_line_ends,
};
use crate::image::{SourcePosition, SymbolKind};
use crate::ir::fold::{self, Rounding};
use crate::ir::{
    AbiType, Access, Aggregate, Block, Edge, Exit, Function, Inst, SigId, Ty, UnaryOp, Value, Width,
};

/// Buffers that are reused from function to function.
#[derive(Default)]
pub(super) struct Scratch {
    flow: Flow,
    temps: Temps,
    body: Vec<Value>,
    list: Vec<Value>,
}

pub(super) fn lower(reader: &mut Reader, def: &FunctionDef, scratch: &mut Scratch) {
    let mut function = declare(reader, def);
    scratch.flow.analyse(reader, def);
    temps::analyse(&mut scratch.temps, reader, def, &scratch.flow);
    function.reserve(def.statements.len(), def.blocks.len());
    def.blocks.iter().for_each(|_| _ = function.add_block(&[]));
    for state in scratch.temps.iter_mut() {
        state.block = None;
        if state.needs_variable() && state.ty != Ty::Void {
            state.var = Some(function.vars.push(state.ty));
        }
    }
    let mut builder = Builder {
        block: function.entry(),
        function: &mut function,
        reader,
        def,
        flow: &scratch.flow,
        temps: &mut scratch.temps,
        body: &mut scratch.body,
        list: &mut scratch.list,
        frame_size: 0,
    };
    builder.count_own_aggregates();
    let mut arguments = &scratch.flow.arguments[..];
    for (block, syntax) in builder.function.blocks().zip(&def.blocks) {
        builder.block = block;
        builder.block(syntax, take_arguments(&mut arguments, block));
    }
    function.loc = None;
    reader.module.functions.push(function);
}

fn declare(reader: &mut Reader, def: &FunctionDef) -> Function {
    let linkage = def.linkage;
    if let Some(span) = linkage.thread {
        (reader.log).error(|| Problem::new(span, "only data can be thread-local"));
    }
    let section = reader.section(linkage, SymbolKind::Function);
    let symbol = reader.symbols.find(reader.text, def.name);
    let position = (SymbolKind::Function, reader.module.functions.len());
    reader.define(symbol, def.name, linkage, position, section);
    Function::new(symbol, reader.intern_signature(def, def.prototype))
}

/// After an error it goes on to find more, and what it builds is thrown away.
struct Builder<'a, 's> {
    reader: &'a mut Reader<'s>,
    def: &'a FunctionDef,
    flow: &'a Flow,
    temps: &'a mut Temps,
    function: &'a mut Function,
    block: Block,
    body: &'a mut Vec<Value>,
    /// The parameters or arguments being gathered.
    list: &'a mut Vec<Value>,
    frame_size: u64,
}

impl Builder<'_, '_> {
    fn block(&mut self, syntax: &BlockDef, arguments: &[Argument]) {
        let def = self.def;
        self.body.clear();
        self.list.clear();
        if self.block == self.function.entry() {
            self.locate_line(def.name);
            for (param, passed) in def.params.iter().zip(&def.passed[def.prototype.params]) {
                self.param(param.id, passed.ty());
            }
        }
        for phi in &def.phis[syntax.phis.clone()] {
            self.locate_line(phi.span);
            self.param(phi.result.id, phi.ty);
        }
        self.function.set_params(self.block, self.list);
        for statement in &def.statements[syntax.statements.clone()] {
            self.statement(statement);
        }
        self.locate_line(syntax.jump_span);
        let exit = self.exit(syntax.jump);
        let mut edges = [Edge {
            target: self.block,
            args: List::EMPTY,
        }; 2];
        let mut count = 0;
        for target in self.flow.targets(self.block).into_iter().flatten() {
            self.list.clear();
            for argument in arguments.iter().filter(|argument| argument.to == target) {
                let value = self.operand(&argument.operand, argument.ty);
                self.list.push(value);
            }
            edges[count] = self.function.edge_to(target, self.list);
            count += 1;
        }
        self.function.set_body(self.block, self.body);
        self.function.set_exit(self.block, exit, &edges[..count]);
        self.function.set_exit_loc(self.block, self.function.loc);
    }

    fn param(&mut self, temp: Temp, ty: Ty) {
        let param = self.function.add(Inst::Param, ty);
        self.list.push(param);
        self.assign(temp, param, ty);
    }

    fn exit(&mut self, jump: Jump) -> Exit {
        let result = self.def.prototype.result.map(|passed| passed.ty());
        let value = match (jump, result) {
            (Jump::FallThrough | Jump::Always(_), _) => return Exit::Jump,
            (Jump::IfNonZero(test, _), _) => return Exit::Branch(self.operand(&test, Ty::Word)),
            (Jump::Halt, _) => return Exit::Trap,
            (Jump::Return(None), None) => return Exit::Return(List::EMPTY),
            (Jump::Return(None), Some(ty)) => self.undefined(ty),
            (Jump::Return(Some(operand)), Some(ty)) => {
                let result = self.reader.module.signatures[self.function.signature].result;
                if result.is_some_and(|it| self.size_of(it) > GIB) {
                    let message = "the type of this result is over the limit of 1 GiB";
                    self.reader
                        .log
                        .error(|| Problem::new(operand.span, message));
                }
                self.operand(&operand, ty)
            }
            (Jump::Return(Some(operand)), None) => {
                let name = self.def.name.quote(self.reader.text);
                let problem = Problem::new(operand.span, format!("{name} has no result type"));
                let help = "write one after `function`, or use a bare `ret`";
                self.reader.log.error(|| problem.help(help));
                return Exit::Trap;
            }
        };
        Exit::Return(self.function.list(&[value]))
    }

    #[inline(always)]
    fn statement(&mut self, statement: &Statement) {
        self.locate_line(statement.span);
        let value = match statement.action {
            Action::Operate {
                operation,
                volatile,
            } => self.operate(statement, operation, volatile),
            Action::Call(call) => self.call(statement, self.def.calls[call]),
            Action::Locate { line, column } => return self.locate(statement.span, line, column),
        };
        if let Some(result) = statement.result {
            self.assign(result.id, value, statement.ty);
        }
    }

    #[inline(always)]
    fn operate(&mut self, statement: &Statement, operation: &Operation, volatile: bool) -> Value {
        let (ty, operands) = (statement.ty, &self.def.operands[statement.operands]);
        if let Builds::Alloc(align) = operation.builds
            && let Some(size) = self.constant_size(operands[0], "a slot's size")
            && self.block == self.function.entry()
        {
            let size = size.next_multiple_of(align);
            self.count_frame(size.into(), operands[0].span);
            return self.function.add_slot(size, align);
        }
        let a = self.operand(&operands[0], operation.operands[0].ty(ty));
        let b = match (operands, operation.operands) {
            ([_, operand, ..], [_, expects, ..]) => self.operand(operand, expects.ty(ty)),
            _ => a,
        };
        let access = |width: Width, signed| Access {
            width,
            signed: signed && width < ty.width(),
            volatile,
        };
        let load = |width, signed| Inst::Load {
            access: access(width, signed),
            address: a,
            offset: 0,
        };
        let inst = match operation.builds {
            Builds::Copy => return a,
            Builds::Unary(op) => Inst::Unary(op, a),
            Builds::Binary(op) => Inst::Binary(op, a, b),
            Builds::Compare(cond) => Inst::Compare(cond, a, b),
            Builds::Load => load(ty.width(), false),
            Builds::LoadSigned(width) => load(width, true),
            Builds::LoadUnsigned(width) => load(width, false),
            Builds::Store(width) => Inst::Store {
                access: access(width, false),
                value: a,
                address: b,
                offset: 0,
            },
            Builds::Alloc(_) => Inst::Alloc(a),
            Builds::Blit => match self.constant_size(operands[2], "a `blit`'s size") {
                None | Some(0) => return a,
                Some(size) => Inst::Blit {
                    from: a,
                    to: b,
                    size,
                },
            },
            Builds::VaStart => {
                if self.def.prototype.named.is_none() {
                    let message = "`vastart` needs a function whose parameters end with `...`";
                    (self.reader.log).error(|| Problem::new(statement.span, message));
                }
                Inst::VaStart(a)
            }
            Builds::VaArg => Inst::VaArg(a),
        };
        let is_literal = |it: &Operand| matches!(it.kind, OperandKind::Bits(_));
        if ty.is_float()
            && operands.iter().all(is_literal)
            && let Some(bits) = self.fold_literals(inst, ty)
        {
            return self.function.bits(bits, ty);
        }
        self.emit(inst, ty)
    }

    /// An operation on constants as they were written is rounded like one. No pass may do this
    /// later, as the program may be computing under a mode of its own.
    fn fold_literals(&self, inst: Inst, ty: Ty) -> Option<u64> {
        let (func, rounding) = (&*self.function, Rounding::Nearest);
        match inst {
            Inst::Unary(op, a) => fold::unary(op, ty, func.ty(a), func.as_bits(a)?, rounding),
            Inst::Binary(op, a, b) => {
                fold::binary(op, ty, func.as_bits(a)?, func.as_bits(b)?, rounding)
            }
            _ => None,
        }
    }

    fn constant_size(&mut self, Operand { kind, span }: Operand, what: &str) -> Option<u32> {
        match kind {
            OperandKind::Bits(bits) => Some(self.reader.bounded(Number { bits, span }, what)),
            _ => None,
        }
    }

    fn call(&mut self, statement: &Statement, prototype: Prototype) -> Value {
        let def = self.def;
        let signature = self.reader.intern_signature(def, prototype);
        self.count_copies(signature, statement.span);
        let operands = &def.operands[statement.operands];
        let types = def.passed[prototype.params].iter().map(|it| it.ty());
        self.list.clear();
        for (operand, ty) in operands.iter().zip([Ty::Long].into_iter().chain(types)) {
            let value = self.operand(operand, ty);
            self.list.push(value);
        }
        if let Inst::Global(symbol, _) = self.function[self.list[0]] {
            let place = self.reader.log.place(operands[0].span);
            let uses_result = statement.result.is_some_and(|it| self.temps[it.id].is_used);
            let call = Call {
                signature,
                uses_result,
            };
            self.reader.symbols.note_call(symbol, call, place);
        }
        let list = self.function.list(self.list);
        self.emit(Inst::Call(signature, list), statement.ty)
    }

    /// Counts the aggregates of a signature towards the frame, where each may need a copy.
    fn count_copies(&mut self, signature: SigId, span: Span) {
        let signature = &self.reader.module.signatures[signature];
        let types = signature.params.iter().chain(&signature.result);
        let room = |&ty| match ty {
            AbiType::Aggregate(id) => {
                self.size_of(ty) + u64::from(self.reader.types.aggregates[id].align)
            }
            _ => 0,
        };
        self.count_frame(types.map(room).sum(), span);
    }

    /// The caller holds a function's large parameters, so their size matters only to what lies
    /// beyond them on the stack.
    fn count_own_aggregates(&mut self) {
        let signature = &self.reader.module.signatures[self.function.signature];
        let (mut passed, mut copied, mut beyond) = (0, 0, None);
        for (param, &ty) in self.def.params.iter().zip(&signature.params) {
            if passed > GIB && self.temps[param.id].is_used {
                beyond.get_or_insert(param.span);
            }
            if let AbiType::Aggregate(id) = ty {
                let (size, align) = (self.size_of(ty), self.reader.types.aggregates[id].align);
                passed += size + u64::from(align);
                copied += u64::from(Aggregate::LARGEST_IN_REGISTERS + 2 * align);
            }
        }
        let variadic = (passed > GIB && signature.named.is_some()).then_some(self.def.name);
        if let Some(span) = beyond.or(variadic) {
            let message = "the parameters that come first are over the limit of 1 GiB";
            self.reader.log.error(|| Problem::new(span, message));
        }
        self.count_frame(copied, self.def.name);
    }

    /// Zero for what is not an aggregate.
    fn size_of(&self, ty: AbiType) -> u64 {
        match ty {
            AbiType::Aggregate(id) => self.reader.types.aggregates[id].size.into(),
            _ => 0,
        }
    }

    fn count_frame(&mut self, size: u64, span: Span) {
        let was_within = self.frame_size <= GIB;
        self.frame_size += size;
        if was_within && self.frame_size > GIB {
            let problem = Problem::new(span, "this takes the frame over the limit of 1 GiB");
            let help = "a frame holds the slots, and the aggregates passed or returned by value";
            self.reader.log.error(|| problem.help(help));
        }
    }

    #[inline(always)]
    fn emit(&mut self, inst: Inst, ty: Ty) -> Value {
        let value = self.function.add(inst, ty);
        self.body.push(value);
        value
    }

    fn undefined(&mut self, ty: Ty) -> Value {
        self.function.constant(Inst::Undefined, ty)
    }

    #[inline(always)]
    fn assign(&mut self, temp: Temp, mut value: Value, ty: Ty) {
        if self.temps[temp].ty != ty {
            value = self.emit(Inst::Unary(UnaryOp::Truncate, value), Ty::Word);
        }
        let state = &mut self.temps[temp];
        (state.block, state.value) = (Some(self.block), Some(value));
        if let Some(var) = state.var {
            self.emit(Inst::Set(var, value), Ty::Void);
        }
    }

    #[inline(always)]
    fn operand(&mut self, operand: &Operand, ty: Ty) -> Value {
        match operand.kind {
            OperandKind::Temp(temp) => {
                let state = &self.temps[temp];
                let is_current = state.var.is_none() | (state.block == Some(self.block));
                match state.value {
                    Some(value) if is_current & (state.ty == ty) => value,
                    _ => self.fetch(temp, operand.span, ty),
                }
            }
            OperandKind::Bits(bits) => self.function.bits(bits, ty),
            OperandKind::Global(mention) => self.address(operand.span, mention, ty),
        }
    }

    /// A temporary that must be read from its variable, truncated or complained of.
    fn fetch(&mut self, temp: Temp, span: Span, ty: Ty) -> Value {
        let state = self.temps[temp];
        let value = match (state.var, state.value) {
            (Some(var), _) if state.block != Some(self.block) => {
                let value = self.emit(Inst::Get(var), state.ty);
                let state = &mut self.temps[temp];
                (state.block, state.value) = (Some(self.block), Some(value));
                value
            }
            (_, Some(value)) => value,
            (_, None) => return self.misuse(temp, span, ty),
        };
        match (state.ty, ty) {
            _ if state.ty == ty => value,
            (Ty::Long, Ty::Word) => self.emit(Inst::Unary(UnaryOp::Truncate, value), ty),
            _ => self.misuse(temp, span, ty),
        }
    }

    #[cold]
    fn misuse(&mut self, temp: Temp, span: Span, wanted: Ty) -> Value {
        let state = self.temps[temp];
        if !std::mem::replace(&mut self.temps[temp].is_faulty, true) {
            let (text, found) = (self.reader.text, state.ty);
            let assignment = self.reader.log.place(state.assignment);
            let name = span.quote(text);
            self.reader.log.error(|| {
                if found == Ty::Void {
                    let assigned = self.temps.iter().filter(|it| it.ty != Ty::Void);
                    let names = assigned.map(|it| &text[it.assignment.range()]);
                    let problem = Problem::new(span, format!("{name} is never assigned"));
                    return problem.suggest(&text[span.range()], names);
                }
                if state.value.is_none() {
                    let problem =
                        Problem::new(span, format!("{name} is used before it is assigned"));
                    return problem.related(assignment, "assigned here");
                }
                let message = format!("this operand must be `{wanted}`, but {name} is `{found}`");
                let problem = Problem::new(span, message).related(assignment, "assigned here");
                problem.help(conversion_advice(found, wanted))
            });
        }
        self.undefined(wanted)
    }

    /// A symbol's address is bits like any other constant, so it can stand for any type.
    fn address(&mut self, span: Span, mention: Mention, ty: Ty) -> Value {
        let symbol = self.reader.refer(span, mention);
        let mut value = if mention.is_thread_local {
            self.emit(Inst::ThreadLocal(symbol), Ty::Long)
        } else {
            self.function.constant(Inst::Global(symbol, 0), Ty::Long)
        };
        if ty.width() == Width::Word {
            value = self.emit(Inst::Unary(UnaryOp::Truncate, value), Ty::Word);
        }
        if ty.is_float() {
            value = self.emit(Inst::Unary(UnaryOp::Cast, value), ty);
        }
        value
    }

    /// Takes the position that a `dbgloc` gives.
    fn locate(&mut self, span: Span, line: u32, column: u32) {
        let Positions::Given(file) = self.reader.positions else {
            let problem = Problem::new(span, "`dbgloc` needs a `dbgfile` before the function");
            return self.reader.log.error(|| problem);
        };
        self.move_to(SourcePosition { file, line, column });
    }

    /// Takes the position of a line of the IL, if that was asked for.
    #[inline(always)]
    fn locate_line(&mut self, span: Span) {
        if let Positions::Own { file, line, offset } = &mut self.reader.positions
            && let Some(passed) = self.reader.text.get(*offset..span.range().start)
        {
            *line += count_line_ends(passed) as u32;
            *offset += passed.len();
            let (file, line, column) = (*file, *line, 0);
            self.move_to(SourcePosition { file, line, column });
        }
    }

    fn move_to(&mut self, position: SourcePosition) {
        let positions = &mut self.reader.module.debug.positions;
        if (self.function.loc).is_none_or(|loc| positions[loc] != position) {
            self.function.loc = Some(positions.push(position));
            self.function.first_loc = self.function.first_loc.or(self.function.loc);
        }
    }
}

fn conversion_advice(from: Ty, to: Ty) -> String {
    match (from, to) {
        (Ty::Word, Ty::Long) => "extend it with `extsw` or `extuw`".into(),
        (Ty::Single, Ty::Double) => "extend it with `exts`".into(),
        (Ty::Double, Ty::Single) => "round it with `truncd`".into(),
        _ if from.is_float() => format!("convert it with `{from}tosi` or `{from}toui`"),
        _ => format!("convert it with `s{from}tof` or `u{from}tof`"),
    }
}
