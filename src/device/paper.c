#include "device/paper.h"

// Of the fusions, only accumulation changes memory much: it spares a buffer of a weight's size.
static bool choose(const stc_launch *launch, stc_choice *out_choice) {
    *out_choice = (stc_choice){.packed_input = -1};
    return launch->fusion == STC_FUSE_NOTHING || launch->fusion == STC_FUSE_ACCUMULATE;
}

static const stc_accelerator accelerator;

const stc_backend stc_paper_backend = {
    .name = "described GPU", .accelerator = &accelerator, .choose = choose};
