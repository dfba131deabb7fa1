#include "ops/head_parts.h"

#include "base/memory.h"
#include "base/status.h"
#include "graph/rank_context.h"

#include <stdlib.h>
#include <string.h>

static stc_tensor new_tensor(const head_runner *runner, stc_type type) {
    void *data = stc_heap_allocate(runner->heap, stc_type_bytes(type) + 1, 1);
    if (!data)
        abort();
    return (stc_tensor){type, data};
}

// ---- One op ----

typedef struct blocks {
    stc_block items[16];
    int count;
} blocks;

static stc_status reserve(stc_device *device, blocks *all, int64_t bytes, void **out_data) {
    stc_block *block = &all->items[all->count++];
    STC_TRY(stc_device_reserve(device, block, bytes + 1));
    *out_data = block->data;
    return STC_OK;
}

static stc_status upload(stc_device *device, blocks *all, stc_tensor *tensor) {
    const void *contents = tensor->data;
    STC_TRY(reserve(device, all, stc_type_bytes(tensor->type), &tensor->data));
    device->backend->copy(device, tensor->data, contents, stc_type_bytes(tensor->type));
    return STC_OK;
}

static stc_status launch_on_device(const head_runner *runner, stc_launch launch, blocks *all) {
    stc_device *device = runner->device;
    const stc_backend *backend = device->backend;
    stc_call *call = &launch.call, on_host = *call;
    stc_choice choice = {.prepacked_input = -1};
    STC_REQUIRE(backend->choose(&launch, &choice), "there is no kernel");
    for (int i = 0; i < call->input_count; i++)
        if (stc_call_has(call, i))
            STC_TRY(upload(device, all, &call->inputs[i]));
    for (int i = 0; i < call->output_count; i++)
        STC_TRY(upload(device, all, &call->outputs[i]));
    call->device = backend->accelerator ? device : NULL;
    launch.extra = launch.fusion ? call->outputs[0].data : NULL;
    launch.workspace_bytes = stc_round_up(choice.workspace_bytes, STC_ALIGNMENT);
    STC_TRY(reserve(device, all, runner->threads * launch.workspace_bytes, &launch.workspace));
    STC_TRY(reserve(device, all, choice.shared_bytes, &launch.shared));
    STC_TRY(backend->launch(device, &choice, &launch));
    for (int i = 0; i < call->output_count; i++)
        backend->copy(device, on_host.outputs[i].data, call->outputs[i].data,
                      stc_type_bytes(call->outputs[i].type));
    return backend->synchronize(device);
}

stc_status run_head_op(const head_runner *runner, const stc_op *op, const void *attributes,
                       const stc_tensor *inputs, int count, int coordinate, stc_call *out_call) {
    stc_rank_context rank = {.coordinates = {[STC_AXIS_TP] = coordinate}};
    stc_launch launch = {op, .call = {attributes, count, 1, .rank = &rank}};
    stc_call *call = &launch.call;
    for (int i = 0; i < count; i++) {
        call->inputs[i] = inputs[i];
        call->absent |= (uint32_t)!inputs[i].data << i;
    }
    STC_TRY(op->infer(call));
    if (runner->fuses && runner->device && op == &stc_op_sliced_head_gradient &&
        ((const stc_sliced_head *)attributes)->flags & (STC_HEAD_DWEIGHT | STC_HEAD_DBIAS))
        launch.fusion = STC_FUSE_ACCUMULATE;
    for (int i = 0; i < call->output_count; i++) {
        call->outputs[i] = new_tensor(runner, call->outputs[i].type);
        if (i || !launch.fusion) // NaN
            memset(call->outputs[i].data, 0xff, (size_t)stc_type_bytes(call->outputs[i].type));
    }
    for (int64_t i = 0;
         runner->held != 0 && launch.fusion && i < stc_type_elements(call->outputs[0].type); i++)
        stc_tensor_set(&call->outputs[0], i, runner->held);
    *out_call = *call;
    out_call->rank = NULL;
    if (!runner->device)
        return op->kernel(call);
    blocks all = {0};
    stc_status status = launch_on_device(runner, launch, &all);
    while (all.count)
        stc_device_release(runner->device, &all.items[--all.count]);
    return status;
}

// ---- The parts ----

// Along an axis that only sizes of 1 come before.
static stc_tensor part_of(stc_tensor whole, int axis, int index, int count) {
    if (!whole.data)
        return whole;
    whole.type.shape[axis] /= count;
    whole.data = (char *)whole.data + index * stc_type_bytes(whole.type);
    return whole;
}

static stc_tensor concatenate(const head_runner *runner, const stc_tensor *parts, int count,
                              int axis) {
    stc_type type = parts[0].type;
    type.shape[axis] *= count;
    stc_tensor whole = new_tensor(runner, type);
    for (int i = 0; i < count; i++)
        memcpy(part_of(whole, axis, i, count).data, parts[i].data,
               (size_t)stc_type_bytes(parts[i].type));
    return whole;
}

// Over the first term.
static stc_tensor add_up(const stc_tensor *terms, int count) {
    if (count == 1)
        return terms[0];
    stc_tensor a = add_up(terms, count / 2), b = add_up(terms + count / 2, count - count / 2);
    for (int64_t i = 0, elements = stc_type_elements(a.type); i < elements; i++)
        stc_tensor_set(&a, i, stc_tensor_get(&a, i) + stc_tensor_get(&b, i));
    return a;
}

enum { MOST = STC_MOST_HEAD_SLICES };

// What the ranks at one cp coordinate make of their tokens.
static stc_status run_tensor_group(const head_runner *runner, const head_problem *p, int tp, int cp,
                                   int at, head_results *out_results) {
    stc_sliced_head own = p->whole;
    own.slices = (int)stc_max(1, own.slices / tp);
    own.token_slices = (int)stc_max(1, own.token_slices / cp);
    stc_tensor in[STC_HEAD_OPERANDS] = {[STC_HEAD_X] = part_of(p->x, 1, at, cp),
                                        [STC_HEAD_TARGETS] = part_of(p->targets, 1, at, cp),
                                        [STC_HEAD_DLOSSES] = part_of(p->dlosses, 1, at, cp)};
    stc_tensor statistics[MOST] = {0}, gradients[HEAD_RESULTS][MOST] = {0};
    stc_call call = {0};
    for (int rank = 0; rank < tp; rank++) {
        in[STC_HEAD_WEIGHT] = part_of(p->weight, 0, rank, tp);
        in[STC_HEAD_BIAS] = part_of(p->bias, 0, rank, tp);
        STC_TRY(
            run_head_op(runner, &stc_op_head_statistics, &own, in, STC_HEAD_DLOSSES, rank, &call));
        statistics[rank] = call.outputs[0];
    }
    stc_tensor gathered[] = {concatenate(runner, statistics, tp, 0), in[STC_HEAD_TARGETS]};
    STC_TRY(run_head_op(runner, &stc_op_head_losses, NULL, gathered, 2, 0, &call));
    *out_results = (head_results){{call.outputs[0], call.outputs[1]}};

    static const uint32_t flags[HEAD_RESULTS] = {
        [HEAD_DWEIGHT] = STC_HEAD_DWEIGHT, [HEAD_DBIAS] = STC_HEAD_DBIAS, [HEAD_DX] = STC_HEAD_DX};
    in[STC_HEAD_LOG_SUM_EXP] = call.outputs[1];
    for (int rank = 0; rank < tp; rank++) {
        in[STC_HEAD_WEIGHT] = part_of(p->weight, 0, rank, tp);
        in[STC_HEAD_BIAS] = part_of(p->bias, 0, rank, tp);
        STC_TRY(run_head_op(runner, &stc_op_sliced_head_gradient, &own, in, STC_HEAD_OPERANDS, rank,
                            &call));
        for (int i = HEAD_DWEIGHT, output = 0; i < HEAD_RESULTS; i++)
            if (own.flags & flags[i])
                gradients[i][rank] = call.outputs[output++];
    }
    for (int i = HEAD_DWEIGHT; i < HEAD_RESULTS; i++)
        if (own.flags & flags[i])
            out_results->all[i] =
                i == HEAD_DX ? add_up(gradients[i], tp) : concatenate(runner, gradients[i], tp, 0);
    return STC_OK;
}

stc_status run_head_in_parts(const head_runner *runner, const head_problem *problem, int tp, int cp,
                             head_results *out_results) {
    stc_tensor parts[HEAD_RESULTS][MOST] = {0};
    for (int at = 0; at < cp; at++) {
        STC_TRY(run_tensor_group(runner, problem, tp, cp, at, out_results));
        for (int i = 0; i < HEAD_RESULTS; i++)
            parts[i][at] = out_results->all[i];
    }
    for (int i = 0; i < HEAD_RESULTS; i++)
        if (parts[i][0].data)
            out_results->all[i] = i == HEAD_DWEIGHT || i == HEAD_DBIAS
                                      ? add_up(parts[i], cp)
                                      : concatenate(runner, parts[i], cp, 1);
    return STC_OK;
}

stc_status require_same_in_parts(const head_runner *runner, const head_problem *problem, int tp,
                                 int cp, const head_results *expected) {
    static const char *const names[] = {"losses", "log_sum_exp", "dweight", "dbias", "dx"};
    head_results actual = {0};
    STC_TRY(run_head_in_parts(runner, problem, tp, cp, &actual));
    for (int i = 0; i < HEAD_RESULTS; i++) {
        const stc_tensor *a = &actual.all[i], *e = &expected->all[i];
        if (e->data && memcmp(a->data, e->data, (size_t)stc_type_bytes(e->type)) != 0)
            return stc_fail(STC_FAILED, "the bits of %s differ at tp %d and cp %d%s", names[i], tp,
                            cp, runner->fuses ? ", when fused" : "");
    }
    return STC_OK;
}
