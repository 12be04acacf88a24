/* Uses each function of the C library, rightly and wrongly. Traps are tried only with an argument,
   as valgrind takes them for the program's own errors. */
#define _GNU_SOURCE
#include <assert.h>
#include <qbers.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define IL(text) &(qbers_source){"test.ssa", text, strlen(text)}, 1
#define SUCCEEDS(call) assert((call) && !report)
#define FAILS(call, words) (assert(!(call)), says(QBERS_ERROR, words))

typedef long Function(long);
static qbers_report *report;
static qbers_options *options;
static qbers_linker *linker;

static void says(qbers_severity severity, const char *words) {
	size_t length;
	const char *text = qbers_report_text(report, &length);
	const qbers_message *first = qbers_report_message(report, 0);
	assert(strlen(text) == length && strstr(text, words));
	assert(first->severity == severity && strstr(first->text, words));
	qbers_report_free(report);
}

static long twice(long x) { return 2 * x; }
static const void *resolve(void *data, const char *name) { return strcmp(name, "found") ? 0 : data; }

static const char program[] = "export function l $f(l %x) {\n@s\n%x =l call $twice(l %x)\n"
			      "%y =l loadl $found\n%x =l add %x, %y\nret %x\n}";

static void files(void) {
	FAILS(qbers_options_set(options, "colour", "on", &report), "unknown option `colour`");
	FAILS(qbers_options_set(options, "pic", "yes", &report), "on, off");
	FAILS(qbers_options_set(options, "threads", "-1", &report), "not a count");
	FAILS(qbers_options_set(options, "target", "\xff", &report), "not UTF-8");
	SUCCEEDS(qbers_check(IL(program), options, &report));

	assert(!qbers_check(IL("function $f() {\n@s\n  rett\n}"), options, &report));
	const qbers_message *typo = qbers_report_message(report, 0);
	assert(!strcmp(typo->file, "test.ssa") && typo->line == 3 && typo->column == 3);
	assert(strstr(typo->help, "`ret`") && !qbers_report_message(report, 1));
	says(QBERS_ERROR, "rett");
	assert(qbers_check(IL("data $d = { l 99999999999999999999 }"), options, &report));
	says(QBERS_WARNING, "wraps");

	/* Only the length ends the text. */
	SUCCEEDS(qbers_check(&(qbers_source){"cut", "data $d = {} rest", 12}, 1, options, &report));

	qbers_options *other = qbers_options_new();
	SUCCEEDS(qbers_options_set(other, "target", "rv64", &report));
	SUCCEEDS(qbers_options_set(other, "dump-pass", "parse", &report));
	qbers_buffer *text = qbers_assembly(IL(program), other, &report);
	says(QBERS_NOTE, "$twice");
	size_t length;
	const char *bytes = qbers_buffer_bytes(text, &length);
	assert(memchr(bytes, 'f', length) && bytes[length - 1] == '\n' && !qbers_buffer_bytes(text, 0));
	qbers_buffer_free(text);
	qbers_options_free(other);
}

static void modules(void) {
	static long found = 2;
	FAILS(qbers_module_compile(linker, IL(program), options, &report), "undefined");
	FAILS(qbers_linker_library(linker, "absent.so", &report), "absent.so");
	FAILS(qbers_linker_set(linker, "pic", "on", &report), "unknown option");
	SUCCEEDS(qbers_linker_symbol(linker, "twice", twice, &report));
	SUCCEEDS(qbers_linker_resolver(linker, resolve, &found, &report));
	SUCCEEDS(qbers_linker_library(linker, "libm.so.6", &report));
	SUCCEEDS(qbers_linker_set(linker, "process-symbols", "off", &report));

	const char *modes[] = {"loadable", "lazy", "tiered"};
	for (int i = 0; i < 3; i++) {
		SUCCEEDS(qbers_options_set(options, modes[i], "on", &report));
		qbers_module *module;
		if (i == 0) {
			qbers_buffer *object = qbers_object(IL(program), options, 0);
			size_t length;
			const char *bytes = qbers_buffer_bytes(object, &length);
			FAILS(qbers_module_load(linker, bytes, length / 2, &report), "object");
			module = qbers_module_load(linker, bytes, length, 0);
			qbers_buffer_free(object);
		} else {
			module = qbers_module_compile(linker, IL(program), options, 0);
		}
		Function *f = qbers_module_lookup(module, "f", 0);
		assert(f(20) == 42);
		SUCCEEDS(qbers_module_optimise(module, &report));
		assert(f(1) == 4);
		qbers_buffer *counts = qbers_module_profile(module, 0);
		size_t size;
		assert(!memcmp(qbers_buffer_bytes(counts, &size), "qbersprf", 8) && (size > 32) == (i == 2));
		qbers_buffer_free(counts);
		FAILS(qbers_module_lookup(module, "g", &report), "$g");
		qbers_module_free(module);
		SUCCEEDS(qbers_options_set(options, modes[i], "off", &report));
	}
}

static void engines(void) {
	qbers_engine *engine = qbers_engine_new(linker, options, 0);
	SUCCEEDS(qbers_engine_add(engine, IL(program), &report));
	Function *f = qbers_engine_lookup(engine, "f", 0);
	SUCCEEDS(qbers_engine_add(engine, IL("function l $f(l %x) {\n@s\nret 7\n}"), &report));
	SUCCEEDS(qbers_engine_collect(engine, &report));
	SUCCEEDS(qbers_engine_optimise(engine, &report));
	qbers_buffer *counts = qbers_engine_profile(engine, 0);
	assert(counts);
	qbers_buffer_free(counts);
	assert(f(0) == 7);
	SUCCEEDS(qbers_engine_remove(engine, "f", &report));
	FAILS(qbers_engine_lookup(engine, "f", &report), "$f");
	qbers_engine_free(engine);
}

static void lists(qbers_buffer *listing, const char *words) {
	size_t length;
	const char *bytes = qbers_buffer_bytes(listing, &length);
	assert(memmem(bytes, length, words, strlen(words)));
	qbers_buffer_free(listing);
}

static qbers_engine *running;
static qbers_site sites[2];
static size_t site_count;

static bool move(void *step, const qbers_frame *frame) {
	assert(qbers_frame_site(frame, &sites[site_count++]));
	for (size_t i = 0; qbers_frame_root(frame, i); i++) *(char **)qbers_frame_root(frame, i) += (long)step;
	return true;
}

static bool stop(void *count, const qbers_frame *frame) { return !++*(int *)count; }

/* Moves the roots, and then replaces the running code and collects the engine. */
static long collect(long step) {
	int count = 0;
	SUCCEEDS(qbers_walk(stop, &count, &report));
	SUCCEEDS(qbers_walk(move, (void *)step, &report));
	assert(count == 1 && site_count == 2);
	SUCCEEDS(qbers_engine_remove(running, "f", &report));
	const void *in_use[] = {sites[0].address, sites[1].address};
	SUCCEEDS(qbers_engine_collect_except(running, in_use, 2, &report));
	return 0;
}

static void run_times(void) {
	qbers_linker *own = qbers_linker_new();
	qbers_options *baseline = qbers_options_new();
	running = qbers_engine_new(own, options, 0);
	SUCCEEDS(qbers_options_set(baseline, "level", "0", &report));
	SUCCEEDS(qbers_linker_symbol(own, "collect", collect, &report));
	SUCCEEDS(qbers_engine_set_options(running, baseline, &report));
	SUCCEEDS(qbers_engine_set_linker(running, own, &report));
	SUCCEEDS(qbers_engine_declare(running, "labs", &report));
	SUCCEEDS(qbers_engine_add(running, IL("dbgfile \"a.src\"\nfunction l $f(l %x) {\n@s\nroot %x\n"
					      "dbgloc 4, 2\ncall $labs(l 40)\nret %x\n}"), &report));
	SUCCEEDS(qbers_engine_add(running, IL("function $labs(l %x) {\n@s\ncall $collect(l %x)\nret\n}"), &report));
	lists(qbers_engine_disassemble(running, "f", 0), "$labs");
	FAILS(qbers_engine_disassemble(running, "g", &report), "$g");
	assert(((Function *)qbers_engine_lookup(running, "f", 0))(2) == 42);
	assert(!strcmp(sites[0].function, "labs") && !sites[0].file);

	qbers_site site;
	assert(qbers_locate(sites[1].address, 0, &site) && !qbers_locate(&site, 0, 0));
	assert(!strcmp(site.function, "f") && !strcmp(site.file, "a.src") && site.line == 4 && site.column == 2);
	SUCCEEDS(qbers_engine_collect_except(running, 0, 0, &report));
	assert(!qbers_locate(site.address, 0, 0));
	qbers_engine_free(running);

	qbers_module *module = qbers_module_compile(linker, IL(program), options, 0);
	lists(qbers_module_disassemble(module, "f", 0), "$twice");
	qbers_module_free(module);

	/* With no guard, this returns. */
	qbers_raise(1);
	qbers_trap trap;
	FAILS(qbers_guard((qbers_work *)qbers_raise, (void *)12, &trap, &report), "hlt 12");
	assert(trap.kind == QBERS_HALT && trap.detail == 12);
	qbers_options_free(baseline);
	qbers_linker_free(own);
}

static void nulls(void) {
	FAILS(qbers_walk(0, 0, &report), "null");
	FAILS(qbers_engine_declare(0, "f", &report), "null");
	assert(!qbers_frame_root(0, 0) && !qbers_frame_site(0, 0));
	FAILS(qbers_options_set(0, "pic", "on", &report), "`options` is null");
	FAILS(qbers_options_set(options, 0, "on", &report), "`name` is null");
	FAILS(qbers_check(0, 1, options, &report), "`sources` is null");
	FAILS(qbers_check(&(qbers_source){"a", 0, 1}, 1, options, &report), "`text` is null");
	FAILS(qbers_check(&(qbers_source){"a", "", -1}, 1, options, &report), "length");
	FAILS(qbers_object(IL(""), 0, &report), "null");
	FAILS(qbers_linker_symbol(linker, "a", 0, &report), "null");
	FAILS(qbers_linker_resolver(linker, 0, 0, &report), "null");
	FAILS(qbers_module_compile(0, IL(""), options, &report), "null");
	FAILS(qbers_module_load(linker, 0, 0, &report), "null");
	FAILS(qbers_module_lookup(0, "f", &report), "null");
	FAILS(qbers_engine_new(linker, 0, &report), "null");
	FAILS(qbers_engine_add(0, IL(""), &report), "null");
	FAILS(qbers_guard(0, 0, 0, &report), "null");
	assert(!qbers_report_text(0, 0) && !qbers_report_message(0, 0));
	qbers_module_free(0);
}

static Function *at_risk;
static void through_c(void *data) { *(long *)data = at_risk(*(long *)data); }

static void traps(void) {
	const char *il = "dbgfile \"a.src\"\nexport function l $f(l %p) {\n@s\njnz %p, @load, @halt\n"
			 "@halt\ndbgloc 4, 2\nhlt 9\n@load\n%x =l volatile loadl %p\nret %x\n}";
	qbers_module *module = qbers_module_compile(linker, IL(il), options, 0);
	at_risk = qbers_module_lookup(module, "f", 0);
	qbers_trap trap;
	long five = 5, cell = (long)&five;
	SUCCEEDS(qbers_guard(through_c, &cell, &trap, &report));
	assert(cell == 5 && trap.kind == QBERS_NO_TRAP);
	FAILS(qbers_guard(through_c, &cell, &trap, &report), "memory access");
	assert(trap.kind == QBERS_ACCESS && trap.detail == 5);
	assert(!qbers_guard((qbers_work *)at_risk, 0, &trap, &report));
	const qbers_message *frame = qbers_report_message(report, 1);
	assert(trap.kind == QBERS_HALT && trap.detail == 9);
	assert(!strcmp(frame->text, "f") && !strcmp(frame->file, "a.src") && frame->line == 4);
	says(QBERS_ERROR, "hlt 9");
	qbers_module_free(module);
}

/* valgrind takes the memory of a thread that is still ending for a leak. */
static void outlast_other_threads(void) {
	struct stat threads;
	alarm(20);
	while (!stat("/proc/self/task", &threads) && threads.st_nlink > 3) usleep(1000);
}

int main(int count, char **arguments) {
	assert(strchr(qbers_version(), '.'));
	options = qbers_options_new();
	linker = qbers_linker_new();
	files();
	modules();
	engines();
	run_times();
	nulls();
	if (count > 1) traps();
	qbers_linker_free(linker);
	qbers_options_free(options);
	outlast_other_threads();
}
