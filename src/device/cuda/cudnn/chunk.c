#include "device/cuda/cudnn/chunk.h"

#include "base/integer.h"
#include "ops/ops.h"

// A chunk is the largest that needs no more than this. If none is so small, it is the smallest,
// which may need four times as much. A test makes this small.
#ifndef USUAL_WORKSPACE_BYTES
#define USUAL_WORKSPACE_BYTES (1 << 30)
#endif
static const int64_t most_workspace_bytes = (int64_t)4 * USUAL_WORKSPACE_BYTES;

// To repeat its bits, the gradient keeps every score's gradient in 16 bits. It also sums the
// gradients of up to three operands in f32, for every head. All of that is in whole tiles.
int64_t stc_cudnn_workspace_bytes(const stc_cudnn_shape *shape) {
    enum { TILE = 128, HEAD_TILE = 64, SMALL_THINGS = 1 << 20 };
    int64_t queries = stc_round_up(shape->queries, TILE);
    int64_t sources = stc_round_up(shape->sources, TILE);
    int64_t head_bytes =
        stc_size_add(stc_size_multiply(2 * queries, sources),
                     4 * (queries + 2 * sources) * (stc_round_up(shape->head_size, HEAD_TILE) + 1));
    int64_t bytes = stc_size_multiply(shape->rows * shape->heads, head_bytes);
    return SMALL_THINGS + (shape->gradient ? bytes : 0);
}

static int64_t mask_bytes(const stc_cudnn_shape *shape) {
    return shape->drops ? stc_size_multiply(shape->rows * shape->heads * shape->queries,
                                            2 * stc_cudnn_mask_stride(shape))
                        : 0;
}

static int64_t chunk_bytes(const stc_cudnn_shape *shape) {
    return stc_size_add(stc_cudnn_workspace_bytes(shape), mask_bytes(shape));
}

static stc_cudnn_shape whole_shape(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_attention_options *options = call->attributes;
    stc_attention_shape whole = stc_attention_shape_of(call);
    bool drops = stc_call_has(call, STC_ATTENTION_RANDOM_KEYS);
    return (stc_cudnn_shape){
        .rows = whole.rows,
        .queries = whole.queries,
        .sources = whole.sources,
        .heads = options->heads,
        .key_heads = options->key_heads,
        .head_size = whole.head_size,
        .query_stride = whole.query.stride,
        .key_stride = whole.key.stride,
        .output_stride = options->heads * whole.head_size,
        .scale = (float)options->scale,
        .gain = drops ? (float)(1 / (1 - options->dropout)) : 1,
        .bf16 = call->inputs[STC_ATTENTION_QUERY].type.dtype == STC_BF16,
        .causal = options->causal,
        .drops = drops,
        .has_lengths = stc_call_has(call, STC_ATTENTION_LENGTHS),
        .gradient = launch->op == &stc_op_attention_gradient,
    };
}

static const char *obstacle_of(const stc_call *call, const stc_cudnn_shape *whole) {
    if (stc_dtype_bytes(call->inputs[STC_ATTENTION_QUERY].type.dtype) != 2)
        return "cuDNN takes only bf16 and fp16";
    if (stc_call_has(call, STC_ATTENTION_PAST) || stc_call_has(call, STC_ATTENTION_SLOTS))
        return "cuDNN is not given a key/value cache";
    if (!stc_attention_is_plain(call))
        return "cuDNN is not given documents, a window, a soft cap or a bias";
    if (whole->head_size % 8)
        return "cuDNN needs a head size that is a multiple of 8";
    if (whole->rows < 1 || whole->queries < 2)
        return "cuDNN needs rows of two tokens or more";
    if (whole->causal && whole->queries != whole->sources)
        return "cuDNN is given a causal mask only with as many keys as queries";
    return NULL;
}

// Goes through the chunks from the largest down.
static stc_cudnn_shape choose_shape(const stc_cudnn_shape *whole) {
    stc_cudnn_shape chosen = *whole, chunk = *whole;
    while (chunk_bytes(&chosen) > USUAL_WORKSPACE_BYTES && chunk.rows * chunk.key_heads > 1) {
        --*(chunk.rows > 1 ? &chunk.rows : &chunk.key_heads);
        chunk.heads = chunk.key_heads * (whole->heads / whole->key_heads);
        if (whole->rows % chunk.rows == 0 && whole->key_heads % chunk.key_heads == 0)
            chosen = chunk;
    }
    return chosen;
}

static int64_t set_aside(stc_cudnn_chunk *chunk, int64_t bytes) {
    int64_t offset = chunk->workspace_bytes;
    chunk->workspace_bytes += stc_round_up(bytes, STC_CUDNN_WORKSPACE_ALIGNMENT);
    return offset;
}

stc_cudnn_chunk stc_cudnn_chunk_of(const stc_launch *launch) {
    stc_cudnn_shape whole = whole_shape(launch);
    stc_cudnn_chunk chunk = {.obstacle = obstacle_of(&launch->call, &whole)};
    if (chunk.obstacle)
        return chunk;
    chunk.shape = choose_shape(&whole);
    if (chunk_bytes(&chunk.shape) > most_workspace_bytes)
        return (stc_cudnn_chunk){.obstacle =
                                     "for rows this long, cuDNN would need over 4 GiB of workspace",
                                 .too_long = true};

    set_aside(&chunk, stc_cudnn_workspace_bytes(&chunk.shape));
    bool is_whole = chunk.shape.rows == whole.rows && chunk.shape.heads == whole.heads;
    if (!is_whole && stc_cudnn_log_sum_exp_bytes(&chunk.shape) % STC_CUDNN_ALIGNMENT)
        chunk.log_sum_exp = set_aside(&chunk, stc_cudnn_log_sum_exp_bytes(&chunk.shape));
    chunk.mask = set_aside(&chunk, mask_bytes(&chunk.shape));
    if (whole.has_lengths) {
        int64_t key_bytes = stc_type_bytes(launch->call.inputs[STC_ATTENTION_KEY].type);
        chunk.query_lengths = set_aside(&chunk, 4 * chunk.shape.rows);
        chunk.source_lengths = set_aside(&chunk, 4 * chunk.shape.rows);
        chunk.key = set_aside(&chunk, key_bytes);
        chunk.value = set_aside(&chunk, key_bytes);
    }
    chunk.workspace_bytes += STC_CUDNN_WORKSPACE_ALIGNMENT; // to align its start
    return chunk;
}

const char *stc_cudnn_known_obstacle(const stc_cudnn_shape *shape, int capability) {
    enum { HOPPER = 90, BLACKWELL = 100 };
    if (shape->head_size > (capability == HOPPER ? 256 : 128))
        return "cuDNN takes heads of up to 128, or 256 on Hopper";
    if (shape->drops && shape->gradient && capability >= BLACKWELL)
        return "on Blackwell, cuDNN's gradient does not repeat its bits under dropout";
    return NULL;
}
