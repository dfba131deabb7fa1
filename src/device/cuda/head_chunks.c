#include "device/cuda/head_chunks.h"

#include "base/integer.h"
#include "device/cuda/blas.h"

// Every chunk reads the weight. One that has a weight gradient also reads and writes that in f32,
// and on an H100 takes about 2,048 rows to hide it. No matmul gains from more than MOST_ROWS.
enum { LEAST_ROWS = 512, LEAST_TRAINED_ROWS = 2048, MOST_ROWS = 8192, TILE_ROWS = 256 };
enum { CHUNK_BYTES = 256 << 20, TRAINED_CHUNK_BYTES = 800 << 20 };

// The chunks are nearly equal.
static int64_t choose_rows(const stc_head_call *call, int64_t row_bytes) {
    if (call->logits || call->dlogits || !call->rows)
        return call->rows;
    if (call->chunk_rows)
        return stc_min(call->rows, call->chunk_rows);
    int64_t most = call->dweight ? stc_max(LEAST_TRAINED_ROWS, TRAINED_CHUNK_BYTES / row_bytes)
                                 : stc_max(LEAST_ROWS, CHUNK_BYTES / row_bytes);
    int64_t chunks = stc_divide_up(call->rows, stc_min(most, MOST_ROWS) / TILE_ROWS * TILE_ROWS);
    return stc_min(call->rows, stc_round_up(stc_divide_up(call->rows, chunks), TILE_ROWS));
}

// On an H100, a row's matmuls with fewer classes take hardly longer than gathering it would.
enum { LEAST_GATHERED_CLASSES = 1024 };

static int64_t choose_tile_rows(const stc_head_call *call) {
    int64_t rows = call->chunk_rows ? 8 : call->columns < LEAST_GATHERED_CLASSES ? 0 : TILE_ROWS;
    return rows <= call->rows && call->rows <= INT32_MAX ? rows : 0;
}

static int64_t after(int64_t offset, int64_t bytes) {
    return stc_size_add(offset, stc_round_up(bytes, STC_BLAS_WORKSPACE_ALIGNMENT));
}

// Of an f32 copy, if it needs one.
static int64_t wide_bytes(const stc_tensor *tensor) {
    return tensor && tensor->type.dtype != STC_F32 ? 2 * stc_type_bytes(tensor->type) : 0;
}

stc_head_chunks stc_head_chunks_of(const stc_head_call *call) {
    int64_t row_bytes = call->columns * stc_dtype_bytes(call->dtype);
    stc_head_chunks chunks = {.rows = choose_rows(call, row_bytes),
                              .tile_rows = choose_tile_rows(call)};
    bool kept = call->logits || call->dlogits;
    bool widens = call->weight && call->weight->type.dtype != call->dtype;
    int64_t x_bytes = chunks.rows * call->width * stc_dtype_bytes(call->dtype);
    chunks.order = after(chunks.logits, kept ? 0 : stc_size_multiply(chunks.rows, row_bytes));
    chunks.gathered =
        after(chunks.order, chunks.tile_rows ? call->rows * (int64_t)sizeof(int32_t) : 0);
    chunks.weight = after(chunks.gathered, chunks.tile_rows ? x_bytes : 0);
    chunks.dweight = after(chunks.weight, widens ? wide_bytes(call->weight) : 0);
    chunks.dbias = after(chunks.dweight, wide_bytes(call->dweight));
    chunks.rest = after(chunks.dbias, wide_bytes(call->dbias));
    return chunks;
}
