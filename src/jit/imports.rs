//! What one module or piece takes from the host.

use std::sync::Arc;

use super::Linker;
use super::address::Address;
use super::exit::{self, Exits};
use crate::base::{Error, Options};
use crate::image::{SymbolInfo, SymbolKind};
use crate::ir;
use crate::opt;

pub(super) struct Imports {
    linker: Linker,
    pub exits: Arc<Exits>,
    /// Supplies the functions that register with `exits`, once something has needed one.
    exit_linker: Option<Linker>,
    /// What the host has said already, so that it is asked only once.
    answers: Vec<(Box<[u8]>, Option<Address>)>,
}

impl Imports {
    pub fn new(linker: &Linker) -> Imports {
        Imports {
            linker: linker.clone(),
            exits: Arc::default(),
            exit_linker: None,
            answers: Vec::new(),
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
            let answer = self.linker.find_own(&symbol.name)?;
            symbol.is_foreign = answer.is_some();
            self.answers.push((symbol.name.clone(), answer));
        }
        Ok(())
    }

    pub fn find(&mut self, symbol: &SymbolInfo) -> Result<Option<Address>, Error> {
        let name = &*symbol.name;
        let own = match self.answers.iter().find(|it| *it.0 == *name) {
            _ if symbol.kind != SymbolKind::Import => return Ok(None),
            Some((_, answer)) => answer.clone(),
            None => self.linker.find_own(name)?,
        };
        if own.is_none()
            && self.linker.sees_process()
            && exit::NAMES.iter().any(|it| it.as_bytes() == name)
        {
            let linker = || self.exits.linker().with_tools(self.linker.tools());
            return self.exit_linker.get_or_insert_with(linker).find_own(name);
        }
        Ok(own.or_else(|| self.linker.find_system(name)))
    }
}
