// What one parse or one render works in: its memory, its text, its limits and its way out.
//
// All that it allocates is the context's, so a failure jumps straight back to stc_jinja_protect,
// and no function between has a status to return or anything to release.
#ifndef STC_IO_JINJA_VALUES_CONTEXT_H
#define STC_IO_JINJA_VALUES_CONTEXT_H

#include "io/jinja/jinja.h"

#include <setjmp.h>
#include <string.h>

// docs/reference/templates.md states them all.
enum {
    JINJA_MOST_SOURCE_BYTES = 1 << 20,
    JINJA_MOST_NESTING = 64, // of brackets and blocks in the source
    JINJA_MOST_DEPTH = 512,  // of statements, expressions, calls and values within each other
    JINJA_MOST_STEPS = 100000000,
    JINJA_MOST_MEMORY = 256 << 20,
    JINJA_MOST_TEXT_BYTES = 64 << 20,
    JINJA_MOST_RANGE = 100000,
    JINJA_MOST_GENERATIONS = 1000000,
    JINJA_BYTES_PER_STEP = 32, // that are copied, compared or searched
};

// A value, which also serves as a mark to go back to. Zero is an empty arena.
typedef struct jinja_arena {
    struct jinja_chunk *chunk; // the newest
    char *next;                // in that, or in an older one
    int64_t room, used;
} jinja_arena;

typedef struct jinja_context {
    int64_t steps_left, most_steps;
    int depth, line;
    jinja_arena arena;
    struct jinja_chunk *spare;
    int64_t oldest_changed; // the least `born` that stc_jinja_touch was given

    // The output. A string is built past its end, and then moved to the arena.
    stc_buffer *text;
    stc_rendering *rendering;
    const stc_render_options *options;

    stc_status status;
    jmp_buf exit;
} jinja_context;

// Runs `work`, and gives its failure. The arena is then the caller's to clear.
STC_MUST_USE stc_status stc_jinja_protect(jinja_context *c, void (*work)(jinja_context *, void *),
                                          void *argument);

_Noreturn void stc_jinja_fail(jinja_context *c, const char *format, ...) STC_PRINTF(2);
_Noreturn void stc_jinja_unsupported(jinja_context *c, const char *format, ...) STC_PRINTF(2);
_Noreturn void stc_jinja_out_of_steps(jinja_context *c);
_Noreturn void stc_jinja_out_of_memory(jinja_context *c);
void stc_jinja_check(jinja_context *c, stc_status status);

static inline void stc_jinja_spend(jinja_context *c, int64_t steps) {
    c->steps_left -= steps;
    if (c->steps_left < 0)
        stc_jinja_out_of_steps(c);
}

static inline void stc_jinja_spend_bytes(jinja_context *c, int64_t bytes) {
    stc_jinja_spend(c, 1 + bytes / JINJA_BYTES_PER_STEP);
}

// These go around all that may recur.
static inline void stc_jinja_enter(jinja_context *c) {
    stc_jinja_spend(c, 1);
    if (++c->depth > JINJA_MOST_DEPTH)
        stc_jinja_fail(c, "the template goes more than %d levels deep, which is the limit",
                       JINJA_MOST_DEPTH);
}

static inline void stc_jinja_leave(jinja_context *c) {
    c->depth--;
}

// ---- Memory ----

// Never NULL, and not zeroed.
void *stc_jinja_allocate(jinja_context *c, int64_t count, size_t item_size)
    __attribute__((returns_nonnull));

#define JINJA_NEW(c, type, ...)                                                                    \
    ((type *)memcpy(stc_jinja_allocate((c), 1, sizeof(type)), &(type){__VA_ARGS__}, sizeof(type)))

// Makes room for one more item in an array that began as NULL and has only ever grown by this.
void *stc_jinja_grow(jinja_context *c, void *items, int64_t count, size_t item_size)
    __attribute__((returns_nonnull));

// What is allocated in a region is freed at its end, unless something older may point to it. So
// whatever changes an object calls stc_jinja_touch, with the arena's `used` from before the object
// was made.
typedef struct jinja_region {
    jinja_arena mark;
    int64_t oldest_changed;
} jinja_region;

jinja_region stc_jinja_begin_region(jinja_context *c);
void stc_jinja_end_region(jinja_context *c, const jinja_region *region);

static inline void stc_jinja_touch(jinja_context *c, int64_t born) {
    if (born < c->oldest_changed)
        c->oldest_changed = born;
}

void stc_jinja_arena_clear(jinja_arena *arena);

// ---- Text ----

// The bytes must not lie in the text.
void stc_jinja_write(jinja_context *c, const char *bytes, int64_t size);
void stc_jinja_write_point(jinja_context *c, int32_t point);
void stc_jinja_write_copies(jinja_context *c, char byte, int64_t count);

static inline void stc_jinja_write_text(jinja_context *c, const char *text) {
    stc_jinja_write(c, text, (int64_t)strlen(text));
}

#endif
