/* A moving collector and a backtrace, both from qbers_walk. docs/c.md shows how to build it. */

#include <qbers.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sums the numbers up to n. Each frame keeps its number in a box on the heap. */
static const char program[] =
    "dbgfile \"sum.lisp\"\n"
    "export function l $sum(l %n) {\n"
    "@start\n"
    "    root %box\n"
    "    dbgloc 2\n"
    "    %box =l call $new_box(l %n)\n"
    "    jnz %n, @more, @done\n"
    "@more\n"
    "    dbgloc 3\n"
    "    %less =l sub %n, 1\n"
    "    %rest =l call $sum(l %less)\n"
    "    %own =l loadl %box\n"
    "    %total =l add %rest, %own\n"
    "    ret %total\n"
    "@done\n"
    "    ret 0\n"
    "}\n";

/* The heap is one array of boxes. */
static struct {
    long long *boxes;
    size_t used, room;
} heap = {NULL, 0, 100};

static bool copy_boxes(void *data, const qbers_frame *frame) {
    (void)data;
    void **root;
    for (size_t i = 0; (root = qbers_frame_root(frame, i)); i++) {
        heap.boxes[heap.used] = *(long long *)*root;
        *root = &heap.boxes[heap.used++];
    }
    return true;
}

static bool print_frame(void *data, const qbers_frame *frame) {
    (void)data;
    qbers_site site;
    qbers_frame_site(frame, &site);
    printf("  in $%s at %s:%u\n", site.function, site.file, (unsigned)site.line);
    return true;
}

/* Collects at every allocation: it moves the live boxes to a new array, and frees the old one. */
static long long *new_box(long long number) {
    long long *old = heap.boxes;
    heap.boxes = malloc(heap.room * sizeof *old);
    heap.used = 0;
    if (!heap.boxes || !qbers_walk(copy_boxes, NULL, NULL)) abort();
    free(old);
    if (heap.used == heap.room) {
        puts("out of boxes");
        qbers_walk(print_frame, NULL, NULL);
        qbers_raise(1);
        abort();
    }
    heap.boxes[heap.used] = number;
    return &heap.boxes[heap.used++];
}

static void run(void *module) {
    long long (*sum)(long long) = (long long (*)(long long))qbers_module_lookup(module, "sum", NULL);
    printf("sum = %lld\n", sum(10));
}

int main(void) {
    qbers_options *options = qbers_options_new();
    qbers_linker *linker = qbers_linker_new();
    qbers_linker_symbol(linker, "new_box", (const void *)new_box, NULL);
    qbers_source source = {"sum.ssa", program, strlen(program)};
    qbers_module *module = qbers_module_compile(linker, &source, 1, options, NULL);
    if (!module) return 1;
    run(module);

    heap.room = 3;
    qbers_trap trap;
    if (!qbers_guard(run, module, &trap, NULL)) printf("trap %u\n", (unsigned)trap.detail);

    free(heap.boxes);
    qbers_module_free(module);
    qbers_linker_free(linker);
    qbers_options_free(options);
}
