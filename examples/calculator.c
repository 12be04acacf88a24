/* Compiles expressions in x to IL, and calls them. docs/c.md shows how to build it. */

#include <ctype.h>
#include <qbers.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The IL so far, and for each of its lines the column of the expression that it came from. */
typedef struct {
    const char *source, *next;
    char il[4096];
    int lines, columns[64];
} Compiler;

/* Adds a line that sets a new temporary, and returns its number. */
static int emit(Compiler *c, const char *from, const char *format, int a, const void *b) {
    char right[64];
    if (c->lines == 60) exit(1);
    snprintf(right, sizeof right, format, a, b);
    c->columns[++c->lines] = (int)(from - c->source);
    sprintf(strchr(c->il, 0), "%%t%d =l %s\n", c->lines, right);
    return c->lines;
}

static int sum(Compiler *c);

/* A number, a name or a sum in brackets. A name that is not x is left for qbers to find. */
static int factor(Compiler *c) {
    const char *start = c->next;
    if (*c->next == '(') {
        c->next++;
        int inner = sum(c);
        c->next += *c->next == ')';
        return inner;
    }
    while (isalnum((unsigned char)*c->next)) c->next++;
    return emit(c, start, isdigit((unsigned char)*start) ? "copy %.*s" : "copy %%%.*s",
                (int)(c->next - start), start);
}

static int binary(Compiler *c, char sign, const char *format, int (*operand)(Compiler *)) {
    int left = operand(c);
    while (*c->next == sign) {
        const char *at = c->next++;
        char right[16];
        sprintf(right, "%%t%d", operand(c));
        left = emit(c, at, format, left, right);
    }
    return left;
}

static int product(Compiler *c) { return binary(c, '*', "mul %%t%d, %s", factor); }
static int sum(Compiler *c) { return binary(c, '+', "add %%t%d, %s", product); }

/* Makes the expression the engine's function f, or shows what is wrong with it. */
static bool define(qbers_engine *engine, const char *expression) {
    Compiler c = {expression, expression, "export function l $f(l %x) {\n@start\n", 2, {0}};
    int result = sum(&c);
    sprintf(strchr(c.il, 0), "ret %%t%d\n}", result);

    qbers_source source = {"expression", c.il, strlen(c.il)};
    qbers_report *report;
    bool is_defined = qbers_engine_add(engine, &source, 1, &report);
    const qbers_message *message;
    for (size_t i = 0; (message = qbers_report_message(report, i)); i++)
        printf("%s\n%*s^ %s\n", expression, c.columns[message->line], "", message->text);
    qbers_report_free(report);
    return is_defined;
}

int main(void) {
    qbers_options *options = qbers_options_new();
    qbers_linker *linker = qbers_linker_new();
    qbers_engine *engine = qbers_engine_new(linker, options, NULL);
    qbers_linker_free(linker);
    qbers_options_free(options);

    if (!define(engine, "x*x+6")) return 1;
    long long (*f)(long long) = (long long (*)(long long))qbers_engine_lookup(engine, "f", NULL);
    printf("f(6) = %lld\n", f(6));

    /* The same pointer leads to the new definition. */
    define(engine, "(x+1)*100");
    printf("f(6) = %lld\n", f(6));

    /* A failure leaves the last one in place. */
    define(engine, "x*(2+y)");
    printf("f(6) = %lld\n", f(6));

    qbers_engine_free(engine);
}
