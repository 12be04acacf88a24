//! Builds a program with Cranelift's builder, set up for the least compile time at its best code.

use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

use crate::program::{Op, Operand, Program};
use crate::{Code, Outcome};

/// All that Cranelift can keep from one compilation to the next.
pub struct Cranelift {
    isa: OwnedTargetIsa,
    context: Context,
    builder: FunctionBuilderContext,
}

impl Cranelift {
    pub fn new() -> Outcome<Cranelift> {
        let mut flags = settings::builder();
        flags.set("opt_level", "speed")?;
        flags.set("enable_verifier", "false")?;
        Ok(Cranelift {
            isa: cranelift_native::builder()?.finish(settings::Flags::new(flags))?,
            context: Context::new(),
            builder: FunctionBuilderContext::new(),
        })
    }

    pub fn compile(&mut self, program: &Program) -> Outcome<Code> {
        let mut module = JITModule::new(JITBuilder::with_isa(
            self.isa.clone(),
            default_libcall_names(),
        ));
        module.clear_context(&mut self.context);
        let func = &mut self.context.func;
        func.signature.params.push(AbiParam::new(I64));
        func.signature.returns.push(AbiParam::new(I64));
        let id = module.declare_anonymous_function(&func.signature)?;

        let mut builder = FunctionBuilder::new(func, &mut self.builder);
        build(&mut builder, program);
        builder.finalize(module.target_config());
        module.define_function(id, &mut self.context)?;
        module.finalize_definitions()?;

        // SAFETY: this is the signature given above.
        let entry: extern "C" fn(i64) -> i64 =
            unsafe { std::mem::transmute(module.get_finalized_function(id)) };
        let owner = Owner(Some(module));
        Ok(Box::new(move |n| {
            let _keep_mapped = &owner;
            entry(n)
        }))
    }
}

/// Frees the code when dropped, as a qbers module does.
struct Owner(Option<JITModule>);

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: the only pointer to the code is in the closure that owns this.
            unsafe { module.free_memory() }
        }
    }
}

fn build(builder: &mut FunctionBuilder, program: &Program) {
    let start = builder.create_block();
    builder.append_block_params_for_function_params(start);
    builder.switch_to_block(start);
    builder.seal_block(start);
    let n = builder.block_params(start)[0];
    let variables: Vec<_> = (0..program.variables)
        .map(|_| builder.declare_var(I64))
        .collect();
    for (&variable, number) in variables[1..].iter().zip(1..) {
        let number = builder.ins().iconst(I64, number);
        let first = builder.ins().iadd(n, number);
        builder.def_var(variable, first);
    }

    for body in &program.loops {
        let (top, after) = (builder.create_block(), builder.create_block());
        builder.def_var(variables[0], n);
        builder.ins().jump(top, &[]);
        builder.switch_to_block(top);
        for step in body {
            let left = builder.use_var(variables[step.left]);
            let right = match step.right {
                Operand::Variable(index) => builder.use_var(variables[index]),
                Operand::Constant(number) => builder.ins().iconst(I64, number),
            };
            let result = match step.op {
                Op::Add => builder.ins().iadd(left, right),
                Op::Sub => builder.ins().isub(left, right),
                Op::Mul => builder.ins().imul(left, right),
                Op::Xor => builder.ins().bxor(left, right),
                Op::Shr => builder.ins().ushr(left, right),
            };
            builder.def_var(variables[step.result], result);
        }
        let (counter, zero) = (builder.use_var(variables[0]), builder.ins().iconst(I64, 0));
        let more = builder.ins().icmp(IntCC::SignedGreaterThan, counter, zero);
        builder.ins().brif(more, top, &[], after, &[]);
        builder.seal_block(top);
        builder.seal_block(after);
        builder.switch_to_block(after);
    }

    let mut result = builder.use_var(variables[1]);
    for &variable in &variables[2..] {
        let value = builder.use_var(variable);
        result = builder.ins().bxor(result, value);
    }
    builder.ins().return_(&[result]);
}
