// Taking a batch through the ranks: the pass of a training step, evaluation and prediction.
#include "train/trainer.h"

#include "base/integer.h"
#include "program/scalars.h"
#include "program/verify.h"

#include <math.h>
#include <string.h>

// ---- Preparing ----

static stc_loss_accumulator *loss_of(stc_trainer *trainer, const stc_model_signature *signature) {
    return signature->mode == STC_TRAIN ? &trainer->training_loss : &trainer->evaluation_loss;
}

stc_status stc_reserve_accumulators(stc_trainer *trainer, const stc_model_signature *signature) {
    STC_TRY(stc_loss_reserve(loss_of(trainer, signature), signature));
    return stc_moments_reserve(&trainer->moments, trainer->model, signature);
}

// What the next backward does with its gradients.
static stc_accumulation accumulation_of(const stc_trainer *trainer) {
    const stc_plan *plan = &trainer->cache.plan;
    const stc_shard_layout *shards = &plan->placement.storage.shard_layout;
    if (!shards->reduces || plan->layout.sharding.exact)
        return STC_SYNCHRONIZED;
    if (trainer->unsynchronized)
        return STC_UNSYNCHRONIZED;
    return trainer->step.holds_whole_gradients && shards->reduces_at_each_use ? STC_RESYNCHRONIZED
                                                                              : STC_SYNCHRONIZED;
}

// It gives the request its batch, its rows and room for its targets.
static stc_status split_batch(stc_trainer *trainer, stc_mode mode, stc_batch batch,
                              stc_pass_request *request, stc_batch_split *out_split,
                              stc_pass_key *out_key) {
    stc_batch_splitter *splitter = &trainer->cache.splitter;
    int variant = trainer->state.variant;
    bool needs_data = request->call != STC_PREPARE_ONLY;
    stc_batch_marks marks;
    request->batch = batch = stc_batch_without_marks(batch, &marks);
    if (marks.filled_rows && needs_data) {
        request->rows = stc_own_rows(trainer, out_split);
        STC_TRY(stc_split_outline(splitter, mode, variant, batch, marks, out_split));
        STC_TRY(stc_check_rows(request->rows, &splitter->options, batch, marks));
    } else {
        request->rows = (stc_replica_rows){.split = out_split, .replicas = 1};
        STC_TRY(stc_split_batch(splitter, mode, variant, batch, needs_data, out_split));
    }
    const stc_model_signature *signature = &out_split->full->signature;
    STC_TRY(stc_loss_new_targets(loss_of(trainer, signature), signature, &request->targets));
    STC_REQUIRE(mode != STC_TRAIN || trainer->options.purpose == STC_TRAIN,
                "this trainer cannot train; create it with the purpose STC_TRAIN");
    out_key->accumulation = mode == STC_TRAIN ? accumulation_of(trainer) : STC_SYNCHRONIZED;
    return stc_count_rounds(out_split, trainer->cache.plan.layout.degrees.replicas,
                            &out_key->rounds);
}

static stc_status find_or_add_pass(stc_trainer *trainer, const stc_batch_split *split,
                                   stc_pass_key key, stc_pass **out_pass) {
    *out_pass = stc_plan_find_pass(&trainer->cache.plan, split, key);
    if (*out_pass)
        return STC_OK;
    STC_TRY(stc_group_settle(trainer->options.world,
                             stc_reserve_accumulators(trainer, &split->full->signature)));
    return stc_plan_cache_add_pass(&trainer->cache, split, key, out_pass);
}

static bool is_one_pass(const stc_batch_split *split, int replicas) {
    stc_micro_batch_range first = stc_next_pass(split, replicas, 0);
    return !first.long_rows && first.count == split->count;
}

stc_status stc_prepare_batch(stc_trainer *trainer, stc_mode mode, stc_batch batch,
                             stc_pass_call call, stc_prepared_batch *out_prepared) {
    if (trainer->workers || call != STC_PREPARE_ONLY)
        STC_TRY(stc_worker_threads_status(trainer->workers));
    stc_group *world = trainer->options.world;
    stc_plan *plan = &trainer->cache.plan;
    stc_batch_split *split = &out_prepared->split;
    stc_pass_key key = {0};
    stc_pass_request request = {.state = &trainer->state,
                                .call = call,
                                .unsynchronized = trainer->unsynchronized,
                                .mesh = stc_mesh_sizes_of(plan->layout.degrees)};
    stc_status refusal = split_batch(trainer, mode, batch, &request, split, &key);
    if (refusal)
        return stc_share_refusal(world, refusal, &trainer->vetoed);
    STC_TRY(stc_check_same_pass(world, &request, &trainer->vetoed));
    out_prepared->long_pass = NULL; // it is in another shape bucket, so adding the next leaves it
    if (split->usual_bucket)
        STC_TRY(find_or_add_pass(trainer, split, stc_long_rows_key(key), &out_prepared->long_pass));
    STC_TRY(find_or_add_pass(trainer, split, key, &out_prepared->pass));
    plan->same_bits &= out_prepared->pass->program.same_bits;
    out_prepared->batch = request.batch;
    out_prepared->targets = request.targets;
    out_prepared->is_one_pass =
        call == STC_PREPARE_ONLY || is_one_pass(split, plan->layout.degrees.replicas);
    return STC_OK;
}

stc_status stc_trainer_prepare(stc_trainer *trainer, stc_mode mode, stc_batch example) {
    stc_prepared_batch prepared;
    return stc_prepare_batch(trainer, mode, example, STC_PREPARE_ONLY, &prepared);
}

// ---- Running ----

// The gradients of an empty micro-batch are only those that reach it through collectives.
static void write_own_scales(const stc_pass *pass, int round, bool has_rows, char *scalars) {
    char *own = scalars + stc_own_scale_offset(pass->signature, round, 0);
    size_t bytes = (size_t)stc_scale_offset(pass->signature->terms.count);
    if (has_rows)
        memcpy(own, scalars + stc_scale_offset(0), bytes);
    else
        memset(own, 0, bytes);
}

// `first_seed` is that of the batch's first row. What the range leaves of the pass is empty.
static void write_inputs(stc_pass *pass, const stc_batch_split *split, stc_micro_batch_range range,
                         int replicas, stc_seed first_seed, const double *named_scalars) {
    for (int j = 0; j < pass->key.rounds * replicas; j++) {
        pass->micro_batches[j] = stc_micro_batch_at(
            split, j < stc_round_up(range.count, replicas) ? range.first + j
                                                           : stc_round_up(split->count, replicas));
        char *scalars = pass->scalars + j % replicas * pass->scalar_bytes;
        stc_seed *seed = (stc_seed *)(scalars + stc_seed_offset(pass->signature, j / replicas));
        *seed = first_seed;
        seed->first_row += pass->micro_batches[j].part.first_row;
        if (split->in_step > 1)
            write_own_scales(pass, j / replicas, j < range.count, scalars);
    }
    for (int replica = 0; replica < replicas; replica++)
        memcpy(pass->scalars + replica * pass->scalar_bytes +
                   stc_named_scalar_offset(pass->signature, 0),
               named_scalars, (size_t)pass->signature->named_scalars * sizeof(double));
}

static const stc_model_signature *signature_of(stc_micro_batch micro_batch) {
    return micro_batch.compiled ? &micro_batch.compiled->signature : NULL;
}

static stc_status verify_rounds(const stc_pass *pass, int replicas) {
    for (int j = 0; j < pass->key.rounds * replicas; j++)
        STC_TRY(stc_verify_round(signature_of(pass->micro_batches[j - j % replicas]),
                                 signature_of(pass->micro_batches[j])));
    return STC_OK;
}

static stc_pass *pass_for(const stc_prepared_batch *prepared, stc_micro_batch_range range) {
    return range.long_rows ? prepared->long_pass : prepared->pass;
}

static stc_status run_pass(stc_trainer *trainer, const stc_prepared_batch *prepared,
                           stc_micro_batch_range range, const stc_tensor *results,
                           const stc_invocation *next) {
    stc_pass *pass = pass_for(prepared, range);
    const stc_train_state *state = &trainer->state;
    bool training = pass->signature->mode == STC_TRAIN;
    write_inputs(pass, &prepared->split, range, trainer->cache.plan.layout.degrees.replicas,
                 (stc_seed){trainer->options.seed, state->step, training ? trainer->step.rows : 0},
                 state->named_scalars);
    STC_TRY(verify_rounds(pass, trainer->cache.plan.layout.degrees.replicas));
    stc_invocation invocation = {
        .program = &pass->program,
        .scalars = pass->scalars,
        .scalars_stride = pass->scalar_bytes,
        .timed = trainer->tracer.enabled && training,
        .next = next,
        .micro_batches = pass->micro_batches,
        .batch = prepared->batch,
        .results = results,
        .hook = trainer->options.hook,
        .anomalies = stc_anomaly_begin_pass(
            training ? &trainer->training_anomalies : &trainer->other_anomalies, range.count),
    };
    if (invocation.timed)
        STC_TRY(stc_tracer_begin_pass(&trainer->tracer));
    STC_TRY(stc_invoke_with_progress(trainer->workers, &invocation, trainer->progress_listener,
                                     range, prepared->split.count));
    return invocation.timed ? stc_tracer_end_pass(&trainer->tracer, state->step, &invocation,
                                                  pass->signature, pass->key.rounds)
                            : STC_OK;
}

stc_status stc_run_and_accumulate(stc_trainer *trainer, const stc_prepared_batch *prepared,
                                  const stc_invocation *next, stc_loss_accumulator *loss) {
    const stc_plan_cache *cache = &trainer->cache;
    int replicas = cache->plan.layout.degrees.replicas;
    for (int64_t done = 0; done < prepared->split.count;) {
        stc_micro_batch_range range = stc_next_pass(&prepared->split, replicas, done);
        stc_pass *pass = pass_for(prepared, range);
        stc_loss_write_scales(loss, trainer->state.loss_scaler.scale, pass, replicas);
        STC_TRY(run_pass(trainer, prepared, range, NULL, next));
        stc_rank_scalars scalars = {&cache->plan.placement.storage, pass,
                                    cache->gather_buffer.data};
        trainer->any_saver_works = stc_saver_is_working(trainer->saver);
        STC_TRY(stc_gather_rank_scalars(trainer->workers, &scalars, range.count,
                                        &trainer->any_saver_works));
        stc_loss_add(loss, &scalars, range.count);
        if (pass->signature->mode == STC_TRAIN)
            stc_moments_add(&trainer->moments, &scalars, range.count);
        done += range.count;
    }
    return STC_OK;
}

stc_result stc_result_of(const stc_trainer *trainer, const stc_loss_accumulator *loss) {
    stc_result result = stc_loss_result(loss);
    result.step = trainer->state.step;
    result.loss_scale = trainer->state.loss_scaler.scale;
    return result;
}

// ---- Evaluation and prediction ----

stc_status stc_trainer_evaluate(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    stc_loss_accumulator *loss = &trainer->evaluation_loss;
    stc_prepared_batch prepared;
    STC_TRY(stc_prepare_batch(trainer, STC_EVALUATE, batch, STC_PASS_ALONE, &prepared));
    stc_loss_reset(loss);
    stc_anomaly_detector_reset(&trainer->other_anomalies);
    stc_loss_count(loss, &prepared.split, prepared.batch, prepared.targets);
    STC_TRY(stc_run_and_accumulate(trainer, &prepared, NULL, loss));
    stc_result result = stc_result_of(trainer, loss);
    if (out_result)
        *out_result = result;
    if (!trainer->options.detect_anomaly || isfinite(result.loss))
        return STC_OK;
    return stc_anomaly_explain(&trainer->other_anomalies, STC_ANOMALY_IN_LOSS, trainer->workers,
                               trainer->model,
                               stc_fail(STC_NOT_FINITE, "the evaluation's loss is %s",
                                        isnan(result.loss) ? "NaN" : "infinite"));
}

static stc_status check_outputs(const stc_compiled_model *compiled, int64_t rows,
                                const stc_tensor *outputs, int output_count) {
    STC_REQUIRE(output_count == compiled->results.count,
                "the last layer gives %d values, but there are tensors for %d",
                compiled->results.count, output_count);
    for (int i = 0; i < output_count; i++) {
        stc_type type = compiled->results.items[i];
        type.shape[0] = rows;
        STC_REQUIRE(stc_type_is_valid(outputs[i].type) && stc_type_equal(type, outputs[i].type),
                    "result %d is %s, but its tensor is %s", i, stc_type_describe(type).text,
                    stc_type_describe(outputs[i].type).text);
        STC_REQUIRE(outputs[i].data || !stc_type_elements(type),
                    "the tensor for result %d has no data", i);
    }
    return STC_OK;
}

// Each micro-batch's rows come from the rank that ran the last layer on it.
static stc_status broadcast_output(stc_worker_threads *workers,
                                   const stc_parameter_storage *storage,
                                   const stc_prepared_batch *prepared, const stc_tensor *output) {
    int replicas = storage->options.replicas;
    int last = stc_rank_of_layer(storage, prepared->pass->signature->layer_count - 1);
    int64_t row_bytes = stc_type_bytes(output->type) / prepared->split.rows;
    for (int j = 0; row_bytes && j < prepared->split.count; j++) {
        const stc_micro_batch *micro_batch = &prepared->pass->micro_batches[j];
        STC_TRY(stc_worker_threads_broadcast(
            workers, "a prediction",
            stc_rank_at(stc_storage_mesh(storage),
                        (stc_coordinates){.pp = last, .dp = j % replicas}),
            (char *)output->data + micro_batch->part.first_row * row_bytes,
            stc_real_rows(*micro_batch) * row_bytes));
    }
    return STC_OK;
}

stc_status stc_trainer_predict(stc_trainer *trainer, stc_batch batch, const stc_tensor *outputs,
                               int output_count) {
    stc_prepared_batch prepared;
    STC_TRY(stc_prepare_batch(trainer, STC_PREDICT, batch, STC_PASS_ALONE, &prepared));
    const stc_batch_split *split = &prepared.split;
    stc_status status = STC_OK;
    for (int i = 0; !status && i < split->compiled_count; i++)
        status = check_outputs(split->compiled_models[i], split->rows, outputs, output_count);
    STC_TRY(stc_group_settle(trainer->options.world, status));
    stc_anomaly_detector_reset(&trainer->other_anomalies);
    STC_TRY(run_pass(trainer, &prepared, (stc_micro_batch_range){.count = split->count}, outputs,
                     NULL));
    for (int i = 0; i < output_count; i++)
        STC_TRY(broadcast_output(trainer->workers, &trainer->cache.plan.placement.storage,
                                 &prepared, &outputs[i]));
    for (int i = 0; trainer->options.detect_anomaly && i < output_count; i++)
        if (stc_finiteness_of(&outputs[i]) == STC_HAS_NAN)
            return stc_anomaly_explain(
                &trainer->other_anomalies, STC_ANOMALY_IN_RESULT, trainer->workers, trainer->model,
                stc_fail(STC_NOT_FINITE, "result %d of the prediction holds a NaN", i));
    return STC_OK;
}
