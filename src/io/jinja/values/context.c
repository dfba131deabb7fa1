#include "io/jinja/values/context.h"

#include "base/integer.h"
#include "base/memory.h"
#include "io/text/utf8.h"

#include <stagecoach/format.h>

#include <stdarg.h>
#include <stdio.h>

// Under AddressSanitizer each allocation is a chunk of its own, so that it sees their ends.
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define CHUNK_BYTES 0
#endif
#endif
#if !defined(CHUNK_BYTES) && defined(__SANITIZE_ADDRESS__)
#define CHUNK_BYTES 0
#endif
#ifndef CHUNK_BYTES
#define CHUNK_BYTES 8192
#endif

struct jinja_chunk {
    struct jinja_chunk *older;
    int64_t size;
    char bytes[];
};

stc_status stc_jinja_protect(jinja_context *c, void (*work)(jinja_context *, void *),
                             void *argument) {
    c->steps_left = c->most_steps;
    c->line = 1;
    if (!setjmp(c->exit))
        work(c, argument);
    stc_free(c->spare);
    c->spare = NULL;
    return c->status;
}

static _Noreturn void leave_with(jinja_context *c, stc_status status) {
    c->status = status;
    longjmp(c->exit, 1);
}

void stc_jinja_out_of_memory(jinja_context *c) {
    leave_with(c, stc_out_of_memory());
}

void stc_jinja_check(jinja_context *c, stc_status status) {
    if (status)
        leave_with(c, status);
}

static stc_status describe(int line, const char *format, va_list arguments, const char *ending) {
    char message[1024];
    vsnprintf(message, sizeof message, format, arguments);
    int whole = (int)stc_utf8_valid_size(message, (int64_t)strlen(message));
    return stc_fail(STC_INVALID, "line %d: %.*s%s", line, whole, message, ending);
}

void stc_jinja_fail(jinja_context *c, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    stc_status status = describe(c->line, format, arguments, "");
    va_end(arguments);
    leave_with(c, status);
}

void stc_jinja_unsupported(jinja_context *c, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    stc_status status = describe(c->line, format, arguments, " is not supported");
    va_end(arguments);
    leave_with(c, status);
}

void stc_jinja_out_of_steps(jinja_context *c) {
    stc_jinja_fail(c, "the template takes more than %s steps, which is the limit",
                   stc_format_count(c->most_steps).text);
}

// ---- Memory ----

static char *add_chunk(jinja_context *c, int64_t size) {
    struct jinja_chunk *chunk = c->spare;
    if (chunk && chunk->size == size)
        c->spare = NULL;
    else
        chunk = stc_allocate((int64_t)sizeof *chunk + size, 1);
    if (!chunk)
        stc_jinja_out_of_memory(c);
    chunk->older = c->arena.chunk;
    chunk->size = size;
    c->arena.chunk = chunk;
    return chunk->bytes;
}

void *stc_jinja_allocate(jinja_context *c, int64_t count, size_t item_size) {
    int64_t bytes = 0;
    if (__builtin_mul_overflow(count, item_size, &bytes) ||
        bytes > JINJA_MOST_MEMORY - c->arena.used)
        stc_jinja_fail(c, "the template needs more than %d MiB of memory, which is the limit",
                       JINJA_MOST_MEMORY >> 20);
    bytes = (stc_max(bytes, 1) + 7) & ~INT64_C(7);
    stc_jinja_spend_bytes(c, bytes);
    c->arena.used += bytes;
    if (bytes > c->arena.room) {
        // No limit counts the room that a chunk is left with, so only a small block may leave it.
        if (bytes > CHUNK_BYTES / 16)
            return add_chunk(c, bytes);
        c->arena.next = add_chunk(c, CHUNK_BYTES);
        c->arena.room = CHUNK_BYTES;
    }
    char *block = c->arena.next;
    c->arena.next += bytes;
    c->arena.room -= bytes;
    return block;
}

void *stc_jinja_grow(jinja_context *c, void *items, int64_t count, size_t item_size) {
    enum { FIRST_CAPACITY = 4 };
    if (!items)
        return stc_jinja_allocate(c, FIRST_CAPACITY, item_size);
    if (count < FIRST_CAPACITY || (count & (count - 1)))
        return items;
    return memcpy(stc_jinja_allocate(c, 2 * count, item_size), items, (size_t)count * item_size);
}

jinja_region stc_jinja_begin_region(jinja_context *c) {
    jinja_region region = {c->arena, c->oldest_changed};
    c->oldest_changed = INT64_MAX;
    return region;
}

void stc_jinja_end_region(jinja_context *c, const jinja_region *region) {
    if (c->oldest_changed >= region->mark.used) {
        for (struct jinja_chunk *chunk = c->arena.chunk, *older; chunk != region->mark.chunk;
             chunk = older) {
            older = chunk->older;
            if (!c->spare && chunk->size == CHUNK_BYTES)
                c->spare = chunk;
            else
                stc_free(chunk);
        }
        c->arena = region->mark;
    }
    stc_jinja_touch(c, region->oldest_changed);
}

void stc_jinja_arena_clear(jinja_arena *arena) {
    for (struct jinja_chunk *chunk = arena->chunk, *older; chunk; chunk = older) {
        older = chunk->older;
        stc_free(chunk);
    }
    *arena = (jinja_arena){0};
}

// ---- Text ----

static char *extend(jinja_context *c, int64_t size) {
    stc_buffer *text = c->text;
    if (size > JINJA_MOST_TEXT_BYTES - text->size)
        stc_jinja_fail(c, "the template writes more than %d MiB of text, which is the limit",
                       JINJA_MOST_TEXT_BYTES >> 20);
    stc_jinja_spend_bytes(c, size);
    if (size >= text->capacity - text->size)
        stc_jinja_check(c, stc_buffer_reserve(text, size));
    text->size += size;
    return text->bytes + text->size - size;
}

void stc_jinja_write(jinja_context *c, const char *bytes, int64_t size) {
    if (size)
        memcpy(extend(c, size), bytes, (size_t)size);
}

void stc_jinja_write_point(jinja_context *c, int32_t point) {
    char bytes[4];
    stc_jinja_write(c, bytes, stc_utf8_put(bytes, point) - bytes);
}

void stc_jinja_write_copies(jinja_context *c, char byte, int64_t count) {
    if (count > 0)
        memset(extend(c, count), byte, (size_t)count);
}
