//! Turns phis into block parameters. Each phi becomes a parameter at once. Its *arms*, the pairs of
//! a label and an operand, become arguments of edges when the function ends, since only then does
//! every label have its block.

use super::{Checker, Fault, LabelRef, Operand, OperandKind};
use crate::front::syntax::Span;
use crate::ir::{Block, Ty, Value};

#[derive(Clone, Copy)]
struct Phi {
    block: Block,
    ty: Ty,
    span: Span,
}

/// One `@label operand` pair of a phi.
#[derive(Clone, Copy)]
struct Arm {
    /// The index of the phi in [`Phis::list`].
    phi: usize,
    from: LabelRef,
    operand: Operand,
}

/// An arm whose label has been resolved to the block `from`.
#[derive(Clone, Copy)]
struct Argument {
    from: Block,
    to: Block,
    operand: Operand,
    ty: Ty,
}

/// An edge into a block that has phis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Predecessor {
    to: Block,
    from: Block,
    /// The index of the latest phi that has an arm for this edge.
    named_by: Option<usize>,
}

/// The phis of one function, and their arms, in input order.
#[derive(Clone, Default)]
pub(super) struct Phis {
    list: Vec<Phi>,
    arms: Vec<Arm>,
    /// The instructions that compute arguments, each with the predecessor that must run it.
    computed: Vec<(Block, Value)>,
    // The remaining fields are buffers, which serve one function after another.
    predecessors: Vec<Predecessor>,
    arguments: Vec<Argument>,
    /// The target and the position of each edge of one block.
    edges: Vec<(Block, usize)>,
}

impl Phis {
    pub fn clear(&mut self) {
        self.list.clear();
        self.arms.clear();
        self.computed.clear();
    }
}

impl Checker {
    /// Adds a phi to the current block, and returns the parameter that it becomes.
    pub fn phi(&mut self, ty: Ty, span: Span, arms: &[(LabelRef, Operand)]) -> Value {
        let block = self.block();
        if block == self.func.entry() || self.has_instructions {
            let rule = if block == self.func.entry() {
                "the first block cannot have a phi"
            } else {
                "a phi must come before the other instructions of its block"
            };
            self.fault(Fault::Rule(span, rule));
            return self.undefined(ty);
        }
        let phi = self.phis.list.len();
        self.phis.list.push(Phi { block, ty, span });
        let arms = arms
            .iter()
            .map(|&(from, operand)| Arm { phi, from, operand });
        self.phis.arms.extend(arms);
        self.func.add_param(block, ty)
    }

    /// Checks the arms of every phi, and gives each edge its arguments.
    pub(super) fn pass_arguments(&mut self) {
        if self.phis.list.is_empty() {
            return;
        }
        let mut phis = std::mem::take(&mut self.phis);
        self.find_predecessors(&mut phis.predecessors);
        self.check_arms(&mut phis);
        // The sort is stable, so one predecessor's arguments stay grouped by target, and in the
        // order of that target's parameters.
        phis.arguments.sort_by_key(|it| it.from);
        for outgoing in phis.arguments.chunk_by(|a, b| a.from == b.from) {
            let from = outgoing[0].from;
            let positions = self.func[from].edges.positions();
            let edges = &mut phis.edges;
            edges.clear();
            edges.extend(positions.map(|at| (self.func.edge(at).target, at)));
            edges.sort_unstable();
            for arguments in outgoing.chunk_by(|a, b| a.to == b.to) {
                self.operands.clear();
                for &argument in arguments {
                    let value = self.argument(argument);
                    self.operands.push(value);
                }
                let to = arguments[0].to;
                // Several edges may lead to one target, and they all pass the same arguments.
                let rest = &edges[edges.partition_point(|it| it.0 < to)..];
                for &(_, at) in rest.iter().take_while(|it| it.0 == to) {
                    self.func.set_args(at, &self.operands);
                }
            }
            // Any instructions that `argument` added to the body belong in the predecessor.
            phis.computed
                .extend(self.body.drain(..).map(|value| (from, value)));
        }
        self.phis = phis;
    }

    /// Appends to each block the instructions that compute its arguments. This runs after the
    /// block's `Set`s are appended, since an argument may `Get` a variable that the block sets.
    pub(super) fn append_arguments(&mut self) {
        for &(block, value) in &self.phis.computed {
            self.func.append(block, value);
        }
    }

    /// Returns the value that an arm's operand has at the end of its predecessor.
    fn argument(&mut self, argument: Argument) -> Value {
        let Argument {
            from, operand, ty, ..
        } = argument;
        let OperandKind::Temp(temp) = operand.kind else {
            return self.operand(operand, ty);
        };
        if self.is_watching {
            let end = (from, self.func.body(from).len());
            return self.watched_use(temp, operand.span, ty, end);
        }
        self.use_in(temp, operand.span, ty, from)
    }

    /// Lists the edges into blocks that have phis, sorted and without duplicates.
    fn find_predecessors(&self, found: &mut Vec<Predecessor>) {
        found.clear();
        for from in self.func.blocks() {
            for edge in self.func.edges(from) {
                if !self.func[edge.target].params.is_empty() {
                    found.push(Predecessor {
                        to: edge.target,
                        from,
                        named_by: None,
                    });
                }
            }
        }
        found.sort_unstable();
        found.dedup();
    }

    /// Checks that each phi names each predecessor once, and lists the arguments.
    fn check_arms(&mut self, phis: &mut Phis) {
        phis.arguments.clear();
        let mut arms = phis.arms.iter().peekable();
        for (index, phi) in phis.list.iter().enumerate() {
            let to = phi.block;
            let all = &mut phis.predecessors;
            let own = all.partition_point(|it| it.to < to)..all.partition_point(|it| it.to <= to);
            let predecessors = &mut all[own];
            // A phi gets at most one error for a repeated, extra or missing arm, and none if an
            // earlier error may be the cause.
            let mut may_report = !self.flow.is_damaged;
            while let Some(arm) = arms.next_if(|it| it.phi == index) {
                let Some(from) = self.find(arm.from) else {
                    may_report = false;
                    continue;
                };
                phis.arguments.push(Argument {
                    from,
                    to,
                    operand: arm.operand,
                    ty: phi.ty,
                });
                let (_, label_span) = arm.from;
                let fault = match predecessors.binary_search_by_key(&from, |it| it.from) {
                    Ok(at) if predecessors[at].named_by == Some(index) => {
                        Fault::NamedTwice(label_span)
                    }
                    Ok(at) => {
                        predecessors[at].named_by = Some(index);
                        continue;
                    }
                    Err(_) => Fault::NoEdge(label_span, self.flow.spans[to]),
                };
                if may_report {
                    may_report = false;
                    self.fault(fault);
                }
            }
            if may_report
                && let Some(missed) = predecessors.iter().find(|it| it.named_by != Some(index))
            {
                let spans = &self.flow.spans;
                self.fault(Fault::NoArm(phi.span, spans[missed.from], spans[to]));
            }
        }
    }
}
