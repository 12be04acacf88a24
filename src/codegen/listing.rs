//! Prints the machine function for `--dump`.
//!
//! After allocation it is the assembly itself. Before, each instruction is printed with stand-in
//! registers, whose names are then replaced by those of the virtual ones.

use std::fmt::Write;

use super::mach::{Constant, Edge, Operand, Role, VReg};
use super::regalloc::Location;
use super::{Emitter, Generator, Label, Op, Settings, Target, buffer};
use crate::base::Id;
use crate::ir::{self, Width};
use crate::machine::{PReg, RegSet};

impl<T: Target> Generator<T> {
    /// Returns the text of the function that was selected from `source`.
    pub fn listing(
        &mut self,
        source: &ir::Function,
        settings: &Settings,
        is_allocated: bool,
    ) -> String {
        let settings = &Settings {
            is_text: true,
            ..*settings
        };
        if is_allocated {
            let code = self.emit(source, settings);
            let text = String::from_utf8_lossy(&code.body);
            let instructions = text.lines().filter(|line| !line.starts_with("\t."));
            return instructions.flat_map(|line| [line, "\n"]).collect();
        }
        self.frame.lay_out(source, 0, RegSet::EMPTY);
        let mut text = String::new();
        for block in self.func.blocks.ids() {
            let func = &self.func;
            let info = func.blocks[block];
            let names = |vregs: Vec<_>| {
                Vec::from_iter(vregs.into_iter().map(|vreg| self.name(vreg))).join(", ")
            };
            let params = names(func.params[info.params].iter().copied().map(Some).collect());
            let runs = info.frequency;
            _ = writeln!(text, "@b{}({params}) # runs {runs:.3}", block.index());
            let describe = |edge: &Edge| {
                let args = names(func.args[edge.args].to_vec());
                format!("@b{}({args})", edge.to.index())
            };
            let edges: Vec<_> = func.edges(block).iter().map(describe).collect();
            for at in info.insts.positions() {
                text += &self.instruction(source, settings, at);
            }
            if !edges.is_empty() {
                _ = writeln!(text, "\tto {}", edges.join(", "));
            }
        }
        text
    }

    /// Returns the text for a virtual register, or for an undefined argument.
    fn name(&self, vreg: Option<VReg>) -> String {
        match vreg.map(|it| (it.index(), self.func.vregs[it].constant)) {
            Some((_, Some(Constant::Vector(id)))) => format!("<{:#034x}>", self.func.vectors[id]),
            Some((_, Some(constant))) => format!("<{constant:?}>"),
            Some((index, None)) => format!("v{index}"),
            None => "undefined".into(),
        }
    }

    /// Returns the text of the instruction at position `at`, followed by its fixed operands.
    fn instruction(&mut self, source: &ir::Function, settings: &Settings, at: usize) -> String {
        let (ordinary, roots) = self.func.split_roots(&self.func.insts[at]);
        let operands = self.func.operands[ordinary].to_vec();
        let fixed = |it: &Operand| it.place.fixed();
        let mut free = settings.registers().allocatable - self.func.insts[at].clobbers;
        operands.iter().for_each(|it| free -= fixed(it));
        let mut stand_in = |it: &Operand| {
            let reg = fixed(it).or((free & RegSet::class(self.func.vregs[it.vreg].class)).first());
            free -= reg;
            reg.unwrap_or(PReg::int(0))
        };
        let regs: Vec<_> = operands.iter().map(&mut stand_in).collect();
        let locations: Vec<_> = regs.iter().copied().map(Location::Reg).collect();

        self.buffer.reset(source.symbol, 1, settings);
        let mut out = T::Emitter::new(&mut self.buffer, &self.frame, settings);
        match self.ops[at] {
            Op::Target(inst) => out.inst(inst, &locations),
            Op::Call(callee, ..) => out.call(callee),
            Op::SiblingCall(callee, _) => out.sibling_call(callee, self.frame.freed, false),
            Op::Branch(test) => out.branch(test, &locations, true, Label::new(0)),
            Op::Enter => out.buffer().print(format_args!("\tenter")),
            Op::Keep => {
                let name = T::register_name(regs[0], Width::Long);
                out.buffer().print(format_args!("\tkeep {name}"));
            }
            Op::Switch(_) => out.buffer().print(format_args!("\tswitch")),
            Op::Return => out.ret(false),
            Op::Trap(_) => out.trap(),
            Op::Jump => return String::new(),
        }
        let code = buffer::finish::<T>(&mut out, settings.names());
        drop(out);
        let printed = String::from_utf8_lossy(&code.body);

        let renamed = |token: &str| {
            let bare = token.trim_start_matches('%');
            let is_named = |reg| {
                Width::ALL
                    .iter()
                    .any(|&it| T::register_name(reg, it) == bare)
            };
            let mut pairs = operands.iter().zip(&regs);
            let found = pairs.find(|(it, reg)| fixed(it).is_none() && is_named(**reg));
            found.map_or(token.into(), |(it, _)| self.name(Some(it.vreg)))
        };
        let is_in_token = |it: char| it.is_alphanumeric() || it == '%';
        let mut text = String::new();
        for part in printed.trim_end().split_inclusive(|it| !is_in_token(it)) {
            let token = part.trim_end_matches(|it| !is_in_token(it));
            text += &(renamed(token) + &part[token.len()..]);
        }
        for (operand, reg) in operands.iter().filter_map(|it| Some((it, fixed(it)?))) {
            let name = self.name(Some(operand.vreg));
            let reg = T::register_name(reg, Width::Long);
            _ = match operand.role {
                Role::Use | Role::LateUse => write!(text, "; {reg} = {name}"),
                Role::Def | Role::EarlyDef => write!(text, "; {name} = {reg}"),
            };
        }
        for pair in self.func.operands[roots].chunks(2) {
            let [old, new] = [pair[0], pair[1]].map(|it| self.name(Some(it.vreg)));
            _ = write!(text, "; {new} = relocated {old}");
        }
        text + "\n"
    }
}
