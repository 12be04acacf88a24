//! Gives edges private copies of their targets, as jump threading and loop rotation do.
//!
//! A value of a copied block then has several definitions. Those that other blocks use go through
//! variables, and SSA construction works out where they meet.

use super::ssa;
use crate::analysis::Flow;
use crate::base::{HashMap, Id, IdVec};
use crate::ir::{Block, BlockData, Edge, Exit, Function, Inst, Ty, UnaryOp, Value, Var};

#[derive(Clone, Copy)]
pub(super) struct Request {
    /// A position in [`Function::edges`].
    pub edge: usize,
    /// Which of its own edges the copy is known to take.
    pub taken: Option<usize>,
}

pub(super) fn duplicate(func: &mut Function, flow: &mut Flow, requests: &[Request]) -> bool {
    if requests.is_empty() {
        return false;
    }
    let mut origins = IdVec::filled(func.values.len(), None);
    let mut is_copied = IdVec::filled(func.blocks.len(), false);
    for block in requests
        .iter()
        .map(|request| func.edges[request.edge].target)
    {
        if !std::mem::replace(&mut is_copied[block], true) {
            func.params(block)
                .iter()
                .chain(func.body(block))
                .for_each(|&value| origins[value] = Some(block));
        }
    }
    route_through_variables(func, &flow.cfg(func).order, &origins);

    let mut renamed = HashMap::default();
    let copies: Vec<_> = requests
        .iter()
        .map(|&request| copy(func, request, &mut renamed))
        .collect();
    for (request, copy) in requests.iter().zip(copies) {
        func.edges[request.edge].target = copy;
    }
    flow.invalidate();
    ssa::construct(func, flow);
    true
}

/// `origins` has the block of each value that is about to be copied.
fn route_through_variables(
    func: &mut Function,
    blocks: &[Block],
    origins: &IdVec<Value, Option<Block>>,
) {
    let mut vars = HashMap::<Value, Var>::default();
    let mut sets = Vec::new();
    let mut body = Vec::new();
    for &block in blocks {
        let mut fetch = |func: &mut Function, body: &mut Vec<Value>, value: Value| {
            let Some(origin) = origins[value].filter(|&origin| origin != block) else {
                return value;
            };
            // A truncation costs nothing to repeat, and would otherwise be carried beside its long.
            // A long from yet another block has become a `Get` by now, which `origins` lacks.
            let is_beside = |long: Value| origins.get(long.index()) == Some(&Some(origin));
            let (value, is_truncated) = match func[value] {
                Inst::Unary(UnaryOp::Truncate, long) if is_beside(long) => (long, true),
                _ => (value, false),
            };
            let ty = func.ty(value);
            let var = *vars.entry(value).or_insert_with(|| {
                let var = func.vars.push(ty);
                sets.push((origin, Inst::Set(var, value)));
                var
            });
            let get = *body.push_mut(func.add(Inst::Get(var), ty));
            if is_truncated {
                *body.push_mut(func.add(Inst::Unary(UnaryOp::Truncate, get), Ty::Word))
            } else {
                get
            }
        };
        body.clear();
        for at in func[block].body.positions() {
            let value = func.lists[at];
            func.map_operands(value, |func, operand| fetch(func, &mut body, operand));
            body.push(value);
        }
        func.map_exit_operands(block, |func, operand| fetch(func, &mut body, operand));
        func.set_body(block, &body);
    }
    sets.sort_by_key(|&(block, _)| block);
    for (block, set) in sets {
        let set = func.add(set, Ty::Void);
        func.append(block, set);
    }
}

fn copy(func: &mut Function, request: Request, renamed: &mut HashMap<Value, Value>) -> Block {
    let original = func.edges[request.edge].target;
    let mut data = func[original];
    renamed.clear();
    for list in [&mut data.params, &mut data.body] {
        *list = func.lists.duplicate(*list);
        for at in list.positions() {
            let old = func.lists[at];
            let new = func.values.push(func.values[old]);
            if let Inst::Call(signature, operands) = func[new] {
                func[new] = Inst::Call(signature, func.lists.duplicate(operands));
            }
            func.map_operands(new, |_, operand| *renamed.get(&operand).unwrap_or(&operand));
            renamed.insert(old, new);
            func.lists[at] = new;
        }
    }
    if let Some(taken) = request.taken {
        (data.exit, data.edges) = (Exit::Jump, data.edges.split_at(taken).1.split_at(1).0);
    }
    let edges = func.edges.duplicate(data.edges);
    for at in edges.positions() {
        func.edges[at] = Edge {
            args: func.lists.duplicate(func.edges[at].args),
            ..func.edges[at]
        };
    }
    let block = func.blocks.push(BlockData { edges, ..data });
    func.map_exit_operands(block, |_, operand| {
        *renamed.get(&operand).unwrap_or(&operand)
    });
    block
}
