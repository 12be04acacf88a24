//! Gates: the lasting addresses of functions that can be redefined.
//!
//! A gate is a stub that jumps through a word of data. Callers and function pointers hold the
//! gate's address, so one atomic store redirects them all, and no running code is ever rewritten.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::memory::{Extent, Memory};
use super::tools::Tools;
use super::unwind::OwnTable;
use crate::arch::host;
use crate::base::Error;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Gate {
    pub address: usize,
    slot: usize,
}

pub(super) struct Gates {
    tools: Tools,
    banks: Vec<(Option<OwnTable>, Memory)>,
    free: Vec<Gate>,
}

impl Gates {
    pub fn new(tools: Tools) -> Gates {
        Gates {
            tools,
            banks: Vec::new(),
            free: Vec::new(),
        }
    }

    /// A gate that must be pointed somewhere before it is called.
    pub fn open(&mut self) -> Result<Gate, Error> {
        loop {
            match self.free.pop() {
                Some(gate) => return Ok(gate),
                None => self.grow()?,
            }
        }
    }

    pub fn close(&mut self, gate: Gate) {
        self.free.push(gate);
    }

    pub fn point(&self, gate: Gate, target: usize) {
        // SAFETY: the slot is an aligned word of one of the banks, only ever stored to from here.
        unsafe { AtomicUsize::from_ptr(gate.slot as *mut usize) }.store(target, Ordering::SeqCst);
    }

    fn grow(&mut self) -> Result<(), Error> {
        let page = region::page::size();
        let extents = [page, page / host::STUB_SIZE * 8].map(|size| Extent { size, align: 8 });
        let mut gates = Vec::new();
        let bank = Memory::new(extents[0], extents[1], None, |code, data| {
            for (stub, slot) in code
                .chunks_mut(host::STUB_SIZE)
                .zip(data.chunks_mut(8))
                .rev()
            {
                let (address, slot) = (stub.as_ptr() as usize, slot.as_mut_ptr() as usize);
                stub.copy_from_slice(&host::stub(address, slot));
                gates.push(Gate { address, slot });
            }
            Ok(())
        })?;
        self.tools
            .tell_perf([(bank.code.clone(), &b"[engine stubs]"[..])].into_iter())?;
        let frames = || OwnTable::new(host::MACHINE, std::iter::empty(), bank.code.clone());
        self.banks
            .push(((!self.tools.no_unwinding).then(frames), bank));
        self.free = gates;
        Ok(())
    }
}
