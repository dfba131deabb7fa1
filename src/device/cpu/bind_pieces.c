// The binding of the sum over the ranks' pieces.
#include "device/cpu/binding.h"

#include "base/integer.h"
#include "ops/pieces.h"

enum { STRIP = 1 << 15 }; // stays in cache while every piece passes over it

static int tree_of(const stc_call *call) {
    return (int)stc_max(((const stc_reduce_attributes *)call->attributes)->tree, 1);
}

// A 16-bit sum that stands alone is made in f32, a strip at a time, and rounded once.
static bool sums_aside(const stc_launch *launch) {
    return launch->fusion != STC_FUSE_ACCUMULATE && stc_is_narrow(&launch->call.outputs[0]);
}

// A strip for such a sum, and one for each level of a tree.
static void plan_strips(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    (void)isa;
    int64_t strips = sums_aside(launch);
    for (int ranks = 1; ranks < tree_of(&launch->call); ranks *= 2)
        strips++;
    choice->workspace_bytes =
        strips * stc_min(STRIP, launch->call.inputs[0].type.shape[1]) * (int64_t)sizeof(float);
}

typedef struct strip {
    const stc_cpu *cpu;
    const stc_call *call;
    int64_t at, count;
} strip;

// Adds a tree of ranks to `sum`, or with `starts` stores it there.
static void add_tree(const strip *s, int rank, int ranks, bool starts, stc_cpu_array sum,
                     float *spare) {
    if (ranks == 1) {
        int64_t first = 0;
        const stc_tensor *piece = stc_piece_of_rank(s->call, rank, &first);
        (starts ? stc_cpu_convert : stc_cpu_accumulate)(s->cpu, s->count,
                                                        stc_array_at(piece, first + s->at), sum);
    } else if (starts) {
        add_tree(s, rank, ranks / 2, true, sum, spare);
        add_tree(s, rank + ranks / 2, ranks - ranks / 2, false, sum, spare);
    } else {
        stc_cpu_array subtotal = {STC_CPU_F32, spare};
        add_tree(s, rank, ranks, true, subtotal, spare + s->count);
        stc_cpu_accumulate(s->cpu, s->count, subtotal, sum);
    }
}

static void add_strip(const stc_cpu *cpu, const stc_launch *launch, int64_t at, int64_t count) {
    const stc_call *call = &launch->call;
    stc_cpu_array total = stc_array_at(&call->outputs[0], at), sum = total;
    float *spare = launch->workspace;
    if (sums_aside(launch)) {
        sum = (stc_cpu_array){STC_CPU_F32, spare};
        spare += count;
    }
    for (int rank = 0; rank < stc_piece_count(call); rank += tree_of(call))
        add_tree(&(strip){cpu, call, at, count}, rank, tree_of(call),
                 rank == 0 && launch->fusion != STC_FUSE_ACCUMULATE, sum, spare);
    if (sums_aside(launch))
        stc_cpu_convert(cpu, count, sum, total);
}

// For the dtypes that the kernels lack.
static void accumulate_plainly(const stc_call *call) {
    const stc_tensor *total = &call->outputs[0];
    for (int rank = 0; rank < stc_piece_count(call); rank += tree_of(call))
        for (int64_t i = 0; i < call->inputs[0].type.shape[1]; i++)
            stc_tensor_set(total, i,
                           stc_tensor_get(total, i) +
                               stc_sum_of_ranks(call, i, rank, tree_of(call)));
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
     .plan = plan_strips,
     .fusions = STC_ACCUMULATES,
     .f32_input = -1},
    {0},
};
