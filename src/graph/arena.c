#include "graph/arena.h"

#include "base/heap.h"
#include "base/integer.h"
#include "base/memory.h"

#include <stdlib.h>

static int64_t padded(const stc_lifetime *buffer) {
    return stc_round_up(buffer->bytes, STC_ALIGNMENT);
}

// Ties go by place in the array, so that the result does not depend on the sort.
static int by_size(const void *left, const void *right) {
    const stc_lifetime *a = *(stc_lifetime *const *)left;
    const stc_lifetime *b = *(stc_lifetime *const *)right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes) : (a > b) - (a < b);
}

static int by_end(const void *left, const void *right) {
    const stc_lifetime *a = *(stc_lifetime *const *)left;
    const stc_lifetime *b = *(stc_lifetime *const *)right;
    return a->last != b->last ? (a->last > b->last) - (a->last < b->last) : (a > b) - (a < b);
}

static stc_lifetime **sorted(stc_heap *heap, stc_lifetime *buffers, int count,
                             int (*compare)(const void *, const void *)) {
    stc_lifetime **order = STC_NEW(heap, stc_lifetime *, count);
    for (int i = 0; order && i < count; i++)
        order[i] = &buffers[i];
    if (order)
        qsort(order, (size_t)count, sizeof *order, compare);
    return order;
}

// `placed` is in order of offset.
static int64_t lowest_gap(stc_lifetime *const *placed, int count, const stc_lifetime *buffer) {
    int64_t offset = 0;
    for (int i = 0; i < count; i++) {
        const stc_lifetime *other = placed[i];
        if (other->last < buffer->first || other->first > buffer->last)
            continue;
        if (offset + padded(buffer) <= other->offset)
            break;
        offset = stc_max(offset, stc_size_add(other->offset, padded(other)));
    }
    return offset;
}

stc_status stc_arena_pack(stc_lifetime *buffers, int count, int64_t *out_bytes) {
    stc_heap heap = {0};
    stc_lifetime **order = sorted(&heap, buffers, count, by_size);
    if (!order)
        return stc_out_of_memory();
    // The front of `order` holds what has been placed, and the rest what is still to come.
    *out_bytes = 0;
    for (int done = 0; done < count; done++) {
        stc_lifetime *buffer = order[done];
        buffer->offset = lowest_gap(order, done, buffer);
        *out_bytes = stc_max(*out_bytes, stc_size_add(buffer->offset, padded(buffer)));
        int at = done;
        for (; at > 0 && order[at - 1]->offset > buffer->offset; at--)
            order[at] = order[at - 1];
        order[at] = buffer;
    }
    stc_heap_clear(&heap);
    return STC_OK;
}

typedef struct vacancy {
    int64_t offset;
    int64_t priority; // the least is taken first
} vacancy;

typedef struct size_class {
    int64_t bytes;
    STC_LIST(vacancy) vacancies; // a binary heap
} size_class;

static void add_vacancy(stc_heap *heap, size_class *class, vacancy added) {
    if (!STC_PUSH(heap, &class->vacancies, added))
        return;
    vacancy *items = class->vacancies.items;
    int at = class->vacancies.count - 1;
    for (; at > 0 && items[(at - 1) / 2].priority > added.priority; at = (at - 1) / 2)
        items[at] = items[(at - 1) / 2];
    items[at] = added;
}

static int64_t take_vacancy(size_class *class) {
    vacancy *items = class->vacancies.items;
    int64_t taken = items[0].offset;
    int count = --class->vacancies.count, at = 0;
    for (int child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && items[child + 1].priority < items[child].priority;
        if (items[count].priority <= items[child].priority)
            break;
        items[at] = items[child];
    }
    items[at] = items[count];
    return taken;
}

typedef STC_LIST(size_class) size_classes;

static size_class *class_of(stc_heap *heap, size_classes *classes, const stc_lifetime *buffer) {
    for (int i = 0; i < classes->count; i++)
        if (classes->items[i].bytes == padded(buffer))
            return &classes->items[i];
    if (!STC_PUSH(heap, classes, (size_class){.bytes = padded(buffer)}))
        return NULL;
    return &classes->items[classes->count - 1];
}

static int64_t extend(int64_t *bytes, const stc_lifetime *buffer) {
    int64_t offset = *bytes;
    *bytes = stc_size_add(offset, padded(buffer));
    return offset;
}

static void recycle_by_size(stc_heap *heap, stc_lifetime *buffers, int count, stc_reuse reuse,
                            int64_t *bytes) {
    size_classes classes = {0};
    stc_lifetime **ending = sorted(heap, buffers, count, by_end);
    for (int i = 0, ended = 0; ending && i < count; i++) {
        if (buffers[i].best_fit)
            continue;
        for (; ending[ended]->last < buffers[i].first; ended++) {
            size_class *freed =
                ending[ended]->best_fit ? NULL : class_of(heap, &classes, ending[ended]);
            int64_t offset = ending[ended]->offset;
            if (freed)
                add_vacancy(heap, freed,
                            (vacancy){offset, reuse == STC_REUSE_LOWEST ? offset : -ended});
        }
        size_class *own = class_of(heap, &classes, &buffers[i]);
        buffers[i].offset =
            own && own->vacancies.count ? take_vacancy(own) : extend(bytes, &buffers[i]);
    }
}

typedef struct slot_use {
    const stc_lifetime *buffer;
    struct slot_use *next;
} slot_use;

typedef struct slot {
    int64_t offset;
    slot_use *uses;    // in order of time
    slot_use **cursor; // those before it end before the buffer at hand begins
    int64_t bytes_sought;
} slot;

// Buffers of one size come in order of time, so each size goes through a slot's uses once.
static bool is_vacant(slot *r, const stc_lifetime *buffer) {
    if (r->bytes_sought != buffer->bytes)
        r->cursor = &r->uses;
    r->bytes_sought = buffer->bytes;
    while (*r->cursor && (*r->cursor)->buffer->last < buffer->first)
        r->cursor = &(*r->cursor)->next;
    return !*r->cursor || (*r->cursor)->buffer->first > buffer->last;
}

static void place_best_fit(stc_heap *heap, stc_lifetime *buffers, int count, int64_t *bytes) {
    STC_LIST(slot *) slots = {0}; // from the largest down
    stc_lifetime **order = sorted(heap, buffers, count, by_size);
    for (int i = 0; order && i < count; i++) {
        stc_lifetime *buffer = order[i];
        if (!buffer->best_fit)
            continue;
        int at = slots.count - 1;
        while (at >= 0 && !is_vacant(slots.items[at], buffer))
            at--;
        slot *r = at >= 0 ? slots.items[at] : STC_NEW(heap, slot, 1);
        slot_use *added = STC_NEW(heap, slot_use, 1);
        if (!r || !added || (at < 0 && !STC_PUSH(heap, &slots, r)))
            return;
        if (at < 0)
            *r = (slot){.offset = extend(bytes, buffer), .cursor = &r->uses};
        *added = (slot_use){buffer, *r->cursor};
        *r->cursor = added;
        buffer->offset = r->offset;
    }
}

stc_status stc_arena_recycle(stc_lifetime *buffers, int count, stc_reuse reuse,
                             int64_t *out_bytes) {
    stc_heap heap = {0};
    *out_bytes = 0;
    recycle_by_size(&heap, buffers, count, reuse, out_bytes);
    place_best_fit(&heap, buffers, count, out_bytes);
    stc_status status = stc_heap_status(&heap);
    stc_heap_clear(&heap);
    return status;
}
