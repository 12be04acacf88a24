# -t amd64_sysv
sum_of_doubles:
	endbr64
	testl %esi, %esi
	jle .L2
	xorl %eax, %eax
	xorps %xmm0, %xmm0
	.p2align 6,,15
.L4:
	addsd (%rdi,%rax,8), %xmm0
	addq $1, %rax
	cmpl %eax, %esi
	jg .L4
	ret
.L2:
	xorps %xmm0, %xmm0
	ret
string_length:
	endbr64
	cmpb $0, (%rdi)
	je .L2
	movq %rdi, %rax
	movq %rdi, %rcx
	leaq 1(%rax), %rdi
	cmpb $0, 1(%rax)
	je .L6
	.p2align 6,,11
.L5:
	movq %rdi, %rax
	leaq 1(%rax), %rdi
	cmpb $0, 1(%rax)
	jne .L5
	subq %rcx, %rdi
	movq %rdi, %rax
	ret
.L2:
	movq %rdi, %rcx
.L6:
	subq %rcx, %rdi
	movq %rdi, %rax
	ret
sum_of_list:
	endbr64
	testq %rdi, %rdi
	je .L2
	xorl %eax, %eax
	.p2align 6,,15
.L4:
	addq 8(%rdi), %rax
	movq (%rdi), %rdi
	testq %rdi, %rdi
	jne .L4
	ret
.L2:
	xorl %eax, %eax
	ret
call_in_loop:
	endbr64
	pushq %rbx
	pushq %rbp
	subq $8, %rsp
	testq %rdi, %rdi
	jle .L4
	xorl %ebx, %ebx
	movq %rdi, %rbp
	.p2align 6,,15
.L3:
	movq %rbx, %rdi
	call other@PLT
	endbr64
	addq $1, %rbx
	cmpq %rbx, %rbp
	jg .L3
.L4:
	addq $8, %rsp
	popq %rbp
	popq %rbx
	ret

# -t arm64
sum_of_doubles:
	hint #34
	cmp w1, #0
	b.le .L2
	mov x2, x0
	movz w0, #0
	fmov d0, xzr
	.p2align 6,,19
.L4:
	ldr d1, [x2, x0, lsl #3]
	fadd d0, d0, d1
	add x0, x0, #1
	cmp w1, w0
	b.gt .L4
	ret
.L2:
	fmov d0, xzr
	ret
string_length:
	hint #34
	mov x2, x0
	ldrb w0, [x0]
	cbz w0, .L2
	mov x0, x2
	add x1, x0, #1
	ldrb w0, [x0, #1]
	cbz w0, .L6
	.p2align 6,,15
.L5:
	mov x0, x1
	add x1, x0, #1
	ldrb w0, [x0, #1]
	cbnz w0, .L5
	sub x0, x1, x2
	ret
.L2:
	mov x1, x2
.L6:
	sub x0, x1, x2
	ret
sum_of_list:
	hint #34
	cbz x0, .L2
	movz w1, #0
	.p2align 6,,19
.L4:
	ldr x2, [x0, #8]
	add x1, x2, x1
	ldr x0, [x0]
	cbnz x0, .L4
	mov x0, x1
	ret
.L2:
	movz w1, #0
	mov x0, x1
	ret
call_in_loop:
	hint #34
	sub sp, sp, #32
	stp x30, x19, [sp, #0]
	str x20, [sp, #16]
	cmp x0, #0
	b.le .L4
	movz w19, #0
	mov x20, x0
	.p2align 6,,15
.L3:
	mov x0, x19
	bl other
	hint #36
	add x19, x19, #1
	cmp x20, x19
	b.gt .L3
.L4:
	ldp x30, x19, [sp, #0]
	ldr x20, [sp, #16]
	add sp, sp, #32
	ret

# -t rv64
sum_of_doubles:
	bge zero, a1, .L2
	li a2, 1
	blt a1, a2, .L7
	slli a1, a1, 3
	add a1, a1, a0
	fmv.d.x fa0, zero
	.p2align 6,,19
.L6:
	fld ft0, 0(a0)
	fadd.d fa0, fa0, ft0
	addi a0, a0, 8
	bne a0, a1, .L6
	ret
.L2:
	fmv.d.x fa0, zero
.L9:
	ret
.L7:
	li a2, 0
	fmv.d.x fa0, zero
.L8:
	slli a3, a2, 3
	add a3, a3, a0
	fld ft0, 0(a3)
	fadd.d fa0, fa0, ft0
	addi a2, a2, 1
	addiw a3, a2, 0
	bge a3, a1, .L9
	j .L8
string_length:
	mv a2, a0
	lbu a0, 0(a0)
	beqz a0, .L2
	mv a0, a2
	addi a1, a0, 1
	lbu a0, 1(a0)
	beqz a0, .L6
	.p2align 6,,15
.L5:
	mv a0, a1
	addi a1, a0, 1
	lbu a0, 1(a0)
	bnez a0, .L5
	sub a0, a1, a2
	ret
.L2:
	mv a1, a2
.L6:
	sub a0, a1, a2
	ret
sum_of_list:
	beqz a0, .L2
	li a1, 0
	.p2align 6,,19
.L4:
	ld a2, 8(a0)
	add a1, a1, a2
	ld a0, 0(a0)
	bnez a0, .L4
	mv a0, a1
	ret
.L2:
	li a1, 0
	mv a0, a1
	ret
call_in_loop:
	addi sp, sp, -32
	sd ra, 0(sp)
	sd s0, 8(sp)
	sd s1, 16(sp)
	bge zero, a0, .L4
	li s0, 0
	mv s1, a0
	.p2align 6,,15
.L3:
	mv a0, s0
	call other@plt
	addi s0, s0, 1
	blt s0, s1, .L3
.L4:
	ld ra, 0(sp)
	ld s0, 8(sp)
	ld s1, 16(sp)
	addi sp, sp, 32
	ret
