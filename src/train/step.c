// A training step: one or more backwards, and an update. stc_trainer_step queues the update behind
// its pass, so the host waits for the device only once:
//
//     host     settings ─ queue ┄┄┄┄┄┄┄┄┄┄┄ wait ┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄ loss, norm ─ running moments
//     device                pass ─ screen the losses ─ flush ─ update ┘                      └ copy
#include "train/trainer.h"

#include "model/model.h"

#include <inttypes.h>
#include <math.h>

// The last result's terms stay readable until the next step counts its own.
static void end_step(stc_trainer *trainer, bool counts) {
    trainer->step = (stc_step_state){.number = trainer->step.number + counts,
                                     .tab.terms = trainer->step.tab.terms};
    for (int id = 1; id <= stc_model_parameter_count(trainer->model); id++)
        trainer->parameters[id].reached = false;
    stc_forget_moments(trainer);
}

static stc_status refuse_step(stc_trainer *trainer, const char *what, double value) {
    end_step(trainer, false);
    return stc_fail(STC_NOT_FINITE,
                    "step %" PRId64 ": the %s is %s, so the weights were left as they were; a "
                    "lower learning rate may help",
                    trainer->step.number, what, isnan(value) ? "NaN" : "infinite");
}

// ---- The update ----

stc_optimizer_group stc_trainer_group_of(const stc_trainer *trainer, stc_parameter parameter) {
    const stc_parameter_info *info = stc_model_parameter(trainer->model, parameter);
    if (info && info->options.group)
        return trainer->options.groups[info->options.group - 1];
    return (stc_optimizer_group){
        .rate_factor = 1,
        .weight_decay = info && info->type.axes >= 2 ? trainer->options.optimizer.weight_decay : 0};
}

static bool is_idle(const stc_parameter_progress *progress) {
    return progress->frozen || !progress->reached;
}

// It needs nothing that the passes compute. With nothing to count, it only clears the gradients.
static stc_invocation prepare_update(stc_trainer *trainer) {
    bool skipped = stc_result_of(trainer, &trainer->step.tab).skipped;
    for (int id = 0; id <= stc_model_parameter_count(trainer->model); id++) {
        const stc_parameter_progress *progress = &trainer->parameters[id];
        stc_update_settings *settings = &trainer->update_scalars->settings[id];
        *settings = stc_optimizer_settings(&trainer->options.optimizer,
                                           stc_trainer_group_of(trainer, (stc_parameter){id}),
                                           progress->updates + 1);
        settings->idle = skipped || is_idle(progress);
        settings->loss_scale = trainer->loss_scale;
    }
    return (stc_invocation){.model = trainer->model,
                            .program = &trainer->update,
                            .scalars = (const char *)trainer->update_scalars,
                            .timed = trainer->tracing && !skipped,
                            .changes_weights = true};
}

// Returns whether the scale is to blame for a norm that is not finite. Every rank has the same
// norm, so all keep the same scale.
static bool adjust_loss_scale(stc_trainer *trainer, double norm) {
    const stc_precision *precision = &trainer->options.precision;
    if (precision->parameters != STC_F16 || (!isfinite(norm) && trainer->loss_scale <= 1))
        return false;
    if (!isfinite(norm) || ++trainer->good_steps == precision->growth_steps) {
        trainer->loss_scale =
            isfinite(norm) ? fmin(2 * trainer->loss_scale, 0x1p100) : trainer->loss_scale / 2;
        trainer->good_steps = 0;
    }
    return !isfinite(norm);
}

static void take_grad_norm(stc_trainer *trainer, stc_result *result) {
    int own = trainer->options.world ? trainer->options.world->rank : 0;
    const void *scalars = stc_workers_executor(trainer->workers, own)->update_scalars.data;
    double norm = result->gradient_norm = ((const stc_update_scalars *)scalars)->grad_norm.norm;
    for (int id = 1; isfinite(norm) && id <= stc_model_parameter_count(trainer->model); id++)
        trainer->parameters[id].updates += !is_idle(&trainer->parameters[id]);
    result->overflowed = adjust_loss_scale(trainer, norm);
}

// Ends a step whose update has run.
static stc_status conclude_step(stc_trainer *trainer, stc_result *out_result) {
    stc_result result = stc_result_of(trainer, &trainer->step.tab);
    if (!result.skipped && isfinite(result.loss))
        take_grad_norm(trainer, &result);
    if (out_result)
        *out_result = result;
    if (!isfinite(result.loss))
        return refuse_step(trainer, "loss", result.loss);
    if (!isfinite(result.gradient_norm) && !result.overflowed)
        return refuse_step(trainer, "gradient norm", result.gradient_norm);
    STC_TRY(stc_apply_moments(trainer));
    end_step(trainer, true);
    stc_advance_save(trainer);
    return STC_OK;
}

stc_status stc_flush_gradients(stc_trainer *trainer) {
    bool held = trainer->step.holds_whole_gradients;
    trainer->step.holds_whole_gradients = false;
    return held ? stc_run_invocation(trainer, (stc_invocation){.program = &trainer->flush})
                : STC_OK;
}

static stc_status require_optimizer(const stc_trainer *trainer) {
    STC_REQUIRE(
        trainer->options.purpose != STC_TRAIN ||
            !stc_optimizer_is_missing(&trainer->options.optimizer),
        "the trainer has no optimizer, so an update would change nothing; set .optimizer in "
        "its options, as to stc_adamw(1e-3)");
    return STC_OK;
}

stc_status stc_trainer_update(stc_trainer *trainer, stc_result *out_result) {
    const stc_step_state *step = &trainer->step;
    STC_TRY(stc_workers_status(trainer->workers));
    STC_REQUIRE(step->done, "an update needs gradients; call stc_trainer_backward first");
    STC_REQUIRE(step->done == step->announced, "step %" PRId64 " has had %d of its %d batches",
                step->number, step->done, step->announced);
    STC_TRY(stc_agree_on_update(trainer));
    STC_TRY(require_optimizer(trainer));
    STC_TRY(stc_flush_gradients(trainer));
    STC_TRY(stc_run_invocation(trainer, prepare_update(trainer)));
    return conclude_step(trainer, out_result);
}

// ---- Passes ----

stc_status stc_trainer_announce(stc_trainer *trainer, stc_batch batch) {
    stc_step_state *step = &trainer->step;
    STC_REQUIRE(!step->done,
                "step %" PRId64 " has begun; announce all of its batches before its first backward",
                step->number);
    stc_batch_split cut;
    stc_pass *pass = NULL;
    STC_TRY(stc_find_pass(trainer, STC_TRAIN, batch, STC_TO_RUN, &cut, &pass));
    step->awaited_counts += stc_count_terms(&step->tab, &cut, batch);
    step->announced++;
    return STC_OK;
}

void stc_trainer_synchronize(stc_trainer *trainer, bool on) {
    trainer->unsynchronized = !on;
}

static void note_reached_parameters(stc_trainer *trainer, const stc_model_signature *signature) {
    for (const stc_layer_signature *layer = signature->layers;
         layer < signature->layers + signature->layer_count; layer++)
        for (int i = 0; i < layer->arguments.count; i++)
            if (layer->arguments.items[i].role == STC_ROLE_ACCUMULATOR)
                trainer->parameters[layer->arguments.items[i].index].reached = true;
}

// The invocations that end the step, to be queued behind its last pass.
static const stc_invocation *line_up_update(stc_trainer *trainer) {
    trainer->update_invocation = prepare_update(trainer);
    trainer->flush_invocation = (stc_invocation){
        .model = trainer->model, .program = &trainer->flush, .next = &trainer->update_invocation};
    return trainer->step.holds_whole_gradients ? &trainer->flush_invocation
                                               : &trainer->update_invocation;
}

static stc_status clear_gradients(stc_executor *executor, void *context) {
    (void)context;
    for (stc_space space = STC_SPACE_GRADIENTS; space <= STC_SPACE_UNREDUCED; space++)
        executor->device->backend->copy(executor->device, executor->spaces[space].data, NULL,
                                        executor->spaces[space].bytes);
    return executor->device->backend->synchronize(executor->device);
}

// Each loss is divided by what was announced, so other counts would give wrong gradients.
static stc_status match_announcement(stc_trainer *trainer, const stc_batch_split *cut,
                                     stc_batch batch) {
    stc_step_state *step = &trainer->step;
    step->awaited_counts -= stc_count_terms(NULL, cut, batch);
    if (step->done + 1 < step->announced || !step->awaited_counts)
        return STC_OK;
    end_step(trainer, false);
    STC_TRY(stc_workers_run(trainer->workers, clear_gradients, NULL));
    return stc_fail(
        STC_INVALID,
        "the batches of step %" PRId64 " have other counts of rows or targets than those "
        "that were announced, so the step was dropped; announce the batches that it takes",
        step->number);
}

static stc_status run_backward(stc_trainer *trainer, stc_batch batch, stc_aim aim) {
    stc_step_state *step = &trainer->step;
    STC_TRY(stc_workers_status(trainer->workers));
    STC_REQUIRE(!step->announced || step->done < step->announced,
                "step %" PRId64 " has had its backward; call stc_trainer_update "
                "first, or announce all of a step's batches",
                step->number);
    stc_batch_split cut;
    stc_pass *pass = NULL;
    STC_TRY(stc_find_pass(trainer, STC_TRAIN, batch, aim, &cut, &pass));
    if (aim == STC_TO_STEP)
        STC_TRY(require_optimizer(trainer));
    if (step->announced) {
        STC_TRY(match_announcement(trainer, &cut, batch));
    } else {
        stc_count_terms(&step->tab, &cut, batch);
        step->announced = 1;
    }
    note_reached_parameters(trainer, pass->signature);
    step->holds_whole_gradients = pass->key.accumulation == STC_UNSYNCHRONIZED;
    const stc_invocation *next = aim == STC_TO_STEP ? line_up_update(trainer) : NULL;
    STC_TRY(stc_score(trainer, pass, &cut, batch, next, &step->tab));
    stc_fold_moments(trainer, pass, cut.count);
    step->done++;
    step->rows += cut.rows;
    return STC_OK;
}

stc_status stc_trainer_backward(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    STC_TRY(run_backward(trainer, batch, STC_TO_RUN));
    stc_result result = stc_result_of(trainer, &trainer->step.tab);
    if (out_result)
        *out_result = result;
    if (isfinite(result.loss))
        return STC_OK;
    STC_TRY(stc_workers_run(trainer->workers, clear_gradients, NULL));
    return refuse_step(trainer, "loss", result.loss);
}

stc_status stc_trainer_step(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    // A timeline takes each invocation's times before the next runs, and an update that would come
    // before the last batch is refused.
    if (trainer->tracing || trainer->step.done + 1 < trainer->step.announced) {
        STC_TRY(stc_trainer_backward(trainer, batch, out_result));
        return stc_trainer_update(trainer, out_result);
    }
    STC_TRY(run_backward(trainer, batch, STC_TO_STEP));
    return conclude_step(trainer, out_result);
}

// ---- Settings ----

stc_status stc_trainer_set_learning_rate(stc_trainer *trainer, double learning_rate) {
    stc_optimizer changed = trainer->options.optimizer;
    changed.learning_rate = learning_rate;
    changed.chosen = true;
    STC_TRY(stc_optimizer_check(&changed));
    trainer->options.optimizer = changed;
    return STC_OK;
}

stc_status stc_trainer_set_scalar(stc_trainer *trainer, const char *name, double value) {
    int index = stc_model_find_scalar(trainer->model, name);
    STC_REQUIRE(index >= 0, "the model has no scalar '%s'; declare it with stc_model_add_scalar",
                name);
    trainer->named_scalars[index] = value;
    return STC_OK;
}

stc_status stc_trainer_set_variant(stc_trainer *trainer, int variant) {
    STC_REQUIRE(variant >= 0 && variant < trainer->options.variants,
                "the trainer has variants 0 to %d, not %d", trainer->options.variants - 1, variant);
    trainer->variant = variant;
    return STC_OK;
}

stc_status stc_trainer_freeze(stc_trainer *trainer, stc_parameter parameter, bool frozen) {
    STC_TRY(stc_model_resolve(trainer->model, &parameter));
    const stc_parameter_info *info = stc_model_parameter(trainer->model, parameter);
    STC_REQUIRE(frozen || !info->options.frozen,
                "parameter '%s' was declared frozen, so it has no gradient to train with",
                info->name);
    trainer->parameters[parameter.id].frozen = frozen;
    return STC_OK;
}
