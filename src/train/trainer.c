// A trainer's creation and its end, and what it tells of its layout, memory and timeline.
#include "train/trainer.h"

#include "base/integer.h"
#include "base/memory.h"
#include "model/batch/batch.h"
#include "model/model.h"
#include "planner/partitioning.h"
#include "planner/planner.h"
#include "train/setup/attention.h"
#include "train/setup/options.h"
#include "train/setup/profiler.h"
#include "train/state/resume_checks.h"

#include <stdio.h>

// ---- Planning ----

// All that each rank does alone, before a world's first consistency check.
static stc_status set_up_alone(stc_trainer *trainer, const stc_cluster *cluster,
                               stc_planner_input *input) {
    const stc_trainer_options *options = &trainer->options;
    const stc_model *model = trainer->model;
    STC_TRY(stc_model_status(model));
    STC_REQUIRE(model->layers.count > 0, "the model has no layers");
    STC_TRY(stc_resolve_options(&trainer->options));
    STC_TRY(stc_train_state_init(model, options, &trainer->heap, &trainer->state));
    trainer->options.groups = trainer->state.parameters.groups; // which outlast the caller's
    trainer->options.group_count = trainer->state.parameters.group_count;
    trainer->weight_init = stc_weight_init_of(options, &trainer->state.frozen);
    if (options->resume) {
        STC_TRY(stc_check_resume(model, options));
        stc_train_state_restore(&trainer->state, options->resume, stc_resumes_optimizer(options));
    }
    STC_TRY(stc_detect_hardware(options, cluster, &trainer->local));

    stc_batch_splitter *splitter = &trainer->cache.splitter;
    splitter->options = (stc_split_options){
        .compiled = {.model = model,
                     .backend = trainer->local.hardware.backend,
                     .precision = options->precision},
        .micro_batch_rows = options->micro_batch_rows,
        .usual_row_length = options->usual_row_length,
        .usual_source_length = options->usual_source_length,
        .row_lengths =
            options->row_lengths ? stc_heap_string(&trainer->heap, options->row_lengths) : NULL,
        .padding_free = {.on = options->padding_free,
                         .balanced = options->balance_micro_batches,
                         .statistics = options->row_statistics,
                         .most_evaluated_documents = options->most_evaluated_documents}};
    STC_TRY(stc_batch_check(input->example, false, &splitter->options.padding_free.batch_rows));
    STC_TRY(stc_heap_status(&trainer->heap));
    STC_TRY(stc_split_as_asked(splitter, options, trainer->local.hardware.world_size,
                               input->example, &input->splits));
    input->split = splitter->options;
    for (int variant = 0; variant < options->variants; variant++)
        STC_TRY(stc_reserve_accumulators(trainer, &input->splits[variant].full->signature));
    return STC_OK;
}

// Gives all ranks the same input for the planner.
static stc_status set_up(stc_trainer *trainer, stc_batch example, const stc_cluster *cluster,
                         stc_planner_input *out_input) {
    const stc_trainer_options *options = &trainer->options;
    stc_group *world = trainer->cache.world = options->world;
    trainer->cache.hardware = &trainer->local.hardware;
    *out_input = (stc_planner_input){.example = stc_batch_without_marks(example, NULL),
                                     .options = options,
                                     .hardware = &trainer->local.hardware};
    STC_TRY(stc_group_settle(world, set_up_alone(trainer, cluster, out_input)));
    STC_TRY(stc_check_same_run(world, options, &trainer->state, out_input->splits));
    return stc_share_hardware(world, &trainer->local);
}

static int own_threads(const stc_trainer *trainer) {
    return trainer->options.world ? trainer->local.own_threads
                                  : trainer->cache.plan.layout.degrees.threads;
}

static stc_worker_threads_options workers_options_of(const stc_trainer *trainer) {
    const stc_chosen_layout *layout = &trainer->cache.plan.layout;
    return (stc_worker_threads_options){
        .backend = trainer->local.hardware.backend,
        .gpu = trainer->local.hardware.gpu,
        .topology = trainer->local.topology,
        .world = trainer->options.world,
        .ranks = stc_world_size(layout->degrees),
        .threads = own_threads(trainer),
        .steals_work = stc_steals_work(layout),
        .timeout = trainer->options.timeout,
    };
}

// The planner may have chosen another tp or cp than the example was compiled for. Its plan then
// borrows nothing of the splitter.
static stc_status compile_as_planned(stc_trainer *trainer, stc_planner_input *input) {
    const stc_trainer_options *options = &trainer->options;
    stc_batch_splitter *splitter = &trainer->cache.splitter;
    stc_degrees chosen = trainer->cache.plan.layout.degrees;
    stc_partitioning compiled = input->split.compiled.partitioning;
    if (chosen.tp == compiled.tp && chosen.cp == compiled.cp)
        return STC_OK;
    stc_set_partitioning(&input->split.compiled, options, input->hardware->world_size, chosen.tp,
                         chosen.cp);
    stc_batch_splitter_clear(splitter);
    splitter->options = input->split;
    return stc_split_example(splitter, options->purpose, options->variants, input->example,
                             &input->splits);
}

// A profile is measured under the layout that is chosen without one.
static stc_status choose_layout(stc_trainer *trainer, stc_planner_input input) {
    stc_group *world = trainer->options.world;
    stc_plan *plan = &trainer->cache.plan;
    STC_TRY(stc_group_settle(world, stc_make_plan(&input, plan)));
    if (trainer->options.balance != STC_BALANCE_PROFILE)
        return STC_OK;
    STC_TRY(stc_group_settle(world, compile_as_planned(trainer, &input)));
    stc_profile profile;
    STC_TRY(stc_measure_profile(&input, &plan->layout, workers_options_of(trainer), &trainer->heap,
                                &trainer->workers, &profile));
    input.profile = &profile;
    stc_plan_clear(plan);
    return stc_group_settle(world, stc_make_plan(&input, plan));
}

// Later batches are compiled as the plan's were.
static void adopt_splitter(stc_plan_cache *cache) {
    if (cache->plan.splitter.compiled_models.count) {
        stc_batch_splitter_clear(&cache->splitter);
        cache->splitter = cache->plan.splitter;
        cache->plan.splitter = (stc_batch_splitter){0};
    }
    cache->splitter.options.compiled.partitioning.dp = cache->plan.layout.degrees.replicas;
}

// It is no error, as part of a model may be meant for another task.
static void warn_of_untrained_parameters(const stc_trainer_options *options, const stc_model *model,
                                         const stc_parameter_storage *storage) {
    const char *first = NULL;
    int count = 0;
    for (int id = model->parameters.count; id >= 1; id--) {
        const stc_parameter_info *info = &model->parameters.items[id - 1];
        if (!info->options.frozen && !stc_slot_of(storage, id)->trained) {
            first = info->name;
            count++;
        }
    }
    if (!count)
        return;
    char others[32] = "", warning[512];
    if (count > 1)
        snprintf(others, sizeof others, " and %d more", count - 1);
    snprintf(warning, sizeof warning,
             "parameter '%.256s'%s will never be trained: no layer uses it, or no loss depends on "
             "it. If that is meant, declare it frozen",
             first, others);
    if (options->warn)
        options->warn(options->warn_context, warning);
    else
        fprintf(stderr, "stagecoach: warning: %s\n", warning);
}

static stc_status plan_run(stc_trainer *trainer, stc_batch example, const stc_cluster *cluster) {
    const stc_trainer_options *options = &trainer->options;
    stc_group *world = options->world;
    stc_planner_input input;
    STC_TRY(set_up(trainer, example, cluster, &input));
    STC_TRY(choose_layout(trainer, input));
    adopt_splitter(&trainer->cache);
    trainer->update_scalars = stc_heap_allocate(
        &trainer->heap, trainer->cache.plan.needs[0].bytes[STC_SPACE_UPDATE_SCALARS], 1);
    STC_TRY(stc_group_settle(world, stc_heap_status(&trainer->heap)));
    STC_TRY(stc_check_same_plan(world, &trainer->cache.plan));

    const stc_parameter_storage *storage = &trainer->cache.plan.placement.storage;
    stc_train_state_forget_untrained(&trainer->state, storage);
    if (options->purpose == STC_TRAIN && stc_group_rank(world) == 0)
        warn_of_untrained_parameters(options, trainer->model, storage);
    return STC_OK;
}

// ---- Starting and ending ----

static stc_status check_attention(stc_trainer *trainer) {
    return stc_check_attention(trainer->options.world, &trainer->local.hardware,
                               &trainer->cache.plan, trainer->workers, &trainer->heap,
                               &trainer->attention_reason);
}

static stc_status start_detecting_anomalies(stc_trainer *trainer) {
    int ranks = stc_world_size(trainer->cache.plan.layout.degrees);
    stc_status status =
        stc_anomaly_detector_start(&trainer->training_anomalies, ranks, &trainer->heap);
    if (!status)
        status = stc_anomaly_detector_start(&trainer->other_anomalies, ranks, &trainer->heap);
    STC_TRY(stc_group_settle(trainer->options.world, status));
    return stc_worker_threads_run(trainer->workers, stc_reserve_inspection, NULL);
}

static stc_status start(stc_trainer *trainer) {
    stc_plan_cache *cache = &trainer->cache;
    stc_worker_threads_options options = workers_options_of(trainer);
    stc_status status = stc_worker_threads_start(&options, &trainer->workers);
    if (status && options.world)
        stc_group_fail(options.world, stc_status_copy(status));
    STC_TRY(status);
    STC_TRY(stc_plan_cache_start(cache, trainer->workers));
    stc_timeline_room room = stc_plan_timeline_room(&cache->plan);
    trainer->tracer = (stc_tracer){.workers = trainer->workers,
                                   .placement = &cache->plan.placement,
                                   .scratch = &cache->gather_buffer,
                                   .planned_spans = stc_size_multiply(room.steps, room.step_spans)};
    STC_TRY(check_attention(trainer));
    if (trainer->options.detect_anomaly)
        STC_TRY(start_detecting_anomalies(trainer));
    return stc_initialize_weights(&trainer->weight_init, trainer->workers,
                                  &cache->plan.placement.storage, &trainer->heap);
}

static stc_trainer *allocate_trainer(stc_model *model, const stc_trainer_options *options) {
    stc_trainer *trainer = stc_allocate(1, sizeof *trainer);
    if (trainer)
        trainer->model = stc_model_retain(model);
    if (trainer && options)
        trainer->options = *options;
    return trainer;
}

// The other ranks hear of it after their set-up.
static stc_status fail_to_allocate(const stc_trainer_options *options) {
    return stc_group_settle(options ? options->world : NULL, stc_out_of_memory());
}

// `finish` follows the planning.
static stc_status make_trainer(stc_model *model, stc_batch example,
                               const stc_trainer_options *options, const stc_cluster *cluster,
                               stc_status (*finish)(stc_trainer *), stc_trainer **out_trainer) {
    stc_trainer *trainer = allocate_trainer(model, options);
    if (!trainer)
        return fail_to_allocate(options);
    stc_status status = plan_run(trainer, example, cluster);
    if (!status)
        status = finish(trainer);
    if (status)
        stc_trainer_destroy(trainer);
    else
        *out_trainer = trainer;
    return status;
}

stc_status stc_trainer_plan(stc_model *model, stc_batch example, const stc_trainer_options *options,
                            const stc_cluster *cluster, stc_trainer **out_trainer) {
    return make_trainer(model, example, options, cluster, check_attention, out_trainer);
}

stc_status stc_trainer_fits(stc_model *model, stc_batch example, const stc_trainer_options *options,
                            const stc_cluster *cluster, bool *out_fits) {
    *out_fits = false;
    stc_trainer *trainer = allocate_trainer(model, options);
    if (!trainer)
        return fail_to_allocate(options);
    stc_planner_input input;
    stc_status status = set_up(trainer, example, cluster, &input);
    if (!status)
        status = stc_group_settle(trainer->options.world, stc_plan_fits(&input, out_fits));
    stc_trainer_destroy(trainer);
    return status;
}

stc_status stc_trainer_create(stc_model *model, stc_batch example,
                              const stc_trainer_options *options, stc_trainer **out_trainer) {
    return make_trainer(model, example, options, NULL, start, out_trainer);
}

static void free_trainer(void *context) {
    stc_trainer *trainer = context;
    stc_saver_destroy(trainer->saver);
    stc_tracer_clear(&trainer->tracer);
    stc_loss_clear(&trainer->training_loss);
    stc_loss_clear(&trainer->evaluation_loss);
    stc_anomaly_detector_clear(&trainer->training_anomalies);
    stc_anomaly_detector_clear(&trainer->other_anomalies);
    stc_moments_clear(&trainer->moments);
    stc_plan_cache_clear(&trainer->cache);
    stc_topology_destroy(trainer->local.topology);
    stc_model_destroy(trainer->model);
    stc_heap_clear(&trainer->heap);
    stc_free(trainer);
}

void stc_trainer_destroy(stc_trainer *trainer) {
    if (!trainer)
        return;
    stc_saver_stop(trainer->saver);
    if (trainer->workers)
        stc_worker_threads_destroy(trainer->workers, free_trainer, trainer);
    else
        free_trainer(trainer);
}

// ---- Queries ----

int64_t stc_trainer_next_step(const stc_trainer *trainer) {
    return trainer->state.step;
}

const stc_model *stc_trainer_model(const stc_trainer *trainer) {
    return trainer->model;
}

stc_layout stc_trainer_layout(const stc_trainer *trainer) {
    const stc_plan *plan = &trainer->cache.plan;
    const stc_chosen_layout *layout = &plan->layout;
    const stc_hardware *hardware = &trainer->local.hardware;
    return (stc_layout){
        .ranks = layout->degrees.ranks,
        .replicas = layout->degrees.replicas,
        .tensor_parallel = layout->degrees.tp,
        .context_parallel = layout->degrees.cp,
        .threads = own_threads(trainer),
        .stages = layout->stages,
        .layers_per_stage = layout->layers_per_stage,
        .scheduler = layout->scheduler,
        .recompute = layout->recompute,
        .recomputation = layout->recomputation,
        .selective = layout->selective,
        .micro_batch_rows = trainer->options.micro_batch_rows,
        .balanced_micro_batches =
            trainer->options.balance_micro_batches && trainer->options.micro_batch_rows > 1,
        .sharding = layout->sharding,
        .same_bits = plan->same_bits,
        .rank_of_stage = plan->placement.rank_of_stage,
        .step_seconds = plan->step_seconds,
        .bubble = plan->bubble,
        .cut_gap = plan->cut_gap,
        .attention = trainer->attention_reason ? "own" : "cudnn",
        .attention_reason = trainer->attention_reason,
        .device = hardware->backend->accelerator ? STC_CUDA : STC_CPU,
        .peak_flops =
            hardware->rates.peak * (hardware->world_size ? stc_world_size(layout->degrees) : 1),
    };
}

stc_rank_memory stc_trainer_memory(const stc_trainer *trainer, int rank) {
    const stc_plan *plan = &trainer->cache.plan;
    if (rank < 0 || rank >= stc_world_size(plan->layout.degrees))
        return (stc_rank_memory){0};
    int pipeline_rank = stc_coordinates_of(stc_mesh_sizes_of(plan->layout.degrees), rank).pp;
    const stc_needs *needs = &plan->needs[pipeline_rank];
    const int64_t *bytes = needs->bytes;
    stc_captures captures = stc_plan_captures(plan, pipeline_rank, NULL);
    int64_t program_bytes = stc_plan_program_bytes(plan, pipeline_rank, NULL);
    stc_timeline_room timeline = stc_plan_timeline_room(plan);
    int64_t on_device = trainer->local.hardware.backend->accelerator ? 0 : program_bytes;
    return (stc_rank_memory){
        .weight_bytes = bytes[STC_SPACE_WEIGHTS],
        .gradient_bytes = bytes[STC_SPACE_GRADIENTS] + bytes[STC_SPACE_UNREDUCED],
        .optimizer_bytes = bytes[STC_SPACE_OPTIMIZER_STATES],
        .pack_bytes = bytes[STC_SPACE_PREPACKED],
        .activation_bytes = bytes[STC_SPACE_ACTIVATIONS],
        .workspace_bytes =
            bytes[STC_SPACE_WORKSPACE] + bytes[STC_SPACE_SCALARS] + bytes[STC_SPACE_UPDATE_SCALARS],
        .planned_bytes = stc_needs_bytes(needs, false) + on_device,
        .peak_bytes = trainer->cache.peak_bytes ? trainer->cache.peak_bytes[rank] + on_device : 0,
        .offloaded_bytes = stc_needs_bytes(needs, true),
        .graphs = captures.graphs,
        .graph_bytes = stc_capture_bytes(captures),
        .kernel_bytes = trainer->local.hardware.kernel_bytes,
        .program_bytes = program_bytes,
        .timeline_bytes = timeline.step_bytes,
        .recorded_steps = timeline.steps,
    };
}

void stc_trainer_record(stc_trainer *trainer, bool on) {
    trainer->tracer.enabled = on;
    trainer->tracer.only_on_rank_0 = false;
}

stc_timeline stc_trainer_timeline(const stc_trainer *trainer) {
    return stc_tracer_timeline(&trainer->tracer);
}
