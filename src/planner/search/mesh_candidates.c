// The ways to arrange ranks, replicas and threads.
#include "planner/search/search.h"

#include "base/integer.h"
#include "model/model.h"
#include "planner/layout_check.h"

// Replicas add gradients in another order, unless the sharding is exact. And each would have its
// own buffers and ignored parameters. Only the user may ask for either.
static bool replicas_keep_the_bits(const stc_model *model, const stc_trainer_options *asked) {
    for (int i = 0; i < model->parameters.count; i++)
        if (model->parameters.items[i].options.ignored || model->parameters.items[i].options.buffer)
            return false;
    return asked->purpose == STC_TRAIN && asked->sharding.exact;
}

// Its layers were compiled for one count of replicas, on which their results depend.
bool stc_depends_on_dp(const stc_planner *planner) {
    for (int variant = 0; variant < planner->input.options->variants; variant++)
        if (planner->input.splits[variant].full->signature.depends_on_dp)
            return true;
    return false;
}

// The fewest replicas whose cp ranks make up whole shard groups.
static int replicas_for_hybrid(int shard_size, int cp) {
    int replicas = 1;
    while (shard_size > 0 && (int64_t)replicas * cp % shard_size != 0)
        replicas++;
    return shard_size > 0 ? replicas : 0;
}

static stc_status divide_world(stc_planner *planner, stc_degrees asked, stc_mesh_list *meshes) {
    const stc_hardware *hardware = &planner->hardware;
    int size = hardware->world_size / (asked.cp * asked.tp);
    stc_layout_wording wording = stc_whole_wording(NULL);
    stc_trainer_options mesh = {.ranks = asked.ranks,
                                .replicas = asked.replicas,
                                .tensor_parallel = asked.tp,
                                .context_parallel = asked.cp};
    STC_TRY(stc_check_mesh(&mesh, NULL, hardware->world_size, &wording));
    for (int replicas = size; replicas >= 1; replicas--)
        if (size % replicas == 0 && (!asked.replicas || asked.replicas == replicas) &&
            (!asked.ranks || asked.ranks == size / replicas))
            STC_PUSH(&planner->heap, meshes,
                     (stc_degrees){size / replicas, replicas, hardware->rates.threads, asked.cp,
                                   asked.tp});
    return STC_OK;
}

// Threads that were asked for may leave cores over. Otherwise every core gets one.
static void divide_cores(stc_planner *planner, stc_degrees asked, bool may_replicate,
                         stc_mesh_list *meshes) {
    int most_ranks = (int)stc_max(1, planner->hardware.machine.cores / stc_max(asked.threads, 1));
    for (int replicas = 1; replicas <= (may_replicate ? most_ranks : 1); replicas++) {
        for (int ranks = 1; ranks * replicas <= most_ranks; ranks++) {
            int all = ranks * replicas;
            if (asked.threads ? replicas == 1 || all == most_ranks : most_ranks % all == 0)
                STC_PUSH(&planner->heap, meshes,
                         (stc_degrees){ranks, replicas,
                                       asked.threads ? asked.threads : most_ranks / all, 1, 1});
        }
    }
}

stc_status stc_list_meshes(stc_planner *planner, const stc_trainer_options *asked,
                           stc_mesh_list *out_meshes) {
    const stc_hardware *hardware = &planner->hardware;
    bool on_gpu = hardware->backend->accelerator != NULL;
    stc_partitioning within = planner->input.split.compiled.partitioning;
    stc_degrees mesh = {stc_asked_pipeline_ranks(asked), asked->replicas,
                        on_gpu ? 1 : asked->threads, within.cp, within.tp};
    bool keeps_dp = stc_depends_on_dp(planner);
    *out_meshes = (stc_mesh_list){0};
    if (!hardware->world_size && !mesh.ranks && !mesh.replicas && !on_gpu &&
        asked->sharding.strategy == STC_SHARD_HYBRID && !keeps_dp)
        mesh.replicas = replicas_for_hybrid(asked->sharding.shard_size, mesh.cp);
    if (hardware->world_size && keeps_dp)
        mesh.replicas = within.dp;
    if (hardware->world_size) {
        STC_TRY(divide_world(planner, mesh, out_meshes));
    } else if (mesh.ranks || mesh.replicas || mesh.cp * mesh.tp > 1 || on_gpu) {
        mesh.ranks = mesh.ranks ? mesh.ranks : 1;
        mesh.replicas = mesh.replicas ? mesh.replicas : 1;
        if (!mesh.threads)
            mesh.threads = (int)stc_max(1, hardware->machine.cores / stc_world_size(mesh));
        STC_PUSH(&planner->heap, out_meshes, mesh);
    } else {
        divide_cores(planner, mesh,
                     !keeps_dp &&
                         replicas_keep_the_bits(planner->input.split.compiled.model, asked),
                     out_meshes);
    }
    return stc_heap_status(&planner->heap);
}
