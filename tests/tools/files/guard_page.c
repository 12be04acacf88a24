/* Runs Windows code on a stack of which only the next page may be touched. The status is the
   number of fixed frames, or 100 if a page was skipped. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, SIZE = 64 * PAGE };
typedef __attribute__((ms_abi)) void Function(long);
extern Function *__start_frames[], *__stop_frames[], dynamic;
static char *stack, *volatile lowest;

static void grow(int signal, siginfo_t *info, void *context) {
	lowest -= PAGE;
	if ((char *)info->si_addr < lowest) _Exit(100);
	mprotect(lowest, PAGE, PROT_READ | PROT_WRITE);
}

/* Starts this far down the stack's first page. */
static void run(Function *function, long argument, int depth) {
	mprotect(stack, SIZE, PROT_NONE);
	lowest = stack + SIZE;
	__asm__ volatile("xchg %0, %%rsp; call *%2; mov %0, %%rsp"
			 : : "b"(stack + SIZE - depth), "c"(argument), "a"(function)
			 : "rdx", "r8", "r9", "r10", "r11", "memory");
}

int main(void) {
	static char room[1 << 16];
	sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, 0);
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = grow, .sa_flags = SA_SIGINFO | SA_ONSTACK}, 0);
	stack = mmap(0, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int depth = 32; depth < PAGE; depth += 16) {
		for (Function **frame = __start_frames; frame < __stop_frames; frame++) run(*frame, 0, depth);
		for (long size = 4000; size < 13000; size += 1040) run(dynamic, size, depth);
	}
	return __stop_frames - __start_frames;
}
