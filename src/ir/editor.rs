//! The editor: the only ways to change a function's blocks, edges and lists.
//!
//! Every change to the graph drops the function's cached analyses, so one that a pass asks for is
//! never stale. One that a pass already holds goes on describing the graph as it was.
//!
//! An edge is named by its *position* in the function's pool of edges. A block's *exit* is its
//! terminator.

use super::analysis::Analyses;
use super::{Block, BlockData, Edge, Exit, Function, Inst, Loc, Share, Ty, Value};
use crate::base::List;

/// These methods change the graph.
impl Function {
    /// Drops the cached analyses, if there are any.
    #[inline]
    fn reshape(&mut self) {
        if !self.analyses.is_empty() {
            self.forget_analyses();
        }
    }

    fn forget_analyses(&mut self) {
        self.analyses = Analyses::default();
    }

    /// Adds a block with parameters of these types. It traps until it is given an exit.
    #[inline]
    pub fn add_block(&mut self, params: &[Ty]) -> Block {
        self.reshape();
        let block = self.blocks.push(BlockData {
            loc: self.loc,
            ..BlockData::EMPTY
        });
        params.iter().for_each(|&ty| _ = self.add_param(block, ty));
        block
    }

    /// Replaces a block's terminator and its edges.
    #[inline(always)]
    pub fn set_exit(&mut self, block: Block, exit: Exit, edges: &[Edge]) {
        self.reshape();
        self.blocks[block].exit = exit;
        self.blocks[block].edges = self.edges.replace(self.blocks[block].edges, edges);
    }

    /// Gives a new block its body and its exit at once. The exit gets the current source position.
    #[inline(always)]
    pub fn fill_block(
        &mut self,
        block: Block,
        body: &[Value],
        exit: Exit,
        edges: impl Iterator<Item = Edge>,
    ) {
        self.reshape();
        let data = &mut self.blocks[block];
        if !body.is_empty() {
            data.body = self.lists.add(body);
        }
        data.edges = self.edges.collect(edges);
        data.exit = exit;
        data.loc = self.loc;
    }

    /// Changes the target of every edge, in the order of their positions.
    #[inline]
    pub fn redirect_all(&mut self, mut redirect: impl FnMut(usize, Block) -> Block) {
        self.reshape();
        let all = List::spanning(0..self.edges.len());
        for (position, edge) in self.edges[all].iter_mut().enumerate() {
            edge.target = redirect(position, edge.target);
        }
    }

    pub fn set_jump(&mut self, block: Block, target: Block, args: List) {
        self.set_exit(block, Exit::Jump, &[Edge::new(target, args)]);
    }

    /// Replaces a block's terminator with a jump along its edge at this position.
    pub fn decide(&mut self, block: Block, edge: usize) {
        self.set_exit(block, Exit::Jump, &[self.edges[edge]]);
    }

    /// Gives an edge the target and the arguments of another. It keeps its share.
    pub fn set_edge(&mut self, position: usize, edge: Edge) {
        self.reshape();
        let share = self.edges[position].share;
        self.edges[position] = Edge { share, ..edge };
    }

    /// Changes the target of an edge, which keeps its arguments.
    pub fn redirect(&mut self, position: usize, target: Block) {
        self.reshape();
        self.edges[position].target = target;
    }

    /// Gives `to` the exit of `from`, which then traps.
    pub fn move_exit(&mut self, from: Block, to: Block) {
        self.reshape();
        let old = self.blocks[from];
        self.blocks[from].exit = Exit::Trap;
        self.blocks[from].edges = List::EMPTY;
        let new = &mut self.blocks[to];
        new.exit = old.exit;
        new.edges = old.edges;
        new.loc = old.loc;
        new.trap_code = old.trap_code;
    }

    /// Moves the body from `index` on, and the exit, to a new block, which it returns. The old
    /// block traps until it is given an exit.
    pub fn split_block(&mut self, block: Block, index: usize) -> Block {
        let rest = self.add_block(&[]);
        (self.blocks[block].body, self.blocks[rest].body) = self.blocks[block].body.split_at(index);
        self.move_exit(block, rest);
        rest
    }

    /// Puts an empty block on the edge at this position.
    pub fn split_edge(&mut self, position: usize) {
        let middle = self.add_block(&[]);
        let edge = self.edge(position);
        self.set_exit(middle, Exit::Jump, &[edge]);
        let direct = self.edge_to(middle, &[]);
        self.set_edge(position, direct);
    }

    /// Empties a block that is unreachable, or soon will be.
    pub fn clear_block(&mut self, block: Block) {
        if self.analyses.has_reached(block) {
            self.forget_analyses();
        }
        self.blocks[block] = BlockData::EMPTY;
    }

    pub fn clear_unreachable_blocks(&mut self) {
        let cfg = &*self.cfg();
        if cfg.order.len() < self.blocks.len() {
            for block in self.blocks().filter(|&it| !cfg.is_reachable(it)) {
                self.blocks[block] = BlockData::EMPTY;
            }
        }
    }
}

/// These methods leave the graph as it is.
impl Function {
    /// Adds a list to the pool.
    #[inline]
    pub fn list(&mut self, values: &[Value]) -> List {
        self.lists.add(values)
    }

    /// Returns an edge that no block has yet.
    pub fn edge_to(&mut self, target: Block, args: &[Value]) -> Edge {
        Edge::new(target, self.list(args))
    }

    /// Returns the same edge with a list of its own, since no two edges may share one.
    #[inline]
    pub fn copy_edge(&mut self, edge: Edge) -> Edge {
        if edge.args.is_empty() {
            return edge;
        }
        Edge {
            args: self.lists.duplicate(edge.args),
            ..edge
        }
    }

    /// Returns an edge to `target` that passes on the parameters of `from`.
    pub fn forwarding_edge(&mut self, from: Block, target: Block) -> Edge {
        self.copy_edge(Edge::new(target, self[from].params))
    }

    #[inline(always)]
    pub fn set_body(&mut self, block: Block, body: &[Value]) {
        self.blocks[block].body = self.lists.replace(self.blocks[block].body, body);
        self.blocks[block].is_simplified = false;
    }

    #[inline]
    pub fn append(&mut self, block: Block, value: Value) {
        self.blocks[block].body = self.lists.append(self.blocks[block].body, value);
        self.blocks[block].is_simplified = false;
    }

    /// Removes the instructions that `keep` rejects. `keep` may change the function, but not this
    /// body.
    #[inline]
    pub fn retain_body(
        &mut self,
        block: Block,
        mut keep: impl FnMut(&mut Function, Value) -> bool,
    ) {
        let positions = self[block].body.positions();
        let mut end = positions.start;
        for at in positions.clone() {
            let value = self.lists[at];
            self.lists[end] = value;
            end += usize::from(keep(self, value));
        }
        self.blocks[block].body = List::spanning(positions.start..end);
    }

    pub fn set_exit_loc(&mut self, block: Block, loc: Option<Loc>) {
        self.blocks[block].loc = loc;
    }

    pub fn set_trap_code(&mut self, block: Block, code: u16) {
        self.blocks[block].trap_code = code;
    }

    /// Says whether `simplify` may skip the block. Whoever changes an operand in it must say that
    /// it may not.
    #[inline]
    pub fn set_simplified(&mut self, block: Block, is_simplified: bool) {
        self.blocks[block].is_simplified = is_simplified;
    }

    /// Gives the edges of a block shares in proportion to these weights.
    pub fn set_shares(&mut self, block: Block, weights: impl IntoIterator<Item = f32>) {
        self.analyses.forget_frequencies();
        for (edge, weight) in self.edges[self.blocks[block].edges].iter_mut().zip(weights) {
            edge.share = Some(Share::new(weight));
        }
    }

    pub fn mark_cold(&mut self, block: Block) {
        self.blocks[block].is_cold = true;
    }

    /// Marks a loop as the vectoriser's, or as running only the iterations that one leaves over.
    pub fn mark_vectorised(&mut self, header: Block) {
        self.blocks[header].is_vectorised = true;
    }

    pub fn set_args(&mut self, edge: usize, args: &[Value]) {
        self.edges[edge].args = self.list(args);
    }

    /// Replaces the values that a block returns.
    pub fn set_results(&mut self, block: Block, values: &[Value]) {
        debug_assert!(matches!(self[block].exit, Exit::Return(_)));
        self.blocks[block].exit = Exit::Return(self.list(values));
    }

    /// Adds a parameter to a block. The caller must give each edge to the block one more argument.
    #[inline]
    pub fn add_param(&mut self, block: Block, ty: Ty) -> Value {
        let param = self.add(Inst::Param, ty);
        self.blocks[block].params = self.lists.append(self.blocks[block].params, param);
        param
    }

    pub fn set_params(&mut self, block: Block, params: &[Value]) {
        self.blocks[block].params = self.list(params);
    }

    /// Drops the parameters of `block` that are not `kept`, and their arguments on the edges at
    /// these positions.
    pub fn retain_params(
        &mut self,
        block: Block,
        edges: impl Iterator<Item = usize>,
        kept: &[bool],
    ) {
        self.blocks[block].params = self
            .lists
            .retain(self.blocks[block].params, |at, _| kept[at]);
        for edge in edges {
            self.edges[edge].args = self.lists.retain(self.edges[edge].args, |at, _| kept[at]);
        }
    }

    #[inline]
    pub fn add_arg(&mut self, edge: usize, value: Value) {
        self.edges[edge].args = self.lists.append(self.edges[edge].args, value);
    }

    #[inline]
    pub fn set_arg(&mut self, edge: usize, index: usize, value: Value) {
        self.lists[self.edges[edge].args][index] = value;
    }

    /// Replaces the value at one of a list's positions.
    pub fn set_at(&mut self, position: usize, value: Value) {
        self.lists[position] = value;
    }

    #[inline]
    fn map_list(&mut self, list: List, map: &mut impl FnMut(&mut Function, Value) -> Value) {
        for at in list.positions() {
            self.lists[at] = map(self, self.lists[at]);
        }
    }

    /// Replaces the operands of an instruction.
    #[inline]
    pub fn map_operands(
        &mut self,
        value: Value,
        mut map: impl FnMut(&mut Function, Value) -> Value,
    ) {
        match self[value] {
            Inst::Call(_, list) => self.map_list(list, &mut map),
            mut inst => {
                inst.for_each_inline_operand(|operand| *operand = map(self, *operand));
                self[value] = inst;
            }
        }
    }

    /// Replaces what a block's exit tests or returns.
    #[inline]
    pub fn map_exit_operands(
        &mut self,
        block: Block,
        mut map: impl FnMut(&mut Function, Value) -> Value,
    ) {
        match self[block].exit {
            Exit::Branch(condition) => self.blocks[block].exit = Exit::Branch(map(self, condition)),
            Exit::Switch(index, table) => {
                self.blocks[block].exit = Exit::Switch(map(self, index), table)
            }
            Exit::Return(values) | Exit::TailCall(_, values) => self.map_list(values, &mut map),
            Exit::Jump | Exit::Trap => {}
        }
    }

    /// Replaces what a block's exit tests or returns, and also the arguments on its edges.
    pub fn map_exit_uses(
        &mut self,
        block: Block,
        mut map: impl FnMut(&mut Function, Value) -> Value,
    ) {
        self.map_exit_operands(block, &mut map);
        for edge in self[block].edges.positions() {
            self.map_list(self.edges[edge].args, &mut map);
        }
    }
}
