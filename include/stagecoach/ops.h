// The built-in ops. In the shapes, B is rows, T and S are positions, C is channels, and "..." is
// any number of leading axes. Real operands of one op share a dtype; indices are i32 or i64.
// A bad shape becomes the graph's error.
//
// On bf16 and f16 an op computes in f32 and rounds each output once. Losses and stc_sum are not
// rounded at all: they are f32, and so is the gradient that they take.
#ifndef STAGECOACH_OPS_H
#define STAGECOACH_OPS_H

#include <stagecoach/elementwise.h>
#include <stagecoach/graph.h>
#include <stagecoach/indexing.h>
#include <stagecoach/reduction.h>

STC_BEGIN_DECLARATIONS

// The sum of all elements, as a scalar. That of u8 is i32.
stc_value stc_sum(stc_graph *graph, stc_value x);

// x (..., in) times a weight, plus a bias (out) that may be absent. stc_linear takes the weight as
// (out, in), like PyTorch, and stc_matmul takes it as (in, out), like GPT-2.
stc_value stc_linear(stc_graph *graph, stc_value x, stc_value weight, stc_value bias);
stc_value stc_matmul(stc_graph *graph, stc_value x, stc_value weight, stc_value bias);

// The same plus a residual (..., out), in one kernel and with one rounding.
stc_value stc_linear_add(stc_graph *graph, stc_value x, stc_value weight, stc_value bias,
                         stc_value residual);
stc_value stc_matmul_add(stc_graph *graph, stc_value x, stc_value weight, stc_value bias,
                         stc_value residual);

// torch.matmul: a (..., M, K) times b (..., K, N), as (..., M, N), where the leading axes
// broadcast. A vector counts as one row of a or one column of b, and the result then lacks that
// axis. An operand whose last two axes stc_transpose has just swapped is read where it was, without
// a copy.
stc_value stc_batched_matmul(stc_graph *graph, stc_value a, stc_value b);

// Rows of table (V, C) at indices (...), as (..., C). An index outside the table fails the run, but
// a trainer refuses a batch that holds one before anything runs. So it is for all indices below.
stc_value stc_embedding(stc_graph *graph, stc_value table, stc_value indices);

// The same, but looking up row `padding` gives it no gradient, as PyTorch's padding_idx does.
// With -1 there is no such row.
stc_value stc_padded_embedding(stc_graph *graph, stc_value table, stc_value indices,
                               int64_t padding);

// Writes `rows` (..., C) into `table` (..., C), whose rows are counted through all its leading
// axes, at i32 indices (...) that differ from each other. An index of STC_IGNORE writes nothing,
// and any other outside the table fails the run. The table is an input of the graph, or in a layer
// a buffer. Ops that are recorded later see the new rows, and no gradient flows through them.
void stc_store_rows(stc_graph *graph, stc_value table, stc_value indices, stc_value rows);

// 0, 1, ..., count - 1, as i32.
stc_value stc_range(stc_graph *graph, int64_t count);

// Normalization over the last axis, with gain (C) and a bias (C) that may be absent.
stc_value stc_layer_norm(stc_graph *graph, stc_value x, stc_value gain, stc_value bias,
                         double epsilon);
stc_value stc_rms_norm(stc_graph *graph, stc_value x, stc_value gain, double epsilon);

typedef struct stc_moments {
    stc_value mean, variance; // (C)
} stc_moments;

// The arithmetic of stc_batch_norm: normalization of each channel of x (..., C) over all the other
// axes. If `moments` holds values they are used, and get no gradient. Otherwise x's own mean and
// biased variance are, and are left there, in f32 for a 16-bit x. `moments` may be NULL.
stc_value stc_channel_norm(stc_graph *graph, stc_value x, stc_value gain, stc_value bias,
                           stc_moments *moments, double epsilon);

// How a window slides over images, which are (B, H, W, C): PyTorch's channels-last order. Each pair
// is for the height, then the width. Along each, the window has
// (H + 2 * padding - dilation * (size - 1) - 1) / stride + 1 places, rounded down.
typedef struct stc_window {
    int size[2];   // a convolution's is that of its weight
    int stride[2]; // 1 for a convolution, and the size for a pool
    int padding[2];
    int dilation[2];       // 1
    int output_padding[2]; // more of a transposed convolution's output, at its end; below the
                           // stride
} stc_window;

// PyTorch's conv2d and conv_transpose2d, with one group and a bias (out) that may be absent. The
// weights are PyTorch's with axis 1 moved to the end: (out, KH, KW, in), and (in, KH, KW, out) for
// the transposed one. Each is a few ops, and in 16 bits is rounded after each.
stc_value stc_convolution(stc_graph *graph, stc_value x, stc_value weight, stc_value bias,
                          stc_window window);
stc_value stc_transposed_convolution(stc_graph *graph, stc_value x, stc_value weight,
                                     stc_value bias, stc_window window);

// The padding is at most half the size. A maximum ignores it, and gives its gradient to the first
// of equal pixels. A mean counts it as zeros.
stc_value stc_max_pool(stc_graph *graph, stc_value x, stc_window window);
stc_value stc_average_pool(stc_graph *graph, stc_value x, stc_window window);

// Zeroes each element with chance `rate` and scales the rest up. Outside training it returns x.
// The first axis of x must run over the batch's rows, so that it grows in step with them.
stc_value stc_dropout(stc_graph *graph, stc_value x, double rate);

typedef struct stc_attention_options {
    int heads;
    int key_heads;  // fewer than `heads` for grouped-query attention; `heads`
    bool causal;    // query t sees keys up to t + S - T
    double scale;   // of the scores; 1 / sqrt(D)
    double dropout; // of the probabilities, in training

    // Makes each scaled score soft_cap * tanh(score / soft_cap), before any bias. 0 leaves it.
    double soft_cap;

    // A query sees only the keys that are fewer than this many places from its own, which is
    // t + S - T. So under a causal mask it sees `window` keys at most. 0 is no limit.
    int64_t window;
} stc_attention_options;

// query (B, T, heads * D) over key and value (B, S, key_heads * D), as (B, T, heads * D).
stc_value stc_attention(stc_graph *graph, stc_value query, stc_value key, stc_value value,
                        stc_attention_options options);

// The same with query, key and value side by side in (B, T, (heads + 2 * key_heads) * D).
stc_value stc_self_attention(stc_graph *graph, stc_value packed, stc_attention_options options);

// Documents that lie end to end in each row. A query sees only the keys of its own.
typedef struct stc_documents {
    // i32 (B, T), or absent for one document in each row: each token's position in its document.
    // A 0 begins one, and any other is one more than the position before it, or the run fails.
    // Padding has 0. It needs as many keys as queries, and no past.
    stc_value positions;

    // Bounds on the documents that begin within a row's length, or 0 if they are not known. cuDNN
    // needs both. A row that exceeds one fails the run.
    int64_t most, longest;

    int64_t usual; // the length of the average token's document, for the op's cost; `longest`
} stc_documents;

// What differs from row to row of an attention. Each value is i32 (B), or absent. A count outside 0
// to S, or a slot that does not exist, fails the run.
typedef struct stc_attention_rows {
    // The row's keys from this on are never read. A query that sees no key gives zeros.
    stc_value lengths;

    // Under a causal mask, query t has the place past + t, and not t + S - T.
    stc_value past;

    // Key and value are caches (R, S, key_heads * D), and the row reads this one of their R rows.
    // There is then no gradient.
    stc_value slots;

    stc_documents documents;
} stc_attention_rows;

// The two above over rows of different lengths. Their work follows the keys that are seen, not S.
stc_value stc_ragged_attention(stc_graph *graph, stc_value query, stc_value key, stc_value value,
                               stc_attention_rows rows, stc_attention_options options);
stc_value stc_ragged_self_attention(stc_graph *graph, stc_value packed, stc_attention_rows rows,
                                    stc_attention_options options);

// What is added to the scores. One of the two is given, in the query's dtype, and takes a gradient.
typedef struct stc_attention_bias {
    stc_value scores; // (B or 1, heads or 1, T, S)

    // (2 * R + 1, heads). A key that lies d places after the query gets row R + d, and one that is
    // further than R away the row at that end.
    stc_value by_distance;
} stc_attention_bias;

stc_value stc_biased_attention(stc_graph *graph, stc_value query, stc_value key, stc_value value,
                               stc_attention_bias bias, stc_attention_rows rows,
                               stc_attention_options options);

#define STC_MAX_ROPE_SIZE 512

// Pair i of a head turns by theta^(-2i / D) / factor radians for each position.
typedef struct stc_rope_options {
    int head_size; // D: even, and at most STC_MAX_ROPE_SIZE
    double theta;  // 10,000
    double factor; // 1

    // Llama 3 divides by the factor only the pairs that make fewer than `low_turns` full turns in
    // `original_length` positions. Those above `high_turns` stay, and the rest lie in between.
    int64_t original_length; // 0 divides every pair
    double low_turns, high_turns;
} stc_rope_options;

// Rotary position embedding of x (B, T, heads * D), at i32 positions (T) or (B, T). Elements i and
// i + D / 2 of a head are a pair. In any dtype the angles are f32, as in transformers.
stc_value stc_rope(stc_graph *graph, stc_value x, stc_value positions, stc_rope_options options);

// Joins two values, or takes `count` entries from `first` on, along one axis.
stc_value stc_concatenate(stc_graph *graph, stc_value a, stc_value b, int axis);
stc_value stc_slice(stc_graph *graph, stc_value x, int axis, int64_t first, int64_t count);

// A target that is not scored.
#define STC_IGNORE (-100)

// Losses. Each gives a scalar sum, never a mean: stc_add_loss divides by the whole step's count.
// Cross-entropy takes logits (..., V) and integer targets (...). The others take two values of one
// type, or f32 targets for a 16-bit x, and give their targets no gradient.
stc_value stc_cross_entropy(stc_graph *graph, stc_value logits, stc_value targets);
stc_value stc_binary_cross_entropy(stc_graph *graph, stc_value logits, stc_value targets);
stc_value stc_squared_error(stc_graph *graph, stc_value x, stc_value targets);
stc_value stc_absolute_error(stc_graph *graph, stc_value x, stc_value targets);

// Cross-entropy over the first `classes` logits of each row. The rest are padding, as a weight from
// stc_use_padded gives it: they are never read, and their gradient is 0.
stc_value stc_padded_cross_entropy(stc_graph *graph, stc_value logits, stc_value targets,
                                   int64_t classes);

// A head and its loss: the cross-entropy of stc_linear(x, weight, bias) for each token of
// x (..., C), as (...). The weight is (V, C), and the bias (V) may be absent. Rows of theirs from
// `classes` on are padding, and with 0 none are. A token whose target is STC_IGNORE has a loss of
// 0.
//
// Logits of more than 32 MiB exist only a chunk of tokens at a time. They are computed once if
// stc_sum of the result goes straight to stc_add_loss, and otherwise again for the gradient. In 16
// bits, the logits and their gradient are rounded as they are between the plain ops.
stc_value stc_linear_cross_entropy(stc_graph *graph, stc_value x, stc_value weight, stc_value bias,
                                   stc_value targets, int64_t classes);

STC_END_DECLARATIONS

#endif
