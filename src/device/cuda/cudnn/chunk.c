#include "device/cuda/cudnn/chunk.h"

#include "base/integer.h"
#include "device/cuda/kernels/attention/attention.h"
#include "ops/ops.h"

#include <string.h>

// A chunk is the largest that needs no more than this. If none is so small, it is the smallest,
// which may need four times as much. A test makes this small.
#ifndef USUAL_WORKSPACE_BYTES
#define USUAL_WORKSPACE_BYTES (1 << 30)
#endif
static const int64_t most_workspace_bytes = (int64_t)4 * USUAL_WORKSPACE_BYTES;

enum { TILE = 128 };

// cuDNN is launched for `most` sequences of `longest` tokens, however many are empty. That may be
// so many times the row. The figure is a guess, which no GPU has timed.
enum { MOST_RAGGED_EXCESS = 32 };

// To repeat its bits, the gradient keeps every score's gradient in 16 bits. It also sums the
// gradients of up to three operands in f32, for every head. All of that is in whole tiles.
int64_t stc_cudnn_workspace_bytes(const stc_cudnn_shape *shape) {
    enum { HEAD_TILE = 64, SMALL_THINGS = 1 << 20, FOR_EACH_SEQUENCE = 2048 };
    int64_t queries = stc_round_up(shape->queries, TILE);
    int64_t sources = stc_round_up(shape->sources, TILE);
    int64_t head_bytes =
        stc_size_add(stc_size_multiply(2 * queries, sources),
                     4 * (queries + 2 * sources) * (stc_round_up(shape->head_size, HEAD_TILE) + 1));
    int64_t bytes = stc_size_multiply(shape->rows * shape->heads, head_bytes);
    return stc_size_add(SMALL_THINGS + (shape->ragged ? shape->rows * FOR_EACH_SEQUENCE : 0),
                        shape->gradient ? bytes : 0);
}

// The first of 1, 2, 3, 4, 6, 8, 12 and so on that is no smaller.
static int64_t round_up_coarsely(int64_t count) {
    int64_t power = 1;
    while (power < count)
        power *= 2;
    return power / 4 * 3 >= count ? power / 4 * 3 : power;
}

// Under a causal mask, no token of a row's only document sees the padding.
static bool is_ragged(const stc_call *call) {
    const stc_attention_attributes *attributes = call->attributes;
    return stc_call_has(call, STC_ATTENTION_POSITIONS) &&
           !(attributes->most == 1 && attributes->options.causal);
}

// The bounds on documents are rounded up, so that rows of many lengths share a few plans.
static stc_cudnn_shape whole_shape(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_attention_attributes *attributes = call->attributes;
    const stc_attention_options *options = &attributes->options;
    stc_attention_shape whole = stc_attention_shape_of(call);
    bool documents = stc_call_has(call, STC_ATTENTION_POSITIONS);
    stc_cudnn_shape shape = {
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
        .dkey_stride = whole.key.stride,
        .bf16 = call->inputs[STC_ATTENTION_QUERY].type.dtype == STC_BF16,
        .causal = options->causal,
        .has_lengths = stc_call_has(call, STC_ATTENTION_LENGTHS) && !documents,
        .ragged = is_ragged(call),
        .gradient = launch->op == &stc_op_attention_gradient,
    };
    int64_t longest = stc_max(whole.queries, whole.sources);
    if (shape.ragged) {
        longest = stc_min(attributes->longest, longest);
        shape.rows = round_up_coarsely(stc_min(attributes->most, whole.queries));
        shape.queries = shape.sources = TILE * round_up_coarsely(stc_divide_up(longest, TILE));
        shape.has_lengths = true;
    } else if (shape.has_lengths || documents) {
        shape.key_stride = options->key_heads * whole.head_size; // of the copies
    }
    shape.window = options->window < longest ? options->window : 0; // or it hides nothing
    return shape;
}

// ---- What cuDNN is given. Whatever is not listed here keeps an attention from it. ----

static bool has_only_listed_operands(const stc_call *call) {
    static const int listed[] = {STC_ATTENTION_QUERY,       STC_ATTENTION_KEY,
                                 STC_ATTENTION_VALUE,       STC_ATTENTION_LENGTHS,
                                 STC_ATTENTION_POSITIONS,   STC_ATTENTION_OUTPUT,
                                 STC_ATTENTION_LOG_SUM_EXP, STC_ATTENTION_DOUTPUT};
    int others = 0;
    for (int input = 0; input < call->input_count; input++)
        others += stc_call_has(call, input);
    for (int i = 0; i < STC_COUNT(listed); i++)
        others -= stc_call_has(call, listed[i]);
    return others == 0;
}

// Every other byte must be zero. That includes the padding, where a new field might go.
static bool has_only_listed_attributes(const stc_attention_attributes *attributes) {
#define FIELD(name)                                                                                \
    { offsetof(stc_attention_attributes, name), sizeof attributes->name }
    static const struct {
        size_t offset, bytes;
    } listed[] = {FIELD(options.heads),  FIELD(options.key_heads),
                  FIELD(options.causal), FIELD(options.scale),
                  FIELD(options.window), FIELD(most),
                  FIELD(longest),        FIELD(usual)};
#undef FIELD
    unsigned char others[sizeof *attributes], zeros[sizeof *attributes] = {0};
    memcpy(others, attributes, sizeof others);
    for (int i = 0; i < STC_COUNT(listed); i++)
        memset(others + listed[i].offset, 0, listed[i].bytes);
    return memcmp(others, zeros, sizeof others) == 0;
}

static const char *name_unlisted(const stc_call *call) {
    const stc_attention_options *options = call->attributes;
    if (stc_call_has(call, STC_ATTENTION_PAST) || stc_call_has(call, STC_ATTENTION_SLOTS))
        return "cuDNN is not given a key/value cache";
    if (stc_call_has(call, STC_ATTENTION_SCORE_BIAS) ||
        stc_call_has(call, STC_ATTENTION_DISTANCE_BIAS))
        return "cuDNN is not given a bias";
    if (((const stc_attention_attributes *)call->attributes)->exact)
        return "cuDNN is not used under exact, since its bits may depend on the count of heads";
    if (options->dropout != 0)
        return "cuDNN is not given dropout";
    return options->soft_cap != 0
               ? "cuDNN is not given a soft cap"
               : "cuDNN is not given one of this attention's options or operands";
}

static const char *obstacle_of(const stc_call *call, const stc_cudnn_shape *whole) {
    const stc_attention_attributes *attributes = call->attributes;
    stc_attention_shape own = stc_attention_shape_of(call);
    if (stc_dtype_bytes(call->inputs[STC_ATTENTION_QUERY].type.dtype) != 2)
        return "cuDNN takes only bf16 and fp16";
    if (!has_only_listed_operands(call) || !has_only_listed_attributes(attributes))
        return name_unlisted(call);
    if (own.head_size % 8)
        return "cuDNN needs a head size that is a multiple of 8";
    if (own.rows < 1 || own.queries < 2)
        return "cuDNN needs rows of two tokens or more";
    if ((whole->causal || whole->window) && own.queries != own.sources)
        return "cuDNN is given a causal mask or a window only with as many keys as queries";
    if (whole->ragged && (!attributes->most || !attributes->longest))
        return "cuDNN needs bounds on the documents' count and length";
    if (whole->window && whole->has_lengths && !whole->ragged) // a query could see no key
        return "cuDNN is given a window over rows with lengths only if they are documents";
    if (whole->ragged && whole->gradient) // to repeat its bits, many times that of dense rows
        return "cuDNN runs only the forward of documents, as its gradient of them has no known "
               "bound on its workspace";
    if (whole->ragged &&
        whole->rows * whole->queries / MOST_RAGGED_EXCESS > stc_round_up(own.queries, TILE))
        return "cuDNN is not given documents whose bounds are so far beyond the row's tokens";
    return NULL;
}

// ---- Chunks ----

// Only a gradient's workspace grows with the rows and heads, and so a forward is always whole.
static bool needs_cutting(const stc_cudnn_shape *chunk) {
    return chunk->gradient && stc_cudnn_workspace_bytes(chunk) > USUAL_WORKSPACE_BYTES;
}

// Goes through the chunks from the largest down.
static stc_cudnn_shape choose_shape(const stc_cudnn_shape *whole) {
    stc_cudnn_shape chunk = *whole;
    for (int64_t rows = whole->rows - 1; rows > 0 && needs_cutting(&chunk); rows--)
        if (whole->rows % rows == 0)
            chunk.rows = rows;
    for (int64_t heads = whole->key_heads - 1; heads > 0 && needs_cutting(&chunk); heads--) {
        if (whole->key_heads % heads == 0) {
            chunk.key_heads = heads;
            chunk.heads = heads * (whole->heads / whole->key_heads);
        }
    }
    return chunk;
}

static int64_t set_aside(stc_cudnn_chunk *chunk, int64_t bytes) {
    int64_t offset = chunk->workspace_bytes;
    chunk->workspace_bytes += stc_round_up(bytes, STC_CUDNN_WORKSPACE_ALIGNMENT);
    return offset;
}

static void set_aside_for_rows(stc_cudnn_chunk *chunk, const stc_cudnn_shape *whole,
                               bool documents) {
    const stc_cudnn_shape *shape = &chunk->shape;
    bool is_whole = shape->rows == whole->rows && shape->heads == whole->heads;
    if (!is_whole && stc_cudnn_log_sum_exp_bytes(shape) % STC_CUDNN_ALIGNMENT)
        chunk->log_sum_exp = set_aside(chunk, stc_cudnn_log_sum_exp_bytes(shape));
    int64_t position_bytes = 2 * whole->rows * whole->sources;
    if (whole->has_lengths) {
        chunk->query_lengths = set_aside(chunk, 4 * shape->rows);
        chunk->source_lengths = set_aside(chunk, 4 * shape->rows);
    }
    if (whole->has_lengths || documents) {
        chunk->key = set_aside(chunk, position_bytes * whole->key_stride);
        chunk->value = set_aside(chunk, position_bytes * whole->key_stride);
    }
    if (documents)
        chunk->documents =
            set_aside(chunk, stc_cuda_documents_workspace(whole->rows, whole->queries));
    if (documents && whole->gradient) {
        chunk->query = set_aside(chunk, position_bytes * whole->query_stride);
        chunk->doutput = set_aside(chunk, position_bytes * whole->output_stride);
    }
}

static void set_aside_for_sequences(stc_cudnn_chunk *chunk, int64_t rows, int64_t tokens) {
    int64_t sequences = rows * stc_cudnn_sequences_stride(&chunk->shape);
    chunk->log_sum_exp =
        set_aside(chunk, 4 * rows * stc_cudnn_token_major_stride(&chunk->shape, tokens));
    chunk->documents = set_aside(chunk, stc_cuda_documents_workspace(rows, tokens));
    chunk->query_lengths = set_aside(chunk, 4 * sequences);
    for (int i = 0; i < STC_COUNT(chunk->offsets); i++)
        chunk->offsets[i] = set_aside(chunk, 8 * sequences);
}

stc_cudnn_chunk stc_cudnn_chunk_of(const stc_launch *launch) {
    stc_attention_shape own = stc_attention_shape_of(&launch->call);
    stc_cudnn_shape whole = whole_shape(launch);
    stc_cudnn_chunk chunk = {.obstacle = obstacle_of(&launch->call, &whole)};
    if (chunk.obstacle)
        return chunk;
    chunk.shape = choose_shape(&whole);
    if (stc_cudnn_workspace_bytes(&chunk.shape) > most_workspace_bytes)
        return (stc_cudnn_chunk){.obstacle =
                                     "for rows this long, cuDNN would need over 4 GiB of workspace",
                                 .too_long = true};

    set_aside(&chunk, stc_cudnn_workspace_bytes(&chunk.shape));
    if (whole.ragged)
        set_aside_for_sequences(&chunk, own.rows, own.queries);
    else
        set_aside_for_rows(&chunk, &whole, stc_call_has(&launch->call, STC_ATTENTION_POSITIONS));
    chunk.workspace_bytes += STC_CUDNN_WORKSPACE_ALIGNMENT; // to align its start
    return chunk;
}

const char *stc_cudnn_known_obstacle(const stc_cudnn_shape *shape, int capability) {
    enum { HOPPER = 90 };
    if (shape->head_size > (capability == HOPPER ? 256 : 128))
        return "cuDNN takes heads of up to 128, or 256 on Hopper";
    return shape->ragged ? stc_cudnn_ragged_obstacle(capability) : NULL;
}
