# -t amd64_sysv -O0
scaled_index:
	endbr64
	movl (%rdi,%rsi,4), %eax
	ret
add_to_memory:
	endbr64
	addl %esi, (%rdi)
	ret
if_less:
	endbr64
	cmpq %rdx, %rsi
	setl %dl
	movzbl %dl, %edx
	movq %rdi, %r8
	testl %edx, %edx
	je .L3
	movq $0, (%r8)
.L3:
	ret
sum_below:
	endbr64
	xorl %r8d, %r8d
	xorl %r9d, %r9d
	movq %rdi, %r10
	jmp .L2
.L3:
	addl %r8d, %r9d
	addl $1, %r8d
.L2:
	cmpl %r10d, %r8d
	jl .L3
	movq %r9, %rax
	ret
across_call:
	endbr64
	subq $24, %rsp
	movq %rdi, (%rsp)
	call other@PLT
	endbr64
	addq (%rsp), %rax
	addq $24, %rsp
	ret

# -t arm64 -O0
scaled_index:
	hint #34
	ldr w0, [x0, x1, lsl #2]
	ret
add_to_memory:
	hint #34
	ldr w2, [x0]
	add w1, w2, w1
	str w1, [x0]
	ret
if_less:
	hint #34
	cmp x1, x2
	csinc w2, wzr, wzr, ge
	mov x5, x0
	cbz w2, .L3
	str xzr, [x5]
.L3:
	ret
sum_below:
	hint #34
	movz w5, #0
	movz w6, #0
	mov x7, x0
	b .L2
.L3:
	add w6, w6, w5
	add w5, w5, #1
.L2:
	cmp w5, w7
	b.lt .L3
	mov x0, x6
	ret
across_call:
	hint #34
	sub sp, sp, #48
	str x30, [sp, #32]
	str x0, [sp]
	bl other
	hint #36
	ldr x1, [sp]
	add x0, x0, x1
	ldr x30, [sp, #32]
	add sp, sp, #48
	ret

# -t rv64 -O0
scaled_index:
	slli a1, a1, 2
	add a0, a0, a1
	lw a0, 0(a0)
	ret
add_to_memory:
	lw a2, 0(a0)
	addw a1, a1, a2
	sw a1, 0(a0)
	ret
if_less:
	slt a2, a1, a2
	mv a5, a0
	beqz a2, .L3
	sd zero, 0(a5)
.L3:
	ret
sum_below:
	li a5, 0
	li a6, 0
	mv a7, a0
	j .L2
.L3:
	addw a6, a6, a5
	addiw a5, a5, 1
.L2:
	blt a5, a7, .L3
	mv a0, a6
	ret
across_call:
	addi sp, sp, -48
	sd ra, 32(sp)
	sd a0, 0(sp)
	call other@plt
	ld a1, 0(sp)
	add a0, a0, a1
	ld ra, 32(sp)
	addi sp, sp, 48
	ret
