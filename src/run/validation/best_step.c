// The step with the least held-out loss: saving it, finding it, and taking its weights back.
#include "run/run.h"

#include "base/integer.h"
#include "base/memory.h"

#include <stagecoach/state.h>

#include <inttypes.h>
#include <math.h>

enum { SLICE_ELEMENTS = 1 << 20 };

bool stc_must_save_as_best(const stc_run *run) {
    const stc_step_metrics *last = &run->state.totals.last;
    return run->loop.export_best &&
           stc_loss_monitor_is_best(&run->monitor, last->step, last->val_loss);
}

// A run that stops before its first evaluation on today's held-out data has no best step.
int64_t stc_step_to_export(const stc_run *run) {
    const stc_loss_monitor *monitor = &run->monitor;
    bool takes_best = run->loop.export_best && monitor->best_step && !stc_must_save_as_best(run);
    return takes_best ? monitor->best_step : stc_last_step(run);
}

void stc_warn_if_nothing_was_gained(const stc_run *run) {
    const stc_loss_monitor *monitor = &run->monitor;
    if (run->loop.export_best && run->state.finished && monitor->best_step &&
        monitor->val_since <= 1 && monitor->best_val_loss >= run->state.initial_val_loss)
        stc_run_warn(&run->options,
                     "no step has beaten the val_loss of %.4f before step 1, so the model that the "
                     "run began with is at least as good as step %" PRId64 " in model/, with %.4f",
                     run->state.initial_val_loss, monitor->best_step, monitor->best_val_loss);
}

stc_status stc_run_find_best_step(const char *folder, int64_t eval_data_since, int64_t *out_step) {
    stc_path log, checkpoints;
    *out_step = 0;
    STC_TRY(stc_path_join(folder, STC_METRICS_NAME, &log));
    STC_TRY(stc_path_join(folder, STC_CHECKPOINTS_NAME, &checkpoints));
    const char *steps =
        stc_path_look(checkpoints.text) == STC_PATH_FOLDER ? checkpoints.text : folder;
    stc_loss_monitor monitor =
        stc_loss_monitor_start(&(stc_loop_options){.eval_data_since = eval_data_since});
    STC_TRY(stc_loss_monitor_read(&monitor, log.text, steps, 0));
    *out_step = monitor.best_step;
    return STC_OK;
}

// ---- Its weights ----

// The ranks of a world go through the slices together, and each reads only what it holds of them.
static stc_status load_parameter(stc_run *run, stc_weight_source source, stc_parameter parameter,
                                 void *slice) {
    stc_group *world = run->options.world;
    const stc_parameter_info *info =
        stc_model_parameter(stc_trainer_model(run->trainer), parameter);
    int64_t elements = stc_type_elements(info->type);
    stc_shard own = {0, elements};
    if (world)
        own = stc_trainer_shard(run->trainer, STC_WEIGHTS, parameter, stc_group_rank(world));
    for (int64_t start = 0; start < elements; start += SLICE_ELEMENTS) {
        int64_t first = stc_max(start, own.first);
        int64_t count = stc_max(0, stc_min(start + SLICE_ELEMENTS, own.first + own.count) - first);
        STC_TRY(stc_group_settle(
            world, count ? source.read(source.context, info, first, count, slice) : STC_OK));
        STC_TRY(stc_trainer_write(run->trainer, STC_WEIGHTS, parameter, first, count, slice));
    }
    return STC_OK;
}

static bool may_change(stc_parameter_options options) {
    return !options.transient && (!options.frozen || options.buffer);
}

stc_status stc_load_weights(stc_run *run, const stc_saved *saved) {
    const stc_model *model = stc_trainer_model(run->trainer);
    stc_weight_source source = {0};
    run->must_not_save = true;
    void *slice = stc_allocate(SLICE_ELEMENTS, sizeof(double));
    stc_status status = stc_group_settle(
        run->options.world, slice ? stc_saved_bind(saved, model, &source) : stc_out_of_memory());
    for (stc_parameter each = {1}; source.read && !status && stc_model_parameter(model, each);
         each.id++)
        if (may_change(stc_model_parameter(model, each)->options))
            status = load_parameter(run, source, each, slice);
    stc_free(slice);
    return status;
}
