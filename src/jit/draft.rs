//! A module or a piece that has been compiled, and has yet to be linked.

use super::deferred::{Deferred, Unattached};
use super::imports::Imports;
use super::link::{Resolve, link};
use super::thread;
use super::unit::Unit;
use crate::base::{Diagnostic, Error, Options};
use crate::compile::{Destination, compile};
use crate::front::{Program, Surroundings};
use crate::image::{Image, SymbolKind};

pub(super) struct Draft {
    image: Image,
    imports: Imports,
    deferred: Option<Unattached>,
    pub warnings: Vec<Diagnostic>,
}

impl Draft {
    /// `is_known` tells the names that need not be imported from the host.
    pub fn new(
        program: Program,
        surroundings: &dyn Surroundings,
        options: &Options,
        mut imports: Imports,
        is_known: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Draft, Error> {
        let options = &Options {
            thread_table: thread::table_offset(),
            ..options.clone()
        };
        // A name that is missing may be one that only dead code uses, which takes compiling to tell.
        let mut defers = options.lazy || options.tiered;
        for symbol in program.declared.module.symbols.iter() {
            defers = defers
                && (symbol.kind != SymbolKind::Import
                    || is_known(&symbol.name)
                    || imports.find(symbol)?.is_some());
        }
        let (image, deferred, warnings) = if defers {
            let (image, deferred, warnings) =
                Deferred::start(program, surroundings, options, imports.linker())?;
            (image, Some(deferred), warnings)
        } else {
            let (image, report) = compile(program, surroundings, options, Destination::Memory)?;
            (image, None, report.warnings)
        };
        Ok(Draft {
            image,
            imports,
            deferred,
            warnings,
        })
    }

    pub fn link(self, resolve: Resolve) -> Result<Unit, Error> {
        let mut unit = link(self.image, self.imports, self.deferred.is_some(), resolve)?;
        self.deferred
            .into_iter()
            .try_for_each(|it| it.attach(&mut unit))?;
        Ok(unit)
    }
}
