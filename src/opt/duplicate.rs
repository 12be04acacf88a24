//! Gives edges private copies of their targets, as jump threading and loop rotation do.
//!
//! A value of a copied block then has several definitions. Those that other blocks use go through
//! variables, and SSA construction works out where they meet.

use super::ssa;
use crate::base::{HashMap, Id, IdVec};
use crate::ir::{Block, Cloner, Function, Inst, Ty, UnaryOp, Value, Var};

#[derive(Clone, Copy)]
pub(super) struct Request {
    /// A position in [`Function::edges`].
    pub edge: usize,
    /// Which of its own edges the copy is known to take.
    pub taken: Option<usize>,
}

pub(super) fn duplicate(func: &mut Function, requests: &[Request]) -> bool {
    if requests.is_empty() {
        return false;
    }
    let mut origins = IdVec::filled(func.values.len(), None);
    let mut is_copied = IdVec::filled(func.block_count(), false);
    for block in requests
        .iter()
        .map(|request| func.edge(request.edge).target)
    {
        if !std::mem::replace(&mut is_copied[block], true) {
            func.params(block)
                .iter()
                .chain(func.body(block))
                .for_each(|&value| origins[value] = Some(block));
        }
    }
    route_through_variables(func, &func.cfg().order, &origins);

    let mut cloner = Cloner::new();
    let copies: Vec<_> = requests
        .iter()
        .map(|&request| copy(func, request, &mut cloner))
        .collect();
    for (request, copy) in requests.iter().zip(copies) {
        func.redirect(request.edge, copy);
    }
    if !func.vars.is_empty() {
        ssa::construct(func);
    }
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
            let value = func.at(at);
            func.map_operands(value, |func, operand| fetch(func, &mut body, operand));
            body.push(value);
        }
        func.map_exit_uses(block, |func, operand| fetch(func, &mut body, operand));
        func.set_body(block, &body);
    }
    sets.sort_by_key(|&(block, _)| block);
    for (block, set) in sets {
        let set = func.add(set, Ty::Void);
        func.append(block, set);
    }
}

fn copy(func: &mut Function, request: Request, cloner: &mut Cloner) -> Block {
    let original = func.edge(request.edge).target;
    cloner.restart(None);
    let block = cloner.header(func, original);
    cloner.fill(func, original, block);
    if let Some(taken) = request.taken {
        func.decide(block, func[block].edges.positions().start + taken);
    }
    block
}
