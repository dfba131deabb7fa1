// A training step: the forward and backward of one or more batches, and an update. stc_trainer_step
// queues the update behind its pass, so the host waits for the device only once:
//
//     host     settings ─ queue ┄┄┄┄┄┄┄┄┄┄┄ wait ┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄ loss, norm ─ running moments
//     device                pass ─ found-inf ─ flush ─ update ┘                      └ copy
#include "train/trainer.h"

#include "model/model.h"

#include <inttypes.h>
#include <math.h>

static void reset_step(stc_trainer *trainer) {
    trainer->step = (stc_step_progress){0};
    stc_loss_reset(&trainer->training_loss);
    stc_unmark_gradients(&trainer->state.parameters);
    stc_moments_reset(&trainer->moments);
    stc_anomaly_detector_reset(&trainer->training_anomalies);
}

static stc_status refuse_step(stc_trainer *trainer, stc_anomaly_kind where, double value) {
    stc_status error = stc_fail(
        STC_NOT_FINITE, "step %" PRId64 ": the %s is %s, so the weights were left as they were",
        trainer->state.step, where == STC_ANOMALY_IN_LOSS ? "loss" : "gradient norm",
        isnan(value) ? "NaN" : "infinite");
    error = stc_anomaly_explain(&trainer->training_anomalies, where, trainer->workers,
                                trainer->model, error);
    reset_step(trainer);
    return error;
}

// ---- The update ----

// It needs nothing that the passes compute. With nothing to count, it only clears the gradients.
static stc_invocation prepare_update(stc_trainer *trainer) {
    bool skipped = stc_loss_result(&trainer->training_loss).skipped;
    stc_write_update_settings(&trainer->state.parameters, trainer->state.loss_scaler.scale, skipped,
                              trainer->update_scalars->settings);
    return (stc_invocation){.program = &trainer->cache.plan.update,
                            .scalars = (const char *)trainer->update_scalars,
                            .timed = trainer->tracer.enabled && !skipped,
                            .is_update = true};
}

static double read_grad_norm(const stc_worker_threads *workers) {
    const stc_executor *executor =
        stc_worker_threads_executor(workers, stc_worker_threads_first_rank(workers));
    return ((const stc_update_scalars *)executor->update_scalars.data)->grad_norm.norm;
}

// Ends a step whose update has run. After a loss that is not finite, that has changed nothing.
static stc_status finish_step(stc_trainer *trainer, const stc_invocation *update,
                              stc_result *out_result) {
    stc_train_state *state = &trainer->state;
    stc_result result = stc_result_of(trainer, &trainer->training_loss);
    if (update->timed)
        STC_TRY(stc_tracer_end_update(&trainer->tracer, state->step, update->program,
                                      isfinite(result.loss)));
    if (!result.skipped && isfinite(result.loss)) {
        result.gradient_norm = read_grad_norm(trainer->workers);
        result.overflowed = stc_loss_scaler_update(&state->loss_scaler, result.gradient_norm);
        if (isfinite(result.gradient_norm))
            stc_count_update(&state->parameters);
    }
    if (out_result)
        *out_result = result;
    if (!isfinite(result.loss))
        return refuse_step(trainer, STC_ANOMALY_IN_LOSS, result.loss);
    if (!isfinite(result.gradient_norm) && !result.overflowed)
        return refuse_step(trainer, STC_ANOMALY_IN_GRADIENT, result.gradient_norm);
    STC_TRY(stc_moments_apply(&trainer->moments, trainer->workers));
    reset_step(trainer);
    state->step++;
    if (!trainer->any_saver_works) // so a long save costs the steps no meeting
        stc_saver_poll(trainer->saver);
    return STC_OK;
}

stc_status stc_flush_gradients(stc_trainer *trainer) {
    bool held = trainer->step.holds_whole_gradients;
    trainer->step.holds_whole_gradients = false;
    return held ? stc_worker_threads_invoke(
                      trainer->workers, &(stc_invocation){.program = &trainer->cache.plan.flush})
                : STC_OK;
}

static stc_status require_optimizer(const stc_parameter_groups *parameters) {
    STC_REQUIRE(
        !stc_optimizer_is_missing(&parameters->optimizer),
        "the trainer has no optimizer, so an update would change nothing; set .optimizer in "
        "its options, as to stc_adamw(1e-3)");
    return STC_OK;
}

static stc_status update_alone(stc_trainer *trainer, stc_result *out_result) {
    STC_TRY(stc_flush_gradients(trainer));
    stc_invocation update = prepare_update(trainer);
    STC_TRY(stc_worker_threads_invoke(trainer->workers, &update));
    return finish_step(trainer, &update, out_result);
}

stc_status stc_trainer_update(stc_trainer *trainer, stc_result *out_result) {
    const stc_step_progress *step = &trainer->step;
    STC_TRY(stc_worker_threads_status(trainer->workers));
    STC_REQUIRE(step->done, "an update needs gradients; call stc_trainer_backward first");
    STC_REQUIRE(step->done == step->announced, "step %" PRId64 " has had %d of its %d batches",
                trainer->state.step, step->done, step->announced);
    STC_TRY(stc_check_same_update(trainer->options.world, &trainer->state.parameters));
    STC_TRY(require_optimizer(&trainer->state.parameters));
    return update_alone(trainer, out_result);
}

// ---- Forward and backward ----

stc_status stc_trainer_announce(stc_trainer *trainer, stc_batch batch) {
    stc_step_progress *step = &trainer->step;
    STC_REQUIRE(!step->done,
                "step %" PRId64 " has begun; announce all of its batches before its first backward",
                trainer->state.step);
    stc_prepared_batch prepared = {0};
    STC_TRY(stc_prepare_batch(trainer, STC_TRAIN, batch, STC_PASS_ALONE, &prepared));
    step->awaited_counts +=
        stc_loss_count(&trainer->training_loss, &prepared.split, prepared.batch, prepared.targets);
    step->announced++;
    return STC_OK;
}

static stc_status zero_gradients(stc_executor *executor, void *context) {
    (void)context;
    for (stc_space space = STC_SPACE_GRADIENTS; space <= STC_SPACE_UNREDUCED; space++)
        executor->device->backend->copy(executor->device, executor->spaces[space].data, NULL,
                                        executor->spaces[space].bytes);
    return executor->device->backend->synchronize(executor->device);
}

// Each loss is divided by what was announced, so other counts would give wrong gradients.
static stc_status match_announcement(stc_trainer *trainer, const stc_prepared_batch *prepared) {
    stc_step_progress *step = &trainer->step;
    step->awaited_counts -=
        stc_loss_count(NULL, &prepared->split, prepared->batch, prepared->targets);
    if (step->done + 1 < step->announced || !step->awaited_counts)
        return STC_OK;
    reset_step(trainer);
    STC_TRY(stc_worker_threads_run(trainer->workers, zero_gradients, NULL));
    return stc_fail(
        STC_INVALID,
        "the batches of step %" PRId64 " have other counts of rows or targets than those "
        "that were announced, so the step was dropped; announce the batches that it takes",
        trainer->state.step);
}

// Prepares a batch, and counts it as the step's next.
static stc_status add_batch_to_step(stc_trainer *trainer, stc_batch batch, stc_pass_call call,
                                    stc_prepared_batch *out_prepared) {
    stc_step_progress *step = &trainer->step;
    STC_TRY(stc_worker_threads_status(trainer->workers));
    STC_REQUIRE(!step->announced || step->done < step->announced,
                "step %" PRId64 " has had its backward; call stc_trainer_update "
                "first, or announce all of a step's batches",
                trainer->state.step);
    STC_TRY(stc_prepare_batch(trainer, STC_TRAIN, batch, call, out_prepared));
    if (call == STC_PASS_AND_UPDATE)
        STC_TRY(require_optimizer(&trainer->state.parameters));
    if (step->announced) {
        STC_TRY(match_announcement(trainer, out_prepared));
    } else {
        stc_loss_count(&trainer->training_loss, &out_prepared->split, out_prepared->batch,
                       out_prepared->targets);
        step->announced = 1;
    }
    stc_mark_gradients(&trainer->state.parameters, out_prepared->pass->signature);
    step->holds_whole_gradients = out_prepared->pass->key.accumulation == STC_UNSYNCHRONIZED;
    return STC_OK;
}

static stc_status forward_backward(stc_trainer *trainer, const stc_prepared_batch *prepared,
                                   const stc_invocation *next) {
    STC_TRY(stc_run_and_accumulate(trainer, prepared, next, &trainer->training_loss));
    trainer->step.done++;
    trainer->step.rows += prepared->split.rows;
    return STC_OK;
}

static stc_status backward_alone(stc_trainer *trainer, const stc_prepared_batch *prepared,
                                 stc_result *out_result) {
    STC_TRY(forward_backward(trainer, prepared, NULL));
    stc_result result = stc_result_of(trainer, &trainer->training_loss);
    if (out_result)
        *out_result = result;
    if (isfinite(result.loss))
        return STC_OK;
    STC_TRY(stc_worker_threads_run(trainer->workers, zero_gradients, NULL));
    return refuse_step(trainer, STC_ANOMALY_IN_LOSS, result.loss);
}

stc_status stc_trainer_backward(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    stc_prepared_batch prepared = {0};
    STC_TRY(add_batch_to_step(trainer, batch, STC_PASS_ALONE, &prepared));
    return backward_alone(trainer, &prepared, out_result);
}

stc_status stc_trainer_step(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    // An update that would come before the last of the announced batches is refused.
    if (trainer->step.done + 1 < trainer->step.announced) {
        STC_TRY(stc_trainer_backward(trainer, batch, out_result));
        return stc_trainer_update(trainer, out_result);
    }
    stc_prepared_batch prepared = {0};
    STC_TRY(add_batch_to_step(trainer, batch, STC_PASS_AND_UPDATE, &prepared));
    if (!prepared.is_one_pass) { // a queued update would hear only of the last pass's losses
        STC_TRY(backward_alone(trainer, &prepared, out_result));
        return update_alone(trainer, out_result);
    }
    stc_invocation update = prepare_update(trainer);
    stc_invocation flush = {.program = &trainer->cache.plan.flush, .next = &update};
    STC_TRY(forward_backward(trainer, &prepared,
                             trainer->step.holds_whole_gradients ? &flush : &update));
    return finish_step(trainer, &update, out_result);
}

// ---- Settings ----

void stc_trainer_synchronize(stc_trainer *trainer, bool on) {
    trainer->unsynchronized = !on;
}

stc_status stc_trainer_set_learning_rate(stc_trainer *trainer, double learning_rate) {
    return stc_set_learning_rate(&trainer->state.parameters, learning_rate);
}

stc_status stc_trainer_set_scalar(stc_trainer *trainer, const char *name, double value) {
    int index = stc_model_find_scalar(trainer->model, name);
    STC_REQUIRE(index >= 0, "the model has no scalar '%s'; declare it with stc_model_add_scalar",
                name);
    trainer->state.named_scalars[index] = value;
    return STC_OK;
}

stc_status stc_trainer_set_variant(stc_trainer *trainer, int variant) {
    STC_REQUIRE(variant >= 0 && variant < trainer->options.variants,
                "the trainer has variants 0 to %d, not %d", trainer->options.variants - 1, variant);
    trainer->state.variant = variant;
    return STC_OK;
}

stc_status stc_trainer_freeze(stc_trainer *trainer, stc_parameter parameter, bool frozen) {
    STC_TRY(stc_model_resolve(trainer->model, &parameter));
    const stc_parameter_info *info = stc_model_parameter(trainer->model, parameter);
    STC_REQUIRE(frozen || !info->options.frozen,
                "parameter '%s' was declared frozen, so it has no gradient to train with",
                info->name);
    trainer->state.parameters.progress[parameter.id].frozen = frozen;
    return STC_OK;
}
