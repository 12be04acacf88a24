/* Finds the roots of IL that qbers has compiled ahead of time. Compile walk.c into the program; it
 * needs C11 with GNU extensions, and no qbers library. docs/runtimes.md has the details.
 *
 * Every frame on the stack must have an unwind table, or on macOS a frame pointer. C compilers give
 * them by default, except that gcc before 13 needs -funwind-tables for RISC-V. */

#ifndef QBERS_WALK_H
#define QBERS_WALK_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A visitor may read and replace the reference at `root`. It must not throw or `longjmp`. */
typedef void qbers_root_visitor(void *data, void **root);

/* Visits each live root on this thread's stack once, from the innermost frame outwards. Returns
 * false if memory has run out, or if it comes to code that has no unwind table, since there may be
 * roots beyond that. It is not for a signal handler. */
bool qbers_walk_roots(qbers_root_visitor *visit, void *data);

/* The walker knows the stack maps of the program or library that it is linked into. This adds those
 * of another library, given the bounds of its section of maps. That library must never be unloaded.
 * Returns false if memory has run out, or if the maps are of an unknown version. */
bool qbers_add_maps(const void *start, const void *end);

#ifdef __cplusplus
}
#endif

#endif
