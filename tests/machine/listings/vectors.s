# -t amd64_sysv
sum_of_words:
	endbr64
	testq %rsi, %rsi
	jle .L2
	leaq -1(%rsi), %rax
	movq %rsi, %rcx
	movabsq $1099511627776, %rsi
	cmpq %rsi, %rax
	jae .L10
	cmpq $8, %rcx
	jb .L5
	movq %rcx, %rsi
	andq $-8, %rsi
	leaq (%rdi,%rsi,4), %rax
	movq %rdi, %rdx
	pxor %xmm1, %xmm1
.L8:
	movups (%rdi), %xmm0
	movups 16(%rdi), %xmm2
	paddd %xmm2, %xmm0
	paddd %xmm0, %xmm1
	addq $32, %rdi
	cmpq %rax, %rdi
	jne .L8
	movaps %xmm1, %xmm0
	psrldq $8, %xmm0
	paddd %xmm1, %xmm0
	movaps %xmm0, %xmm1
	psrldq $4, %xmm1
	paddd %xmm0, %xmm1
	movd %xmm1, %eax
	addl $0, %eax
	testb $7, %cl
	jne .L11
	ret
.L2:
	xorl %eax, %eax
	ret
.L5:
	xorl %eax, %eax
	movq %rdi, %rdx
	xorl %esi, %esi
	.p2align 6,,15
.L11:
	addl (%rdx,%rsi,4), %eax
	addq $1, %rsi
	cmpq %rsi, %rcx
	jg .L11
	ret
.L10:
	xorl %eax, %eax
	movq %rdi, %rdx
	xorl %esi, %esi
	jmp .L11
scale_in_place:
	endbr64
	testq %rsi, %rsi
	jle .L11
	leaq -1(%rsi), %rdx
	movq %rsi, %rcx
	movabsq $1099511627776, %rsi
	cmpq %rsi, %rdx
	jae .L9
	cmpq $8, %rcx
	jb .L4
	movq %rcx, %rsi
	andq $-8, %rsi
	leaq (%rdi,%rsi,4), %rdx
	pshufd $0, %xmm0, %xmm3
	movq %rdi, %rax
	movaps %xmm0, %xmm2
.L7:
	movups (%rdi), %xmm0
	movups 16(%rdi), %xmm1
	mulps %xmm3, %xmm0
	mulps %xmm3, %xmm1
	movups %xmm0, (%rdi)
	movups %xmm1, 16(%rdi)
	addq $32, %rdi
	cmpq %rdx, %rdi
	jne .L7
	testb $7, %cl
	jne .L10
	ret
.L4:
	movq %rdi, %rax
	xorl %esi, %esi
	movaps %xmm0, %xmm2
	.p2align 6,,19
.L10:
	movaps %xmm2, %xmm0
	mulss (%rax,%rsi,4), %xmm0
	movss %xmm0, (%rax,%rsi,4)
	addq $1, %rsi
	cmpq %rsi, %rcx
	jg .L10
.L11:
	ret
.L9:
	movq %rdi, %rax
	xorl %esi, %esi
	movaps %xmm0, %xmm2
	jmp .L10
widen_bytes:
	endbr64
	testq %rdx, %rdx
	jle .L14
	leaq -1(%rdx), %rax
	movq %rdx, %rcx
	movabsq $1099511627776, %rdx
	cmpq %rdx, %rax
	jae .L3
	cmpq $16, %rcx
	jb .L5
	leaq (%rcx,%rcx,1), %rdx
	movq %rsi, %rax
	subq %rdi, %rax
	leaq -1(%rax,%rcx,1), %rax
	leaq -1(%rdx,%rcx,1), %rdx
	cmpq %rdx, %rax
	jb .L7
	leaq (%rsi,%rsi,1), %rdx
	movq %rdi, %rax
	subq %rdx, %rax
	movq %rcx, %rdx
	andq $-16, %rdx
	leaq (%rsi,%rdx,1), %r9
	movq %rdi, %r8
	movq %rsi, %rdi
	pxor %xmm1, %xmm1
.L10:
	movups (%rsi), %xmm0
	movaps %xmm0, %xmm2
	punpcklbw %xmm1, %xmm2
	punpckhbw %xmm1, %xmm0
	movups %xmm2, (%rax,%rsi,2)
	movups %xmm0, 16(%rax,%rsi,2)
	addq $16, %rsi
	cmpq %r9, %rsi
	jne .L10
	testb $15, %cl
	jne .L13
	ret
.L5:
	xorl %edx, %edx
	movq %rdi, %r8
	movq %rsi, %rdi
	.p2align 6,,19
.L13:
	movzbl (%rdi,%rdx,1), %eax
	movw %ax, (%r8,%rdx,2)
	addq $1, %rdx
	cmpq %rdx, %rcx
	jg .L13
.L14:
	ret
.L3:
	movq %rdi, %r8
	movq %rsi, %rdi
	jmp .L12
.L7:
	movq %rdi, %r8
	movq %rsi, %rdi
.L12:
	xorl %edx, %edx
	jmp .L13

# -t amd64_sysv --cpu x86-64-v3
sum_of_words:
	endbr64
	testq %rsi, %rsi
	jle .L2
	leaq -1(%rsi), %rax
	movq %rsi, %rcx
	movabsq $1099511627776, %rsi
	cmpq %rsi, %rax
	jae .L10
	cmpq $8, %rcx
	jb .L5
	movq %rcx, %rsi
	andq $-8, %rsi
	leaq (%rdi,%rsi,4), %rax
	movq %rdi, %rdx
	vpxor %xmm0, %xmm0, %xmm0
.L8:
	vpaddd (%rdi), %ymm0, %ymm0
	addq $32, %rdi
	cmpq %rax, %rdi
	jne .L8
	vextracti128 $1, %ymm0, %xmm1
	vpaddd %ymm0, %ymm1, %ymm0
	vpsrldq $8, %ymm0, %ymm1
	vpaddd %ymm0, %ymm1, %ymm0
	vpsrldq $4, %ymm0, %ymm1
	vpaddd %ymm0, %ymm1, %ymm0
	vmovd %xmm0, %eax
	addl $0, %eax
	vzeroupper
	testb $7, %cl
	jne .L11
	ret
.L2:
	xorl %eax, %eax
	ret
.L5:
	xorl %eax, %eax
	movq %rdi, %rdx
	xorl %esi, %esi
	.p2align 6,,15
.L11:
	addl (%rdx,%rsi,4), %eax
	addq $1, %rsi
	cmpq %rsi, %rcx
	jg .L11
	ret
.L10:
	xorl %eax, %eax
	movq %rdi, %rdx
	xorl %esi, %esi
	jmp .L11
scale_in_place:
	endbr64
	testq %rsi, %rsi
	jle .L11
	leaq -1(%rsi), %rdx
	movq %rsi, %rcx
	movabsq $1099511627776, %rsi
	cmpq %rsi, %rdx
	jae .L9
	cmpq $8, %rcx
	jb .L4
	movq %rcx, %rsi
	andq $-8, %rsi
	leaq (%rdi,%rsi,4), %rdx
	vpbroadcastd %xmm0, %ymm2
	movq %rdi, %rax
	movaps %xmm0, %xmm1
.L7:
	vmulps (%rdi), %ymm2, %ymm0
	vmovups %ymm0, (%rdi)
	addq $32, %rdi
	cmpq %rdx, %rdi
	jne .L7
	vzeroupper
	testb $7, %cl
	jne .L10
	ret
.L4:
	movq %rdi, %rax
	xorl %esi, %esi
	movaps %xmm0, %xmm1
	.p2align 6,,19
.L10:
	vmulss (%rax,%rsi,4), %xmm1, %xmm0
	movss %xmm0, (%rax,%rsi,4)
	addq $1, %rsi
	cmpq %rsi, %rcx
	jg .L10
.L11:
	ret
.L9:
	movq %rdi, %rax
	xorl %esi, %esi
	movaps %xmm0, %xmm1
	jmp .L10
widen_bytes:
	endbr64
	testq %rdx, %rdx
	jle .L14
	leaq -1(%rdx), %rax
	movq %rdx, %rcx
	movabsq $1099511627776, %rdx
	cmpq %rdx, %rax
	jae .L3
	cmpq $32, %rcx
	jb .L5
	leaq (%rcx,%rcx,1), %rdx
	movq %rsi, %rax
	subq %rdi, %rax
	leaq -1(%rax,%rcx,1), %rax
	leaq -1(%rdx,%rcx,1), %rdx
	cmpq %rdx, %rax
	jb .L7
	leaq (%rsi,%rsi,1), %rdx
	movq %rdi, %rax
	subq %rdx, %rax
	movq %rcx, %rdx
	andq $-32, %rdx
	leaq (%rsi,%rdx,1), %r9
	movq %rdi, %r8
	movq %rsi, %rdi
.L10:
	vpmovzxbw (%rsi), %ymm0
	vpmovzxbw 16(%rsi), %ymm1
	vmovups %ymm0, (%rax,%rsi,2)
	vmovups %ymm1, 32(%rax,%rsi,2)
	addq $32, %rsi
	cmpq %r9, %rsi
	jne .L10
	vzeroupper
	testb $31, %cl
	jne .L13
	ret
.L5:
	xorl %edx, %edx
	movq %rdi, %r8
	movq %rsi, %rdi
	.p2align 6,,19
.L13:
	movzbl (%rdi,%rdx,1), %eax
	movw %ax, (%r8,%rdx,2)
	addq $1, %rdx
	cmpq %rdx, %rcx
	jg .L13
.L14:
	ret
.L3:
	movq %rdi, %r8
	movq %rsi, %rdi
	jmp .L12
.L7:
	movq %rdi, %r8
	movq %rsi, %rdi
.L12:
	xorl %edx, %edx
	jmp .L13

# -t arm64
sum_of_words:
	hint #34
	cmp x1, #0
	b.le .L2
	mov x4, x0
	sub x0, x1, #1
	mov x3, x1
	movz x1, #0x100, lsl #32
	cmp x0, x1
	b.hs .L10
	cmp x3, #8
	b.lo .L5
	and x0, x3, #0xfffffffffffffff8
	add x2, x4, x0, lsl #2
	mov x1, x4
	movi v0.2d, #0x0
.L8:
	ldr q2, [x1]
	ldr q1, [x1, #16]
	add v1.4s, v2.4s, v1.4s
	add v0.4s, v0.4s, v1.4s
	add x1, x1, #32
	cmp x1, x2
	b.ne .L8
	ext v1.16b, v0.16b, v0.16b, #8
	add v0.4s, v1.4s, v0.4s
	ext v1.16b, v0.16b, v0.16b, #4
	add v0.4s, v1.4s, v0.4s
	fmov w1, s0
	add w1, w1, #0
	tst x3, #7
	b.ne .L11
	mov x0, x1
	ret
.L2:
	movz w1, #0
	mov x0, x1
	ret
.L5:
	movz w0, #0
	movz w1, #0
	.p2align 6,,19
.L11:
	ldr w2, [x4, x0, lsl #2]
	add w1, w2, w1
	add x0, x0, #1
	cmp x3, x0
	b.gt .L11
	mov x0, x1
	ret
.L10:
	movz w0, #0
	movz w1, #0
	b .L11
scale_in_place:
	hint #34
	cmp x1, #0
	b.le .L11
	mov x2, x0
	sub x0, x1, #1
	mov x3, x1
	movz x1, #0x100, lsl #32
	cmp x0, x1
	b.hs .L9
	cmp x3, #8
	b.lo .L4
	and x0, x3, #0xfffffffffffffff8
	add x4, x2, x0, lsl #2
	fmov d1, d0
	dup v0.4s, v0.s[0]
	mov x1, x2
.L7:
	ldr q2, [x1]
	ldr q3, [x1, #16]
	fmul v2.4s, v2.4s, v0.4s
	fmul v3.4s, v3.4s, v0.4s
	str q2, [x1]
	str q3, [x1, #16]
	add x1, x1, #32
	cmp x1, x4
	b.ne .L7
	tst x3, #7
	b.ne .L10
	ret
.L4:
	movz w0, #0
	fmov d1, d0
	.p2align 6,,23
.L10:
	ldr s0, [x2, x0, lsl #2]
	fmul s0, s0, s1
	str s0, [x2, x0, lsl #2]
	add x0, x0, #1
	cmp x3, x0
	b.gt .L10
.L11:
	ret
.L9:
	movz w0, #0
	fmov d1, d0
	b .L10
widen_bytes:
	hint #34
	cmp x2, #0
	b.le .L13
	mov x5, x0
	sub x0, x2, #1
	mov x4, x1
	movz x1, #0x100, lsl #32
	cmp x0, x1
	b.hs .L3
	cmp x2, #16
	b.lo .L5
	sub x0, x4, x5
	add x0, x0, x2
	add x1, x2, x2, lsl #1
	mov x3, x2
	sub x2, x0, #1
	sub x0, x1, #1
	cmp x2, x0
	b.lo .L11
	and x0, x3, #0xfffffffffffffff0
	add x6, x4, x0
	mov x1, x5
	mov x2, x4
.L9:
	ldr q0, [x2]
	ushll v1.8h, v0.8b, #0
	ushll2 v0.8h, v0.16b, #0
	str q1, [x1]
	str q0, [x1, #16]
	add x2, x2, #16
	add x1, x1, #32
	cmp x2, x6
	b.ne .L9
	tst x3, #15
	b.ne .L12
	ret
.L5:
	movz w0, #0
	mov x3, x2
	.p2align 6,,19
.L12:
	ldrb w1, [x4, x0]
	strh w1, [x5, x0, lsl #1]
	add x0, x0, #1
	cmp x3, x0
	b.gt .L12
.L13:
	ret
.L3:
	mov x3, x2
.L11:
	movz w0, #0
	b .L12
