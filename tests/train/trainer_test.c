#include "support/samples.h"

#include <math.h>
#include <string.h>

Test(trainer, a_step_with_no_target_changes_nothing_and_says_so) {
    net *n = transformer(STC_F32, 1);
    stc_batch batch = token_batch(2, 3, 1);
    for (int i = 0; i < 6; i++)
        ((int64_t *)batch.tensors[1].data)[i] = STC_IGNORE;
    stc_trainer_options options = {.ranks = 2, .optimizer = stc_adamw(1)};
    options.optimizer.weight_decay = 0.5;
    stc_trainer *trainer = net_trainer(n, batch, options);
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    cr_assert(result.skipped && result.loss == 0 && result.terms[0].count == 0);
    stc_tensor weights = trainer_weights(trainer, 0);
    expect_close(&weights, &n->weights[0], 0, "the embedding");
    stc_trainer_destroy(trainer);
}

Test(trainer, predictions_join_the_micro_batches_and_give_the_loss_of_an_evaluation) {
    stc_batch batch = token_batch(5, 3, 1);
    stc_batch tokens = {batch.tensors, 1};
    stc_trainer *trainer = net_trainer(
        transformer(STC_F64, 2), tokens,
        (stc_trainer_options){.purpose = STC_PREDICT, .ranks = 3, .micro_batch_rows = 2});
    stc_tensor logits = lasting_tensor(STC_TYPE(STC_F64, 5, 3, VOCABULARY));
    EXPECT_OK(stc_trainer_predict(trainer, tokens, &logits, 1));
    double sum = 0;
    for (int64_t position = 0; position < 15; position++) {
        const double *row = (double *)logits.data + position * VOCABULARY;
        int64_t target = ((const int64_t *)batch.tensors[1].data)[position];
        double total = 0;
        for (int c = 0; c < VOCABULARY; c++)
            total += exp(row[c]);
        sum += target == STC_IGNORE ? 0 : log(total) - row[target];
    }
    stc_result result;
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &result));
    cr_assert_float_eq(result.terms[0].sum, sum, 1e-11);

    cr_assert_eq(stc_trainer_memory(trainer, 0).gradient_bytes, 0);
    EXPECT_ERROR(stc_trainer_step(trainer, batch, &result), STC_INVALID,
                 "this trainer cannot train");
    logits.type.shape[0] = 4;
    EXPECT_ERROR(stc_trainer_predict(trainer, tokens, &logits, 1), STC_INVALID,
                 "result 0 is f64[5, 3, 19]");
    stc_trainer_destroy(trainer);
}

static stc_tensor fresh_weights(uint64_t seed, int ranks, const char *name) {
    stc_model *model = NULL;
    EXPECT_OK(net_model(transformer(STC_F32, 1), &model));
    stc_parameter parameter =
        stc_model_add_parameter(model, STC_TYPE(STC_F32, 100000),
                                (stc_parameter_options){.mean = 3, .deviation = 2}, "%s", name);
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_trainer_create(model, token_batch(1, 1, 1),
                                 &(stc_trainer_options){.seed = seed, .ranks = ranks}, &trainer));
    stc_model_destroy(model);
    stc_tensor weights = trainer_weights(trainer, stc_parameter_number(parameter) - 1);
    stc_trainer_destroy(trainer);
    return weights;
}

Test(trainer, fresh_weights_follow_the_seed_and_the_name_and_not_the_layout) {
    stc_tensor weights = fresh_weights(1, 1, "w");
    double mean = 0, variance = 0;
    for (int i = 0; i < 100000; i++) {
        mean += stc_tensor_get(&weights, i) / 100000;
        variance += pow(stc_tensor_get(&weights, i) - 3, 2) / 100000;
    }
    cr_assert(fabs(mean - 3) < 0.03 && fabs(variance - 4) < 0.1);
    stc_tensor elsewhere = fresh_weights(1, 3, "w");
    expect_close(&elsewhere, &weights, 0, "the weights");
    cr_assert_neq(memcmp(fresh_weights(2, 1, "w").data, weights.data, 16), 0);
    cr_assert_neq(memcmp(fresh_weights(1, 1, "v").data, weights.data, 16), 0);
}

static const stc_span *find_span(stc_timeline timeline, stc_span_kind kind, int stage,
                                 int micro_batch) {
    const stc_span *found = NULL;
    int count = 0;
    for (const stc_span *span = timeline.spans; span < timeline.spans + timeline.count; span++) {
        if (span->kind == kind && span->stage == stage && span->micro_batch == micro_batch) {
            found = span;
            count++;
        }
    }
    cr_assert_eq(count, 1, "%s of stage %d, micro-batch %d", stc_span_kind_name(kind), stage,
                 micro_batch);
    return found;
}

Test(trainer, the_timeline_shows_each_action_once_and_after_what_it_needs) {
    stc_batch batch = token_batch(3, 4, 1);
    stc_trainer *trainer =
        net_trainer(transformer(STC_F32, 1), batch,
                    (stc_trainer_options){.ranks = 2,
                                          .scheduler = stc_scheduler_find("gpipe"),
                                          .recompute = STC_RECOMPUTE_ALWAYS});
    for (int step = 1; step <= 3; step++) {
        stc_trainer_record(trainer, step == 2);
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    }
    stc_timeline timeline = stc_trainer_timeline(trainer);
    cr_assert_eq(timeline.count, 2L * (3 * 5 + 1) - 1); // 1B2 follows 1F2 at once, with no R
    const struct {
        stc_span_kind kind;
        int stage;
    } chain[] = {{STC_SPAN_FORWARD, 0},  {STC_SPAN_RECEIVE_FORWARD, 1},
                 {STC_SPAN_FORWARD, 1},  {STC_SPAN_RECOMPUTE, 1},
                 {STC_SPAN_BACKWARD, 1}, {STC_SPAN_RECEIVE_BACKWARD, 0},
                 {STC_SPAN_BACKWARD, 0}};
    for (int m = 0; m < 3; m++) {
        double ready = 0;
        for (int i = 0; i < STC_COUNT(chain); i++) {
            if (m == 2 && chain[i].kind == STC_SPAN_RECOMPUTE)
                continue;
            const stc_span *span = find_span(timeline, chain[i].kind, chain[i].stage, m);
            cr_assert(span->step == 2 && span->start <= span->end);
            cr_assert_geq(span->peer < 0 ? span->start : span->end, ready);
            ready = span->end;
        }
    }
    cr_assert_leq(find_span(timeline, STC_SPAN_BACKWARD, 0, 2)->end,
                  find_span(timeline, STC_SPAN_BACKWARD, 0, 1)->start);
    stc_trainer_destroy(trainer);
}

Test(trainer, a_bad_batch_or_call_is_refused_and_the_trainer_goes_on) {
    stc_batch good = token_batch(2, 3, 1);
    stc_trainer *trainer =
        net_trainer(transformer(STC_F32, 1), good, (stc_trainer_options){.ranks = 2});
    const stc_batch_tensor targets = good.tensors[1];
    const struct {
        stc_batch_tensor second;
        const char *words;
    } refusals[] = {
        {{"labels", targets.type, targets.data, 0},
         "layer 'layer3': the batch has no tensor named 'targets'"},
        {{"tokens", targets.type, targets.data, 0}, "two tensors of the batch are named 'tokens'"},
        {{"targets", STC_TYPE(STC_I64, 1, 3), targets.data, 0},
         "'targets' has 1 rows, but 'tokens' has 2"},
        {{"targets", STC_TYPE(STC_I64, 2, 2), targets.data, 0},
         "cross_entropy(f32[1, 3, 19], i64[1, 2])"},
        {{"targets", targets.type, targets.data, 2}, "has no axis 2"},
        {{"targets", targets.type, NULL, 0}, "'targets': it has no data"},
    };
    for (int i = 0; i < STC_COUNT(refusals); i++) {
        stc_batch bad = {(stc_batch_tensor[]){good.tensors[0], refusals[i].second}, 2};
        EXPECT_ERROR(stc_trainer_step(trainer, bad, NULL), STC_INVALID, refusals[i].words);
    }
    float weight = 0;
    EXPECT_ERROR(stc_trainer_read_weights(trainer, (stc_parameter){2}, WIDTH, 1, &weight),
                 STC_INVALID, "has no 1 elements from 12 on");
    EXPECT_ERROR(stc_trainer_update(trainer, NULL), STC_INVALID, "call stc_trainer_backward first");
    stc_result result;
    EXPECT_OK(stc_trainer_backward(trainer, good, &result));
    EXPECT_ERROR(stc_trainer_backward(trainer, good, NULL), STC_INVALID,
                 "call stc_trainer_update first");
    cr_assert_eq(result.step, 1);
    stc_trainer_destroy(trainer);
}

static const stc_op meddler = {.name = "meddler", .updates = 1};

static void misbehave(net_context *c, stc_tuple *tuple) {
    read_x(c, tuple);
    if (c->argument == 1)
        net_fetch(c, 0);
    if (c->argument == 2)
        net_loss(c, "whole", tuple->values[0], STC_PER_ROW, NULL);
    if (c->argument == 3)
        net_loss(c, "fit", stc_sum(c->graph, tuple->values[0]), STC_PER_TARGET, "y");
    if (c->argument == 4)
        STC_APPLY(c->graph, &meddler, NULL, tuple->values[0]);
}

Test(trainer, a_faulty_model_is_refused_with_the_layer_at_fault) {
    const char *refusals[] = {
        "the model has no loss",
        "layer 'layer0': no earlier layer has stashed a value as 'A'",
        "layer 'layer0': loss 'whole' must be a real scalar, not f32[1, 12]",
        "layer 'layer0': loss 'fit' counts the targets in 'y', which must then be integers",
        "it updates input 0, and in a layer only a buffer may be updated",
    };
    for (int i = 0; i < STC_COUNT(refusals); i++) {
        net *n = net_create(STC_F32);
        net_add_layer(n, misbehave, i);
        stc_trainer *trainer = NULL;
        EXPECT_ERROR(
            net_try_trainer(n, vector_batch(STC_F32, 1, 1), (stc_trainer_options){0}, &trainer),
            STC_INVALID, refusals[i]);
    }
}
