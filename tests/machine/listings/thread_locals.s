# -t amd64_sysv
store_own:
	endbr64
	movq %fs:0, %rax
	leaq own@tpoff(%rax), %rax
	movl %edi, (%rax)
	ret
load_imported:
	endbr64
	movq %fs:0, %rax
	addq imported@gottpoff(%rip), %rax
	movl (%rax), %eax
	ret

# -t arm64
store_own:
	hint #34
	mrs x1, tpidr_el0
	add x1, x1, #:tprel_hi12:own, lsl #12
	add x1, x1, #:tprel_lo12_nc:own
	str w0, [x1]
	ret
load_imported:
	hint #34
	adrp x0, :gottprel:imported
	ldr x0, [x0, #:gottprel_lo12:imported]
	mrs x16, tpidr_el0
	add x0, x0, x16
	ldr w0, [x0]
	ret

# -t rv64
store_own:
	lui a1, %tprel_hi(own)
	add a1, a1, tp, %tprel_add(own)
	addi a1, a1, %tprel_lo(own)
	sw a0, 0(a1)
	ret
load_imported:
	1: auipc a0, %tls_ie_pcrel_hi(imported)
	ld a0, %pcrel_lo(1b)(a0)
	add a0, a0, tp
	lw a0, 0(a0)
	ret

# -t amd64_apple
_store_own:
	pushq %rbp
	movq %rsp, %rbp
	pushq %rbx
	subq $8, %rsp
	movq %rdi, %rbx
	movq _own@TLVP(%rip), %rdi
	call *(%rdi)
	movl %ebx, (%rax)
	addq $8, %rsp
	popq %rbx
	popq %rbp
	ret
_load_imported:
	pushq %rbp
	movq %rsp, %rbp
	movq _imported@TLVP(%rip), %rdi
	call *(%rdi)
	movl (%rax), %eax
	popq %rbp
	ret

# -t arm64_apple
_store_own:
	sub sp, sp, #32
	stp x29, x30, [sp, #0]
	str x19, [sp, #16]
	add x29, sp, #0
	mov x19, x0
	adrp x0, _own@TLVPPAGE
	ldr x0, [x0, #_own@TLVPPAGEOFF]
	ldr x1, [x0]
	blr x1
	str w19, [x0]
	ldp x29, x30, [sp, #0]
	ldr x19, [sp, #16]
	add sp, sp, #32
	ret
_load_imported:
	sub sp, sp, #16
	stp x29, x30, [sp, #0]
	add x29, sp, #0
	adrp x0, _imported@TLVPPAGE
	ldr x0, [x0, #_imported@TLVPPAGEOFF]
	ldr x1, [x0]
	blr x1
	ldr w0, [x0]
	ldp x29, x30, [sp, #0]
	add sp, sp, #16
	ret

# -t amd64_win
store_own:
	movl _tls_index(%rip), %eax
	shlq $3, %rax
	addq %gs:88, %rax
	movq (%rax), %rax
	leaq own@SECREL32(%rax), %rax
	movl %ecx, (%rax)
	ret
load_imported:
	movl _tls_index(%rip), %eax
	shlq $3, %rax
	addq %gs:88, %rax
	movq (%rax), %rax
	leaq imported@SECREL32(%rax), %rax
	movl (%rax), %eax
	ret

# -t amd64_sysv --pic
store_own:
	endbr64
	pushq %rbx
	movq %rdi, %rbx
	.byte 0x66
	leaq own@tlsgd(%rip), %rdi
	.byte 0x66
	.byte 0x66
	.byte 0x48
	call __tls_get_addr@PLT
	movl %ebx, (%rax)
	popq %rbx
	ret
load_imported:
	endbr64
	subq $8, %rsp
	.byte 0x66
	leaq imported@tlsgd(%rip), %rdi
	.byte 0x66
	.byte 0x66
	.byte 0x48
	call __tls_get_addr@PLT
	movl (%rax), %eax
	addq $8, %rsp
	ret

# -t arm64 --pic
store_own:
	hint #34
	sub sp, sp, #16
	stp x30, x19, [sp, #0]
	mov x19, x0
	adrp x0, :tlsdesc:own
	ldr x1, [x0, #:tlsdesc_lo12:own]
	add x0, x0, #:tlsdesc_lo12:own
	.tlsdesccall own
	blr x1
	mrs x16, tpidr_el0
	add x0, x0, x16
	str w19, [x0]
	ldp x30, x19, [sp, #0]
	add sp, sp, #16
	ret
load_imported:
	hint #34
	sub sp, sp, #16
	str x30, [sp]
	adrp x0, :tlsdesc:imported
	ldr x1, [x0, #:tlsdesc_lo12:imported]
	add x0, x0, #:tlsdesc_lo12:imported
	.tlsdesccall imported
	blr x1
	mrs x16, tpidr_el0
	add x0, x0, x16
	ldr w0, [x0]
	ldr x30, [sp]
	add sp, sp, #16
	ret

# -t rv64 --pic
store_own:
	addi sp, sp, -16
	sd ra, 0(sp)
	sd s0, 8(sp)
	mv s0, a0
	1: auipc a0, %tls_gd_pcrel_hi(own)
	addi a0, a0, %pcrel_lo(1b)
	call __tls_get_addr@plt
	sw s0, 0(a0)
	ld ra, 0(sp)
	ld s0, 8(sp)
	addi sp, sp, 16
	ret
load_imported:
	addi sp, sp, -16
	sd ra, 0(sp)
	1: auipc a0, %tls_gd_pcrel_hi(imported)
	addi a0, a0, %pcrel_lo(1b)
	call __tls_get_addr@plt
	lw a0, 0(a0)
	ld ra, 0(sp)
	addi sp, sp, 16
	ret
