//! The builder's methods for a choice of convention, and for lists of results.
//!
//! Several results are stored in a structure, which is returned, and the caller loads them from it.
//! The optimiser then keeps them in registers, as far as the ABI does.

use super::{Buffers, Function, OwnType};
use crate::front::build::results::ResultList;
use crate::front::build::{Binary, Convention, Type, Value};
use crate::ir::{AbiType, Signature};

/// A function's several results.
#[derive(Clone)]
pub(super) struct Several {
    list: ResultList,
    /// The slot from which they are returned, once there is one.
    slot: Option<Value>,
}

impl Function {
    /// Works as [`new`](Self::new) does, with a convention and any number of results.
    ///
    /// Several results must be scalars or vectors. They are returned as a `#[repr(C)]` structure
    /// with a field for each, which needs no declaring.
    #[track_caller]
    pub fn with_results(
        name: impl Into<String>,
        convention: Convention,
        results: &[Type],
    ) -> Function {
        Function::with_results_in(name.into(), convention, results, Buffers::spare())
    }

    /// Does [`Self::with_results`], with the buffers of an earlier function.
    #[track_caller]
    pub(super) fn with_results_in(
        name: String,
        convention: Convention,
        results: &[Type],
        buffers: Buffers,
    ) -> Function {
        let is_several = results.len() > 1;
        let result = if is_several {
            Some(&Type::Long)
        } else {
            results.first()
        };
        let mut function = Function::in_buffers(name, result.copied(), buffers);
        function.signature.convention = convention;
        if is_several {
            let list = function.result_list(results);
            function.signature.result = Some(function.returned_list(&list));
            function.several = Some(Several { list, slot: None });
        }
        function
    }

    /// Ends the block with a return of one value for each of the function's results.
    #[track_caller]
    pub fn ret_all(&mut self, values: &[Value]) {
        self.start();
        let wanted = match &self.several {
            Some(several) => several.list.types().len(),
            None => self.result.iter().len(),
        };
        if values.len() != wanted {
            let plural = if values.len() == 1 { "" } else { "s" };
            let given = values.len();
            self.refuse(format!(
                "this returns {given} value{plural}, but the function has {wanted}"
            ));
            return self.checker.halt(None);
        }
        let Some(Several { list, slot }) = self.several.take() else {
            return self.ret(values.first().copied());
        };
        let layout = list.layout();
        let slot = match slot {
            Some(slot) => slot,
            None => self.aligned_slot(layout.size, layout.align),
        };
        for ((&value, &ty), member) in values.iter().zip(list.types()).zip(&layout.members) {
            let operand = self.operand(value, ty, false);
            let id = self.checker.operand(operand, ty.held());
            let value = self.value(id, ty);
            let address = self.field(slot, member.offset);
            self.store(value, address);
        }
        self.ret(Some(slot));
        let slot = Some(slot);
        self.several = Some(Several { list, slot });
    }

    /// Works as [`call`](Self::call) does, with a convention and any number of results. Returns a
    /// value for each of `results`.
    ///
    /// With several results the callee is a function that was made
    /// [`with_results`](Self::with_results), or any that returns a structure of these fields.
    #[track_caller]
    pub fn call_with(
        &mut self,
        convention: Convention,
        results: &[Type],
        callee: Value,
        arguments: &[Value],
    ) -> Vec<Value> {
        if results.len() <= 1 {
            let result = self.plain_call(convention, results.first().copied(), callee, arguments);
            return Vec::from_iter(result);
        }
        self.start();
        let list = self.result_list(results);
        let signature = Signature {
            result: Some(self.returned_list(&list)),
            ..self.signature_of(convention, arguments)
        };
        let structure = self.make_call(signature, callee, arguments, false);
        let mut values = Vec::with_capacity(results.len());
        for (&ty, member) in list.types().iter().zip(&list.layout().members) {
            let address = self.field(structure, member.offset);
            values.push(self.load(ty, address));
        }
        values
    }

    /// Returns the list of these types. If they break a rule, it is a list of as many longs.
    fn result_list(&mut self, types: &[Type]) -> ResultList {
        ResultList::new(types).unwrap_or_else(|rule| {
            self.break_rule(rule);
            self.result_list(&vec![Type::Long; types.len()])
        })
    }

    /// Returns how a list is passed, and notes its use.
    fn returned_list(&mut self, list: &ResultList) -> AbiType {
        AbiType::Aggregate(self.own_type(OwnType::Results(list.clone())))
    }

    /// Returns the address at an offset in a structure.
    #[track_caller]
    fn field(&mut self, structure: Value, offset: u32) -> Value {
        match offset {
            0 => structure,
            _ => self.binary(Binary::Add, structure, i64::from(offset)),
        }
    }
}
