#include "device/meta.h"

#include "base/status.h"
#include "device/cuda/batched_matmul.h"
#include "device/cuda/blas.h"
#include "device/cuda/cudnn/chunk.h"
#include "device/cuda/head_chunks.h"
#include "device/cuda/kernels/attention/attention.h"
#include "device/cuda/kernels/indexing.h"
#include "device/cuda/sliced_blocks.h"
#include "ops/indexing/constant.h"
#include "ops/ops.h"

// Our own kernels get their workspace even where cuDNN is tried first.
static int64_t attention_bytes(const stc_launch *launch) {
    const stc_attention_options *options = launch->call.attributes;
    stc_attention_shape shape = stc_attention_shape_of(&launch->call);
    stc_cuda_attention own = {.rows = shape.rows,
                              .sources = (int)shape.sources,
                              .heads = options->heads,
                              .key_heads = options->key_heads,
                              .head_size = (int)shape.head_size};
    return stc_max(stc_cudnn_chunk_of(launch).workspace_bytes,
                   launch->op == &stc_op_attention_gradient ? stc_cuda_group_terms_bytes(&own) : 0);
}

// Only NVIDIA's libraries, attention's gradient, the head's logits and scatters need much
// workspace.
static int64_t workspace_bytes(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    if (stc_op_is_attention(launch->op))
        return attention_bytes(launch);
    if (stc_op_is_sliced_head(launch->op)) {
        stc_sliced_head_call head = stc_sliced_head_call_of(call);
        stc_sliced_head_chunks chunks = stc_sliced_head_chunks_of(&head);
        return chunks.rest + stc_blas_workspace_bytes(&(stc_blas_shape){
                                 .m = chunks.rows, .n = head.slice_columns, .k = head.width});
    }
    if (stc_op_is_head(launch->op)) {
        stc_head_call head = stc_head_call_of(launch->op, call);
        stc_head_chunks chunks = stc_head_chunks_of(&head);
        return chunks.rest + stc_blas_workspace_bytes(&(stc_blas_shape){
                                 .m = chunks.rows, .n = head.columns, .k = head.width});
    }
    if (launch->op == &stc_op_sliced_matmul)
        return stc_sliced_blocks_of(call).workspace_bytes;
    if (launch->op == &stc_op_batched_matmul)
        return stc_blas_batches_of(call).workspace_bytes;
    if (launch->op == &stc_op_scatter_add || launch->op == &stc_op_gather_gradient)
        return stc_cuda_scatter_add_workspace(stc_gather_shape_of(call),
                                              call->outputs[0].type.dtype);
    if (!stc_op_is_matmul(launch->op))
        return 0;
    return stc_blas_workspace_bytes(&(stc_blas_shape){.m = stc_type_rows(call->inputs[0].type),
                                                      .n = stc_type_columns(call->outputs[0].type),
                                                      .k = stc_type_columns(call->inputs[0].type)});
}

static int64_t further_launches(const stc_launch *launch) {
    if (launch->op == &stc_op_batched_matmul)
        return stc_blas_batches_of(&launch->call).further_calls;
    return launch->op == &stc_op_constant
               ? stc_type_bytes(launch->call.outputs[0].type) / STC_CUDA_LITERAL_BYTES
               : 0;
}

// Of the fusions, only accumulation changes memory much: it spares a buffer of a weight's size.
static bool choose(const stc_launch *launch, stc_choice *out_choice) {
    *out_choice = (stc_choice){.shared_bytes = workspace_bytes(launch),
                               .prepacked_input = -1,
                               .further_launches = further_launches(launch)};
    bool rounds = launch->op == &stc_op_sliced_matmul && stc_sliced_matmul_rounds(&launch->call);
    return launch->fusion == STC_FUSE_NOTHING || (launch->fusion == STC_FUSE_ACCUMULATE && !rounds);
}

static stc_status check_cudnn(stc_device *device, int capability, const stc_launch *launch) {
    (void)device;
    stc_cudnn_chunk chunk = stc_cudnn_chunk_of(launch);
    const char *obstacle =
        chunk.obstacle ? chunk.obstacle : stc_cudnn_known_obstacle(&chunk.shape, capability);
    STC_REQUIRE(!obstacle, "%s", obstacle);
    return STC_OK;
}

static const stc_accelerator accelerator = {.check_cudnn = check_cudnn};

const stc_backend stc_meta_backend = {
    .name = "described GPU", .accelerator = &accelerator, .choose = choose};
