// The binding of the sliced matmul. cuBLASLt chooses its algorithm by sizes, strides and alignment,
// and the last two would follow the degree. So it is given only dense, aligned blocks of one shape,
// with an f32 result, and a kernel of ours adds those up.
#include "device/cuda/bind/bind.h"

#include "device/cuda/context.h"
#include "device/cuda/sliced_blocks.h"

typedef struct work {
    const stc_cuda_queue *queue;
    const stc_launch *launch;
    const stc_sliced_matmul *slices;
    stc_sliced_blocks blocks;
    char *workspace;
} work;

static const stc_sliced_operand *operand_of(const work *w, int input) {
    return input ? &w->blocks.b : &w->blocks.a;
}

static char *block_at(const work *w, int input, int slice, int inner_slice) {
    const stc_sliced_operand *x = operand_of(w, input);
    char *first = x->is_copied ? w->workspace + x->offset : w->launch->call.inputs[input].data;
    return first + (slice * w->slices->inner_slices + inner_slice) * x->block_bytes;
}

// The copy has a slice's parts side by side.
static void copy_block(const work *w, int input, int slice, int inner_slice) {
    const stc_sliced_operand *x = operand_of(w, input);
    const stc_tensor *whole = &w->launch->call.inputs[input];
    int64_t size = stc_dtype_bytes(whole->type.dtype), parts = w->slices->inner_parts;
    int64_t part = stc_sliced_matmul_sizes(&w->launch->call).inner / parts;
    int64_t rest = part / w->slices->inner_slices, stride = stc_type_columns(whole->type);
    int64_t outer_first = slice * x->outer, inner_first = inner_slice * rest;
    stc_cuda_runs runs;
    if (x->inner_is_last)
        runs = (stc_cuda_runs){
            .counts = {x->outer, parts},
            .bytes = rest * size,
            .to_strides = {w->blocks.shape.k * size, rest * size},
            .from = stc_cuda_from(whole, outer_first * stride + inner_first),
            .from_strides = {stride * size, part * size},
        };
    else
        runs = (stc_cuda_runs){
            .counts = {parts, rest},
            .bytes = x->outer * size,
            .to_strides = {rest * x->padded_outer * size, x->padded_outer * size},
            .from = stc_cuda_from(whole, inner_first * stride + outer_first),
            .from_strides = {part * stride * size, stride * size},
        };
    runs.to = block_at(w, input, slice, inner_slice);
    stc_cuda_copy_runs(w->queue, &runs);
}

static void copy_operand(const work *w, int input) {
    const stc_sliced_operand *x = operand_of(w, input);
    if (x->is_padded)
        stc_cuda_clear(w->queue, x->block_bytes * x->slices * w->slices->inner_slices,
                       block_at(w, input, 0, 0));
    for (int slice = 0; x->is_copied && slice < x->slices; slice++)
        for (int inner_slice = 0; inner_slice < w->slices->inner_slices; inner_slice++)
            copy_block(w, input, slice, inner_slice);
}

static stc_status multiply_block(const work *w, int row_slice, int column_slice) {
    const stc_blas_shape *shape = &w->blocks.shape;
    const stc_tensor *c = &w->launch->call.outputs[0];
    float *products = (void *)(w->workspace + w->blocks.products);
    stc_cuda_tree tree = {
        .rows = w->blocks.a.outer,
        .columns = w->blocks.b.outer,
        .count = w->slices->inner_slices,
        .terms = products,
        .term_strides = {shape->m * shape->n, shape->n},
        .stride = stc_type_columns(c->type),
        .accumulates = w->launch->fusion == STC_FUSE_ACCUMULATE,
    };
    STC_TRY(stc_cuda_status(cudaGetLastError(), "cudaLaunchKernel"));
    for (int i = 0; i < tree.count; i++) {
        stc_blas_operands operands = {
            .a = block_at(w, 0, row_slice, i),
            .b = block_at(w, 1, column_slice, i),
            .c = products + i * tree.term_strides[0],
            .workspace = w->workspace,
        };
        STC_TRY(stc_blas_multiply(stc_context_of_queue(w->queue)->blas, shape, &operands,
                                  w->queue->stream));
    }
    int64_t corner = row_slice * tree.rows * tree.stride + column_slice * tree.columns;
    stc_cuda_sum_tree(w->queue, &tree, (stc_cuda_array){c->type.dtype, stc_cuda_from(c, corner)});
    return STC_OK;
}

static stc_status multiply(const stc_cuda_queue *queue, const stc_launch *launch) {
    work w = {queue, launch, launch->call.attributes, stc_sliced_blocks_of(&launch->call),
              launch->shared};
    const stc_tensor *c = &launch->call.outputs[0];
    if (!w.blocks.shape.k && launch->fusion == STC_FUSE_NOTHING)
        stc_cuda_clear(queue, stc_type_bytes(c->type), c->data);
    if (!w.blocks.shape.m || !w.blocks.shape.n || !w.blocks.shape.k)
        return STC_OK;
    w.workspace += -(uintptr_t)w.workspace % STC_BLAS_WORKSPACE_ALIGNMENT;
    copy_operand(&w, 0);
    copy_operand(&w, 1);
    for (int row_slice = 0; row_slice < w.slices->row_slices; row_slice++)
        for (int column_slice = 0; column_slice < w.slices->column_slices; column_slice++)
            STC_TRY(multiply_block(&w, row_slice, column_slice));
    return STC_OK;
}

static stc_status run(const stc_cuda_queue *queue, const stc_launch *launch) {
    return stc_cuda_run_relaxed(multiply, queue, launch);
}

static bool plan(const stc_launch *launch, stc_choice *choice) {
    stc_sliced_blocks blocks = stc_sliced_blocks_of(&launch->call);
    choice->shared_bytes = blocks.workspace_bytes;
    return stc_cuda_takes_floats(launch, choice) &&
           (launch->fusion == STC_FUSE_NOTHING || !stc_sliced_matmul_rounds(&launch->call)) &&
           stc_max(blocks.shape.m, stc_max(blocks.shape.n, blocks.shape.k)) <= INT32_MAX;
}

const stc_cuda_binding stc_cuda_sliced_matmul_bindings[] = {
    {.op = &stc_op_sliced_matmul, .run = run, .plan = plan, .fusions = STC_CUDA_ACCUMULATES},
    {0},
};
