/* Loads qbers, traps, uses thread data, and then faults on a thread that has never called it. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <qbers.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define FIND(name) ((__typeof__(&name))dlsym(library, #name))

static const char il[] = "thread data $n = { l 41 }\n"
                         "export function l $next() {\n@s\n %n =l loadl thread $n\n"
                         " %n =l add %n, 1\n storel %n, thread $n\n ret %n\n}\n"
                         "export function $peek(l %p) {\n@s\n %x =l volatile loadl %p\n ret\n}\n";

static _Thread_local volatile int allocations;

void *malloc(size_t size) {
    extern void *__libc_malloc(size_t);
    allocations++;
    return __libc_malloc(size);
}

static void on_fault(int signal) { _exit(allocations == 0 ? 42 : 1); }

static void *fault(void *peek) {
    allocations = 0;
    ((qbers_work *)peek)(NULL);
    return NULL;
}

int main(int count, char **arguments) {
    signal(SIGSEGV, on_fault);
    void *library = dlopen(arguments[1], RTLD_NOW);
    qbers_source source = {"plug-in.ssa", il, strlen(il)};
    qbers_module *module = FIND(qbers_module_compile)(FIND(qbers_linker_new)(), &source, 1,
                                                      FIND(qbers_options_new)(), NULL);
    long (*next)(void) = FIND(qbers_module_lookup)(module, "next", NULL);
    assert(next() == 42 && next() == 43);
    qbers_work *peek = FIND(qbers_module_lookup)(module, "peek", NULL);
    qbers_trap trap;
    assert(!FIND(qbers_guard)(peek, NULL, &trap, NULL) && trap.kind == QBERS_ACCESS);
    dlclose(library);

    pthread_t thread;
    pthread_create(&thread, NULL, fault, peek);
    pthread_join(thread, NULL);
}
