# -t amd64_sysv
and_not:
	endbr64
	notq %rsi
	movq %rdi, %rax
	andq %rsi, %rax
	ret
clear_lowest_bit:
	endbr64
	leaq -1(%rdi), %rcx
	movq %rdi, %rax
	andq %rcx, %rax
	ret
variable_shift:
	endbr64
	movq %rsi, %rcx
	movq %rdi, %rax
	shlq %cl, %rax
	ret
leading_zeros:
	endbr64
	movl $63, %eax
	bsrl %edi, %eax
	xorl $31, %eax
	ret
trailing_zeros:
	endbr64
	movl $64, %eax
	tzcntq %rdi, %rax
	ret
count_ones:
	endbr64
	movl %edi, %eax
	shrl $1, %eax
	andl $1431655765, %eax
	subl %eax, %edi
	movl %edi, %eax
	andl $858993459, %eax
	shrl $2, %edi
	andl $858993459, %edi
	addl %edi, %eax
	movl %eax, %ecx
	shrl $4, %ecx
	addl %ecx, %eax
	andl $252645135, %eax
	imull $16843009, %eax, %eax
	shrl $24, %eax
	ret
reversed_difference:
	endbr64
	subsd %xmm0, %xmm1
	movaps %xmm1, %xmm0
	ret

# -t amd64_sysv --cpu x86-64-v3
and_not:
	endbr64
	andnq %rdi, %rsi, %rax
	ret
clear_lowest_bit:
	endbr64
	blsrq %rdi, %rax
	ret
variable_shift:
	endbr64
	shlxq %rsi, %rdi, %rax
	ret
leading_zeros:
	endbr64
	xorl %eax, %eax
	lzcntl %edi, %eax
	ret
trailing_zeros:
	endbr64
	xorl %eax, %eax
	tzcntq %rdi, %rax
	ret
count_ones:
	endbr64
	xorl %eax, %eax
	popcntl %edi, %eax
	ret
reversed_difference:
	endbr64
	vsubsd %xmm0, %xmm1, %xmm0
	ret

# -t arm64
and_not:
	hint #34
	bic x0, x0, x1
	ret
clear_lowest_bit:
	hint #34
	sub x1, x0, #1
	and x0, x0, x1
	ret
variable_shift:
	hint #34
	lsl x0, x0, x1
	ret
leading_zeros:
	hint #34
	clz w0, w0
	ret
trailing_zeros:
	hint #34
	rbit x0, x0
	clz x0, x0
	ret
count_ones:
	hint #34
	fmov s0, w0
	cnt v0.8b, v0.8b
	addv b0, v0.8b
	fmov w0, s0
	ret
reversed_difference:
	hint #34
	fsub d0, d1, d0
	ret
