/* Runs frames.ssa one instruction at a time. At each, the system's unwinder must recover the
   return address, the stack pointer and every callee-saved register of the first caller. */
#include <stdio.h>
#include <windows.h>

typedef long long Function(long long, long long (*)(long long));
Function leaf, early_exit, pressure, floats, large, dynamic, over_aligned, chain, reclaiming;

/* Calls the third argument with the trap flag set. */
void traced(long long, long long (*)(long long), Function *);
extern char traced_call[], traced_return[];
__asm__(".text; traced: sub $40, %rsp;"
	".irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15; pcmpeqb %xmm\\n, %xmm\\n; psrlw $\\n, %xmm\\n; .endr;"
	"pushf; orl $0x100, (%rsp); popf; nop;"
	"traced_call: call *%r8; traced_return: add $40, %rsp; ret");

static CONTEXT before;
static int steps;

/* Wine does not know an epilogue that ends in a jump, so this runs the rest of one as Windows does:
   perhaps `add rsp` or `lea rsp`, then pops, then a jump out of the function or one with REX.W. */
static int finish_tail_call(CONTEXT *context, DWORD64 start, DWORD64 end) {
	CONTEXT after = *context;
	unsigned char *at = (unsigned char *)context->Rip;
	int is_add = at[0] == 0x48 && (at[1] == 0x81 || at[1] == 0x83) && at[2] == 0xc4;
	int is_lea = at[0] == 0x48 && at[1] == 0x8d && (at[2] == 0x65 || at[2] == 0xa5);
	if (is_add || is_lea) {
		int is_short = at[1] == 0x83 || at[2] == 0x65;
		after.Rsp = (is_add ? after.Rsp : after.Rbp) + (is_short ? (signed char)at[3] : *(int *)(at + 3));
		at += is_short ? 4 : 7;
	}
	for (int high; (at[high = at[0] == 0x41] & 0xf8) == 0x58; at += 1 + high, after.Rsp += 8)
		(&after.Rax)[8 * high + (at[high] & 7)] = *(DWORD64 *)after.Rsp;
	DWORD64 target = (DWORD64)at + 5 + *(int *)(at + 1);
	if (!(at[0] == 0xe9 && (target < start || target >= end)) && memcmp(at, "\x49\xff\xe3", 3)) return 0;
	*context = after;
	return 1;
}

static void unwind(CONTEXT *context) {
	DWORD64 base, frame;
	void *handler_data;
	RUNTIME_FUNCTION *entry = RtlLookupFunctionEntry(context->Rip, &base, 0);
	if (entry && !finish_tail_call(context, base + entry->BeginAddress, base + entry->EndAddress)) {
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
	Function *functions[] = {leaf, early_exit, pressure, floats, large, dynamic, over_aligned,
		chain, reclaiming};
	AddVectoredExceptionHandler(1, on_step);
	for (int i = 0; i < 9; i++)
		for (int n = 0; n < 3; n++)
			traced(n, callback, functions[i]);
	printf("%d", steps);
}
