#include "support/samples.h"

#include <math.h>

// The loss is the sum of weight * slope, so the gradient is the slope, whatever the weights are.
static void slope_layer(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_value slope = net_input(c, c->argument ? "b" : "a");
    net_loss(c, "loss", stc_sum(c->graph, stc_multiply(c->graph, net_use(c, c->argument), slope)),
             STC_PER_STEP, NULL);
}

// Two stages with one number each, both 1 at first: a matrix, and a vector, which never decays.
typedef struct pair {
    stc_trainer *trainer;
    stc_tensor slopes[2];
    stc_batch_tensor tensors[3];
} pair;

static pair *pair_create(stc_dtype dtype, stc_optimizer optimizer) {
    pair *p = lasting(sizeof *p);
    net *n = net_create(dtype);
    for (int i = 0; i < 2; i++) {
        net_add_layer(n, slope_layer, net_add_parameter(n, 1 - i, 1));
        stc_tensor_set(&n->weights[i], 0, 1);
        p->slopes[i] = lasting_tensor(STC_SCALAR(dtype));
        p->tensors[i] =
            (stc_batch_tensor){i ? "b" : "a", STC_SCALAR(dtype), p->slopes[i].data, STC_UNSPLIT};
    }
    p->tensors[2] = (stc_batch_tensor){"rows", STC_TYPE(STC_U8, 2), "..", 0};
    p->trainer = net_trainer(n, (stc_batch){p->tensors, 3},
                             (stc_trainer_options){.ranks = 2, .optimizer = optimizer});
    return p;
}

// Takes a step with these gradients, checks the weights after it, and returns the norm.
static double expect_step(pair *p, double a, double b, double matrix, double vector) {
    stc_tensor_set(&p->slopes[0], 0, a);
    stc_tensor_set(&p->slopes[1], 0, b);
    stc_result result;
    EXPECT_OK(stc_trainer_step(p->trainer, (stc_batch){p->tensors, 3}, &result));
    for (int i = 0; i < 2; i++) {
        stc_tensor weight = trainer_weights(p->trainer, i);
        cr_assert_float_eq(stc_tensor_get(&weight, 0), i ? vector : matrix, 1e-6);
    }
    return result.gradient_norm;
}

Test(optimizer, stage_norms_of_3_and_4_make_5_and_a_clip_of_1_scales_both_by_a_fifth) {
    for (stc_dtype dtype = STC_F32; dtype <= STC_F64; dtype++) {
        stc_optimizer sgd = stc_sgd(1);
        sgd.clip = 1;
        pair *p = pair_create(dtype, sgd);
        cr_assert_eq(expect_step(p, 3, 4, 0.4, 0.2), 5);
        expect_step(p, 0.3, 0.1, 0.1, 0.1); // under the limit, nothing is scaled
        stc_trainer_destroy(p->trainer);
    }
}

Test(optimizer, sgd_keeps_decay_in_its_momentum_and_follows_a_new_rate) {
    for (stc_dtype dtype = STC_F32; dtype <= STC_F64; dtype++) {
        stc_optimizer sgd = stc_sgd(0.1);
        sgd.momentum = 0.5;
        sgd.weight_decay = 1;
        pair *p = pair_create(dtype, sgd);
        expect_step(p, 2, 2, 1 - 0.1 * 3, 1 - 0.1 * 2);
        EXPECT_OK(stc_trainer_set_learning_rate(p->trainer, 0.2));
        expect_step(p, 1, 1, 0.7 - 0.2 * (1.5 + 1.7), 0.8 - 0.2 * (1 + 1));
        stc_trainer_destroy(p->trainer);
    }
}

Test(optimizer, adamw_corrects_its_bias_and_decays_apart_from_the_gradient) {
    for (stc_dtype dtype = STC_F32; dtype <= STC_F64; dtype++) {
        stc_optimizer adamw = stc_adamw(0.1);
        adamw.weight_decay = 0.5;
        pair *p = pair_create(dtype, adamw);
        expect_step(p, 2, 2, 0.95 - 0.1, 1 - 0.1);
        double mean = (0.9 * 0.2 + 0.1 * -1) / (1 - 0.81);
        double square = (0.999 * 0.004 + 0.001) / (1 - 0.999 * 0.999);
        double move = 0.1 * mean / sqrt(square);
        expect_step(p, -1, -1, 0.85 * 0.95 - move, 0.9 - move);
        stc_trainer_destroy(p->trainer);
    }
}

Test(rate, it_climbs_to_its_peak_and_then_decays) {
    stc_rate_schedule schedule = {STC_DECAY_LINEAR, .peak = 10, .minimum = 2, .warmup_steps = 2,
                                  .total_steps = 6};
    const double linear[] = {5, 10, 10, 8, 6, 4, 2, 2};
    for (int step = 1; step <= STC_COUNT(linear); step++)
        cr_assert_float_eq(stc_rate_at(&schedule, step), linear[step - 1], 1e-12);
    schedule.decay = STC_DECAY_COSINE;
    cr_assert_float_eq(stc_rate_at(&schedule, 4), 6 + 2 * sqrt(2), 1e-12);
    cr_assert_float_eq(stc_rate_at(&schedule, 5), 6, 1e-12);
    schedule.decay = STC_DECAY_CONSTANT;
    cr_assert(stc_rate_at(&schedule, 1) == 5 && stc_rate_at(&schedule, 6) == 10);
}
