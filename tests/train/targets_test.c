// Mixed precision rounds a model's inputs, and never a loss's targets.
#include "support/samples.h"

#include <math.h>

// bf16 would make the first -302, and f16 the second 1,000.
static const float given[2][2] = {{-301.3F, 1000.2F}, {0.1F, 7}};
static const stc_batch_tensor y = {"y", {STC_F32, 2, {2, 2}}, given, 0};

typedef enum route { DIRECT, RESHAPED, STASHED, PREPARED, CHOSEN, MOVED, RAW, CAST, ROUTES } route;

static void stash_y(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_value read = net_input(c, "y");
    net_stash(c, 0, read);
    net_stash(c, 1, stc_scale(c->graph, stc_add(c->graph, read, read), 0.5));
}

static stc_value targets_by(net_context *c, route how) {
    stc_graph *g = c->graph;
    stc_value read = net_input(c, "y");
    stc_type type = stc_value_type(g, read);
    switch (how) {
    case RESHAPED:
        return stc_reshape(g, stc_reshape(g, read, STC_TYPE(type.dtype, 2)), type);
    case STASHED:
        return net_fetch(c, 0);
    case PREPARED:
        return stc_concatenate(g, stc_slice(g, net_fetch(c, 1), 1, 0, 1),
                               stc_slice(g, read, 1, 1, 1), 1);
    case CHOSEN: { // the bound is the largest target, which 16 bits do not hold
        stc_value zero = stc_broadcast_to(g, stc_scalar_like(g, read, 0), type);
        stc_value opposite = stc_subtract(g, zero, net_fetch(c, 1));
        return stc_where(
            g, stc_less(g, read, zero), stc_negate(g, opposite),
            stc_clamp(g, stc_broadcast_to(g, stc_reshape(g, read, STC_TYPE(type.dtype, 2)), type),
                      0, 1000.2));
    }
    case MOVED: {
        stc_value swap =
            stc_broadcast_to(g, stc_constant(g, STC_TYPE(STC_I32, 2), (int32_t[]){1, 0}),
                             STC_TYPE(STC_I32, type.shape[0], 2));
        return stc_scatter_add(g, stc_fill(g, type, 0), 1, swap, stc_gather(g, read, 1, swap));
    }
    case RAW:
        return stc_raw_batch_input(g, "y");
    case CAST:
        return stc_cast(g, read, STC_F32);
    default:
        return read;
    }
}

// The weights are zeros, so each loss and its gradient are plain functions of the targets.
static void fit(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value targets = targets_by(c, (route)c->argument), x = net_use(c, 0);
    net_loss(c, "squared", stc_squared_error(g, x, targets), STC_PER_ROW, NULL);
    net_loss(c, "absolute", stc_absolute_error(g, x, targets), STC_PER_ROW, NULL);
    *tuple = (stc_tuple){1, {targets}};
}

static stc_trainer *trainer_for(route how, stc_dtype precision) {
    net *n = net_create(STC_F32);
    n->weights[net_add_parameter(n, 1, 2)] = lasting_tensor(STC_TYPE(STC_F32, 1, 2));
    net_add_layer(n, stash_y, 0);
    net_add_layer(n, fit, (int)how);
    return net_trainer(
        n, (stc_batch){&y, 1},
        (stc_trainer_options){.ranks = 2, .precision = {precision, .loss_scale = 1}});
}

Test(targets, a_loss_reads_them_unrounded_however_they_reach_it) {
    double squared = 0, absolute = 0;
    for (int i = 0; i < 4; i++) {
        squared += pow(given[i / 2][i % 2], 2);
        absolute += fabsf(given[i / 2][i % 2]);
    }
    for (int i = 0; i < 2 * ROUTES; i++) {
        stc_trainer *trainer = trainer_for((route)(i / 2), i % 2 ? STC_F16 : STC_BF16);
        stc_result result;
        EXPECT_OK(stc_trainer_backward(trainer, (stc_batch){&y, 1}, &result));
        cr_expect_float_eq(result.terms[0].sum, squared, 1e-6 * squared, "case %d", i);
        cr_expect_float_eq(result.terms[1].sum, absolute, 1e-6 * absolute, "case %d", i);
        stc_tensor gradient = trainer_gradient(trainer, 0);
        cr_expect_float_eq(stc_tensor_get(&gradient, 0), 301.2, 3, "case %d", i);
        stc_trainer_destroy(trainer);
    }
}

Test(targets, a_layer_can_take_any_tensor_as_it_was_given) {
    for (route how = RAW; how <= CAST; how++) {
        stc_trainer *trainer = trainer_for(how, STC_BF16);
        float seen[2][2];
        EXPECT_OK(stc_trainer_predict(trainer, (stc_batch){&y, 1}, &(stc_tensor){y.type, seen}, 1));
        cr_expect_arr_eq(seen, given, sizeof seen);
        stc_trainer_destroy(trainer);
    }
}

// The squared error of 0 against the difference of two tensors of integers.
static void fit_difference(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value x = net_use(c, 0), difference = stc_subtract(g, net_input(c, "a"), net_input(c, "b"));
    stc_value targets = stc_cast(g, difference, stc_value_type(g, x).dtype);
    net_loss(c, "squared", stc_squared_error(g, x, targets), STC_PER_ROW, NULL);
    tuple->count = 0;
}

// Neither 301 nor the times fit bf16, and f32 does not tell the times apart from their neighbours.
Test(targets, integers_keep_their_own_arithmetic) {
    static const int32_t times[] = {1700000301, 1700000000};
    static const uint8_t bytes[] = {1, 2};
    const struct {
        stc_dtype dtype;
        const void *a, *b;
        double difference;
    } cases[] = {{STC_I32, times, times + 1, 301}, {STC_U8, bytes, bytes + 1, 255}};
    for (int i = 0; i < STC_COUNT(cases); i++) {
        net *n = net_create(STC_F32);
        n->weights[net_add_parameter(n, 1, 1)] = lasting_tensor(STC_TYPE(STC_F32, 1, 1));
        net_add_layer(n, fit_difference, 0);
        stc_type type = STC_TYPE(cases[i].dtype, 1, 1);
        stc_batch batch = {
            (stc_batch_tensor[]){{"a", type, cases[i].a, 0}, {"b", type, cases[i].b, 0}}, 2};
        stc_trainer *trainer = net_trainer(
            n, batch, (stc_trainer_options){.ranks = 1, .precision.parameters = STC_BF16});
        stc_result result;
        EXPECT_OK(stc_trainer_backward(trainer, batch, &result));
        cr_expect_eq(result.terms[0].sum, pow(cases[i].difference, 2), "case %d gives %g", i,
                     sqrt(result.terms[0].sum));
        stc_trainer_destroy(trainer);
    }
}

static void classify_softly(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value read = net_input(c, "y"), logits = net_use(c, 0);
    stc_value targets = c->argument ? stc_softmax(g, stc_scale(g, read, 0x1p-10), -1) : read;
    net_loss(c, "soft", stc_sum(g, stc_cross_entropy_each(g, logits, targets, 0)), STC_PER_ROW,
             NULL);
    tuple->count = 0;
}

// The logits are 0 and 1.
Test(targets, so_does_cross_entropy_read_probabilities_or_the_softmax_of_a_teachers_logits) {
    for (int teacher = 0; teacher <= 1; teacher++) {
        net *n = net_create(STC_F32);
        stc_tensor *logits = &n->weights[net_add_parameter(n, 1, 2)];
        stc_tensor_set(logits, 0, 0);
        stc_tensor_set(logits, 1, 1);
        net_add_layer(n, classify_softly, teacher);
        stc_trainer *trainer =
            net_trainer(n, (stc_batch){&y, 1},
                        (stc_trainer_options){
                            .ranks = 1, .micro_batch_rows = 1, .precision.parameters = STC_BF16});
        double expected = 0;
        for (int row = 0; row < 2; row++) {
            double first = given[row][0], second = given[row][1];
            if (teacher) {
                first = 1 / (1 + exp((second - first) / 1024));
                second = 1 - first;
            }
            expected += first * log(1 + M_E) + second * (log(1 + M_E) - 1);
        }
        stc_result result;
        EXPECT_OK(stc_trainer_backward(trainer, (stc_batch){&y, 1}, &result));
        cr_expect_float_eq(result.terms[0].sum, expected, 2e-6 * fabs(expected));
        stc_trainer_destroy(trainer);
    }
}
