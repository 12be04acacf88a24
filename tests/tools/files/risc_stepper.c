/* Runs frames.ssa one instruction at a time, on AArch64 or RISC-V. At each, the system's unwinder
   must recover the return address, the stack pointer and every callee-saved integer register of the
   first caller. These processors have no trap flag, so every instruction is replaced by a
   breakpoint, except the one that is to run next. */
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unwind.h>

typedef long Function(long, long (*)(long));
Function leaf, early_exit, pressure, large, dynamic, over_aligned, sibling, chain, reclaiming, last;

/* Calls the third argument with 1000 plus its number in each callee-saved register, and then
   `finish`. */
void traced(long, long (*)(long), Function *);
extern char traced_return[];
#ifdef __aarch64__
#define SAVED 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
#define SET "mov x\\n, 1000 + \\n"
#define CALL "mov x4, sp; str x4, [x3]; blr x2; traced_return: b finish"
#define ADDRESS "adrp x3, traced_stack; add x3, x3, :lo12:traced_stack"
#define PC(registers) registers.pc
#define LENGTH(at) 4
static const uint32_t breakpoint = 0xd4200000;
#else
#define SAVED 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27
#define SET "li x\\n, 1000 + \\n"
#define CALL "sd sp, (a3); jalr a2; traced_return: tail finish"
#define ADDRESS "lla a3, traced_stack"
#define PC(registers) registers.__gregs[REG_PC]
#define LENGTH(at) ((*(at) & 3) == 3 ? 4 : 2)
static const uint16_t breakpoint = 0x9002;
#endif
#define QUOTE(...) #__VA_ARGS__
#define TEXT(list) QUOTE(list)
__asm__(".text; .globl traced_return; traced: .irp n, " TEXT(SAVED) "\n"
	SET "\n.endr\n" ADDRESS ";" CALL);

_Unwind_Word traced_stack;
static jmp_buf back;
void finish(void) { longjmp(back, 1); }

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *exact) {
	static const int saved[] = {SAVED};
	if ((char *)_Unwind_GetIP(frame) != traced_return)
		return _URC_NO_REASON;
	*(int *)exact = _Unwind_GetCFA(frame) == traced_stack;
	for (size_t i = 0; i < sizeof saved / sizeof *saved; i++)
		*(int *)exact &= _Unwind_GetGR(frame, saved[i]) == 1000 + saved[i];
	return _URC_END_OF_STACK;
}

static char *start, *original, *opened;
static volatile int steps;

static void patch(char *at, const void *bytes) {
	memcpy(at, bytes, sizeof breakpoint);
	__builtin___clear_cache(at, at + sizeof breakpoint);
}

static void on_step(int signal, siginfo_t *info, void *context) {
	char *at = (char *)PC(((ucontext_t *)context)->uc_mcontext);
	if (opened)
		patch(opened, &breakpoint);
	patch(opened = at, original + (at - start));
	int exact = 0;
	_Unwind_Backtrace(visit, &exact);
	if (!exact) {
		fprintf(stderr, "wrong unwind rules at leaf%+td\n", at - start);
		_Exit(1);
	}
	steps++;
}

static long callback(long n) { return n + 1; }

int main(void) {
	static Function *functions[] = {leaf, early_exit, pressure, large, dynamic, over_aligned,
		sibling, chain, reclaiming};
	struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
	sigaction(SIGTRAP, &action, NULL);
	start = (char *)leaf;
	size_t size = (char *)last - start, skipped = (uintptr_t)start % 4096;
	original = memcpy(malloc(size), start, size);
	if (mprotect(start - skipped, skipped + size, PROT_READ | PROT_WRITE | PROT_EXEC))
		return 2;
	for (size_t at = 0; at < size; at += LENGTH(original + at))
		patch(start + at, &breakpoint);
	for (volatile int run = 0; run < 9 * 3; run++)
		if (!setjmp(back))
			traced(run % 3, callback, functions[run / 3]);
	printf("%d", steps);
}
