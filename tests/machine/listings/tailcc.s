# -t amd64_sysv
in_registers:
	endbr64
	subq $8, %rsp
	call other@PLT
	endbr64
	addq $1, %rax
	movq %rax, %rdi
	addq $8, %rsp
	jmp other@PLT
grows:
	endbr64
	testl %edi, %edi
	je .L4
	subq $32, %rsp
	movsd 32(%rsp), %xmm15
	movsd %xmm15, (%rsp)
	movq %rdi, 8(%rsp)
	movq %rdi, 16(%rsp)
	movq %rdi, 24(%rsp)
	movq %rdi, %rcx
	movq %rdi, %rdx
	movq %rdi, %rsi
	movq %rdi, %r8
	movq %rdi, %r9
	jmp shrinks@PLT
.L4:
	xorl %eax, %eax
	ret
shrinks:
	movq 24(%rsp), %rax
	testl %edi, %edi
	je .L3
	movq %rax, %rdi
	movsd (%rsp), %xmm15
	movsd %xmm15, 32(%rsp)
	addq $32, %rsp
	jmp other@PLT
.L3:
	ret $32
reclaims:
	endbr64
	pushq %rbp
	movq %rsp, %rbp
	pushq %rbx
	subq $40, %rsp
	movq %rdi, (%rsp)
	movq %rdi, 8(%rsp)
	movq %rdi, 16(%rsp)
	movq %rdi, %rbx
	movq %rdi, %rcx
	movq %rdi, %rdx
	movq %rdi, %rsi
	movq %rdi, %r8
	movq %rdi, %r9
	call shrinks@PLT
	subq $32, %rsp
	addq %rax, %rbx
	movq %rbx, %rax
	leaq -8(%rbp), %rsp
	popq %rbx
	popq %rbp
	ret

# -t arm64
in_registers:
	hint #34
	sub sp, sp, #16
	str x30, [sp]
	bl other
	hint #36
	add x0, x0, #1
	ldr x30, [sp]
	add sp, sp, #16
	b other
grows:
	hint #34
	cbz w0, .L4
	sub sp, sp, #16
	str x0, [sp]
	mov x1, x0
	mov x2, x0
	mov x3, x0
	mov x4, x0
	mov x5, x0
	mov x6, x0
	mov x7, x0
	b shrinks
.L4:
	movz w0, #0
	ret
shrinks:
	ldr x1, [sp]
	cbz w0, .L3
	mov x0, x1
	add sp, sp, #16
	b other
.L3:
	mov x0, x1
	add sp, sp, #16
	ret
reclaims:
	hint #34
	sub sp, sp, #48
	stp x29, x30, [sp, #16]
	str x19, [sp, #32]
	add x29, sp, #16
	str x0, [sp]
	mov x19, x0
	mov x1, x0
	mov x2, x0
	mov x3, x0
	mov x4, x0
	mov x5, x0
	mov x6, x0
	mov x7, x0
	bl shrinks
	sub sp, sp, #16
	add x0, x19, x0
	sub sp, x29, #16
	ldp x29, x30, [sp, #16]
	ldr x19, [sp, #32]
	add sp, sp, #48
	ret

# -t rv64
in_registers:
	addi sp, sp, -16
	sd ra, 0(sp)
	call other@plt
	addi a0, a0, 1
	ld ra, 0(sp)
	addi sp, sp, 16
	tail other@plt
grows:
	addiw a1, a0, 0
	beqz a1, .L4
	addi sp, sp, -16
	sd a0, 0(sp)
	mv a1, a0
	mv a2, a0
	mv a3, a0
	mv a4, a0
	mv a5, a0
	mv a6, a0
	mv a7, a0
	tail shrinks@plt
.L4:
	li a0, 0
	ret
shrinks:
	ld a1, 0(sp)
	addiw a0, a0, 0
	beqz a0, .L3
	mv a0, a1
	addi sp, sp, 16
	tail other@plt
.L3:
	mv a0, a1
	addi sp, sp, 16
	ret
reclaims:
	addi sp, sp, -48
	sd s1, 24(sp)
	sd s0, 32(sp)
	sd ra, 40(sp)
	addi s0, sp, 48
	sd a0, 0(sp)
	mv s1, a0
	mv a1, a0
	mv a2, a0
	mv a3, a0
	mv a4, a0
	mv a5, a0
	mv a6, a0
	mv a7, a0
	call shrinks@plt
	addi sp, sp, -16
	add a0, a0, s1
	addi sp, s0, -48
	ld s1, 24(sp)
	ld s0, 32(sp)
	ld ra, 40(sp)
	addi sp, sp, 48
	ret

# -t amd64_win
in_registers:
	pushq %rbp
	subq $32, %rsp
	movq %rsp, %rbp
	call other
	addq $1, %rax
	movq %rax, %rcx
	leaq 32(%rbp), %rsp
	popq %rbp
	jmp other
grows:
	leaq -48(%rsp), %r11
.L4:
	pushq (%rsp)
	cmpq %r11, %rsp
	jne .L4
	subq $40, %rsp
	testl %ecx, %ecx
	je .L3
	movq %rcx, 48(%rsp)
	movq %rcx, 56(%rsp)
	movq %rcx, 64(%rsp)
	movq %rcx, 72(%rsp)
	movq %rcx, 80(%rsp)
	movq %rcx, %rdx
	movq %rcx, %r8
	movq %rcx, %r9
	addq $40, %rsp
	jmp shrinks
.L3:
	xorl %eax, %eax
	addq $40, %rsp
	ret $48
shrinks:
	subq $40, %rsp
	movq 80(%rsp), %rax
	testl %ecx, %ecx
	je .L3
	movq %rax, %rcx
	movsd 40(%rsp), %xmm5
	movsd %xmm5, 88(%rsp)
	addq $88, %rsp
	jmp other
.L3:
	addq $40, %rsp
	ret $48
reclaims:
	pushq %rbp
	pushq %rbx
	subq $56, %rsp
	movq %rsp, %rbp
	movq %rcx, (%rsp)
	movq %rcx, 8(%rsp)
	movq %rcx, 16(%rsp)
	movq %rcx, 24(%rsp)
	movq %rcx, 32(%rsp)
	movq %rcx, %rbx
	movq %rcx, %rdx
	movq %rcx, %r8
	movq %rcx, %r9
	call shrinks
	subq $48, %rsp
	addq %rax, %rbx
	movq %rbx, %rax
	leaq 56(%rbp), %rsp
	popq %rbx
	popq %rbp
	ret
