//! Finds thread-locals. Linkers rewrite some of these sequences, so they are exactly those of the
//! ABIs, padding included.

use iced_x86::OpKind;

use super::super::arg::{Arg, Mem, ThreadPointer, Via};
use super::super::form;
use super::super::inst::{Cc, ShiftOp};
use super::super::regs::{R11, RDI};
use super::{CALL, CALL_INDIRECT, Emitter, long};
use crate::codegen::TlsModel;
use crate::image::{RelocTarget, Routine};
use crate::ir::{Symbol, Width};
use crate::machine::PReg;

impl Emitter<'_> {
    pub(super) fn thread_local(&mut self, dst: PReg, symbol: Symbol) {
        let linked = |via| Mem::linked(via, RelocTarget::Symbol(symbol), 0);
        let within = Mem {
            base: Some(dst),
            ..linked(Via::ThreadOffset)
        };
        match self.settings.tls_model(symbol) {
            TlsModel::LocalExec => {
                self.load_bits(dst, Width::Long, Arg::ThreadPointer(ThreadPointer::Own));
                self.lea(dst, within);
            }
            TlsModel::InitialExec => {
                self.load_bits(dst, Width::Long, Arg::ThreadPointer(ThreadPointer::Own));
                let offset = Arg::Mem(linked(Via::ThreadOffsetInGot));
                self.apply(&form::ADD, Width::Long, long(dst), offset);
            }
            TlsModel::GeneralDynamic => {
                self.prefix(&[0x66]);
                self.lea(RDI, linked(Via::TlsDescriptor));
                self.prefix(&[0x66, 0x66, 0x48]);
                self.put(
                    CALL,
                    &[Arg::function(RelocTarget::Runtime(Routine::ThreadAddress))],
                );
            }
            TlsModel::Descriptor => {
                self.load_bits(RDI, Width::Long, Arg::Mem(linked(Via::TlsDescriptor)));
                self.put(CALL_INDIRECT, &[Arg::Mem(Mem::at(RDI, 0))]);
            }
            TlsModel::Indexed => {
                let index =
                    Mem::linked(Via::Distance, RelocTarget::Runtime(Routine::ThreadIndex), 0);
                self.load_bits(dst, Width::Word, Arg::Mem(index));
                let times_eight = form::shift(ShiftOp::Shl, Width::Long, Some(3));
                self.put(times_eight, &[long(dst), Arg::Imm(3, OpKind::Immediate8)]);
                self.apply(
                    &form::ADD,
                    Width::Long,
                    long(dst),
                    Arg::ThreadPointer(ThreadPointer::Blocks),
                );
                self.load_bits(dst, Width::Long, Arg::Mem(Mem::at(dst, 0)));
                self.lea(dst, within);
            }
            // The word after the table's address holds a routine that makes the block, and changes
            // only `r11`. The descriptor's second word is the variable's offset in the block.
            TlsModel::Table(offset) => {
                let local = |offset| Arg::ThreadPointer(ThreadPointer::Local(offset));
                let descriptor = linked(Via::TlsDescriptor);
                self.load_bits(dst, Width::Long, local(offset));
                self.load_bits(dst, Width::Long, Arg::Mem(within));
                self.apply(&form::TEST, Width::Long, long(dst), long(dst));
                self.unless(Cc::NotEqual, |this| {
                    this.lea(R11, descriptor);
                    this.put(CALL_INDIRECT, &[local(offset + 8)]);
                    this.apply(&form::MOV, Width::Long, long(dst), long(R11));
                });
                self.apply(
                    &form::ADD,
                    Width::Long,
                    long(dst),
                    Arg::Mem(descriptor.plus(8)),
                );
            }
        }
    }
}
