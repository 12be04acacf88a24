# -t amd64_sysv
leaf:
	endbr64
	movq %rdi, %rax
	xorq %rsi, %rax
	ret
early_return:
	endbr64
	testl %edi, %edi
	je .L4
	pushq %rbx
	movq %rdi, %rbx
	call other@PLT
	endbr64
	addq %rax, %rbx
	movq %rbx, %rax
	popq %rbx
	ret
.L4:
	xorl %eax, %eax
	ret
float_across_call:
	endbr64
	subq $8, %rsp
	movsd %xmm0, (%rsp)
	call other@PLT
	endbr64
	movsd (%rsp), %xmm2
	addsd %xmm2, %xmm0
	addq $8, %rsp
	ret
sibling_call:
	endbr64
	xchgq %rsi, %rdi
	jmp other@PLT
indirect_tail_call:
	endbr64
	movq %rdi, %r11
	movq %rsi, %rdi
	jmp *%r11
stack_parameters:
	endbr64
	movsbl 24(%rsp), %eax
	movswl 32(%rsp), %ecx
	addl %ecx, %eax
	ret
variadic_call:
	endbr64
	subq $8, %rsp
	movl $1, %eax
	call printf@PLT
	endbr64
	addl $1, %eax
	addq $8, %rsp
	ret
return_pair:
	endbr64
	movq %rdi, %rax
	ret
last_of_floats:
	endbr64
	movaps %xmm1, %xmm0
	ret
pass_large:
	endbr64
	subq $40, %rsp
	movq (%rdi), %rax
	movq 8(%rdi), %rcx
	movq 16(%rdi), %rdx
	movq 24(%rdi), %rsi
	movq %rax, (%rsp)
	movq %rcx, 8(%rsp)
	movq %rdx, 16(%rsp)
	movq %rsi, 24(%rsp)
	call other@PLT
	endbr64
	addq $40, %rsp
	ret
large_frame:
	endbr64
	leaq -8192(%rsp), %r11
.L2:
	subq $4096, %rsp
	testq %rsp, (%rsp)
	cmpq %r11, %rsp
	jne .L2
	subq $1816, %rsp
	leaq (%rsp), %rdi
	call other@PLT
	endbr64
	addq $10008, %rsp
	ret

# -t arm64
leaf:
	hint #34
	eor x0, x0, x1
	ret
early_return:
	hint #34
	cbz w0, .L4
	sub sp, sp, #16
	stp x30, x19, [sp, #0]
	mov x19, x0
	bl other
	hint #36
	add x0, x19, x0
	ldp x30, x19, [sp, #0]
	add sp, sp, #16
	ret
.L4:
	movz w0, #0
	ret
float_across_call:
	hint #34
	sub sp, sp, #16
	str x30, [sp]
	str d8, [sp, #8]
	fmov d8, d0
	bl other
	hint #36
	fadd d0, d8, d0
	ldr x30, [sp]
	ldr d8, [sp, #8]
	add sp, sp, #16
	ret
sibling_call:
	hint #34
	mov x15, x1
	mov x1, x0
	mov x0, x15
	b other
indirect_tail_call:
	hint #34
	mov x14, x0
	mov x0, x1
	mov x16, x14
	br x16
stack_parameters:
	hint #34
	ldr w0, [sp]
	ldr w1, [sp, #8]
	sbfx w0, w0, #0, #8
	add w0, w0, w1, sxth
	ret
variadic_call:
	hint #34
	sub sp, sp, #16
	str x30, [sp]
	bl printf
	hint #36
	add w0, w0, #1
	ldr x30, [sp]
	add sp, sp, #16
	ret
return_pair:
	hint #34
	fmov x1, d0
	ret
last_of_floats:
	hint #34
	fmov d0, d2
	ret
pass_large:
	hint #34
	sub sp, sp, #48
	str x30, [sp, #32]
	add x1, sp, #0
	ldp x15, x17, [x0, #0]
	stp x15, x17, [x1, #0]
	ldp x15, x17, [x0, #16]
	stp x15, x17, [x1, #16]
	add x0, sp, #0
	bl other
	hint #36
	ldr x30, [sp, #32]
	add sp, sp, #48
	ret
large_frame:
	hint #34
	sub sp, sp, #16
	str x30, [sp]
	add x15, sp, #0
	movz w17, #10000
	b .L3
.L2:
	sub sp, sp, #1024
	ldr x16, [sp]
.L3:
	sub x17, x17, #1024
	tbz x17, #63, .L2
	add x17, x17, #1024
	sub sp, sp, x17, uxtx
	ldr x16, [sp]
	add x0, sp, #0
	bl other
	hint #36
	movz w16, #10000
	add sp, sp, x16, uxtx
	ldr x30, [sp]
	add sp, sp, #16
	ret

# -t rv64
leaf:
	xor a0, a0, a1
	ret
early_return:
	addiw a1, a0, 0
	beqz a1, .L4
	addi sp, sp, -16
	sd ra, 0(sp)
	sd s0, 8(sp)
	mv s0, a0
	call other@plt
	add a0, a0, s0
	ld ra, 0(sp)
	ld s0, 8(sp)
	addi sp, sp, 16
	ret
.L4:
	li a0, 0
	ret
float_across_call:
	addi sp, sp, -16
	sd ra, 0(sp)
	fsd fs0, 8(sp)
	fsgnj.d fs0, fa0, fa0
	call other@plt
	fadd.d fa0, fs0, fa0
	ld ra, 0(sp)
	fld fs0, 8(sp)
	addi sp, sp, 16
	ret
sibling_call:
	mv t0, a1
	mv a1, a0
	mv a0, t0
	tail other@plt
indirect_tail_call:
	mv t3, a0
	mv a0, a1
	jr t3
stack_parameters:
	ld a0, 0(sp)
	ld a1, 8(sp)
	slli a0, a0, 56
	srai a2, a0, 56
	slli a0, a1, 48
	srai a0, a0, 48
	addw a0, a0, a2
	ret
variadic_call:
	addi sp, sp, -16
	sd ra, 0(sp)
	fmv.x.d a2, fa0
	call printf@plt
	addiw a0, a0, 1
	ld ra, 0(sp)
	addi sp, sp, 16
	ret
return_pair:
	ret
last_of_floats:
	addiw a0, a1, 0
	fmv.w.x fa0, a0
	ret
pass_large:
	addi sp, sp, -48
	sd ra, 32(sp)
	mv a1, sp
	ld t0, 0(a0)
	ld t2, 8(a0)
	sd t0, 0(a1)
	sd t2, 8(a1)
	ld t0, 16(a0)
	ld t2, 24(a0)
	sd t0, 16(a1)
	sd t2, 24(a1)
	mv a0, sp
	call other@plt
	ld ra, 32(sp)
	addi sp, sp, 48
	ret
large_frame:
	addi sp, sp, -16
	sd ra, 0(sp)
	mv t0, sp
	lui t2, 0x2
	addiw t2, t2, 1808
	j .L3
.L2:
	addi sp, sp, -1024
	ld t1, 0(sp)
.L3:
	addi t2, t2, -1024
	bge t2, zero, .L2
	addi t2, t2, 1024
	sub sp, sp, t2
	ld t1, 0(sp)
	mv a0, sp
	call other@plt
	lui t1, 0x2
	addiw t1, t1, 1808
	add sp, sp, t1
	ld ra, 0(sp)
	addi sp, sp, 16
	ret

# -t amd64_apple
_leaf:
	movq %rdi, %rax
	xorq %rsi, %rax
	ret
_early_return:
	testl %edi, %edi
	je L4
	pushq %rbp
	movq %rsp, %rbp
	pushq %rbx
	subq $8, %rsp
	movq %rdi, %rbx
	call _other
	addq %rax, %rbx
	movq %rbx, %rax
	addq $8, %rsp
	popq %rbx
	popq %rbp
	ret
L4:
	xorl %eax, %eax
	ret
_float_across_call:
	pushq %rbp
	movq %rsp, %rbp
	subq $16, %rsp
	movsd %xmm0, (%rsp)
	call _other
	movsd (%rsp), %xmm2
	addsd %xmm2, %xmm0
	addq $16, %rsp
	popq %rbp
	ret
_sibling_call:
	xchgq %rsi, %rdi
	jmp _other
_indirect_tail_call:
	movq %rdi, %r11
	movq %rsi, %rdi
	jmp *%r11
_stack_parameters:
	pushq %rbp
	movq %rsp, %rbp
	movsbl 32(%rsp), %eax
	movswl 40(%rsp), %ecx
	addl %ecx, %eax
	popq %rbp
	ret
_variadic_call:
	pushq %rbp
	movq %rsp, %rbp
	movl $1, %eax
	call _printf
	addl $1, %eax
	popq %rbp
	ret
_return_pair:
	movq %rdi, %rax
	ret
_last_of_floats:
	movaps %xmm1, %xmm0
	ret
_pass_large:
	pushq %rbp
	movq %rsp, %rbp
	subq $32, %rsp
	movq (%rdi), %rax
	movq 8(%rdi), %rcx
	movq 16(%rdi), %rdx
	movq 24(%rdi), %rsi
	movq %rax, (%rsp)
	movq %rcx, 8(%rsp)
	movq %rdx, 16(%rsp)
	movq %rsi, 24(%rsp)
	call _other
	addq $32, %rsp
	popq %rbp
	ret
_large_frame:
	pushq %rbp
	movq %rsp, %rbp
	leaq -8192(%rsp), %r11
L2:
	subq $4096, %rsp
	testq %rsp, (%rsp)
	cmpq %r11, %rsp
	jne L2
	subq $1808, %rsp
	leaq (%rsp), %rdi
	call _other
	addq $10000, %rsp
	popq %rbp
	ret

# -t arm64_apple
_leaf:
	eor x0, x0, x1
	ret
_early_return:
	cbz w0, L4
	sub sp, sp, #32
	stp x29, x30, [sp, #0]
	str x19, [sp, #16]
	add x29, sp, #0
	mov x19, x0
	bl _other
	add x0, x19, x0
	ldp x29, x30, [sp, #0]
	ldr x19, [sp, #16]
	add sp, sp, #32
	ret
L4:
	movz w0, #0
	ret
_float_across_call:
	sub sp, sp, #32
	stp x29, x30, [sp, #0]
	str d8, [sp, #16]
	add x29, sp, #0
	fmov d8, d0
	bl _other
	fadd d0, d8, d0
	ldp x29, x30, [sp, #0]
	ldr d8, [sp, #16]
	add sp, sp, #32
	ret
_sibling_call:
	mov x15, x1
	mov x1, x0
	mov x0, x15
	b _other
_indirect_tail_call:
	mov x14, x0
	mov x0, x1
	mov x16, x14
	br x16
_stack_parameters:
	sub sp, sp, #16
	stp x29, x30, [sp, #0]
	add x29, sp, #0
	ldrsb w0, [sp, #16]
	ldrsh w1, [sp, #18]
	sbfx w0, w0, #0, #8
	add w0, w0, w1, sxth
	ldp x29, x30, [sp, #0]
	add sp, sp, #16
	ret
_variadic_call:
	sub sp, sp, #32
	stp x29, x30, [sp, #16]
	add x29, sp, #16
	str w1, [sp]
	str d0, [sp, #8]
	bl _printf
	add w0, w0, #1
	ldp x29, x30, [sp, #16]
	add sp, sp, #32
	ret
_return_pair:
	fmov x1, d0
	ret
_last_of_floats:
	fmov d0, d2
	ret
_pass_large:
	sub sp, sp, #48
	stp x29, x30, [sp, #32]
	add x29, sp, #32
	add x1, sp, #0
	ldp x15, x17, [x0, #0]
	stp x15, x17, [x1, #0]
	ldp x15, x17, [x0, #16]
	stp x15, x17, [x1, #16]
	add x0, sp, #0
	bl _other
	ldp x29, x30, [sp, #32]
	add sp, sp, #48
	ret
_large_frame:
	sub sp, sp, #16
	stp x29, x30, [sp, #0]
	add x29, sp, #0
	movz w17, #10000
	b L3
L2:
	sub sp, sp, #1024
	ldr x16, [sp]
L3:
	sub x17, x17, #1024
	tbz x17, #63, L2
	add x17, x17, #1024
	sub sp, sp, x17, uxtx
	ldr x16, [sp]
	add x0, sp, #0
	bl _other
	movz w16, #10000
	add sp, sp, x16, uxtx
	ldp x29, x30, [sp, #0]
	add sp, sp, #16
	ret

# -t amd64_win
leaf:
	movq %rcx, %rax
	xorq %rdx, %rax
	ret
early_return:
	pushq %rbx
	subq $32, %rsp
	testl %ecx, %ecx
	je .L3
	movq %rcx, %rbx
	call other
	addq %rax, %rbx
	movq %rbx, %rax
	addq $32, %rsp
	popq %rbx
	ret
.L3:
	xorl %eax, %eax
	addq $32, %rsp
	popq %rbx
	ret
float_across_call:
	subq $56, %rsp
	movaps %xmm6, 32(%rsp)
	movaps %xmm0, %xmm6
	call other
	addsd %xmm0, %xmm6
	movaps %xmm6, %xmm0
	movaps 32(%rsp), %xmm6
	addq $56, %rsp
	ret
sibling_call:
	xchgq %rcx, %rdx
	jmp other
indirect_tail_call:
	movq %rcx, %r11
	movq %rdx, %rcx
	.byte 0x49, 0xff, 0xe3
stack_parameters:
	subq $40, %rsp
	movsbl 112(%rsp), %eax
	movswl 120(%rsp), %ecx
	addl %ecx, %eax
	addq $40, %rsp
	ret
variadic_call:
	subq $40, %rsp
	movq %xmm2, %r8
	call printf
	addl $1, %eax
	addq $40, %rsp
	ret
return_pair:
	movq %rdx, (%rcx)
	movsd %xmm2, 8(%rcx)
	movq %rcx, %rax
	ret
last_of_floats:
	movss 8(%rcx), %xmm0
	ret
pass_large:
	subq $72, %rsp
	movups (%rcx), %xmm5
	movups %xmm5, 32(%rsp)
	movups 16(%rcx), %xmm5
	movups %xmm5, 48(%rsp)
	leaq 32(%rsp), %rcx
	call other
	addq $72, %rsp
	ret
large_frame:
	movq %rsp, %r10
	leaq -8192(%rsp), %r11
.L2:
	subq $4096, %r10
	testq %r10, (%r10)
	cmpq %r11, %r10
	jne .L2
	subq $10040, %rsp
	leaq 32(%rsp), %rcx
	call other
	addq $10040, %rsp
	ret
