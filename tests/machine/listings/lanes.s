# -t amd64_sysv
load_lane:
	endbr64
	pinsrw $3, (%rdi), %xmm0
	ret
load_high_long:
	endbr64
	movq (%rdi), %xmm1
	punpcklqdq %xmm1, %xmm0
	ret
store_lane:
	endbr64
	pshufd $170, %xmm0, %xmm0
	movd %xmm0, (%rdi)
	ret
load_splat:
	endbr64
	movss (%rdi), %xmm0
	pshufd $0, %xmm0, %xmm0
	ret
load_with_zeros:
	endbr64
	movd (%rdi), %xmm0
	ret
load_widened:
	endbr64
	movq (%rdi), %xmm0
	pshufd $68, %xmm0, %xmm0
	pxor %xmm1, %xmm1
	punpcklbw %xmm1, %xmm0
	ret
multiply_halves:
	endbr64
	movaps %xmm1, %xmm2
	pmullw %xmm0, %xmm1
	pmulhw %xmm2, %xmm0
	punpckhwd %xmm0, %xmm1
	movaps %xmm1, %xmm0
	ret
multiply_words:
	endbr64
	pxor %xmm2, %xmm2
	punpckldq %xmm2, %xmm0
	punpckldq %xmm2, %xmm1
	pmuludq %xmm1, %xmm0
	ret
lesser:
	endbr64
	minps %xmm1, %xmm0
	ret
and_not:
	endbr64
	pandn %xmm0, %xmm1
	movaps %xmm1, %xmm0
	ret
any:
	endbr64
	pxor %xmm1, %xmm1
	pcmpeqb %xmm1, %xmm0
	pmovmskb %xmm0, %eax
	cmpl $65535, %eax
	setne %al
	movzbl %al, %eax
	ret
all:
	endbr64
	pxor %xmm1, %xmm1
	pcmpeqd %xmm1, %xmm0
	pmovmskb %xmm0, %eax
	testl %eax, %eax
	sete %al
	movzbl %al, %eax
	ret
any_equal:
	endbr64
	pcmpeqb %xmm1, %xmm0
	pmovmskb %xmm0, %eax
	testl %eax, %eax
	je .L3
	movl $1, (%rdi)
.L3:
	ret
all_equal:
	endbr64
	pcmpeqw %xmm1, %xmm0
	pmovmskb %xmm0, %eax
	cmpl $65535, %eax
	sete %al
	movzbl %al, %eax
	ret
to_doubles:
	endbr64
	cvtdq2pd %xmm0, %xmm0
	ret

# -t amd64_sysv --cpu x86-64-v2
load_lane:
	endbr64
	pinsrw $3, (%rdi), %xmm0
	ret
load_high_long:
	endbr64
	pinsrq $1, (%rdi), %xmm0
	ret
store_lane:
	endbr64
	pextrd $2, %xmm0, (%rdi)
	ret
load_splat:
	endbr64
	movss (%rdi), %xmm0
	pshufd $0, %xmm0, %xmm0
	ret
load_with_zeros:
	endbr64
	movd (%rdi), %xmm0
	ret
load_widened:
	endbr64
	pmovzxbw (%rdi), %xmm0
	ret
multiply_halves:
	endbr64
	movaps %xmm1, %xmm2
	pmullw %xmm0, %xmm1
	pmulhw %xmm2, %xmm0
	punpckhwd %xmm0, %xmm1
	movaps %xmm1, %xmm0
	ret
multiply_words:
	endbr64
	pmovzxdq %xmm0, %xmm0
	pmovzxdq %xmm1, %xmm1
	pmuludq %xmm1, %xmm0
	ret
lesser:
	endbr64
	minps %xmm1, %xmm0
	ret
and_not:
	endbr64
	pandn %xmm0, %xmm1
	movaps %xmm1, %xmm0
	ret
any:
	endbr64
	xorl %eax, %eax
	ptest %xmm0, %xmm0
	setne %al
	ret
all:
	endbr64
	pxor %xmm1, %xmm1
	pcmpeqd %xmm1, %xmm0
	pmovmskb %xmm0, %eax
	testl %eax, %eax
	sete %al
	movzbl %al, %eax
	ret
any_equal:
	endbr64
	pcmpeqb %xmm1, %xmm0
	pmovmskb %xmm0, %eax
	testl %eax, %eax
	je .L3
	movl $1, (%rdi)
.L3:
	ret
all_equal:
	endbr64
	pcmpeqw %xmm1, %xmm0
	pmovmskb %xmm0, %eax
	cmpl $65535, %eax
	sete %al
	movzbl %al, %eax
	ret
to_doubles:
	endbr64
	cvtdq2pd %xmm0, %xmm0
	ret

# -t amd64_sysv --cpu x86-64-v3
load_lane:
	endbr64
	vpinsrw $3, (%rdi), %xmm0, %xmm0
	ret
load_high_long:
	endbr64
	vpinsrq $1, (%rdi), %xmm0, %xmm0
	ret
store_lane:
	endbr64
	vpextrd $2, %xmm0, (%rdi)
	ret
load_splat:
	endbr64
	vpbroadcastd (%rdi), %xmm0
	ret
load_with_zeros:
	endbr64
	vmovd (%rdi), %xmm0
	ret
load_widened:
	endbr64
	vpmovzxbw (%rdi), %xmm0
	ret
multiply_halves:
	endbr64
	vpmullw %xmm1, %xmm0, %xmm2
	vpmulhw %xmm1, %xmm0, %xmm0
	vpunpckhwd %xmm0, %xmm2, %xmm0
	ret
multiply_words:
	endbr64
	vpmovzxdq %xmm0, %xmm2
	vpmovzxdq %xmm1, %xmm0
	vpmuludq %xmm0, %xmm2, %xmm0
	ret
lesser:
	endbr64
	vminps %xmm1, %xmm0, %xmm0
	ret
and_not:
	endbr64
	vpandn %xmm0, %xmm1, %xmm0
	ret
any:
	endbr64
	xorl %eax, %eax
	vptest %xmm0, %xmm0
	setne %al
	ret
all:
	endbr64
	vpxor %xmm1, %xmm1, %xmm1
	vpcmpeqd %xmm1, %xmm0, %xmm0
	vpmovmskb %xmm0, %eax
	testl %eax, %eax
	sete %al
	movzbl %al, %eax
	ret
any_equal:
	endbr64
	vpcmpeqb %xmm1, %xmm0, %xmm0
	vpmovmskb %xmm0, %eax
	testl %eax, %eax
	je .L3
	movl $1, (%rdi)
.L3:
	ret
all_equal:
	endbr64
	vpcmpeqw %xmm1, %xmm0, %xmm0
	vpmovmskb %xmm0, %eax
	cmpl $65535, %eax
	sete %al
	movzbl %al, %eax
	ret
to_doubles:
	endbr64
	vcvtdq2pd %xmm0, %xmm0
	ret

# -t arm64
load_lane:
	hint #34
	ld1 {v0.h}[3], [x0]
	ret
load_high_long:
	hint #34
	ld1 {v0.d}[1], [x0]
	ret
store_lane:
	hint #34
	st1 {v0.s}[2], [x0]
	ret
load_splat:
	hint #34
	ld1r {v0.4s}, [x0]
	ret
load_with_zeros:
	hint #34
	ldr s0, [x0]
	ret
load_widened:
	hint #34
	ldr d0, [x0]
	ushll v0.8h, v0.8b, #0
	ret
multiply_halves:
	hint #34
	smull2 v0.4s, v0.8h, v1.8h
	ret
multiply_words:
	hint #34
	umull v0.2d, v0.2s, v1.2s
	ret
lesser:
	hint #34
	fcmgt v2.4s, v1.4s, v0.4s
	bif v0.16b, v1.16b, v2.16b
	ret
and_not:
	hint #34
	bic v0.16b, v0.16b, v1.16b
	ret
any:
	hint #34
	umaxp v0.4s, v0.4s, v0.4s
	fmov x0, d0
	cmp x0, #0
	csinc w0, wzr, wzr, eq
	ret
all:
	hint #34
	cmeq v0.4s, v0.4s, #0
	umaxp v0.4s, v0.4s, v0.4s
	fmov x0, d0
	cmp x0, #0
	csinc w0, wzr, wzr, ne
	ret
any_equal:
	hint #34
	cmeq v0.16b, v0.16b, v1.16b
	umaxp v0.4s, v0.4s, v0.4s
	mov x1, x0
	fmov x0, d0
	cbz x0, .L3
	movz w0, #1
	str w0, [x1]
.L3:
	ret
all_equal:
	hint #34
	cmeq v0.8h, v0.8h, v1.8h
	uminp v0.4s, v0.4s, v0.4s
	fmov x0, d0
	cmn x0, #1
	csinc w0, wzr, wzr, ne
	ret
to_doubles:
	hint #34
	sshll v0.2d, v0.2s, #0
	scvtf v0.2d, v0.2d
	ret
