//! Where a signature's values travel.

use crate::base::Shelf;
use crate::ir::{AbiType, Access, SigId, Ty, UnaryOp};
use crate::machine::{Class, PReg};

pub(crate) type Plans = Shelf<SigId, Box<CallPlan>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    Reg(PReg),
    /// This far above the stack pointer at the call.
    Stack(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// A scalar, which the sender extends in this way to fill the piece.
    Scalar(Option<UnaryOp>),
    /// A sub-word with this extension, which takes only its own bytes of the stack.
    Packed(UnaryOp),
    /// These bytes of an aggregate.
    Part { offset: u32, size: u32 },
    /// A whole aggregate, copied to the stack. In the IR the piece is a pointer to it.
    Copy { size: u32, align: u32 },
    /// The address of a copy of an aggregate, which the sender makes.
    Reference { size: u32, align: u32 },
    /// The address of the memory that receives an aggregate result.
    ResultPointer,
}

/// One value of a lowered call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    /// The index of the parameter that it comes from; zero for what belongs to the result.
    pub param: usize,
    pub content: Content,
    pub ty: Ty,
    pub place: Passing,
}

impl Piece {
    pub fn scalar(param: usize, of: AbiType, place: Passing) -> Piece {
        let extension = if let AbiType::SubWord(op) = of {
            Some(op)
        } else {
            None
        };
        Piece {
            param,
            content: Content::Scalar(extension),
            ty: of.ty(),
            place,
        }
    }

    /// A piece that is an address.
    pub fn pointer(param: usize, content: Content, place: Passing) -> Piece {
        Piece {
            param,
            content,
            ty: Ty::Long,
            place,
        }
    }

    /// How a scalar is read from the stack.
    pub fn access(&self) -> Access {
        match self.content {
            Content::Packed(op) if let Some((width, signed)) = op.extension() => Access {
                signed,
                ..Access::plain(width)
            },
            _ => Access::plain(self.ty.width()),
        }
    }

    /// How many bytes of the stack it takes.
    pub fn size(&self) -> u32 {
        self.access().width.bytes()
    }

    pub fn reg(&self) -> Option<PReg> {
        if let Passing::Reg(reg) = self.place {
            Some(reg)
        } else {
            None
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct CallPlan {
    pub args: Vec<Piece>,
    /// These are all in registers.
    pub results: Vec<Piece>,
    pub stack_size: u32,
    pub stack_align: u32,
    /// How many argument registers of each class are spent.
    pub spent: [usize; 2],
    /// A register that the caller sets to a constant.
    pub preset: Option<(PReg, u64)>,
    /// It uses a register that the dynamic linker would not keep on a first call through the PLT.
    pub avoids_plt: bool,
    /// Each value travels as itself, so there is nothing to split.
    pub is_plain: bool,
    pub is_variadic: bool,
    /// It enters the kernel.
    pub is_system: bool,
}

impl CallPlan {
    /// The start of a plan whose result comes back where `pass` would send a first argument. If
    /// that is by reference, the caller passes a pointer in the place that `pointer` picks.
    pub fn returning(
        result: Option<AbiType>,
        pass: impl FnOnce(&mut CallPlan, AbiType),
        pointer: impl FnOnce(&mut CallPlan) -> Passing,
    ) -> CallPlan {
        let (mut plan, mut first) = (CallPlan::default(), CallPlan::default());
        if let Some(result) = result {
            pass(&mut first, result);
        }
        if first
            .args
            .iter()
            .any(|piece| matches!(piece.content, Content::Reference { .. }))
        {
            let place = pointer(&mut plan);
            plan.args
                .push(Piece::pointer(0, Content::ResultPointer, place));
        } else {
            plan.results = first.args;
        }
        plan
    }

    /// The next of `regs`, which are the argument registers of `class`.
    pub fn next_reg(&mut self, class: Class, regs: &[PReg]) -> Option<Passing> {
        let reg = regs.get(self.spent[class as usize])?;
        self.spent[class as usize] += 1;
        Some(Passing::Reg(*reg))
    }

    /// The next stack space, in units of eight bytes.
    pub fn next_stack(&mut self, size: u32, align: u32) -> Passing {
        self.next_packed(size.next_multiple_of(8), align)
    }

    /// Likewise, of just this size.
    pub fn next_packed(&mut self, size: u32, align: u32) -> Passing {
        let offset = self.stack_size.next_multiple_of(align);
        // The reader has seen to it that nothing further up is used.
        self.stack_size = (offset + size).min(3 << 29);
        self.stack_align = self.stack_align.max(align);
        Passing::Stack(offset)
    }

    /// Whether a call made by this plan hands a function defined by `callee` just what it expects,
    /// and takes from it no more than it gives.
    pub fn fits(&self, callee: &CallPlan) -> bool {
        let copy =
            |piece: &Piece| matches!(piece.content, Content::Copy { .. }).then_some(piece.content);
        let same =
            |(a, b): (&Piece, &Piece)| a.ty == b.ty && a.place == b.place && copy(a) == copy(b);
        self.args.len() == callee.args.len()
            && self.results.len() <= callee.results.len()
            && self.args.iter().zip(&callee.args).all(same)
            && self.results.iter().zip(&callee.results).all(same)
    }
}
