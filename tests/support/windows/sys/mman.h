#include <stddef.h>
enum { PROT_NONE, PROT_READ, PROT_WRITE, MAP_PRIVATE, MAP_ANONYMOUS };
void *mmap(void *, size_t, int, int, int, long long);
int mprotect(void *, size_t, int);
