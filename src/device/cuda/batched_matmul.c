// The binding of the batched matmul.
#include "device/cuda/batched_matmul.h"

#include "device/cuda/bind/bind.h"
#include "device/cuda/context.h"

static bool plan(const stc_launch *launch, stc_choice *choice) {
    stc_blas_batches batches = stc_blas_batches_of(&launch->call);
    const stc_blas_shape *shape = &batches.shape;
    choice->shared_bytes = batches.workspace_bytes;
    choice->further_launches = batches.further_calls;
    return !(launch->fusion == STC_FUSE_ACCUMULATE && batches.totals) &&
           stc_max(shape->m, stc_max(shape->n, shape->k)) <= INT32_MAX;
}

typedef struct work {
    const stc_cuda_queue *queue;
    const stc_launch *launch;
    stc_blas_batches batches;
    char *workspace;
    stc_tensor sums; // the output, or its f32 totals
} work;

// All the terms of `count` results, from those at `first` on.
static stc_status multiply_matrices(const work *w, stc_offsets first, int64_t count) {
    stc_cuda_context *context = stc_context_of_queue(w->queue);
    const stc_call *call = &w->launch->call;
    stc_blas_shape shape = w->batches.shape;
    shape.batch.count = count;
    for (int64_t term = 0, terms = stc_nest_turns(&w->batches.terms); term < terms; term++) {
        stc_offsets at = stc_nest_at(&w->batches.terms, term);
        void *c = stc_cuda_from(&w->sums, first.y);
        stc_blas_operands operands = {
            .a = stc_cuda_from(&call->inputs[0], first.a + at.a),
            .b = stc_cuda_from(&call->inputs[1], first.b + at.b),
            .addend = term || w->launch->fusion == STC_FUSE_ACCUMULATE ? c : NULL,
            .c = c,
            .workspace = w->workspace,
        };
        if ((term || first.y) && !context->capturing)
            STC_TRY(stc_cuda_throttle(context));
        STC_TRY(stc_blas_multiply(context->blas, &shape, &operands, w->queue->stream));
    }
    return STC_OK;
}

static stc_status multiply_all(const work *w) {
    stc_loop strided = w->batches.strided;
    for (int64_t turn = 0, turns = stc_nest_turns(&w->batches.results); turn < turns; turn++) {
        stc_offsets at = stc_nest_at(&w->batches.results, turn);
        for (int64_t done = 0; done < strided.count; done += STC_BLAS_MOST_MATRICES) {
            stc_offsets first = {at.a + done * strided.strides.a, at.b + done * strided.strides.b,
                                 at.y + done * strided.strides.y};
            STC_TRY(
                multiply_matrices(w, first, stc_min(strided.count - done, STC_BLAS_MOST_MATRICES)));
        }
    }
    return STC_OK;
}

static stc_status multiply(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_tensor *y = &launch->call.outputs[0];
    work w = {queue, launch, stc_blas_batches_of(&launch->call), launch->shared, *y};
    if (!w.batches.shape.k && launch->fusion == STC_FUSE_NOTHING)
        stc_cuda_clear(queue, stc_type_bytes(y->type), y->data);
    if (!w.batches.shape.k || !stc_type_elements(y->type))
        return STC_OK;
    w.workspace += -(uintptr_t)w.workspace % STC_BLAS_WORKSPACE_ALIGNMENT;
    if (!w.batches.totals)
        return multiply_all(&w);
    w.sums.type.dtype = STC_F32;
    w.sums.data = w.workspace + w.batches.totals;
    STC_TRY(multiply_all(&w));
    stc_cuda_cast(queue, stc_type_elements(y->type), stc_cuda_array_of(&w.sums),
                  stc_cuda_array_of(y));
    return STC_OK;
}

static stc_status run(const stc_cuda_queue *queue, const stc_launch *launch) {
    return stc_cuda_run_relaxed(multiply, queue, launch);
}

const stc_cuda_binding stc_cuda_batched_matmul_bindings[] = {
    {.op = &stc_op_batched_matmul, .run = run, .plan = plan, .fusions = STC_CUDA_ACCUMULATES},
    {0},
};
