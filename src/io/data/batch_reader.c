// The rows of a partial batch are chosen by its outline, so outlines are read one batch further on:
//
//     caller   choose 1, use 0 ───────────── choose 2, use 1 ─────────────
//     thread            rows 1, outline 2             rows 2, outline 3
#include "io/data/batch_reader.h"

#include "base/integer.h"

#include <string.h>

// ---- Reading ----

static stc_taken_row row_at(const stc_batch_reader *reader, int64_t place) {
    int64_t rows = reader->mixture->facts.rows;
    return reader->in_stored_order ? (stc_taken_row){place % rows, place / rows}
                                   : stc_mixture_row_at(reader->mixture, place);
}

static bool covers(const stc_outline *outline, int64_t first, int64_t rows) {
    return outline->first == first && outline->rows >= rows;
}

static stc_status read_outline(const stc_batch_reader *reader, int64_t first, int64_t rows,
                               stc_outline *outline) {
    outline->rows = 0;
    for (int64_t row = 0; row < rows; row++) {
        int32_t lengths[STC_MOST_RECORD_LENGTHS];
        STC_TRY(stc_row_measure(reader->mixture, row_at(reader, first + row).number, lengths,
                                &outline->squared_lengths[row]));
        for (int index = 0; index < reader->mixture->layout.lengths_count; index++)
            outline->lengths[index][row] = lengths[index];
    }
    outline->first = first;
    outline->rows = rows;
    return STC_OK;
}

static int32_t *numbers_of(const stc_batch_reader *reader, const stc_batch_buffer *buffer,
                           int tensor) {
    return buffer->tensors[tensor]
               ? buffer->tensors[tensor]
               : buffer->outline.lengths[tensor - reader->mixture->layout.tensor_count];
}

static stc_status read_wanted_rows(stc_batch_reader *reader, stc_batch_buffer *buffer) {
    const stc_mixture *mixture = reader->mixture;
    for (int64_t row = 0; row < buffer->rows; row++) {
        if (!buffer->wanted[row] || buffer->filled[row])
            continue;
        stc_taken_row taken = row_at(reader, buffer->first + row);
        stc_row into = {.needs_computed = !reader->in_stored_order};
        for (int index = 0; index < reader->tensor_count; index++)
            into.tensors[index] = numbers_of(reader, buffer, index) + row * reader->widths[index];
        STC_TRY(stc_row_read(mixture, &reader->cursor, taken.pass, taken.number, into));
        buffer->filled[row] = true;
    }
    return STC_OK;
}

static void read_ahead(void *context) {
    stc_batch_reader *reader = context;
    stc_batch_buffer *next = &reader->buffers[reader->next];
    stc_status_free(read_wanted_rows(reader, next));
    if (reader->is_partial)
        stc_status_free(
            read_outline(reader, next->first + next->rows, next->rows, &reader->after_next));
}

// ---- Batches ----

stc_batch stc_batch_reader_example(stc_batch_reader *reader, int64_t rows) {
    const stc_mixture *mixture = reader->mixture;
    return stc_record_format_example(&mixture->layout.format, rows, mixture->facts.widths,
                                     reader->tensors);
}

static stc_batch batch_in(stc_batch_reader *reader, const stc_batch_buffer *buffer) {
    stc_batch batch = stc_batch_reader_example(reader, buffer->rows);
    for (int index = 0; index < batch.count; index++)
        reader->tensors[index].data = numbers_of(reader, buffer, index);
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
        return read_outline(reader, buffer->first, buffer->rows, &buffer->outline);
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

void stc_batch_reader_forget(stc_batch_reader *reader) {
    stc_readahead_wait(reader->readahead);
    reader->buffers[reader->next].rows = reader->after_next.rows = 0;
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

static stc_outline new_outline(stc_mixture *mixture, int64_t rows) {
    stc_outline outline = {.squared_lengths = STC_NEW(&mixture->heap, int64_t, rows)};
    for (int index = 0; index < mixture->layout.lengths_count; index++)
        outline.lengths[index] = STC_NEW(&mixture->heap, int32_t, rows);
    return outline;
}

static stc_batch_buffer new_buffer(const stc_batch_reader *reader, stc_mixture *mixture,
                                   int64_t rows) {
    stc_batch_buffer buffer = {.outline = new_outline(mixture, rows),
                               .wanted = STC_NEW(&mixture->heap, bool, rows),
                               .filled = STC_NEW(&mixture->heap, bool, rows)};
    for (int index = 0; index < reader->tensor_count; index++) {
        int lengths = index - mixture->layout.tensor_count;
        if (lengths < 0 || lengths >= mixture->layout.lengths_count)
            buffer.tensors[index] =
                STC_NEW(&mixture->heap, int32_t, stc_size_multiply(rows, reader->widths[index]));
    }
    return buffer;
}

stc_status stc_batch_reader_open(stc_batch_reader *reader, stc_mixture *mixture,
                                 int64_t most_rows) {
    reader->mixture = mixture;
    reader->tensor_count = stc_batch_reader_example(reader, 1).count;
    for (int index = 0; index < reader->tensor_count; index++)
        reader->widths[index] = stc_type_elements(reader->tensors[index].type);
    for (int index = 0; index < STC_COUNT(reader->buffers); index++)
        reader->buffers[index] = new_buffer(reader, mixture, most_rows);
    reader->after_next = new_outline(mixture, most_rows);
    STC_TRY(stc_heap_status(&mixture->heap));
    return stc_readahead_create(read_ahead, reader, &reader->readahead);
}

void stc_batch_reader_close(stc_batch_reader *reader) {
    stc_readahead_destroy(reader->readahead);
    stc_cursor_close(&reader->cursor);
}
