// A trainer's creation and its end, and what it tells of its layout and memory.
#include "train/trainer.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/memory.h"
#include "collectives/group.h"
#include "model/model.h"
#include "pipe/schedule/schedule.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    MOST = 4096,
    ALL_OFFLOADS = STC_OFFLOAD_ACTIVATIONS | STC_OFFLOAD_OPTIMIZER | STC_OFFLOAD_PARAMETERS
};

static stc_status check_groups(const stc_trainer_options *options, const stc_model *model) {
    STC_REQUIRE(options->groups || !options->group_count, "group_count is %d, but there is no list",
                options->group_count);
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
        {"gpu_count", options->gpu_count, MOST},
        {"variants", options->variants, MOST},
        {"group_count", options->group_count, MOST},
        {"offload", options->offload, ALL_OFFLOADS},
        {"the scheduler's stages_per_rank",
         options->scheduler ? options->scheduler->stages_per_rank : 0, STC_MAX_STAGES},
    };
    for (int i = 0; i < STC_COUNT(counts); i++)
        STC_REQUIRE(counts[i].value >= 0 && counts[i].value <= counts[i].most,
                    "%s is %" PRId64 "; it must be from 1 to %" PRId64 ", or 0 for the default",
                    counts[i].name, counts[i].value, counts[i].most);
    STC_REQUIRE(options->gpus || !options->gpu_count, "gpu_count is %d, but there is no list",
                options->gpu_count);
    STC_REQUIRE(!options->scheduler || options->scheduler->name, "the scheduler needs a name");
    STC_REQUIRE((unsigned)options->balance <= STC_BALANCE_MEMORY, "%d is no kind of balance",
                (int)options->balance);
    STC_REQUIRE(stc_recompute_name(options->recompute), "%d is not a recompute mode",
                (int)options->recompute);
    STC_REQUIRE(options->timeout > 0 && isfinite(options->timeout),
                "timeout is %g; it must be a positive number of seconds", options->timeout);
    return stc_optimizer_check(&options->optimizer);
}

static stc_status survey(stc_trainer *trainer, const stc_cluster *cluster) {
    stc_trainer_options *options = &trainer->options;
    const stc_model *model = trainer->model;
    STC_TRY(stc_model_status(model));
    STC_REQUIRE(model->layers.count > 0, "the model has no layers");
    STC_TRY(check_options(options));
    STC_TRY(check_groups(options, model));
    STC_TRY(stc_precision_resolve(&options->precision));
    STC_TRY(stc_resume_options(trainer));
    STC_TRY(stc_detect_hardware(options, cluster, &trainer->hardware));
    options->gpus = NULL; // the caller's
    options->groups = stc_heap_copy(&trainer->heap, options->groups,
                                    (size_t)options->group_count * sizeof *options->groups);
    trainer->catalog.options =
        (stc_compiled_model_options){model, trainer->hardware.backend, options->precision};
    if (options->row_lengths)
        trainer->catalog.row_lengths = stc_heap_string(&trainer->heap, options->row_lengths);
    return stc_heap_status(&trainer->heap);
}

static stc_status make_records(stc_trainer *trainer) {
    const stc_precision *precision = &trainer->options.precision;
    stc_heap *heap = &trainer->heap;
    trainer->update_scalars =
        stc_heap_allocate(heap, trainer->needs[0].bytes[STC_SPACE_UPDATE_SCALARS], 1);
    trainer->parameters =
        STC_NEW(heap, stc_parameter_progress, trainer->model->parameters.count + 1);
    trainer->peak_bytes = STC_NEW(heap, int64_t, stc_all_ranks(trainer));
    trainer->named_scalars = STC_NEW(heap, double, trainer->model->scalars.count);
    for (int i = 0; trainer->named_scalars && i < trainer->model->scalars.count; i++)
        trainer->named_scalars[i] = trainer->model->scalars.items[i].initial;
    trainer->loss_scale = precision->parameters == STC_F16 ? precision->loss_scale : 1;
    trainer->step.number = trainer->options.first_step;
    STC_TRY(stc_heap_status(heap));
    stc_resume_records(trainer);
    return STC_OK;
}

// It is no error, as part of a model may be meant for another task.
static void warn_of_untrained_parameters(const stc_trainer *trainer) {
    const stc_trainer_options *options = &trainer->options;
    const char *first = NULL;
    int count = 0;
    for (int id = trainer->model->parameters.count; id >= 1; id--) {
        const stc_parameter_info *info = &trainer->model->parameters.items[id - 1];
        if (!info->options.frozen && !stc_slot_of(&trainer->placement.storage, id)->trained) {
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

static stc_status plan(stc_trainer *trainer, stc_batch example, const stc_cluster *cluster) {
    STC_TRY(stc_share_status(trainer, survey(trainer, cluster)));
    STC_TRY(stc_plan_run(trainer, example));
    STC_TRY(stc_share_status(trainer, make_records(trainer)));
    STC_TRY(stc_agree_on_units(trainer));
    if (trainer->options.purpose == STC_TRAIN && stc_leads(trainer))
        warn_of_untrained_parameters(trainer);
    return STC_OK;
}

stc_workers_options stc_workers_options_of(const stc_trainer *trainer) {
    return (stc_workers_options){
        .backend = trainer->hardware.backend,
        .gpu = trainer->hardware.gpu,
        .topology = trainer->hardware.topology,
        .world = trainer->options.world,
        .ranks = stc_all_ranks(trainer),
        .threads = trainer->options.threads,
        .steals_work = trainer->steals_work,
        .timeout = trainer->options.timeout,
    };
}

static stc_status deploy(stc_executor *executor, void *context) {
    return stc_executor_connect(executor, &((const stc_trainer *)context)->placement);
}

static stc_status start(stc_trainer *trainer) {
    const stc_trainer_options *options = &trainer->options;
    stc_workers_options workers = stc_workers_options_of(trainer);
    stc_status status = stc_workers_start(&workers, &trainer->workers);
    if (status && options->world)
        stc_group_fail(options->world, stc_status_copy(status));
    STC_TRY(status);
    STC_TRY(stc_workers_run(trainer->workers, deploy, trainer));
    STC_TRY(stc_check_fit_beside_nccl(trainer));
    STC_TRY(stc_reserve(trainer));
    STC_TRY(stc_capture_graphs(trainer));
    STC_TRY(stc_check_attention(trainer));
    return stc_initialize_weights(trainer);
}

// `finish` follows the planning.
static stc_status make_trainer(stc_model *model, stc_batch example,
                               const stc_trainer_options *options, const stc_cluster *cluster,
                               stc_status (*finish)(stc_trainer *), stc_trainer **out_trainer) {
    stc_trainer *trainer = stc_allocate(1, sizeof *trainer);
    if (!trainer) // the other ranks settle after their survey
        return options && options->world ? stc_group_settle(options->world, stc_out_of_memory())
                                         : stc_out_of_memory();
    trainer->model = stc_model_retain(model);
    stc_trainer_options *own = &trainer->options;
    if (options)
        *own = *options;
    own->variants = own->variants ? own->variants : 1;
    own->first_step = own->first_step ? own->first_step : 1;
    own->micro_batch_rows = own->micro_batch_rows ? own->micro_batch_rows : 1;
    own->timeout = own->timeout != 0 ? own->timeout : STC_DEFAULT_TIMEOUT;
    if (!own->ranks && own->scheduler && own->scheduler->fixed)
        own->ranks = own->scheduler->fixed->ranks;

    stc_status status = plan(trainer, example, cluster);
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
    return make_trainer(model, example, options, cluster, stc_check_attention, out_trainer);
}

stc_status stc_trainer_create(stc_model *model, stc_batch example,
                              const stc_trainer_options *options, stc_trainer **out_trainer) {
    return make_trainer(model, example, options, NULL, start, out_trainer);
}

static void free_trainer(void *context) {
    stc_trainer *trainer = context;
    stc_free_save(trainer);
    stc_clear_plans(trainer);
    stc_catalog_clear(&trainer->catalog);
    stc_release_on_host(NULL, &trainer->inbox);
    stc_topology_destroy(trainer->hardware.topology);
    stc_model_destroy(trainer->model);
    stc_heap_clear(&trainer->heap);
    stc_free(trainer);
}

void stc_trainer_destroy(stc_trainer *trainer) {
    if (!trainer)
        return;
    stc_drop_save(trainer);
    if (trainer->workers)
        stc_workers_destroy(trainer->workers, free_trainer, trainer);
    else
        free_trainer(trainer);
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
        .stages = trainer->placement.stages,
        .layers_per_stage = options->layers_per_stage,
        .scheduler = options->scheduler,
        .recompute = options->recompute,
        .micro_batch_rows = options->micro_batch_rows,
        .sharding = options->sharding,
        .same_bits = trainer->same_bits,
        .rank_of_stage = trainer->placement.rank_of_stage,
        .step_seconds = trainer->step_seconds,
        .bubble = trainer->bubble,
        .cut_gap = trainer->cut_gap,
        .device = options->device,
        .attention = trainer->attention_reason ? "own" : "cudnn",
        .attention_reason = trainer->attention_reason,
        .peak_flops =
            trainer->hardware.rates.peak * (trainer->hardware.slots ? stc_all_ranks(trainer) : 1),
    };
}

stc_rank_memory stc_trainer_memory(const stc_trainer *trainer, int rank) {
    if (rank < 0 || rank >= stc_all_ranks(trainer))
        return (stc_rank_memory){0};
    const stc_needs *needs = &trainer->needs[rank / trainer->options.replicas];
    const int64_t *bytes = needs->bytes;
    stc_captures captures = stc_rank_captures(trainer, rank / trainer->options.replicas, NULL);
    return (stc_rank_memory){
        .weight_bytes = bytes[STC_SPACE_WEIGHTS],
        .gradient_bytes = bytes[STC_SPACE_GRADIENTS] + bytes[STC_SPACE_UNREDUCED],
        .optimizer_bytes = bytes[STC_SPACE_OPTIMIZER_STATES],
        .pack_bytes = bytes[STC_SPACE_PREPACKED],
        .activation_bytes = bytes[STC_SPACE_ACTIVATIONS],
        .workspace_bytes =
            bytes[STC_SPACE_WORKSPACE] + bytes[STC_SPACE_SCALARS] + bytes[STC_SPACE_UPDATE_SCALARS],
        .planned_bytes = stc_needs_bytes(needs, false),
        .peak_bytes = trainer->peak_bytes[rank],
        .offloaded_bytes = stc_needs_bytes(needs, true),
        .graphs = captures.graphs,
        .graph_bytes = stc_capture_bytes(captures),
        .kernel_bytes = trainer->hardware.kernel_bytes,
    };
}
