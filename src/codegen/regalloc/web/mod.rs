//! The allocator's second stage: coalesces virtual registers into webs.
//!
//! It needs the live ranges, and takes over their storage. It leaves each register in one *web*: a
//! set of registers, its *members*, whose live ranges do not overlap. A web has one home and one
//! spill slot, so a move from one member to another costs nothing.
//!
//! The candidates are the two values of each root at a call, then each block parameter with its
//! arguments, the most frequent edge first, and then each tied definition with its instruction's
//! uses. Coalescing is aggressive: it ignores register pressure, because the walk can split a web
//! again.

mod roots;
mod second_return;

use std::ops::{Index, IndexMut};

use super::live::{Liveness, Point, Span};
use super::{Location, Spill};
use crate::base::{Id, IdVec, List, Pool};
use crate::codegen::mach::{Constraint, Function, Role, VReg};
use crate::machine::{Class, PReg, RegSet, Size};
use second_return::SecondReturns;
pub(super) use second_return::Shelter;

/// A web is identified by one of its members, the leader.
pub(super) type Web = VReg;

/// What the stages know about one web. Only a leader's entry is meaningful.
#[derive(Clone, Copy)]
pub(super) struct WebInfo {
    pub class: Class,
    pub size: Size,
    pub is_constant: bool,
    /// Whether the web is a constant, or stays within one block.
    pub is_local: bool,
    /// The live range.
    pub spans: List,
    /// The span that [`Webs::advance`] has reached. It is empty until the first call.
    current: Span,
    /// The spans after `current`.
    ahead: List,
    /// The register that the current plan gives the web.
    pub home: Option<PReg>,
    /// The register that holds the web at the walk's current position.
    pub reg: Option<PReg>,
    /// How often the code under the current plan reads or writes the web.
    pub weight: f32,
    /// The registers that the web's operands are fixed to, which make good homes.
    pub hints: RegSet,
    /// A web that could not be coalesced with this one. Sharing its register would save a move.
    pub partner: Option<Web>,
    /// An accumulator for any stage that sums over webs. The stage must leave it zero.
    pub tally: f32,
    /// Whether the edge being resolved gives the web a new value, as a block parameter.
    pub is_rebound: bool,
    /// Whether the web has more than one member.
    is_joined: bool,
    /// Whether some member is spilled to a private slot, and not to the web's.
    has_private_slots: bool,
}

/// The webs of a function. Indexing by a [`Web`] gives its [`WebInfo`].
#[derive(Default)]
pub(super) struct Webs {
    /// The union-find forest. After [`Webs::build`], each register points straight at its leader.
    leaders: IdVec<VReg, Web>,
    /// The registers that are not leaders.
    followers: Vec<VReg>,
    infos: IdVec<Web, WebInfo>,
    spans: Pool<Span>,
    /// How many more spans coalescing may examine. The limit keeps its time linear.
    budget: usize,
    /// The candidates from edges: the edge's frequency, a parameter and its argument.
    edge_pairs: Vec<(f32, VReg, VReg)>,
    /// The result of [`interleave`].
    joined: Vec<Span>,
    pub second_returns: SecondReturns,
}

impl Webs {
    /// Forms the webs of `func`.
    pub fn build(&mut self, func: &Function, liveness: &mut Liveness) {
        std::mem::swap(&mut self.spans, &mut liveness.spans);
        self.leaders.clear();
        self.leaders.extend(func.vregs.ids());
        self.infos.clear();
        self.infos
            .extend(func.vregs.entries().map(|(vreg, info)| WebInfo {
                class: info.class,
                size: info.size,
                is_constant: info.constant.is_some(),
                is_local: liveness.is_local(vreg),
                spans: liveness.of[vreg],
                current: Span::default(),
                ahead: liveness.of[vreg],
                home: None,
                reg: None,
                weight: 0.0,
                hints: RegSet::EMPTY,
                partner: None,
                tally: 0.0,
                is_rebound: false,
                is_joined: false,
                has_private_slots: false,
            }));
        self.second_returns.reset(func);
        if func.has_roots {
            self.pair_roots(func);
        }
        self.budget = 64 * func.insts.len();
        self.join_along_edges(func);
        self.join_tied(func, &liveness.tied);
        while let Some(vreg) = self.followers.pop() {
            self.leaders[vreg] = self.find(vreg);
        }
        self.settle_private_slots(func);
    }

    /// Coalesces block parameters with their arguments, the most frequent edge first.
    fn join_along_edges(&mut self, func: &Function) {
        let mut pairs = std::mem::take(&mut self.edge_pairs);
        for edge in func.edges_with_args() {
            for (param, arg) in func.bindings(edge) {
                // An unused parameter is live nowhere, so joining it would prove nothing.
                if let Some(arg) = arg
                    && !self[param].spans.is_empty()
                {
                    pairs.push((edge.frequency, param, arg));
                }
            }
        }
        pairs.sort_by_key(|it| std::cmp::Reverse(it.0.to_bits()));
        for (_, param, arg) in pairs.drain(..) {
            self.join(param, arg);
        }
        self.edge_pairs = pairs;
    }

    /// Coalesces each tied definition with the first use of its instruction that allows it.
    fn join_tied(&mut self, func: &Function, tied: &[u32]) {
        for &inst in tied {
            let operands = func.operands(inst as usize);
            if let Some(def) = operands.iter().find(|it| it.place == Constraint::Tied) {
                let mut sources = operands.iter().filter(|operand| operand.role == Role::Use);
                sources.any(|source| self.join(def.vreg, source.vreg));
            }
        }
    }

    /// Returns the current leader of `vreg`, halving the path to it.
    fn find(&mut self, mut vreg: VReg) -> Web {
        while self.leaders[vreg] != vreg {
            self.leaders[vreg] = self.leaders[self.leaders[vreg]];
            vreg = self.leaders[vreg];
        }
        vreg
    }

    /// Coalesces the webs of `a` and `b` if it can. Returns whether they are now one web.
    fn join(&mut self, a: VReg, b: VReg) -> bool {
        let a = self.find(a);
        let b = self.find(b);
        let first = &self.infos[a];
        let second = &self.infos[b];
        if a == b || second.is_constant || first.class != second.class || first.size != second.size
        {
            return a == b;
        }
        let cost = first.spans.len() + second.spans.len();
        let is_first_larger = first.spans.len() >= second.spans.len();
        self.budget = self.budget.saturating_sub(cost);
        if (self.budget == 0 && cost > 8)
            || !interleave(
                &self.spans[first.spans],
                &self.spans[second.spans],
                &mut self.joined,
            )
        {
            self[a].partner.get_or_insert(b);
            self[b].partner.get_or_insert(a);
            return false;
        }
        self.note_join(a);
        self.note_join(b);
        let (leader, other) = if is_first_larger { (a, b) } else { (b, a) };
        let WebInfo {
            partner, is_local, ..
        } = self[other];
        let info = &mut self.infos[leader];
        info.spans = self.spans.replace(info.spans, &self.joined);
        info.ahead = info.spans;
        info.partner = info.partner.or(partner);
        info.is_local &= is_local;
        self.leaders[other] = leader;
        self.followers.push(other);
        true
    }

    /// Returns the number of spill slots before sharing: one for each register, and then the
    /// private ones.
    pub fn slot_count(&self) -> usize {
        self.infos.len() + self.second_returns.sizes.len()
    }

    /// Returns the size of the values that a slot holds.
    pub fn slot_size(&self, slot: Spill) -> Size {
        match self.infos.get(slot.index()) {
            Some(info) => info.size,
            None => self.second_returns.sizes[slot.index() - self.infos.len()],
        }
    }

    /// Returns the first and last points at which a slot must hold its value. A slot that a second
    /// return may read must hold it for the whole function.
    pub fn slot_life(&self, slot: Spill) -> (Point, Point) {
        let web = Web::new(slot.index());
        if slot.index() >= self.infos.len() || self.needs_private_slot(web) {
            return (0, Point::MAX);
        }
        let spans = self.spans(web);
        let start = spans.first().map_or(0, |span| span.start);
        (start, spans.last().map_or(0, |span| span.end))
    }

    /// Returns the web that `vreg` is a member of.
    #[inline]
    pub fn of(&self, vreg: VReg) -> Web {
        self.leaders[vreg]
    }

    /// Returns a web's live range.
    #[inline]
    pub fn spans(&self, web: Web) -> &[Span] {
        &self.spans[self[web].spans]
    }

    /// Returns the spans of a web's live range that overlap `scope`.
    #[inline(always)]
    pub fn spans_in(&self, web: Web, scope: Span) -> &[Span] {
        let spans = self.spans(web);
        match spans {
            [only] if only.start < scope.end && only.end > scope.start => spans,
            [first, .., last] if first.start >= scope.start && last.end <= scope.end => spans,
            _ => {
                let rest = &spans[spans.partition_point(|span| span.end <= scope.start)..];
                &rest[..rest.partition_point(|span| span.start < scope.end)]
            }
        }
    }

    pub fn is_live(&self, web: Web, point: Point) -> bool {
        let spans = self.spans(web);
        let next = spans.get(spans.partition_point(|span| span.end <= point));
        next.is_some_and(|span| span.start <= point)
    }

    /// Returns the same as [`Webs::is_live`], but faster. The points given for one web must never
    /// decrease.
    #[inline]
    pub fn advance(&mut self, web: Web, point: Point) -> bool {
        let info = &mut self.infos[web];
        while info.current.end <= point {
            if info.ahead.is_empty() {
                return false;
            }
            info.current = self.spans[info.ahead.positions().start];
            info.ahead = info.ahead.split_at(1).1;
        }
        info.current.start <= point
    }

    /// Returns the spill slot of `web` at `point`. No two webs share one until the last stage.
    #[inline]
    pub fn spill(&self, web: Web, point: Point) -> Location {
        if self[web].has_private_slots
            && let Some(slot) = self.second_returns.private_slot(web, point)
        {
            return Location::Spill(slot);
        }
        Location::Spill(Spill::new(web.index()))
    }
}

/// Merges two live ranges into `joined`, making one span of any two that meet. Returns false if the
/// ranges overlap.
#[inline]
fn interleave(mut a: &[Span], mut b: &[Span], joined: &mut Vec<Span>) -> bool {
    let append = |joined: &mut Vec<Span>, span: Span| match joined.last_mut() {
        Some(last) if last.end >= span.start => last.end = last.end.max(span.end),
        _ => joined.push(span),
    };
    joined.clear();
    while let ([x, after_x @ ..], [y, after_y @ ..]) = (a, b) {
        if x.end > y.start && y.end > x.start {
            return false;
        } else if x.start < y.start {
            append(joined, *x);
            a = after_x;
        } else {
            append(joined, *y);
            b = after_y;
        }
    }
    // Only the first of the remaining spans can meet one from the other range.
    if let [first, others @ ..] = if a.is_empty() { b } else { a } {
        append(joined, *first);
        joined.extend_from_slice(others);
    }
    true
}

impl Index<Web> for Webs {
    type Output = WebInfo;

    #[inline]
    fn index(&self, web: Web) -> &WebInfo {
        &self.infos[web]
    }
}

impl IndexMut<Web> for Webs {
    #[inline]
    fn index_mut(&mut self, web: Web) -> &mut WebInfo {
        &mut self.infos[web]
    }
}
