#include "cli/commands/train/short_batch.h"

#include "cli/inputs/shapes.h"

#include <stdlib.h>
#include <string.h>

// Any token will do in a row that does not count, so the ids need no copy.
static bool is_copied(const stc_batch_tensor *tensor) {
    return strcmp(tensor->name, STC_INPUT_IDS) != 0;
}

int64_t short_batch_bytes(stc_batch batch) {
    int64_t bytes = 0;
    for (int index = 0; index < batch.count; index++)
        bytes += is_copied(&batch.tensors[index]) ? stc_type_bytes(batch.tensors[index].type) : 0;
    return bytes;
}

// The lengths and the positions follow the format's own tensors.
static double filler_of(const stc_record_format *format, int index, const char *name) {
    if (index < STC_MOST_RECORD_TENSORS && format->tensors[index].name)
        return format->tensors[index].padding;
    return shapes_are_lengths(format, name);
}

// Gives the end of the copy.
static char *copy_rows(stc_batch_tensor *tensor, int64_t rows, double filler, char *place) {
    const stc_tensor copy = {tensor->type, place};
    int64_t bytes = stc_type_bytes(copy.type), elements = stc_type_elements(copy.type);
    tensor->data = memcpy(place, tensor->data, (size_t)bytes);
    for (int64_t at = elements / copy.type.shape[0] * rows; at < elements; at++)
        stc_tensor_set(&copy, at, filler);
    return place + bytes;
}

stc_status short_batch_make(short_batch *storage, const stc_record_format *format, int64_t rows,
                            stc_batch *batch) {
    stc_batch_tensor *tensors =
        memcpy(storage->tensors, batch->tensors, (size_t)batch->count * sizeof *tensors);
    short_batch_release(storage);
    char *place = storage->numbers = malloc((size_t)short_batch_bytes(*batch) + 1);
    if (!place)
        return stc_out_of_memory();
    for (int index = 0; index < batch->count; index++)
        if (is_copied(&tensors[index]))
            place = copy_rows(&tensors[index], rows, filler_of(format, index, tensors[index].name),
                              place);
    batch->tensors = tensors;
    return STC_OK;
}

void short_batch_release(short_batch *storage) {
    free(storage->numbers);
    storage->numbers = NULL;
}
