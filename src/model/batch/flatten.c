#include "model/batch/flatten.h"

#include <stagecoach/ops.h>

#include <string.h>

static bool is_named(const stc_batch_tensor *tensor, const char *name) {
    return strcmp(tensor->name, name) == 0;
}

// ---- Shapes ----

static stc_status flatten_type(const char *lengths, int64_t tokens, stc_batch_tensor *tensor) {
    if (tensor->split_axis == STC_UNSPLIT)
        return STC_OK;
    if (!is_named(tensor, lengths)) {
        STC_REQUIRE(tensor->split_axis == 0 && tensor->type.axes > 1,
                    "padding_free lays rows end to end, so batch tensor '%s' must be (rows, T, "
                    "...), not %s split along axis %d",
                    tensor->name, stc_type_describe(tensor->type).text, tensor->split_axis);
        tensor->type.shape[1] = tokens;
    }
    tensor->type.shape[0] = 1;
    return STC_OK;
}

stc_status stc_flatten_shapes(stc_batch batch, const char *lengths, int64_t tokens, stc_heap *heap,
                              stc_batch_tensors *out_tensors) {
    const stc_batch_tensor *positions = stc_batch_find(batch, STC_POSITIONS);
    STC_REQUIRE(!positions || (positions->split_axis == 0 && positions->type.axes == 2 &&
                               positions->type.dtype == STC_I32),
                "under padding_free, batch tensor '%s' must be i32[rows, T]", STC_POSITIONS);
    STC_REQUIRE(!stc_batch_find(batch, STC_TOKEN_ORIGINS),
                "padding_free needs the name '%s' for a tensor of its own", STC_TOKEN_ORIGINS);
    out_tensors->count = 0;
    for (int i = 0; i < batch.count; i++) {
        stc_batch_tensor tensor = batch.tensors[i];
        tensor.data = NULL;
        STC_TRY(flatten_type(lengths, tokens, &tensor));
        STC_PUSH(heap, out_tensors, tensor);
    }
    if (!positions)
        STC_PUSH(heap, out_tensors,
                 (stc_batch_tensor){.name = STC_POSITIONS, .type = STC_TYPE(STC_I32, 1, tokens)});
    STC_PUSH(
        heap, out_tensors,
        (stc_batch_tensor){.name = STC_TOKEN_ORIGINS, .type = STC_TYPE(STC_I32, 1, tokens, 2)});
    return stc_heap_status(heap);
}

// ---- Data. Each function gives the count of elements that it wrote. ----

static int64_t write_length(stc_batch_part part, int32_t *to) {
    *to = (int32_t)stc_part_tokens(part);
    return 1;
}

static int64_t write_places(stc_batch_part part, bool with_rows, int32_t *to) {
    int64_t written = 0;
    for (const stc_batch_row *row = part.rows; row < part.rows + part.row_count; row++) {
        for (int32_t place = 0; place < row->length; place++) {
            if (with_rows)
                to[written++] = (int32_t)(row->index - part.first_row);
            to[written++] = place;
        }
    }
    return written;
}

void stc_copy_flattened(stc_batch batch, stc_batch_part part, const char *lengths,
                        const stc_batch_tensor *shape, bool is_targets, char *to) {
    const stc_batch_tensor *tensor = stc_batch_find(batch, shape->name);
    int64_t written = 0, elements = stc_type_elements(shape->type);
    if (!tensor)
        written = write_places(part, is_named(shape, STC_TOKEN_ORIGINS), (int32_t *)to);
    else if (is_named(shape, lengths))
        written = write_length(part, (int32_t *)to);
    else
        written = stc_copy_micro_batch(tensor, part, shape->type, to);
    for (const stc_tensor whole = {shape->type, to}; written < elements; written++)
        stc_tensor_set(&whole, written, is_targets ? STC_IGNORE : 0);
}
