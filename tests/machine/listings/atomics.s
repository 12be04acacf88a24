# -t amd64_sysv
load_acquire:
	endbr64
	movq (%rdi), %rax
	ret
store_release:
	endbr64
	movq %rsi, (%rdi)
	ret
store_seqcst:
	endbr64
	xchgq %rsi, (%rdi)
	ret
increment:
	endbr64
	lock	addl $1, (%rdi)
	ret
fetch_add:
	endbr64
	movq %rsi, %rax
	lock	xaddq %rax, (%rdi)
	ret
fetch_or_byte:
	endbr64
	movzbl (%rdi), %eax
.L2:
	movl %eax, %ecx
	orl %esi, %ecx
	lock	cmpxchgb %cl, (%rdi)
	jne .L2
	movzbl %al, %eax
	ret
compare_and_swap:
	endbr64
	movq %rsi, %rax
	lock	cmpxchgq %rdx, (%rdi)
	ret
full_fence:
	endbr64
	mfence
	ret

# -t arm64
load_acquire:
	hint #34
	ldar x0, [x0]
	ret
store_release:
	hint #34
	stlr x1, [x0]
	ret
store_seqcst:
	hint #34
	stlr x1, [x0]
	ret
increment:
	hint #34
	movz w2, #1
.L2:
	ldxr w1, [x0]
	add x15, x1, x2
	stxr w17, w15, [x0]
	cbnz w17, .L2
	ret
fetch_add:
	hint #34
.L2:
	ldaxr x2, [x0]
	add x15, x2, x1
	stlxr w17, x15, [x0]
	cbnz w17, .L2
	mov x0, x2
	ret
fetch_or_byte:
	hint #34
.L2:
	ldaxrb w2, [x0]
	orr x15, x2, x1
	stlxrb w17, w15, [x0]
	cbnz w17, .L2
	mov x0, x2
	ret
compare_and_swap:
	hint #34
.L2:
	ldaxr x3, [x0]
	cmp x3, x1
	b.ne .L3
	stlxr w17, x2, [x0]
	cbnz w17, .L2
.L3:
	mov x0, x3
	ret
full_fence:
	hint #34
	dmb ish
	ret

# -t rv64
load_acquire:
	ld a0, 0(a0)
	fence r, rw
	ret
store_release:
	fence rw, w
	sd a1, 0(a0)
	ret
store_seqcst:
	fence rw, w
	sd a1, 0(a0)
	fence rw, rw
	ret
increment:
	li a2, 1
	amoadd.w a1, a2, (a0)
	ret
fetch_add:
	amoadd.d.aqrl a2, a1, (a0)
	mv a0, a2
	ret
fetch_or_byte:
	slli t2, a0, 3
	andi t0, a0, -4
.L2:
	lr.w.aq t1, (t0)
	srlw a2, t1, t2
	andi a2, a2, 255
	or t0, a2, a1
	xor t0, t0, a2
	andi t0, t0, 255
	sllw t0, t0, t2
	xor t1, t1, t0
	andi t0, a0, -4
	sc.w.rl t1, t1, (t0)
	bnez t1, .L2
	mv a0, a2
	ret
compare_and_swap:
.L2:
	lr.d.aqrl a3, (a0)
	bne a3, a1, .L3
	sc.d.rl t1, a2, (a0)
	bnez t1, .L2
.L3:
	mv a0, a3
	ret
full_fence:
	fence rw, rw
	ret

# -t arm64 --cpu armv8.1-a
load_acquire:
	hint #34
	ldar x0, [x0]
	ret
store_release:
	hint #34
	stlr x1, [x0]
	ret
store_seqcst:
	hint #34
	stlr x1, [x0]
	ret
increment:
	hint #34
	movz w2, #1
	.arch_extension lse
	ldadd w2, w1, [x0]
	ret
fetch_add:
	hint #34
	.arch_extension lse
	ldaddal x1, x2, [x0]
	mov x0, x2
	ret
fetch_or_byte:
	hint #34
	.arch_extension lse
	ldsetalb w1, w2, [x0]
	mov x0, x2
	ret
compare_and_swap:
	hint #34
	.arch_extension lse
	mov x3, x1
	casal x3, x2, [x0]
	mov x0, x3
	ret
full_fence:
	hint #34
	dmb ish
	ret
