// The binding of the head that is split by vocabulary. A matmul takes one slice of the vocabulary
// and one chunk of a token slice, so its shape, and with that cuBLASLt's algorithm, is the same
// however many slices the rank has. For that reason no row is left out.
#include "device/cuda/head.h"

#include "device/cuda/head_chunks.h"
#include "graph/sum.h"

typedef struct head {
    stc_head_walk walk;
    stc_sliced_head_call call;
    stc_sliced_head_chunks chunks;

    // The current slice of the vocabulary.
    int slice;
    stc_tensor weight, bias;
} head;

// Elements of `whole` from `first` on.
static stc_tensor part_of(const stc_tensor *whole, int64_t first, stc_type type) {
    return (stc_tensor){type, stc_cuda_from(whole, first)};
}

static void copy(const head *h, stc_tensor from, stc_tensor to) {
    if (h->walk.queue)
        stc_cuda_cast(h->walk.queue, stc_type_elements(to.type), stc_cuda_array_of(&from),
                      stc_cuda_array_of(&to));
}

static void add(const head *h, stc_tensor term, stc_tensor total) {
    if (h->walk.queue)
        stc_cuda_combine(h->walk.queue, STC_CUDA_ADD, 1, stc_type_elements(total.type),
                         stc_cuda_array_of(&total), stc_cuda_array_of(&term), total.data);
}

// The input as a matmul takes it: itself, or its copy at an offset that is not -1.
static stc_tensor staged(const head *h, stc_tensor input, int64_t offset) {
    if (offset < 0)
        return input;
    stc_tensor own = {input.type, stc_head_workspace(&h->walk, offset)};
    own.type.dtype = h->call.dtype;
    copy(h, input, own);
    return own;
}

// ---- Trees ----

typedef struct tree {
    stc_tensor total;
    stc_tree_layout layout;
} tree;

static stc_tensor level_of(const head *h, const tree *sums, int level) {
    if (level < sums->layout.first_level)
        return sums->total;
    int64_t offset = sums->layout.offset + (level - sums->layout.first_level) * sums->layout.stride;
    return (stc_tensor){sums->total.type, stc_head_workspace(&h->walk, offset)};
}

// Adds up the subtrees that a leaf completes.
static void finish_leaf(const head *h, const tree *sums, int leaf) {
    for (int level = stc_tree_level(leaf); level >= stc_tree_level(leaf + 1); level--)
        add(h, level_of(h, sums, level), level_of(h, sums, level - 1));
}

// Of the current slice of dweight or dbias.
static tree tree_over_tokens(const head *h, const stc_tensor *gradient) {
    stc_type type = gradient->type;
    type.shape[0] = h->call.slice_columns;
    return (tree){part_of(gradient, h->slice * stc_type_elements(type), type),
                  gradient == h->call.dweight ? h->chunks.dweight : h->chunks.dbias};
}

// ---- A chunk ----

typedef struct chunk {
    int token_slice;
    int64_t first, rows;
    stc_tensor x, logits;
} chunk;

static void softmax(const head *h, const chunk *k) {
    const stc_sliced_head_call *c = &h->call;
    int64_t column = h->slice * c->slice_columns;
    stc_cuda_tokens tokens = {
        .classes = {.rows = k->rows,
                    .columns = c->slice_columns,
                    .classes = stc_classes_among(c, column, c->slice_columns),
                    .logits = stc_cuda_array_of(&k->logits),
                    .targets = stc_cuda_array_of(c->targets)},
        .first_row = k->first,
        .first_class = c->first_class + column,
    };
    if (c->statistics) {
        stc_cuda_slice_statistics(h->walk.queue, &tokens, c->classes,
                                  stc_cuda_from(c->statistics, 2 * c->tokens * h->slice));
        return;
    }
    tokens.classes.log_sum_exp = c->log_sum_exp->data;
    tokens.dlosses = c->dlosses->data;
    tokens.dlogits = k->logits.data;
    stc_cuda_token_losses(h->walk.queue, &tokens);
}

static stc_status store_dx(head *h, const chunk *k) {
    static const stc_weight_layout in_out = STC_IN_OUT;
    const stc_sliced_head_call *c = &h->call;
    stc_tensor leaf = level_of(h, &(tree){*c->dx, h->chunks.dx}, stc_tree_level(h->slice));
    stc_tensor rows = part_of(&leaf, k->first * c->width, STC_TYPE(STC_F32, k->rows, c->width));
    stc_tensor result = rows;
    if (h->chunks.dx_rows >= 0)
        result.data = stc_head_workspace(&h->walk, h->chunks.dx_rows);
    STC_TRY(stc_head_apply(&h->walk, &stc_op_linear, &in_out,
                           STC_HEAD_INPUTS(&k->logits, &h->weight), result, false));
    if (h->chunks.dx_rows >= 0)
        copy(h, result, rows);
    return STC_OK;
}

// Adds a chunk to dweight or dbias.
static stc_status add_over_tokens(head *h, const chunk *k, const stc_tensor *gradient) {
    const stc_sliced_head_call *c = &h->call;
    tree sums = tree_over_tokens(h, gradient);
    bool in_place = sums.layout.first_level, accumulates = stc_head_accumulates(&h->walk, gradient);
    int64_t start = k->token_slice * c->slice_tokens, end = k->first + k->rows;
    bool adds = k->first > start || (in_place && accumulates);
    stc_tensor leaf = level_of(h, &sums, stc_tree_level(k->token_slice));
    if (gradient == c->dweight)
        STC_TRY(stc_head_apply(&h->walk, &stc_op_linear_gradient, NULL,
                               STC_HEAD_INPUTS(&k->logits, &k->x), leaf, adds));
    else
        STC_TRY(stc_head_apply(&h->walk, &stc_op_sum_rows, &leaf.type, STC_HEAD_INPUTS(&k->logits),
                               leaf, adds));
    if (end < start + c->slice_tokens)
        return STC_OK;
    finish_leaf(h, &sums, k->token_slice);
    if (!in_place && k->token_slice == c->token_slices - 1)
        (accumulates ? add : copy)(h, level_of(h, &sums, 0), sums.total);
    return STC_OK;
}

static stc_status walk_chunk(head *h, int token_slice, int64_t first, int64_t rows) {
    static const stc_weight_layout out_in = STC_OUT_IN;
    const stc_sliced_head_call *c = &h->call;
    stc_tensor x = part_of(c->x, first * c->width, STC_TYPE(c->dtype, rows, c->width));
    chunk k = {token_slice,
               first,
               rows,
               staged(h, x, h->chunks.x),
               {STC_TYPE(c->dtype, rows, c->slice_columns), stc_head_workspace(&h->walk, 0)}};
    STC_TRY(stc_head_apply(&h->walk, &stc_op_linear, &out_in,
                           STC_HEAD_INPUTS(&k.x, &h->weight, c->bias ? &h->bias : NULL), k.logits,
                           false));
    if (h->walk.queue)
        softmax(h, &k);
    if (c->dx)
        STC_TRY(store_dx(h, &k));
    if (c->dweight)
        STC_TRY(add_over_tokens(h, &k, c->dweight));
    return c->dbias ? add_over_tokens(h, &k, c->dbias) : STC_OK;
}

// ---- The whole ----

static stc_tensor slice_of(const head *h, const stc_tensor *parameter, int64_t offset) {
    stc_type type = parameter->type;
    type.shape[0] = h->call.slice_columns;
    return staged(h, part_of(parameter, h->slice * stc_type_elements(type), type), offset);
}

// With no rows a token slice still has one chunk, which stores zeros.
static stc_status walk_slice(head *h) {
    const stc_sliced_head_call *c = &h->call;
    h->weight = slice_of(h, c->weight, h->chunks.weight);
    if (c->bias)
        h->bias = slice_of(h, c->bias, h->chunks.bias);
    for (int token_slice = 0; token_slice < c->token_slices; token_slice++) {
        int64_t first = token_slice * c->slice_tokens, end = first + c->slice_tokens;
        do {
            STC_TRY(walk_chunk(h, token_slice, first, stc_min(h->chunks.rows, end - first)));
            first += h->chunks.rows;
        } while (first < end);
    }
    if (c->dx)
        finish_leaf(h, &(tree){*c->dx, h->chunks.dx}, h->slice);
    return STC_OK;
}

static head head_of(const stc_cuda_queue *queue, const stc_launch *launch) {
    head h = {stc_head_walk_of(queue, launch), .call = stc_sliced_head_call_of(&launch->call)};
    h.chunks = stc_sliced_head_chunks_of(&h.call);
    h.walk.rest = h.chunks.rest;
    return h;
}

// All slices have the shapes of the first.
bool stc_cuda_plan_sliced_head(const stc_launch *launch, stc_choice *choice) {
    head h = head_of(NULL, launch);
    stc_status_free(walk_slice(&h)); // which cannot fail, as it calls no library
    choice->shared_bytes = stc_head_walk_bytes(&h.walk);
    return !h.walk.refused && stc_dtype_widened(h.call.dtype) == STC_F32 &&
           (launch->fusion == STC_FUSE_NOTHING || stc_sliced_head_can_accumulate(&h.call));
}

stc_status stc_cuda_run_sliced_head(const stc_cuda_queue *queue, const stc_launch *launch) {
    head h = head_of(queue, launch);
    for (h.slice = 0; h.slice < h.call.slices; h.slice++)
        STC_TRY(walk_slice(&h));
    return STC_OK;
}
