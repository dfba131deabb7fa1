// Reading ranges of a saved parameter, in whatever order and slices it was saved.
#include "io/saved/step.h"

#include "base/integer.h"
#include "base/memory.h"
#include "io/saved/open_files.h"
#include "ops/storage/format.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_SEGMENTS = 256 };

// Elements that lie together both in a file and in the result.
typedef struct segment {
    char *to;
    int64_t count;
} segment;

typedef struct range_reader {
    const stc_saved *saved;
    const stc_saved_parameter *parameter;
    stc_state state;
    int64_t value_bytes;

    stc_open_file file;

    // The read that is being put together, in the saved order, and where its elements are to go.
    const stc_saved_slice *slice;
    stc_shard pending;
    int segment_count;
    segment segments[MOST_SEGMENTS];
} range_reader;

// The elements count from the slice's first, and begin a block.
static stc_status read_stored(range_reader *r, stc_shard range, void *out_stored) {
    const stc_reader *file = NULL;
    STC_TRY(stc_find_or_open_file(r->saved, r->slice->file, &r->file, &file));
    int64_t offset = r->saved->manifest.files.items[r->slice->file].header_bytes +
                     r->slice->offset + stc_saved_slice_bytes(r->parameter, r->state, range.first);
    return stc_reader_read(file, offset, stc_saved_slice_bytes(r->parameter, r->state, range.count),
                           out_stored);
}

static stc_status read_pending(range_reader *r) {
    int count = r->segment_count;
    r->segment_count = 0;
    if (!count)
        return STC_OK;
    stc_storage_format format =
        r->state == STC_WEIGHTS ? r->parameter->storage : STC_STORAGE_DECLARED;
    int64_t first = r->pending.first - r->slice->first;
    int64_t at = first % stc_storage_traits_of(format)->block_elements;
    stc_shard blocks = {first - at, at + r->pending.count};
    if (!format && count == 1)
        return read_stored(r, blocks, r->segments[0].to);
    char *stored = stc_allocate(stc_saved_slice_bytes(r->parameter, r->state, blocks.count), 1);
    if (!stored)
        return stc_out_of_memory();
    stc_status status = read_stored(r, blocks, stored);
    for (const segment *s = r->segments; !status && s < r->segments + count; at += s++->count) {
        if (format)
            stc_storage_decode(format, stored, at, s->count, (float *)s->to);
        else
            memcpy(s->to, stored + at * r->value_bytes, (size_t)(s->count * r->value_bytes));
    }
    stc_free(stored);
    return status;
}

static stc_status add_segment(range_reader *r, const stc_saved_slice *slice, int64_t first,
                              segment added) {
    if (slice != r->slice || first != r->pending.first + r->pending.count ||
        r->segment_count == MOST_SEGMENTS)
        STC_TRY(read_pending(r));
    if (!r->segment_count) {
        r->slice = slice;
        r->pending = (stc_shard){first, 0};
    }
    r->pending.count += added.count;
    segment *last = r->segment_count ? &r->segments[r->segment_count - 1] : NULL;
    if (last && last->to + last->count * r->value_bytes == added.to)
        last->count += added.count;
    else
        r->segments[r->segment_count++] = added;
    return STC_OK;
}

static const stc_saved_slice *slice_with(stc_saved_slices slices, int64_t element) {
    int low = 0;
    for (int high = slices.count - 1; low < high;) {
        int middle = (low + high + 1) / 2;
        if (slices.items[middle].first <= element)
            low = middle;
        else
            high = middle - 1;
    }
    return &slices.items[low];
}

// `range` is in the saved order.
static stc_status add_range(range_reader *r, stc_shard range, char *to) {
    for (int64_t done = 0, count = 0; done < range.count; done += count) {
        int64_t first = range.first + done;
        const stc_saved_slice *slice = slice_with(r->parameter->slices[r->state], first);
        count = stc_min(range.count - done, slice->first + slice->count - first);
        STC_TRY(add_segment(r, slice, first, (segment){to + done * r->value_bytes, count}));
    }
    return STC_OK;
}

// Adds what one part of the parameter has of a range of the whole.
static stc_status add_part(range_reader *r, int part, stc_shard range, char *to) {
    stc_interleaving order = r->parameter->interleaving;
    if (!order.parts)
        return add_range(r, range, to);
    int64_t period = order.parts * order.run, end = range.first + range.count;
    int64_t part_first = part * (stc_type_elements(r->parameter->type) / order.parts);
    for (int64_t turn = range.first / period; turn * period < end; turn++) {
        int64_t run_first = turn * period + part * order.run;
        int64_t first = stc_max(run_first, range.first);
        stc_shard saved = {part_first + turn * order.run + first - run_first,
                           stc_min(run_first + order.run, end) - first};
        if (saved.count > 0)
            STC_TRY(add_range(r, saved, to + (first - range.first) * r->value_bytes));
    }
    return STC_OK;
}

// Part after part, as the files have them.
static stc_status read_parts(range_reader *r, const stc_shard *ranges, int count, char *out_data) {
    for (int part = 0; part < stc_max(r->parameter->interleaving.parts, 1); part++) {
        int64_t done = 0;
        for (const stc_shard *range = ranges; range < ranges + count; done += range++->count)
            if (range->count)
                STC_TRY(add_part(r, part, *range, out_data + done * r->value_bytes));
    }
    return read_pending(r);
}

stc_status stc_saved_read_ranges(const stc_saved *saved, const stc_saved_parameter *parameter,
                                 stc_state state, const stc_shard *ranges, int count,
                                 void *out_data) {
    STC_REQUIRE(!parameter->omitted,
                "%s holds only a checksum of the frozen '%s'; take that from the weights that its "
                "run began with",
                saved->path.text, parameter->name);
    for (const stc_shard *range = ranges; range < ranges + count; range++)
        STC_REQUIRE(range->first >= 0 && range->count >= 0 &&
                        range->count <= stc_type_elements(parameter->type) - range->first,
                    "%s has no %" PRId64 " elements from %" PRId64 " on", parameter->name,
                    range->count, range->first);
    if (!parameter->slices[state].count)
        return STC_OK;
    stc_dtype dtype =
        state == STC_WEIGHTS ? parameter->type.dtype : stc_saved_dtype(parameter, state);
    range_reader r = {saved, parameter, state, .value_bytes = stc_dtype_bytes(dtype)};
    stc_status status = read_parts(&r, ranges, count, out_data);
    stc_open_file_close(&r.file);
    return status;
}

stc_status stc_saved_read(const stc_saved *saved, const stc_saved_parameter *parameter,
                          stc_state state, stc_shard range, void *out_data) {
    return stc_saved_read_ranges(saved, parameter, state, &range, 1, out_data);
}
