#include "support/lowered.h"

#include "checkpoint/policy.h"
#include "device/cpu/cpu.h"
#include "pipe/schedule/schedule.h"
#include "program/assembler.h"
#include "program/cursor.h"

#include <stdlib.h>

lowered *lower_net(const net *n, stc_batch batch, stc_placement_options options) {
    lowered *p = lasting(sizeof *p);
    EXPECT_OK(net_model(n, &p->model));
    options.compiled.model = p->model;
    if (!options.compiled.partitioning.tp)
        options.compiled.partitioning = STC_UNPARTITIONED;
    if (!options.compiled.backend)
        options.compiled.backend = &stc_cpu_backend;
    EXPECT_OK(stc_model_compile(&options.compiled,
                                &(stc_compiled_model_key){STC_TRAIN, 0, batch, .rows = 1},
                                &p->compiled));
    int stages = stc_scheduler_stages(options.scheduler, options.ranks);
    int counts[NET_LAYERS];
    stc_stage_recomputation recomputation[NET_LAYERS];
    for (int stage = 0; stage < stages; stage++) {
        counts[stage] = stage + 1 < stages ? 1 : n->layer_count - stage;
        recomputation[stage] = (stc_stage_recomputation){counts[stage] - 1, 1, 1};
    }
    if (!options.recomputation && stc_recomputes_layers(options.recompute))
        options.recomputation = recomputation;
    options.layers_per_stage = counts;
    options.workers = 1;
    options.prepack = !options.compiled.backend->accelerator;
    options.replicas = options.replicas ? options.replicas : 1;
    options.sharding.strategy =
        options.sharding.strategy ? options.sharding.strategy : STC_SHARD_NONE;
    EXPECT_OK(stc_sharding_resolve(&options.sharding));
    const stc_model_signature *signature = &p->compiled->signature;
    EXPECT_OK(stc_place_model(&options, &signature, 1, &p->placement));
    EXPECT_OK(stc_lower_pass(&p->placement, signature, (int)batch.tensors[0].type.shape[0],
                             STC_SYNCHRONIZED, &(stc_memory_meter){0}, &p->program));
    return p;
}

void lowered_clear(lowered *p) {
    stc_program_clear(&p->program);
    stc_placement_clear(&p->placement);
    stc_compiled_model_destroy(p->compiled);
    stc_model_destroy(p->model);
}

unrolled *unroll(const stc_program *program, int rank) {
    const stc_cursor start = {.listing = &program->ranks[rank].listing};
    int64_t instructions = 0, arguments = 0;
    for (stc_cursor at = start; stc_next_instruction(&at); instructions++)
        arguments += stc_stored_instruction(&at)->argument_count;
    unrolled *own = lasting(sizeof *own);
    own->instructions.items = lasting((instructions + 1) * (int64_t)sizeof(stc_instruction));
    own->arguments.items = lasting((arguments + 1) * (int64_t)sizeof(stc_buffer_slice));
    for (stc_cursor at = start; stc_next_instruction(&at);) {
        stc_instruction instruction = stc_instruction_at(&at);
        instruction.first_argument = own->arguments.count;
        own->instructions.items[own->instructions.count++] = instruction;
        for (int i = 0; i < instruction.argument_count; i++)
            own->arguments.items[own->arguments.count++] = stc_argument_at(&at, i);
    }
    return own;
}

void assemble(const unrolled *own, stc_program *program, int rank) {
    stc_assembler assembler = {.meter = &(stc_memory_meter){0}};
    for (int at = 0; at < own->instructions.count; at++) {
        const stc_instruction *instruction = &own->instructions.items[at];
        for (int i = 0; i < instruction->argument_count; i++)
            stc_assembler_add_argument(&assembler,
                                       &own->arguments.items[instruction->first_argument + i]);
        stc_assembler_add(&assembler, instruction);
    }
    EXPECT_OK(stc_assembler_close(&assembler));
    EXPECT_OK(stc_assembler_finish(&assembler, &program->ranks[rank]));
    stc_assembler_clear(&assembler);
}

int find_instruction(const unrolled *own, stc_opcode opcode, int from) {
    for (int at = from; at < own->instructions.count; at++)
        if (own->instructions.items[at].opcode == opcode)
            return at;
    cr_assert_fail("there is no instruction with opcode %d", opcode);
    abort();
}
