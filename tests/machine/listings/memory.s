# -t amd64_sysv
scaled_index:
	endbr64
	movl (%rdi,%rsi,4), %eax
	ret
word_index_and_offset:
	endbr64
	movslq %esi, %rax
	movq 16(%rdi,%rax,8), %rax
	ret
far_offset:
	endbr64
	movq 40000(%rdi), %rax
	ret
extending_loads:
	endbr64
	movsbq (%rdi), %rax
	movzwl 2(%rdi), %ecx
	addq %rcx, %rax
	ret
fields_of_global:
	endbr64
	movl table+4(%rip), %eax
	subl table+12(%rip), %eax
	ret
imported_global:
	endbr64
	movq 0(%rip), %rax
	.reloc .-4, R_X86_64_GOTPCREL, imported-4
	movl (%rax), %eax
	ret
folded_float_load:
	endbr64
	mulsd (%rdi), %xmm0
	ret
add_to_memory:
	endbr64
	addl %esi, (%rdi)
	ret
set_bit_in_byte:
	endbr64
	orb $4, (%rdi)
	ret
add_to_volatile:
	endbr64
	movl (%rdi), %eax
	addl $1, %eax
	movl %eax, (%rdi)
	ret
store_constants:
	endbr64
	movq $0, (%rdi)
	movw $7, (%rsi)
	ret
copy_40_bytes:
	endbr64
	movups (%rdi), %xmm15
	movups %xmm15, (%rsi)
	movups 16(%rdi), %xmm15
	movups %xmm15, 16(%rsi)
	movsd 32(%rdi), %xmm15
	movsd %xmm15, 32(%rsi)
	ret

# -t arm64
scaled_index:
	hint #34
	ldr w0, [x0, x1, lsl #2]
	ret
word_index_and_offset:
	hint #34
	mov x2, x0
	add x0, x0, w1, sxtw #3
	ldr x0, [x0, #16]
	ret
far_offset:
	hint #34
	add x16, x0, #0x9000
	ldr x0, [x16, #3136]
	ret
extending_loads:
	hint #34
	ldrsb x1, [x0]
	ldrh w0, [x0, #2]
	add x0, x1, x0
	ret
fields_of_global:
	hint #34
	adrp x0, table
	add x0, x0, #:lo12:table
	ldr w1, [x0, #4]
	ldr w0, [x0, #12]
	sub w0, w1, w0
	ret
imported_global:
	hint #34
	adrp x0, :got:imported
	ldr x0, [x0, #:got_lo12:imported]
	ldr w0, [x0]
	ret
folded_float_load:
	hint #34
	ldr d1, [x0]
	fmul d0, d1, d0
	ret
add_to_memory:
	hint #34
	mov x2, x1
	ldr w1, [x0]
	add w1, w2, w1
	str w1, [x0]
	ret
set_bit_in_byte:
	hint #34
	ldrb w1, [x0]
	orr w1, w1, #4
	strb w1, [x0]
	ret
add_to_volatile:
	hint #34
	ldr w1, [x0]
	add w1, w1, #1
	str w1, [x0]
	ret
store_constants:
	hint #34
	str xzr, [x0]
	movz w0, #7
	strh w0, [x1]
	ret
copy_40_bytes:
	hint #34
	ldp x15, x17, [x0, #0]
	stp x15, x17, [x1, #0]
	ldp x15, x17, [x0, #16]
	stp x15, x17, [x1, #16]
	ldr x17, [x0, #32]
	str x17, [x1, #32]
	ret

# -t rv64
scaled_index:
	mv a2, a0
	slli a0, a1, 2
	add a0, a0, a2
	lw a0, 0(a0)
	ret
word_index_and_offset:
	mv a2, a0
	slli a0, a1, 3
	add a0, a0, a2
	ld a0, 16(a0)
	ret
far_offset:
	lui t1, 0xa
	add t1, t1, a0
	ld a0, -960(t1)
	ret
extending_loads:
	lb a1, 0(a0)
	lhu a0, 2(a0)
	add a0, a0, a1
	ret
fields_of_global:
	1: auipc a0, %pcrel_hi(table)
	addi a0, a0, %pcrel_lo(1b)
	lw a1, 4(a0)
	lw a0, 12(a0)
	subw a0, a1, a0
	ret
imported_global:
	1: auipc a0, %got_pcrel_hi(imported)
	ld a0, %pcrel_lo(1b)(a0)
	lw a0, 0(a0)
	ret
folded_float_load:
	fld ft0, 0(a0)
	fmul.d fa0, ft0, fa0
	ret
add_to_memory:
	mv a2, a1
	lw a1, 0(a0)
	addw a1, a1, a2
	sw a1, 0(a0)
	ret
set_bit_in_byte:
	lbu a1, 0(a0)
	ori a1, a1, 4
	sb a1, 0(a0)
	ret
add_to_volatile:
	lw a1, 0(a0)
	addiw a1, a1, 1
	sw a1, 0(a0)
	ret
store_constants:
	sd zero, 0(a0)
	li a0, 7
	sh a0, 0(a1)
	ret
copy_40_bytes:
	ld t0, 0(a0)
	ld t2, 8(a0)
	sd t0, 0(a1)
	sd t2, 8(a1)
	ld t0, 16(a0)
	ld t2, 24(a0)
	sd t0, 16(a1)
	sd t2, 24(a1)
	ld t2, 32(a0)
	sd t2, 32(a1)
	ret
