// The launchers of our CUDA kernels. Each only queues work, and queues none for an empty result.
//
// Unless it says otherwise, a launcher takes f32, bf16 and f16, computes in f32 and rounds once.
// Memory needs only the alignment of its dtype. The terms of a sum are grouped by shape alone, so
// its bits repeat. A `workspace` has the bytes that the function beside it gives, aligned to 16.
#ifndef STC_DEVICE_CUDA_KERNELS_KERNELS_H
#define STC_DEVICE_CUDA_KERNELS_KERNELS_H

#include "base/host_device.h"
#include "device/cuda/queue.h"
#include "ops/image/window.h"
#include "ops/loss/pointwise_loss.h"
#include "ops/ops.h"
#include "ops/pieces.h"
#include "ops/storage/decode.h"
#include "ops/update/optimizer.h"

STC_BEGIN_C

typedef struct stc_cuda_array {
    stc_dtype dtype;
    void *data;
} stc_cuda_array;

// Where a sum goes.
typedef struct stc_cuda_result {
    stc_cuda_array array;
    const void *addend; // NULL, or of the array's dtype. It may be the array.
    bool rounds_first;  // to the dtype, before the addition, as a kernel of its own would
} stc_cuda_result;

// ---- arithmetic.cu ----

typedef enum stc_cuda_operator { STC_CUDA_ADD, STC_CUDA_MULTIPLY } stc_cuda_operator;

// y (rows, columns) = a (rows, columns) with b (columns), in any dtype. y has the dtype of a, and
// may be either operand.
void stc_cuda_combine(const stc_cuda_queue *queue, stc_cuda_operator op, int64_t rows,
                      int64_t columns, stc_cuda_array a, stc_cuda_array b, void *y);

// From any dtype to any real one, or between integers.
void stc_cuda_cast(const stc_cuda_queue *queue, int64_t count, stc_cuda_array x, stc_cuda_array y);

// ---- decode.cu ----

// `count` elements of a weight, from blocks that are aligned to 4 bytes, or from reals.
void stc_cuda_decode(const stc_cuda_queue *queue, int64_t count, stc_storage_format format,
                     stc_cuda_array stored, stc_cuda_array y);

// ---- activation.cu ----

// y = f(x) if dy is NULL, and dy * f'(x) otherwise.
void stc_cuda_activate(const stc_cuda_queue *queue, stc_activation f, int64_t count,
                       stc_cuda_array x, const void *dy, void *y);

// y = silu(gate) * up, and its two gradients. y and dgate may lie over any input.
void stc_cuda_swiglu(const stc_cuda_queue *queue, int64_t count, stc_cuda_array gate,
                     const void *up, void *y);
void stc_cuda_swiglu_gradient(const stc_cuda_queue *queue, int64_t count, const void *dy,
                              stc_cuda_array gate, const void *up, void *dgate, void *dup);

// ---- dropout.cu ----

// `seed` holds the seed, the step and the first row.
void stc_cuda_derive_keys(const stc_cuda_queue *queue, int64_t rows, const uint64_t *seed,
                          uint64_t stream, uint64_t *keys);

// As stc_op_token_keys.
void stc_cuda_derive_token_keys(const stc_cuda_queue *queue, int64_t tokens, const uint64_t *seed,
                                const int32_t *origins, uint64_t stream, int64_t columns,
                                int64_t heads, uint64_t *keys);

// As stc_op_spread_keys.
void stc_cuda_spread_keys(const stc_cuda_queue *queue, int64_t rows, const uint64_t *row_keys,
                          int64_t count, int64_t columns, uint64_t *keys);

// `addend` may be NULL, and is added after rounding.
void stc_cuda_dropout(const stc_cuda_queue *queue, int64_t rows, int64_t columns,
                      const uint64_t *keys, double rate, stc_cuda_array x, const void *addend,
                      void *y);

// ---- move.cu, for any dtype ----

// `element` is on the host.
void stc_cuda_fill(const stc_cuda_queue *queue, int64_t count, const void *element,
                   stc_cuda_array y);
void stc_cuda_clear(const stc_cuda_queue *queue, int64_t bytes, void *y);
void stc_cuda_count_up(const stc_cuda_queue *queue, int64_t count, int32_t *y);

// Run (i, j) starts i * strides[0] + j * strides[1] bytes into its side.
typedef struct stc_cuda_runs {
    int64_t counts[2];
    int64_t bytes; // of each
    void *to;
    int64_t to_strides[2];
    const void *from;
    int64_t from_strides[2];
} stc_cuda_runs;

void stc_cuda_copy_runs(const stc_cuda_queue *queue, const stc_cuda_runs *runs);

typedef struct stc_cuda_lookup {
    int64_t count;         // of the indices
    int64_t height, width; // of the table
    stc_cuda_array indices;

    // Unless it is 0, the indices count in a whole table of `vocabulary` rows, and this one begins
    // at its row `first`.
    int64_t vocabulary, first;
} stc_cuda_lookup;

STC_HOST_DEVICE int64_t stc_cuda_whole_height(const stc_cuda_lookup *lookup) {
    return lookup->vocabulary ? lookup->vocabulary : lookup->height;
}

// An index outside the table gets zeros, and outside the whole table also raises the queue's fault.
void stc_cuda_look_up(const stc_cuda_queue *queue, const stc_cuda_lookup *lookup,
                      stc_cuda_array table, void *y);

// It skips STC_IGNORE, and any other index outside the table raises the fault.
void stc_cuda_store_rows(const stc_cuda_queue *queue, const stc_cuda_lookup *lookup,
                         stc_cuda_array table, void *rows);

// ---- sum.cu ----

// For any dtype.
int64_t stc_cuda_sum_workspace(int64_t rows, int64_t columns);
void stc_cuda_sum_rows(const stc_cuda_queue *queue, int64_t rows, int64_t columns, stc_cuda_array x,
                       stc_cuda_result sums, void *workspace);

// ---- pieces.cu ----

enum { STC_CUDA_LARGEST_TREE = 1024 };

typedef struct stc_cuda_pieces {
    stc_reduction reduction;
    int64_t count; // the elements of a piece
    int ranks;
    int tree; // the ranks in each run that is joined as a balanced tree; at least 1
    int rank; // whose piece is `own`, or `ranks` for none; the others are the rows of `recv_buffer`
    stc_cuda_array recv_buffer;
    const void *own;
    bool accumulates; // a sum starts from what y holds, and y may then be f32 for 16-bit pieces
} stc_cuda_pieces;

// For any dtype.
void stc_cuda_reduce_pieces(const stc_cuda_queue *queue, const stc_cuda_pieces *pieces,
                            stc_cuda_array y);

// y (rows, columns) = [y +] the sum of `count` such matrices, as a balanced tree.
typedef struct stc_cuda_tree {
    int64_t rows, columns;
    int count;
    const float *terms;
    int64_t term_strides[2]; // from one matrix to the next, and from one row to the next
    int64_t stride;          // of y's rows
    bool accumulates;
} stc_cuda_tree;

void stc_cuda_sum_tree(const stc_cuda_queue *queue, const stc_cuda_tree *tree, stc_cuda_array y);

// ---- norm.cu ----

typedef struct stc_cuda_norm {
    int64_t rows, columns;
    bool centered;
    float epsilon;
    stc_cuda_array x;
    const void *gain;
    const void *bias; // may be NULL
    float *statistics;
} stc_cuda_norm;

void stc_cuda_normalize(const stc_cuda_queue *queue, const stc_cuda_norm *norm, void *y);

typedef struct stc_cuda_norm_gradients {
    const void *dy;
    const void *addend; // may be NULL, and is added to dx after rounding
    void *dx;           // may be dy
    stc_chunks chunks;  // a block takes one at a time
    float *gain_sums;   // as stc_op_norm_gradient gives them, or NULL
    float *bias_sums;   // likewise, and only beside those
} stc_cuda_norm_gradients;

void stc_cuda_norm_gradient(const stc_cuda_queue *queue, const stc_cuda_norm *norm,
                            const stc_cuda_norm_gradients *gradients);

// ---- channel_norm.cu ----

// What a launcher does not read may be NULL, and so may the bias, dgain and dbias.
typedef struct stc_cuda_channels {
    int64_t rows, columns;
    float epsilon;
    stc_cuda_array x;
    const void *gain, *bias, *dy;
    const float *mean, *variance, *dgain, *dbias;
} stc_cuda_channels;

// Their workspace is that of stc_cuda_sum_rows.
void stc_cuda_channel_moments(const stc_cuda_queue *queue, const stc_cuda_channels *norm,
                              float *mean, float *variance, void *workspace);
void stc_cuda_channel_gain_gradient(const stc_cuda_queue *queue, const stc_cuda_channels *norm,
                                    float *dgain, void *workspace);

// The result may be x or dy.
void stc_cuda_channel_norm(const stc_cuda_queue *queue, const stc_cuda_channels *norm, void *y);
void stc_cuda_channel_input_gradient(const stc_cuda_queue *queue, const stc_cuda_channels *norm,
                                     void *dx);

// ---- window.cu ----

void stc_cuda_unfold(const stc_cuda_queue *queue, const stc_window_geometry *geometry,
                     stc_cuda_array x, void *patches);
void stc_cuda_fold(const stc_cuda_queue *queue, const stc_window_geometry *geometry,
                   stc_cuda_array patches, void *y);

// `choices` is NULL for a mean.
void stc_cuda_pool(const stc_cuda_queue *queue, const stc_window_geometry *geometry,
                   stc_cuda_array x, void *y, int32_t *choices);
void stc_cuda_pool_gradient(const stc_cuda_queue *queue, const stc_window_geometry *geometry,
                            stc_cuda_array dy, const int32_t *choices, void *dx);

// ---- embedding.cu ----

// Adds to the rows that were looked up, but for `padding`. dtable may be f32 for a 16-bit dy. The
// count and the whole height must be below UINT32_MAX.
int64_t stc_cuda_scatter_workspace(const stc_cuda_lookup *lookup);
void stc_cuda_scatter(const stc_cuda_queue *queue, const stc_cuda_lookup *lookup, int64_t padding,
                      stc_cuda_array dy, stc_cuda_array dtable, void *workspace);

// ---- rope.cu ----

// x is (tokens, columns), and the `period` positions repeat down it. y may be x.
void stc_cuda_rotate(const stc_cuda_queue *queue, const stc_rope_attributes *rope, int64_t tokens,
                     int64_t columns, const int32_t *positions, int64_t period, stc_cuda_array x,
                     void *y);

// ---- loss.cu ----

// Its workspace is that of stc_cuda_sum_rows with one column.
void stc_cuda_sum_losses(const stc_cuda_queue *queue, stc_measure measure, int64_t count,
                         stc_cuda_array x, const void *targets, float *sum, void *workspace);
void stc_cuda_loss_gradient(const stc_cuda_queue *queue, stc_measure measure, int64_t count,
                            stc_cuda_array x, const void *targets, const float *dsum, void *dx);

// ---- cross_entropy.cu ----

typedef struct stc_cuda_classes {
    int64_t rows, columns;
    int64_t classes; // the columns from here on are padding
    stc_cuda_array logits;
    stc_cuda_array targets;
    float *log_sum_exp;
} stc_cuda_classes;

int64_t stc_cuda_cross_entropy_workspace(int64_t rows);
void stc_cuda_cross_entropy(const stc_cuda_queue *queue, const stc_cuda_classes *classes,
                            float *sum, void *workspace);

// dlogits may be the logits.
void stc_cuda_cross_entropy_gradient(const stc_cuda_queue *queue, const stc_cuda_classes *classes,
                                     const float *dsum, void *dlogits);

// Each row's cross-entropy, its gradient, or both from one reading. The logits of a row that has
// no target are never read, and all its results are 0.
//
// The logits are a chunk's. The other arrays have all tokens, and row r is that of token
// `first_row` + r, or with an order, of the token that it has there.
typedef struct stc_cuda_tokens {
    stc_cuda_classes classes; // log_sum_exp is read if there are no losses, and else may be NULL
    int64_t first_row;
    const int32_t *order; // may be NULL
    float *losses;        // may be NULL
    const float *dlosses; // may be NULL
    void *dlogits;        // may be the logits
    int64_t first_class;  // that of column 0; it must be 0 if there are losses
} stc_cuda_tokens;

void stc_cuda_token_losses(const stc_cuda_queue *queue, const stc_cuda_tokens *tokens);

// Lists the tokens that have a target, and then the others, each in their own order.
void stc_cuda_order_by_target(const stc_cuda_queue *queue, int64_t count, stc_cuda_array targets,
                              int32_t *order);

// ---- sliced_softmax.cu ----

// One slice of stc_op_head_statistics, for tokens that have no order. A target outside the
// vocabulary raises the queue's fault.
void stc_cuda_slice_statistics(const stc_cuda_queue *queue, const stc_cuda_tokens *tokens,
                               int64_t vocabulary, float *statistics);

// As stc_op_head_losses.
void stc_cuda_combine_statistics(const stc_cuda_queue *queue, int64_t slices, int64_t tokens,
                                 const float *statistics, stc_cuda_array targets, float *losses,
                                 float *log_sum_exp);

// ---- grad_norm.cu and optimizer.cu ----

// One parameter's part of each operand.
typedef struct stc_cuda_update {
    const stc_update_settings *settings; // the parameter's own
    const stc_grad_norm *grad_norm;
    int64_t count;
    float *gradient;
    stc_cuda_array weight;
    float *states[2]; // SGD's velocity, which may be NULL, or AdamW's mean and square
} stc_cuda_update;

// These two read only the settings and the gradient.
void stc_cuda_add_each_square(const stc_cuda_queue *queue, const stc_cuda_update *update,
                              stc_exact_sum *sum);
void stc_cuda_add_squares(const stc_cuda_queue *queue, const stc_cuda_update *update,
                          stc_exact_sum *sum);
void stc_cuda_grad_norm(const stc_cuda_queue *queue, const stc_update_settings *settings,
                        int64_t ranks, const stc_exact_sum *sums, stc_grad_norm *grad_norm);
void stc_cuda_found_inf(const stc_cuda_queue *queue, const uint64_t *inf_mask, int64_t count,
                        const uint64_t *losses, stc_exact_sum *sum);
void stc_cuda_sgd(const stc_cuda_queue *queue, const stc_cuda_update *update);
void stc_cuda_adamw(const stc_cuda_queue *queue, const stc_cuda_update *update);

// Copies `source` over the weight, unless the update is idle. It reads no gradient or state.
void stc_cuda_store_update(const stc_cuda_queue *queue, const stc_cuda_update *update,
                           const void *source);

STC_END_C

#endif
