// The binding of the sum over the ranks' pieces.
#include "device/cpu/binding.h"

#include "base/integer.h"
#include "ops/pieces.h"

#include <string.h>

enum { STRIP = 1 << 15 }; // stays in cache while every piece passes over it

static void add_strip(const stc_cpu *cpu, const stc_tensor *total, int64_t at,
                      const stc_tensor *piece, int64_t first, int64_t count) {
    if (total->type.dtype == STC_F32 && piece->type.dtype == STC_F32) {
        float *y = (float *)total->data + at;
        stc_cpu_combine(cpu, STC_CPU_ADD, 1, count, y, (const float *)piece->data + first, y);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        stc_tensor_set(total, at + i,
                       stc_tensor_get(total, at + i) + stc_tensor_get(piece, first + i));
}

// Only sharding fuses it with an accumulator, and always for a sum. It then adds the pieces one at
// a time, so that the order of the whole sum is the same for any number of ranks.
static stc_status reduce_pieces(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_tensor *total = &call->outputs[0];
    const int64_t *inbox = call->inputs[0].type.shape;
    bool accumulating = launch->fusion == STC_FUSE_ACCUMULATE;
    if (!accumulating && (total->type.dtype != STC_F32 ||
                          ((const stc_reduce_attributes *)call->attributes)->reduction != STC_SUM))
        return launch->op->kernel(call);
    for (int64_t at = 0; at < inbox[1]; at += STRIP) {
        int64_t count = stc_min(STRIP, inbox[1] - at);
        for (int64_t rank = 0, first = 0; rank <= inbox[0]; rank++) {
            const stc_tensor *piece = stc_piece_of_rank(call, rank, &first);
            if (rank == 0 && !accumulating)
                memcpy((float *)total->data + at, (const float *)piece->data + first + at,
                       (size_t)count * sizeof(float));
            else
                add_strip(cpu, total, at, piece, first + at, count);
        }
    }
    return STC_OK;
}

const stc_binding stc_piece_bindings[] = {
    {.op = &stc_op_reduce_pieces,
     .run = reduce_pieces,
     .fusions = STC_ACCUMULATES,
     .f32_input = -1},
    {0},
};
