#include "model/batch/padding_rows.h"

#include <stagecoach/ops.h>

#include <string.h>

stc_type stc_real_rows_type(const stc_batch_tensor *shape, stc_batch_part part) {
    stc_type type = shape->type;
    if (!part.rows && shape->split_axis != STC_UNSPLIT)
        type.shape[shape->split_axis] -= part.padding_rows;
    return type;
}

// Each index of the axes before the rows has a run of them, and the runs move apart, last first.
void stc_copy_padded_rows(const stc_batch_tensor *tensor, stc_batch_part part,
                          const stc_batch_tensor *shape, bool is_targets, char *to) {
    int64_t real = stc_copy_micro_batch(tensor, part, stc_real_rows_type(shape, part), to);
    int64_t all = stc_type_elements(shape->type), size = stc_dtype_bytes(shape->type.dtype);
    if (real == all)
        return;
    int64_t runs = 1;
    for (int axis = 0; axis < shape->split_axis; axis++)
        runs *= shape->type.shape[axis];
    real /= runs;
    all /= runs;
    const stc_tensor whole = {shape->type, to};
    for (int64_t run = runs - 1; run >= 0; run--) {
        memmove(to + run * all * size, to + run * real * size, (size_t)(real * size));
        for (int64_t at = real; at < all; at++)
            stc_tensor_set(&whole, run * all + at, is_targets ? STC_IGNORE : 0);
    }
}

void stc_write_row_mask(int64_t rows, stc_batch_part part, float *to) {
    for (int64_t row = 0; row < rows; row++)
        to[row] = row < rows - part.padding_rows ? 1 : 0;
}
