// Making ready for a batch's shapes, between steps: planning, allocating and rehearsing.
#include "train/trainer.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/memory.h"
#include "program/captures.h"

#include <string.h>

// So that no rank goes on alone, the first also allocates what the caller's thread needs.
static stc_status reserve_all(stc_executor *executor, void *context) {
    stc_trainer *trainer = context;
    if (!stc_workers_executor(trainer->workers, executor->rank - 1)) {
        int64_t bytes = 0;
        for (const stc_needs *needs = trainer->needs;
             needs < trainer->needs + trainer->options.ranks; needs++)
            bytes = stc_max(bytes, stc_max(needs->bytes[STC_SPACE_SCALARS] * stc_all_ranks(trainer),
                                           needs->spans * (int64_t)sizeof(stc_interval)));
        STC_TRY(stc_reserve_on_host(NULL, &trainer->inbox, bytes));
    }
    STC_TRY(stc_executor_reserve(executor, &trainer->needs[executor->mesh.pipeline->rank]));
    trainer->peak_bytes[executor->rank] = executor->device->peak_bytes;
    return STC_OK;
}

stc_status stc_reserve(stc_trainer *trainer) {
    STC_TRY(stc_workers_run(trainer->workers, reserve_all, trainer));
    return stc_workers_gather(trainer->workers, "the memory figures", trainer->peak_bytes,
                              sizeof(int64_t));
}

static stc_status rehearse_family(stc_executor *executor, const stc_trainer *trainer,
                                  const stc_shape_bucket *family) {
    for (const stc_pass *pass = family->passes; pass < family->passes + family->pass_count;
         pass++) {
        stc_invocation invocation = {.model = trainer->model, .program = &pass->program};
        for (int i = 0; i < family->members.count; i++)
            STC_TRY(stc_executor_capture_graphs(executor, &invocation, family->members.items[i]));
        invocation.program = &trainer->flush;
        if (pass->key.accumulation == STC_UNSYNCHRONIZED)
            STC_TRY(stc_executor_capture_graphs(executor, &invocation, NULL));
    }
    return STC_OK;
}

static stc_status rehearse_all(stc_executor *executor, void *context) {
    const stc_trainer *trainer = context;
    stc_replays_mark_stale(&executor->replays);
    for (int i = 0; i < trainer->catalog.families.count; i++)
        STC_TRY(rehearse_family(executor, trainer, trainer->catalog.families.items[i]));
    stc_invocation update = {
        .model = trainer->model, .program = &trainer->update, .changes_weights = true};
    if (update.program->ranks)
        STC_TRY(stc_executor_capture_graphs(executor, &update, NULL));
    stc_replays_discard_stale(&executor->replays, executor->device);
    return STC_OK;
}

stc_status stc_capture_graphs(stc_trainer *trainer) {
    return trainer->hardware.backend->accelerator
               ? stc_workers_run(trainer->workers, rehearse_all, trainer)
               : STC_OK;
}

void stc_cover_family(const stc_trainer *trainer, const stc_shape_bucket *family,
                      stc_needs *needs) {
    for (int rank = 0; rank < trainer->options.ranks; rank++) {
        for (const stc_pass *pass = family->passes; pass < family->passes + family->pass_count;
             pass++) {
            stc_needs_cover(&needs[rank], &pass->program.ranks[rank].needs);
            if (pass->key.accumulation == STC_UNSYNCHRONIZED)
                stc_needs_cover(&needs[rank], &trainer->flush.ranks[rank].needs);
        }
    }
}

stc_demand stc_demand_of(const stc_needs *needs) {
    return (stc_demand){.device = (double)stc_needs_bytes(needs, false),
                        .activations = (double)needs->bytes[STC_SPACE_ACTIVATIONS],
                        .host = (double)stc_needs_bytes(needs, true)};
}

stc_captures stc_rank_captures(const stc_trainer *trainer, int rank,
                               const stc_shape_bucket *proposed) {
    const stc_catalog *catalog = &trainer->catalog;
    stc_captures captures = {0};
    bool flushes = false;
    for (int i = 0; i < catalog->families.count + (proposed != NULL); i++) {
        const stc_shape_bucket *family =
            i < catalog->families.count ? catalog->families.items[i] : proposed;
        for (const stc_pass *pass = family->passes; pass < family->passes + family->pass_count;
             pass++) {
            stc_count_program_captures(&pass->program.ranks[rank], &trainer->placement.auxiliaries,
                                       family->members.items, family->members.count, &captures);
            flushes |= pass->key.accumulation == STC_UNSYNCHRONIZED;
        }
    }
    if (flushes)
        stc_count_program_captures(&trainer->flush.ranks[rank], &trainer->placement.auxiliaries,
                                   NULL, 0, &captures);
    if (trainer->update.ranks)
        stc_count_program_captures(&trainer->update.ranks[rank], &trainer->placement.auxiliaries,
                                   NULL, 0, &captures);
    return captures;
}

// An estimate of 64 KiB for each step, which has not been measured on a GPU.
int64_t stc_capture_bytes(stc_captures captures) {
    return captures.steps << 16;
}

stc_status stc_check_fit(const stc_trainer *trainer, const stc_needs *needs,
                         const stc_shape_bucket *proposed) {
    const stc_trainer_options *options = &trainer->options;
    for (int rank = 0; rank < options->ranks; rank++) {
        trainer->demands[rank] = stc_demand_of(&needs[rank]);
        trainer->demands[rank].graphs =
            (double)stc_capture_bytes(stc_rank_captures(trainer, rank, proposed));
    }
    return stc_report_shortfall(stc_find_shortfall(&trainer->hardware, trainer->demands,
                                                   options->ranks, options->replicas));
}

stc_status stc_check_fit_beside_nccl(stc_trainer *trainer) {
    stc_group *world = trainer->options.world;
    stc_hardware *hardware = &trainer->hardware;
    if (!hardware->backend->accelerator || !world || world->size == 1)
        return STC_OK;
    int64_t room = 0;
    STC_TRY(stc_share_status(trainer,
                             hardware->backend->accelerator->free_bytes(hardware->gpu, &room)));
    int64_t negated = -room;
    STC_TRY(stc_group_maximum(world, "the room on the GPUs", &negated));
    hardware->budget.gpu = -negated;
    return stc_status_wrap(stc_check_fit(trainer, trainer->needs, NULL),
                           "NCCL took more memory than was set aside for it; make the memory "
                           "limit the room that is left");
}

stc_status stc_pass_key_of(const stc_trainer *trainer, const stc_batch_split *cut,
                           stc_pass_key *out_key) {
    const stc_shard_layout *shard_layout = &trainer->placement.storage.shard_layout;
    *out_key = (stc_pass_key){0, STC_SYNCHRONIZED};
    STC_TRY(stc_count_rounds(cut, shard_layout->replicas, &out_key->rounds));
    if (cut->full->signature.mode != STC_TRAIN || !shard_layout->reduces ||
        trainer->options.sharding.exact)
        return STC_OK;
    if (trainer->unsynchronized)
        out_key->accumulation = STC_UNSYNCHRONIZED;
    else if (trainer->step.holds_whole_gradients && shard_layout->reduces_at_each_use)
        out_key->accumulation = STC_RESYNCHRONIZED;
    return STC_OK;
}

// `needs` is room for all pipeline ranks.
static stc_status propose(stc_trainer *trainer, const stc_batch_split *cut, stc_pass_key key,
                          stc_needs *needs, stc_shape_bucket **out_family) {
    memcpy(needs, trainer->needs, (size_t)trainer->options.ranks * sizeof *needs);
    STC_TRY(stc_make_room_for_terms(trainer, &cut->full->signature));
    STC_TRY(stc_catalog_propose(&trainer->catalog, &trainer->placement, cut, key, out_family));
    stc_cover_family(trainer, *out_family, needs);
    return stc_status_wrap(stc_check_fit(trainer, needs, *out_family),
                           "this batch is too large; give the largest as the trainer's example");
}

static stc_status plan_new_shapes(stc_trainer *trainer, const stc_batch_split *cut,
                                  stc_pass_key key) {
    stc_shape_bucket *family = NULL;
    stc_needs *needs = stc_allocate(trainer->options.ranks, sizeof *needs);
    stc_status status = stc_share_status(trainer, needs ? propose(trainer, cut, key, needs, &family)
                                                        : stc_out_of_memory());
    for (int rank = 0; !status && needs && rank < trainer->options.ranks; rank++)
        trainer->needs[rank] = needs[rank];
    stc_free(needs);
    if (!status)
        status = stc_reserve(trainer);
    if (status) {
        stc_shape_bucket_destroy(family);
        return status;
    }
    status = stc_catalog_adopt(&trainer->catalog, family);
    if (status && trainer->options.world) // the others have gone on
        stc_group_fail(trainer->options.world, stc_status_copy(status));
    return status ? status : stc_capture_graphs(trainer);
}

static stc_status cut_batch(stc_trainer *trainer, stc_compiled_model_key key, bool needs_data,
                            stc_batch_split *out_cut, stc_pass_key *out_key) {
    STC_TRY(stc_catalog_cut(&trainer->catalog, key, needs_data, out_cut));
    STC_REQUIRE(key.mode != STC_TRAIN || trainer->options.purpose == STC_TRAIN,
                "this trainer cannot train; create it with the purpose STC_TRAIN");
    return stc_pass_key_of(trainer, out_cut, out_key);
}

stc_status stc_find_pass(stc_trainer *trainer, stc_mode mode, stc_batch batch, stc_aim aim,
                         stc_batch_split *out_cut, stc_pass **out_pass) {
    STC_TRY(stc_workers_status(trainer->workers));
    stc_compiled_model_key wanted = {mode, trainer->variant, batch, 0};
    stc_pass_key key = {0};
    stc_status refusal = cut_batch(trainer, wanted, aim != STC_TO_PREPARE, out_cut, &key);
    if (refusal)
        return stc_agree_on_pass(trainer, &wanted, out_cut, aim, refusal);
    STC_TRY(stc_agree_on_pass(trainer, &wanted, out_cut, aim, STC_OK));
    if (!stc_catalog_find(&trainer->catalog, out_cut, key))
        STC_TRY(plan_new_shapes(trainer, out_cut, key));
    *out_pass = stc_catalog_find(&trainer->catalog, out_cut, key);
    trainer->same_bits &= (*out_pass)->program.same_bits;
    return STC_OK;
}

stc_status stc_trainer_prepare(stc_trainer *trainer, stc_mode mode, stc_batch example) {
    stc_batch_split cut;
    stc_pass *pass = NULL;
    return stc_find_pass(trainer, mode, example, STC_TO_PREPARE, &cut, &pass);
}
