# -t amd64_sysv
stack_check:
	endbr64
	cmpq 8(%rdi), %rsp
	jb .L2
	movq %rsi, %rax
	ret
.L2:
	ud2
limit_first:
	endbr64
	cmpq %rdi, %rsp
	jb .L3
	subq $8, %rsp
	movq %rsi, %rdi
	call other@PLT
	endbr64
	addq $8, %rsp
	ret
.L3:
	ud2
folded:
	endbr64
	movl %esi, %ecx
	movl %edx, %eax
	imull (%rdi,%rcx,1), %eax
	ret
updated:
	endbr64
	addl %esi, (%rdi)
	ret
not_narrowed:
	endbr64
	movq (%rdi), %rax
	movzbl %al, %eax
	ret
whole_or_nothing:
	endbr64
	movups %xmm0, (%rdi)
	ret

# -t amd64_sysv -O0
stack_check:
	endbr64
	movq %rsi, %r8
	cmpq 8(%rdi), %rsp
	jb .L2
	movq %r8, %rax
	ret
.L2:
	ud2
limit_first:
	endbr64
	subq $24, %rsp
	movq %rsi, (%rsp)
	cmpq %rdi, %rsp
	jb .L2
	movq (%rsp), %rdi
	call other@PLT
	endbr64
	addq $24, %rsp
	ret
.L2:
	ud2
folded:
	endbr64
	movl %esi, %eax
	movl (%rdi,%rax,1), %eax
	imull %eax, %edx
	movq %rdx, %rax
	ret
updated:
	endbr64
	movl (%rdi), %eax
	addl %esi, %eax
	movl %eax, (%rdi)
	ret
not_narrowed:
	endbr64
	movq (%rdi), %rdi
	movzbl %dil, %eax
	ret
whole_or_nothing:
	endbr64
	movups %xmm0, (%rdi)
	ret

# -t arm64
stack_check:
	hint #34
	ldr x0, [x0, #8]
	cmp sp, x0
	b.lo .L2
	mov x0, x1
	ret
.L2:
	brk #1000
limit_first:
	hint #34
	cmp sp, x0
	b.lo .L3
	sub sp, sp, #16
	str x30, [sp]
	mov x0, x1
	bl other
	hint #36
	ldr x30, [sp]
	add sp, sp, #16
	ret
.L3:
	brk #1000
folded:
	hint #34
	ldr w0, [x0, w1, uxtw]
	mul w0, w2, w0
	ret
updated:
	hint #34
	mov x2, x1
	ldr w1, [x0]
	add w1, w2, w1
	str w1, [x0]
	ret
not_narrowed:
	hint #34
	ldr x0, [x0]
	ubfx w0, w0, #0, #8
	ret
whole_or_nothing:
	hint #34
	str q0, [x0]
	ret

# -t arm64 -O0
stack_check:
	hint #34
	mov x5, x1
	ldr x0, [x0, #8]
	cmp sp, x0
	b.lo .L2
	mov x0, x5
	ret
.L2:
	brk #1000
limit_first:
	hint #34
	sub sp, sp, #48
	str x30, [sp, #32]
	str x1, [sp]
	cmp sp, x0
	b.lo .L2
	ldr x0, [sp]
	bl other
	hint #36
	ldr x30, [sp, #32]
	add sp, sp, #48
	ret
.L2:
	brk #1000
folded:
	hint #34
	ldr w0, [x0, w1, uxtw]
	mul w0, w2, w0
	ret
updated:
	hint #34
	ldr w2, [x0]
	add w1, w2, w1
	str w1, [x0]
	ret
not_narrowed:
	hint #34
	ldr x0, [x0]
	ubfx w0, w0, #0, #8
	ret
whole_or_nothing:
	hint #34
	str q0, [x0]
	ret

# -t rv64
stack_check:
	ld a0, 8(a0)
	bltu sp, a0, .L2
	mv a0, a1
	ret
.L2:
	ebreak
limit_first:
	bltu sp, a0, .L3
	addi sp, sp, -16
	sd ra, 0(sp)
	mv a0, a1
	call other@plt
	ld ra, 0(sp)
	addi sp, sp, 16
	ret
.L3:
	ebreak
folded:
	slli a1, a1, 32
	srli a1, a1, 32
	add a0, a0, a1
	lw a0, 0(a0)
	mulw a0, a2, a0
	ret
updated:
	mv a2, a1
	lw a1, 0(a0)
	addw a1, a1, a2
	sw a1, 0(a0)
	ret
not_narrowed:
	ld a0, 0(a0)
	andi a0, a0, 255
	ret
whole_or_nothing:
	lbu a4, 0(a0)
	sb a4, 0(a0)
	lbu a4, 15(a0)
	sb a4, 15(a0)
	sd a1, 0(a0)
	sd a2, 8(a0)
	ret

# -t rv64 -O0
stack_check:
	mv a5, a1
	ld a0, 8(a0)
	bltu sp, a0, .L2
	mv a0, a5
	ret
.L2:
	ebreak
limit_first:
	addi sp, sp, -48
	sd ra, 32(sp)
	sd a1, 0(sp)
	bltu sp, a0, .L2
	ld a0, 0(sp)
	call other@plt
	ld ra, 32(sp)
	addi sp, sp, 48
	ret
.L2:
	ebreak
folded:
	slli a3, a1, 32
	srli a3, a3, 32
	add a0, a0, a3
	lw a0, 0(a0)
	mulw a0, a2, a0
	ret
updated:
	lw a2, 0(a0)
	addw a1, a1, a2
	sw a1, 0(a0)
	ret
not_narrowed:
	ld a0, 0(a0)
	andi a0, a0, 255
	ret
whole_or_nothing:
	lbu a3, 0(a0)
	sb a3, 0(a0)
	lbu a3, 15(a0)
	sb a3, 15(a0)
	sd a1, 0(a0)
	sd a2, 8(a0)
	ret
