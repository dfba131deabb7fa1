#include "train/state/rank_file.h"

#include "base/integer.h"
#include "base/memory.h"

#include <math.h>
#include <string.h>

// A window is a small share of the file, in whole megabytes, so that each write starts on a page.
enum { WINDOWS_IN_A_FILE = 32, LEAST_WINDOW_BYTES = 1 << 20, MOST_WINDOW_BYTES = 64 << 20 };

stc_status stc_rank_file_lay_out(stc_rank_file *file, stc_heap *heap) {
    STC_TRY(stc_make_safetensors_header(file->headings, heap, &file->header));
    file->bytes = file->header.bytes;
    for (int index = 0; index < file->origins.count; index++)
        file->bytes += file->origins.items[index].place.bytes;
    return STC_OK;
}

bool stc_rank_file_open_window(stc_rank_file *file, bool whole) {
    int64_t share = stc_round_up(file->bytes / WINDOWS_IN_A_FILE + 1, LEAST_WINDOW_BYTES);
    file->window_bytes =
        whole ? file->bytes : stc_min(file->bytes, stc_min(share, MOST_WINDOW_BYTES));
    file->window = stc_allocate_pages(file->window_bytes);
    return file->window;
}

// What the window holds of the `bytes` that start at `at` in the file.
typedef struct glimpse {
    char *data;
    int64_t skipped;
    int64_t bytes;
} glimpse;

static glimpse look(const stc_rank_file *file, int64_t at, int64_t bytes) {
    int64_t first = stc_max(at, file->written);
    int64_t end = stc_min(at + bytes, file->fetched);
    return end > first ? (glimpse){file->window + (first - file->written), first - at, end - first}
                       : (glimpse){0};
}

stc_status stc_rank_file_fetch(stc_rank_file *file, stc_executor *executor) {
    if (!file->window)
        return STC_OK;
    stc_device *device = executor->device;
    file->fetched = stc_min(file->written + file->window_bytes, file->bytes);
    glimpse seen = look(file, 0, file->header.bytes);
    if (seen.bytes)
        memcpy(seen.data, file->header.data + seen.skipped, (size_t)seen.bytes);
    int64_t at = file->header.bytes;
    for (int index = 0; index < file->origins.count; index++) {
        const stc_buffer_slice *place = &file->origins.items[index].place;
        seen = look(file, at, place->bytes);
        at += place->bytes;
        if (seen.bytes)
            device->backend->copy(device, seen.data,
                                  stc_executor_address(executor, place) + seen.skipped, seen.bytes);
        atomic_fetch_add(&executor->progress, 1);
    }
    return device->backend->synchronize(device);
}

static bool is_finite(stc_dtype dtype, glimpse seen) {
    enum { F32_EXPONENT = 0x7f800000 };
    stc_tensor values = {STC_TYPE(dtype, seen.bytes / stc_dtype_bytes(dtype)), seen.data};
    int64_t count = values.type.shape[0];
    const uint32_t *bits = values.data;
    uint32_t found = 0;
    for (int64_t at = 0; dtype == STC_F32 && at < count; at++) // in a form that vectorizes
        found |= (bits[at] & F32_EXPONENT) == F32_EXPONENT;
    for (int64_t at = 0; dtype != STC_F32 && at < count; at++)
        found |= isfinite(stc_tensor_get(&values, at)) ? 0U : 1U;
    return !found;
}

// No run can go on from such weights, and saving them would push out a step from which one can.
static stc_status check_weights(const stc_rank_file *file) {
    int64_t at = file->header.bytes;
    for (int index = 0; index < file->origins.count; index++) {
        const stc_tensor_origin *origin = &file->origins.items[index];
        if (origin->trained &&
            !is_finite(file->headings.items[index].type.dtype, look(file, at, origin->place.bytes)))
            return stc_fail(STC_NOT_FINITE,
                            "%s holds values that are not finite; a lower learning rate may help",
                            origin->trained);
        at += origin->place.bytes;
    }
    return STC_OK;
}

stc_status stc_rank_file_write(stc_rank_file *file, const char *path) {
    STC_TRY(check_weights(file));
    if (!file->writer) {
        file->summer = stc_checksummer_create();
        STC_TRY(file->summer ? stc_writer_create(path, &file->writer) : stc_out_of_memory());
    }
    stc_checksummer_add(file->summer, file->window, file->fetched - file->written);
    stc_writer_write_pages(file->writer, file->window, (size_t)(file->fetched - file->written));
    file->written = file->fetched;
    if (file->written < file->bytes && stc_writer_check(file->writer, STC_OK))
        return STC_OK;
    file->checksum = stc_checksummer_result(file->summer);
    stc_status status = stc_writer_finish(file->writer);
    file->writer = NULL;
    stc_rank_file_close(file);
    return status;
}

void stc_rank_file_close(stc_rank_file *file) {
    stc_writer_discard(file->writer);
    stc_free(file->summer);
    stc_free_pages(file->window, file->window_bytes);
    file->writer = NULL;
    file->summer = NULL;
    file->window = NULL;
}
