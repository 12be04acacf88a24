//! The graph of groups: which scalars go together in vectors, and how each vector is made.
//!
//! A node is a group of scalars that some pack needs as a vector. If it is itself a pack, one
//! vector operation takes the place of its scalars. Otherwise it is *gathered* from them.

use std::ops::Deref;

use super::index::{Index, Use};
use super::operation::Operation;
use crate::base::{HashMap, Id, IdVec, Reused, id, reused};
use crate::ir::{Block, Function, Lane, Value};

id! {
    NodeId
}

/// The scalars for the lanes of one vector: two of 64 bits, four of 32, or the low halves of eight.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Group {
    values: [Value; 8],
    count: usize,
}

impl FromIterator<Value> for Group {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Group {
        let mut group = Group {
            values: [Value::new(0); 8],
            count: 0,
        };
        for value in values {
            group.values[group.count] = value;
            group.count += 1;
        }
        group
    }
}

impl Deref for Group {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.values[..self.count]
    }
}

impl Group {
    /// Returns the lane that holds each of the scalars. Floats go in lanes of floats.
    pub fn lane(&self, func: &Function) -> Lane {
        match (self.count, self.iter().any(|&it| func.ty(it).is_float())) {
            (2, true) => Lane::Double,
            (2, false) => Lane::Long,
            (4, true) => Lane::Single,
            (4, false) => Lane::Word,
            _ => Lane::Half,
        }
    }

    pub fn is_splat(&self) -> bool {
        self.iter().all(|&it| it == self[0])
    }

    pub fn is_constant(&self, func: &Function) -> bool {
        self.iter().all(|&it| func.as_bits(it).is_some())
    }
}

/// A pack whose operands have no nodes yet.
pub(super) struct Draft {
    pub operation: Operation,
    pub operands: Vec<Group>,
    pub scalars: Vec<Value>,
    pub absorbed: Vec<Value>,
}

/// What makes a node a pack.
pub(super) struct Pack {
    pub operation: Operation,
    /// For parameters, there is an operand for each edge into their block.
    pub operands: Vec<NodeId>,
    /// The operands that it needs as scalars, such as an address.
    pub scalars: Vec<Value>,
    /// The other instructions that it replaces, whose results no lane holds.
    pub absorbed: Vec<Value>,
    /// What its vector instructions cost, less what the scalar ones did.
    pub excess: f32,
}

pub(super) struct Node {
    /// A sum has no lanes, so its group is empty.
    pub group: Group,
    pub pack: Option<Pack>,
    /// The nodes that have had this one as an operand.
    pub users: Vec<NodeId>,
}

impl Node {
    /// Returns the instructions that the node replaces, if it is a pack.
    pub fn members(&self) -> impl Iterator<Item = Value> {
        let absorbed = self.pack.iter().flat_map(|it| &it.absorbed);
        self.group.iter().chain(absorbed).copied()
    }

    pub fn operation(&self) -> Option<Operation> {
        self.pack.as_ref().map(|it| it.operation)
    }

    pub fn operands(&self) -> &[NodeId] {
        self.pack.as_ref().map_or(&[], |it| &it.operands)
    }
}

/// How a node that is no pack gets its vector.
pub(super) enum Gathering {
    Constant,
    /// All its scalars are lanes of one or two packs. This has those packs, and the index of each
    /// scalar among their lanes.
    Shuffle([NodeId; 2], Vec<u8>),
    Splat,
    Inserts,
}

pub(super) struct Graph<'a> {
    pub index: &'a Index,
    pub nodes: IdVec<NodeId, Node>,
    /// The node that each value has been made a member of. It may have been dissolved since.
    owners: Reused<IdVec<Value, Option<NodeId>>>,
    by_group: HashMap<Group, NodeId>,
}

impl<'a> Graph<'a> {
    pub fn new(index: &'a Index) -> Self {
        Graph {
            index,
            nodes: IdVec::default(),
            owners: reused!(IdVec<Value, Option<NodeId>>, index.sites.len(), None),
            by_group: HashMap::default(),
        }
    }

    /// Returns the node of a group, and whether it is new.
    pub fn node(&mut self, group: Group) -> (NodeId, bool) {
        if let Some(&known) = self.by_group.get(&group).filter(|_| !group.is_empty()) {
            return (known, false);
        }
        let node = self.nodes.push(Node {
            group,
            pack: None,
            users: Vec::new(),
        });
        self.by_group.insert(group, node);
        (node, true)
    }

    pub fn make_pack(&mut self, node: NodeId, pack: Pack) {
        for &operand in &pack.operands {
            self.nodes[operand].users.push(node);
        }
        self.nodes[node].pack = Some(pack);
        for member in self.nodes[node].members() {
            self.owners[member] = Some(node);
        }
    }

    pub fn packs(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.ids().filter(|&it| self.nodes[it].pack.is_some())
    }

    /// Returns the pack that replaces `value`, if there is one.
    pub fn owner(&self, value: Value) -> Option<NodeId> {
        let owner = (*self.owners.get(value.index())?)?;
        self.nodes[owner].pack.is_some().then_some(owner)
    }

    /// Returns the pack that has `value` in a lane, and the lane's index.
    pub fn lane_of(&self, value: Value) -> Option<(NodeId, u8)> {
        let owner = self.owner(value)?;
        let index = self.nodes[owner].group.iter().position(|&it| it == value)?;
        Some((owner, index as u8))
    }

    /// Returns the block of a pack.
    pub fn block(&self, pack: NodeId) -> Block {
        let member = self.nodes[pack].members().next();
        self.index.sites[member.expect("a pack has members")].block
    }

    /// Returns the uses for which `value` is needed as a scalar, apart from any gathering.
    pub fn scalar_uses(&self, value: Value) -> impl Iterator<Item = Use> {
        self.index.uses(value).filter(move |it| {
            let user = it.user.and_then(|user| self.owner(user));
            let pack = user.and_then(|user| self.nodes[user].pack.as_ref());
            pack.is_none_or(|pack| pack.scalars.contains(&value))
        })
    }

    /// Returns the blocks in which packs need the vector of `node`, with repeats.
    pub fn using_blocks(&self, func: &Function, node: NodeId) -> impl Iterator<Item = Block> {
        self.nodes[node].users.iter().filter_map(move |&user| {
            let pack = self.nodes[user].pack.as_ref()?;
            if pack.operation != Operation::Param {
                return Some(self.block(user));
            }
            let edge = pack.operands.iter().position(|&it| it == node)?;
            Some(func.cfg().preds(self.block(user))[edge].block)
        })
    }

    /// Returns the first block in which all of a group's scalars are at hand.
    pub fn first_block(&self, func: &Function, group: &Group) -> Block {
        let cfg = func.cfg();
        let blocks = group.iter().map(|&it| self.index.sites[it].block);
        let last = blocks.max_by_key(|&it| cfg.rank(it));
        last.unwrap_or(func.entry())
    }

    pub fn gathering(&self, func: &Function, group: &Group) -> Gathering {
        if group.is_constant(func) {
            Gathering::Constant
        } else if let Some(shuffle) = self.shuffle(group) {
            shuffle
        } else if group.is_splat() {
            Gathering::Splat
        } else {
            Gathering::Inserts
        }
    }

    fn shuffle(&self, group: &Group) -> Option<Gathering> {
        let mut sources = [self.owner(group[0])?; 2];
        let mut indices = Vec::new();
        for &value in group.iter() {
            let (pack, index) = self.lane_of(value)?;
            if sources[0] == sources[1] {
                sources[1] = pack;
            }
            let source = sources.iter().position(|&it| it == pack)?;
            indices.push(index + (source * group.len()) as u8);
        }
        let is_alike = |&it: &NodeId| self.nodes[it].group.len() == group.len();
        (sources.iter().all(is_alike)).then_some(Gathering::Shuffle(sources, indices))
    }

    /// Returns the packs that stand or fall with this one, itself included. A comparison gives a
    /// mask, which only selects can use, and which they cannot do without.
    pub fn bound_with(&self, pack: NodeId) -> Vec<NodeId> {
        let mask = match self.nodes[pack].operation() {
            Some(Operation::Compare(_)) => pack,
            Some(Operation::Select) => self.nodes[pack].operands()[0],
            _ => return vec![pack],
        };
        let is_select = |&it: &NodeId| {
            let node = &self.nodes[it];
            node.operation() == Some(Operation::Select) && node.operands()[0] == mask
        };
        let selects = self.nodes[mask].users.iter().copied().filter(is_select);
        let mut all: Vec<_> = selects.chain([mask]).collect();
        all.dedup();
        all
    }

    /// Leaves the members of a pack as scalars.
    pub fn dissolve(&mut self, pack: NodeId) {
        for node in self.bound_with(pack) {
            self.nodes[node].pack = None;
        }
    }
}
