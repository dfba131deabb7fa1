#include "ops/cases.h"

#define X(r, s) VARIABLE(r, (s).rows, (s).length, (s).channels)

// Arguments are evaluated in no fixed order, which only changes which input gets which numbers.
#define CASES(CASE)                                                                                \
    CASE(add, stc_add(g, X(r, s), X(r, s)))                                                        \
    CASE(add_repeated, stc_add(g, X(r, s), PARAMETER(r, s.length, s.channels)))                    \
    CASE(subtract, stc_subtract(g, X(r, s), PARAMETER(r, s.channels)))                             \
    CASE(multiply, stc_multiply(g, X(r, s), X(r, s)))                                              \
    CASE(multiply_repeated, stc_multiply(g, X(r, s), PARAMETER(r, s.channels)))                    \
    CASE(multiply_by_scalar, stc_multiply(g, X(r, s), scalar(r)))                                  \
    CASE(multiply_across,                                                                          \
         stc_multiply(g, VARIABLE(r, s.rows, s.length, 1), PARAMETER(r, s.rows, 1, s.channels)))   \
    CASE(maximum, stc_maximum(g, PARAMETER(r, s.length, 1), X(r, s)))                              \
    CASE(log_sigmoid, stc_log_sigmoid(g, X(r, s)))                                                 \
    CASE(scale, stc_scale(g, X(r, s), -0.3))                                                       \
    CASE(sum, stc_sum(g, X(r, s)))                                                                 \
    CASE(relu, stc_relu(g, X(r, s)))                                                               \
    CASE(gelu, stc_gelu(g, X(r, s)))                                                               \
    CASE(gelu_tanh, stc_gelu_tanh(g, X(r, s)))                                                     \
    CASE(silu, stc_silu(g, X(r, s)))                                                               \
    CASE(swiglu, stc_swiglu(g, X(r, s), X(r, s)))                                                  \
    CASE(sigmoid, stc_sigmoid(g, X(r, s)))                                                         \
    CASE(tanh, stc_tanh(g, X(r, s)))                                                               \
    CASE(linear, stc_linear(g, X(r, s), PARAMETER(r, s.other, s.channels), PARAMETER(r, s.other))) \
    CASE(matmul, stc_matmul(g, X(r, s), PARAMETER(r, s.channels, s.other), STC_ABSENT))            \
    CASE(linear_add,                                                                               \
         stc_linear_add(g, X(r, s), PARAMETER(r, s.other, s.channels), PARAMETER(r, s.other),      \
                        VARIABLE(r, s.rows, s.length, s.other)))                                   \
    CASE(matmul_add,                                                                               \
         stc_matmul_add(g, X(r, s), PARAMETER(r, s.channels, s.channels), STC_ABSENT, X(r, s)))    \
    CASE(fused_mlp, mlp(r, s))                                                                     \
    CASE(embedding, stc_embedding(g, PARAMETER(r, s.other, s.channels), indices(r, s, s.other)))   \
    CASE(positions, stc_embedding(g, PARAMETER(r, s.length + 2, 3), stc_range(g, s.length)))       \
    CASE(layer_norm,                                                                               \
         stc_layer_norm(g, X(r, s), PARAMETER(r, s.channels), PARAMETER(r, s.channels), 0.1))      \
    CASE(layer_norm_of_a_constant,                                                                 \
         stc_layer_norm(g, CONSTANT(r, 19, s.channels), CONSTANT(r, s.channels),                   \
                        PARAMETER(r, s.channels), 0.1))                                            \
    CASE(rms_norm_with_a_constant_gain, stc_rms_norm(g, X(r, s), CONSTANT(r, s.channels), 0.1))    \
    CASE(rms_norm, stc_rms_norm(g, X(r, s), PARAMETER(r, s.channels), 0.1))                        \
    CASE(channel_norm, channel_norm(r, s, false))                                                  \
    CASE(channel_norm_by_given_moments, channel_norm(r, s, true))                                  \
    CASE(convolution, convolution(r, s, skewed, PARAMETER(r, 3)))                                  \
    CASE(pointwise_convolution, convolution(r, s, (stc_window){.size = {1, 1}}, STC_ABSENT))       \
    CASE(transposed_convolution, transposed_convolution(r, s))                                     \
    CASE(max_pool, stc_max_pool(g, images(r, s), overlapping))                                     \
    CASE(average_pool, stc_average_pool(g, images(r, s), overlapping))                             \
    CASE(dropout, stc_dropout(g, X(r, s), 0.3))                                                    \
    CASE(self_attention, self_attention(r, s, 0))                                                  \
    CASE(self_attention_with_dropout, self_attention(r, s, 0.3))                                   \
    CASE(cross_attention, cross_attention(r, s, false))                                            \
    CASE(attention_to_a_longer_past, cross_attention(r, s, true))                                  \
    CASE(ragged_attention, ragged_attention(r, s, false))                                          \
    CASE(ragged_attention_with_a_past, ragged_attention(r, s, true))                               \
    CASE(attention_in_documents, attention_in_documents(r, s, true))                               \
    CASE(attention_both_ways_in_documents, attention_in_documents(r, s, false))                    \
    CASE(attention_with_a_bias, biased_attention(r, s, s.rows, 2))                                 \
    CASE(attention_with_a_shared_bias, biased_attention(r, s, 1, 1))                               \
    CASE(attention_with_a_bias_by_distance, biased_attention(r, s, 0, 0))                          \
    CASE(rope, rope(r, s, stc_range(g, s.length)))                                                 \
    CASE(rope_at_given_positions, rope(r, s, indices(r, s, 100000)))                               \
    CASE(concatenate, stc_concatenate(g, X(r, s), VARIABLE(r, s.rows, s.other, s.channels), 1))    \
    CASE(slice, stc_slice(g, VARIABLE(r, s.rows, s.length + 3, s.channels), 1, 1, s.length))       \
    CASE(reshape, stc_reshape(g, X(r, s), STC_TYPE(r->dtype, s.rows *s.length, s.channels)))       \
    CASE(permute, stc_permute(g, images(r, s), (int[]){2, 0, -1, 1}))                              \
    CASE(gather, stc_gather(g, VARIABLE(r, s.rows, s.other), -1, indices(r, s, s.other)))          \
    CASE(scatter_add, stc_scatter_add(g, PARAMETER(r, s.other, s.length), 0,                       \
                                      indices(r, s, s.other), VARIABLE(r, s.rows, s.length)))      \
    CASE(batched_matmul,                                                                           \
         stc_batched_matmul(g, images(r, s), PARAMETER(r, s.length, s.channels, s.other)))         \
    CASE(fork_and_join, fork_and_join(r, s))                                                       \
    CASE(cross_entropy, stc_cross_entropy(g, X(r, s), targets(r, s)))                              \
    CASE(padded_cross_entropy,                                                                     \
         stc_padded_cross_entropy(g, VARIABLE(r, s.rows, s.length, s.channels + 5), targets(r, s), \
                                  s.channels))                                                     \
    CASE(binary_cross_entropy, stc_binary_cross_entropy(g, X(r, s), real_targets(r, s)))           \
    CASE(squared_error, stc_squared_error(g, X(r, s), real_targets(r, s)))                         \
    CASE(absolute_error, stc_absolute_error(g, X(r, s), real_targets(r, s)))

static stc_value indices(rig *r, sizes s, int64_t limit) {
    return rig_input(r, STC_INPUT_CONSTANT,
                     random_indices(STC_TYPE(STC_I32, s.rows, s.length), limit, 5));
}

static stc_value targets(rig *r, sizes s) {
    stc_tensor classes = random_indices(STC_TYPE(STC_I64, s.rows, s.length), s.channels, 6);
    for (int64_t i = 1; i < s.rows * s.length; i += 3)
        stc_tensor_set(&classes, i, STC_IGNORE);
    return rig_input(r, STC_INPUT_CONSTANT, classes);
}

static stc_value real_targets(rig *r, sizes s) {
    return CONSTANT(r, s.rows, s.length, s.channels);
}

// The sum of 16-bit values is f32, so there the cast has work to do.
static stc_value scalar(rig *r) {
    return stc_cast(r->graph, stc_sum(r->graph, PARAMETER(r, 2)), r->dtype);
}

static stc_value mlp(rig *r, sizes s) {
    stc_graph *g = r->graph;
    stc_value x = X(r, s);
    stc_value h = stc_rms_norm(g, x, stc_scale(g, PARAMETER(r, s.channels), 0.2), 0.1);
    h = stc_gelu(g, stc_matmul(g, h, PARAMETER(r, s.channels, s.other), PARAMETER(r, s.other)));
    return stc_add(g, x, stc_linear(g, h, PARAMETER(r, s.channels, s.other), STC_ABSENT));
}

static stc_value channel_norm(rig *r, sizes s, bool given) {
    stc_moments moments = {0};
    if (given) {
        moments.mean = CONSTANT(r, s.channels);
        moments.variance = stc_sigmoid(r->graph, CONSTANT(r, s.channels));
    }
    return stc_channel_norm(r->graph, X(r, s), PARAMETER(r, s.channels),
                            given ? STC_ABSENT : PARAMETER(r, s.channels), &moments, 0.1);
}

static const stc_window skewed = {{3, 2}, {2, 1}, {1, 2}, .dilation = {1, 2}};
static const stc_window overlapping = {{3, 2}, {2, 1}, .padding = {1, 1}};

static stc_value images(rig *r, sizes s) {
    return VARIABLE(r, s.rows, s.length, 3, s.channels);
}

static stc_value convolution(rig *r, sizes s, stc_window window, stc_value bias) {
    stc_value weight = PARAMETER(r, 3, window.size[0], window.size[1], s.channels);
    return stc_convolution(r->graph, images(r, s), weight, bias, window);
}

static stc_value transposed_convolution(rig *r, sizes s) {
    stc_window window = {.stride = {2, 2}, .padding = {1, 0}, .output_padding = {1, 0}};
    return stc_transposed_convolution(r->graph, images(r, s), PARAMETER(r, s.channels, 3, 2, 3),
                                      PARAMETER(r, 3), window);
}

static stc_value self_attention(rig *r, sizes s, double dropout) {
    stc_attention_options options = {
        .heads = 4, .key_heads = 2, .causal = true, .dropout = dropout};
    return stc_self_attention(r->graph, VARIABLE(r, s.rows, s.length, 8 * s.channels), options);
}

static stc_value cross_attention(rig *r, sizes s, bool causal) {
    int64_t sources = s.other + (causal ? s.length : 0);
    return stc_attention(r->graph, VARIABLE(r, s.rows, s.length, 2 * s.channels),
                         VARIABLE(r, s.rows, sources, 2 * s.channels),
                         VARIABLE(r, s.rows, sources, 2 * s.channels),
                         (stc_attention_options){.heads = 2, .causal = causal, .scale = 0.2});
}

static stc_value counts(rig *r, sizes s, int64_t most, uint64_t seed) {
    return rig_input(r, STC_INPUT_CONSTANT,
                     random_indices(STC_TYPE(STC_I32, s.rows), most + 1, seed));
}

// The last of three rows has no key.
static stc_value ragged_attention(rig *r, sizes s, bool causal) {
    stc_attention_rows rows = {.lengths = counts(r, s, s.other - 1, 7)};
    int32_t *lengths = r->data[r->count - 1].data;
    for (int64_t row = 0; row < s.rows; row++)
        lengths[row] = row == 2 ? 0 : lengths[row] + 1;
    if (causal)
        rows.past = counts(r, s, s.other / 2, 8);
    stc_attention_options options = {
        .heads = 2, .key_heads = 1, .causal = causal, .dropout = causal ? 0 : 0.3};
    return stc_ragged_attention(r->graph, VARIABLE(r, s.rows, s.length, 2 * s.channels),
                                VARIABLE(r, s.rows, s.other, s.channels),
                                VARIABLE(r, s.rows, s.other, s.channels), rows, options);
}

// Documents of 2, 3, 5, 9, ... tokens. Each row has one more token of padding than the last.
static stc_value attention_in_documents(rig *r, sizes s, bool causal) {
    stc_tensor positions = lasting_tensor(STC_TYPE(STC_I32, s.rows, s.length));
    stc_tensor lengths = lasting_tensor(STC_TYPE(STC_I32, s.rows));
    for (int64_t row = 0; row < s.rows; row++) {
        stc_tensor_set(&lengths, row, (double)(s.length - row));
        for (int64_t t = 0, start = 0, size = 2; t < s.length; t++) {
            if (t == start + size) {
                start = t;
                size = 2 * size - 1;
            }
            stc_tensor_set(&positions, row * s.length + t,
                           t < s.length - row ? (double)(t - start) : 0);
        }
    }
    stc_attention_rows rows = {.lengths = rig_input(r, STC_INPUT_CONSTANT, lengths)};
    rows.documents.positions = rig_input(r, STC_INPUT_CONSTANT, positions);
    stc_attention_options options = {
        .heads = 4, .key_heads = 2, .causal = causal, .dropout = 0.3, .window = causal ? 0 : 12};
    return stc_ragged_self_attention(r->graph, VARIABLE(r, s.rows, s.length, 8 * s.channels), rows,
                                     options);
}

// With no rows, the bias is by distance.
static stc_value biased_attention(rig *r, sizes s, int64_t rows, int64_t heads) {
    int64_t sources = s.length + s.other;
    stc_attention_bias bias = {0};
    if (rows)
        bias.scores = PARAMETER(r, rows, heads, s.length, sources);
    else
        bias.by_distance = PARAMETER(r, 2 * (s.other / 2) + 1, 2);
    stc_attention_options options = {.heads = 2,
                                     .key_heads = 1,
                                     .causal = heads == 1,
                                     .dropout = heads == 2 ? 0.3 : 0,
                                     .soft_cap = 1.5,
                                     .window = s.other + 1};
    return stc_biased_attention(r->graph, VARIABLE(r, s.rows, s.length, 2 * s.channels),
                                VARIABLE(r, s.rows, sources, s.channels),
                                VARIABLE(r, s.rows, sources, s.channels), bias,
                                (stc_attention_rows){0}, options);
}

static stc_value rope(rig *r, sizes s, stc_value positions) {
    return stc_rope(r->graph, VARIABLE(r, s.rows, s.length, 6 * s.channels), positions,
                    (stc_rope_options){.head_size = 2 * (int)s.channels, .theta = 50});
}

static stc_value fork_and_join(rig *r, sizes s) {
    stc_value phony;
    stc_value a = stc_fork(r->graph, stc_tanh(r->graph, X(r, s)), &phony);
    return stc_multiply(r->graph, a, stc_join(r->graph, X(r, s), phony));
}

#define DEFINE(name, expression)                                                                   \
    static stc_value record_##name(rig *r, stc_graph *g, sizes s) {                                \
        (void)g;                                                                                   \
        return (expression);                                                                       \
    }
CASES(DEFINE)

#define ENTRY(name, expression) {#name, record_##name},
static const struct {
    const char *name;
    stc_value (*record)(rig *r, stc_graph *g, sizes s);
} cases[] = {CASES(ENTRY)};

const int op_case_count = STC_COUNT(cases);

stc_value record_op_case(rig *r, int index, sizes s, const char **out_name) {
    *out_name = cases[index].name;
    return cases[index].record(r, r->graph, s);
}
