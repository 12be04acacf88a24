//! The same programs, with some or all of their bodies built on demand.

use std::sync::Arc;

use qbers::build::{Declaration, Module};

use super::{body, function, header, linkage, run, without_functions};
use crate::programs::oracle::syntax::{self, Word};
use crate::programs::{cases, fault};
use crate::settings::SETTINGS;
use crate::support::{Toolchain, seeds};

/// Builds a program in which each function is built at once, or on demand and held for the
/// inliner, or on demand and streamed.
fn module(il: &'static str, random: &mut fastrand::Rng) -> Module {
    let (mut module, types) = without_functions(il);
    let types = Arc::new(types);
    let mut functions = Vec::from_iter(syntax::parse(il).functions);
    functions.sort_by_key(|it| it.0);
    for (name, source) in functions {
        let size = match random.u8(..5) {
            0 => {
                module.function(linkage(name), &function(name, &source, &types));
                continue;
            }
            1 | 2 => source.lines.len(),
            _ => 1 << 20,
        };
        for word in source.lines.iter().flat_map(|line| &line.words) {
            // It does no harm to import a name twice, or one that the module defines.
            match word {
                Word::Global("$own") => {}
                Word::Global(name) => module.import(&name[1..]),
                _ => {}
            }
        }
        let it = header(&source, &types);
        let results = &it.results;
        let mut declaration =
            Declaration::with_results(&name[1..], it.convention, &it.parameters, results);
        if it.is_variadic {
            declaration = declaration.variadic();
        }
        let types = types.clone();
        module.function_on_demand(linkage(name), declaration.size(size), move |f, values| {
            body(f, values, &source, &types)
        });
    }
    module
}

#[test]
fn end_in_the_same_state_on_any_number_of_threads() {
    for case in cases(seeds("QBERS_DEMANDED_PROGRAMS", 100)) {
        let (seed, il) = (case.seed, case.program.il.clone().leak());
        let random = &mut fastrand::Rng::with_seed(seed);
        let module = module(il, random);
        for setting in &SETTINGS[..2] {
            let options = setting.options(Toolchain::HOST);
            let [one, three] = [1, 3].map(|threads| {
                qbers::object(&[module.source()], &options.clone().threads(threads))
                    .unwrap_or_else(|error| panic!("QBERS_SEED={seed}: {error}"))
            });
            assert!(one.bytes() == three.bytes(), "QBERS_SEED={seed}");
            let options = options
                .lazy(random.u8(..4) == 0)
                .tiered(random.u8(..6) == 0);
            assert_eq!(
                fault(&case.expected, run(&module, &options)),
                None,
                "QBERS_SEED={seed} with {options:?}"
            );
        }
    }
}
