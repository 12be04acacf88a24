//! Call plans, which say in which register or at which stack offset each piece of a signature is
//! passed. Each ABI in `arch` builds its plans with the methods here.
//!
//! A *piece* is one register or one stack location of a call.

use crate::base::Shelf;
use crate::ir::{AbiType, Access, SigId, Ty, UnaryOp};
use crate::machine::{Class, PReg};

/// The plan of each signature in the program.
pub(crate) type Plans = Shelf<SigId, Box<CallPlan>>;

/// Where a piece is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    Reg(PReg),
    /// The piece is this many bytes above the stack pointer at the call.
    Stack(u32),
}

/// What a piece holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// A scalar or a whole vector, and the extension, if any, that the sender applies to it.
    Scalar(Option<UnaryOp>),
    /// A sub-word with this extension, which takes only its own bytes of the stack.
    Packed(UnaryOp),
    /// These bytes of an aggregate, or of a vector that is passed as two longs.
    Part { offset: u32, size: u32 },
    /// A whole aggregate, copied to the stack. In the IR the piece is a pointer to it.
    Copy { size: u32, align: u32 },
    /// The address of a copy of an aggregate or a vector, which the sender makes.
    Reference { size: u32, align: u32 },
    /// The address of the memory that receives an aggregate result.
    ResultPointer,
}

/// One register or stack location of a lowered call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    /// The index of the parameter that it comes from. It is zero for a piece of the result, and for
    /// the result pointer.
    pub param: usize,
    pub content: Content,
    pub ty: Ty,
    pub place: Passing,
}

impl Piece {
    pub fn new(param: usize, content: Content, ty: Ty, place: Passing) -> Piece {
        Piece {
            param,
            content,
            ty,
            place,
        }
    }

    /// Returns the piece for a scalar parameter or result.
    pub fn scalar(param: usize, of: AbiType, place: Passing) -> Piece {
        let extension = match of {
            AbiType::SubWord(op) => Some(op),
            _ => None,
        };
        Piece::new(param, Content::Scalar(extension), of.ty(), place)
    }

    /// Returns a piece that is an address in the IR.
    pub fn pointer(param: usize, content: Content, place: Passing) -> Piece {
        Piece::new(param, content, Ty::Long, place)
    }

    /// Returns the access that reads a scalar piece from the stack.
    pub fn access(&self) -> Access {
        match self.content {
            Content::Packed(op) if let Some((width, signed)) = op.extension() => Access {
                signed,
                ..Access::plain(width)
            },
            _ => Access::plain(self.ty.width()),
        }
    }

    /// Returns the number of bytes that a scalar piece has on the stack.
    pub fn size(&self) -> u32 {
        self.access().width.bytes()
    }

    /// Returns the piece's register, or `None` if it is on the stack.
    pub fn reg(&self) -> Option<PReg> {
        match self.place {
            Passing::Reg(reg) => Some(reg),
            Passing::Stack(_) => None,
        }
    }
}

/// The places of all the pieces of one signature. Caller and callee follow the same plan.
#[derive(Clone, Debug, Default)]
pub(crate) struct CallPlan {
    pub args: Vec<Piece>,
    /// The pieces of the result, which are all in registers.
    pub results: Vec<Piece>,
    /// The size of the stack arguments in bytes.
    pub stack_size: u32,
    /// The alignment of the stack arguments, or zero if there are none.
    pub stack_align: u32,
    /// The bytes of stack that the callee frees: all its stack arguments in `tailcc`, and none in C.
    pub freed: u32,
    /// How many argument registers of each class have been assigned or skipped.
    pub spent: [usize; 2],
    /// A register that the caller sets to a constant, such as `al` in a variadic System V call.
    pub preset: Option<(PReg, u64)>,
    /// The call must not go through the PLT, as when it passes a value in a register that lazy
    /// binding may overwrite.
    pub avoids_plt: bool,
    /// Each parameter and the result is one unchanged piece, so there is nothing to split.
    pub is_plain: bool,
    pub is_variadic: bool,
    /// The call is a system call.
    pub is_system: bool,
    pub is_tailcc: bool,
}

impl CallPlan {
    /// Starts a plan for an ABI that returns a result where it would pass a first argument of that
    /// type. `pass` assigns such an argument. If it goes by reference, the caller instead passes a
    /// result pointer, in the place that `pointer` picks.
    pub fn returning(
        result: Option<AbiType>,
        pass: impl FnOnce(&mut CallPlan, AbiType),
        pointer: impl FnOnce(&mut CallPlan) -> Passing,
    ) -> CallPlan {
        let mut plan = CallPlan::default();
        let mut first = CallPlan::default();
        if let Some(result) = result {
            pass(&mut first, result);
        }
        let is_reference = |piece: &Piece| matches!(piece.content, Content::Reference { .. });
        if first.args.iter().any(is_reference) {
            let place = pointer(&mut plan);
            plan.pass_pointer(0, Content::ResultPointer, place);
        } else {
            plan.results = first.args;
        }
        plan
    }

    /// Adds an argument piece that is an address in the IR.
    pub fn pass_pointer(&mut self, param: usize, content: Content, place: Passing) {
        self.args.push(Piece::pointer(param, content, place));
    }

    /// Takes the next of `regs`, which are the argument registers of `class`. Returns `None` if
    /// they have run out.
    pub fn next_reg(&mut self, class: Class, regs: &[PReg]) -> Option<Passing> {
        let reg = regs.get(self.spent[class as usize])?;
        self.spent[class as usize] += 1;
        Some(Passing::Reg(*reg))
    }

    /// Takes the next `size` bytes of the stack, rounded up to a multiple of eight.
    pub fn next_stack(&mut self, size: u32, align: u32) -> Passing {
        self.next_packed(size.next_multiple_of(8), align)
    }

    /// Takes the next stack slot for a scalar, which has eight bytes, or for a vector, which has 16
    /// and is aligned to that.
    pub fn next_slot(&mut self, ty: Ty) -> Passing {
        let size = ty.bytes().max(8);
        self.next_packed(size, size)
    }

    /// Takes exactly the next `size` bytes of the stack.
    pub fn next_packed(&mut self, size: u32, align: u32) -> Passing {
        let offset = self.stack_size.next_multiple_of(align);
        // The limit keeps the sum from overflowing. The checker has made sure that no argument
        // beyond it is used.
        self.stack_size = (offset + size).min(3 << 29);
        self.stack_align = self.stack_align.max(align);
        Passing::Stack(offset)
    }

    /// Returns whether a call with this plan passes exactly the pieces that a function with the
    /// plan `callee` expects, and reads only results that it returns.
    pub fn fits(&self, callee: &CallPlan) -> bool {
        let copy =
            |piece: &Piece| matches!(piece.content, Content::Copy { .. }).then_some(piece.content);
        let same =
            |(a, b): (&Piece, &Piece)| a.ty == b.ty && a.place == b.place && copy(a) == copy(b);
        self.is_tailcc == callee.is_tailcc
            && self.args.len() == callee.args.len()
            && self.results.len() <= callee.results.len()
            && self.args.iter().zip(&callee.args).all(same)
            && self.results.iter().zip(&callee.results).all(same)
    }
}
