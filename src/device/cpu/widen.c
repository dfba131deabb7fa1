// The f32 copies of a launch's operands lie in the workspace that all threads share. No output is
// written until the kernel is done, so it may lie over any input.
#include "device/cpu/widen.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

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

bool stc_widened_plan(const stc_binding *binding, const stc_isa *isa, const stc_launch *launch,
                      stc_choice *choice) {
    stc_launch wide;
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

stc_status stc_widened_run(const stc_binding *binding, const stc_cpu *cpu,
                           const stc_launch *launch) {
    const stc_call *call = &launch->call;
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
