# -t amd64_sysv
second:
	endbr64
	movaps %xmm1, %xmm0
	ret
across:
	endbr64
	subq $24, %rsp
	movups %xmm0, (%rsp)
	call other@PLT
	endbr64
	movups (%rsp), %xmm2
	pxor %xmm2, %xmm0
	addq $24, %rsp
	ret
constants:
	endbr64
	pxor %xmm0, %xmm0
	movups %xmm0, (%rdi)
	pcmpeqd %xmm0, %xmm0
	movups %xmm0, (%rsi)
	movaps .L0(%rip), %xmm0
	movups %xmm0, (%rdx)
	ret
in_loop:
	endbr64
	movaps .L0(%rip), %xmm1
	.p2align 6,,23
.L3:
	movups (%rdi), %xmm0
	pxor %xmm1, %xmm0
	movups %xmm0, (%rdi)
	addq $16, %rdi
	cmpq %rdi, %rsi
	ja .L3
	ret

# -t amd64_sysv -O0
second:
	endbr64
	movaps %xmm1, %xmm0
	ret
across:
	endbr64
	subq $40, %rsp
	movups %xmm0, (%rsp)
	movups (%rsp), %xmm0
	call other@PLT
	endbr64
	movups (%rsp), %xmm1
	pxor %xmm0, %xmm1
	movaps %xmm1, %xmm0
	addq $40, %rsp
	ret
constants:
	endbr64
	pxor %xmm0, %xmm0
	movups %xmm0, (%rdi)
	pcmpeqd %xmm0, %xmm0
	movups %xmm0, (%rsi)
	movaps .L0(%rip), %xmm0
	movups %xmm0, (%rdx)
	ret
in_loop:
	endbr64
	movq %rdi, %r8
	movq %rsi, %r9
.L2:
	movups (%r8), %xmm0
	pxor .L0(%rip), %xmm0
	movups %xmm0, (%r8)
	leaq 16(%r8), %rax
	movq %rax, %r8
	cmpq %r9, %rax
	jb .L2
	ret

# -t amd64_sysv --cpu x86-64-v3
second:
	endbr64
	vmovaps %xmm1, %xmm0
	ret
across:
	endbr64
	subq $24, %rsp
	vmovups %xmm0, (%rsp)
	call other@PLT
	endbr64
	vmovups (%rsp), %xmm2
	vpxor %xmm0, %xmm2, %xmm0
	addq $24, %rsp
	ret
constants:
	endbr64
	vpxor %xmm0, %xmm0, %xmm0
	vmovups %xmm0, (%rdi)
	vpcmpeqd %xmm0, %xmm0, %xmm0
	vmovups %xmm0, (%rsi)
	vmovaps .L0(%rip), %xmm0
	vmovups %xmm0, (%rdx)
	ret
in_loop:
	endbr64
	leaq 16(%rdi), %rax
	cmpq %rsi, %rax
	ja .L10
	cmpq $-16, %rsi
	ja .L10
	movq %rsi, %rax
	subq %rdi, %rax
	leaq -16(%rax), %rcx
	movabsq $1099511627776, %rdx
	cmpq %rdx, %rcx
	jae .L10
	addq $-1, %rax
	shrq $4, %rax
	addq $1, %rax
	cmpq $2, %rax
	jb .L10
	movq %rax, %rcx
	andq $-2, %rcx
	shlq $4, %rcx
	addq %rdi, %rcx
	vbroadcasti128 .L0(%rip), %ymm1
	.p2align 6,,19
.L7:
	vpxor (%rdi), %ymm1, %ymm0
	vmovups %ymm0, (%rdi)
	addq $32, %rdi
	cmpq %rcx, %rdi
	jne .L7
	vzeroupper
	testb $1, %al
	je .L12
	movq %rcx, %rdi
.L10:
	vmovaps .L0(%rip), %xmm1
	.p2align 6,,19
.L11:
	vpxor (%rdi), %xmm1, %xmm0
	vmovups %xmm0, (%rdi)
	addq $16, %rdi
	cmpq %rdi, %rsi
	ja .L11
.L12:
	ret

# -t amd64_win
second:
	movups (%r8), %xmm0
	ret
across:
	subq $72, %rsp
	movaps %xmm6, 48(%rsp)
	movups (%rcx), %xmm6
	movups %xmm6, 32(%rsp)
	leaq 32(%rsp), %rcx
	call other
	pxor %xmm0, %xmm6
	movaps %xmm6, %xmm0
	movaps 48(%rsp), %xmm6
	addq $72, %rsp
	ret
constants:
	pxor %xmm0, %xmm0
	movups %xmm0, (%rcx)
	pcmpeqd %xmm0, %xmm0
	movups %xmm0, (%rdx)
	movaps .L0(%rip), %xmm0
	movups %xmm0, (%r8)
	ret
in_loop:
	movaps .L0(%rip), %xmm1
	.p2align 6,,23
.L3:
	movups (%rcx), %xmm0
	pxor %xmm1, %xmm0
	movups %xmm0, (%rcx)
	addq $16, %rcx
	cmpq %rcx, %rdx
	ja .L3
	ret

# -t arm64
second:
	hint #34
	mov v0.16b, v1.16b
	ret
across:
	hint #34
	sub sp, sp, #32
	str x30, [sp, #16]
	str q0, [sp]
	bl other
	hint #36
	ldr q2, [sp]
	eor v0.16b, v2.16b, v0.16b
	ldr x30, [sp, #16]
	add sp, sp, #32
	ret
constants:
	hint #34
	movi v0.2d, #0x0
	str q0, [x0]
	movi v0.2d, #0xffffffffffffffff
	str q0, [x1]
	movi v0.4s, #0x1, lsl #8
	str q0, [x2]
	ret
in_loop:
	hint #34
	adrp x17, .L0
	add x17, x17, #:lo12:.L0
	ldr q1, [x17]
	.p2align 6,,23
.L3:
	ldr q0, [x0]
	eor v0.16b, v0.16b, v1.16b
	str q0, [x0]
	add x0, x0, #16
	cmp x1, x0
	b.hi .L3
	ret

# -t rv64
second:
	mv a0, a3
	mv a1, a4
	ret
across:
	addi sp, sp, -32
	sd ra, 0(sp)
	sd s0, 8(sp)
	sd s1, 16(sp)
	mv s0, a0
	mv s1, a1
	call other@plt
	xor a0, a0, s0
	xor a1, a1, s1
	ld ra, 0(sp)
	ld s0, 8(sp)
	ld s1, 16(sp)
	addi sp, sp, 32
	ret
constants:
	sd zero, 0(a0)
	sd zero, 8(a0)
	li a0, -1
	sd a0, 0(a1)
	sd a0, 8(a1)
	1: auipc a0, %pcrel_hi(.L0)
	ld a0, %pcrel_lo(1b)(a0)
	sd a0, 0(a2)
	sd a0, 8(a2)
	ret
in_loop:
	mv a3, a1
	1: auipc a4, %pcrel_hi(.L0)
	ld a4, %pcrel_lo(1b)(a4)
	1: auipc a5, %pcrel_hi(.L0+8)
	ld a5, %pcrel_lo(1b)(a5)
	.p2align 6,,35
.L3:
	ld a1, 0(a0)
	ld a2, 8(a0)
	xor a1, a1, a4
	xor a2, a2, a5
	sd a1, 0(a0)
	sd a2, 8(a0)
	addi a0, a0, 16
	bltu a0, a3, .L3
	ret
