//! Makes the debugging information entries of a unit: functions, scopes, variables and types.

use std::ops::Range;

use gimli::constants::*;
use gimli::write::{
    self, Address, AttributeValue, Expression, FileId as LineFile, Location, LocationList,
    RangeList, Unit, UnitEntryId,
};

use crate::base::{HashMap, Id, IdVec};
use crate::image::{
    Binding, Code, Core, Description, DwarfReg, FileId, Image, Locations, Primitive, Scope, Scopes,
    SourceName, SourceType, Storage, StructId, Symbol, Wrapper,
};

/// Returns the address at `offset` in a function or in data.
pub(super) fn address_in(symbol: Symbol, offset: usize) -> Address {
    Address::Symbol {
        symbol: symbol.index(),
        addend: offset as i64,
    }
}

/// Adds entries to a unit, and each type at most once.
pub(super) struct Entries<'a> {
    image: &'a Image,
    unit: &'a mut Unit,
    /// The number that the line table gives each file.
    files: IdVec<FileId, LineFile>,
    /// The abstract instance of each function that has been inlined.
    origins: HashMap<SourceName, UnitEntryId>,
    cores: HashMap<Core, UnitEntryId>,
    wrapped: HashMap<(Wrapper, UnitEntryId), UnitEntryId>,
    /// The structures that have entries, but no fields yet.
    unfinished: Vec<(StructId, UnitEntryId)>,
}

impl<'a> Entries<'a> {
    /// Describes these functions, the image's global variables, and the types that they need.
    pub fn add_all(
        image: &'a Image,
        unit: &'a mut Unit,
        files: IdVec<FileId, LineFile>,
        functions: &[&Code],
    ) {
        let mut this = Entries {
            image,
            unit,
            files,
            origins: HashMap::default(),
            cores: HashMap::default(),
            wrapped: HashMap::default(),
            unfinished: Vec::new(),
        };
        functions.iter().for_each(|code| this.function(code));
        for (symbol, name, ty) in &image.debug.globals {
            let entry = this.typed(this.unit.root(), DW_TAG_variable, name, ty);
            let mut location = Expression::new();
            location.op_addr(address_in(*symbol, 0));
            this.set(entry, DW_AT_location, AttributeValue::Exprloc(location));
            this.mark_external(entry, *symbol);
        }
        while let Some((id, entry)) = this.unfinished.pop() {
            for (name, ty, offset) in &image.debug.structs[id].fields {
                let field = this.typed(entry, DW_TAG_member, name, ty);
                this.set_number(field, DW_AT_data_member_location, *offset);
            }
        }
    }

    fn set(&mut self, entry: UnitEntryId, attribute: DwAt, value: AttributeValue) {
        self.unit.get_mut(entry).set(attribute, value);
    }

    fn set_number(&mut self, entry: UnitEntryId, attribute: DwAt, number: u32) {
        self.set(entry, attribute, AttributeValue::Udata(number.into()));
    }

    fn named(&mut self, parent: UnitEntryId, tag: DwTag, name: &[u8]) -> UnitEntryId {
        let entry = self.unit.add(parent, tag);
        self.set(entry, DW_AT_name, AttributeValue::String(name.to_vec()));
        entry
    }

    fn typed(
        &mut self,
        parent: UnitEntryId,
        tag: DwTag,
        name: &[u8],
        ty: &SourceType,
    ) -> UnitEntryId {
        let ty = self.ty(ty);
        let entry = self.named(parent, tag, name);
        self.set(entry, DW_AT_type, AttributeValue::UnitRef(ty));
        entry
    }

    fn mark_external(&mut self, entry: UnitEntryId, symbol: Symbol) {
        if self.image.symbols[symbol].binding != Binding::Local {
            self.set(entry, DW_AT_external, AttributeValue::Flag(true));
        }
    }

    fn function(&mut self, code: &Code) {
        let name = &self.image.symbols[code.symbol].name;
        let entry = self.named(self.unit.root(), DW_TAG_subprogram, name);
        self.mark_external(entry, code.symbol);
        let whole = 0..code.body.len() as u32;
        self.set_extent(entry, code.symbol, &[whole]);
        let Some(scopes) = &code.scopes else { return };

        // A scope that has no code has no entry.
        let mut entries = IdVec::<Scope, _>::default();
        for (info, ranges) in scopes.all.iter().zip(extents(code, scopes).iter()) {
            let parent = info.parent.map_or(Some(entry), |it| entries[it]);
            entries.push(parent.filter(|_| !ranges.is_empty()).map(|parent| {
                let tag = match info.call {
                    Some(_) => DW_TAG_inlined_subroutine,
                    None => DW_TAG_lexical_block,
                };
                let entry = self.unit.add(parent, tag);
                self.set_extent(entry, code.symbol, ranges);
                if let Some((callee, at)) = &info.call {
                    let origin = AttributeValue::UnitRef(self.origin(callee));
                    self.set(entry, DW_AT_abstract_origin, origin);
                    let file = AttributeValue::FileIndex(Some(self.files[at.file]));
                    self.set(entry, DW_AT_call_file, file);
                    self.set_number(entry, DW_AT_call_line, at.line);
                    self.set_number(entry, DW_AT_call_column, at.column);
                }
                entry
            }));
        }
        for (description, locations) in &scopes.variables {
            if let Some(parent) = description.scope.map_or(Some(entry), |it| entries[it]) {
                self.variable(parent, code.symbol, description, locations);
            }
        }
    }

    /// Says which parts of a function's code an entry covers.
    fn set_extent(&mut self, entry: UnitEntryId, function: Symbol, ranges: &[Range<u32>]) {
        let address = |offset: u32| address_in(function, offset as usize);
        if let [only] = ranges {
            self.set(
                entry,
                DW_AT_low_pc,
                AttributeValue::Address(address(only.start)),
            );
            return self.set(
                entry,
                DW_AT_high_pc,
                AttributeValue::Address(address(only.end)),
            );
        }
        // With a base address, the whole list needs only one relocation.
        let mut list = vec![write::Range::BaseAddress {
            address: address(0),
        }];
        list.extend(ranges.iter().map(|it| write::Range::OffsetPair {
            begin: it.start.into(),
            end: it.end.into(),
        }));
        let list = self.unit.ranges.add(RangeList(list));
        self.set(entry, DW_AT_ranges, AttributeValue::RangeListRef(list));
    }

    /// Returns the entry that gives an inlined function its name.
    fn origin(&mut self, name: &SourceName) -> UnitEntryId {
        if let Some(&known) = self.origins.get(name) {
            return known;
        }
        let entry = self.named(self.unit.root(), DW_TAG_subprogram, name);
        self.set(entry, DW_AT_inline, AttributeValue::Inline(DW_INL_inlined));
        self.origins.insert(name.clone(), entry);
        entry
    }

    fn variable(
        &mut self,
        parent: UnitEntryId,
        function: Symbol,
        description: &Description,
        locations: &Locations,
    ) {
        let tag = if description.is_parameter {
            DW_TAG_formal_parameter
        } else {
            DW_TAG_variable
        };
        let entry = self.typed(parent, tag, &description.name, &description.ty);
        let location = match locations {
            Locations::Fixed(storage) => AttributeValue::Exprloc(expression(description, *storage)),
            Locations::Listed(ranges) if ranges.is_empty() => return,
            Locations::Listed(ranges) => {
                let address = address_in(function, 0);
                let mut list = vec![Location::BaseAddress { address }];
                list.extend(ranges.iter().map(|(range, storage)| Location::OffsetPair {
                    begin: range.start.into(),
                    end: range.end.into(),
                    data: expression(description, *storage),
                }));
                AttributeValue::LocationListRef(self.unit.locations.add(LocationList(list)))
            }
        };
        self.set(entry, DW_AT_location, location);
    }

    fn ty(&mut self, ty: &SourceType) -> UnitEntryId {
        let core = self.core(&ty.core);
        let wrappers = ty.wrappers.iter().rev();
        wrappers.fold(core, |inner, &wrapper| {
            let known = self.wrapped.get(&(wrapper, inner)).copied();
            let entry = known.unwrap_or_else(|| self.wrap(wrapper, inner));
            *self.wrapped.entry((wrapper, inner)).or_insert(entry)
        })
    }

    fn wrap(&mut self, wrapper: Wrapper, inner: UnitEntryId) -> UnitEntryId {
        let root = self.unit.root();
        let entry = match wrapper {
            Wrapper::Pointer => {
                let entry = self.unit.add(root, DW_TAG_pointer_type);
                self.set_number(entry, DW_AT_byte_size, 8);
                entry
            }
            Wrapper::Array(count) => {
                let entry = self.unit.add(root, DW_TAG_array_type);
                let indices = self.unit.add(entry, DW_TAG_subrange_type);
                self.set_number(indices, DW_AT_count, count);
                entry
            }
        };
        self.set(entry, DW_AT_type, AttributeValue::UnitRef(inner));
        entry
    }

    fn core(&mut self, core: &Core) -> UnitEntryId {
        if let Some(&known) = self.cores.get(core) {
            return known;
        }
        let entry = match *core {
            Core::Primitive(Primitive::Signed(size)) => self.number('i', size, DW_ATE_signed),
            Core::Primitive(Primitive::Unsigned(size)) => self.number('u', size, DW_ATE_unsigned),
            Core::Primitive(Primitive::Float(size)) => self.number('f', size, DW_ATE_float),
            Core::Primitive(Primitive::Vector) => {
                let word = self.core(&Core::Primitive(Primitive::Signed(4)));
                let entry = self.wrap(Wrapper::Array(4), word);
                self.set(entry, DW_AT_GNU_vector, AttributeValue::Flag(true));
                entry
            }
            Core::Struct(id) => {
                let it = &self.image.debug.structs[id];
                let entry = self.named(self.unit.root(), DW_TAG_structure_type, &it.name);
                self.set_number(entry, DW_AT_byte_size, it.size);
                self.unfinished.push((id, entry));
                entry
            }
            Core::Named(_) => unreachable!("the checker resolves every name"),
        };
        self.cores.insert(core.clone(), entry);
        entry
    }

    /// Adds a type of numbers, with a name such as `i32`.
    fn number(&mut self, letter: char, size: u8, encoding: DwAte) -> UnitEntryId {
        let name = format!("{letter}{}", 8 * size);
        let entry = self.named(self.unit.root(), DW_TAG_base_type, name.as_bytes());
        self.set_number(entry, DW_AT_byte_size, size.into());
        self.set(entry, DW_AT_encoding, AttributeValue::Encoding(encoding));
        entry
    }
}

/// Returns the ranges of code that each scope covers, with those of the scopes inside it.
fn extents(code: &Code, scopes: &Scopes) -> IdVec<Scope, Vec<Range<u32>>> {
    let mut extents = IdVec::<Scope, Vec<Range<u32>>>::filled(scopes.all.len(), Vec::new());
    let ends = code.lines.iter().skip(1).map(|it| it.0);
    for (&(start, row), end) in code.lines.iter().zip(ends.chain([code.body.len() as u32])) {
        let innermost = row.scope.filter(|_| start < end);
        for scope in std::iter::successors(innermost, |&it| scopes.all[it].parent) {
            match extents[scope].last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => extents[scope].push(start..end),
            }
        }
    }
    extents
}

/// Returns the location description of a variable, given what holds it or its address.
fn expression(description: &Description, storage: Storage) -> Expression {
    let register = |DwarfReg(number)| gimli::Register(number);
    let mut it = Expression::new();
    match (storage, description.is_indirect) {
        (Storage::Register(reg), false) => it.op_reg(register(reg)),
        (Storage::Register(reg), true) => it.op_breg(register(reg), 0),
        (Storage::Memory(base, offset), false) | (Storage::Sum(base, offset), true) => {
            it.op_breg(register(base), offset.into())
        }
        (Storage::Memory(base, offset), true) => {
            it.op_breg(register(base), offset.into());
            it.op_deref();
        }
        (Storage::Sum(base, offset), false) => {
            it.op_breg(register(base), offset.into());
            it.op(DW_OP_stack_value);
        }
        (Storage::Constant(bits), false) => {
            let size = description.ty.scalar_size().map_or(8, |it| it.min(8));
            it.op_implicit_value(bits.to_le_bytes()[..size as usize].into());
        }
        (Storage::Constant(address), true) => it.op_constu(address),
    }
    it
}
