#include "cli/commands/train/short_batch.h"

#include <stagecoach/ops.h>

#include <stdlib.h>
#include <string.h>

enum { INPUTS, TARGETS, LENGTHS, POSITIONS };

static void copy_rows(stc_batch_tensor *tensor, int64_t rows, int32_t filler, int32_t *copy) {
    const int32_t *original = tensor->data;
    int64_t elements = stc_type_elements(tensor->type);
    int64_t kept = elements / tensor->type.shape[0] * rows;
    for (int64_t at = 0; at < elements; at++)
        copy[at] = at < kept ? original[at] : filler;
    tensor->data = copy;
}

stc_status short_batch_make(short_batch *storage, int64_t rows, stc_batch *batch) {
    stc_batch_tensor *tensors =
        memcpy(storage->tensors, batch->tensors, (size_t)batch->count * sizeof *tensors);
    int64_t targets = stc_type_elements(tensors[TARGETS].type);
    int64_t lengths = stc_type_elements(tensors[LENGTHS].type);
    int64_t positions = batch->count > POSITIONS ? targets : 0;
    short_batch_release(storage);
    storage->numbers = calloc((size_t)(targets + lengths + positions), sizeof *storage->numbers);
    if (!storage->numbers)
        return stc_out_of_memory();
    copy_rows(&tensors[TARGETS], rows, STC_IGNORE, storage->numbers);
    copy_rows(&tensors[LENGTHS], rows, 1, storage->numbers + targets);
    if (positions)
        copy_rows(&tensors[POSITIONS], rows, 0, storage->numbers + targets + lengths);
    batch->tensors = tensors;
    return STC_OK;
}

void short_batch_release(short_batch *storage) {
    free(storage->numbers);
    storage->numbers = NULL;
}
