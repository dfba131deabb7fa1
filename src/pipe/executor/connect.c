#include "pipe/executor/connect.h"

#include "base/memory.h"
#include "collectives/ops/async_collective.h"
#include "collectives/ops/mesh_exchange.h"
#include "program/cursor.h"

static stc_group_use in_activations(const stc_executor *executor) {
    const stc_block *activations = &executor->spaces[STC_SPACE_ACTIVATIONS];
    return (stc_group_use){.spare = activations->data, .spare_bytes = activations->bytes};
}

// As stc_async_collective_use does, for any node.
static stc_group *use_of(const stc_mesh *mesh, const stc_node *node, stc_group_use *use) {
    if (node->op != &stc_op_mesh_exchange)
        return stc_async_collective_use(node, use);
    const stc_exchange_attributes *exchange = node->attributes;
    use->kind = exchange->gathers ? STC_EXCHANGE_GATHER : STC_EXCHANGE_TRANSFERS;
    use->bytes = stc_type_bytes(exchange->type) / exchange->axis.size;
    return stc_group_along(mesh, exchange->axis.name);
}

static stc_status connect_executable(stc_executor *executor, const stc_executable *executable) {
    for (int step = 0; step < executable->start[STC_PHASE_COUNT]; step++) {
        stc_group_use use = in_activations(executor);
        stc_group *group = use_of(&executor->mesh, executable->steps[step].node, &use);
        if (!group)
            continue;
        STC_TRY(stc_group_connect(group, use));
        atomic_fetch_add(&executor->progress, 1);
    }
    return STC_OK;
}

static stc_status connect_pipeline(stc_executor *executor, const stc_program *program) {
    stc_group *pipeline = executor->mesh.pipeline;
    uint8_t *edges = stc_allocate(pipeline->size, sizeof *edges);
    if (!edges)
        return stc_out_of_memory();
    for (stc_cursor at = stc_cursor_of(program, pipeline->rank); stc_next_instruction(&at);) {
        const stc_instruction *post = stc_stored_instruction(&at);
        if ((post->opcode == STC_DO_SEND || post->opcode == STC_DO_RECEIVE) &&
            stc_stored_argument(&at, 0)->bytes)
            edges[post->peer] |= post->opcode == STC_DO_SEND ? STC_SENDS : STC_RECEIVES;
    }
    stc_group_use use = in_activations(executor);
    use.edges = edges;
    use.spins = true;
    stc_status status = stc_group_connect(pipeline, use);
    stc_free(edges);
    return status;
}

stc_status stc_connect_program(stc_executor *executor, const stc_program *program) {
    if (!executor->world->connect)
        return STC_OK;
    STC_TRY(connect_pipeline(executor, program));
    for (stc_cursor at = stc_cursor_of(program, executor->mesh.pipeline->rank);
         stc_next_instruction(&at);) {
        const stc_instruction *call = stc_stored_instruction(&at);
        if (call->opcode == STC_DO_CALL || call->opcode == STC_DO_START)
            STC_TRY(connect_executable(executor,
                                       stc_auxiliary_find(&executor->auxiliaries, call->subject)));
    }
    return STC_OK;
}

stc_status stc_connect_layers(stc_executor *executor, const stc_compiled_model *compiled) {
    if (!executor->world->connect)
        return STC_OK;
    for (int layer = 0; layer < compiled->signature.layer_count; layer++)
        if (stc_rank_of_layer(&executor->placement->storage, layer) ==
            executor->mesh.pipeline->rank)
            STC_TRY(connect_executable(executor, &compiled->executables[layer]));
    return STC_OK;
}
