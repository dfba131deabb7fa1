// Runs an f32 binding on 16-bit operands: the inputs are widened into the workspace, the kernel
// runs there, and each output is rounded once on its way out. Other operands are used in place, so
// an f32 accumulator takes a result that was never rounded.
#ifndef STC_DEVICE_CPU_WIDEN_H
#define STC_DEVICE_CPU_WIDEN_H

#include "device/cpu/binding.h"

// Returns false for a fusion that would skip the rounding between its two ops.
bool stc_widened_plan(const stc_binding *binding, const stc_isa *isa, const stc_launch *launch,
                      stc_choice *choice);

STC_MUST_USE stc_status stc_widened_run(const stc_binding *binding, const stc_cpu *cpu,
                                        const stc_launch *launch);

#endif
