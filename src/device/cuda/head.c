// The binding of the head and its loss: for each chunk of rows, the matmuls of matmul.c with our
// softmax between them. Their shapes are fixed when they are captured, so they cover the rows that
// have no target too. The softmax skips those.
#include "device/cuda/bind/bind.h"

#include "device/cuda/blas.h"
#include "device/cuda/head_chunks.h"
#include "graph/sum.h"

// One walk over the chunks serves all three of a binding's functions.
typedef enum purpose { PLAN, PREPARE, RUN } purpose;

typedef struct head {
    purpose purpose;
    const stc_cuda_queue *queue;
    const stc_launch *launch;
    stc_head_call call;
    stc_head_chunks chunks;
    stc_tensor wide_weight;
    char *workspace; // NULL unless it runs
    int64_t rest_bytes;
    bool refused;
} head;

static void *in_workspace(const head *h, int64_t offset) {
    return h->workspace ? h->workspace + offset : NULL;
}

// Runs another op's binding, on the rest of the workspace. `inputs` ends at its third or at a NULL.
static stc_status apply(head *h, const stc_op *op, const void *attributes,
                        const stc_tensor *const inputs[3], stc_tensor output, bool adds) {
    stc_launch launch = {
        .op = op,
        .call = {.attributes = attributes, .output_count = 1, .outputs = {output}},
        .fusion = adds ? STC_FUSE_ACCUMULATE : STC_FUSE_NOTHING,
        .extra = adds ? output.data : NULL,
        .shared = in_workspace(h, h->chunks.rest),
    };
    launch.call.device = h->launch->call.device;
    for (int i = 0; i < 3 && inputs[i]; i++)
        launch.call.inputs[launch.call.input_count++] = *inputs[i];
    stc_choice choice = {0};
    const stc_cuda_binding *binding = stc_cuda_choose_binding(&launch, &choice);
    h->refused |= !binding;
    h->rest_bytes = stc_max(h->rest_bytes, choice.shared_bytes);
    if (binding && h->purpose == PREPARE && binding->prepare)
        return binding->prepare(h->queue, &launch);
    return binding && h->purpose == RUN ? binding->run(h->queue, &launch) : STC_OK;
}

#define INPUTS(...) ((const stc_tensor *const[3]){__VA_ARGS__})

static bool accumulates(const head *h, const stc_tensor *gradient) {
    return h->launch->fusion == STC_FUSE_ACCUMULATE && gradient == h->launch->call.outputs;
}

// Where a gradient is added up: in its own memory if that is f32.
static stc_tensor total_of(const head *h, const stc_tensor *gradient) {
    stc_tensor total = *gradient;
    if (total.type.dtype != STC_F32)
        total.data =
            in_workspace(h, gradient == h->call.dweight ? h->chunks.dweight : h->chunks.dbias);
    total.type.dtype = STC_F32;
    return total;
}

// Between the 16-bit gradients and their totals.
static void transfer(const head *h, bool starting) {
    const stc_tensor *gradients[] = {h->call.dweight, h->call.dbias};
    for (int i = 0; h->purpose == RUN && i < STC_COUNT(gradients); i++) {
        const stc_tensor *own = gradients[i];
        if (!own || own->type.dtype == STC_F32 || (starting && !accumulates(h, own)))
            continue;
        stc_tensor total = total_of(h, own);
        stc_cuda_cast(h->queue, stc_type_elements(own->type),
                      stc_cuda_array_of(starting ? own : &total),
                      stc_cuda_array_of(starting ? &total : own));
    }
}

// Some rows of x or dx, which may be NULL.
static stc_tensor rows_of(const head *h, const stc_tensor *x, int64_t first, int64_t rows) {
    return (stc_tensor){STC_TYPE(h->call.dtype, rows, h->call.width),
                        x ? stc_cuda_from(x, first * h->call.width) : NULL};
}

static void softmax(const head *h, int64_t first, const stc_tensor *logits, void *dlogits) {
    const stc_head_call *c = &h->call;
    stc_cuda_tokens tokens = {
        .classes = {.rows = logits->type.shape[0],
                    .columns = c->columns,
                    .classes = c->classes,
                    .logits = stc_cuda_array_of(logits),
                    .targets = {c->targets->type.dtype, stc_cuda_from(c->targets, first)},
                    .log_sum_exp = c->log_sum_exp ? c->log_sum_exp->data : NULL},
        .first_row = first,
        .losses = c->losses ? stc_cuda_from(c->losses, first) : NULL,
        .dlosses = c->dlosses ? stc_cuda_from(c->dlosses, first) : NULL,
        .dlogits = dlogits,
    };
    stc_cuda_token_losses(h->queue, &tokens);
}

static stc_status walk_chunk(head *h, int64_t first, int64_t rows) {
    static const stc_weight_layout out_in = STC_OUT_IN, in_out = STC_IN_OUT;
    const stc_head_call *c = &h->call;
    stc_tensor x = rows_of(h, c->x, first, rows);
    stc_tensor chunk = {STC_TYPE(c->dtype, rows, c->columns), in_workspace(h, h->chunks.logits)};
    const stc_tensor *logits = c->logits ? c->logits : &chunk;
    const stc_tensor *dlogits = c->dlogits ? c->dlogits : logits;
    if (c->losses)
        STC_TRY(apply(h, &stc_op_linear, &out_in, INPUTS(&x, c->weight, c->bias), *logits, false));
    if (h->purpose == RUN && (c->losses || c->dlosses))
        softmax(h, first, logits, dlogits->data);
    if (c->dx)
        STC_TRY(apply(h, &stc_op_linear, &in_out, INPUTS(dlogits, c->weight),
                      rows_of(h, c->dx, first, rows), false));
    if (c->dweight)
        STC_TRY(apply(h, &stc_op_linear_gradient, NULL, INPUTS(dlogits, &x),
                      total_of(h, c->dweight), first || accumulates(h, c->dweight)));
    if (!c->dbias)
        return STC_OK;
    stc_tensor dbias = total_of(h, c->dbias);
    return apply(h, &stc_op_sum_rows, &dbias.type, INPUTS(dlogits), dbias,
                 first || accumulates(h, c->dbias));
}

static void widen_weight(head *h) {
    const stc_tensor *own = h->call.weight;
    if (!own || own->type.dtype == h->call.dtype)
        return;
    h->wide_weight = (stc_tensor){own->type, in_workspace(h, h->chunks.weight)};
    h->wide_weight.type.dtype = h->call.dtype;
    h->call.weight = &h->wide_weight;
    if (h->purpose == RUN)
        stc_cuda_cast(h->queue, stc_type_elements(own->type), stc_cuda_array_of(own),
                      stc_cuda_array_of(&h->wide_weight));
}

// With no rows there is still one chunk, which stores zeros.
static stc_status walk(head *h) {
    h->call = stc_head_call_of(h->launch->op, &h->launch->call);
    h->chunks = stc_head_chunks_of(&h->call);
    int64_t rows = h->call.rows, each = h->chunks.rows, first = 0;
    widen_weight(h);
    transfer(h, true);
    do {
        // All between the second and the last are alike.
        if (h->purpose != RUN && first > each)
            first = (rows - 1) / each * each;
        STC_TRY(walk_chunk(h, first, stc_min(each, rows - first)));
        first += each;
    } while (first < rows);
    transfer(h, false);
    return STC_OK;
}

static bool plan(const stc_launch *launch, stc_choice *choice) {
    head h = {.purpose = PLAN, .launch = launch};
    stc_status_free(walk(&h)); // which cannot fail, as it calls no library
    choice->shared_bytes = STC_BLAS_WORKSPACE_ALIGNMENT + h.chunks.rest + h.rest_bytes;
    bool adds_up = launch->fusion == STC_FUSE_NOTHING || accumulates(&h, h.call.dweight) ||
                   accumulates(&h, h.call.dbias);
    return !h.refused && adds_up && stc_dtype_widened(h.call.dtype) == STC_F32;
}

static stc_status prepare(const stc_cuda_queue *queue, const stc_launch *launch) {
    return walk(&(head){.purpose = PREPARE, .queue = queue, .launch = launch});
}

static stc_status run(const stc_cuda_queue *queue, const stc_launch *launch) {
    char *workspace = launch->shared;
    workspace += -(uintptr_t)workspace % STC_BLAS_WORKSPACE_ALIGNMENT;
    return walk(&(head){.purpose = RUN, .queue = queue, .launch = launch, .workspace = workspace});
}

const stc_cuda_binding stc_cuda_head_bindings[] = {
    {&stc_op_head, run, plan, 0, prepare},
    {&stc_op_head_gradient, run, plan, STC_CUDA_ACCUMULATES, prepare},
    {&stc_op_head_weight_gradient, run, plan, STC_CUDA_ACCUMULATES, prepare},
    {0},
};
