/* qbers: compiles QBE's intermediate language (IL) to objects, to assembly, or into this process.
 *
 * Failure. A function that can fail takes `report` last, and fails by returning NULL or false.
 * Unless `report` is NULL, every call sets `*report`: to NULL if there is nothing to say, or else
 * to a report that you must free. A call that succeeds may give one too, with warnings or notes.
 * A NULL argument is a failure, except where it says otherwise. The library prints nothing.
 *
 * Ownership. Each handle is freed by the one function of its type, which ignores NULL. Handles can
 * be freed in any order. No function keeps a pointer to your text or names after it returns.
 *
 * Text. IL and objects come with a length, and need no terminator. Names end in a zero, are UTF-8,
 * and have no `$`.
 *
 * Threads. Any number of threads may use a handle at once, through functions that take it as
 * `const`. The other functions need it to themselves. */

#ifndef QBERS_H
#define QBERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Such as "1.2.3". It is never freed. */
const char *qbers_version(void);

/* ---- Reports ---- */

typedef struct qbers_report qbers_report;

typedef enum qbers_severity { QBERS_ERROR, QBERS_WARNING, QBERS_NOTE } qbers_severity;

typedef struct qbers_message {
    qbers_severity severity;
    const char *text;
    const char *help; /* What to do about it, or NULL. */
    const char *file; /* The source's name. NULL if there is no position. */
    size_t line;      /* From 1. */
    size_t column;    /* In characters, from 1. */
} qbers_message;

/* The whole report, laid out for a person. It also ends in a zero. `length` may be NULL.
 * The text belongs to the report. */
const char *qbers_report_text(const qbers_report *report, size_t *length);

/* The message at `index`, counted from 0, or NULL after the last. It belongs to the report. */
const qbers_message *qbers_report_message(const qbers_report *report, size_t index);

void qbers_report_free(qbers_report *report);

/* ---- Options ---- */

typedef struct qbers_options qbers_options;

/* The defaults, which are marked * below. */
qbers_options *qbers_options_new(void);

/* target             amd64_sysv, arm64, rv64, amd64_apple, arm64_apple, amd64_win; the host's*
 * level              0 compiles fastest, 1 allocates registers well, and 2* also optimises
 * cpu                baseline (* for files), native (* for the JIT), x86-64-v2, x86-64-v3, armv8.1-a
 * threads            how many compile functions; 0* is one for each core
 *
 * These are "on" or "off"*:
 * pic                make code fit for a shared library
 * frame-pointers     keep the chain of frame pointers
 * function-sections  let the linker drop each definition by itself
 * debug-il           make line tables point into the IL, where it has no `dbgloc`
 * builtins           take imports such as `sqrt` for the C library's; unset, just `memcpy`,
 *                    `memmove` and `memset`
 * strict             promise that the input marks as `volatile` or `atomic` what threads and
 *                    signal handlers share, so that loops may make other loads just once
 * loadable           make objects that qbers_module_load takes, as well as any linker
 * lazy               in the JIT, compile each function at its first call
 * tiered             in the JIT, start at level 0, and optimise hot code on another thread
 *
 * These are for studying the compiler. Dumps and times come as notes, when making a file:
 * verify             on or off*: check the compiler's own work
 * time-passes        on or off*
 * dump-graphs        on or off*: dump Graphviz graphs, not text
 * dump-pass          a pass after which to dump each function; set it once for each
 * skip-pass          a pass to leave out; likewise
 * register-limit     how many registers of each class to use */
bool qbers_options_set(qbers_options *options, const char *name, const char *value,
                       qbers_report **report);

void qbers_options_free(qbers_options *options);

/* ---- Files ---- */

/* One file of IL. Each source keeps its unexported names to itself. */
typedef struct qbers_source {
    const char *name; /* For messages. */
    const char *text;
    size_t length;
} qbers_source;

typedef struct qbers_buffer qbers_buffer;

/* Finds every error that compiling would. */
bool qbers_check(const qbers_source *sources, size_t count, const qbers_options *options,
                 qbers_report **report);

/* An ELF, Mach-O or COFF object, as the target has it. */
qbers_buffer *qbers_object(const qbers_source *sources, size_t count,
                           const qbers_options *options, qbers_report **report);

qbers_buffer *qbers_assembly(const qbers_source *sources, size_t count,
                             const qbers_options *options, qbers_report **report);

/* The bytes belong to the buffer, and have no terminator. */
const char *qbers_buffer_bytes(const qbers_buffer *buffer, size_t *length);

void qbers_buffer_free(qbers_buffer *buffer);

/* ---- The JIT ----
 *
 * It runs on x86-64 and AArch64 Linux. Elsewhere, compiling fails with a message.
 * Compiled IL is native code, not a sandbox: it can do whatever C can. */

/* Says where imports come from: symbols, then the resolver, then libraries, then the process.
 * A module or an engine takes a copy, which later changes do not reach. */
typedef struct qbers_linker qbers_linker;

qbers_linker *qbers_linker_new(void);

/* Names data or a C function, which must outlive the code that uses it. */
bool qbers_linker_symbol(qbers_linker *linker, const char *name, const void *address,
                         qbers_report **report);

/* Gives a name's address, or NULL. It runs on any thread that compiles, and may use the library,
 * even the engine that asks. It must return: it may not throw or `longjmp`. */
typedef const void *qbers_resolver(void *data, const char *name);

/* `data` may be NULL. It must outlive the linker, and the modules and engines made with it. */
bool qbers_linker_resolver(qbers_linker *linker, qbers_resolver *resolver, void *data,
                           qbers_report **report);

/* Loads a shared library for good, by path or by a name such as "libz.so.1". */
bool qbers_linker_library(qbers_linker *linker, const char *path, qbers_report **report);

/* These are "on" or "off":
 * process-symbols    on*: import what the process has loaded, and the maths library
 * unwinding          on*: let traps, exceptions and backtraces cross compiled code
 * gdb                off*: tell gdb of compiled functions
 * perf-map           off*: list them in /tmp/perf-PID.map */
bool qbers_linker_set(qbers_linker *linker, const char *name, const char *value,
                      qbers_report **report);

void qbers_linker_free(qbers_linker *linker);

/* IL that is compiled all at once. If it exports no function, it exports them all. */
typedef struct qbers_module qbers_module;

qbers_module *qbers_module_compile(const qbers_linker *linker, const qbers_source *sources,
                                   size_t count, const qbers_options *options,
                                   qbers_report **report);

/* Takes an object that was made with the option `loadable`. */
qbers_module *qbers_module_load(const qbers_linker *linker, const char *object, size_t length,
                                qbers_report **report);

/* The address of a function or of data, as `dlsym` gives it. For thread data, it is the calling
 * thread's copy. It is valid until the module is freed. The first lookup runs the constructors. */
void *qbers_module_lookup(const qbers_module *module, const char *name, qbers_report **report);

/* Has tiered code optimised now, and returns once new calls run the result. */
bool qbers_module_optimise(const qbers_module *module, qbers_report **report);

/* Runs the module's exit handlers and destructors. No thread may be in its code. */
void qbers_module_free(qbers_module *module);

/* Takes IL piece by piece. Each piece sees the functions, data and types of earlier ones. */
typedef struct qbers_engine qbers_engine;

qbers_engine *qbers_engine_new(const qbers_linker *linker, const qbers_options *options,
                               qbers_report **report);

/* Adds a piece, and runs its constructors. To define a function again, with the same signature,
 * redirects its callers and its address, even while they run. A failure changes nothing. */
bool qbers_engine_add(const qbers_engine *engine, const qbers_source *sources, size_t count,
                      qbers_report **report);

/* As for a module. A function keeps its address when it is defined again. */
void *qbers_engine_lookup(const qbers_engine *engine, const char *name, qbers_report **report);

/* Frees a name for any new definition. Code that uses the old one keeps it. */
bool qbers_engine_remove(const qbers_engine *engine, const char *name, qbers_report **report);

/* Frees the pieces that no name leads to. No thread may be in a function that was replaced or
 * removed, or go on to use the address of what was removed, or of data that was replaced. A piece's
 * private names are removed with the last of its exports. */
bool qbers_engine_collect(const qbers_engine *engine, qbers_report **report);

bool qbers_engine_optimise(const qbers_engine *engine, qbers_report **report);

/* As for a module. */
void qbers_engine_free(qbers_engine *engine);

/* ---- Traps ---- */

typedef enum qbers_trap_kind {
    QBERS_NO_TRAP,
    QBERS_HALT,     /* It reached `hlt`. */
    QBERS_DIVISION, /* By zero, or of the least integer by -1. Only x86-64 traps on that. */
    QBERS_ACCESS,
    QBERS_STACK_OVERFLOW
} qbers_trap_kind;

typedef struct qbers_trap {
    qbers_trap_kind kind;
    uintptr_t detail; /* The code of `hlt`, or the address of an access. */
} qbers_trap;

typedef void qbers_work(void *data);

/* Calls `work(data)`, and fails if compiled code traps meanwhile on this thread. `data` and `trap`
 * may be NULL. The report's first message tells of the trap. A note follows for each compiled
 * frame, innermost first, with its function as the text and its `dbgloc` as the position.
 *
 * A trap unwinds the frames up to here, and runs C++ destructors. An interpreter's frames cannot
 * take that: from such a language, let `work` be a compiled function. `work` may not throw or
 * `longjmp` past this call. The first guard installs signal handlers, which pass on other faults.
 * A guard covers one stack. A thread that takes over a coroutine must resume it under a guard. */
bool qbers_guard(qbers_work *work, void *data, qbers_trap *trap, qbers_report **report);

#ifdef __cplusplus
}
#endif

#endif
