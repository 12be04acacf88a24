//! Warns of calls that disagree with a definition in the same input.

use super::Reader;
use crate::front::syntax::Problem;
use crate::image::SymbolKind;
use crate::ir::{AbiType, Signature, Ty, print};

impl Reader<'_> {
    pub(super) fn warn_of_mismatches(&mut self) {
        for &(symbol, call, place) in &self.symbols.calls {
            let info = &self.symbols.infos[symbol];
            let (Some((definition, index)), SymbolKind::Function) =
                (self.symbols.facts[symbol].definition, info.kind)
            else {
                continue;
            };
            let defined = self.module.functions[index].signature;
            if call.signature == defined {
                continue;
            }
            let [called, defined] = [call.signature, defined].map(|id| &self.module.signatures[id]);
            if let Some(fault) = self.disagreement(called, defined, call.uses_result) {
                let name = info.name.escape_ascii();
                let problem = Problem::new(place.span, format!("this call of `${name}` {fault}"));
                self.log.file = place.file;
                (self.log).warning(|| problem.related(definition, "defined here"));
            }
        }
    }

    /// Lets pass what works on every target: no `env`, an unused scalar result, a long for a word.
    fn disagreement(
        &self,
        call: &Signature,
        definition: &Signature,
        uses_result: bool,
    ) -> Option<String> {
        let [args, params] = [call, definition].map(|signature| {
            let named = &signature.params[..signature.named.unwrap_or(signature.params.len())];
            Vec::from_iter(named.iter().copied().filter(|&it| it != AbiType::Env))
        });
        let spell = |ty| format!("`{}`", print::abi_type(ty, &self.types.aggregates));
        // C front ends put `...` first in a call to a function that has no prototype, and may leave
        // it out when nothing follows it.
        if args.len() != params.len() && (call.named.is_none() || definition.named.is_some()) {
            let (passed, taken) = (args.len(), params.len());
            let plural = if passed == 1 { "" } else { "s" };
            return Some(format!(
                "has {passed} argument{plural}, but the function takes {taken}"
            ));
        }
        for (number, (&arg, &param)) in (1..).zip(args.iter().zip(&params)) {
            if !self.serves_as(arg, param) {
                let (arg, param) = (spell(arg), spell(param));
                return Some(format!(
                    "passes {arg} as argument {number}, but the function takes {param}"
                ));
            }
        }
        let results = [call.result, definition.result];
        let is_aggregate = |ty: &Option<_>| matches!(ty, Some(AbiType::Aggregate(_)));
        match results {
            [Some(wanted), Some(given)] if self.serves_as(given, wanted) => return None,
            _ if !uses_result && !results.iter().any(is_aggregate) => return None,
            _ => {}
        }
        let [wanted, given] = results.map(|ty| ty.map_or("nothing".into(), spell));
        Some(format!(
            "expects {wanted}, but the function returns {given}"
        ))
    }

    fn serves_as(&self, given: AbiType, wanted: AbiType) -> bool {
        match (given, wanted) {
            (AbiType::Aggregate(given), AbiType::Aggregate(wanted)) => {
                self.types.aggregates[given].size == self.types.aggregates[wanted].size
            }
            (AbiType::Aggregate(_), _) | (_, AbiType::Aggregate(_)) => false,
            _ => given.ty() == wanted.ty() || (given.ty(), wanted.ty()) == (Ty::Long, Ty::Word),
        }
    }
}
