//! Indirect call promotion: a call that mostly goes to one function tests for it, and calls it
//! directly. That call can then be inlined.
//!
//! ```text
//! %r = call %p(%x)      =>      if %p == $f then %r = call $f(%x) else %r = call %p(%x)
//! ```
//!
//! The pass runs before calls are lowered, while each has at most one result.

use crate::ir::{Cond, Exit, Function, Inst, Ty, UsualCallee, Writer};
use crate::opt::{Context, Outcome};

pub(crate) fn devirtualise(func: &mut Function, _: &Context) -> Outcome {
    let calls = std::mem::take(&mut func.feedback.usual_callees);
    if calls.is_empty() {
        return Outcome::UNCHANGED;
    }
    // Later calls go first, so that the earlier ones are still in their blocks.
    calls.into_iter().rev().for_each(|it| test_for(func, it));
    Outcome::CHANGED
}

fn test_for(func: &mut Function, usual: UsualCallee) {
    let UsualCallee { block, call, .. } = usual;
    let index = func.body(block).iter().rposition(|&it| it == call);
    let (Some(index), Inst::Call(signature, operands)) = (index, func[call]) else {
        return;
    };
    let rest = func.split_block(block, index + 1);
    func.retain_body(block, |_, it| it != call);
    func.loc = func.values[call].loc;
    func.set_exit_loc(block, func.loc);
    let ty = func.ty(call);
    let mut operands = func[operands].to_vec();
    let pointer = operands[0];
    let known = func.constant(Inst::Global(usual.callee, 0), Ty::Long);
    let mut out = Writer::new(func);
    let arms = [known, pointer].map(|callee| {
        operands[0] = callee;
        let arm = out.func.add_block(&[]);
        let operands = out.func.list(&operands);
        let result = out.append(arm, |out| out.push(Inst::Call(signature, operands), ty));
        let results = out.func.list((ty != Ty::Void).then_some(result).as_slice());
        out.func.set_jump(arm, rest, results);
        out.func.edge_to(arm, &[])
    });
    let is_usual = Inst::Compare(Cond::Eq, pointer, known);
    let is_usual = out.append(block, |out| out.push(is_usual, Ty::Word));
    drop(out);
    func.set_exit(block, Exit::Branch(is_usual), &arms);
    func.set_shares(block, [usual.share, 1.0 - usual.share]);
    // The call's users now get whichever result there is.
    func[call] = Inst::Param;
    func.set_params(rest, (ty != Ty::Void).then_some(call).as_slice());
}
