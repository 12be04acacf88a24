/* Runs frames.ssa one instruction at a time. At each, the system's unwinder must recover the
   return address, the stack pointer and every callee-saved register of the first caller. */
#include <stdio.h>
#include <windows.h>

typedef long long Function(long long, long long (*)(long long));
Function leaf, early_exit, pressure, floats, large, dynamic, over_aligned;

/* Calls the third argument with the trap flag set. */
void traced(long long, long long (*)(long long), Function *);
extern char traced_call[], traced_return[];
__asm__(".text; traced: sub $40, %rsp;"
	".irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15; pcmpeqb %xmm\\n, %xmm\\n; psrlw $\\n, %xmm\\n; .endr;"
	"pushf; orl $0x100, (%rsp); popf; nop;"
	"traced_call: call *%r8; traced_return: add $40, %rsp; ret");

static CONTEXT before;
static int steps;

static void unwind(CONTEXT *context) {
	DWORD64 base, frame;
	void *handler_data;
	RUNTIME_FUNCTION *entry = RtlLookupFunctionEntry(context->Rip, &base, 0);
	if (entry) {
		RtlVirtualUnwind(0, base, context->Rip, entry, context, &handler_data, &frame, 0);
	} else {
		context->Rip = *(DWORD64 *)context->Rsp;
		context->Rsp += 8;
	}
}

static LONG on_step(EXCEPTION_POINTERS *exception) {
	CONTEXT *now = exception->ContextRecord, caller = *now;
	if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_SINGLE_STEP) ExitProcess(2);
	if ((char *)now->Rip != traced_return) now->EFlags |= 0x100;
	if ((char *)now->Rip == traced_call) {
		before = *now;
		return EXCEPTION_CONTINUE_EXECUTION;
	}
	for (int depth = 0; depth < 4 && (char *)caller.Rip != traced_return; depth++) unwind(&caller);
	/* The first range is rbx, rsp, rbp, rsi and rdi. */
	if ((char *)caller.Rip != traced_return || memcmp(&caller.Rbx, &before.Rbx, 5 * 8) ||
	    memcmp(&caller.R12, &before.R12, 4 * 8) || memcmp(&caller.Xmm6, &before.Xmm6, 10 * 16)) {
		fprintf(stderr, "wrong unwind codes at leaf%+lld\n", (char *)now->Rip - (char *)leaf);
		ExitProcess(1);
	}
	steps++;
	return EXCEPTION_CONTINUE_EXECUTION;
}

static long long callback(long long n) { return n + 1; }

int main(void) {
	Function *functions[] = {leaf, early_exit, pressure, floats, large, dynamic, over_aligned};
	AddVectoredExceptionHandler(1, on_step);
	for (int i = 0; i < 7; i++)
		for (int n = 0; n < 3; n++)
			traced(n, callback, functions[i]);
	printf("%d", steps);
}
