#include "train/state/rank_file.h"

#include "base/integer.h"
#include "base/memory.h"

#include <math.h>
#include <string.h>

// A window is small whatever the file, since no plan counts it. Each write starts on a page.
enum { WINDOW_BYTES = 2 << 20 };

stc_status stc_rank_file_lay_out(stc_rank_file *file, stc_heap *heap) {
    STC_TRY(stc_make_safetensors_header(file->entries, heap, &file->header));
    file->bytes = file->header.bytes;
    for (int index = 0; index < file->origins.count; index++)
        file->bytes += file->origins.items[index].slice.bytes;
    return STC_OK;
}

bool stc_rank_file_open_window(stc_rank_file *file, bool whole) {
    file->window_bytes = whole ? file->bytes : stc_min(file->bytes, WINDOW_BYTES);
    file->window = stc_allocate_pages(file->window_bytes);
    return file->window;
}

// What the window holds of the `bytes` that start at `at` in the file.
typedef struct window_view {
    char *data;
    int64_t skipped;
    int64_t bytes;
} window_view;

static window_view view_window(const stc_rank_file *file, int64_t at, int64_t bytes) {
    int64_t first = stc_max(at, file->written);
    int64_t end = stc_min(at + bytes, file->fetched);
    return end > first
               ? (window_view){file->window + (first - file->written), first - at, end - first}
               : (window_view){0};
}

stc_status stc_rank_file_fetch(stc_rank_file *file, stc_executor *executor) {
    if (!file->window)
        return STC_OK;
    stc_device *device = executor->device;
    file->fetched = stc_min(file->written + file->window_bytes, file->bytes);
    window_view view = view_window(file, 0, file->header.bytes);
    if (view.bytes)
        memcpy(view.data, file->header.data + view.skipped, (size_t)view.bytes);
    int64_t at = file->header.bytes;
    for (int index = 0; index < file->origins.count; index++) {
        const stc_buffer_slice *slice = &file->origins.items[index].slice;
        view = view_window(file, at, slice->bytes);
        at += slice->bytes;
        if (view.bytes)
            device->backend->copy(device, view.data,
                                  stc_executor_address(executor, slice) + view.skipped, view.bytes);
        atomic_fetch_add(&executor->progress, 1);
    }
    return device->backend->synchronize(device);
}

static bool is_finite(stc_dtype dtype, window_view view) {
    enum { F32_EXPONENT = 0x7f800000 };
    stc_tensor values = {STC_TYPE(dtype, view.bytes / stc_dtype_bytes(dtype)), view.data};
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
        if (origin->trained && !is_finite(file->entries.items[index].type.dtype,
                                          view_window(file, at, origin->slice.bytes)))
            return stc_fail(STC_NOT_FINITE,
                            "%s holds values that are not finite; a lower learning rate may help",
                            origin->trained);
        at += origin->slice.bytes;
    }
    return STC_OK;
}

stc_status stc_rank_file_write(stc_rank_file *file, const char *path) {
    STC_TRY(check_weights(file));
    if (!file->writer) {
        file->checksummer = stc_checksummer_create();
        STC_TRY(file->checksummer ? stc_writer_create(path, &file->writer) : stc_out_of_memory());
    }
    stc_checksummer_add(file->checksummer, file->window, file->fetched - file->written);
    stc_writer_write_pages(file->writer, file->window, (size_t)(file->fetched - file->written));
    file->written = file->fetched;
    if (file->written < file->bytes && stc_writer_check(file->writer, STC_OK))
        return STC_OK;
    file->checksum = stc_checksummer_result(file->checksummer);
    stc_status status = stc_writer_finish(file->writer);
    file->writer = NULL;
    stc_rank_file_close(file);
    return status;
}

void stc_rank_file_close(stc_rank_file *file) {
    stc_writer_discard(file->writer);
    stc_free(file->checksummer);
    stc_free_pages(file->window, file->window_bytes);
    file->writer = NULL;
    file->checksummer = NULL;
    file->window = NULL;
}
