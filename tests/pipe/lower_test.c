#include "support/grid.h"
#include "support/lowered.h"
#include "support/world.h"

#include "device/cpu/cpu.h"
#include "device/meta.h"

#include <stdio.h>
#include <string.h>

Test(lower, programs_verify_for_any_count_of_ranks_and_micro_batches) {
    const net *nets[] = {transformer(STC_F32, 7), tangled_net(STC_F32, 1)};
    const int counts[] = {1, 2, 3, 7, 16, 33};
    for (int variant = 0; variant < SCHEDULERS * 8 * STC_COUNT(counts);
         variant = grid_next(variant)) {
        int ranks = 1 + variant % 8;
        int count = counts[variant / 8 % STC_COUNT(counts)];
        bool tangled = ranks <= 4;
        lowered *p = lower_net(
            nets[tangled], tangled ? vector_batch(STC_F32, count, 1) : token_batch(count, 2, 1),
            (stc_placement_options){.scheduler = scheduler_number(variant / 8 / STC_COUNT(counts)),
                                    .ranks = ranks,
                                    .recompute = STC_RECOMPUTE_NEVER + variant % 3});
        cr_assert(p->program.same_bits);
        lowered_clear(p);
    }
}

// A copy that begins early may overwrite the part of a unit that its layers have finished with.
Test(lower, an_accelerators_programs_verify_under_every_offload_strategy_and_precision) {
    const net *n = transformer(STC_F32, 11);
    for (int variant = 0; variant < SCHEDULERS * STRATEGIES * (ALL_OFFLOADS + 1) * 2;
         variant = grid_next(variant)) {
        int option = variant / SCHEDULERS, replicas = 1 + variant % 3 % 2;
        stc_precision precision = {.parameters = option % 2 ? STC_BF16 : STC_F32};
        stc_sharding sharding = sharding_number(option / 2 % STRATEGIES, replicas);
        sharding.wrap = STC_WRAP_SIZE;
        sharding.unit_bytes = sharding.bucket_bytes = 4096 << variant % 4; // several layers each
        lowered_clear(
            lower_net(n, token_batch(5, 2, 1),
                      (stc_placement_options){.compiled = {.backend = &stc_meta_backend,

                                                           .precision = precision},
                                              .scheduler = scheduler_number(variant % SCHEDULERS),
                                              .ranks = 2,
                                              .replicas = replicas,
                                              .sharding = sharding,
                                              .offload = (unsigned)(option / 2 / STRATEGIES),
                                              .recompute = STC_RECOMPUTE_NEVER + variant % 3}));
    }
}

Test(lower, recomputation_comes_before_the_wait_for_the_gradient) {
    lowered *p = lower_net(transformer(STC_F32, 1), token_batch(2, 4, 1),
                           (stc_placement_options){.scheduler = stc_scheduler_find("gpipe"),
                                                   .ranks = 2,
                                                   .recompute = STC_RECOMPUTE_ALWAYS});
    const unrolled *own = unroll(&p->program, 0);
    char text[128] = "";
    for (int at = 0; at < own->instructions.count; at++) {
        const stc_instruction *instruction = &own->instructions.items[at];
        if (instruction->opcode != STC_DO_BEGIN && instruction->opcode != STC_DO_WAIT)
            continue;
        stc_span_kind kind = instruction->label.kind;
        if (kind != STC_SPAN_SEND_FORWARD)
            snprintf(text + strlen(text), 12, "%.6s%d ", stc_span_kind_name(kind),
                     instruction->micro_batch % 10);
    }
    cr_assert_str_eq(text, "F0 F1 R1 RECV_B1 B1 R0 RECV_B0 B0 ");
    lowered_clear(p);
}

static void stash_it(net_context *c, stc_tuple *tuple) {
    read_x(c, tuple);
    dense(c, tuple);
    net_stash(c, 0, stc_gelu(c->graph, tuple->values[0]));
}

static void fetch_it(net_context *c, stc_tuple *tuple) {
    tuple->values[0] = stc_add(c->graph, tuple->values[0], net_fetch(c, 0));
    fit_y(c, tuple);
}

Test(lower, a_skip_is_never_sent_to_a_stage_that_does_not_read_it) {
    net *n = net_create(STC_F64);
    net_add_layer(n, stash_it, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, fetch_it, 0);
    stc_batch batch = vector_batch(STC_F64, 1, 1);
    lowered *p = lower_net(n, batch,
                           (stc_placement_options){.scheduler = stc_scheduler_find("1f1b"),
                                                   .ranks = 3,
                                                   .recompute = STC_RECOMPUTE_NEVER});
    // Each rank has one activation and one gradient to exchange with each of the others.
    for (int rank = 0; rank < 3; rank++) {
        const unrolled *own = unroll(&p->program, rank);
        int transfers = 0;
        for (int at = 0; at < own->instructions.count; at++)
            transfers += own->instructions.items[at].opcode == STC_DO_WAIT;
        cr_assert_eq(transfers, 4);
    }
    lowered_clear(p);
    expect_equals_plain(n, &batch, 1, (stc_trainer_options){.ranks = 3});
}

Test(lower, a_transformers_layers_are_fused_and_run_on_vector_kernels) {
    lowered *p = lower_net(transformer(STC_F32, 1), token_batch(1, 4, 1),
                           (stc_placement_options){.scheduler = stc_scheduler_find("1f1b"),
                                                   .ranks = 1,
                                                   .recompute = STC_RECOMPUTE_NEVER});
    for (int layer = 0; layer < 4; layer++) {
        const stc_executable *executable = &p->compiled->executables[layer];
        for (int s = 0; s < executable->start[STC_PHASE_COUNT]; s++) {
            const char *op = executable->steps[s].node->op->name;
            cr_assert(stc_cpu_is_vectorized(&executable->steps[s].choice), "%s", op);
            cr_assert(!strstr("add accumulate activation_gradient", op), "%s was not fused", op);
        }
    }
    // The head's gradient takes the place of its logits.
    const stc_argument_use *head = p->compiled->executables[3].arguments;
    cr_assert_lt(head[STC_BLOCK_LEFT_FOR_WEIGHT].bytes, (int64_t)sizeof(float) * 4 * VOCABULARY);
    lowered_clear(p);
}
