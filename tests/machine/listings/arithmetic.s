# -t amd64_sysv
add_immediate:
	endbr64
	leaq -100(%rdi), %rax
	ret
logical_immediate:
	endbr64
	movl %edi, %eax
	andl $65280, %eax
	ret
wide_constant:
	endbr64
	movabsq $1311768467463790320, %rax
	ret
float_constant:
	endbr64
	addsd .L0(%rip), %xmm0
	ret
shifted_sum:
	endbr64
	leaq (%rdi,%rsi,4), %rax
	ret
bit_field:
	endbr64
	movl %edi, %eax
	shrl $5, %eax
	andl $63, %eax
	ret
masked_count:
	endbr64
	movq %rsi, %rcx
	movq %rdi, %rax
	sarq %cl, %rax
	ret
spelt_rotation:
	endbr64
	movl %edi, %eax
	rorl $25, %eax
	ret
extended_sum:
	endbr64
	leal (%rdi,%rsi,1), %eax
	ret
extended_operand:
	endbr64
	movswq %si, %rcx
	leaq (%rdi,%rcx,1), %rax
	ret
times_10:
	endbr64
	leaq (%rdi,%rdi,4), %rax
	shlq $1, %rax
	ret
times_31:
	endbr64
	movq %rdi, %rax
	shlq $5, %rax
	subq %rdi, %rax
	ret
multiply_add:
	endbr64
	imulq %rsi, %rdi
	leaq (%rdx,%rdi,1), %rax
	ret
widening_product:
	endbr64
	movslq %edi, %rax
	movslq %esi, %rcx
	imulq %rcx, %rax
	ret
signed_by_8:
	endbr64
	movl %edi, %ecx
	sarl $31, %ecx
	shrl $29, %ecx
	leal (%rdi,%rcx,1), %eax
	sarl $3, %eax
	ret
signed_by_7:
	endbr64
	movl %edi, %ecx
	sarl $31, %ecx
	movslq %edi, %rax
	movl $-1840700269, %edx
	imulq %rdx, %rax
	sarq $34, %rax
	subl %ecx, %eax
	ret
unsigned_by_10:
	endbr64
	movabsq $-3689348814741910323, %rax
	mulq %rdi
	movq %rdx, %rax
	shrq $3, %rax
	ret
remainder_by_10:
	endbr64
	movl %edi, %eax
	movl $-858993459, %ecx
	imulq %rcx, %rax
	shrq $35, %rax
	leal (%rax,%rax,4), %eax
	shll $1, %eax
	subl %eax, %edi
	movq %rdi, %rax
	ret
remainder:
	endbr64
	movq %rdi, %rax
	cqto
	idivq %rsi
	movq %rdx, %rax
	ret

# -t arm64
add_immediate:
	hint #34
	sub x0, x0, #100
	ret
logical_immediate:
	hint #34
	and x0, x0, #0xff00
	ret
wide_constant:
	hint #34
	movz x0, #57072
	movk x0, #0x9abc, lsl #16
	movk x0, #0x5678, lsl #32
	movk x0, #0x1234, lsl #48
	ret
float_constant:
	hint #34
	fmov d1, #1.5
	fadd d0, d0, d1
	ret
shifted_sum:
	hint #34
	add x0, x0, x1, lsl #2
	ret
bit_field:
	hint #34
	ubfx w0, w0, #5, #6
	ret
masked_count:
	hint #34
	asr x0, x0, x1
	ret
spelt_rotation:
	hint #34
	ror w0, w0, #25
	ret
extended_sum:
	hint #34
	add w0, w0, w1
	ret
extended_operand:
	hint #34
	add x0, x0, w1, sxth
	ret
times_10:
	hint #34
	movz w1, #10
	mul x0, x0, x1
	ret
times_31:
	hint #34
	movz w1, #31
	mul x0, x0, x1
	ret
multiply_add:
	hint #34
	madd x0, x0, x1, x2
	ret
widening_product:
	hint #34
	smull x0, w0, w1
	ret
signed_by_8:
	hint #34
	asr w1, w0, #31
	add w0, w0, w1, lsr #29
	asr w0, w0, #3
	ret
signed_by_7:
	hint #34
	sbfx x1, x0, #0, #32
	movz w2, #9363
	movk w2, #0x9249, lsl #16
	mul x1, x1, x2
	asr x1, x1, #34
	sub w0, w1, w0, asr #31
	ret
unsigned_by_10:
	hint #34
	movz x1, #52429
	movk x1, #0xcccc, lsl #16
	movk x1, #0xcccc, lsl #32
	movk x1, #0xcccc, lsl #48
	umulh x0, x0, x1
	lsr x0, x0, #3
	ret
remainder_by_10:
	hint #34
	ubfx x1, x0, #0, #32
	movz w2, #52429
	movk w2, #0xcccc, lsl #16
	mul x1, x1, x2
	lsr x1, x1, #35
	movz w2, #10
	msub w0, w1, w2, w0
	ret
remainder:
	hint #34
	sdiv x2, x0, x1
	msub x0, x2, x1, x0
	ret

# -t rv64
add_immediate:
	addi a0, a0, -100
	ret
logical_immediate:
	lui a1, 0x10
	addiw a1, a1, -256
	and a0, a0, a1
	ret
wide_constant:
	1: auipc a0, %pcrel_hi(.L0)
	ld a0, %pcrel_lo(1b)(a0)
	ret
float_constant:
	1: auipc t1, %pcrel_hi(.L0)
	fld ft0, %pcrel_lo(1b)(t1)
	fadd.d fa0, fa0, ft0
	ret
shifted_sum:
	mv a2, a0
	slli a0, a1, 2
	add a0, a0, a2
	ret
bit_field:
	srliw a0, a0, 5
	andi a0, a0, 63
	ret
masked_count:
	sra a0, a0, a1
	ret
spelt_rotation:
	slliw a1, a0, 7
	srliw a0, a0, 25
	or a0, a0, a1
	ret
extended_sum:
	addw a0, a0, a1
	slli a0, a0, 32
	srli a0, a0, 32
	ret
extended_operand:
	mv a2, a0
	slli a0, a1, 48
	srai a0, a0, 48
	add a0, a0, a2
	ret
times_10:
	li a1, 10
	mul a0, a0, a1
	ret
times_31:
	li a1, 31
	mul a0, a0, a1
	ret
multiply_add:
	mul a0, a0, a1
	add a0, a0, a2
	ret
widening_product:
	mul a0, a0, a1
	ret
signed_by_8:
	sraiw a1, a0, 31
	srliw a1, a1, 29
	addw a0, a0, a1
	sraiw a0, a0, 3
	ret
signed_by_7:
	sraiw a1, a0, 31
	1: auipc a2, %pcrel_hi(.L0)
	ld a2, %pcrel_lo(1b)(a2)
	mul a0, a0, a2
	srai a0, a0, 34
	subw a0, a0, a1
	ret
unsigned_by_10:
	1: auipc a1, %pcrel_hi(.L0)
	ld a1, %pcrel_lo(1b)(a1)
	mulhu a0, a0, a1
	srli a0, a0, 3
	ret
remainder_by_10:
	slli a1, a0, 32
	srli a1, a1, 32
	1: auipc a2, %pcrel_hi(.L0)
	ld a2, %pcrel_lo(1b)(a2)
	mul a1, a1, a2
	srli a1, a1, 35
	li a2, 10
	mulw a1, a1, a2
	subw a0, a0, a1
	ret
remainder:
	rem a0, a0, a1
	ret
