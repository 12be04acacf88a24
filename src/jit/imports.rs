//! What one module or piece takes from the host.

use std::sync::Arc;

use super::Linker;
use super::address::Address;
use super::exit::{self, Exits};
use crate::base::{Error, HashMap, Options};
use crate::image::{SymbolInfo, SymbolKind};
use crate::ir;
use crate::opt;

pub(super) struct Imports {
    linker: Linker,
    pub exits: Arc<Exits>,
    /// Supplies the functions that register with `exits`, once something has needed one.
    exit_linker: Option<Linker>,
    /// What the host has said already, so that it is asked only once.
    answers: HashMap<Box<[u8]>, Option<Address>>,
}

impl Imports {
    pub fn new(linker: &Linker) -> Imports {
        Imports {
            linker: linker.clone(),
            exits: Arc::default(),
            exit_linker: None,
            answers: HashMap::default(),
        }
    }

    pub fn linker(&self) -> &Linker {
        &self.linker
    }

    /// Keeps the optimiser from taking the host's own `$sqrt`, say, for the C library's.
    pub fn mark_foreign(
        &mut self,
        module: &mut ir::Module,
        options: &Options,
    ) -> Result<(), Error> {
        for symbol in (module.symbols.iter_mut()).filter(|it| opt::is_builtin_name(it, options)) {
            let own = self.linker.find_own(&symbol.name)?;
            symbol.is_foreign = own.is_some();
            let answer = match own {
                None => self.linker.find_system(&symbol.name)?,
                own => own,
            };
            self.answers.insert(symbol.name.clone(), answer);
        }
        Ok(())
    }

    pub fn find(&mut self, symbol: &SymbolInfo) -> Result<Option<Address>, Error> {
        let name = &*symbol.name;
        if symbol.kind != SymbolKind::Import {
            return Ok(None);
        } else if let Some(answer) = self.answers.get(name) {
            return Ok(answer.clone());
        }
        let answer = match self.linker.find_own(name)? {
            None if self.linker.sees_process()
                && exit::NAMES.iter().any(|it| it.as_bytes() == name) =>
            {
                let linker = || self.exits.linker().with_tools(self.linker.tools());
                self.exit_linker.get_or_insert_with(linker).find_own(name)?
            }
            None => self.linker.find_system(name)?,
            own => own,
        };
        Ok(self.answers.entry(name.into()).or_insert(answer).clone())
    }
}
