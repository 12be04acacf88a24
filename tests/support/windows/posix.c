/* As much of POSIX as the tests' programs use. */
#include <fcntl.h>
#include <io.h>
#include <sys/mman.h>
#include <windows.h>

__attribute__((constructor)) static void keep_newlines(void) { _setmode(1, _O_BINARY); }

/* MinGW's rounds twice, through the x87. */
double sqrt(double x) {
    __asm__("sqrtsd %0, %0" : "+x"(x));
    return x;
}

static DWORD protection(int flags) { return flags == PROT_NONE ? PAGE_NOACCESS : PAGE_READWRITE; }

void *mmap(void *at, size_t size, int flags, int kind, int file, long long offset) {
    return VirtualAlloc(at, size, MEM_RESERVE | MEM_COMMIT, protection(flags));
}

int mprotect(void *at, size_t size, int flags) {
    DWORD before;
    return VirtualProtect(at, size, protection(flags), &before) - 1;
}

static DWORD expire(void *seconds) {
    Sleep(1000 * (size_t)seconds);
    ExitProcess(14);
}

/* Unlike POSIX's, an alarm is never replaced, so only the first is set, and it is generous. */
unsigned alarm(unsigned seconds) {
    static HANDLE timer;
    if (!timer) timer = CreateThread(0, 0, expire, (void *)(size_t)(10 * seconds), 0, 0);
    return 0;
}

int pthread_create(HANDLE *thread, void *attributes, LPTHREAD_START_ROUTINE run, void *argument) {
    return !(*thread = CreateThread(0, 0, run, argument, 0, 0));
}

int pthread_join(HANDLE thread, void **result) { return WaitForSingleObject(thread, INFINITE); }

int backtrace(void **frames, int room) { return RtlCaptureStackBackTrace(0, room, frames, 0); }
