//! The builder's methods for variables.

use super::{DeferredCheck, Function, Variable};
use crate::front::build::{Type, Value};
use crate::front::check::function::{Fault, Operand, OperandKind};
use crate::ir::{Inst, Ty};

impl Function {
    /// Returns a new variable that holds `value`, and has its type.
    #[track_caller]
    pub fn variable(&mut self, value: impl Into<Value>) -> Variable {
        self.start();
        let value = value.into();
        let temp = self.checker.declare(value.held(), self.sites.here());
        let variable = Variable {
            temp,
            ty: value.ty(),
            held: value.held(),
            origin: self.sites.origin(),
            block: self.checker.block(),
            name: None,
        };
        self.assign(&variable, &value);
        variable
    }

    /// Returns a new [`variable`](Self::variable), which error messages call `name`.
    #[track_caller]
    pub fn named_variable(&mut self, name: &str, value: impl Into<Value>) -> Variable {
        let variable = self.variable(value);
        Variable {
            name: Some(self.sites.set_name(name)),
            ..variable
        }
    }

    /// Returns a new variable that is a *root*: a long that holds a reference, which a garbage
    /// collector may read and replace during any call that is not a [`leaf`](Self::leaf).
    ///
    /// [`get`](Self::get) it again after such a call, since a value that was read before it may be
    /// out of date. On a path that has not assigned it, a root is zero.
    #[track_caller]
    pub fn root(&mut self, value: impl Into<Value>) -> Variable {
        self.start();
        let variable = Variable {
            temp: self.checker.declare_root(self.sites.here()),
            ty: Type::Long,
            held: Ty::Long,
            origin: self.sites.origin(),
            block: self.checker.func.entry(),
            name: None,
        };
        self.assign(&variable, &value.into());
        variable
    }

    /// Returns the value that a variable holds at this point. Every path here must have assigned
    /// it.
    #[track_caller]
    #[inline]
    pub fn get(&mut self, variable: Variable) -> Value {
        self.start();
        if self.sites.is_own(variable.origin)
            && variable.name.is_none()
            && self.watched.is_empty()
            && !variable.held.is_float()
            // A variable of the entry block is assigned on every path.
            && (variable.block == self.checker.func.entry() || self.checker.is_cached(variable.temp))
        {
            let id = self.checker.use_declared(variable.temp);
            return self.value_as(id, variable.ty, variable.held);
        }
        self.get_in_full(&variable)
    }

    /// Does [`Self::get`] for any variable, with every check.
    #[inline(never)]
    fn get_in_full(&mut self, &variable: &Variable) -> Value {
        let Variable {
            temp, ty, origin, ..
        } = variable;
        let Some(span) = self.own(origin, "this variable belongs to another function") else {
            return self.nothing(ty);
        };
        if let Some(name) = variable.name {
            self.sites.repeat_name(name);
        }
        if variable.block != self.checker.func.entry() && !self.checker.is_cached(temp) {
            let check = DeferredCheck::Assigned(temp, variable.block);
            self.deferred.push((self.checker.block(), check, span));
        }
        let kind = OperandKind::Temp(temp);
        let mut id = self.checker.operand(Operand { kind, span }, ty.held());
        // If the constant were printed in place of this read, it would read back as a literal, and
        // an operation on literals may be rounded at compile time.
        if ty.held().is_float() && self.checker.func.as_bits(id).is_some() {
            id = self.checker.emit(Inst::Copy(id), ty.held());
        }
        if self.watched.contains(&temp) {
            id = self.checker.note_read(temp, id);
        }
        self.value(id, ty)
    }

    /// Assigns a value to a variable. The value must have the variable's type, or be a constant
    /// that fits it.
    #[track_caller]
    #[inline]
    pub fn set(&mut self, variable: Variable, value: impl Into<Value>) {
        self.reassign(&variable, &value.into());
    }

    /// Does [`Self::set`], without being generic.
    #[track_caller]
    fn reassign(&mut self, variable: &Variable, value: &Value) {
        self.start();
        let rule = "this variable belongs to another function";
        if self.own(variable.origin, rule).is_some() {
            self.assign(variable, value);
        }
    }

    /// Assigns a value to a variable of this function.
    #[inline(always)]
    fn assign(&mut self, variable: &Variable, value: &Value) {
        if variable.ty.extension().is_none()
            && self.watched.is_empty()
            && let Some(id) = self.usual_value(value, variable.held)
        {
            return self.checker.assign_declared(variable.temp, id);
        }
        self.assign_in_full(variable, value);
    }

    /// Checks a value's type, and assigns it to a variable of this function.
    #[inline(never)]
    fn assign_in_full(&mut self, variable: &Variable, &value: &Value) {
        let ty = variable.ty;
        let is_alike = value.ty() == ty || value.held() == ty.held() && ty.extension().is_none();
        if !is_alike && value.bits().is_none() {
            let message = format!("is assigned as `{}`, but its type is `{ty}`", value.ty());
            let span = self.sites.about(variable.origin);
            return self.checker.fault(Fault::About(span, message));
        }
        let operand = self.operand(value, ty, false);
        let id = self.checker.operand(operand, ty.held());
        if self.watched.contains(&variable.temp) {
            self.checker.note_assignment(variable.temp, id);
        }
        self.checker.assign_declared(variable.temp, id);
    }
}
