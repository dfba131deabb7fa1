#include "program/allocation/best_fit.h"

#include "base/integer.h"
#include "base/memory.h"

#include <limits.h>
#include <string.h>

enum { LEAST_LIMIT = 2048, NONE = -1 };

typedef struct stc_fit_buffer {
    int64_t bytes;
    int first;
    int last; // INT_MAX until it has ended
    int next; // in its slot
    bool placed;
} buffer;

typedef struct stc_fit_slot {
    int64_t bytes;
    int number;
    int uses;   // the first of its recent buffers, which are linked in order of time
    int passed; // the last of those to end before the buffer at hand begins
} slot;

stc_status stc_best_fit_start(stc_best_fit *arena, stc_heap *heap, int buffers) {
    *arena =
        (stc_best_fit){.heap = heap, .slot_of = STC_NEW(heap, int, buffers), .limit = LEAST_LIMIT};
    return stc_heap_status(heap);
}

// The link that a buffer would take in a slot, or NULL if that is not vacant. Buffers of one size
// come in order of time, so each size goes through a slot's uses once.
static int *vacancy_in(slot *s, buffer *recent, const buffer *b) {
    int *link = s->passed == NONE ? &s->uses : &recent[s->passed].next;
    for (; *link != NONE && recent[*link].last < b->first; link = &recent[s->passed].next)
        s->passed = *link;
    return *link == NONE || recent[*link].first > b->last ? link : NULL;
}

static slot *insert_slot(stc_best_fit *arena, int at, int64_t bytes) {
    slot added = {bytes, arena->offsets.count, NONE, NONE};
    if (!STC_PUSH(arena->heap, &arena->offsets, arena->bytes) ||
        !STC_PUSH(arena->heap, &arena->slots, added))
        return NULL;
    arena->bytes = stc_size_add(arena->bytes, stc_round_up(bytes, STC_ALIGNMENT));
    slot *slots = arena->slots.items;
    memmove(&slots[at + 1], &slots[at], (size_t)(arena->slots.count - 1 - at) * sizeof *slots);
    slots[at] = added;
    return &slots[at];
}

static void place(stc_best_fit *arena, int index) {
    buffer *recent = arena->recent.items, *b = &recent[index];
    int large_enough = arena->slots.count, *link = NULL;
    while (large_enough && arena->slots.items[large_enough - 1].bytes < b->bytes)
        large_enough--;
    slot *s = NULL;
    for (int at = large_enough - 1; !link && at >= 0; at--)
        link = vacancy_in(s = &arena->slots.items[at], recent, b);
    if (!link) {
        s = insert_slot(arena, large_enough, b->bytes);
        if (!s)
            return;
        link = &s->uses;
    }
    b->next = *link;
    b->placed = true;
    *link = index;
    arena->slot_of[arena->dropped + index] = s->number;
}

// Places those of one size that end before the horizon, and gives the horizon of smaller ones.
static int place_size(stc_best_fit *arena, int64_t bytes, int horizon) {
    for (int i = 0; i < arena->slots.count; i++)
        arena->slots.items[i].passed = NONE;
    for (int i = 0; i < arena->recent.count; i++) {
        const buffer *b = &arena->recent.items[i];
        if (b->placed || b->bytes != bytes)
            continue;
        if (b->last >= horizon)
            return (int)stc_min(horizon, b->first);
        place(arena, i);
    }
    return horizon;
}

// Of the buffers that are still to be placed; -1 if there is none.
static int64_t largest_below(const stc_best_fit *arena, int64_t bound) {
    int64_t largest = -1;
    for (int i = 0; i < arena->recent.count; i++)
        if (!arena->recent.items[i].placed && arena->recent.items[i].bytes < bound)
            largest = stc_max(largest, arena->recent.items[i].bytes);
    return largest;
}

// Drops the buffers that no other can still meet.
static void drop_before(stc_best_fit *arena, int horizon) {
    buffer *recent = arena->recent.items;
    int gone = 0;
    while (gone < arena->recent.count && recent[gone].placed && recent[gone].last < horizon)
        gone++;
    for (slot *s = arena->slots.items; s < arena->slots.items + arena->slots.count; s++) {
        while (s->uses != NONE && s->uses < gone)
            s->uses = recent[s->uses].next;
        s->uses -= s->uses == NONE ? 0 : gone;
    }
    arena->recent.count -= gone;
    arena->dropped += gone;
    for (int i = 0; i < arena->recent.count; i++) {
        recent[i] = recent[gone + i];
        recent[i].next -= recent[i].next == NONE ? 0 : gone;
    }
}

// Every buffer that is still unknown begins at the horizon or later.
static void place_up_to(stc_best_fit *arena, int horizon) {
    for (int64_t bytes = INT64_MAX; (bytes = largest_below(arena, bytes)) >= 0;)
        horizon = place_size(arena, bytes, horizon);
    if (arena->slots.count)
        drop_before(arena, horizon);
    arena->limit = (int)stc_max(LEAST_LIMIT, 2 * (int64_t)arena->recent.count);
}

void stc_best_fit_begin(stc_best_fit *arena, int64_t bytes, int first) {
    if (arena->recent.count >= arena->limit)
        place_up_to(arena, first);
    STC_PUSH(arena->heap, &arena->recent, (buffer){bytes, first, INT_MAX, NONE, false});
}

void stc_best_fit_end(stc_best_fit *arena, int number, int last) {
    if (!arena->heap->failed)
        arena->recent.items[number - arena->dropped].last = last;
}

stc_status stc_best_fit_finish(stc_best_fit *arena) {
    place_up_to(arena, INT_MAX);
    return stc_heap_status(arena->heap);
}
