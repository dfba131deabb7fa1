// BERT is written again here as one graph, which takes each row alone and so needs no mask. Run
// eagerly on one rank, that is the plain model.
#include "models/small.h"
#include "support/net.h"

#include <stdio.h>

SCRATCH_SUITE(bert);

static const int32_t lengths[] = {9, 2, 5, 7};
enum { ROWS = STC_COUNT(lengths), PADDED = 9, RANKS = 2 };

// Input i of the rig is parameter i, or this rank's shard of it.
typedef struct writer {
    const stc_model *model;
    rig *rig;
    stc_value whole[RIG_INPUTS];
    char prefix[48];
} writer;

static stc_value use(const writer *w, const char *module, const char *member) {
    char name[128];
    snprintf(name, sizeof name, "%s%s.%s", w->prefix, module, member);
    stc_parameter parameter = stc_model_find_parameter(w->model, name);
    return parameter.id ? w->whole[stc_parameter_number(parameter) - 1]
                        : stc_graph_fail(w->rig->graph, "no %s", name);
}

static stc_value linear(const writer *w, const char *module, stc_value x) {
    return stc_linear(w->rig->graph, x, use(w, module, "weight"), use(w, module, "bias"));
}

static stc_value norm(const writer *w, const char *module, stc_value x) {
    return stc_layer_norm(w->rig->graph, x, use(w, module, "weight"), use(w, module, "bias"),
                          1e-12);
}

static stc_value block(const writer *w, stc_value x) {
    stc_graph *g = w->rig->graph;
    stc_value q = linear(w, "attention.self.query", x), k = linear(w, "attention.self.key", x);
    stc_value h = stc_attention(g, q, k, linear(w, "attention.self.value", x),
                                (stc_attention_options){.heads = SMALL_HEADS});
    x = norm(w, "attention.output.LayerNorm",
             stc_add(g, x, linear(w, "attention.output.dense", h)));
    h = stc_gelu(g, linear(w, "intermediate.dense", x));
    return norm(w, "output.LayerNorm", stc_add(g, x, linear(w, "output.dense", h)));
}

static stc_value row_of(rig *r, const stc_batch_tensor *tensor, int64_t row) {
    stc_tensor tokens = {STC_TYPE(STC_I32, 1, lengths[row]),
                         (int32_t *)tensor->data + row * PADDED};
    return rig_input(r, STC_INPUT_CONSTANT, tokens);
}

static stc_value row_loss(writer *w, stc_batch batch, int64_t row) {
    stc_graph *g = w->rig->graph;
    snprintf(w->prefix, sizeof w->prefix, "bert.embeddings.");
    stc_value tokens = use(w, "word_embeddings", "weight");
    stc_value type = stc_slice(g, use(w, "token_type_embeddings", "weight"), 0, 0, 1);
    stc_value x = stc_embedding(g, tokens, row_of(w->rig, &batch.tensors[0], row));
    x = stc_add(g, x, stc_reshape(g, type, STC_TYPE(STC_F32, SMALL_WIDTH)));
    x = stc_add(g, x, stc_slice(g, use(w, "position_embeddings", "weight"), 0, 0, lengths[row]));
    x = norm(w, "LayerNorm", x);
    for (int index = 0; index < SMALL_BLOCKS; index++) {
        snprintf(w->prefix, sizeof w->prefix, "bert.encoder.layer.%d.", index);
        x = block(w, x);
    }
    snprintf(w->prefix, sizeof w->prefix, "cls.");
    x = stc_gelu(g, linear(w, "predictions.transform.dense", x));
    x = norm(w, "predictions.transform.LayerNorm", x);
    x = stc_linear(g, x, tokens, use(w, "predictions", "bias"));
    return stc_cross_entropy(g, x, row_of(w->rig, &batch.tensors[1], row));
}

typedef struct trial {
    const stc_model *model;
    stc_tensor weights[RIG_INPUTS];
    stc_batch batch;
    bool eager, sharded;
    const outcome *outcomes[RANKS];
} trial;

static stc_tensor shard_of(stc_tensor whole, int rank) {
    whole.type.shape[0] /= RANKS;
    whole.data = (char *)whole.data + rank * stc_type_bytes(whole.type);
    return whole;
}

// FSDP gathers the shards. DDP takes the mean of equal copies, whose backward sums the gradients.
static stc_status run_rank(stc_group *group, void *context) {
    trial *t = context;
    int rank = stc_group_rank(group), ranks = stc_group_size(group);
    writer w = {.model = t->model, .rig = rig_create(STC_F32, 1)};
    stc_graph *g = w.rig->graph;
    for (int i = 0; i < stc_model_parameter_count(t->model); i++) {
        stc_value own = rig_input(w.rig, STC_INPUT_PARAMETER,
                                  t->sharded ? shard_of(t->weights[i], rank) : t->weights[i]);
        w.whole[i] = ranks == 1   ? own
                     : t->sharded ? stc_all_gather(g, group, own, 0)
                                  : stc_all_reduce(g, group, own, STC_MEAN);
    }
    stc_value sum = stc_fill(g, STC_SCALAR(STC_F32), 0);
    for (int64_t row = rank; row < ROWS; row += ranks)
        sum = stc_add(g, sum, row_loss(&w, t->batch, row));
    double targets = 0;
    for (int i = 0; i < ROWS * PADDED; i++)
        targets += ((const int32_t *)t->batch.tensors[1].data)[i] != STC_IGNORE;
    stc_value loss = stc_scale(g, sum, (t->sharded ? 1 : ranks) / targets);
    stc_differentiate(g, &(stc_root){.value = loss}, 1);
    t->outcomes[rank] = rig_run(w.rig, loss, (stc_runner_options){.eager = t->eager});
    rig_destroy(w.rig);
    return STC_OK;
}

static trial plain_trial(stc_trainer *trainer, stc_batch batch) {
    trial t = {.model = stc_trainer_model(trainer), .batch = batch, .eager = true};
    for (int i = 0; i < stc_model_parameter_count(t.model); i++)
        t.weights[i] = trainer_weights(trainer, i);
    EXPECT_OK(stc_run_ranks(1, 60, run_rank, &t));
    return t;
}

static stc_trainer *bert_trainer(stc_batch batch, stc_trainer_options options) {
    stc_language_model bert;
    EXPECT_OK(open_small("bert", "\"pad_token_id\": null", NULL, &bert));
    stc_trainer *trainer = small_trainer(&bert, batch, options);
    stc_language_model_close(&bert);
    return trainer;
}

Test(bert, its_graph_equals_plain_under_ddp_and_fsdp_eager_and_compiled) {
    stc_batch batch = ragged_batch(ROWS, lengths, PADDED);
    stc_trainer *trainer = bert_trainer(batch, (stc_trainer_options){0});
    const trial plain = plain_trial(trainer, batch);
    for (int variant = 0; variant < 4; variant++) {
        trial t = plain;
        t.eager = variant & 1;
        t.sharded = variant & 2;
        EXPECT_OK(stc_run_ranks(RANKS, 60, run_rank, &t));
        for (int rank = 0; rank < RANKS; rank++) {
            for (int i = 0; i < stc_model_parameter_count(t.model); i++) {
                stc_tensor whole = plain.outcomes[0]->gradients[i];
                stc_tensor expected = t.sharded ? shard_of(whole, rank) : whole;
                expect_close(&t.outcomes[rank]->gradients[i], &expected, rounding_of(STC_F32),
                             "a gradient");
            }
        }
    }
    stc_trainer_destroy(trainer);
}

static void expect_step_equals_plain(stc_trainer *trainer, stc_batch batch) {
    const trial plain = plain_trial(trainer, batch);
    const double tolerance = rounding_of(STC_F32);
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    double loss = stc_tensor_get(&plain.outcomes[0]->output, 0);
    cr_assert_float_eq(result.loss, loss, tolerance * loss);
    for (int i = 0; i < stc_model_parameter_count(plain.model); i++) {
        // The step of SGD, over its rate, is the gradient.
        stc_tensor step = trainer_weights(trainer, i);
        for (int64_t e = 0; e < stc_type_elements(step.type); e++)
            stc_tensor_set(&step, e,
                           (stc_tensor_get(&plain.weights[i], e) - stc_tensor_get(&step, e)) / 0.1);
        expect_close(&step, &plain.outcomes[0]->gradients[i], tolerance,
                     stc_model_parameter(plain.model, (stc_parameter){i + 1})->name);
    }
}

Test(bert, the_built_in_one_trains_as_plain_does_under_every_strategy) {
    stc_batch batch = ragged_batch(ROWS, lengths, PADDED);
    for (stc_strategy strategy = STC_SHARD_NONE; strategy <= STC_SHARD_HYBRID; strategy++) {
        bool hybrid = strategy == STC_SHARD_HYBRID;
        stc_trainer_options options = {.ranks = 1 + (int)strategy % 2,
                                       .replicas = hybrid ? 4 : 2,
                                       .micro_batch_rows = hybrid ? 1 : 2,
                                       .sharding = {strategy, .shard_size = hybrid ? 2 : 0}};
        stc_trainer *trainer = bert_trainer(batch, options);
        for (int step = 0; step < 2; step++)
            expect_step_equals_plain(trainer, batch);
        stc_trainer_destroy(trainer);
    }
}
