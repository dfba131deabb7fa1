// What layers report beside the loss.
#include "support/grid.h"
#include "support/samples.h"

#include <math.h>
#include <stdio.h>

enum { ROWS = 7, LENGTH = 6, STEPS = 2 };
enum { AS_NOTHING, AS_METRIC, AS_LOSS };

static void report_energy(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    if (c->argument != AS_NOTHING)
        (c->argument == AS_METRIC ? stc_add_metric : stc_add_loss)(
            g, "energy", stc_sum(g, stc_multiply(g, tuple->values[0], tuple->values[0])),
            STC_PER_TARGET, "targets");
}

// Two layers report under one name: one after the embedding, and one after the head.
static net *reporting_net(int how) {
    net *n = transformer(STC_F32, 2);
    n->options[0].placement = (stc_parameter_placement){STC_AXIS_TP, .padded = true};
    net_add_layer(n, report_energy, how);
    for (int layer = n->layer_count; layer > 1; layer--)
        n->layers[layer] = n->layers[layer - 1];
    n->layers[1] = n->layers[n->layer_count++];
    return n;
}

typedef struct ending {
    stc_result results[STEPS];
    stc_loss_term energy[STEPS];
    stc_tensor embedding;
} ending;

static ending train(int how, stc_trainer_options options) {
    options.optimizer = stc_adamw(0.01);
    options.micro_batch_rows = 2;
    ending end = {0};
    stc_trainer *trainer = net_trainer(reporting_net(how), token_batch(ROWS, LENGTH, 0), options);
    for (int step = 0; step < STEPS; step++) {
        stc_result *result = &end.results[step];
        EXPECT_OK(stc_trainer_step(trainer, token_batch(ROWS, LENGTH, (uint64_t)step), result));
        cr_assert(result->metric_count == (how == AS_METRIC) &&
                  result->term_count == 1 + (how == AS_LOSS));
        if (how != AS_NOTHING) {
            end.energy[step] = how == AS_METRIC ? result->metrics[0] : result->terms[0];
            cr_assert_str_eq(end.energy[step].name, "energy");
        }
    }
    end.embedding = trainer_weights(trainer, 0);
    stc_trainer_destroy(trainer);
    return end;
}

static void expect_same_energy(ending actual, ending expected, int steps, double tolerance) {
    for (int step = 0; step < steps; step++) {
        stc_loss_term a = actual.energy[step], b = expected.energy[step];
        cr_assert(a.count == b.count && b.sum > 0 && fabs(a.sum - b.sum) <= tolerance * b.sum,
                  "%.17g against %.17g", a.sum, b.sum);
    }
}

Test(metrics, one_is_summed_as_a_loss_term_is_and_changes_no_loss_or_weight) {
    stc_trainer_options options = {.ranks = 2};
    ending with = train(AS_METRIC, options), without = train(AS_NOTHING, options);
    expect_same_energy(with, train(AS_LOSS, options), 1, 0);
    for (int step = 0; step < STEPS; step++)
        cr_expect(with.results[step].loss == without.results[step].loss &&
                  with.results[step].gradient_norm == without.results[step].gradient_norm);
    expect_close(&with.embedding, &without.embedding, 0, "the embedding");
}

Test(metrics, every_layout_gives_the_same_bits) {
    ending expected = train(AS_METRIC, (stc_trainer_options){.ranks = 1});
    for (int variant = 0; variant < 3 * SCHEDULERS; variant = grid_next(variant)) {
        stc_trainer_options options = {.ranks = 1 + variant % 4,
                                       .scheduler = scheduler_number(variant % SCHEDULERS),
                                       .recompute = STC_RECOMPUTE_NEVER + variant % 3,
                                       .threads = 1};
        expect_same_energy(train(AS_METRIC, options), expected, STEPS, 0);
    }
}

Test(metrics, replicas_and_tp_and_cp_ranks_count_each_token_once) {
    for (int exact = 0; exact < 2; exact++) {
        stc_trainer_options options = {.ranks = 1, .threads = 1, .sharding.exact = exact};
        ending expected = train(AS_METRIC, options);
        for (int mesh = 1; mesh < 6; mesh = grid_next(mesh)) {
            options.replicas = 1 + mesh % 2;
            options.tensor_parallel = 1 + mesh / 2 % 2;
            options.context_parallel = 1 + mesh / 4;
            expect_same_energy(train(AS_METRIC, options), expected, STEPS, exact ? 0 : 1e-5);
        }
    }
}

// The loss's own sum under the loss's own name, and an infinity for every row.
static void fit_and_report(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value sum = stc_cross_entropy(g, tuple->values[0], net_input(c, "targets"));
    stc_add_metric(g, "tokens scored", sum, STC_PER_TARGET, "targets");
    stc_add_loss(g, "tokens scored", sum, STC_PER_TARGET, "targets");
    stc_add_metric(g, "huge", stc_fill(g, STC_SCALAR(STC_F32), INFINITY), STC_PER_ROW, NULL);
}

static void look_up(net_context *c, stc_tuple *tuple) {
    *tuple = (stc_tuple){1, {stc_embedding(c->graph, net_use(c, 0), net_input(c, "tokens"))}};
}

static net *bigram_net(net_layer *last) {
    net *n = net_create(STC_F32);
    net_add_layer(n, look_up, net_add_parameter(n, VOCABULARY, VOCABULARY));
    net_add_layer(n, last, 0);
    return n;
}

Test(metrics, one_that_is_not_finite_stops_no_step_and_one_that_counts_saves_none_from_skipping) {
    net *n = bigram_net(fit_and_report);
    stc_batch batch = token_batch(ROWS, LENGTH, 1);
    stc_trainer *trainer = net_trainer(n, batch, (stc_trainer_options){.optimizer = stc_sgd(1)});
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    cr_assert(result.term_count == 1 && result.metric_count == 2 && isfinite(result.gradient_norm));
    cr_expect(result.metrics[0].sum == result.terms[0].sum &&
              result.metrics[0].count == result.terms[0].count);
    cr_expect(isinf(result.metrics[1].sum) && result.metrics[1].count == ROWS);
    double before = result.loss;
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &result));
    cr_expect(result.loss < before && result.metrics[0].sum == result.terms[0].sum);

    stc_tensor targets = {batch.tensors[1].type, (void *)batch.tensors[1].data};
    for (int64_t i = 0; i < stc_type_elements(targets.type); i++)
        stc_tensor_set(&targets, i, STC_IGNORE);
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    cr_expect(result.skipped && result.loss == 0 && result.metrics[1].count == ROWS);
    stc_trainer_destroy(trainer);
}

static const char *reported_name;
static int reported_count;

static void report_only(net_context *c, stc_tuple *tuple) {
    for (int i = 0; i < reported_count; i++) {
        char numbered[16];
        snprintf(numbered, sizeof numbered, "m%d", i);
        stc_add_metric(c->graph, i ? numbered : reported_name, stc_sum(c->graph, tuple->values[0]),
                       STC_PER_ROW, NULL);
    }
}

Test(metrics, a_bad_name_too_many_of_them_and_a_model_with_nothing_else_are_refused) {
    static const char longest[] = "123456789012345678901234567890123456789012345678901234567890123";
    static const struct {
        const char *name;
        int count;
        const char *cause;
    } cases[] = {
        {longest, STC_MAX_METRICS, "the model has no loss"},
        {"m", STC_MAX_METRICS + 1, "metric 'm32' is one more than the 32"},
        {"1234567890123456789012345678901234567890123456789012345678901234", 1, "not 64"},
        {"", 1, "1 to 63 bytes, not 0"},
        {NULL, 1, "1 to 63 bytes, not 0"},
        {"two\nlines", 1, "no control character"},
        {"\033[1m", 1, "no control character"},
        {"caf\xe9", 1, "must be UTF-8"},
        {"loss", 1, "metric 'loss' has a name that a run logs itself"},
        {"val_m", 1, "metric 'val_m' starts with 'val_'"},
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        reported_name = cases[i].name;
        reported_count = cases[i].count;
        stc_trainer *trainer = NULL;
        EXPECT_ERROR(net_try_trainer(bigram_net(report_only), token_batch(ROWS, LENGTH, 1),
                                     (stc_trainer_options){0}, &trainer),
                     STC_INVALID, cases[i].cause);
    }
}
