# -t amd64_sysv
splat_word:
	endbr64
	pshufd $170, %xmm0, %xmm0
	ret
splat_byte:
	endbr64
	movaps %xmm0, %xmm1
	punpcklbw %xmm0, %xmm1
	pshuflw $0, %xmm1, %xmm0
	pshufd $0, %xmm0, %xmm0
	ret
reverse_words:
	endbr64
	pshufd $27, %xmm0, %xmm0
	ret
swap_longs:
	endbr64
	pshufd $78, %xmm0, %xmm0
	ret
interleave_low_bytes:
	endbr64
	punpcklbw %xmm1, %xmm0
	ret
interleave_high_words:
	endbr64
	punpckhdq %xmm1, %xmm0
	ret
low_longs:
	endbr64
	punpcklqdq %xmm1, %xmm0
	ret
even_words:
	endbr64
	shufps $136, %xmm1, %xmm0
	ret
odd_halves:
	endbr64
	psrad $16, %xmm0
	psrad $16, %xmm1
	packssdw %xmm1, %xmm0
	ret
even_bytes:
	endbr64
	pand .L0(%rip), %xmm0
	pand .L0(%rip), %xmm1
	packuswb %xmm1, %xmm0
	ret
blend_words:
	endbr64
	shufps $216, %xmm1, %xmm0
	pshufd $216, %xmm0, %xmm0
	ret
move_word:
	endbr64
	movaps %xmm0, %xmm2
	shufps $15, %xmm1, %xmm2
	shufps $36, %xmm2, %xmm0
	ret
window:
	endbr64
	psrldq $3, %xmm0
	pslldq $13, %xmm1
	por %xmm1, %xmm0
	ret
swap_bytes_of_words:
	endbr64
	movaps %xmm0, %xmm1
	psllw $8, %xmm1
	psrlw $8, %xmm0
	por %xmm0, %xmm1
	pshuflw $177, %xmm1, %xmm0
	pshufhw $177, %xmm0, %xmm0
	ret
transpose_words:
	endbr64
	shufps $136, %xmm1, %xmm0
	pshufd $216, %xmm0, %xmm0
	ret

# -t amd64_sysv --cpu x86-64-v2
splat_word:
	endbr64
	pshufd $170, %xmm0, %xmm0
	ret
splat_byte:
	endbr64
	pxor %xmm1, %xmm1
	pshufb %xmm1, %xmm0
	ret
reverse_words:
	endbr64
	pshufd $27, %xmm0, %xmm0
	ret
swap_longs:
	endbr64
	pshufd $78, %xmm0, %xmm0
	ret
interleave_low_bytes:
	endbr64
	punpcklbw %xmm1, %xmm0
	ret
interleave_high_words:
	endbr64
	punpckhdq %xmm1, %xmm0
	ret
low_longs:
	endbr64
	punpcklqdq %xmm1, %xmm0
	ret
even_words:
	endbr64
	shufps $136, %xmm1, %xmm0
	ret
odd_halves:
	endbr64
	psrad $16, %xmm0
	psrad $16, %xmm1
	packssdw %xmm1, %xmm0
	ret
even_bytes:
	endbr64
	pand .L0(%rip), %xmm0
	pand .L0(%rip), %xmm1
	packuswb %xmm1, %xmm0
	ret
blend_words:
	endbr64
	blendps $10, %xmm1, %xmm0
	ret
move_word:
	endbr64
	insertps $32, %xmm1, %xmm0
	ret
window:
	endbr64
	palignr $3, %xmm0, %xmm1
	movaps %xmm1, %xmm0
	ret
swap_bytes_of_words:
	endbr64
	pshufb .L0(%rip), %xmm0
	ret
transpose_words:
	endbr64
	shufps $136, %xmm1, %xmm0
	pshufd $216, %xmm0, %xmm0
	ret

# -t amd64_sysv --cpu x86-64-v3
splat_word:
	endbr64
	vpshufd $170, %xmm0, %xmm0
	ret
splat_byte:
	endbr64
	vpbroadcastb %xmm0, %xmm0
	ret
reverse_words:
	endbr64
	vpshufd $27, %xmm0, %xmm0
	ret
swap_longs:
	endbr64
	vpshufd $78, %xmm0, %xmm0
	ret
interleave_low_bytes:
	endbr64
	vpunpcklbw %xmm1, %xmm0, %xmm0
	ret
interleave_high_words:
	endbr64
	vpunpckhdq %xmm1, %xmm0, %xmm0
	ret
low_longs:
	endbr64
	vpunpcklqdq %xmm1, %xmm0, %xmm0
	ret
even_words:
	endbr64
	vshufps $136, %xmm1, %xmm0, %xmm0
	ret
odd_halves:
	endbr64
	vpsrad $16, %xmm0, %xmm2
	vpsrad $16, %xmm1, %xmm0
	vpackssdw %xmm0, %xmm2, %xmm0
	ret
even_bytes:
	endbr64
	vpand .L0(%rip), %xmm0, %xmm2
	vpand .L0(%rip), %xmm1, %xmm0
	vpackuswb %xmm0, %xmm2, %xmm0
	ret
blend_words:
	endbr64
	vblendps $10, %xmm1, %xmm0, %xmm0
	ret
move_word:
	endbr64
	vinsertps $32, %xmm1, %xmm0, %xmm0
	ret
window:
	endbr64
	vpalignr $3, %xmm0, %xmm1, %xmm0
	ret
swap_bytes_of_words:
	endbr64
	vpshufb .L0(%rip), %xmm0, %xmm0
	ret
transpose_words:
	endbr64
	vshufps $136, %xmm1, %xmm0, %xmm0
	vpshufd $216, %xmm0, %xmm0
	ret

# -t arm64
splat_word:
	hint #34
	dup v0.4s, v0.s[2]
	ret
splat_byte:
	hint #34
	dup v0.16b, v0.b[0]
	ret
reverse_words:
	hint #34
	adrp x17, .L0
	add x17, x17, #:lo12:.L0
	ldr q1, [x17]
	tbl v0.16b, {v0.16b}, v1.16b
	ret
swap_longs:
	hint #34
	ext v0.16b, v0.16b, v0.16b, #8
	ret
interleave_low_bytes:
	hint #34
	zip1 v0.16b, v0.16b, v1.16b
	ret
interleave_high_words:
	hint #34
	zip2 v0.4s, v0.4s, v1.4s
	ret
low_longs:
	hint #34
	zip1 v0.2d, v0.2d, v1.2d
	ret
even_words:
	hint #34
	uzp1 v0.4s, v0.4s, v1.4s
	ret
odd_halves:
	hint #34
	uzp2 v0.8h, v0.8h, v1.8h
	ret
even_bytes:
	hint #34
	uzp1 v0.16b, v0.16b, v1.16b
	ret
blend_words:
	hint #34
	adrp x17, .L0
	add x17, x17, #:lo12:.L0
	ldr q2, [x17]
	tbl v0.16b, {v0.16b, v1.16b}, v2.16b
	ret
move_word:
	hint #34
	ins v0.s[2], v1.s[0]
	ret
window:
	hint #34
	ext v0.16b, v0.16b, v1.16b, #3
	ret
swap_bytes_of_words:
	hint #34
	rev32 v0.16b, v0.16b
	ret
transpose_words:
	hint #34
	trn1 v0.4s, v0.4s, v1.4s
	ret
