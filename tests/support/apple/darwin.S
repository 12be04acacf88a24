/* What a Mach-O program needs and glibc lacks. The thunk for thread data spoils every register
   that Apple's may. */
	.globl darwin_tlv_bootstrap, darwin_printf, darwin_vprintf, darwin_dyld_stub_binder
	.text
#ifdef __x86_64__
darwin_tlv_bootstrap:
	mov 16(%rdi), %rax
	add %fs:0, %rax
	add $thread_block@tpoff, %rax
	not %rdi
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	pcmpeqb %xmm\n, %xmm\n
	.endr
	ret
darwin_printf:
	jmp printf
darwin_vprintf:
	jmp vprintf
darwin_dyld_stub_binder:
	ud2
#else
darwin_tlv_bootstrap:
	ldr x0, [x0, 16]
	mrs x16, tpidr_el0
	add x17, x16, :tprel_hi12:thread_block, lsl 12
	add x17, x17, :tprel_lo12_nc:thread_block
	adds x0, x0, x17
	ret
darwin_printf:
	mov x1, sp
/* The pointer in x1 becomes a list of AAPCS64 whose registers are used up. */
darwin_vprintf:
	stp x29, x30, [sp, -48]!
	stp x1, xzr, [sp, 16]
	stp xzr, xzr, [sp, 32]
	add x1, sp, 16
	bl vprintf
	ldp x29, x30, [sp], 48
	ret
darwin_dyld_stub_binder:
	udf 0
#endif
	.section .note.GNU-stack
