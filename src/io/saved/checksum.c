#include "io/saved/checksum.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { PIECE_BYTES = 1 << 18 };

// The state needs more alignment than the allocator gives.
struct stc_checksummer {
    char storage[sizeof(XXH3_state_t) + _Alignof(XXH3_state_t)];
};

static XXH3_state_t *state_of(stc_checksummer *summer) {
    return (XXH3_state_t *)(summer->storage + -(uintptr_t)summer->storage % _Alignof(XXH3_state_t));
}

stc_checksummer *stc_checksummer_create(void) {
    stc_checksummer *summer = stc_allocate(1, sizeof *summer);
    if (summer)
        XXH3_64bits_reset(state_of(summer));
    return summer;
}

void stc_checksummer_add(stc_checksummer *summer, const void *data, int64_t bytes) {
    XXH3_64bits_update(state_of(summer), data, (size_t)bytes);
}

uint64_t stc_checksummer_result(stc_checksummer *summer) {
    return XXH3_64bits_digest(state_of(summer));
}

uint64_t stc_checksum(const void *data, int64_t bytes) {
    return XXH3_64bits(data, (size_t)bytes);
}

uint64_t stc_checksum_weights(stc_dtype dtype, int64_t first, int64_t count, const void *data) {
    int64_t size = stc_dtype_bytes(dtype);
    uint64_t sum = 0;
    for (int64_t done = 0; done < count; done += STC_CHECKSUM_BLOCK)
        sum += XXH3_64bits_withSeed((const char *)data + done * size,
                                    (size_t)(stc_min(STC_CHECKSUM_BLOCK, count - done) * size),
                                    (uint64_t)(first + done) / STC_CHECKSUM_BLOCK);
    return sum;
}

static stc_status add_file(stc_checksummer *summer, const stc_reader *file, int64_t start,
                           char *piece) {
    for (int64_t done = start; done < file->size; done += PIECE_BYTES) {
        int64_t bytes = stc_min(PIECE_BYTES, file->size - done);
        STC_TRY(stc_reader_read(file, done, bytes, piece));
        stc_checksummer_add(summer, piece, bytes);
    }
    return STC_OK;
}

stc_status stc_checksum_file(const stc_reader *file, int64_t start, uint64_t *out_checksum) {
    stc_checksummer *summer = stc_checksummer_create();
    char *piece = stc_allocate(stc_min(PIECE_BYTES, file->size), 1);
    stc_status status =
        summer && piece ? add_file(summer, file, start, piece) : stc_out_of_memory();
    *out_checksum = status ? 0 : stc_checksummer_result(summer);
    stc_free(piece);
    stc_free(summer);
    return status;
}
