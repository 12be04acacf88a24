//! Finds the loops that may be driving a device with plain loads and stores.
//!
//! In straight code, loads from one address become one, and so do stores. So such a loop has to
//! stay a loop, unless something else in each round keeps its accesses apart.
//!
//! ```text
//! for (i = 0; i < 4; i++) word = word << 8 | *port;
//! ```

use super::{Scene, Shape};
use crate::base::HashSet;
use crate::ir::{BinaryOp, Function, Inst, Mode, Value};
use crate::opt::alias::Object;

/// A load or a store outside the frame and constant data.
struct Contact {
    by: Value,
    address: Value,
    offset: i32,
    is_store: bool,
    is_always: bool,
    /// It has one address in all rounds, which is not known to be the program's own data.
    is_port: bool,
}

impl Scene<'_> {
    /// Whether the rounds of a loop, laid end to end, could lose an access to a device.
    pub fn may_merge_device_accesses(&self, func: &Function, shape: &Shape) -> bool {
        let (contacts, mut samples) = (self.contacts(func, shape), None);
        contacts.iter().filter(|it| it.is_port).any(|port| {
            let mut opposites =
                (contacts.iter()).filter(|it| it.is_always && it.is_store != port.is_store);
            !opposites.any(|it| may_hit(func, it, port) || is_answered(port, it))
                && (port.is_store
                    || (samples.get_or_insert_with(|| self.samples(func, shape)))
                        .contains(&port.by))
        })
    }

    fn contacts(&self, func: &Function, shape: &Shape) -> Vec<Contact> {
        let (mut moving, mut contacts) = (HashSet::<Value>::default(), Vec::new());
        for (&block, &is_always) in shape.blocks.iter().zip(&shape.is_always) {
            moving.extend(func.params(block));
            for &by in func.body(block) {
                func.for_each_operand(by, |it| moving.extend(moving.contains(&it).then_some(by)));
                let (address, offset, is_store) = match func[by] {
                    Inst::Load {
                        access,
                        address,
                        offset,
                    } if access.mode != Mode::Invariant => (address, offset, false),
                    Inst::Store {
                        address, offset, ..
                    } => (address, offset, true),
                    _ => continue,
                };
                let is_port = match self.object(func, by) {
                    Object::Slot(_) | Object::Constant(_) => continue,
                    Object::Symbol(_) => false,
                    Object::Unknown => !moving.contains(&address),
                };
                contacts.push(Contact {
                    by,
                    address,
                    offset,
                    is_store,
                    is_always,
                    is_port,
                });
            }
        }
        contacts
    }
}

/// Whether nothing will tell the two apart, as constant offsets from one pointer would.
fn may_hit(func: &Function, other: &Contact, port: &Contact) -> bool {
    match func[other.address] {
        Inst::Binary(BinaryOp::Add, a, b) if a == port.address || b == port.address => false,
        _ => other.address != port.address,
    }
}

/// A load may take what the loop itself has stored.
fn is_answered(port: &Contact, other: &Contact) -> bool {
    other.is_store && (other.address, other.offset) == (port.address, port.offset)
}
