/* The stack walker of walk.h. It has two halves. The first indexes the stack maps by return address.
 * The second, of which each system has its own, finds the registers of every frame. */

#define _GNU_SOURCE
#include "walk.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* What locates a frame that is in a call. `pc` is the return address. */
struct registers {
    uintptr_t pc, sp, fp;
};

struct visitor {
    qbers_root_visitor *visit;
    void *data;
};

static size_t hash(uintptr_t pc) { return pc * 0x9e3779b97f4a7c15u >> 32; }

/* ---- The stack maps ---- */

enum { VERSION = 1, FROM_FRAME_POINTER = 1 };

/* One function's record in the section of maps. Its lists of roots follow its calls. */
struct record {
    uint16_t version, base;
    uint32_t size;
    int32_t first_call;
    uint32_t call_count;
    struct {
        uint32_t offset, list;
    } calls[];
};

/* The calls of one section, in a hash table with linear probing. */
struct index {
    struct index *next;
    size_t mask;
    struct call {
        uintptr_t pc;
        const int32_t *list;
        uint16_t base;
    } calls[];
};

static struct index *_Atomic indices;

/* Returns the record at or after `at`, since a linker may pad the section with zeros. */
static const struct record *next_record(const void *at, const void *end) {
    const uint32_t *word = at;
    while (word < (const uint32_t *)end && *word == 0) word++;
    return word < (const uint32_t *)end ? (const struct record *)word : NULL;
}

#define FOR_EACH_RECORD(it, start, end)                          \
    for (const struct record *it = next_record(start, end); it; \
         it = next_record((const char *)it + it->size, end))

bool qbers_add_maps(const void *start, const void *end) {
    size_t count = 0, room = 1;
    FOR_EACH_RECORD(record, start, end) {
        if (record->version != VERSION) return false;
        count += record->call_count;
    }
    while (room < 2 * count) room *= 2;
    struct index *index = calloc(1, sizeof *index + room * sizeof(struct call));
    if (!index) return false;
    index->mask = room - 1;
    FOR_EACH_RECORD(record, start, end) {
        uintptr_t first = (uintptr_t)&record->first_call + (uintptr_t)(intptr_t)record->first_call;
        for (uint32_t i = 0; i < record->call_count; i++) {
            uintptr_t pc = first + record->calls[i].offset;
            const void *list = (const char *)record + record->calls[i].list;
            size_t at = hash(pc);
            while (index->calls[at & index->mask].pc) at++;
            index->calls[at & index->mask] = (struct call){pc, list, record->base};
        }
    }
    index->next = indices;
    while (!atomic_compare_exchange_weak(&indices, &index->next, index)) {
    }
    return true;
}

static const struct call *find_call(uintptr_t pc) {
    for (const struct index *index = indices; index; index = index->next) {
        for (size_t at = hash(pc); index->calls[at & index->mask].pc; at++) {
            if (index->calls[at & index->mask].pc == pc) return &index->calls[at & index->mask];
        }
    }
    return NULL;
}

static void visit_frame(struct registers frame, struct visitor visitor) {
    const struct call *call = find_call(frame.pc);
    if (!call) return;
    char *base = (char *)(call->base == FROM_FRAME_POINTER ? frame.fp : frame.sp);
    for (int32_t i = 1; i <= call->list[0]; i++) {
        visitor.visit(visitor.data, (void **)(base + call->list[i]));
    }
}

#if defined __APPLE__

/* ---- macOS, where every frame is on the chain of frame pointers ---- */

extern const char maps_start[] __asm__("section$start$__TEXT$__qbers_maps");
extern const char maps_end[] __asm__("section$end$__TEXT$__qbers_maps");
#define MAPS maps_start, maps_end

static bool walk_frames(struct visitor visitor) {
    for (const uintptr_t *link = __builtin_frame_address(0); link[0] > (uintptr_t)link;
         link = (const uintptr_t *)link[0]) {
        visit_frame((struct registers){.pc = link[1], .fp = link[0]}, visitor);
    }
    return true;
}

#elif defined _WIN64

/* ---- Windows, whose unwinder takes one step at a time ---- */

#include <windows.h>

/* The linker sorts the maps between these two. */
static const uint32_t maps_start __attribute__((section(".qbmaps$a"), used)) = 0;
static const uint32_t maps_end __attribute__((section(".qbmaps$z"), used)) = 0;
/* The compiler must not take the two for separate objects. */
static const void *const volatile bounds[] = {&maps_start, &maps_end};
#define MAPS bounds[0], bounds[1]

static bool walk_frames(struct visitor visitor) {
    CONTEXT context;
    UNWIND_HISTORY_TABLE history = {0};
    RtlCaptureContext(&context);
    while (context.Rip) {
        visit_frame((struct registers){context.Rip, context.Rsp, context.Rbp}, visitor);
        DWORD64 image, frame;
        void *handler_data;
        RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(context.Rip, &image, &history);
        if (!function) return false;
        RtlVirtualUnwind(UNW_FLAG_NHANDLER, image, context.Rip, function, &context, &handler_data,
                         &frame, NULL);
    }
    return true;
}

#else

/* ---- ELF ----
 *
 * The system's unwinder takes a microsecond for a frame. So each thread reduces the DWARF rules at a
 * return address to three offsets, and remembers those. At a frame whose rules are unusual, the rest
 * of the walk is left to the system's unwinder. */

#include <link.h>
#include <sys/auxv.h>
#include <unwind.h>

extern const char __start_qbers_maps[] __attribute__((weak, visibility("hidden")));
extern const char __stop_qbers_maps[] __attribute__((weak, visibility("hidden")));
#define MAPS __start_qbers_maps, __stop_qbers_maps

/* These are DWARF's numbers for the stack pointer and the frame pointer. */
#if defined __x86_64__
enum { SP = 7, FP = 6 };
#elif defined __aarch64__
enum { SP = 31, FP = 29 };
#elif defined __riscv
enum { SP = 2, FP = 8 };
#endif

struct bases {
    void *text, *data, *function;
};
const void *_Unwind_Find_FDE(void *pc, struct bases *bases);

/* A saved register is at an offset from the canonical frame address (CFA), or else one of these. */
enum { UNCHANGED = INT32_MAX, UNDEFINED = INT32_MAX - 1, COMPUTED = INT32_MAX - 2 };

struct rule {
    enum { MISSING, UNUSUAL, OUTERMOST, PLAIN } kind;
    /* The CFA is this register plus this offset. */
    int32_t base, offset;
    int32_t return_address, fp;
};

/* What a common information entry (CIE) says. */
struct common {
    uint64_t code_factor, return_register;
    int64_t data_factor;
    struct rule initial;
};

static uint64_t leb128(const uint8_t **at, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    do {
        value |= (uint64_t)(**at & 0x7f) << shift;
        shift += 7;
    } while (*(*at)++ & 0x80);
    return is_signed && shift < 64 && (*at)[-1] & 0x40 ? value | ~(uint64_t)0 << shift : value;
}

static uint64_t fixed(const uint8_t **at, size_t size) {
    uint64_t value = 0;
    memcpy(&value, *at, size);
    *at += size;
    return value;
}

/* Returns the size of a pointer in this encoding, or zero if it has no fixed size. */
static size_t pointer_size(uint8_t encoding) {
    static const uint8_t sizes[8] = {8, 0, 2, 4, 8};
    return sizes[encoding & 7];
}

static void set_saved(struct rule *rule, const struct common *common, uint64_t reg, int64_t place) {
    if (reg == common->return_register) rule->return_address = (int32_t)place;
    if (reg == FP) rule->fp = (int32_t)place;
    if (reg == SP) rule->kind = UNUSUAL;
}

static void restore(struct rule *rule, const struct common *common, uint64_t reg) {
    if (reg == common->return_register) rule->return_address = common->initial.return_address;
    if (reg == FP) rule->fp = common->initial.fp;
}

/* Runs call-frame instructions for as long as they apply at `offset` in the function. */
static struct rule interpret(const uint8_t *at, const uint8_t *end, const struct common *common,
                             uint64_t offset) {
    struct rule rule = common->initial, remembered[8];
    size_t depth = 0;
    for (uint64_t here = 0; at < end && here <= offset && rule.kind == PLAIN;) {
        uint8_t op = *at++;
        uint64_t reg = op & 0x3f;
        switch (op & 0xc0 ? op & 0xc0 : op) {
        case 0x00: /* nop */
        case 0x2d: /* AARCH64_negate_ra_state */
            break;
        case 0x2e: /* GNU_args_size */
            leb128(&at, false);
            break;
        case 0x40: /* advance_loc */
            here += (op & 0x3fu) * common->code_factor;
            break;
        case 0x02 ... 0x04: /* advance_loc1, 2 and 4 */
            here += fixed(&at, (size_t)1 << (op - 2)) * common->code_factor;
            break;
        case 0x05: /* offset_extended */
        case 0x11: /* offset_extended_sf */
        case 0x80: /* offset */
            if (op < 0x80) reg = leb128(&at, false);
            set_saved(&rule, common, reg, (int64_t)leb128(&at, op == 0x11) * common->data_factor);
            break;
        case 0x06: /* restore_extended */
        case 0xc0: /* restore */
            restore(&rule, common, op == 0x06 ? leb128(&at, false) : reg);
            break;
        case 0x07: /* undefined */
        case 0x08: /* same_value */
            set_saved(&rule, common, leb128(&at, false), op == 0x07 ? UNDEFINED : UNCHANGED);
            break;
        case 0x09: /* register */
            set_saved(&rule, common, leb128(&at, false), COMPUTED);
            leb128(&at, false);
            break;
        case 0x0a: /* remember_state */
            if (depth < 8) remembered[depth++] = rule;
            else rule.kind = UNUSUAL;
            break;
        case 0x0b: /* restore_state */
            if (depth > 0) rule = remembered[--depth];
            else rule.kind = UNUSUAL;
            break;
        case 0x0c: /* def_cfa */
        case 0x0d: /* def_cfa_register */
        case 0x0e: /* def_cfa_offset */
            if (op != 0x0e) rule.base = (int32_t)leb128(&at, false);
            if (op != 0x0d) rule.offset = (int32_t)leb128(&at, false);
            break;
        default:
            rule.kind = UNUSUAL;
        }
    }
    return rule;
}

/* Returns the rule for an address inside a call. */
static struct rule read_rule(uintptr_t address) {
    const struct rule unusual = {.kind = UNUSUAL};
    struct bases bases;
    const uint8_t *description = _Unwind_Find_FDE((void *)address, &bases);
    if (!description) {
        /* A static program does not register the table of its entry point, which is short. */
        bool is_entry = address - getauxval(AT_ENTRY) < 64;
        /* `makecontext` makes up a return address, which is the first byte of a function. */
        bool is_made_up = _Unwind_Find_FDE((void *)(address + 1), &bases);
        return (struct rule){.kind = is_entry || is_made_up ? OUTERMOST : MISSING};
    }
    uint64_t length = fixed(&description, 4);
    if (length == UINT32_MAX) return unusual;
    const uint8_t *description_end = description + length, *at = description;
    at -= fixed(&description, 4);

    length = fixed(&at, 4);
    const uint8_t *common_end = at + length;
    uint8_t version = at[4];
    const char *augmentation = (const char *)at + 5;
    if (version > 3 || (*augmentation && *augmentation != 'z')) return unusual;
    at = (const uint8_t *)augmentation + strlen(augmentation) + 1;
    struct common common = {.initial = {PLAIN, -1, 0, UNCHANGED, UNCHANGED}};
    common.code_factor = leb128(&at, false);
    common.data_factor = (int64_t)leb128(&at, true);
    common.return_register = version == 1 ? *at++ : leb128(&at, false);
    size_t address_size = 8;
    if (*augmentation) {
        length = leb128(&at, false);
        const uint8_t *data = at;
        at += length;
        for (const char *letter = augmentation + 1; *letter; letter++) {
            if (*letter == 'B' || *letter == 'G') continue;
            if (!strchr("LPR", *letter)) return unusual;
            size_t size = pointer_size(*data++);
            if (!size && *letter != 'L') return unusual;
            if (*letter == 'P') data += size;
            if (*letter == 'R') address_size = size;
        }
    }
    common.initial = interpret(at, common_end, &common, UINT64_MAX);

    description += 2 * address_size;
    length = *augmentation ? leb128(&description, false) : 0;
    uint64_t offset = address - (uintptr_t)bases.function;
    struct rule rule = interpret(description + length, description_end, &common, offset);
    if (rule.kind != PLAIN) return rule;
    if (rule.return_address == UNDEFINED) return (struct rule){.kind = OUTERMOST};
    bool is_plain = (rule.base == SP || rule.base == FP) && rule.return_address < COMPUTED &&
                    rule.fp != COMPUTED && rule.fp != UNDEFINED;
    return is_plain ? rule : unusual;
}

/* The rules that this thread has read. An address may be in any of a few neighbouring entries. */
enum { KNOWN = 1024, NEIGHBOURS = 4 };
static _Thread_local struct {
    unsigned long long unloaded;
    struct {
        uintptr_t pc;
        struct rule rule;
    } known[KNOWN + NEIGHBOURS];
} memory;

/* Forgets every rule if a library has been unloaded since the last walk. */
static int forget_unloaded(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size, (void)data;
    if (memory.unloaded != info->dlpi_subs) memset(memory.known, 0, sizeof memory.known);
    memory.unloaded = info->dlpi_subs;
    return 1;
}

static int holds(struct dl_phdr_info *info, size_t size, void *address) {
    (void)size;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        uintptr_t offset = (uintptr_t)address - info->dlpi_addr - info->dlpi_phdr[i].p_vaddr;
        if (info->dlpi_phdr[i].p_type == PT_LOAD && offset < info->dlpi_phdr[i].p_memsz) return 1;
    }
    return 0;
}

static struct rule rule_at(uintptr_t pc) {
    size_t at = hash(pc) % KNOWN, last = at + NEIGHBOURS - 1;
    while (at < last && memory.known[at].pc && memory.known[at].pc != pc) at++;
    if (memory.known[at].pc == pc) return memory.known[at].rule;
    struct rule rule = read_rule(pc - 1);
    /* Nothing would tell when the code of a JIT is freed. */
    if (dl_iterate_phdr(holds, (void *)(pc - 1))) {
        memory.known[at].pc = pc;
        memory.known[at].rule = rule;
    }
    return rule;
}

/* The unwinder's CFA is that of the callee, and so is this frame's stack pointer. */
static struct registers registers_of(struct _Unwind_Context *context) {
    uintptr_t pc = _Unwind_GetIP(context);
    return (struct registers){pc, _Unwind_GetCFA(context), pc ? _Unwind_GetGR(context, FP) : 0};
}

static _Unwind_Reason_Code take_first(struct _Unwind_Context *context, void *frame) {
    *(struct registers *)frame = registers_of(context);
    return _URC_END_OF_STACK;
}

struct slow_walk {
    struct visitor visitor;
    size_t frames_to_skip;
    uintptr_t last;
};

static _Unwind_Reason_Code step_slowly(struct _Unwind_Context *context, void *state) {
    struct slow_walk *walk = state;
    int is_interrupted;
    uintptr_t pc = _Unwind_GetIPInfo(context, &is_interrupted);
    if (!pc) return _URC_END_OF_STACK;
    walk->last = pc - !is_interrupted;
    if (walk->frames_to_skip) walk->frames_to_skip--;
    else if (!is_interrupted) visit_frame(registers_of(context), walk->visitor);
    return _URC_NO_REASON;
}

/* Removes any signature that pointer authentication has put in a return address. */
static uintptr_t without_signature(uintptr_t address) {
#ifdef __aarch64__
    __asm__("mov x30, %0; hint 7; mov %0, x30" : "+r"(address) : : "x30");
#endif
    return address;
}

/* Both kinds of walk start from this function's frame, so that they count frames alike. */
static bool walk_frames(struct visitor visitor) {
    dl_iterate_phdr(forget_unloaded, NULL);
    struct registers frame = {0};
    _Unwind_Backtrace(take_first, &frame);
    if (!frame.pc) return false;
    for (size_t visited = 1; frame.pc; visited++) {
        visit_frame(frame, visitor);
        struct rule rule = rule_at(frame.pc);
        /* The system's unwinder knows the code that returns from a signal, even with no table. */
        if (rule.kind == UNUSUAL || rule.kind == MISSING) {
            struct slow_walk walk = {visitor, visited, 0};
            _Unwind_Backtrace(step_slowly, &walk);
            return read_rule(walk.last).kind != MISSING;
        }
        if (rule.kind == OUTERMOST) break;
        char *cfa = (char *)(rule.base == FP ? frame.fp : frame.sp) + rule.offset;
        frame.pc = without_signature(*(uintptr_t *)(cfa + rule.return_address));
        frame.sp = (uintptr_t)cfa;
        if (rule.fp != UNCHANGED) frame.fp = *(uintptr_t *)(cfa + rule.fp);
    }
    return true;
}

#endif

bool qbers_walk_roots(qbers_root_visitor *visit, void *data) {
    /* If two threads both add the maps, the second index is merely never needed. */
    static atomic_bool has_own_maps;
    if (!has_own_maps) {
        if (!qbers_add_maps(MAPS)) return false;
        has_own_maps = true;
    }
    return walk_frames((struct visitor){visit, data});
}
