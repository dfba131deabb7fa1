#include "pipe/placement.h"

#include "fsdp/collectives.h"
#include "optim/optimizer.h"
#include "optim/update.h"
#include "pipe/schedule/schedule.h"

static stc_status place_stages(stc_placement *p) {
    const stc_placement_options *options = &p->options;
    STC_TRY(stc_scheduler_place(options->scheduler, options->ranks, &p->heap, &p->rank_of_stage));
    p->stages = stc_scheduler_stages(options->scheduler, options->ranks);
    p->first_layer = STC_NEW(&p->heap, int, p->stages + 1);
    p->stage_of_layer = STC_NEW(&p->heap, int, stc_model_layer_count(options->compiled.model));
    stc_stage_recomputation *recomputation = STC_NEW(&p->heap, stc_stage_recomputation, p->stages);
    if (!p->first_layer || !p->stage_of_layer || !recomputation)
        return stc_out_of_memory();
    for (int stage = 0; stage < p->stages; stage++) {
        if (options->recomputation)
            recomputation[stage] = options->recomputation[stage];
        p->first_layer[stage + 1] = p->first_layer[stage] + options->layers_per_stage[stage];
        for (int layer = p->first_layer[stage]; layer < p->first_layer[stage + 1]; layer++)
            p->stage_of_layer[layer] = stage;
    }
    p->options.recomputation = recomputation;
    p->options.layers_per_stage = NULL; // the caller's, and `first_layer` has it all
    return STC_OK;
}

// By group number. NULL for want of memory.
static const stc_unit_optimizer *list_optimizers(stc_placement *p) {
    const stc_placement_options *options = &p->options;
    stc_unit_optimizer *list = STC_NEW(&p->heap, stc_unit_optimizer, options->group_count + 1);
    const stc_optimizer *fallback = stc_heap_copy(&p->heap, &options->optimizer, sizeof *fallback);
    if (!list || !fallback)
        return NULL;
    for (int group = 0; group <= options->group_count; group++) {
        list[group].settings = stc_optimizer_of_group(fallback, options->groups, group);
        list[group].states = stc_optimizer_states(list[group].settings);
    }
    return list;
}

stc_status stc_compile_auxiliaries(const stc_placement *placement, const stc_mesh *mesh, int rank,
                                   stc_auxiliaries *out_auxiliaries) {
    *out_auxiliaries = (stc_auxiliaries){0};
    stc_auxiliary_builder builder = {.auxiliaries = out_auxiliaries,
                                     .backend = placement->options.compiled.backend};
    STC_TRY(stc_compile_fsdp_collectives(&builder, &placement->storage, mesh, rank));
    return stc_compile_update(&builder, &placement->storage, mesh, rank);
}

static stc_status compile_for_lowering(stc_placement *p) {
    stc_group *world = NULL;
    STC_TRY(stc_group_create_unconnected(stc_mesh_rank_count(stc_storage_mesh(&p->storage)), 0,
                                         &world));
    stc_status status = stc_mesh_create(world, stc_mesh_shape_of(&p->storage), &p->meta_mesh);
    stc_group_destroy(world);
    return status ? status : stc_compile_auxiliaries(p, &p->meta_mesh, -1, &p->auxiliaries);
}

stc_status stc_place_model(const stc_placement_options *options,
                           const stc_model_signature *const *signatures, int signature_count,
                           stc_placement *out_placement) {
    *out_placement = (stc_placement){.options = *options};
    STC_TRY(place_stages(out_placement));
    stc_storage_options storing = {
        .compiled = options->compiled,
        .ranks = options->ranks,
        .replicas = options->replicas,
        .node_size = options->node_size,
        .sharding = options->sharding,
        .offload = options->offload,
        .prepack = options->prepack,
        .stage_of_layer = out_placement->stage_of_layer,
        .rank_of_stage = out_placement->rank_of_stage,
        .optimizers = list_optimizers(out_placement),
    };
    if (!storing.optimizers)
        return stc_out_of_memory();
    STC_TRY(stc_lay_out_storage(&storing, signatures, signature_count, &out_placement->heap,
                                &out_placement->storage));
    return compile_for_lowering(out_placement);
}

void stc_placement_clear(stc_placement *placement) {
    stc_auxiliaries_clear(&placement->auxiliaries);
    stc_mesh_clear(&placement->meta_mesh);
    stc_heap_clear(&placement->heap);
    *placement = (stc_placement){0};
}

bool stc_stage_has_backward(const stc_placement *placement, const stc_model_signature *signature,
                            int stage) {
    return stc_layers_have_backward(signature, placement->first_layer[stage],
                                    placement->first_layer[stage + 1]);
}
