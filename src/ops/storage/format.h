// The traits of each storage format, with its encoder and decoder for the host.
#ifndef STC_OPS_STORAGE_FORMAT_H
#define STC_OPS_STORAGE_FORMAT_H

#include <stagecoach/storage.h>
#include <stagecoach/tensor.h>

typedef struct stc_storage_traits {
    const char *name;
    stc_dtype dtype; // of the stored tensor; STC_U8 if it is quantized
    int64_t block_elements;
    int64_t block_bytes;

    // Both take whole blocks. The first is false if a value does not fit the format.
    bool (*encode)(const float *values, int64_t blocks, void *out_stored);
    void (*decode)(const void *stored, int64_t blocks, float *out_values);
} stc_storage_traits;

// The format must be a known one. STC_STORAGE_DECLARED has the traits of f32.
const stc_storage_traits *stc_storage_traits_of(stc_storage_format format);

static inline bool stc_is_quantized(stc_storage_format format) {
    return stc_storage_traits_of(format)->block_elements > 1;
}

// Of the blocks that hold so many elements.
int64_t stc_storage_bytes(stc_storage_format format, int64_t elements);

// The values begin a block. If they end within one, it is filled with zeros. It fails as
// stc_storage_round does.
STC_MUST_USE stc_status stc_storage_encode(stc_storage_format format, const float *values,
                                           int64_t count, void *out_stored);

// Gives any range of elements, counted from the block that `stored` points to.
void stc_storage_decode(stc_storage_format format, const void *stored, int64_t first, int64_t count,
                        float *out_values);

#endif
