#include "io/data/row.h"

#include <stagecoach/ops.h>
#include <stagecoach/random.h>

#include "base/integer.h"
#include "io/data/formats/stored_row.h"
#include "io/data/masking.h"

// A language model's.
typedef struct token_row {
    int32_t *inputs, *targets; // each has facts.row_length
    int32_t *length;
    int32_t *positions; // as many, or NULL without facts.has_positions
} token_row;

// The stream's rows and then the documents are numbered, so that a document's masks do not depend
// on the row that it is in.
static void draw_masks(const stc_part *part, int64_t epoch, int64_t number, token_row row,
                       int32_t count) {
    uint64_t key = stc_random_derive_name(part->corpus->options.seed, "masks");
    key = stc_random_derive(stc_random_derive(key, (uint64_t)epoch),
                            (uint64_t)(part->first_masked + number));
    stc_masking_draw(&part->corpus->options, key, count, row.inputs + *row.length,
                     row.targets + *row.length);
}

// Its `count` tokens follow those that the row has.
static void end_document(token_row row, int32_t count) {
    for (int32_t at = 0; row.positions && at < count; at++)
        row.positions[*row.length + at] = at;
    *row.length += count;
}

// ---- The stream ----

static stc_status read_shifted(const stc_part *part, stc_cursor *cursor, int64_t index,
                               token_row row) {
    stc_token_span span = stc_part_stream_row(part, index);
    int64_t first = span.first, count = span.end - span.first;
    end_document(row, (int32_t)count);
    STC_TRY(stc_id_stream_read(&part->corpus->stream, cursor, first, count, row.inputs));
    return stc_id_stream_read(&part->corpus->stream, cursor, first + 1, count, row.targets);
}

static stc_status read_framed(const stc_part *part, stc_cursor *cursor, int64_t epoch,
                              int64_t index, token_row row) {
    stc_token_frame frame = part->components->frame;
    stc_token_span span = stc_part_stream_row(part, index);
    int64_t first = span.first, count = span.end - span.first;
    int32_t length = frame.before_count + (int32_t)count + frame.after_count;
    for (int at = 0; at < frame.before_count; at++)
        row.inputs[at] = frame.before[at];
    for (int at = 0; at < frame.after_count; at++)
        row.inputs[frame.before_count + count + at] = frame.after[at];
    STC_TRY(stc_id_stream_read(&part->corpus->stream, cursor, first, count,
                               row.inputs + frame.before_count));
    draw_masks(part, epoch, index, row, length);
    end_document(row, length);
    return STC_OK;
}

// ---- Records ----

static stc_status append_document(const stc_part *part, int64_t epoch, int64_t number,
                                  token_row row) {
    const stc_records *records = &part->corpus->records;
    stc_record_entry entry;
    STC_TRY(stc_records_find(records, number, 1, &entry));
    int32_t length = stc_record_entry_length(entry, &part->corpus->options);
    STC_TRY(stc_records_read(&records->ids, entry.first, length, row.inputs + *row.length));
    STC_TRY(stc_records_read(&records->labels, entry.first + !part->corpus->options.masked, length,
                             row.targets + *row.length));
    if (entry.dynamic_masks)
        draw_masks(part, epoch, part->stream_rows + number, row, length);
    end_document(row, length);
    return STC_OK;
}

static stc_status read_documents(const stc_part *part, int64_t epoch, int64_t index,
                                 token_row row) {
    int64_t first = 0, end = 0;
    STC_TRY(stc_record_rows_find(&part->record_rows, index, &first, &end));
    for (int64_t place = first; place < end; place++) {
        int64_t number = 0;
        STC_TRY(stc_record_rows_document(&part->record_rows, place, &number));
        STC_TRY(append_document(part, epoch, number, row));
    }
    return STC_OK;
}

// It gives the `first` of its last entry. `out_positions` may be NULL.
static stc_status measure_documents(const stc_part *part, int64_t index, stc_row_size *size,
                                    int64_t *out_start, int32_t *out_positions) {
    int64_t first = 0, end = 0;
    STC_TRY(stc_record_rows_find(&part->record_rows, index, &first, &end));
    for (int64_t place = first; place < end; place++) {
        int64_t number = 0;
        stc_record_entry entry;
        STC_TRY(stc_record_rows_document(&part->record_rows, place, &number));
        STC_TRY(stc_records_find(&part->corpus->records, number, 1, &entry));
        int64_t length = stc_record_entry_length(entry, &part->corpus->options);
        for (int32_t at = 0; out_positions && at < length; at++)
            out_positions[size->length + at] = at;
        size->length += length;
        size->pairs += length * length;
        *out_start = entry.first;
    }
    return STC_OK;
}

// ---- Any row ----

// An empty sequence is read as one token, since attention needs something to attend to.
static int32_t length_in_batch(int64_t length) {
    return (int32_t)stc_max(length, 1);
}

stc_status stc_row_measure(const stc_mixture *mixture, int64_t index, int32_t *out_lengths,
                           int64_t *out_squares) {
    const stc_part *part = stc_mixture_part_of(mixture, index);
    index -= part->first_row;
    stc_row_size size = {0};
    int64_t start = 0;
    if (index >= part->stream_rows) {
        STC_TRY(measure_documents(part, index - part->stream_rows, &size, &start, NULL));
    } else {
        stc_token_frame frame = mixture->components->frame;
        stc_token_span span = stc_part_stream_row(part, index);
        size.length = frame.before_count + span.end - span.first + frame.after_count;
        size.pairs = size.length * size.length;
    }
    out_lengths[0] = (int32_t)size.length;
    if (mixture->layout.lengths_count > 1)
        STC_TRY(stc_stored_row_lengths(&part->corpus->records, start, out_lengths));
    for (int each = 0; each < mixture->layout.lengths_count; each++)
        out_lengths[each] = length_in_batch(out_lengths[each]);
    *out_squares = stc_max(size.pairs, 1);
    return STC_OK;
}

static stc_status read_in_format(const stc_mixture *mixture, int64_t index, const stc_row *row) {
    const stc_part *part = stc_mixture_part_of(mixture, index);
    const stc_row_layout *layout = &mixture->layout;
    int32_t *positions = row->tensors[layout->tensor_count + layout->lengths_count];
    int32_t lengths[STC_MOST_RECORD_LENGTHS];
    stc_row_size size = {0};
    int64_t start = 0;
    STC_TRY(measure_documents(part, index - part->first_row, &size, &start, positions));
    for (int64_t at = size.length; positions && at < mixture->facts.widths.of[0]; at++)
        positions[at] = 0;
    STC_TRY(stc_stored_row_lengths(&part->corpus->records, start, lengths));
    for (int each = 0; each < layout->lengths_count; each++)
        *row->tensors[layout->tensor_count + each] = length_in_batch(lengths[each]);
    STC_TRY(stc_stored_row_read(&part->corpus->records, start, lengths, row->tensors));
    return stc_computed_read(layout, mixture->computed, index, row->needs_computed, row->tensors);
}

stc_status stc_row_read(const stc_mixture *mixture, stc_cursor *cursor, int64_t epoch,
                        int64_t index, stc_row out_row) {
    if (mixture->options->format)
        return read_in_format(mixture, index, &out_row);
    const stc_part *part = stc_mixture_part_of(mixture, index);
    index -= part->first_row;
    int32_t length = 0;
    token_row row = {out_row.tensors[0], out_row.tensors[1], &length, out_row.tensors[3]};
    if (index >= part->stream_rows)
        STC_TRY(read_documents(part, epoch, index - part->stream_rows, row));
    else if (mixture->options->masked)
        STC_TRY(read_framed(part, cursor, epoch, index, row));
    else
        STC_TRY(read_shifted(part, cursor, index, row));
    for (int64_t at = length; at < mixture->facts.row_length; at++) {
        row.inputs[at] = 0; // any token will do, since no real one attends to it
        row.targets[at] = STC_IGNORE;
        if (row.positions)
            row.positions[at] = 0;
    }
    *out_row.tensors[2] = length_in_batch(length);
    return STC_OK;
}
