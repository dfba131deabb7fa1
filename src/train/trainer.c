// A trainer's life: creation, preparing for new shapes, and its end.
#include "train/trainer.h"

#include "base/integer.h"
#include "base/memory.h"
#include "device/cpu/cpu.h"
#include "pipe/model.h"
#include "pipe/schedule.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    MOST = 4096,
    ALL_OFFLOADS = STC_OFFLOAD_ACTIVATIONS | STC_OFFLOAD_OPTIMIZER | STC_OFFLOAD_PARAMETERS
};

static const double default_timeout = 600;

static stc_status check_groups(const stc_trainer_options *options, const stc_model *model) {
    for (int i = 0; i < options->group_count; i++) {
        stc_optimizer as_group = stc_sgd(options->groups[i].rate_factor);
        as_group.weight_decay = options->groups[i].weight_decay;
        STC_TRY(stc_status_wrap(stc_optimizer_check(&as_group), "group %d", i + 1));
    }
    for (int i = 0; i < model->parameters.count; i++)
        STC_REQUIRE(model->parameters.items[i].options.group <= options->group_count,
                    "parameter '%s' is in group %d, but the trainer has %d",
                    model->parameters.items[i].name, model->parameters.items[i].options.group,
                    options->group_count);
    return STC_OK;
}

static stc_status check_options(const stc_trainer_options *options) {
    const struct {
        const char *name;
        int64_t value;
        int64_t most;
    } counts[] = {
        {"micro_batch_rows", options->micro_batch_rows, STC_TOO_MANY},
        {"first_step", options->first_step, STC_TOO_MANY},
        {"memory_limit", options->memory_limit, INT64_MAX},
        {"ranks", options->ranks, STC_MAX_STAGES},
        {"replicas", options->replicas, MOST},
        {"threads", options->threads, MOST},
        {"variants", options->variants, MOST},
        {"group_count", options->group_count, MOST},
        {"offload", options->offload, ALL_OFFLOADS},
        {"the scheduler's stages_per_rank", options->scheduler->stages_per_rank, STC_MAX_STAGES},
    };
    for (int i = 0; i < STC_COUNT(counts); i++)
        STC_REQUIRE(counts[i].value >= 0 && counts[i].value <= counts[i].most,
                    "%s is %" PRId64 "; it must be from 1 to %" PRId64 ", or 0 for the default",
                    counts[i].name, counts[i].value, counts[i].most);
    STC_REQUIRE(options->scheduler->name, "the scheduler needs a name");
    STC_REQUIRE(stc_recompute_name(options->recompute), "%d is not a recompute mode",
                (int)options->recompute);
    STC_REQUIRE(options->timeout > 0 && isfinite(options->timeout),
                "timeout is %g; it must be a positive number of seconds", options->timeout);
    return stc_optimizer_check(&options->optimizer);
}

static stc_status plan(stc_trainer *trainer, stc_batch example) {
    stc_trainer_options *options = &trainer->options;
    const stc_model *model = trainer->model;
    STC_TRY(stc_model_status(model));
    STC_REQUIRE(model->layers.count > 0, "the model has no layers");
    STC_TRY(check_options(options));
    STC_TRY(check_groups(options, model));
    STC_TRY(stc_precision_resolve(&options->precision));
    STC_TRY(stc_topology_load(&trainer->topology));
    trainer->machine = stc_topology_machine(trainer->topology);

    trainer->catalog = (stc_catalog){.options = {model, &stc_cpu_backend, options->precision},
                                     .micro_batch_rows = options->micro_batch_rows};
    if (options->row_lengths)
        trainer->catalog.row_lengths = stc_heap_string(&trainer->heap, options->row_lengths);
    stc_cut *examples = STC_NEW(&trainer->heap, stc_cut, options->variants);
    if (!examples)
        return stc_out_of_memory();
    for (int variant = 0; variant < options->variants; variant++)
        STC_TRY(stc_catalog_cut(&trainer->catalog,
                                (stc_recording_key){options->purpose, variant, example, 0}, false,
                                &examples[variant]));
    STC_TRY(stc_choose_layout(trainer, examples));
    STC_TRY(stc_plan_what_fits(trainer, examples));

    stc_heap *heap = &trainer->heap;
    options->groups = stc_heap_copy(heap, options->groups,
                                    (size_t)options->group_count * sizeof *options->groups);
    trainer->update_scalars = stc_heap_allocate(
        heap, trainer->update.ranks ? trainer->update.ranks[0].needs.bytes[STC_SPACE_SCALARS] : 0,
        1);
    trainer->parameters = STC_NEW(heap, stc_parameter_progress, model->parameters.count + 1);
    trainer->peak_bytes = STC_NEW(heap, int64_t, stc_all_ranks(trainer));
    trainer->loss_scale =
        options->precision.parameters == STC_F16 ? options->precision.loss_scale : 1;
    STC_TRY(stc_make_room_for_terms(trainer, &examples->full->wiring));
    return stc_heap_status(heap);
}

static stc_status deploy(stc_executor *executor, void *context) {
    return stc_executor_deploy(executor, &((const stc_trainer *)context)->deployment);
}

// So that no rank goes on alone, the first also allocates what the caller's thread needs.
static stc_status reserve_all(stc_executor *executor, void *context) {
    stc_trainer *trainer = context;
    if (!stc_crew_executor(trainer->crew, executor->world->rank - 1)) {
        int64_t bytes = 0;
        for (const stc_needs *needs = trainer->needs;
             needs < trainer->needs + trainer->options.ranks; needs++)
            bytes = stc_max(bytes, stc_max(needs->bytes[STC_SPACE_SCALARS] * stc_all_ranks(trainer),
                                           needs->spans * (int64_t)sizeof(stc_interval)));
        STC_TRY(stc_reserve_on_host(NULL, &trainer->inbox, bytes));
    }
    STC_TRY(stc_executor_reserve(executor, &trainer->needs[executor->mesh.pipeline->rank]));
    trainer->peak_bytes[executor->world->rank] = executor->device->peak_bytes;
    return STC_OK;
}

static stc_status reserve(stc_trainer *trainer) {
    STC_TRY(stc_crew_work(trainer->crew, reserve_all, trainer));
    return stc_crew_gather(trainer->crew, "the memory figures", trainer->peak_bytes,
                           sizeof(int64_t));
}

static stc_status start(stc_trainer *trainer, stc_batch example) {
    const stc_trainer_options *options = &trainer->options;
    STC_TRY(stc_reach_accord(trainer, plan(trainer, example)));
    stc_crew_options crew = {&stc_cpu_backend,       trainer->topology, options->world,
                             stc_all_ranks(trainer), options->threads,  options->timeout};
    stc_status status = stc_crew_start(&crew, &trainer->crew);
    if (status && options->world)
        stc_group_fail(options->world, stc_status_copy(status));
    STC_TRY(status);
    STC_TRY(stc_crew_work(trainer->crew, deploy, trainer));
    STC_TRY(reserve(trainer));
    return stc_fill_weights(trainer);
}

stc_status stc_trainer_create(stc_model *model, stc_batch example,
                              const stc_trainer_options *options, stc_trainer **out_trainer) {
    stc_trainer *trainer = stc_allocate(1, sizeof *trainer);
    if (!trainer)
        return stc_out_of_memory();
    trainer->model = stc_model_retain(model);
    stc_trainer_options *own = &trainer->options;
    if (options)
        *own = *options;
    own->variants = own->variants ? own->variants : 1;
    own->first_step = own->first_step ? own->first_step : 1;
    own->micro_batch_rows = own->micro_batch_rows ? own->micro_batch_rows : 1;
    trainer->chooses_scheduler = !own->scheduler;
    own->scheduler = own->scheduler ? own->scheduler : &stc_one_forward_one_backward;
    own->timeout = own->timeout != 0 ? own->timeout : default_timeout;
    trainer->step.number = own->first_step;

    stc_status status = start(trainer, example);
    if (status)
        stc_trainer_destroy(trainer);
    else
        *out_trainer = trainer;
    return status;
}

static void free_trainer(void *context) {
    stc_trainer *trainer = context;
    stc_clear_plans(trainer);
    stc_catalog_clear(&trainer->catalog);
    stc_release_on_host(NULL, &trainer->inbox);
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

static stc_status plan_new_shapes(stc_trainer *trainer, const stc_cut *cut, stc_pass_key key) {
    int ranks = trainer->options.ranks;
    stc_family *family = NULL;
    STC_TRY(stc_make_room_for_terms(trainer, &cut->full->wiring));
    STC_TRY(stc_catalog_propose(&trainer->catalog, &trainer->site, cut, key, &family));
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
        status = reserve(trainer);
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
    stc_pass_key key;
    STC_TRY(stc_catalog_cut(&trainer->catalog,
                            (stc_recording_key){mode, trainer->variant, batch, 0}, needs_data,
                            out_cut));
    STC_TRY(stc_pass_key_of(trainer, out_cut, &key));
    if (!stc_catalog_find(&trainer->catalog, out_cut, key))
        STC_TRY(plan_new_shapes(trainer, out_cut, key));
    *out_pass = stc_catalog_find(&trainer->catalog, out_cut, key);
    trainer->same_bits &= (*out_pass)->plan.same_bits;
    return STC_OK;
}

stc_status stc_trainer_prepare(stc_trainer *trainer, stc_mode mode, stc_batch example) {
    stc_cut cut;
    stc_pass *pass = NULL;
    return stc_find_pass(trainer, mode, example, false, &cut, &pass);
}

stc_status stc_trainer_set_variant(stc_trainer *trainer, int variant) {
    STC_REQUIRE(variant >= 0 && variant < trainer->options.variants,
                "the trainer has variants 0 to %d, not %d", trainer->options.variants - 1, variant);
    trainer->variant = variant;
    return STC_OK;
}

const stc_model *stc_trainer_model(const stc_trainer *trainer) {
    return trainer->model;
}

stc_layout stc_trainer_layout(const stc_trainer *trainer) {
    const stc_trainer_options *options = &trainer->options;
    return (stc_layout){
        .ranks = options->ranks,
        .replicas = options->replicas,
        .threads = options->threads,
        .stages = trainer->deployment.stages,
        .layers_per_stage = options->layers_per_stage,
        .scheduler = options->scheduler,
        .recompute = options->recompute,
        .micro_batch_rows = options->micro_batch_rows,
        .sharding = options->sharding,
        .same_bits = trainer->same_bits,
    };
}

stc_rank_memory stc_trainer_memory(const stc_trainer *trainer, int rank) {
    if (rank < 0 || rank >= stc_all_ranks(trainer))
        return (stc_rank_memory){0};
    const stc_needs *needs = &trainer->needs[rank / trainer->options.replicas];
    const int64_t *bytes = needs->bytes;
    return (stc_rank_memory){
        .weight_bytes = bytes[STC_SPACE_WEIGHTS],
        .gradient_bytes = bytes[STC_SPACE_GRADIENTS] + bytes[STC_SPACE_HELD],
        .optimizer_bytes = bytes[STC_SPACE_STATES],
        .pack_bytes = bytes[STC_SPACE_PACKS],
        .activation_bytes = bytes[STC_SPACE_ACTIVATIONS],
        .workspace_bytes = bytes[STC_SPACE_WORKSPACE] + bytes[STC_SPACE_SCALARS],
        .planned_bytes = stc_needs_bytes(needs, false),
        .peak_bytes = trainer->peak_bytes[rank],
        .offloaded_bytes = stc_needs_bytes(needs, true),
    };
}
