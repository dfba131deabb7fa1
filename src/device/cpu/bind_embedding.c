// Bindings of the embedding and its gradient. They take 16-bit operands as they are, because
// widening would cross the whole table for the sake of a few rows.
#include "device/cpu/binding.h"

#include "base/status.h"
#include "ops/ops.h"

#include <string.h>

static stc_status look_up(const stc_cpu *cpu, const stc_launch *launch) {
    (void)cpu;
    const stc_tensor *table = &launch->call.inputs[0];
    const stc_tensor *indices = &launch->call.inputs[1];
    int64_t row_bytes = table->type.shape[1] * stc_dtype_bytes(table->type.dtype);
    for (int64_t p = 0, count = stc_type_elements(indices->type); p < count; p++) {
        int64_t row = 0;
        STC_TRY(stc_embedding_row(&launch->call, false, p, &row));
        char *y = (char *)launch->call.outputs[0].data + p * row_bytes;
        if (row_bytes && row < 0)
            memset(y, 0, (size_t)row_bytes);
        else if (row_bytes)
            memcpy(y, (const char *)table->data + row * row_bytes, (size_t)row_bytes);
    }
    return STC_OK;
}

static stc_status add_in_place(const stc_cpu *cpu, const stc_call *call) {
    const stc_tensor *dtable = &call->outputs[0];
    int64_t width = dtable->type.shape[1];
    for (int64_t p = 0, count = stc_type_elements(call->inputs[1].type); p < count; p++) {
        int64_t row = 0;
        STC_TRY(stc_embedding_row(call, true, p, &row));
        if (row >= 0)
            stc_cpu_accumulate(cpu, width, stc_array_at(&call->inputs[0], p * width),
                               stc_array_at(dtable, row * width));
    }
    return STC_OK;
}

// A 16-bit row must be rounded once however often it was looked up. So the positions that name it
// are chained in order, and summed in f32. All of this lies in the workspace.
typedef struct chains {
    int64_t *rows;  // by position; -1 for one that adds nothing
    int64_t *next;  // by position: the next one with the same row, or END
    int64_t *first; // by row; only those that were looked up are set
    float *sum;     // one row
} chains;

enum { END = -1 };

static void plan_scatter(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    (void)isa;
    const stc_tensor *dtable = &launch->call.outputs[0];
    int64_t links = 2 * stc_type_elements(launch->call.inputs[1].type) + dtable->type.shape[0];
    if (stc_is_narrow(dtable))
        choice->workspace_bytes =
            links * (int64_t)sizeof(int64_t) + dtable->type.shape[1] * (int64_t)sizeof(float);
}

static stc_status link_positions(const stc_launch *launch, chains *out_chains) {
    const stc_tensor *indices = &launch->call.inputs[1];
    int64_t count = stc_type_elements(indices->type);
    int64_t height = launch->call.outputs[0].type.shape[0];
    int64_t *links = launch->workspace;
    chains c = {links, links + count, links + 2 * count, (float *)(links + 2 * count + height)};
    *out_chains = c;
    for (int64_t p = 0; p < count; p++) {
        STC_TRY(stc_embedding_row(&launch->call, true, p, &c.rows[p]));
        if (c.rows[p] >= 0)
            c.first[c.rows[p]] = END;
    }
    for (int64_t p = count - 1; p >= 0; p--) {
        if (c.rows[p] < 0)
            continue;
        c.next[p] = c.first[c.rows[p]];
        c.first[c.rows[p]] = p;
    }
    return STC_OK;
}

static stc_status add_by_chains(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    int64_t width = call->outputs[0].type.shape[1];
    chains c;
    STC_TRY(link_positions(launch, &c));
    stc_cpu_array sum = {STC_CPU_F32, c.sum};
    for (int64_t start = 0, count = stc_type_elements(call->inputs[1].type); start < count;
         start++) {
        if (c.rows[start] < 0 || c.first[c.rows[start]] != start)
            continue;
        stc_cpu_array row = stc_array_at(&call->outputs[0], c.rows[start] * width);
        stc_cpu_convert(cpu, width, row, sum);
        for (int64_t p = start; p != END; p = c.next[p])
            stc_cpu_accumulate(cpu, width, stc_array_at(&call->inputs[0], p * width), sum);
        stc_cpu_convert(cpu, width, sum, row);
    }
    return STC_OK;
}

// Fused with its accumulator, it touches only the rows that were looked up.
static stc_status scatter(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_tensor *dtable = &launch->call.outputs[0];
    size_t bytes = (size_t)stc_type_bytes(dtable->type);
    if (!bytes)
        return STC_OK;
    if (launch->fusion != STC_FUSE_ACCUMULATE)
        memset(dtable->data, 0, bytes);
    return stc_is_narrow(dtable) ? add_by_chains(cpu, launch) : add_in_place(cpu, &launch->call);
}

const stc_binding stc_embedding_bindings[] = {
    {.op = &stc_op_embedding, .run = look_up, .converts = true},
    {.op = &stc_op_embedding_gradient,
     .run = scatter,
     .plan = plan_scatter,
     .fusions = STC_ACCUMULATES,
     .converts = true},
    {0},
};
