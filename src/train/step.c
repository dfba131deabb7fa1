// Running batches: training steps, evaluation and prediction.
#include "train/trainer.h"

#include "pipe/batch.h"

#include <inttypes.h>
#include <math.h>

stc_status stc_make_room_for_terms(stc_trainer *trainer, const stc_wiring *wiring) {
    while (wiring->terms.count && trainer->terms[wiring->mode].count < wiring->terms.count)
        if (!STC_PUSH(&trainer->heap, &trainer->terms[wiring->mode], (stc_loss_term){0}))
            return stc_out_of_memory();
    return STC_OK;
}

static stc_status run_job(stc_trainer *trainer, stc_job job) {
    STC_TRY(stc_crew_status(trainer->crew)); // an abandoned rank may still be reading the last job
    job.model = trainer->model;
    trainer->job = job;
    STC_TRY(stc_crew_run(trainer->crew, &trainer->job));
    for (int rank = 0; job.timed && rank < trainer->options.ranks; rank++) {
        const stc_rank_plan *own = &job.plan->ranks[rank];
        const stc_interval *times = stc_crew_executor(trainer->crew, rank)->times;
        for (int i = 0; i < own->spans.count; i++) {
            stc_span span = own->spans.items[i];
            span.step = trainer->step;
            span.start = times[i].start;
            span.end = times[i].end;
            // The step has happened, so a lack of memory only ends the recording.
            trainer->recording &= STC_PUSH(&trainer->heap, &trainer->spans, span);
        }
    }
    return STC_OK;
}

static stc_status run_pass(stc_trainer *trainer, stc_pass *pass, const stc_cut *cut,
                           stc_batch batch, const stc_tensor *results) {
    for (int part = 0; part < cut->count; part++) {
        int64_t first_row = part * cut->full->rows;
        pass->parts[part] = (stc_part){first_row, part + 1 < cut->count ? cut->full : cut->last};
        *(stc_seed *)(pass->scalars + stc_seed_offset(pass->wiring, part)) =
            (stc_seed){trainer->options.seed, trainer->step, first_row};
    }
    return run_job(trainer, (stc_job){
                                .plan = &pass->plan,
                                .scalars = pass->scalars,
                                .timed = trainer->recording && pass->wiring->mode == STC_TRAIN,
                                .parts = pass->parts,
                                .batch = batch,
                                .results = results,
                            });
}

static int64_t count_of(const stc_term *term, stc_batch batch, const stc_cut *cut) {
    switch (term->divisor) {
    case STC_PER_ROW:
        return cut->rows;
    case STC_PER_TARGET:
        return stc_batch_count_targets(stc_batch_find(batch, term->counted));
    case STC_PER_ELEMENT:
        return stc_type_elements(stc_batch_find(batch, term->counted)->type);
    case STC_PER_STEP:
        break;
    }
    return cut->count;
}

// In the order of the data and then of the layers, so that the layout cannot change the sums.
static void add_up_losses(const stc_trainer *trainer, const stc_pass *pass, stc_loss_term *terms) {
    const stc_wiring *wiring = pass->wiring;
    for (int part = 0; part < pass->micro_batches; part++) {
        for (int i = 0; i < wiring->slots.count; i++) {
            stc_loss_slot slot = wiring->slots.items[i];
            int rank = stc_rank_of_layer(&trainer->deployment, slot.layer);
            char *scalars = stc_crew_executor(trainer->crew, rank)->scalars;
            stc_tensor loss = {STC_SCALAR(wiring->terms.items[slot.term].dtype),
                               scalars + stc_loss_offset(wiring, part, i)};
            terms[slot.term].sum += stc_tensor_get(&loss, 0);
        }
    }
}

static stc_status score(stc_trainer *trainer, stc_mode mode, stc_batch batch,
                        stc_result *out_result) {
    stc_cut cut;
    stc_pass *pass = NULL;
    STC_TRY(stc_find_pass(trainer, mode, batch, true, &cut, &pass));
    const stc_wiring *wiring = pass->wiring;
    stc_loss_term *terms = trainer->terms[mode].items;
    for (int i = 0; i < wiring->terms.count; i++) {
        const stc_term *term = &wiring->terms.items[i];
        terms[i] = (stc_loss_term){.name = term->name, .count = count_of(term, batch, &cut)};
        stc_tensor scale = {STC_SCALAR(term->dtype), pass->scalars + stc_scale_offset(i)};
        stc_tensor_set(&scale, 0, terms[i].count ? 1 / (double)terms[i].count : 0);
    }
    STC_TRY(run_pass(trainer, pass, &cut, batch, NULL));

    add_up_losses(trainer, pass, terms);
    *out_result = (stc_result){
        .step = trainer->step, .skipped = true, .terms = terms, .term_count = wiring->terms.count};
    for (int i = 0; i < wiring->terms.count; i++) {
        if (terms[i].count) {
            out_result->loss += terms[i].sum / (double)terms[i].count;
            out_result->skipped = false;
        }
    }
    return STC_OK;
}

static stc_status clear_gradients(stc_executor *executor, void *context) {
    (void)context;
    const stc_block *gradients = &executor->spaces[STC_SPACE_GRADIENTS];
    executor->device->backend->copy(executor->device, gradients->data, NULL, gradients->bytes);
    return executor->device->backend->synchronize(executor->device);
}

static stc_status not_finite(const stc_trainer *trainer, const char *what, double value) {
    return stc_fail(STC_NOT_FINITE,
                    "step %" PRId64 ": the %s is %s, so the weights were left as they were; a "
                    "lower learning rate may help",
                    trainer->step, what, isnan(value) ? "NaN" : "infinite");
}

stc_status stc_trainer_backward(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    STC_REQUIRE(!trainer->has_gradients,
                "step %" PRId64 " has had its backward; call stc_trainer_update first",
                trainer->step);
    STC_TRY(score(trainer, STC_TRAIN, batch, &trainer->backward));
    if (out_result)
        *out_result = trainer->backward;
    if (!isfinite(trainer->backward.loss)) {
        STC_TRY(stc_crew_work(trainer->crew, clear_gradients, NULL));
        return not_finite(trainer, "loss", trainer->backward.loss);
    }
    trainer->has_gradients = true;
    return STC_OK;
}

stc_status stc_trainer_update(stc_trainer *trainer, stc_result *out_result) {
    STC_TRY(stc_crew_status(trainer->crew));
    STC_REQUIRE(trainer->has_gradients,
                "an update needs gradients; call stc_trainer_backward first");
    trainer->has_gradients = false;
    stc_result result = trainer->backward;
    if (result.skipped) {
        STC_TRY(stc_crew_work(trainer->crew, clear_gradients, NULL));
    } else {
        trainer->update_scalars->settings =
            stc_optimizer_settings(&trainer->options.optimizer, trainer->updates + 1);
        STC_TRY(run_job(trainer, (stc_job){.plan = &trainer->update,
                                           .scalars = trainer->update_scalars,
                                           .timed = trainer->recording}));
        const void *scalars = stc_crew_executor(trainer->crew, 0)->scalars;
        result.gradient_norm = ((const stc_update_scalars *)scalars)->verdict.norm;
    }
    if (out_result)
        *out_result = result;
    if (!isfinite(result.gradient_norm))
        return not_finite(trainer, "gradient norm", result.gradient_norm);
    trainer->updates += !result.skipped;
    trainer->step++;
    return STC_OK;
}

stc_status stc_trainer_step(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    STC_TRY(stc_trainer_backward(trainer, batch, out_result));
    return stc_trainer_update(trainer, out_result);
}

stc_status stc_trainer_evaluate(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    return score(trainer, STC_EVALUATE, batch, out_result ? out_result : &(stc_result){0});
}

static stc_status check_outputs(const stc_recording *recording, int64_t rows,
                                const stc_tensor *outputs, int output_count) {
    STC_REQUIRE(output_count == recording->results.count,
                "the last layer gives %d values, but there are tensors for %d",
                recording->results.count, output_count);
    for (int i = 0; i < output_count; i++) {
        stc_type type = recording->results.items[i];
        type.shape[0] = rows;
        STC_REQUIRE(stc_type_is_valid(outputs[i].type) && stc_type_equal(type, outputs[i].type),
                    "result %d is %s, but its tensor is %s", i, stc_type_describe(type).text,
                    stc_type_describe(outputs[i].type).text);
        STC_REQUIRE(outputs[i].data || !stc_type_elements(type),
                    "the tensor for result %d has no data", i);
    }
    return STC_OK;
}

stc_status stc_trainer_predict(stc_trainer *trainer, stc_batch batch, const stc_tensor *outputs,
                               int output_count) {
    stc_cut cut;
    stc_pass *pass = NULL;
    STC_TRY(stc_find_pass(trainer, STC_PREDICT, batch, true, &cut, &pass));
    STC_TRY(check_outputs(cut.full, cut.rows, outputs, output_count));
    STC_TRY(check_outputs(cut.last, cut.rows, outputs, output_count));
    return run_pass(trainer, pass, &cut, batch, outputs);
}

stc_status stc_trainer_set_learning_rate(stc_trainer *trainer, double learning_rate) {
    stc_optimizer changed = trainer->options.optimizer;
    changed.learning_rate = learning_rate;
    STC_TRY(stc_optimizer_check(&changed));
    trainer->options.optimizer = changed;
    return STC_OK;
}

void stc_trainer_record(stc_trainer *trainer, bool on) {
    trainer->recording = on;
}

stc_timeline stc_trainer_timeline(const stc_trainer *trainer) {
    return (stc_timeline){trainer->spans.items, trainer->spans.count};
}
