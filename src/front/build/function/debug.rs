//! The builder's methods that describe a function for debuggers.

use super::{Function, Variable};
use crate::base::Id;
use crate::front::build::{DebugType, Type, Value};
use crate::front::check::function::Fault;
use crate::front::check::source_name;
use crate::front::syntax::Name;
use crate::image::{Description, FileId, SourcePosition};

/// What is being described.
#[derive(Clone, Copy)]
struct Role {
    is_parameter: bool,
    is_indirect: bool,
}

impl Function {
    /// Sets the line and column that debuggers show for the following instructions, in the module's
    /// [`debug_file`](crate::build::Module::debug_file). A column of zero means that there is none.
    #[track_caller]
    pub fn debug_location(&mut self, line: u32, column: u32) {
        self.sites.add();
        let span = self.sites.here();
        if line.max(column) > i32::MAX as u32 {
            self.checker.fault(Fault::LargeCoordinate(span));
        }
        self.debug_sites.first.get_or_insert(span);
        // The file is filled in when the function is compiled.
        let file = FileId::new(0);
        self.checker.move_to(SourcePosition { file, line, column });
    }

    /// Shows a variable to debuggers, in the current scope. It must come straight after the call
    /// that made the variable.
    ///
    /// ```
    /// use qbers::build::{DebugType, Function, Type};
    ///
    /// let mut function = Function::new("f", None);
    /// function.debug_location(1, 0);
    /// let count = function.variable(0);
    /// function.describe(count, "count", DebugType::from(Type::Word).unsigned());
    /// function.ret(None);
    /// assert!(function.to_string().contains("dbgvar \"count\", uw, "));
    /// ```
    #[track_caller]
    pub fn describe(&mut self, variable: Variable, name: &str, ty: impl Into<DebugType>) {
        let role = Role {
            is_parameter: false,
            is_indirect: false,
        };
        self.describe_as(role, variable, name, ty.into());
    }

    /// Works as [`describe`](Self::describe) does, for a variable that holds a parameter.
    #[track_caller]
    pub fn describe_parameter(&mut self, variable: Variable, name: &str, ty: impl Into<DebugType>) {
        let role = Role {
            is_parameter: true,
            is_indirect: false,
        };
        self.describe_as(role, variable, name, ty.into());
    }

    /// Shows debuggers a variable that lies in memory at `address`, in the current scope.
    #[track_caller]
    pub fn describe_at(&mut self, address: Value, name: &str, ty: impl Into<DebugType>) {
        let variable = self.variable(address.with_type(Type::Long));
        let role = Role {
            is_parameter: false,
            is_indirect: true,
        };
        self.describe_as(role, variable, name, ty.into());
    }

    /// Works as [`describe_at`](Self::describe_at) does, for a parameter.
    #[track_caller]
    pub fn describe_parameter_at(&mut self, address: Value, name: &str, ty: impl Into<DebugType>) {
        let variable = self.variable(address.with_type(Type::Long));
        let role = Role {
            is_parameter: true,
            is_indirect: true,
        };
        self.describe_as(role, variable, name, ty.into());
    }

    #[track_caller]
    fn describe_as(&mut self, role: Role, variable: Variable, name: &str, ty: DebugType) {
        // Any earlier read or assignment would have gone unwatched.
        let is_new = variable.origin == self.sites.origin();
        self.sites.add();
        let Some(value) = self.checker.just_assigned(variable.temp).filter(|_| is_new) else {
            return self.break_rule("a variable must be described straight after it is made");
        };
        let span = self.sites.about(variable.origin);
        let name = match source_name(&Name::owned(name, span)) {
            Ok(name) => name,
            Err(fault) => return self.checker.fault(fault),
        };
        let description = Description {
            name,
            ty: ty.0,
            is_parameter: role.is_parameter,
            scope: None,
            is_indirect: role.is_indirect,
        };
        self.debug_sites.first.get_or_insert(span);
        self.debug_sites.variables.push(self.sites.here());
        self.watched.insert(variable.temp);
        self.checker.note_assignment(variable.temp, value);
        self.checker.describe(description, variable.temp, span);
    }

    /// Begins a scope, which lasts until [`end_scope`](Self::end_scope). A debugger shows the
    /// variables that are described in it only at the instructions that are added in it.
    #[track_caller]
    pub fn begin_scope(&mut self) {
        self.sites.add();
        self.checker.begin_scope(self.sites.here());
    }

    /// Ends the innermost scope that is open.
    #[track_caller]
    pub fn end_scope(&mut self) {
        self.sites.add();
        self.checker.end_scope(self.sites.here());
    }
}
