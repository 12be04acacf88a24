/* Uses library.ssa, linked in or as a shared library. */
#include <stdio.h>

extern int exported;
extern __thread int shared_count;
int count(void);
void *address_of_count(void);
void report(double);

int replaced_data = 3;
int merged = 7;
__thread int host_count = 20000;

int replaced(void) { return 6; }

int main(void) {
	exported = 8;
	report(3);
	count();
	int second = count();
	printf("%d %d %d\n", second, shared_count, address_of_count() == (void *)count);
}
