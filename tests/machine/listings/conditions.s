# -t amd64_sysv
if_less:
	endbr64
	cmpq %rdx, %rsi
	jge .L3
	movq $0, (%rdi)
.L3:
	ret
if_zero:
	endbr64
	testq %rsi, %rsi
	jne .L3
	movq $0, (%rdi)
.L3:
	ret
if_negative:
	endbr64
	testl %esi, %esi
	jns .L3
	movq $0, (%rdi)
.L3:
	ret
if_bit:
	endbr64
	testb $8, %sil
	je .L3
	movq $0, (%rdi)
.L3:
	ret
if_byte_in_memory:
	endbr64
	cmpb $10, (%rdi)
	jne .L3
	movq $0, (%rdi)
.L3:
	ret
if_float_less:
	endbr64
	ucomisd %xmm0, %xmm1
	jbe .L3
	movq $0, (%rdi)
.L3:
	ret
is_at_most_4:
	endbr64
	xorl %eax, %eax
	cmpl $4, %edi
	setle %al
	ret
floats_are_equal:
	endbr64
	xorl %eax, %eax
	ucomisd %xmm1, %xmm0
	sete %al
	setnp %cl
	andb %cl, %al
	ret
select_larger:
	endbr64
	cmpq %rsi, %rdi
	movq %rdi, %rax
	cmovl %rsi, %rax
	ret
diamond:
	endbr64
	xorl %ecx, %ecx
	testl %edi, %edi
	setne %cl
	leal (%rsi,%rcx,1), %eax
	ret
select_smaller_float:
	endbr64
	minsd %xmm1, %xmm0
	ret
checked_add:
	endbr64
	movq %rdi, %rax
	addq %rsi, %rax
	jo .L2
	ret
.L2:
	ud2
checked_unsigned_sub:
	endbr64
	movl %edi, %eax
	subl %esi, %eax
	jb .L2
	ret
.L2:
	ud2
checked_mul:
	endbr64
	movq %rdi, %rax
	imulq %rsi, %rax
	jo .L2
	ret
.L2:
	ud2
jump_table:
	endbr64
	movl %edi, %eax
	leaq .L0(%rip), %rdx
	cmpq $5, %rax
	jae .L7
	movslq (%rdx,%rax,4), %rcx
	addq %rdx, %rcx
	.byte 0x3e
	jmp *%rcx
.L2:
	movb $0, (%rsi)
	ret
.L3:
	movw $0, (%rsi)
	ret
.L4:
	movl $0, (%rsi)
	ret
.L5:
	movq $0, (%rsi)
	ret
.L6:
	movq %rsi, (%rsi)
.L7:
	ret

# -t arm64
if_less:
	hint #34
	cmp x1, x2
	b.ge .L3
	str xzr, [x0]
.L3:
	ret
if_zero:
	hint #34
	cbnz x1, .L3
	str xzr, [x0]
.L3:
	ret
if_negative:
	hint #34
	tbz w1, #31, .L3
	str xzr, [x0]
.L3:
	ret
if_bit:
	hint #34
	tbz w1, #3, .L3
	str xzr, [x0]
.L3:
	ret
if_byte_in_memory:
	hint #34
	ldrb w1, [x0]
	cmp w1, #10
	b.ne .L3
	str xzr, [x0]
.L3:
	ret
if_float_less:
	hint #34
	fcmp d0, d1
	b.pl .L3
	str xzr, [x0]
.L3:
	ret
is_at_most_4:
	hint #34
	cmp w0, #4
	csinc w0, wzr, wzr, gt
	ret
floats_are_equal:
	hint #34
	fcmp d0, d1
	csinc w0, wzr, wzr, ne
	ret
select_larger:
	hint #34
	cmp x0, x1
	csel x0, x1, x0, lt
	ret
diamond:
	hint #34
	cmp w0, #0
	csinc w0, wzr, wzr, eq
	add w0, w1, w0
	ret
select_smaller_float:
	hint #34
	fcmp d0, d1
	fcsel d0, d0, d1, mi
	ret
checked_add:
	hint #34
	add x2, x0, x1
	cmn x0, x1
	b.vs .L2
	mov x0, x2
	ret
.L2:
	brk #1000
checked_unsigned_sub:
	hint #34
	sub w2, w0, w1
	cmp w0, w1
	b.lo .L2
	mov x0, x2
	ret
.L2:
	brk #1000
checked_mul:
	hint #34
	smulh x3, x0, x1
	mul x2, x0, x1
	mul x0, x0, x1
	cmp x3, x2, asr #63
	b.ne .L2
	ret
.L2:
	brk #1000
jump_table:
	hint #34
	ubfx x0, x0, #0, #32
	adrp x3, .L0
	add x3, x3, #:lo12:.L0
	cmp x0, #5
	b.hs .L7
	ldrsw x2, [x3, x0, lsl #2]
	add x2, x2, x3
	br x2
.L2:
	hint #36
	strb wzr, [x1]
	ret
.L3:
	hint #36
	strh wzr, [x1]
	ret
.L4:
	hint #36
	str wzr, [x1]
	ret
.L5:
	hint #36
	str xzr, [x1]
	ret
.L6:
	hint #36
	str x1, [x1]
.L7:
	hint #36
	ret

# -t rv64
if_less:
	bge a1, a2, .L3
	sd zero, 0(a0)
.L3:
	ret
if_zero:
	bnez a1, .L3
	sd zero, 0(a0)
.L3:
	ret
if_negative:
	bge a1, zero, .L3
	sd zero, 0(a0)
.L3:
	ret
if_bit:
	mv a2, a0
	andi a0, a1, 8
	beqz a0, .L3
	sd zero, 0(a2)
.L3:
	ret
if_byte_in_memory:
	lbu a1, 0(a0)
	li a2, 10
	bne a1, a2, .L3
	sd zero, 0(a0)
.L3:
	ret
if_float_less:
	mv a1, a0
	flt.d a0, fa0, fa1
	beqz a0, .L3
	sd zero, 0(a1)
.L3:
	ret
is_at_most_4:
	slti a0, a0, 5
	ret
floats_are_equal:
	feq.d a0, fa0, fa1
	ret
select_larger:
	bge a0, a1, .L2
	mv a0, a1
.L2:
	ret
diamond:
	beqz a0, .L2
	addiw a0, a1, 1
	ret
.L2:
	mv a0, a1
	ret
select_smaller_float:
	flt.d a0, fa0, fa1
	bnez a0, .L2
	fsgnj.d fa0, fa1, fa1
.L2:
	ret
checked_add:
	add a2, a0, a1
	slt a3, a2, a0
	slti a2, a1, 0
	add a0, a0, a1
	bne a3, a2, .L2
	ret
.L2:
	ebreak
checked_unsigned_sub:
	subw a2, a0, a1
	bltu a0, a1, .L2
	mv a0, a2
	ret
.L2:
	ebreak
checked_mul:
	mulh a3, a0, a1
	mul a2, a0, a1
	srai a2, a2, 63
	mul a0, a0, a1
	bne a3, a2, .L2
	ret
.L2:
	ebreak
jump_table:
	slli a0, a0, 32
	srli a0, a0, 32
	1: auipc a3, %pcrel_hi(.L0)
	addi a3, a3, %pcrel_lo(1b)
	li a2, 5
	bgeu a0, a2, .L7
	slli a2, a0, 2
	add a2, a2, a3
	lw a2, 0(a2)
	add a2, a2, a3
	jr a2
.L2:
	sb zero, 0(a1)
	ret
.L3:
	sh zero, 0(a1)
	ret
.L4:
	sw zero, 0(a1)
	ret
.L5:
	sd zero, 0(a1)
	ret
.L6:
	sd a1, 0(a1)
.L7:
	ret
