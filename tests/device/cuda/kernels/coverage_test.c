// Whoever adds an op to src/ is told here to give it a CUDA kernel and a trial.
#include "device/cuda/kernels/families.h"

#include "device/cuda/binding.h"
#include "support/expect.h"

#include <string.h>

#define OP(name) extern const stc_op name;
#define PRIVATE_OP(name, file)
#include "every_op.h"
#undef OP
#undef PRIVATE_OP

typedef struct definition {
    const stc_op *op; // NULL if it is private to its file
    const char *name, *file;
} definition;

#define OP(name) {&(name), #name, NULL},
#define PRIVATE_OP(name, file) {NULL, #name, file},
static const definition definitions[] = {
#include "every_op.h" // NOLINT(readability-duplicate-include)
};

static bool lists(const stc_cuda_binding *list, const stc_op *op) {
    while (list->op && list->op != op)
        list++;
    return list->op != NULL;
}

static bool is_bound(const stc_op *op) {
    bool bound = lists(stc_cuda_matmul_bindings, op) ||
                 lists(stc_cuda_sliced_matmul_bindings, op) || lists(stc_cuda_head_bindings, op) ||
                 lists(stc_cuda_batched_matmul_bindings, op);
    for (int i = 0; stc_cuda_kernel_bindings[i]; i++)
        bound |= lists(stc_cuda_kernel_bindings[i], op);
    return bound;
}

// A collective's CUDA kernel only calls a transport.
static bool needs_binding(const stc_op *op) {
    return op->kernel && !(op->on_host && op->cuda_kernel);
}

static bool needs_no_kernels(const char *file) {
    static const char *const files[] = {
        "graph/view.c",                       // views run nothing
        "collectives/ops/async_collective.c", // a transport runs its ops
        "pipe/schedule/gpipe.c",              // its graph only gives an order
        "cli/commands/schedule_timing.c",     // its op only sleeps, on the host
        "model/callbacks.c",                  // they call the user's own code, on the host
    };
    bool found = false;
    for (int i = 0; i < STC_COUNT(files); i++)
        found |= strcmp(file, files[i]) == 0;
    return found;
}

Test(coverage, every_op_has_a_cuda_binding) {
    for (const definition *d = definitions; d < definitions + STC_COUNT(definitions); d++) {
        if (d->op)
            cr_expect(!needs_binding(d->op) || is_bound(d->op),
                      "%s has no CUDA kernel; bind one in src/device/cuda/bind", d->name);
        else
            cr_expect(needs_no_kernels(d->file),
                      "%s is private to src/%s, so no CUDA kernel can be bound to it", d->name,
                      d->file);
    }
}

Test(coverage, the_list_of_ops_has_every_op_that_is_bound) {
    for (int i = 0; stc_cuda_kernel_bindings[i]; i++) {
        for (const stc_cuda_binding *b = stc_cuda_kernel_bindings[i]; b->op; b++) {
            bool listed = false;
            for (int k = 0; k < STC_COUNT(definitions); k++)
                listed |= definitions[k].op == b->op;
            cr_expect(listed, "list_ops.cmake does not find the op %s", b->op->name);
        }
    }
}

Test(coverage, every_op_has_a_trial) {
    suite s = {.log = stderr};
#define NOTE_FAMILY(name) try_##name(&s, STC_F32);
    FAMILIES(NOTE_FAMILY)
    for (const definition *d = definitions; d < definitions + STC_COUNT(definitions); d++) {
        bool tried = !d->op || !needs_binding(d->op);
        for (int i = 0; i < s.ops.count; i++)
            tried |= s.ops.items[i] == d->op;
        cr_expect(tried, "%s has no trial; add one in tests/device/cuda/kernels", d->name);
    }
    suite_clear(&s);
}
