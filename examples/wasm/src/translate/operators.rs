//! The table from scalar operators to the methods that translate them.

use qbers::build::Type::{
    Double, Long, SignedByte, SignedHalf, Single, UnsignedByte, UnsignedHalf, Word,
};
use qbers::build::{Binary, Comparison, Unary};
use wasmparser::Operator::{self, *};

use super::Translator;
use super::calls::Position::{Inner, Tail};
use super::numeric::Sign::{Signed, Unsigned};
use crate::layout::Area;
use crate::trap::Trap;

impl Translator<'_> {
    /// Translates any operator but those on vectors and the atomic ones.
    ///
    /// This is inlined into each of the visitor's methods, where the operator is known. So the
    /// commonest operators, which it names itself, need no second dispatch.
    #[inline(always)]
    pub fn operator(&mut self, operator: &Operator) {
        match *operator {
            LocalGet { local_index } => self.local_get(local_index),
            LocalSet { local_index } => self.local_set(local_index),
            LocalTee { local_index } => self.local_tee(local_index),
            I32Const { value } => self.push(value),
            I32Add => self.binary(Binary::Add),
            _ => self.other_operator(operator),
        }
    }

    #[rustfmt::skip]
    fn other_operator(&mut self, operator: &Operator) {
        match *operator {
            Nop => {}
            Unreachable => self.trap(Trap::Unreachable),
            Block { blockty } => self.begin_block(blockty),
            Loop { blockty } => self.begin_loop(blockty),
            If { blockty } => self.begin_if(blockty),
            Else => self.begin_else(),
            End => self.end(),
            Br { relative_depth } => self.br(relative_depth),
            BrIf { relative_depth } => self.br_if(relative_depth),
            BrTable { ref targets } => self.br_table(targets),
            BrOnNull { relative_depth } => self.br_on_null(relative_depth),
            BrOnNonNull { relative_depth } => self.br_on_non_null(relative_depth),
            Return => self.ret(),

            Call { function_index } => self.call_function(function_index, Inner),
            ReturnCall { function_index } => self.call_function(function_index, Tail),
            CallIndirect { type_index, table_index } => {
                self.call_indirect(type_index, table_index, Inner)
            }
            ReturnCallIndirect { type_index, table_index } => {
                self.call_indirect(type_index, table_index, Tail)
            }
            CallRef { type_index } => self.call_ref(type_index, Inner),
            ReturnCallRef { type_index } => self.call_ref(type_index, Tail),

            TryTable { ref try_table } => self.begin_try(try_table),
            Throw { tag_index } => self.throw(tag_index),
            ThrowRef => self.throw_ref(),

            Drop => _ = self.stack.pop(),
            Select | TypedSelect { .. } => self.select(),
            GlobalGet { global_index } => self.global_get(global_index),
            GlobalSet { global_index } => self.global_set(global_index),

            RefNull { .. } => self.push(0i64),
            RefFunc { function_index } => self.ref_func(function_index),
            RefAsNonNull => self.ref_as_non_null(),
            TableGet { table } => self.table_get(table),
            TableSet { table } => self.table_set(table),
            TableSize { table } => self.table_size(table),
            TableGrow { table } => self.table_grow(table),
            TableFill { table } => self.table_fill(table),
            TableCopy { dst_table, src_table } => self.table_copy(dst_table, src_table),
            TableInit { elem_index, table } => self.table_init(table, elem_index),
            ElemDrop { elem_index } => self.drop_segment("drop_elements", Area::Elements, elem_index),

            I32Load { memarg } => self.load(memarg, Word),
            I64Load { memarg } => self.load(memarg, Long),
            F32Load { memarg } => self.load(memarg, Single),
            F64Load { memarg } => self.load(memarg, Double),
            I32Load8S { memarg } => self.load_narrow(memarg, SignedByte),
            I32Load8U { memarg } => self.load_narrow(memarg, UnsignedByte),
            I32Load16S { memarg } => self.load_narrow(memarg, SignedHalf),
            I32Load16U { memarg } => self.load_narrow(memarg, UnsignedHalf),
            I64Load8S { memarg } => self.load_long(memarg, SignedByte, Signed),
            I64Load8U { memarg } => self.load_long(memarg, UnsignedByte, Unsigned),
            I64Load16S { memarg } => self.load_long(memarg, SignedHalf, Signed),
            I64Load16U { memarg } => self.load_long(memarg, UnsignedHalf, Unsigned),
            I64Load32S { memarg } => self.load_long(memarg, Word, Signed),
            I64Load32U { memarg } => self.load_long(memarg, Word, Unsigned),
            I32Store { memarg } | I64Store32 { memarg } => self.store(memarg, Word),
            I64Store { memarg } => self.store(memarg, Long),
            F32Store { memarg } => self.store(memarg, Single),
            F64Store { memarg } => self.store(memarg, Double),
            I32Store8 { memarg } | I64Store8 { memarg } => self.store(memarg, UnsignedByte),
            I32Store16 { memarg } | I64Store16 { memarg } => self.store(memarg, UnsignedHalf),
            MemorySize { mem } => self.memory_size(mem),
            MemoryGrow { mem } => self.memory_grow(mem),
            MemoryFill { mem } => self.memory_fill(mem),
            MemoryCopy { dst_mem, src_mem } => self.memory_copy(dst_mem, src_mem),
            MemoryInit { data_index, mem } => self.memory_init(mem, data_index),
            DataDrop { data_index } => self.drop_segment("drop_data", Area::Data, data_index),

            I64Const { value } => self.push(value),
            F32Const { value } => self.push(f32::from(value)),
            F64Const { value } => self.push(f64::from(value)),

            I32Eqz | I64Eqz | RefIsNull => self.is_zero(),
            I32Eq | I64Eq | F32Eq | F64Eq => self.compare(Comparison::Eq),
            I32Ne | I64Ne | F32Ne | F64Ne => self.compare(Comparison::Ne),
            I32LtS | I64LtS | F32Lt | F64Lt => self.compare(Comparison::Lt),
            I32LeS | I64LeS | F32Le | F64Le => self.compare(Comparison::Le),
            I32GtS | I64GtS | F32Gt | F64Gt => self.compare(Comparison::Gt),
            I32GeS | I64GeS | F32Ge | F64Ge => self.compare(Comparison::Ge),
            I32LtU | I64LtU => self.compare(Comparison::ULt),
            I32LeU | I64LeU => self.compare(Comparison::ULe),
            I32GtU | I64GtU => self.compare(Comparison::UGt),
            I32GeU | I64GeU => self.compare(Comparison::UGe),

            I64Add | F32Add | F64Add => self.binary(Binary::Add),
            I32Sub | I64Sub | F32Sub | F64Sub => self.binary(Binary::Sub),
            I32Mul | I64Mul | F32Mul | F64Mul => self.binary(Binary::Mul),
            F32Div | F64Div => self.binary(Binary::Div),
            I32DivS | I64DivS => self.divide(Binary::Div),
            I32DivU | I64DivU => self.divide(Binary::UDiv),
            I32RemS | I64RemS => self.divide(Binary::Rem),
            I32RemU | I64RemU => self.divide(Binary::URem),
            I32And | I64And => self.binary(Binary::And),
            I32Or | I64Or => self.binary(Binary::Or),
            I32Xor | I64Xor => self.binary(Binary::Xor),
            I32Shl | I64Shl => self.binary(Binary::Shl),
            I32ShrS | I64ShrS => self.binary(Binary::Sar),
            I32ShrU | I64ShrU => self.binary(Binary::Shr),
            I32Rotl | I64Rotl => self.binary(Binary::RotateLeft),
            I32Rotr | I64Rotr => self.binary(Binary::RotateRight),
            F32Min | F64Min => self.binary(Binary::Min),
            F32Max | F64Max => self.binary(Binary::Max),
            F32Copysign | F64Copysign => self.binary(Binary::CopySign),
            I64Add128 => self.add_wide(),
            I64Sub128 => self.subtract_wide(),
            I64MulWideS => self.multiply_wide(Binary::MulHigh),
            I64MulWideU => self.multiply_wide(Binary::UMulHigh),

            I32Clz | I64Clz => self.unary(Unary::LeadingZeros),
            I32Ctz | I64Ctz => self.unary(Unary::TrailingZeros),
            I32Popcnt | I64Popcnt => self.unary(Unary::CountOnes),
            F32Abs | F64Abs => self.unary(Unary::Abs),
            F32Sqrt | F64Sqrt => self.unary(Unary::Sqrt),
            F32Ceil | F64Ceil => self.unary(Unary::Ceil),
            F32Floor | F64Floor => self.unary(Unary::Floor),
            F32Trunc | F64Trunc => self.unary(Unary::Trunc),
            F32Nearest | F64Nearest => self.unary(Unary::Nearest),
            F32Neg | F64Neg => self.map(|f, x| f.negate(x)),

            I32WrapI64 => self.convert(Word, Signed),
            I64ExtendI32S => self.convert(Long, Signed),
            I64ExtendI32U => self.convert(Long, Unsigned),
            I32Extend8S | I64Extend8S => self.sign_extend(SignedByte),
            I32Extend16S | I64Extend16S => self.sign_extend(SignedHalf),
            I64Extend32S => self.sign_extend(Word),
            F32ConvertI32S | F32ConvertI64S | F32DemoteF64 => self.convert(Single, Signed),
            F32ConvertI32U | F32ConvertI64U => self.convert(Single, Unsigned),
            F64ConvertI32S | F64ConvertI64S | F64PromoteF32 => self.convert(Double, Signed),
            F64ConvertI32U | F64ConvertI64U => self.convert(Double, Unsigned),
            I32TruncF32S | I32TruncF64S => self.truncate(Word, Signed),
            I32TruncF32U | I32TruncF64U => self.truncate(Word, Unsigned),
            I64TruncF32S | I64TruncF64S => self.truncate(Long, Signed),
            I64TruncF32U | I64TruncF64U => self.truncate(Long, Unsigned),
            I32TruncSatF32S | I32TruncSatF64S => self.map(|f, x| f.saturate(x, Word)),
            I32TruncSatF32U | I32TruncSatF64U => self.map(|f, x| f.saturate_unsigned(x, Word)),
            I64TruncSatF32S | I64TruncSatF64S => self.map(|f, x| f.saturate(x, Long)),
            I64TruncSatF32U | I64TruncSatF64U => self.map(|f, x| f.saturate_unsigned(x, Long)),
            I32ReinterpretF32 | I64ReinterpretF64 | F32ReinterpretI32 | F64ReinterpretI64 => {
                self.map(|f, x| f.cast(x))
            }

            _ => self.refuse(operator),
        }
    }
}
