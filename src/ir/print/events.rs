//! Spells what a built function describes for debuggers, as lines of IL.
//!
//! A described temporary prints with each of its assignments and reads where the builder made it.

use crate::base::{HashMap, HashSet, Id};
use crate::image::quoted;
use crate::ir::{Block, Debug, Event, EventKind, Function, Home, Inst, Temp, Ty, Value, Var};

#[derive(Default)]
pub(super) struct Events<'a> {
    debug: Option<&'a Debug>,
    /// The name and the type of each described temporary.
    temps: HashMap<Temp, (String, Ty)>,
    vars: HashSet<Var>,
}

impl<'a> Events<'a> {
    pub fn new(debug: Option<&'a Debug>) -> Events<'a> {
        let mut this = Events {
            debug,
            ..Events::default()
        };
        for (_, home) in debug.iter().flat_map(|it| it.variables.iter()) {
            if let Home::Temp(temp, ty, var) = *home {
                let name = match var {
                    Some(var) => format!("%var{}", var.index()),
                    None => format!("%shown{}", temp.index()),
                };
                this.temps.insert(temp, (name, ty));
                this.vars.extend(var);
            }
        }
        this
    }

    /// Returns whether an instruction makes an assignment that an event prints.
    pub fn repeats(&self, inst: Inst) -> bool {
        matches!(inst, Inst::Set(var, _) if self.vars.contains(&var))
    }

    /// Returns the events from this place on. The builder makes them in order.
    fn from(&self, block: Block, index: u32) -> &'a [Event] {
        let all = self.debug.map_or(&[][..], |it| &it.events);
        &all[all.partition_point(|it| (it.block, it.index) < (block, index))..]
    }

    /// Returns the events before the instruction with this index.
    pub fn at(&self, block: Block, index: u32) -> impl Iterator<Item = &'a Event> {
        let rest = self.from(block, index).iter();
        rest.take_while(move |it| (it.block, it.index) == (block, index))
    }

    /// Returns the values that a block's events assign.
    pub fn operands(&self, block: Block) -> impl Iterator<Item = Value> {
        let own = self
            .from(block, 0)
            .iter()
            .take_while(move |it| it.block == block);
        own.filter_map(|event| match event.kind {
            EventKind::Assign(_, value) => Some(value),
            _ => None,
        })
    }

    /// Returns the line for an event of `function`. `operand` spells a value.
    pub fn spell(
        &self,
        function: &Function,
        event: &Event,
        operand: impl Fn(Value) -> String,
    ) -> String {
        let temp = |temp| {
            self.temps
                .get(&temp)
                .cloned()
                .unwrap_or((String::new(), Ty::Void))
        };
        match event.kind {
            EventKind::Assign(to, value) => {
                let (name, ty) = temp(to);
                format!("\t{name} ={ty} copy {}", operand(value))
            }
            EventKind::Read(from, copy) => {
                format!(
                    "\t{} ={} copy {}",
                    operand(copy),
                    function.ty(copy),
                    temp(from).0
                )
            }
            EventKind::Describe(variable) => {
                let Some((it, Home::Temp(holder, ..))) =
                    self.debug.map(|it| &it.variables[variable])
                else {
                    return String::new();
                };
                let keyword = if it.is_parameter {
                    "dbgparam"
                } else {
                    "dbgvar"
                };
                let at = if it.is_indirect { "at " } else { "" };
                format!(
                    "\t{keyword} {}, {}, {at}{}",
                    quoted(&it.name),
                    it.ty,
                    temp(*holder).0
                )
            }
            EventKind::BeginScope => "\tdbgbegin".into(),
            EventKind::EndScope => "\tdbgend".into(),
        }
    }
}
