//! Makes floats of the integers that only carry the bits of floats.
//!
//! A copy of a structure does not say which fields are floats, so `promote` moves them as integers,
//! and casts them where they are used. Each cast is a move between register files.
//!
//! ```text
//! %w =w loadw %p; jmp @next(%w)        =>     %w =s loads %p; jmp @next(%w)
//! @next(w %v): %f =s cast %v                  @next(s %v): %f is %v
//! ```
//!
//! A load or a block's parameter can have either type. Those that are passed to one another form a
//! group, which changes its type if that removes a cast and adds none.

use super::{Context, Outcome};
use crate::base::{IdVec, reused};
use crate::ir::{Function, Inst, Lane, Ty, UnaryOp, Value};

/// A union-find forest of the values that can have either type.
struct Groups<'a> {
    func: &'a Function,
    leaders: &'a mut IdVec<Value, Value>,
}

bitflags::bitflags! {
    /// What the values of a group are made from and used for.
    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Ties: u8 {
        const FLOAT = 1;
        const INTEGER = 1 << 1;
    }
}

pub(crate) fn retype(func: &mut Function, _: &Context) -> Outcome {
    let is_candidate =
        |&value: &Value| matches!(func[value], Inst::Unary(UnaryOp::Cast, it) if is_free(func, it));
    if !(func.cfg().order.iter()).any(|&it| func.body(it).iter().any(is_candidate)) {
        return Outcome::UNCHANGED;
    }
    let mut leaders = reused!(IdVec<Value, Value>);
    leaders.extend(func.values.ids());
    let mut groups = Groups {
        func,
        leaders: &mut leaders,
    };
    groups.join_along_edges();
    let ties = groups.find_ties();
    let mut is_float = |&value: &Value| ties[groups.leader(value)] == Ties::FLOAT;
    let chosen: Vec<_> = func.values.ids().filter(&mut is_float).collect();
    if chosen.is_empty() {
        return Outcome::UNCHANGED;
    }
    for value in chosen {
        func.values[value].ty = Lane::float(func.ty(value).width()).ty();
    }
    remove_casts(func);
    Outcome::LITTERED
}

/// Whether `value` is an integer that could as well be a float.
fn is_free(func: &Function, value: Value) -> bool {
    let ty = func.ty(value);
    ty.is_int()
        && match func[value] {
            Inst::Load { access, .. } => access.width == ty.width() && !access.is_ordered(),
            inst => inst == Inst::Param,
        }
}

impl Groups<'_> {
    fn leader(&mut self, mut value: Value) -> Value {
        while self.leaders[value] != value {
            self.leaders[value] = self.leaders[self.leaders[value]];
            value = self.leaders[value];
        }
        value
    }

    fn join_along_edges(&mut self) {
        let func = self.func;
        for edge in func.cfg().order.iter().flat_map(|&it| func.edges(it)) {
            for (&param, &arg) in func.params(edge.target).iter().zip(&func[edge.args]) {
                if is_free(func, arg) {
                    let [param, arg] = [param, arg].map(|it| self.leader(it));
                    self.leaders[arg] = param;
                }
            }
        }
    }

    /// Returns the ties of each group, at its leader.
    fn find_ties(&mut self) -> IdVec<Value, Ties> {
        let func = self.func;
        let mut ties = IdVec::filled(func.values.len(), Ties::empty());
        let mut tie = |value, to| {
            if is_free(func, value) {
                ties[self.leader(value)] |= to;
            }
        };
        for &param in func.params(func.entry()) {
            tie(param, Ties::INTEGER);
        }
        for &block in &func.cfg().order {
            for &value in func.body(block) {
                match func[value] {
                    Inst::Unary(UnaryOp::Cast, bits) => tie(bits, Ties::FLOAT),
                    Inst::Store {
                        access,
                        value: stored,
                        address,
                        ..
                    } if access.width == func.ty(stored).width() && !access.is_ordered() => {
                        tie(address, Ties::INTEGER)
                    }
                    _ => func.for_each_operand(value, |it| tie(it, Ties::INTEGER)),
                }
            }
            func.for_each_exit_operand(block, |it| tie(it, Ties::INTEGER));
            for edge in func.edges(block) {
                for (&param, &arg) in func.params(edge.target).iter().zip(&func[edge.args]) {
                    match func[arg] {
                        Inst::Bits(_) | Inst::Undefined => {}
                        Inst::Unary(UnaryOp::Cast, _) => tie(param, Ties::FLOAT),
                        _ if is_free(func, arg) => {}
                        _ => tie(param, Ties::INTEGER),
                    }
                }
            }
        }
        ties
    }
}

/// Removes the casts to and from the values that have become floats.
fn remove_casts(func: &mut Function) {
    for &block in &func.cfg().order {
        for at in func[block].edges.positions() {
            for (index, param) in func[func.edge(at).target].params.positions().enumerate() {
                let ty: Ty = func.ty(func.at(param));
                let arg = func.arg(at, index);
                let float = match func[arg] {
                    _ if func.ty(arg) == ty => continue,
                    Inst::Unary(UnaryOp::Cast, float) => float,
                    constant => func.constant(constant, ty),
                };
                func.set_arg(at, index, float);
            }
        }
        for at in func[block].body.positions() {
            let value = func.at(at);
            if let Inst::Unary(UnaryOp::Cast, float) = func[value]
                && func.ty(float) == func.ty(value)
            {
                func[value] = Inst::Copy(float);
            }
        }
    }
}
