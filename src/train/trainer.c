// A trainer's life: creation, preparing for new shapes, and its end.
#include "train/trainer.h"

#include "base/memory.h"
#include "device/cpu/cpu.h"
#include "pipe/model.h"
#include "pipe/schedule.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_THREADS = 4096 };

static const double default_timeout = 600;

static stc_status check_options(const stc_trainer_options *options) {
    STC_REQUIRE(options->micro_batch_rows > 0,
                "micro_batch_rows is %" PRId64 "; it must not be negative",
                options->micro_batch_rows);
    STC_REQUIRE(options->ranks >= 0 && options->ranks <= STC_MAX_STAGES,
                "ranks is %d; it must be from 1 to %d, or 0 to have it chosen", options->ranks,
                STC_MAX_STAGES);
    STC_REQUIRE(options->threads >= 0 && options->threads <= MAX_THREADS,
                "threads is %d; it must be from 1 to %d, or 0 to have it chosen", options->threads,
                MAX_THREADS);
    STC_REQUIRE(options->scheduler->name && options->scheduler->stages_per_rank >= 0 &&
                    options->scheduler->stages_per_rank <= STC_MAX_STAGES,
                "the scheduler needs a name, and 1 to %d stages for each rank", STC_MAX_STAGES);
    STC_REQUIRE(stc_recompute_name(options->recompute), "%d is not a recompute mode",
                (int)options->recompute);
    STC_REQUIRE(options->memory_limit >= 0, "memory_limit is %" PRId64 "; it must not be negative",
                options->memory_limit);
    STC_REQUIRE(options->timeout > 0 && isfinite(options->timeout),
                "timeout is %g; it must be a positive number of seconds", options->timeout);
    return stc_optimizer_check(&options->optimizer);
}

static stc_status reserve(stc_executor *executor, void *context) {
    const stc_trainer *trainer = context;
    return stc_executor_reserve(executor, &trainer->needs[executor->rank]);
}

static stc_status start(stc_trainer *trainer, stc_batch example) {
    stc_trainer_options *options = &trainer->options;
    STC_TRY(stc_model_status(trainer->model));
    STC_REQUIRE(trainer->model->layers.count > 0, "the model has no layers");
    STC_TRY(check_options(options));
    STC_TRY(stc_topology_load(&trainer->topology));
    trainer->machine = stc_topology_machine(trainer->topology);

    stc_cut cut;
    trainer->catalog = (stc_catalog){.model = trainer->model,
                                     .backend = &stc_cpu_backend,
                                     .micro_batch_rows = options->micro_batch_rows};
    STC_TRY(stc_catalog_cut(&trainer->catalog, options->purpose, example, false, &cut));
    STC_TRY(stc_choose_layout(trainer, &cut));
    trainer->update_scalars = stc_heap_allocate(&trainer->heap, 1,
                                                sizeof(stc_update_scalars) +
                                                    (size_t)options->ranks * sizeof(stc_exact_sum));
    STC_TRY(stc_make_room_for_terms(trainer, &cut.full->wiring));
    STC_TRY(stc_heap_status(&trainer->heap));

    stc_crew_options crew = {&stc_cpu_backend, trainer->topology, options->ranks, options->threads,
                             options->timeout};
    STC_TRY(stc_crew_start(&crew, &trainer->crew));
    STC_TRY(stc_crew_work(trainer->crew, reserve, trainer));
    return stc_fill_weights(trainer);
}

stc_status stc_trainer_create(stc_model *model, stc_batch example,
                              const stc_trainer_options *options, stc_trainer **out_trainer) {
    stc_trainer *trainer = stc_allocate(1, sizeof *trainer);
    if (!trainer)
        return stc_out_of_memory();
    trainer->model = stc_model_retain(model);
    trainer->step = 1;
    if (options)
        trainer->options = *options;
    if (!trainer->options.micro_batch_rows)
        trainer->options.micro_batch_rows = 1;
    if (!trainer->options.scheduler)
        trainer->options.scheduler = &stc_one_forward_one_backward;
    if (trainer->options.timeout == 0)
        trainer->options.timeout = default_timeout;

    stc_status status = start(trainer, example);
    if (status)
        stc_trainer_destroy(trainer);
    else
        *out_trainer = trainer;
    return status;
}

static void free_trainer(void *context) {
    stc_trainer *trainer = context;
    stc_plan_clear(&trainer->update);
    stc_deployment_clear(&trainer->deployment);
    stc_catalog_clear(&trainer->catalog);
    stc_topology_destroy(trainer->topology);
    stc_model_destroy(trainer->model);
    stc_heap_clear(&trainer->heap);
    stc_free(trainer);
}

void stc_trainer_destroy(stc_trainer *trainer) {
    if (trainer && trainer->crew)
        stc_crew_dismiss(trainer->crew, free_trainer, trainer);
    else if (trainer)
        free_trainer(trainer);
}

static stc_status plan_new_shapes(stc_trainer *trainer, const stc_cut *cut) {
    int ranks = trainer->options.ranks;
    stc_family *family = NULL;
    STC_TRY(stc_make_room_for_terms(trainer, &cut->full->wiring));
    STC_TRY(stc_catalog_propose(&trainer->catalog, &trainer->deployment, cut, &family));
    stc_needs *needs = stc_allocate(ranks, sizeof *needs);
    stc_status status = stc_out_of_memory();
    if (needs) {
        memcpy(needs, trainer->needs, (size_t)ranks * sizeof *needs);
        status = stc_fit_family(trainer, family, needs);
    }
    bool grew = false;
    for (int rank = 0; !status && rank < ranks; rank++)
        grew |= stc_needs_cover(&trainer->needs[rank], &needs[rank]);
    stc_free(needs);
    if (grew)
        status = stc_crew_work(trainer->crew, reserve, trainer);
    if (!status)
        return stc_catalog_adopt(&trainer->catalog, family);
    stc_family_destroy(family);
    return status;
}

stc_status stc_find_pass(stc_trainer *trainer, stc_mode mode, stc_batch batch, bool needs_data,
                         stc_cut *out_cut, stc_pass **out_pass) {
    STC_TRY(stc_crew_status(trainer->crew));
    STC_REQUIRE(mode != STC_TRAIN || trainer->options.purpose == STC_TRAIN,
                "this trainer cannot train; create it with the purpose STC_TRAIN");
    STC_TRY(stc_catalog_cut(&trainer->catalog, mode, batch, needs_data, out_cut));
    if (!stc_catalog_find(&trainer->catalog, out_cut))
        STC_TRY(plan_new_shapes(trainer, out_cut));
    *out_pass = stc_catalog_find(&trainer->catalog, out_cut);
    trainer->same_bits &= (*out_pass)->plan.same_bits;
    return STC_OK;
}

stc_status stc_trainer_prepare(stc_trainer *trainer, stc_mode mode, stc_batch example) {
    stc_cut cut;
    stc_pass *pass = NULL;
    return stc_find_pass(trainer, mode, example, false, &cut, &pass);
}

const stc_model *stc_trainer_model(const stc_trainer *trainer) {
    return trainer->model;
}

stc_layout stc_trainer_layout(const stc_trainer *trainer) {
    const stc_trainer_options *options = &trainer->options;
    return (stc_layout){
        .ranks = options->ranks,
        .threads = options->threads,
        .stages = trainer->deployment.stages,
        .layers_per_stage = options->layers_per_stage,
        .scheduler = options->scheduler,
        .recompute = options->recompute,
        .micro_batch_rows = options->micro_batch_rows,
        .same_bits = trainer->same_bits,
    };
}

stc_rank_memory stc_trainer_memory(const stc_trainer *trainer, int rank) {
    if (rank < 0 || rank >= trainer->options.ranks)
        return (stc_rank_memory){0};
    const int64_t *bytes = trainer->needs[rank].bytes;
    return (stc_rank_memory){
        .weight_bytes = bytes[STC_SPACE_WEIGHTS],
        .gradient_bytes = bytes[STC_SPACE_GRADIENTS],
        .optimizer_bytes = bytes[STC_SPACE_STATES],
        .pack_bytes = bytes[STC_SPACE_PACKS],
        .activation_bytes = bytes[STC_SPACE_ACTIVATIONS],
        .workspace_bytes = bytes[STC_SPACE_WORKSPACE] + bytes[STC_SPACE_SCALARS],
        .planned_bytes = stc_needs_bytes(&trainer->needs[rank]),
        .peak_bytes = stc_crew_executor(trainer->crew, rank)->device->peak_bytes,
    };
}
