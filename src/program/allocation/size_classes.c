#include "program/allocation/size_classes.h"

#include "base/integer.h"
#include "base/memory.h"

// The first `sorted` of its vacancies are a binary heap, and the rest are a stack.
typedef struct stc_size_class {
    int64_t bytes;
    STC_LIST(int64_t) vacancies;
    int sorted;
} size_class;

static size_class *class_of(stc_size_classes *arena, int64_t bytes) {
    int64_t padded = stc_round_up(bytes, STC_ALIGNMENT);
    for (int i = 0; i < arena->classes.count; i++)
        if (arena->classes.items[i].bytes == padded)
            return &arena->classes.items[i];
    if (!STC_PUSH(arena->heap, &arena->classes, (size_class){.bytes = padded}))
        return NULL;
    return &arena->classes.items[arena->classes.count - 1];
}

static int64_t take_lowest(size_class *class) {
    int64_t *items = class->vacancies.items, taken = items[0];
    int count = class->sorted = --class->vacancies.count, at = 0;
    for (int child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && items[child + 1] < items[child];
        if (items[count] <= items[child])
            break;
        items[at] = items[child];
    }
    items[at] = items[count];
    return taken;
}

int64_t stc_size_classes_take(stc_size_classes *arena, int64_t bytes) {
    size_class *class = class_of(arena, bytes);
    if (class && class->vacancies.count > class->sorted)
        return class->vacancies.items[--class->vacancies.count];
    if (class && class->sorted)
        return take_lowest(class);
    int64_t offset = arena->bytes;
    arena->bytes = stc_size_add(offset, stc_round_up(bytes, STC_ALIGNMENT));
    return offset;
}

void stc_size_classes_free(stc_size_classes *arena, int64_t offset, int64_t bytes) {
    size_class *class = class_of(arena, bytes);
    if (class)
        STC_PUSH(arena->heap, &class->vacancies, offset);
}

void stc_size_classes_sort(stc_size_classes *arena) {
    for (int i = 0; i < arena->classes.count; i++) {
        size_class *class = &arena->classes.items[i];
        for (int64_t *items = class->vacancies.items; class->sorted < class->vacancies.count;) {
            int at = class->sorted++;
            int64_t added = items[at];
            for (; at > 0 && items[(at - 1) / 2] > added; at = (at - 1) / 2)
                items[at] = items[(at - 1) / 2];
            items[at] = added;
        }
    }
}
