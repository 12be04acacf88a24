//! Coalescing: virtual registers that are best in one place, and never live at once, form a web.
//!
//! A web has one home and one spill slot, so passing it to itself along an edge costs nothing.
//!
//! The exception is a member that lives across a call that may return twice. It still shares the
//! home, which `longjmp` restores, but it has a slot that nothing else ever writes. It either lives
//! there, which costs copies on edges, or is only *sheltered* there during such calls.

use std::ops::{Index, IndexMut};

use super::live::{Liveness, Point, Span, extend, reading};
use super::{Location, Spill};
use crate::base::{Id, IdVec, List, Pool};
use crate::codegen::mach::{Constraint, Function, Role, VReg};
use crate::machine::{Class, PReg, RegSet, Size};

/// A web is named by one of its members.
pub(super) type Web = VReg;

#[derive(Clone, Copy)]
pub(super) struct WebInfo {
    pub class: Class,
    pub size: Size,
    pub is_constant: bool,
    /// It is a constant, or it stays within one block.
    pub is_brief: bool,
    pub spans: List,
    /// The spans that the walk has not left behind.
    ahead: List,
    /// The register that the current plan gives it.
    pub home: Option<PReg>,
    /// The register that the walk has it in.
    pub reg: Option<PReg>,
    /// How often the code under the current plan touches it.
    pub weight: f32,
    /// Registers that its operands are fixed to.
    pub wishes: RegSet,
    /// A web that a move connects it to.
    pub partner: Option<Web>,
    /// Scratch for whoever is summing over webs, and zero in between.
    pub tally: f32,
    /// On the edge being reconciled, it is a parameter that takes its value from another web.
    pub is_rebound: bool,
    is_joined: bool,
    has_kept_members: bool,
}

/// Part of the life of a member that has a slot of its own.
#[derive(Clone, Copy)]
struct Kept {
    web: Web,
    span: Span,
    slot: Spill,
}

/// A slot that holds a web during one call.
#[derive(Clone, Copy)]
pub(super) struct Shelter {
    pub call: Point,
    pub web: Web,
    pub slot: Spill,
}

/// What the copies to a shelter and back cost by their size alone, in runs for each call.
const SHELTER_SIZE: f64 = 0.002;

#[derive(Default)]
pub(super) struct Webs {
    leaders: IdVec<VReg, Web>,
    /// Those that are not their own leaders.
    followers: Vec<VReg>,
    infos: IdVec<Web, WebInfo>,
    spans: Pool<Span>,
    /// How many more spans joins may look at. It keeps coalescing linear.
    budget: usize,
    edge_pairs: Vec<(f32, VReg, VReg)>,
    joined: Vec<Span>,
    /// Where the calls that may return twice are.
    resumptions: Vec<Point>,
    /// For each of those, and for the end, what sheltering a web at all before it would cost.
    shelter_costs: Vec<f64>,
    /// Sorted, once the webs are whole.
    kept: Vec<Kept>,
    /// The last call's come first.
    pub shelters: Vec<Shelter>,
    slot_count: usize,
}

impl Webs {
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
                is_brief: liveness.is_brief(vreg),
                spans: liveness.of[vreg],
                ahead: liveness.of[vreg],
                home: None,
                reg: None,
                weight: 0.0,
                wishes: RegSet::EMPTY,
                partner: None,
                tally: 0.0,
                is_rebound: false,
                is_joined: false,
                has_kept_members: false,
            }));
        self.resumptions.clear();
        self.shelter_costs.clear();
        let mut cost = 0.0;
        for block in func.blocks.iter() {
            for at in block
                .insts
                .positions()
                .filter(|&at| func.insts[at].may_return_twice)
            {
                self.resumptions.push(reading(at));
                self.shelter_costs.push(cost);
                cost += 2.0 * f64::from(block.frequency) + SHELTER_SIZE;
            }
        }
        self.shelter_costs.push(cost);
        self.shelters.clear();
        self.kept.clear();
        self.slot_count = func.vregs.len();
        self.budget = 64 * func.insts.len();
        self.join_along_edges(func);
        self.join_tied(func);
        while let Some(vreg) = self.followers.pop() {
            self.leaders[vreg] = self.find(vreg);
        }
        for kept in &mut self.kept {
            kept.web = self.leaders[kept.web];
            self.infos[kept.web].has_kept_members = true;
        }
        self.kept.sort_unstable_by_key(|it| (it.web, it.span.start));
        if !self.kept.is_empty() {
            self.choose_shelters(func);
        }
    }

    /// The calls that may return twice which a span goes on past.
    fn crossed(&self, span: Span) -> std::ops::Range<usize> {
        let first = self.resumptions.partition_point(|&it| it < span.start);
        first..first + self.resumptions[first..].partition_point(|&it| it + 1 < span.end)
    }

    /// Shelters the webs for which that takes fewer copies.
    fn choose_shelters(&mut self, func: &Function) {
        for edge in func.blocks.ids().flat_map(|block| func.edges(block)) {
            let (end, start) = (
                Span::of_block(func, edge.from).end - 1,
                Span::of_block(func, edge.to).start,
            );
            for (param, arg) in func.bindings(edge) {
                let web = self.of(param);
                if arg.is_some_and(|it| self.of(it) == web)
                    && self.spill(web, end) != self.spill(web, start)
                {
                    self[web].tally += edge.frequency + SHELTER_SIZE as f32 / 2.0;
                }
            }
        }
        let kept = std::mem::take(&mut self.kept);
        for of_web in kept.chunk_by(|a, b| a.web == b.web) {
            let web = of_web[0].web;
            let calls = of_web.iter().map(|it| self.crossed(it.span));
            let cost: f64 = calls
                .map(|it| self.shelter_costs[it.end] - self.shelter_costs[it.start])
                .sum();
            if cost < f64::from(std::mem::take(&mut self[web].tally))
                && self.shelters.len() < func.insts.len()
            {
                self[web].has_kept_members = false;
                for &Kept { span, slot, .. } in of_web {
                    let calls = &self.resumptions[self.crossed(span)];
                    self.shelters
                        .extend(calls.iter().map(|&call| Shelter { call, web, slot }));
                }
            }
        }
        self.kept = kept;
        self.shelters.sort_by_key(|it| std::cmp::Reverse(it.call));
    }

    fn join_along_edges(&mut self, func: &Function) {
        let mut pairs = std::mem::take(&mut self.edge_pairs);
        for edge in func.blocks.ids().flat_map(|block| func.edges(block)) {
            // An unused parameter is live nowhere, so joining it would prove nothing.
            let used = func
                .bindings(edge)
                .filter(|&(param, _)| !self[param].spans.is_empty());
            pairs.extend(used.filter_map(|(param, arg)| Some((edge.frequency, param, arg?))));
        }
        pairs.sort_by_key(|it| std::cmp::Reverse(it.0.to_bits()));
        for (_, param, arg) in pairs.drain(..) {
            self.join(param, arg);
        }
        self.edge_pairs = pairs;
    }

    fn join_tied(&mut self, func: &Function) {
        for inst in 0..func.insts.len() {
            let operands = func.operands(inst);
            if let Some(def) = operands
                .iter()
                .find(|operand| operand.place == Constraint::Tied)
            {
                let mut sources = operands.iter().filter(|operand| operand.role == Role::Use);
                sources.any(|source| self.join(def.vreg, source.vreg));
            }
        }
    }

    fn find(&mut self, mut vreg: VReg) -> Web {
        while self.leaders[vreg] != vreg {
            self.leaders[vreg] = self.leaders[self.leaders[vreg]];
            vreg = self.leaders[vreg];
        }
        vreg
    }

    /// Tells whether the two are now one web.
    fn join(&mut self, a: VReg, b: VReg) -> bool {
        let (a, b) = (self.find(a), self.find(b));
        if a == b
            || self[b].is_constant
            || (self[a].class, self[a].size) != (self[b].class, self[b].size)
        {
            return a == b;
        }
        let cost = self[a].spans.len() + self[b].spans.len();
        self.budget = self.budget.saturating_sub(cost);
        if (self.budget == 0 && cost > 8) || !self.interleave(a, b) {
            self[a].partner.get_or_insert(b);
            self[b].partner.get_or_insert(a);
            return false;
        }
        [a, b].into_iter().for_each(|web| self.keep_slot_apart(web));
        let (leader, other) = if self[a].spans.len() >= self[b].spans.len() {
            (a, b)
        } else {
            (b, a)
        };
        let spans = self.spans.replace(self[leader].spans, &self.joined);
        let partner = self[leader].partner.or(self[other].partner);
        self[leader] = WebInfo {
            spans,
            ahead: spans,
            partner,
            is_brief: self[a].is_brief && self[b].is_brief,
            ..self[leader]
        };
        self.leaders[other] = leader;
        self.followers.push(other);
        true
    }

    /// Called as `web` joins another.
    fn keep_slot_apart(&mut self, web: Web) {
        if self.outlives_resumption(web) {
            let slot = Spill::new(self.slot_count);
            self.slot_count += 1;
            let spans = self.spans[self.infos[web].spans].iter();
            self.kept
                .extend(spans.map(|&span| Kept { web, span, slot }));
        }
        self[web].is_joined = true;
    }

    /// Whether `web` is one register, and lives across a call that may return twice.
    fn outlives_resumption(&self, web: Web) -> bool {
        let crosses = |span: &Span| !self.crossed(*span).is_empty();
        !self.resumptions.is_empty() && !self[web].is_joined && self.spans(web).iter().any(crosses)
    }

    /// Merges the spans of two webs into `joined`, unless they overlap.
    fn interleave(&mut self, a: Web, b: Web) -> bool {
        let (mut a, mut b) = (
            &self.spans[self.infos[a].spans],
            &self.spans[self.infos[b].spans],
        );
        self.joined.clear();
        while let (Some(x), Some(y)) = (a.first(), b.first()) {
            if x.end > y.start && y.end > x.start {
                return false;
            }
            let earlier = if x.start < y.start { &mut a } else { &mut b };
            extend(&mut self.joined, earlier[0]);
            *earlier = &earlier[1..];
        }
        a.iter()
            .chain(b)
            .for_each(|&span| extend(&mut self.joined, span));
        true
    }

    pub fn slot_count(&self) -> usize {
        self.slot_count
    }

    pub fn slot_size(&self, slot: Spill) -> Size {
        self.infos
            .get(slot.index())
            .map_or(Size::Scalar, |it| it.size)
    }

    /// From the first to the last point at which a slot holds its value, unless that is for ever.
    pub fn slot_life(&self, slot: Spill) -> Option<Span> {
        let web = Web::new(slot.index());
        let is_plain = slot.index() < self.infos.len() && !self.outlives_resumption(web);
        is_plain.then(|| Span {
            start: self.spans(web).first().map_or(0, |it| it.start),
            end: self.spans(web).last().map_or(0, |it| it.end),
        })
    }

    #[inline]
    pub fn of(&self, vreg: VReg) -> Web {
        self.leaders[vreg]
    }

    #[inline]
    pub fn spans(&self, web: Web) -> &[Span] {
        &self.spans[self[web].spans]
    }

    /// Its spans that meet `scope`.
    #[inline]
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
        spans
            .get(spans.partition_point(|span| span.end <= point))
            .is_some_and(|span| span.start <= point)
    }

    /// Like [`Webs::is_live`] and faster, for points that never decrease.
    #[inline]
    pub fn advance(&mut self, web: Web, point: Point) -> bool {
        let ahead = &mut self.infos[web].ahead;
        while !ahead.is_empty() {
            let span = self.spans[ahead.positions().start];
            if span.end > point {
                return span.start <= point;
            }
            *ahead = ahead.split_at(1).1;
        }
        false
    }

    /// The slot that `web` has at `point`. Each is distinct until the slots are shared out.
    #[inline]
    pub fn spill(&self, web: Web, point: Point) -> Location {
        if self[web].has_kept_members {
            let at = (self.kept).partition_point(|it| (it.web, it.span.end) <= (web, point));
            if let Some(kept) = self.kept.get(at)
                && kept.web == web
                && kept.span.start <= point
            {
                return Location::Spill(kept.slot);
            }
        }
        Location::Spill(Spill::new(web.index()))
    }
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
