// The rows of a partial batch are chosen by its outline, so outlines are read one batch further on:
//
//     caller   choose 1, use 0 ───────────── choose 2, use 1 ─────────────
//     thread            rows 1, outline 2             rows 2, outline 3
#include "io/data/batch_reader.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "io/data/shuffle.h"

#include <string.h>

// ---- Reading ----

static int64_t index_at(const stc_corpus *corpus, int64_t place) {
    int64_t rows = corpus->facts.rows;
    if (!corpus->options.shuffle)
        return place % rows;
    uint64_t key = stc_random_derive_name(corpus->options.seed, "shuffle");
    return stc_shuffle(stc_random_derive(key, (uint64_t)(place / rows)), rows, place % rows);
}

static bool covers(const stc_outline *outline, int64_t first, int64_t rows) {
    return outline->first == first && outline->rows >= rows;
}

static stc_status read_outline(const stc_corpus *corpus, int64_t first, int64_t rows,
                               stc_outline *outline) {
    outline->rows = 0;
    for (int64_t row = 0; row < rows; row++)
        STC_TRY(stc_row_measure(corpus, index_at(corpus, first + row), &outline->lengths[row],
                                &outline->squared_lengths[row]));
    outline->first = first;
    outline->rows = rows;
    return STC_OK;
}

static stc_status read_wanted_rows(stc_batch_reader *reader, stc_batch_buffer *buffer) {
    const stc_corpus *corpus = reader->corpus;
    for (int64_t row = 0; row < buffer->rows; row++) {
        if (!buffer->wanted[row] || buffer->filled[row])
            continue;
        int64_t place = buffer->first + row, start = row * corpus->facts.row_length;
        int32_t length = 0;
        STC_TRY(stc_row_read(corpus, &reader->cursor, place / corpus->facts.rows,
                             index_at(corpus, place),
                             (stc_row){buffer->inputs + start, buffer->targets + start, &length,
                                       buffer->positions ? buffer->positions + start : NULL}));
        buffer->outline.lengths[row] = length;
        buffer->filled[row] = true;
    }
    return STC_OK;
}

static void read_ahead(void *context) {
    stc_batch_reader *reader = context;
    stc_batch_buffer *next = &reader->buffers[reader->next];
    stc_status_free(read_wanted_rows(reader, next));
    if (reader->is_partial)
        stc_status_free(read_outline(reader->corpus, next->first + next->rows, next->rows,
                                     &reader->after_next));
}

// ---- Batches ----

stc_batch stc_batch_reader_example(stc_batch_reader *reader, int64_t rows) {
    stc_type type = STC_TYPE(STC_I32, rows, reader->corpus->facts.row_length);
    reader->tensors[0] = (stc_batch_tensor){.name = STC_INPUT_IDS, .type = type};
    reader->tensors[1] = (stc_batch_tensor){.name = STC_TARGETS, .type = type};
    reader->tensors[2] = (stc_batch_tensor){.name = STC_LENGTHS, .type = STC_TYPE(STC_I32, rows)};
    reader->tensors[3] = (stc_batch_tensor){.name = STC_POSITIONS, .type = type};
    return (stc_batch){reader->tensors, reader->corpus->facts.has_positions ? 4 : 3};
}

static stc_batch batch_in(stc_batch_reader *reader, const stc_batch_buffer *buffer) {
    stc_batch batch = stc_batch_reader_example(reader, buffer->rows);
    reader->tensors[0].data = buffer->inputs;
    reader->tensors[1].data = buffer->targets;
    reader->tensors[2].data = buffer->outline.lengths;
    reader->tensors[3].data = buffer->positions;
    if (!reader->is_partial)
        return batch;
    reader->tensors[batch.count++] = (stc_batch_tensor){
        STC_SQUARED_LENGTHS, STC_TYPE(STC_I64, buffer->rows), buffer->outline.squared_lengths, 0};
    reader->tensors[batch.count++] =
        (stc_batch_tensor){STC_FILLED_ROWS, STC_TYPE(STC_U8, buffer->rows), buffer->filled, 0};
    return batch;
}

static void begin_batch(stc_batch_buffer *buffer, int64_t first, int64_t rows) {
    buffer->first = first;
    buffer->rows = rows;
    buffer->outline.rows = 0;
    memset(buffer->filled, 0, (size_t)rows * sizeof(bool));
    memset(buffer->wanted, 0, (size_t)rows * sizeof(bool));
}

static stc_status get_outline(stc_batch_reader *reader, stc_batch_buffer *buffer) {
    stc_outline own = buffer->outline;
    if (covers(&own, buffer->first, buffer->rows))
        return STC_OK;
    if (!covers(&reader->after_next, buffer->first, buffer->rows))
        return read_outline(reader->corpus, buffer->first, buffer->rows, &buffer->outline);
    buffer->outline = reader->after_next;
    reader->after_next = own;
    return STC_OK;
}

static stc_status choose_rows(stc_batch_reader *reader, stc_batch_buffer *buffer,
                              const stc_row_selector *selector) {
    if (!selector) {
        memset(buffer->wanted, true, (size_t)buffer->rows * sizeof(bool));
        return STC_OK;
    }
    STC_TRY(get_outline(reader, buffer));
    return selector->select(selector->context, batch_in(reader, buffer), buffer->wanted);
}

// The rows that were read ahead are only a guess, since the selector may have changed its mind.
stc_status stc_batch_reader_take(stc_batch_reader *reader, int64_t first, int64_t rows,
                                 const stc_row_selector *selector, stc_batch *out_batch) {
    stc_readahead_wait(reader->readahead);
    stc_batch_buffer *buffer = &reader->buffers[reader->next];
    if (buffer->first != first || buffer->rows < rows)
        begin_batch(buffer, first, rows);
    buffer->rows = rows;
    reader->is_partial = selector != NULL;
    STC_TRY(choose_rows(reader, buffer, selector));
    STC_TRY(read_wanted_rows(reader, buffer));

    reader->next ^= 1;
    begin_batch(&reader->buffers[reader->next], first + rows, rows);
    stc_status_free(choose_rows(reader, &reader->buffers[reader->next], selector));
    *out_batch = batch_in(reader, buffer);
    stc_readahead_start(reader->readahead);
    return STC_OK;
}

// ---- Opening and closing ----

static stc_outline new_outline(stc_heap *heap, int64_t rows) {
    return (stc_outline){.lengths = STC_NEW(heap, int32_t, rows),
                         .squared_lengths = STC_NEW(heap, int64_t, rows)};
}

stc_status stc_batch_reader_open(stc_batch_reader *reader, stc_corpus *corpus, int64_t most_rows) {
    stc_heap *heap = &corpus->heap;
    int64_t tokens = stc_size_multiply(most_rows, corpus->facts.row_length);
    reader->corpus = corpus;
    for (int index = 0; index < STC_COUNT(reader->buffers); index++)
        reader->buffers[index] = (stc_batch_buffer){
            .inputs = STC_NEW(heap, int32_t, tokens),
            .targets = STC_NEW(heap, int32_t, tokens),
            .positions = corpus->facts.has_positions ? STC_NEW(heap, int32_t, tokens) : NULL,
            .outline = new_outline(heap, most_rows),
            .wanted = STC_NEW(heap, bool, most_rows),
            .filled = STC_NEW(heap, bool, most_rows)};
    reader->after_next = new_outline(heap, most_rows);
    STC_TRY(stc_heap_status(heap));
    return stc_readahead_create(read_ahead, reader, &reader->readahead);
}

void stc_batch_reader_close(stc_batch_reader *reader) {
    stc_readahead_destroy(reader->readahead);
    stc_cursor_close(&reader->cursor);
}
