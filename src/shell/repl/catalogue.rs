//! The catalogue of a session's items, which are the texts of its definitions. It is indexed so
//! that an entry costs about the same however many items there are.

use std::collections::{BTreeMap, BTreeSet};

use qbers::outline::Kind;

use super::items::{FileId, Item, Name, Names};

/// Identifies an item. A later item has a greater id.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ItemId(u64);

pub(super) type ItemIds = BTreeSet<ItemId>;

/// The latest definition of each function and of data, and every definition of a type. Old types
/// are kept because an older item may have been written with them.
#[derive(Default)]
pub(super) struct Catalogue {
    items: BTreeMap<ItemId, Item>,
    next: ItemId,
    /// The latest item of each name.
    latest: BTreeMap<Name, ItemId>,
    /// The items that mention each global. A definition mentions its own name.
    users: BTreeMap<Name, ItemIds>,
    /// The functions and data of each file.
    files: BTreeMap<FileId, ItemIds>,
    types: ItemIds,
}

impl Catalogue {
    /// Returns the id that the next item will have.
    pub fn next_id(&self) -> ItemId {
        self.next
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Returns the latest item of a name.
    pub fn get(&self, name: &[u8]) -> Option<&Item> {
        Some(&self[self.id_of(name)?])
    }

    pub fn id_of(&self, name: &[u8]) -> Option<ItemId> {
        self.latest.get(name).copied()
    }

    /// Returns the names that these items define.
    pub fn names(&self, ids: &ItemIds) -> Names {
        ids.iter().map(|&id| self[id].name.clone()).collect()
    }

    /// Returns every item, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (ItemId, &Item)> {
        self.items.iter().map(|(&id, item)| (id, item))
    }

    /// Returns the items that mention a global, which include its own definition.
    pub fn users(&self, name: &[u8]) -> impl Iterator<Item = ItemId> {
        self.users.get(name).into_iter().flatten().copied()
    }

    /// Returns the functions and data that came from a file.
    pub fn of_file(&self, file: FileId) -> impl Iterator<Item = ItemId> {
        self.files.get(&file).into_iter().flatten().copied()
    }

    /// Adds an item. A function or data takes the place of the last of its name.
    pub fn add(&mut self, item: Item) {
        if item.kind != Kind::Type
            && let Some(old) = self.id_of(&item.name)
        {
            self.remove(old);
        }
        let id = self.next;
        self.next.0 += 1;
        self.put(id, item);
    }

    /// Changes a function or data, which keeps its place in the order.
    pub fn change(&mut self, id: ItemId, change: impl FnOnce(&mut Item)) {
        if let Some(mut item) = self.remove(id) {
            change(&mut item);
            self.put(id, item);
        }
    }

    /// Enters an item in every index.
    fn put(&mut self, id: ItemId, item: Item) {
        self.latest.insert(item.name.clone(), id);
        for name in &item.mentions {
            self.users.entry(name.clone()).or_default().insert(id);
        }
        if item.kind == Kind::Type {
            self.types.insert(id);
        } else if let Some(file) = item.file {
            self.files.entry(file).or_default().insert(id);
        }
        self.items.insert(id, item);
    }

    /// Removes a function or data.
    pub fn remove(&mut self, id: ItemId) -> Option<Item> {
        let item = self.items.remove(&id)?;
        self.latest.remove(&item.name);
        for name in &item.mentions {
            if let Some(users) = self.users.get_mut(name)
                && users.remove(&id)
                && users.is_empty()
            {
                self.users.remove(name);
            }
        }
        if let Some(items) = item.file.and_then(|it| self.files.get_mut(&it)) {
            items.remove(&id);
        }
        Some(item)
    }

    /// Returns the text of these items as one file. All the types are included, in their original
    /// order among the items, so that each item sees the types that it was written with.
    pub fn join(&self, wanted: &ItemIds) -> Vec<u8> {
        let texts = self.types.union(wanted).map(|&id| &self[id].text[..]);
        texts.collect::<Vec<_>>().join(&b'\n')
    }
}

impl std::ops::Index<ItemId> for Catalogue {
    type Output = Item;

    fn index(&self, id: ItemId) -> &Item {
        &self.items[&id]
    }
}
