/* Runs frames.ssa one instruction at a time. At each, the system's unwinder must recover the
   return address, the stack pointer and every callee-saved register of the first caller. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

typedef long Function(long, long (*)(long));
Function leaf, early_exit, pressure, large, dynamic, over_aligned, sibling, chain, reclaiming;

/* Calls the third argument with the trap flag set, and 1000 plus its DWARF number in each
   callee-saved register. */
void traced(long, long (*)(long), Function *);
extern char traced_return[], traced_end[];
_Unwind_Word traced_stack;
__asm__(".text; traced:"
	"push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; push %rax;"
	"mov $1003, %ebx; mov $1006, %ebp; mov $1012, %r12d;"
	"mov $1013, %r13d; mov $1014, %r14d; mov $1015, %r15d;"
	"mov %rsp, traced_stack(%rip);"
	"pushf; orl $0x100, (%rsp); popf;"
	"call *%rdx; traced_return:"
	"pushf; andl $~0x100, (%rsp); popf; traced_end:"
	"pop %rax; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *exact) {
	static const int saved[] = {3, 6, 12, 13, 14, 15};
	if ((char *)_Unwind_GetIP(frame) != traced_return)
		return _URC_NO_REASON;
	*(int *)exact = _Unwind_GetCFA(frame) == traced_stack;
	for (int i = 0; i < 6; i++)
		*(int *)exact &= _Unwind_GetGR(frame, saved[i]) == 1000 + saved[i];
	return _URC_END_OF_STACK;
}

static volatile int steps;

static void on_step(int signal, siginfo_t *info, void *context) {
	char *at = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	if (at >= (char *)traced && at <= traced_end)
		return;
	int exact = 0;
	_Unwind_Backtrace(visit, &exact);
	if (!exact) {
		fprintf(stderr, "wrong unwind rules at leaf%+td\n", at - (char *)leaf);
		_Exit(1);
	}
	steps++;
}

static long callback(long n) { return n + 1; }

int main(void) {
	Function *functions[] = {leaf, early_exit, pressure, large, dynamic, over_aligned, sibling,
		chain, reclaiming};
	struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
	sigaction(SIGTRAP, &action, NULL);
	for (int i = 0; i < 9; i++)
		for (long n = 0; n < 3; n++)
			traced(n, callback, functions[i]);
	printf("%d", steps);
}
