#include "model/batch/batch.h"

#include <stagecoach/ops.h>

#include "base/status.h"

#include <inttypes.h>
#include <string.h>

static bool is_named(const stc_batch_tensor *tensor, const char *name) {
    return tensor->name && strcmp(tensor->name, name) == 0;
}

stc_batch stc_batch_without_marks(stc_batch batch, stc_batch_marks *out_marks) {
    stc_batch_marks marks = {0};
    for (; batch.tensors && batch.count > 0; batch.count--) {
        const stc_batch_tensor *last = &batch.tensors[batch.count - 1];
        if (!marks.filled_rows && is_named(last, STC_FILLED_ROWS))
            marks.filled_rows = last;
        else if (!marks.squared_lengths && is_named(last, STC_SQUARED_LENGTHS))
            marks.squared_lengths = last;
        else
            break;
    }
    if (out_marks)
        *out_marks = marks;
    return batch;
}

static stc_status check_mark(const stc_batch_tensor *mark, stc_type type) {
    STC_REQUIRE(!mark || (stc_type_is_valid(mark->type) && stc_type_equal(mark->type, type)),
                "batch tensor '%s' must be %s, not %s", mark->name, stc_type_describe(type).text,
                stc_type_describe(mark->type).text);
    return STC_OK;
}

stc_status stc_batch_check_marks(stc_batch_marks marks, int64_t rows) {
    STC_TRY(check_mark(marks.filled_rows, STC_TYPE(STC_U8, rows)));
    return check_mark(marks.squared_lengths, STC_TYPE(STC_I64, rows));
}

static stc_status check_tensor(const stc_batch_tensor *tensor, bool needs_data) {
    STC_REQUIRE(!is_named(tensor, STC_FILLED_ROWS) && !is_named(tensor, STC_SQUARED_LENGTHS),
                "it must come once, after the tensors that the model reads");
    STC_REQUIRE(stc_type_is_valid(tensor->type), "it cannot have the type %s",
                stc_type_describe(tensor->type).text);
    STC_REQUIRE(tensor->split_axis >= STC_UNSPLIT && tensor->split_axis < tensor->type.axes,
                "%s has no axis %d to split; give it another, or STC_UNSPLIT",
                stc_type_describe(tensor->type).text, tensor->split_axis);
    STC_REQUIRE(!needs_data || tensor->data || !stc_type_elements(tensor->type), "it has no data");
    return STC_OK;
}

stc_status stc_batch_check(stc_batch batch, bool needs_data, int64_t *out_rows) {
    const stc_batch_tensor *first = NULL;
    for (int i = 0; batch.tensors && i < batch.count; i++) {
        const stc_batch_tensor *tensor = &batch.tensors[i];
        STC_REQUIRE(tensor->name, "tensor %d of the batch has no name", i);
        STC_REQUIRE(!stc_batch_find((stc_batch){batch.tensors, i}, tensor->name),
                    "two tensors of the batch are named '%s'", tensor->name);
        STC_TRY(
            stc_status_wrap(check_tensor(tensor, needs_data), "batch tensor '%s'", tensor->name));
        if (tensor->split_axis == STC_UNSPLIT)
            continue;
        int64_t rows = tensor->type.shape[tensor->split_axis];
        STC_REQUIRE(!first || rows == *out_rows,
                    "batch tensor '%s' has %" PRId64 " rows, but '%s' has %" PRId64, tensor->name,
                    rows, first->name, *out_rows);
        first = first ? first : tensor;
        *out_rows = rows;
    }
    STC_REQUIRE(first, "the batch needs a tensor that is split into rows");
    STC_REQUIRE(*out_rows > 0, "the batch has no rows");
    return STC_OK;
}

const stc_batch_tensor *stc_batch_find(stc_batch batch, const char *name) {
    for (int i = 0; i < batch.count; i++)
        if (strcmp(batch.tensors[i].name, name) == 0)
            return &batch.tensors[i];
    return NULL;
}

stc_type stc_micro_batch_type(const stc_batch_tensor *tensor, int64_t rows) {
    stc_type type = tensor->type;
    if (tensor->split_axis != STC_UNSPLIT)
        type.shape[tensor->split_axis] = rows;
    return type;
}

int64_t stc_part_tokens(stc_batch_part part) {
    int64_t tokens = 0;
    for (int64_t i = 0; i < part.row_count; i++)
        tokens += part.rows[i].length;
    return tokens;
}

stc_element_runs stc_micro_batch_runs(const stc_batch_tensor *tensor, stc_batch_part part,
                                      stc_type type) {
    int64_t elements = stc_type_elements(type), all = stc_type_elements(tensor->type);
    if (!elements || !all)
        return (stc_element_runs){0};
    int axis = tensor->split_axis;
    if (part.rows && axis != STC_UNSPLIT)
        return (stc_element_runs){.count = part.row_count,
                                  .length = elements / type.shape[1],
                                  .stride = all / tensor->type.shape[0],
                                  .rows = part.rows};
    stc_element_runs runs = {.count = 1};
    if (axis != STC_UNSPLIT) {
        for (int a = 0; a < axis; a++)
            runs.count *= type.shape[a];
        runs.first = all / runs.count / tensor->type.shape[axis] * part.first_row;
    }
    // A run for each index of the axes before the rows, or for each row that has been shortened.
    runs.stride = all / runs.count;
    if (axis == 0 && type.axes > 1 && type.shape[1] < tensor->type.shape[1]) {
        runs.count = type.shape[0];
        runs.stride /= tensor->type.shape[0];
    }
    runs.length = elements / runs.count;
    return runs;
}

stc_element_run stc_run_at(const stc_element_runs *runs, int64_t index) {
    if (!runs->rows)
        return (stc_element_run){runs->first + index * runs->stride, runs->length};
    stc_batch_row row = runs->rows[index];
    return (stc_element_run){row.index * runs->stride, row.length * runs->length};
}

int64_t stc_copy_micro_batch(const stc_batch_tensor *tensor, stc_batch_part part, stc_type type,
                             char *to) {
    stc_element_runs runs = stc_micro_batch_runs(tensor, part, type);
    int64_t size = stc_dtype_bytes(type.dtype), copied = 0;
    for (int64_t i = 0; i < runs.count; i++) {
        stc_element_run run = stc_run_at(&runs, i);
        memcpy(to + copied * size, (const char *)tensor->data + run.first * size,
               (size_t)(run.count * size));
        copied += run.count;
    }
    return copied;
}

static int64_t count_targets_in_run(const stc_batch_tensor *tensor, stc_element_run run) {
    const stc_tensor view = {tensor->type, (void *)tensor->data};
    int64_t targets = 0;
    if (tensor->type.dtype == STC_I32) // as nearly all are, and this loop is many times as fast
        for (int64_t at = run.first; at < run.first + run.count; at++)
            targets += ((const int32_t *)tensor->data)[at] != STC_IGNORE;
    else
        for (int64_t at = run.first; at < run.first + run.count; at++)
            targets += stc_tensor_get(&view, at) != STC_IGNORE;
    return targets;
}

int64_t stc_count_targets(const stc_batch_tensor *tensor, stc_batch_part part, stc_type type) {
    stc_element_runs runs = stc_micro_batch_runs(tensor, part, type);
    int64_t targets = 0;
    for (int64_t i = 0; i < runs.count; i++)
        targets += count_targets_in_run(tensor, stc_run_at(&runs, i));
    return targets;
}

int64_t stc_batch_count_targets(const stc_batch_tensor *tensor) {
    return stc_count_targets(tensor, (stc_batch_part){0}, tensor->type);
}
