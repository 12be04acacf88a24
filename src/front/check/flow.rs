//! Checks a function's labels, jumps and phis, and finds what each edge carries.

use super::Reader;
use crate::base::{Id, IdVec};
use crate::front::syntax::{FunctionDef, Jump, Label, Named, Operand, Phi, Problem};
use crate::ir::{Block, Ty};

/// A phi's operand, seen from the block that supplies it.
#[derive(Clone, Copy)]
pub(super) struct Argument {
    pub from: Block,
    pub to: Block,
    pub operand: Operand,
    pub ty: Ty,
}

#[derive(Clone, Copy, Default)]
struct Node {
    targets: [Option<Block>; 2],
    predecessors: usize,
    /// The index of the last phi that named this block.
    named_by: Option<usize>,
}

#[derive(Default)]
pub(super) struct Flow {
    blocks: IdVec<Label, Option<Block>>,
    nodes: IdVec<Block, Node>,
    /// Sorted by `from`, and then in the order of the phis.
    pub arguments: Vec<Argument>,
}

/// Splits off the arguments that `block` supplies, when blocks are visited in order.
#[inline]
pub(super) fn take_arguments<'a>(rest: &mut &'a [Argument], block: Block) -> &'a [Argument] {
    let count = rest.iter().take_while(|it| it.from == block).count();
    rest.split_off(..count).unwrap_or_default()
}

impl Flow {
    /// Where a block's jump leads. After an error, one may be missing.
    #[inline]
    pub fn targets(&self, block: Block) -> [Option<Block>; 2] {
        self.nodes[block].targets
    }

    pub fn analyse(&mut self, reader: &mut Reader, def: &FunctionDef) {
        self.blocks.reset(def.labels.len(), None);
        self.nodes.reset(def.blocks.len(), Node::default());
        self.arguments.clear();
        let mut is_whole = !def.is_damaged;
        for (block, label) in self.nodes.ids().zip(def.blocks.iter().map(|it| it.label)) {
            let first = *self.blocks[label.id].get_or_insert(block);
            if first != block {
                is_whole = false;
                let first = reader.log.place(def.blocks[first.index()].label.span);
                let message = format!("{} is defined twice", label.span.quote(reader.text));
                let problem = Problem::new(label.span, message);
                (reader.log).error(|| problem.related(first, "first defined here"));
            }
        }
        for block in self.nodes.ids() {
            is_whole &= self.link(reader, def, block);
        }
        for (block, phis) in self.nodes.ids().zip(def.blocks.iter().map(|it| &it.phis)) {
            for index in phis.clone() {
                self.add_phi(reader, def, block, index, is_whole);
            }
        }
        self.arguments.sort_by_key(|argument| argument.from);
    }

    /// Records a block's edges, and says whether they are all known.
    fn link(&mut self, reader: &mut Reader, def: &FunctionDef, block: Block) -> bool {
        let syntax = &def.blocks[block.index()];
        let mut target = |label| self.target(reader, def, label);
        let (targets, count) = match syntax.jump {
            Jump::Always(label) => ([target(label), None], 1),
            Jump::IfNonZero(_, labels) => (labels.map(target), 2),
            Jump::FallThrough if block.index() + 1 < def.blocks.len() => {
                ([Some(Block::new(block.index() + 1)), None], 1)
            }
            Jump::FallThrough if !def.is_damaged => {
                let span = syntax.label.span;
                let message = format!("the last block, {}, has no jump", span.quote(reader.text));
                let problem = Problem::new(span, message);
                (reader.log).error(|| problem.help("end it with `ret`, `jmp`, `jnz` or `hlt`"));
                return true;
            }
            Jump::FallThrough | Jump::Return(_) | Jump::Halt => return true,
        };
        self.nodes[block].targets = targets;
        let distinct = if targets[0] == targets[1] { 1 } else { 2 };
        for &target in targets[..distinct].iter().flatten() {
            self.nodes[target].predecessors += 1;
        }
        targets[..count].iter().all(Option::is_some)
    }

    fn target(&self, reader: &mut Reader, def: &FunctionDef, label: Named<Label>) -> Option<Block> {
        let block = self.find(reader, def, label)?;
        if block.index() == 0 {
            let problem = Problem::new(label.span, "a jump cannot lead to the first block");
            (reader.log).error(|| problem.help("put an empty block before it"));
        }
        Some(block)
    }

    #[inline]
    fn find(&self, reader: &mut Reader, def: &FunctionDef, label: Named<Label>) -> Option<Block> {
        let (text, span) = (reader.text, label.span);
        if self.blocks[label.id].is_none() {
            reader.log.error(|| {
                let defined = def.blocks.iter().map(|it| &text[it.label.span.range()]);
                Problem::new(span, format!("undefined label {}", span.quote(text)))
                    .suggest(&text[span.range()], defined)
            });
        }
        self.blocks[label.id]
    }

    /// Unless the graph `is_whole`, a phi that does not match it may not be at fault.
    fn add_phi(
        &mut self,
        reader: &mut Reader,
        def: &FunctionDef,
        to: Block,
        index: usize,
        mut is_whole: bool,
    ) {
        let Phi { arms, ty, span, .. } = def.phis[index];
        let text = reader.text;
        let name = |block: Block| def.blocks[block.index()].label.span.quote(text);
        let leads_here = |node: &Node| node.targets.contains(&Some(to));
        for &(label, operand) in &def.arms[arms] {
            let Some(from) = self.find(reader, def, label) else {
                is_whole = false;
                continue;
            };
            let is_repeat = self.nodes[from].named_by.replace(index) == Some(index);
            if is_whole && (is_repeat || !leads_here(&self.nodes[from])) {
                is_whole = false;
                let message = if is_repeat {
                    format!("this phi names {} twice", name(from))
                } else {
                    format!("{} does not lead to {}", name(from), name(to))
                };
                reader.log.error(|| Problem::new(label.span, message));
            }
            self.arguments.push(Argument {
                from,
                to,
                operand,
                ty,
            });
        }
        if is_whole && arms.len() < self.nodes[to].predecessors {
            reader.log.error(|| {
                let is_missed = |node: &Node| leads_here(node) && node.named_by != Some(index);
                let missed = self.nodes.iter().position(is_missed).unwrap_or_default();
                let (from, to) = (name(Block::new(missed)), name(to));
                let message = format!("this phi has no value for {from}, which leads to {to}");
                Problem::new(span, message)
            });
        }
    }
}
