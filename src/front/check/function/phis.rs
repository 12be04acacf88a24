//! Phis. Each becomes a parameter of its block at once. Its arms become arguments on the edges when
//! the function ends, and every label has its block.

use super::{Checker, Fault, Operand, OperandKind, Target};
use crate::front::syntax::Span;
use crate::ir::{Block, Ty, Value};

#[derive(Clone, Copy)]
struct Phi {
    block: Block,
    ty: Ty,
    span: Span,
}

#[derive(Clone, Copy)]
struct Arm {
    phi: usize,
    from: Target,
    operand: Operand,
}

/// An arm whose label has been found.
#[derive(Clone, Copy)]
struct Argument {
    from: Block,
    to: Block,
    operand: Operand,
    ty: Ty,
}

/// A block that leads to one with phis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Predecessor {
    to: Block,
    from: Block,
    /// The last phi that has an arm for it.
    named_by: Option<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Phis {
    list: Vec<Phi>,
    arms: Vec<Arm>,
    /// What each block must compute for its arguments, in the order of the blocks.
    computed: Vec<(Block, Value)>,
    // The rest are buffers, which serve one function after another.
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
    pub fn phi(&mut self, ty: Ty, span: Span, arms: &[(Target, Operand)]) -> Value {
        let block = self.block();
        if block == self.func.entry() || self.has_instructions {
            self.fault(Fault::Rule(
                span,
                match block == self.func.entry() {
                    true => "the first block cannot have a phi",
                    false => "a phi must come before the other instructions of its block",
                },
            ));
            return self.undefined(ty);
        }
        let phi = self.phis.list.len();
        self.phis.list.push(Phi { block, ty, span });
        (self.phis.arms).extend(
            arms.iter()
                .map(|&(from, operand)| Arm { phi, from, operand }),
        );
        self.func.add_param(block, ty)
    }

    /// Gives the edges their arguments.
    pub(super) fn pass_arguments(&mut self) {
        if self.phis.list.is_empty() {
            return;
        }
        let mut phis = std::mem::take(&mut self.phis);
        self.find_predecessors(&mut phis.predecessors);
        self.check_arms(&mut phis);
        phis.arguments.sort_by_key(|it| it.from);
        for of_block in phis.arguments.chunk_by(|a, b| a.from == b.from) {
            let (from, edges) = (of_block[0].from, &mut phis.edges);
            edges.clear();
            edges.extend(
                (self.func[from].edges.positions()).map(|at| (self.func.edge(at).target, at)),
            );
            edges.sort_unstable();
            for arguments in of_block.chunk_by(|a, b| a.to == b.to) {
                self.operands.clear();
                for &argument in arguments {
                    let value = self.argument(argument);
                    self.operands.push(value);
                }
                let to = arguments[0].to;
                let leading = &edges[edges.partition_point(|it| it.0 < to)..];
                for &(_, at) in leading.iter().take_while(|it| it.0 == to) {
                    self.func.set_args(at, &self.operands);
                }
            }
            (phis.computed).extend(self.body.drain(..).map(|value| (from, value)));
        }
        self.phis = phis;
    }

    /// Ends each block with what its arguments need. That may read a variable that it has just set.
    pub(super) fn append_arguments(&mut self) {
        for &(block, value) in &self.phis.computed {
            self.func.append(block, value);
        }
    }

    fn argument(&mut self, argument: Argument) -> Value {
        let Argument {
            from, operand, ty, ..
        } = argument;
        let OperandKind::Temp(temp) = operand.kind else {
            return self.operand(operand, ty);
        };
        self.temps[temp].is_used = true;
        self.fetch(temp, operand.span, ty, from)
    }

    /// They are sorted, and none comes twice.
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
        for (
            index,
            &Phi {
                block: to,
                ty,
                span,
            },
        ) in phis.list.iter().enumerate()
        {
            let all = &mut phis.predecessors;
            let own = all.partition_point(|it| it.to < to)..all.partition_point(|it| it.to <= to);
            let predecessors = &mut all[own];
            let mut is_whole = !self.flow.is_damaged;
            while let Some(arm) = arms.next_if(|it| it.phi == index) {
                let Some(from) = self.find(arm.from) else {
                    is_whole = false;
                    continue;
                };
                phis.arguments.push(Argument {
                    from,
                    to,
                    operand: arm.operand,
                    ty,
                });
                let fault = match predecessors.binary_search_by_key(&from, |it| it.from) {
                    Ok(at) if predecessors[at].named_by.replace(index) != Some(index) => continue,
                    Ok(_) => Fault::NamedTwice(arm.from.1),
                    Err(_) => Fault::NoEdge(arm.from.1, self.flow.spans[to]),
                };
                if std::mem::take(&mut is_whole) {
                    self.fault(fault);
                }
            }
            if is_whole
                && let Some(missed) = predecessors.iter().find(|it| it.named_by != Some(index))
            {
                let spans = &self.flow.spans;
                self.fault(Fault::NoArm(span, spans[missed.from], spans[to]));
            }
        }
    }
}
