#include "cli/inputs/shapes.h"

#include "cli/inputs/data.h"

#include <limits.h>
#include <string.h>

stc_record_format shapes_format(const engine *e) {
    const stc_language_model *model = &e->language_model;
    stc_record_format format = stc_record_format_adapt(engine_format(e), model);
    if (!engine_format(e) && e->has_positions)
        format.documents = INT_MAX;
    return format;
}

bool shapes_are_lengths(const stc_record_format *format, const char *name) {
    for (int index = 0; index < STC_MOST_RECORD_TENSORS; index++)
        if (format->tensors[index].lengths && strcmp(format->tensors[index].lengths, name) == 0)
            return true;
    return false;
}

const char *shapes_row_lengths(const engine *e) {
    stc_record_format format = shapes_format(e);
    const stc_record_tensor *first = format.tensors;
    while (!first->lengths)
        first++;
    return first->lengths;
}

// ---- Widths ----

static int count_lengths(const stc_record_format *format) {
    batch_shapes storage;
    stc_batch batch = stc_record_format_example(format, 1, (stc_row_widths){0}, storage.items);
    int count = 0;
    for (int index = 0; index < batch.count; index++)
        count += shapes_are_lengths(format, batch.tensors[index].name);
    return count;
}

// The documents of a packed row share its limit, and those of a task's format do not.
static int count_limited_documents(const engine *e, const stc_record_format *format) {
    return engine_format(e) && format->documents > 1 ? format->documents : 1;
}

int shapes_sequences(const engine *e) {
    stc_record_format format = shapes_format(e);
    return count_limited_documents(e, &format) + count_lengths(&format) - 1;
}

stc_row_widths shapes_widths(const engine *e, const settings *s) {
    stc_record_format format = shapes_format(e);
    stc_dataset_options limits = data_options(e, s);
    stc_row_widths widths = {{limits.row_length * count_limited_documents(e, &format)}};
    for (int index = 1; index < count_lengths(&format); index++)
        widths.of[index] = limits.other_row_length ? limits.other_row_length : limits.row_length;
    for (int index = 0; limits.format && index < STC_COUNT(widths.of); index++)
        if (e->widths.of[index] && e->widths.of[index] < widths.of[index])
            widths.of[index] = e->widths.of[index];
    return widths;
}

int64_t shapes_sum(stc_row_widths widths) {
    int64_t tokens = 0;
    for (int index = 0; index < STC_COUNT(widths.of); index++)
        tokens += widths.of[index];
    return tokens;
}

// ---- Batches ----

stc_batch shapes_example(const engine *e, const settings *s, int64_t rows, batch_shapes *storage) {
    stc_record_format format = shapes_format(e);
    return stc_record_format_example(&format, rows, shapes_widths(e, s), storage->items);
}

int64_t shapes_count_inputs(const engine *e, stc_batch batch, int64_t rows) {
    stc_record_format format = shapes_format(e);
    int64_t tokens = 0;
    for (const stc_batch_tensor *each = batch.tensors; each < batch.tensors + batch.count; each++) {
        if (!shapes_are_lengths(&format, each->name))
            continue;
        for (int64_t row = 0; row < rows; row++)
            tokens += ((const int32_t *)each->data)[row];
    }
    return tokens;
}
