/* Prints each access that `touch` makes to a page, as r or w and the offset. An access faults,
   runs as a single step with the page open, and the page is shut again. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

enum { PAGE = 4096, TRAP_FLAG = 0x100, WRITE_FAULT = 2 };

void touch(char *page, int count);
static char *page;

static void watch(int signal, siginfo_t *info, void *context) {
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	if (signal == SIGSEGV)
		printf("%c%td ", registers[REG_ERR] & WRITE_FAULT ? 'w' : 'r', (char *)info->si_addr - page);
	mprotect(page, PAGE, signal == SIGSEGV ? PROT_READ | PROT_WRITE : PROT_NONE);
	registers[REG_EFL] ^= TRAP_FLAG;
}

int main(void) {
	struct sigaction action = {.sa_sigaction = watch, .sa_flags = SA_SIGINFO};
	page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGTRAP, &action, NULL);
	touch(page, 2);
}
