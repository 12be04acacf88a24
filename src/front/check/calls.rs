//! The checks of a function that need the rest of the module: of its calls, and of its aggregates.

use std::sync::Arc;

use super::function::{Call, Fault, Notes};
use super::{Declarations, GIB, Head, Surroundings, plainly};
use crate::front::syntax::{Log, Problem};
use crate::ir::{AbiType, Aggregate, Prototype, Ty, print};
use crate::machine::abi::Content;

const MOST_SYSTEM_ARGUMENTS: usize = 6;

type Passed = AbiType<Arc<Aggregate>>;

/// How closely a call has to agree with a definition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strictness {
    /// As C front ends need: what works on every target passes, and the rest is a warning.
    Lenient,
    Exact,
}

impl Declarations {
    /// `uses_result` tells whether anything uses what a call gives.
    pub fn check_notes(
        &self,
        head: &Head,
        notes: &Notes,
        (strictness, uses_result): (Strictness, impl Fn(&Call) -> bool),
        surroundings: &dyn Surroundings,
        log: &mut Log,
    ) {
        let mut frame = notes.slot_size + self.check_own_aggregates(head, notes, log);
        for call in &notes.calls {
            let was_within = frame <= GIB;
            if !self.plans[call.signature].is_plain {
                frame += self.module.signatures[call.signature]
                    .types()
                    .map(|it| self.room(it))
                    .sum::<u64>();
            }
            if was_within && frame > GIB {
                log.error(|| plainly(Fault::LargeFrame(call.spans[0])));
            }
            let signature = &self.module.signatures[call.signature];
            if signature.is_system && self.rules.convention.system.is_none() {
                log.error(|| Problem::new(call.spans[0], "only Linux has a stable `syscall`"));
            } else if signature.is_system && signature.params.len() > 1 + MOST_SYSTEM_ARGUMENTS {
                log.error(|| {
                    Problem::new(
                        call.spans[0],
                        "a `syscall` has at most six arguments after its number",
                    )
                });
            }
            if call.is_tail {
                self.check_tail_call(head, call, log);
            }
            let Some(callee) = call
                .callee
                .filter(|&it| self.module.defined_as[it] != Some(call.signature))
            else {
                continue;
            };
            let (name, facts) = (
                &self.module.symbols[callee].name,
                self.symbols.facts[callee],
            );
            let defined = match self.module.defined_as[callee] {
                Some(signature) => Some(self.module.prototype(signature)),
                None if strictness == Strictness::Exact => surroundings.function(name),
                None => None,
            };
            let fault = defined.and_then(|it| {
                disagreement(
                    &self.module.prototype(call.signature),
                    &it,
                    uses_result(call),
                    strictness,
                )
            });
            if let Some(fault) = fault {
                let problem = Problem::new(
                    call.spans[1],
                    format!("this call of `${}` {fault}", name.escape_ascii()),
                );
                let problem = facts
                    .definition
                    .into_iter()
                    .fold(problem, |it, (place, _)| it.related(place, "defined here"));
                match strictness {
                    Strictness::Lenient => log.warning(|| problem),
                    Strictness::Exact => log.error(|| problem),
                }
            }
        }
    }

    /// What a copy of it may take of a frame.
    fn room(&self, ty: &AbiType) -> u64 {
        match *ty {
            AbiType::Aggregate(id) => {
                u64::from(self.module.aggregates[id].size + self.module.aggregates[id].align)
            }
            _ => 0,
        }
    }

    /// The caller holds a function's large parameters, so their size matters only to what lies
    /// beyond them on the stack: that is found across both them and the frame. Returns how much
    /// the parameters count towards the frame.
    fn check_own_aggregates(&self, head: &Head, notes: &Notes, log: &mut Log) -> u64 {
        let signature = &self.module.signatures[head.signature];
        let (mut passed, mut copied, mut crossed, mut beyond) = (0, 0, 0, None);
        let mut reach = |span, passed| match passed {
            ..=GIB => crossed = passed,
            _ => beyond = beyond.or(Some(span)),
        };
        for (ty, &used) in signature.params.iter().zip(&notes.used_params) {
            if let Some(span) = used {
                reach(span, passed);
            }
            passed += self.room(ty);
            if let &AbiType::Aggregate(id) = ty {
                let align = self.module.aggregates[id].align;
                copied += u64::from(Aggregate::LARGEST_IN_REGISTERS + 2 * align);
            }
        }
        if signature.named.is_some() {
            reach(head.name, passed);
        }
        let taken = copied + crossed;
        if let Some(span) = beyond {
            let message = "the parameters that come first are over the limit of 1 GiB";
            log.error(|| Problem::new(span, message));
        } else if notes.slot_size <= GIB && notes.slot_size + taken > GIB {
            log.error(|| plainly(Fault::LargeFrame(head.name)));
        }
        let is_result_large = signature.result.is_some_and(|it| self.room(&it) > GIB);
        if let Some(span) = notes.returned.filter(|_| is_result_large) {
            log.error(|| Problem::new(span, "the type of this result is over the limit of 1 GiB"));
        }
        taken
    }

    fn check_tail_call(&self, head: &Head, call: &Call, log: &mut Log) {
        let (own, callee) = (&self.plans[head.signature], &self.plans[call.signature]);
        let reason = if callee
            .args
            .iter()
            .any(|it| matches!(it.content, Content::Reference { .. }))
        {
            "an argument passes as a pointer to a copy, which would be gone".into()
        } else if callee.stack_size > own.stack_size {
            let (needed, given) = (callee.stack_size, own.stack_size);
            format!(
                "its arguments need {needed} bytes of stack, and this function was given {given}"
            )
        } else if callee.stack_align > own.stack_align.max(16) {
            "its arguments need a more aligned stack than this function was given".into()
        } else {
            return;
        };
        log.error(|| {
            Problem::new(
                call.spans[0],
                format!("this cannot be a tail call: {reason}"),
            )
        });
    }
}

fn disagreement(
    call: &Prototype,
    definition: &Prototype,
    uses_result: bool,
    strictness: Strictness,
) -> Option<String> {
    let is_exact = strictness == Strictness::Exact;
    let [args, params] = [call, definition].map(|signature| {
        let named = &signature.params[..signature.named.unwrap_or(signature.params.len())];
        Vec::from_iter(named.iter().filter(|it| !matches!(it, AbiType::Env)))
    });
    let spell = |ty: &Passed| format!("`{}`", print::abi_type(ty, |it| it.name.to_string()));
    // C front ends put `...` first in a call to a function that has no prototype, and may leave
    // it out when nothing follows it.
    if args.len() != params.len()
        && (is_exact || call.named.is_none() || definition.named.is_some())
    {
        let (passed, taken) = (args.len(), params.len());
        let plural = if passed == 1 { "" } else { "s" };
        return Some(format!(
            "has {passed} argument{plural}, but the function takes {taken}"
        ));
    }
    let has_env = |it: &Prototype| it.params.iter().any(|it| matches!(it, AbiType::Env));
    if is_exact && has_env(definition) && !has_env(call) {
        return Some("has no environment, but the function takes one".into());
    } else if is_exact
        && call.params.len() > args.len() + usize::from(has_env(call))
        && definition.named.is_none()
    {
        return Some("has variable arguments, but the function takes none".into());
    }
    let serves_as = |given: &Passed, wanted: &Passed| match (given, wanted) {
        (AbiType::Aggregate(given), AbiType::Aggregate(wanted)) => {
            given.size == wanted.size && (!is_exact || given.is_like(wanted))
        }
        (AbiType::Aggregate(_), _) | (_, AbiType::Aggregate(_)) => false,
        (AbiType::SubWord(given), AbiType::SubWord(wanted)) if is_exact => given == wanted,
        (_, AbiType::SubWord(_)) if is_exact => false,
        _ => {
            given.ty() == wanted.ty()
                || !is_exact && (given.ty(), wanted.ty()) == (Ty::Long, Ty::Word)
        }
    };
    if let Some((number, (arg, param))) = (1..)
        .zip(args.iter().zip(&params))
        .find(|(_, it)| !serves_as(it.0, it.1))
    {
        let (arg, param) = (spell(arg), spell(param));
        return Some(format!(
            "passes {arg} as argument {number}, but the function takes {param}"
        ));
    }
    let results = [call, definition].map(|it| it.result.as_ref());
    match results {
        // Only the receiver of a sub-word is sure to extend it.
        [Some(AbiType::Base(_)), Some(AbiType::SubWord(_))] if is_exact => {}
        [Some(wanted), Some(given)] if serves_as(given, wanted) => return None,
        _ if !uses_result
            && !results
                .iter()
                .any(|it| matches!(it, Some(AbiType::Aggregate(_)))) =>
        {
            return None;
        }
        _ => {}
    }
    let [wanted, given] = results.map(|ty| ty.map_or("nothing".into(), spell));
    Some(format!(
        "expects {wanted}, but the function returns {given}"
    ))
}
