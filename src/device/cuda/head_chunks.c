#include "device/cuda/head_chunks.h"

#include "base/integer.h"
#include "device/cuda/blas.h"

// Every chunk reads the weight. One that has a weight gradient also reads and writes that in f32,
// and on an H100 takes about 2,048 rows to hide it. No matmul gains from more than MOST_ROWS.
enum { LEAST_ROWS = 512, LEAST_TRAINED_ROWS = 2048, MOST_ROWS = 8192, TILE_ROWS = 256 };
enum { CHUNK_BYTES = 256 << 20, TRAINED_CHUNK_BYTES = 800 << 20 };

// The chunks are nearly equal.
static int64_t even_rows(int64_t rows, int64_t row_bytes, bool trained) {
    if (!rows)
        return 0;
    int64_t most = trained ? stc_max(LEAST_TRAINED_ROWS, TRAINED_CHUNK_BYTES / row_bytes)
                           : stc_max(LEAST_ROWS, CHUNK_BYTES / row_bytes);
    int64_t chunks = stc_divide_up(rows, stc_min(most, MOST_ROWS) / TILE_ROWS * TILE_ROWS);
    return stc_min(rows, stc_round_up(stc_divide_up(rows, chunks), TILE_ROWS));
}

static int64_t choose_rows(const stc_head_call *call, int64_t row_bytes) {
    if (call->logits || call->dlogits)
        return call->rows;
    return call->chunk_rows ? stc_min(call->rows, call->chunk_rows)
                            : even_rows(call->rows, row_bytes, call->dweight);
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

// ---- The sliced head ----

// Whether `count` parts of so many bytes all start where cuBLASLt wants them to.
static bool are_aligned(int count, int64_t bytes) {
    return count == 1 || bytes % STC_BLAS_ALIGNMENT == 0;
}

static int64_t take_if(bool needed, int64_t bytes, int64_t *end) {
    if (!needed)
        return -1;
    int64_t offset = *end;
    *end = after(offset, bytes);
    return offset;
}

static stc_tree_layout take_tree(const stc_tensor *gradient, int leaves, bool in_place,
                                 int64_t bytes, int64_t *end) {
    stc_tree_layout tree = {in_place, *end, after(0, bytes)};
    if (gradient)
        *end = after(*end, stc_size_multiply(stc_tree_levels(leaves) - in_place, tree.stride));
    return tree;
}

stc_sliced_head_chunks stc_sliced_head_chunks_of(const stc_sliced_head_call *call) {
    const int64_t size = stc_dtype_bytes(call->dtype), wide = sizeof(float);
    int64_t columns = call->slice_columns, weights = columns * call->width;
    int64_t inputs = call->slice_tokens * call->width;
    int slices = call->slices, token_slices = call->token_slices;
    stc_sliced_head_chunks chunks = {.rows = even_rows(call->slice_tokens, columns * size, true)};
    int64_t chunk = chunks.rows * call->width;
    int64_t end = after(0, stc_size_multiply(chunks.rows, columns * size));

    bool widens = call->weight->type.dtype != call->dtype;
    chunks.weight = take_if(widens || !are_aligned(slices, weights * size), weights * size, &end);
    chunks.bias = take_if(call->bias && !are_aligned(slices, columns * size), columns * size, &end);
    chunks.x = take_if(!are_aligned(token_slices, inputs * size), chunk * size, &end);
    chunks.dx_rows =
        take_if(call->dx && !are_aligned(token_slices, inputs * wide), chunk * wide, &end);
    chunks.dx = take_tree(call->dx, slices, true, call->tokens * call->width * wide, &end);
    chunks.dweight =
        take_tree(call->dweight, token_slices,
                  token_slices == 1 && are_aligned(slices, weights * wide), weights * wide, &end);
    chunks.dbias = take_tree(call->dbias, token_slices, token_slices == 1, columns * wide, &end);
    chunks.rest = end;
    return chunks;
}
