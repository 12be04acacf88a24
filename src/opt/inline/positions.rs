//! Copies a body's debug information into the function that it is expanded in.
//!
//! An inlined body gets a scope of its own, inside that of its call. Its places also keep the
//! bindings of that call, so that a debugger can show the caller's variables.

use crate::base::{Id, List};
use crate::image::{Row, Scope, ScopeInfo};
use crate::ir::{Binding, Cloner, Function, Held, Loc, MOST_BINDINGS, Place, Variable};

/// How the places of one body map to those of the function that is being built.
#[derive(Default)]
pub(super) struct Positions {
    /// The ids that the body's first place and first variable have been given.
    first_place: usize,
    first_variable: usize,
    /// The place for an instruction that has none, so that it is not taken for the caller's.
    fallback: Option<Loc>,
    /// What the variables of the callers hold.
    outer: Vec<Binding>,
}

impl Positions {
    /// Starts on the body of the function itself.
    pub fn outermost(func: &mut Function, body: &Function) -> Positions {
        Positions::default().copy(func, body, None)
    }

    /// Starts on `callee`, which is called `name`. It is inlined at the place `call` of `caller`,
    /// which is the body that these positions are for.
    pub fn inlined(
        &self,
        func: &mut Function,
        (caller, cloner, call): (&Function, &Cloner, Option<Loc>),
        (callee, name): (&Function, &[u8]),
    ) -> Positions {
        let mut positions = Positions::default();
        let Some(Place { row, .. }) = func.place(self.map(call).or(func.first_loc)) else {
            return positions;
        };
        let bindings = caller.place(call).map_or(List::EMPTY, |it| it.bindings);
        positions.outer = self.bindings(caller, cloner, bindings);
        let has_variables = callee.has_variables();
        let debug = func.debug_mut();
        // A callee with no variables has kept no record of where it has dropped a store.
        let is_safe = |it: &Binding| has_variables || !debug.variables[it.variable].0.is_indirect;
        positions.outer.retain(is_safe);
        if callee.first_loc.is_none() {
            // With no positions of its own, the callee counts as a part of its call.
            let bindings = debug.bindings.add(&positions.outer);
            positions.fallback = Some(debug.places.push(Place { row, bindings }));
            return positions;
        }
        let scope = func.debug_mut().scopes.push(ScopeInfo {
            parent: row.scope,
            call: Some((name.into(), row.position)),
        });
        let mut positions = positions.copy(func, callee, Some(scope));
        positions.fallback = positions.map(callee.first_loc);
        positions
    }

    /// Copies the scopes, variables and places of `body` into the scope `top`, with no bindings yet.
    fn copy(mut self, func: &mut Function, body: &Function, top: Option<Scope>) -> Positions {
        let Some(own) = &body.debug else { return self };
        let debug = func.debug_mut();
        let first_scope = debug.scopes.len();
        let moved = |it: Option<Scope>| it.map(|it| Scope::new(first_scope + it.index())).or(top);
        self.first_place = debug.places.len();
        self.first_variable = debug.variables.len();
        for mut scope in own.scopes.iter().cloned() {
            scope.parent = moved(scope.parent);
            debug.scopes.push(scope);
        }
        for (mut description, home) in own.variables.iter().cloned() {
            description.scope = moved(description.scope);
            debug.variables.push((description, home));
        }
        debug.places.extend(own.places.iter().map(|it| Place {
            row: Row {
                scope: moved(it.row.scope),
                ..it.row
            },
            bindings: List::EMPTY,
        }));
        self
    }

    /// Returns the place for the copy of an instruction.
    #[inline]
    pub fn map(&self, loc: Option<Loc>) -> Option<Loc> {
        match loc {
            Some(loc) => Some(Loc::new(self.first_place + loc.index())),
            None => self.fallback,
        }
    }

    /// Gives the places their bindings, now that all the values of `body` have been copied.
    pub fn finish(&self, func: &mut Function, body: &Function, cloner: &Cloner) {
        let has_bindings = func.has_variables() && body.first_loc.is_some();
        let Some(own) = body.debug.as_ref().filter(|_| has_bindings) else {
            return;
        };
        let mut latest = None;
        for (loc, place) in own.places.entries() {
            let debug = func.debug_mut();
            let list = match latest {
                // Where the callee shows nothing, memory may be out of step for its callers too.
                _ if place.bindings.is_empty() && body.has_variables() => List::EMPTY,
                Some((from, to)) if from == place.bindings => to,
                _ => debug
                    .bindings
                    .add(&self.bindings(body, cloner, place.bindings)),
            };
            latest = Some((place.bindings, list));
            debug.places[Loc::new(self.first_place + loc.index())].bindings = list;
        }
    }

    /// Returns a list of `body`'s bindings in terms of the copies so far, and then the callers'.
    fn bindings(&self, body: &Function, cloner: &Cloner, list: List) -> Vec<Binding> {
        let own = body.debug.iter().flat_map(|it| &it.bindings[list]);
        let copy = |binding: &Binding| {
            Some(Binding {
                variable: Variable::new(self.first_variable + binding.variable.index()),
                held: match body.simplest(binding.held) {
                    Held::Value(value) => Held::Value(cloner.copy_of(value)?),
                    Held::Slot(slot, offset) => Held::Slot(cloner.copy_of_slot(slot)?, offset),
                    Held::Bits(bits) => Held::Bits(bits),
                    Held::Unknown(_) => return None,
                },
            })
        };
        let all = own.filter_map(copy).chain(self.outer.iter().copied());
        all.take(MOST_BINDINGS).collect()
    }
}
