#include "io/jinja/values/iterator.h"
#include "io/jinja/values/strings.h"

#include "base/integer.h"
#include "io/text/utf8.h"

int64_t stc_jinja_length(jinja_context *c, jinja_value v) {
    if (v.kind == JINJA_STRING)
        return stc_jinja_count_points(c, v);
    if (stc_jinja_has_items(v) || v.kind == JINJA_DICT)
        return v.size;
    if (v.kind == JINJA_LOOP)
        return stc_jinja_loop_length(c, v.loop);
    if (v.kind != JINJA_UNDEFINED)
        stc_jinja_cannot(c, "take the length of", v);
    return 0;
}

jinja_value stc_jinja_at(jinja_context *c, jinja_value indexed, int64_t index) {
    if (index < -(int64_t)indexed.size || index >= indexed.size)
        return stc_jinja_undefined(stc_jinja_none());
    if (indexed.kind != JINJA_STRING)
        return indexed.items[index < 0 ? index + indexed.size : index];
    int64_t start = stc_jinja_offset_of(c, indexed, index), end = start;
    if (start < 0 || start >= indexed.size)
        return stc_jinja_undefined(stc_jinja_none());
    stc_utf8_next(indexed.bytes, &end);
    return stc_jinja_substring(indexed, start, end);
}

static int64_t clamp(int64_t number, int64_t least, int64_t most) {
    return stc_min(stc_max(number, least), most);
}

// Where a bound of a slice lies, in a string's bytes or in a list's items.
static int64_t place_of(jinja_context *c, jinja_value v, jinja_value bound, int64_t otherwise) {
    if (!stc_jinja_is_given(bound))
        return otherwise;
    int64_t index = bound.integer;
    return v.kind == JINJA_STRING ? stc_jinja_offset_of(c, v, index)
           : index < 0            ? index + v.size
                                  : index;
}

static jinja_value slice_with_step(jinja_context *c, jinja_value v, jinja_value start,
                                   jinja_value stop, int64_t step) {
    jinja_value all = stc_jinja_list(c, v),
                taken = stc_jinja_empty(v.kind == JINJA_STRING ? JINJA_LIST : v.kind);
    int64_t least = step < 0 ? -1 : 0, most = least + all.size;
    int64_t from = clamp(place_of(c, all, start, step < 0 ? most : least), least, most);
    int64_t to = clamp(place_of(c, all, stop, step < 0 ? least : most), least, most);
    int64_t text_start = c->text->size;
    for (int64_t at = from; step < 0 ? at > to : at < to; at += step) {
        if (v.kind == JINJA_STRING)
            stc_jinja_write_str(c, all.items[at]);
        else
            stc_jinja_append(c, &taken, all.items[at]);
    }
    return v.kind == JINJA_STRING ? stc_jinja_marked(stc_jinja_take(c, text_start), v.markup)
                                  : taken;
}

jinja_value stc_jinja_slice(jinja_context *c, jinja_value v, jinja_value start, jinja_value stop,
                            jinja_value step) {
    if (v.kind == JINJA_UNDEFINED)
        stc_jinja_cannot(c, "slice", v);
    // Jinja fails too, unless all are constants: then it gives an undefined value.
    if (!stc_jinja_is_indexed(v))
        stc_jinja_unsupported(c, "slicing %s", stc_jinja_type_name(v));
    const jinja_value bounds[] = {start, stop, step};
    for (int index = 0; index < STC_COUNT(bounds); index++)
        if (stc_jinja_is_given(bounds[index]) && !stc_jinja_is_whole(bounds[index]))
            stc_jinja_unsupported(c, "slicing with %s", stc_jinja_type_name(bounds[index]));
    int64_t stride = stc_jinja_is_given(step) ? clamp(step.integer, INT32_MIN, INT32_MAX) : 1;
    if (!stride)
        stc_jinja_fail(c, "a slice's step cannot be zero");
    if (stride != 1)
        return slice_with_step(c, v, start, stop, stride);
    int64_t from = clamp(place_of(c, v, start, 0), 0, v.size);
    int64_t to = clamp(place_of(c, v, stop, v.size), from, v.size);
    if (v.kind == JINJA_STRING)
        return stc_jinja_substring(v, from, to);
    return from < to ? stc_jinja_sequence(v.kind, v.items + from, to - from)
                     : stc_jinja_empty(v.kind);
}

// It lies just before the contents of a value with room after it, and just after those of a value
// with room before it. Only a value that reaches as far as `used` may take more of the room.
typedef struct growth {
    int64_t used, capacity;
} growth;

static int64_t bytes_of(jinja_value v) {
    return v.size * (int64_t)(v.kind == JINJA_STRING ? 1 : sizeof v);
}

static jinja_value add_before(jinja_context *c, jinja_value a, jinja_value b) {
    int64_t first = bytes_of(a), second = bytes_of(b), both = first + second;
    bool is_longest = b.room_before && ((const growth *)(b.bytes + second))->used == second;
    growth *block = is_longest ? (growth *)(b.bytes + second) : NULL;
    if (!is_longest || block->capacity < both) {
        int64_t capacity = stc_round_up(both + (is_longest ? second : 0), 8);
        block = (growth *)((char *)stc_jinja_allocate(c, capacity + (int64_t)sizeof *block, 1) +
                           capacity);
        block->capacity = capacity;
        memcpy((char *)block - second, b.bytes, (size_t)second);
    }
    stc_jinja_spend_bytes(c, first);
    block->used = both;
    return (jinja_value){.kind = a.kind,
                         .room_before = true,
                         .size = a.size + b.size,
                         .bytes = memcpy((char *)block - both, a.bytes, (size_t)first)};
}

static jinja_value add_after(jinja_context *c, jinja_value a, jinja_value b) {
    int64_t first = bytes_of(a), second = bytes_of(b), both = first + second;
    bool is_longest = a.room_after && ((const growth *)a.bytes - 1)->used == first;
    growth *block = is_longest ? (growth *)a.bytes - 1 : NULL;
    if (!is_longest || block->capacity < both) {
        int64_t capacity = both + 64 + (is_longest ? first : 0);
        block = stc_jinja_allocate(c, (int64_t)sizeof *block + capacity, 1);
        block->capacity = capacity;
        memcpy(block + 1, a.bytes, (size_t)first);
    }
    stc_jinja_spend_bytes(c, second);
    block->used = both;
    char *bytes = (char *)(block + 1);
    memcpy(bytes + first, b.bytes, (size_t)second);
    return (jinja_value){
        .kind = a.kind, .room_after = true, .size = a.size + b.size, .bytes = bytes};
}

jinja_value stc_jinja_concatenate(jinja_context *c, jinja_value a, jinja_value b) {
    if (!a.size || !b.size)
        return a.size ? a : b;
    bool grows_backwards = b.size > a.size && (b.room_after || b.room_before);
    return grows_backwards ? add_before(c, a, b) : add_after(c, a, b);
}

jinja_value stc_jinja_repeat(jinja_context *c, jinja_value v, int64_t times) {
    times = v.size ? stc_max(times, 0) : 0;
    int64_t each = bytes_of(v);
    char *bytes = stc_jinja_allocate(c, times, (size_t)each);
    stc_jinja_spend(c, times);
    for (int64_t index = 0; index < times; index++)
        memcpy(bytes + index * each, v.bytes, (size_t)each);
    return (jinja_value){
        .kind = v.kind, .markup = v.markup, .size = (int32_t)(times * v.size), .bytes = bytes};
}

// A merge sort of indices, since qsort is neither stable nor safe to jump out of.
jinja_value stc_jinja_sort(jinja_context *c, jinja_value items, jinja_value keys, bool reverse) {
    int count = items.size;
    int *from = stc_jinja_allocate(c, count, sizeof *from),
        *to = stc_jinja_allocate(c, count, sizeof *to);
    for (int index = 0; index < count; index++)
        from[index] = index;
    for (int run = 1; run < count; run *= 2) {
        for (int start = 0; start < count; start += 2 * run) {
            int middle = (int)stc_min(start + run, count), end = (int)stc_min(middle + run, count);
            for (int left = start, right = middle, out = start; out < end; out++) {
                bool from_right =
                    left == middle ||
                    (right < end &&
                     stc_jinja_compare(c, reverse ? JINJA_GREATER : JINJA_LESS,
                                       keys.items[from[right]], keys.items[from[left]]));
                to[out] = from[from_right ? right++ : left++];
            }
        }
        int *merged = to;
        to = from;
        from = merged;
    }
    jinja_value *sorted = stc_jinja_allocate(c, count, sizeof *sorted);
    for (int index = 0; index < count; index++)
        sorted[index] = items.items[from[index]];
    return stc_jinja_sequence(JINJA_LIST, sorted, count);
}
