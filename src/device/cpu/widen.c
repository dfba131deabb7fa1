// The f32 copies of a launch's operands lie in the workspace that all threads share. No output is
// written until the kernel is done, so it may lie over any input.
//
// An elementwise launch is cut into pieces instead, whose copies stay in a worker's first cache.
#include "device/cpu/widen.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "device/cpu/kernels/isa.h"

enum { PIECE_ELEMENTS = 1024 };

// Makes a 16-bit operand an f32 one, `*used` bytes into the workspace, which planning lacks.
static void redirect(stc_tensor *operand, char *workspace, int64_t *used) {
    if (!stc_is_narrow(operand))
        return;
    operand->type.dtype = STC_F32;
    operand->data = workspace ? workspace + *used : NULL;
    *used += stc_round_up(stc_type_bytes(operand->type), STC_ALIGNMENT);
}

// Whether one copy can serve both the first input and the first output.
static bool runs_in_place(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    return launch->op->overwrites & 1U && launch->fusion == STC_FUSE_NOTHING &&
           stc_type_equal(call->inputs[0].type, call->outputs[0].type);
}

// The launch that the binding sees. Returns the bytes that its copies take.
static int64_t widen_launch(const stc_binding *binding, const stc_launch *launch,
                            stc_launch *out_wide) {
    *out_wide = *launch;
    stc_call *call = &out_wide->call;
    int64_t used = 0;
    uint32_t spared = binding->narrow_inputs ? binding->narrow_inputs(launch) : 0;
    for (int i = 0; i < call->input_count; i++)
        if (stc_call_has(call, i) && !(spared >> i & 1U))
            redirect(&call->inputs[i], launch->shared, &used);
    if (runs_in_place(launch))
        call->outputs[0] = call->inputs[0];
    for (int i = 0; i < call->output_count; i++)
        redirect(&call->outputs[i], launch->shared, &used);
    if (launch->fusion == STC_FUSE_ACCUMULATE)
        out_wide->extra = call->outputs[0].data;
    return used;
}

static int64_t count_elements(const stc_launch *launch) {
    return stc_type_elements(launch->call.outputs[0].type);
}

static bool runs_in_pieces(const stc_binding *binding, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    bool alike = binding->elementwise && launch->fusion == STC_FUSE_NOTHING;
    for (int i = 0; alike && i < call->input_count; i++)
        alike = stc_is_narrow(&call->inputs[i]) &&
                stc_type_elements(call->inputs[i].type) == count_elements(launch);
    return alike;
}

// Makes `piece` the launch of `count` elements, and returns the bytes that its copies take.
static int64_t widen_piece(const stc_binding *binding, const stc_launch *launch, int64_t count,
                           void *workspace, stc_launch *out_piece) {
    stc_launch narrow = *launch;
    stc_call *call = &narrow.call;
    narrow.shared = workspace;
    for (int i = 0; i < call->input_count; i++)
        call->inputs[i].type = STC_TYPE(call->inputs[i].type.dtype, count);
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i].type = STC_TYPE(call->outputs[i].type.dtype, count);
    return widen_launch(binding, &narrow, out_piece);
}

bool stc_widened_plan(const stc_binding *binding, const stc_isa *isa, const stc_launch *launch,
                      stc_choice *choice) {
    stc_launch wide;
    if (runs_in_pieces(binding, launch)) {
        int64_t count = stc_min(count_elements(launch), PIECE_ELEMENTS);
        choice->workspace_bytes = widen_piece(binding, launch, count, NULL, &wide);
        return true;
    }
    int64_t copies = widen_launch(binding, launch, &wide);
    if (binding->plan)
        binding->plan(isa, &wide, choice);
    choice->shared_bytes = copies;
    choice->prepacked_input = -1; // a prepacked weight is f32, and so twice the size
    return launch->fusion == STC_FUSE_NOTHING || launch->fusion == STC_FUSE_ACCUMULATE;
}

// Copies between an operand and its stand-in, unless it has none.
static void transfer(const stc_cpu *cpu, const stc_tensor *from, const stc_tensor *to) {
    if (from->type.dtype != to->type.dtype)
        stc_cpu_convert(cpu, stc_type_elements(to->type), stc_array_at(from, 0),
                        stc_array_at(to, 0));
}

typedef struct piece_args {
    const stc_binding *binding;
    const stc_isa *isa;
    const stc_launch *launch;
} piece_args;

static void piece_kernel(const void *context, stc_range range, float *workspace) {
    const piece_args *args = context;
    const stc_call *call = &args->launch->call;
    const stc_cpu alone = {.isa = args->isa};
    stc_launch piece;
    for (int64_t first = range.begin; first < range.end; first += PIECE_ELEMENTS) {
        int64_t count = stc_min(range.end - first, PIECE_ELEMENTS);
        if (first == range.begin || count < PIECE_ELEMENTS)
            widen_piece(args->binding, args->launch, count, workspace, &piece);
        for (int i = 0; i < call->input_count; i++)
            stc_cpu_convert(&alone, count, stc_array_at(&call->inputs[i], first),
                            stc_array_at(&piece.call.inputs[i], 0));
        (void)args->binding->run(&alone, &piece);
        for (int i = 0; i < call->output_count; i++)
            stc_cpu_convert(&alone, count, stc_array_at(&piece.call.outputs[i], 0),
                            stc_array_at(&call->outputs[i], first));
    }
}

stc_status stc_widened_run(const stc_binding *binding, const stc_cpu *cpu,
                           const stc_launch *launch) {
    const stc_call *call = &launch->call;
    if (runs_in_pieces(binding, launch)) {
        stc_cpu_share(cpu, piece_kernel, &(piece_args){binding, cpu->isa, launch},
                      count_elements(launch), call->input_count + call->output_count,
                      PIECE_ELEMENTS);
        return STC_OK;
    }
    stc_launch wide;
    widen_launch(binding, launch, &wide);
    for (int i = 0; i < call->input_count; i++)
        transfer(cpu, &call->inputs[i], &wide.call.inputs[i]);
    if (launch->fusion == STC_FUSE_ACCUMULATE)
        transfer(cpu, &call->outputs[0], &wide.call.outputs[0]);

    STC_TRY(binding->run(cpu, &wide));
    for (int i = 0; i < call->output_count; i++)
        transfer(cpu, &wide.call.outputs[i], &call->outputs[i]);
    return STC_OK;
}
