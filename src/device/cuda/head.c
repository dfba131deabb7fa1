// The binding of the head and its loss: for each chunk of rows, the matmuls of matmul.c with our
// softmax between them. The host sets a matmul's shape, so rows with no target are left out when it
// has counted them. The GPU then finds the others, and each chunk gathers its own.
#include "device/cuda/head.h"

#include "device/cuda/blas.h"
#include "device/cuda/head_chunks.h"
#include "graph/sum.h"

stc_head_walk stc_head_walk_of(const stc_cuda_queue *queue, const stc_launch *launch) {
    char *workspace = queue ? launch->shared : NULL;
    if (workspace)
        workspace += -(uintptr_t)workspace % STC_BLAS_WORKSPACE_ALIGNMENT;
    return (stc_head_walk){.launch = launch, .queue = queue, .workspace = workspace};
}

int64_t stc_head_walk_bytes(const stc_head_walk *walk) {
    return STC_BLAS_WORKSPACE_ALIGNMENT + walk->rest + walk->rest_bytes;
}

stc_status stc_head_apply(stc_head_walk *walk, const stc_op *op, const void *attributes,
                          const stc_tensor *const inputs[3], stc_tensor output, bool adds) {
    stc_launch launch = {
        .op = op,
        .call = {.attributes = attributes, .output_count = 1, .outputs = {output}},
        .fusion = adds ? STC_FUSE_ACCUMULATE : STC_FUSE_NOTHING,
        .extra = adds ? output.data : NULL,
        .shared = stc_head_workspace(walk, walk->rest),
    };
    launch.call.device = walk->launch->call.device;
    for (int i = 0; i < 3 && inputs[i]; i++)
        launch.call.inputs[launch.call.input_count++] = *inputs[i];
    stc_choice choice = {0};
    const stc_cuda_binding *binding = stc_cuda_choose_binding(&launch, &choice);
    walk->refused |= !binding;
    walk->rest_bytes = stc_max(walk->rest_bytes, choice.shared_bytes);
    return binding && walk->queue ? binding->run(walk->queue, &launch) : STC_OK;
}

typedef struct head {
    stc_head_walk walk;
    stc_head_call call;
    stc_head_chunks chunks;
    stc_tensor wide_weight;
    bool gathers;
} head;

// Where a gradient is added up: in its own memory if that is f32.
static stc_tensor total_of(const head *h, const stc_tensor *gradient) {
    stc_tensor total = *gradient;
    if (total.type.dtype != STC_F32)
        total.data = stc_head_workspace(&h->walk, gradient == h->call.dweight ? h->chunks.dweight
                                                                              : h->chunks.dbias);
    total.type.dtype = STC_F32;
    return total;
}

// Between the 16-bit gradients and their totals.
static void transfer(const head *h, bool starting) {
    const stc_tensor *gradients[] = {h->call.dweight, h->call.dbias};
    for (int i = 0; h->walk.queue && i < STC_COUNT(gradients); i++) {
        const stc_tensor *own = gradients[i];
        if (!own || own->type.dtype == STC_F32 ||
            (starting && !stc_head_accumulates(&h->walk, own)))
            continue;
        stc_tensor total = total_of(h, own);
        stc_cuda_cast(h->walk.queue, stc_type_elements(own->type),
                      stc_cuda_array_of(starting ? own : &total),
                      stc_cuda_array_of(starting ? &total : own));
    }
}

// A chunk's rows of x or dx, which may be NULL. Gathered ones lie in the same place for both.
static stc_tensor rows_of(const head *h, const stc_tensor *x, int64_t first, int64_t rows) {
    return (stc_tensor){STC_TYPE(h->call.dtype, rows, h->call.width),
                        h->gathers ? stc_head_workspace(&h->walk, h->chunks.gathered)
                        : x        ? stc_cuda_from(x, first * h->call.width)
                                   : NULL};
}

static int32_t *order_of(const head *h) {
    return h->gathers ? stc_head_workspace(&h->walk, h->chunks.order) : NULL;
}

// Gathers a chunk of x, or scatters one of dx.
static void move_rows(const head *h, const stc_tensor *whole, int64_t first, int64_t rows) {
    if (!h->walk.queue || !h->gathers)
        return;
    stc_cuda_lookup lookup = {rows, h->call.rows, h->call.width,
                              .indices = {STC_I32, order_of(h) + first}};
    (whole == h->call.x ? stc_cuda_look_up
                        : stc_cuda_store_rows)(h->walk.queue, &lookup, stc_cuda_array_of(whole),
                                               stc_head_workspace(&h->walk, h->chunks.gathered));
}

static void *data_of(const stc_tensor *tensor) {
    return tensor ? tensor->data : NULL;
}

static void softmax(const head *h, int64_t first, const stc_tensor *logits, int64_t rows) {
    const stc_head_call *c = &h->call;
    stc_cuda_tokens tokens = {
        .classes = {.rows = rows,
                    .columns = c->columns,
                    .classes = c->classes,
                    .logits = stc_cuda_array_of(logits),
                    .targets = stc_cuda_array_of(c->targets),
                    .log_sum_exp = data_of(c->log_sum_exp)},
        .first_row = first,
        .order = order_of(h),
        .losses = data_of(c->losses),
        .dlosses = data_of(c->dlosses),
        .dlogits = data_of(c->dlogits ? c->dlogits : logits),
    };
    stc_cuda_token_losses(h->walk.queue, &tokens);
}

// A chunk's logits or their gradient. Kept ones have only one chunk.
static stc_tensor logits_of(const head *h, const stc_tensor *kept, int64_t rows) {
    return (stc_tensor){STC_TYPE(h->call.dtype, rows, h->call.columns),
                        kept ? kept->data : stc_head_workspace(&h->walk, h->chunks.logits)};
}

static stc_status walk_chunk(head *h, int64_t first, int64_t rows) {
    static const stc_weight_layout out_in = STC_OUT_IN, in_out = STC_IN_OUT;
    const stc_head_call *c = &h->call;
    stc_tensor x = rows_of(h, c->x, first, rows);
    stc_tensor logits = logits_of(h, c->logits, rows), dlogits = logits_of(h, c->dlogits, rows);
    if (c->losses || c->dweight)
        move_rows(h, c->x, first, rows);
    if (c->losses)
        STC_TRY(stc_head_apply(&h->walk, &stc_op_linear, &out_in,
                               STC_HEAD_INPUTS(&x, c->weight, c->bias), logits, false));
    if (h->walk.queue && (c->losses || c->dlosses))
        softmax(h, first, &logits, rows);
    if (c->dweight)
        STC_TRY(stc_head_apply(&h->walk, &stc_op_linear_gradient, NULL,
                               STC_HEAD_INPUTS(&dlogits, &x), total_of(h, c->dweight),
                               first || stc_head_accumulates(&h->walk, c->dweight)));
    if (c->dx) {
        STC_TRY(stc_head_apply(&h->walk, &stc_op_linear, &in_out,
                               STC_HEAD_INPUTS(&dlogits, c->weight), rows_of(h, c->dx, first, rows),
                               false));
        move_rows(h, c->dx, first, rows);
    }
    if (!c->dbias)
        return STC_OK;
    stc_tensor dbias = total_of(h, c->dbias);
    return stc_head_apply(&h->walk, &stc_op_sum_rows, &dbias.type, STC_HEAD_INPUTS(&dlogits), dbias,
                          first || stc_head_accumulates(&h->walk, c->dbias));
}

static void widen_weight(head *h) {
    const stc_tensor *own = h->call.weight;
    if (!own || own->type.dtype == h->call.dtype)
        return;
    h->wide_weight = (stc_tensor){own->type, stc_head_workspace(&h->walk, h->chunks.weight)};
    h->wide_weight.type.dtype = h->call.dtype;
    h->call.weight = &h->wide_weight;
    if (h->walk.queue)
        stc_cuda_cast(h->walk.queue, stc_type_elements(own->type), stc_cuda_array_of(own),
                      stc_cuda_array_of(&h->wide_weight));
}

// With no rows there is still one chunk, which stores zeros.
static stc_status walk_chunks(head *h, int64_t rows) {
    int64_t first = 0;
    do {
        STC_TRY(walk_chunk(h, first, stc_min(h->chunks.rows, rows - first)));
        first += h->chunks.rows;
    } while (first < rows);
    return STC_OK;
}

// From here on, the rows that have a target come first. Those that are left out keep these zeros.
static void start_gathering(head *h) {
    const stc_head_call *c = &h->call;
    h->gathers = true;
    if (!h->walk.queue)
        return;
    stc_cuda_order_by_target(h->walk.queue, c->rows, stc_cuda_array_of(c->targets), order_of(h));
    const stc_tensor *results[] = {c->losses, c->dx};
    for (int i = 0; i < STC_COUNT(results); i++)
        if (results[i])
            stc_cuda_fill(h->walk.queue, stc_type_elements(results[i]->type), &(float){0},
                          stc_cuda_array_of(results[i]));
}

// Each size that a gathered chunk can have, as the first chunk and as a later one.
static stc_status walk_every_size(head *h) {
    int64_t each = h->chunks.rows;
    start_gathering(h);
    for (int64_t rows = 0; rows <= each && rows < h->call.rows; rows += h->chunks.tile_rows) {
        STC_TRY(walk_chunk(h, 0, rows));
        if (rows && each + rows < h->call.rows)
            STC_TRY(walk_chunk(h, each, rows));
    }
    return STC_OK;
}

static stc_status walk(head *h, int64_t ignored_rows) {
    h->call = stc_head_call_of(h->walk.launch->op, &h->walk.launch->call);
    h->chunks = stc_head_chunks_of(&h->call);
    h->walk.rest = h->chunks.rest;
    int64_t rows = h->call.rows;
    widen_weight(h);
    transfer(h, true);
    if (ignored_rows > 0) {
        start_gathering(h);
        rows = stc_round_up(rows - ignored_rows, h->chunks.tile_rows);
    }
    STC_TRY(walk_chunks(h, rows));
    if (ignored_rows == STC_ANY_IGNORED_ROWS && h->chunks.tile_rows)
        STC_TRY(walk_every_size(h));
    transfer(h, false);
    return STC_OK;
}

static bool plan(const stc_launch *launch, stc_choice *choice) {
    head h = {.walk = stc_head_walk_of(NULL, launch)};
    stc_status_free(walk(&h, STC_ANY_IGNORED_ROWS)); // which cannot fail, as it calls no library
    choice->shared_bytes = stc_head_walk_bytes(&h.walk);
    choice->least_ignored_rows = h.chunks.tile_rows;
    bool adds_up = launch->fusion == STC_FUSE_NOTHING ||
                   stc_head_accumulates(&h.walk, h.call.dweight) ||
                   stc_head_accumulates(&h.walk, h.call.dbias);
    return !h.walk.refused && adds_up && stc_dtype_widened(h.call.dtype) == STC_F32;
}

static stc_status run(const stc_cuda_queue *queue, const stc_launch *launch) {
    return walk(&(head){.walk = stc_head_walk_of(queue, launch)}, launch->ignored_rows);
}

const stc_cuda_binding stc_cuda_head_bindings[] = {
    {.op = &stc_op_head, .run = run, .plan = plan},
    {.op = &stc_op_head_gradient, .run = run, .plan = plan, .fusions = STC_CUDA_ACCUMULATES},
    {.op = &stc_op_head_weight_gradient, .run = run, .plan = plan, .fusions = STC_CUDA_ACCUMULATES},
    {.op = &stc_op_head_statistics,
     .run = stc_cuda_run_sliced_head,
     .plan = stc_cuda_plan_sliced_head},
    {.op = &stc_op_sliced_head_gradient,
     .run = stc_cuda_run_sliced_head,
     .plan = stc_cuda_plan_sliced_head,
     .fusions = STC_CUDA_ACCUMULATES},
    {0},
};
