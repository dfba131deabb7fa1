// The binding of the sum over the ranks' pieces.
#include "device/cpu/binding.h"

#include "base/integer.h"
#include "ops/pieces.h"

enum { STRIP = 1 << 15 }; // stays in cache while every piece passes over it

// A 16-bit sum that stands alone is made in f32, a strip at a time, and rounded once.
static bool sums_aside(const stc_launch *launch) {
    return launch->fusion != STC_FUSE_ACCUMULATE && stc_is_narrow(&launch->call.outputs[0]);
}

static void plan_strip(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    (void)isa;
    int64_t count = stc_min(STRIP, launch->call.inputs[0].type.shape[1]);
    if (sums_aside(launch))
        choice->workspace_bytes = count * (int64_t)sizeof(float);
}

static void add_strip(const stc_cpu *cpu, const stc_launch *launch, int64_t at, int64_t count) {
    const stc_call *call = &launch->call;
    stc_cpu_array total = stc_array_at(&call->outputs[0], at);
    stc_cpu_array sum =
        sums_aside(launch) ? (stc_cpu_array){STC_CPU_F32, launch->workspace} : total;
    for (int64_t rank = 0, first = 0; rank <= call->inputs[0].type.shape[0]; rank++) {
        const stc_tensor *piece = stc_piece_of_rank(call, rank, &first);
        bool starts = rank == 0 && launch->fusion != STC_FUSE_ACCUMULATE;
        (starts ? stc_cpu_convert : stc_cpu_accumulate)(cpu, count, stc_array_at(piece, first + at),
                                                        sum);
    }
    if (sums_aside(launch))
        stc_cpu_convert(cpu, count, sum, total);
}

// For the dtypes that the kernels lack.
static void accumulate_plainly(const stc_call *call) {
    const stc_tensor *total = &call->outputs[0];
    const int64_t *recv_buffer = call->inputs[0].type.shape;
    for (int64_t rank = 0, first = 0; rank <= recv_buffer[0]; rank++) {
        const stc_tensor *piece = stc_piece_of_rank(call, rank, &first);
        for (int64_t i = 0; i < recv_buffer[1]; i++)
            stc_tensor_set(total, i, stc_tensor_get(total, i) + stc_tensor_get(piece, first + i));
    }
}

// Only sharding fuses it with an accumulator, and always for a sum. It then adds the pieces one at
// a time, so that the order of the whole sum is the same for any number of ranks.
static stc_status reduce_pieces(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_reduce_attributes *attributes = call->attributes;
    int64_t count = call->inputs[0].type.shape[1];
    if (attributes->reduction == STC_SUM && stc_is_array(&call->outputs[0])) {
        for (int64_t at = 0; at < count; at += STRIP)
            add_strip(cpu, launch, at, stc_min(STRIP, count - at));
        return STC_OK;
    }
    if (launch->fusion != STC_FUSE_ACCUMULATE)
        return launch->op->kernel(call);
    accumulate_plainly(call);
    return STC_OK;
}

const stc_binding stc_piece_bindings[] = {
    {.op = &stc_op_reduce_pieces,
     .run = reduce_pieces,
     .plan = plan_strip,
     .fusions = STC_ACCUMULATES,
     .f32_input = -1},
    {0},
};
