#include "support/rig.h"
#include "support/tangle.h"

static rig *random_graph(stc_dtype dtype, uint64_t seed, bool checkpoints, stc_value *out_output) {
    rig *r = rig_create(dtype, 3);
    tangle t = {.graph = r->graph, .seed = seed, .dropout = 0.2, .checkpoints = checkpoints};
    for (int i = 0; i < TANGLE_WEIGHTS; i++) {
        t.matrices[i] = PARAMETER(r, 9, 9);
        for (int e = 0; e < 81; e++)
            stc_tensor_set(&r->data[r->count - 1], e,
                           stc_tensor_get(&r->data[r->count - 1], e) / 4);
        t.vectors[i] = PARAMETER(r, 9);
    }
    t.values[t.count++] = CONSTANT(r, 3, 9);
    t.values[t.count++] = VARIABLE(r, 3, 9);
    tangle_grow(&t, 1 + tangle_draw(&t, 30));
    *out_output = t.values[t.count - 1];
    rig_differentiate(r, *out_output);
    return r;
}

static stc_dtype narrow_dtype(uint64_t seed) {
    return seed / 2 % 2 ? STC_BF16 : STC_F16;
}

Test(compiled, random_graphs_equal_their_eager_runs_in_any_order_of_nodes) {
    for (uint64_t seed = 0; seed < 800; seed++) {
        stc_dtype dtype = seed >= 400 ? narrow_dtype(seed) : seed % 4 ? STC_F32 : STC_F64;
        stc_value y;
        rig *r = random_graph(dtype, seed, seed % 2, &y);
        const outcome *eager = rig_run(r, y, (stc_runner_options){.eager = true});
        // In f64 both run the same kernels, so only a fault of the compiler could change a bit.
        double tolerance = dtype == STC_F64 ? 0 : rounding_of(dtype);
        const outcome *compiled = rig_run(r, y, (stc_runner_options){0});
        expect_same_outcome(compiled, eager, tolerance, "compiled");
        // Another order fuses other pairs, which must not show.
        for (uint64_t shuffle = 1; shuffle < 3; shuffle++)
            expect_same_outcome(rig_run(r, y, (stc_runner_options){.shuffle = shuffle}), compiled,
                                0, "shuffled");
        rig_destroy(r);
    }
}

Test(compiled, checkpoints_change_no_bit_of_a_random_graph) {
    for (uint64_t seed = 0; seed < 1600; seed++) {
        stc_dtype dtype = seed < 1000 ? STC_F32 : narrow_dtype(seed);
        stc_value y, checkpointed_y;
        rig *plain = random_graph(dtype, seed, false, &y);
        rig *checkpointed = random_graph(dtype, seed, true, &checkpointed_y);
        stc_runner_options options = {.eager = seed % 5 == 0};
        expect_same_outcome(rig_run(checkpointed, checkpointed_y, options),
                            rig_run(plain, y, options), 0, "checkpointed");
        rig_destroy(plain);
        rig_destroy(checkpointed);
    }
}

Test(compiled, a_chain_of_ops_runs_in_place) {
    rig *r = rig_create(STC_F32, 1);
    stc_value x = CONSTANT(r, 1024);
    for (int i = 0; i < 50; i++)
        x = stc_tanh(r->graph, x);
    rig_differentiate(r, x);
    cr_assert_geq(rig_run(r, x, (stc_runner_options){.eager = true})->bytes, 50 * 4096L);
    cr_assert_lt(rig_run(r, x, (stc_runner_options){0})->bytes, 3 * 4096L);
    rig_destroy(r);
}
