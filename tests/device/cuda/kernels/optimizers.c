// Trials of the gradient's norm, found-inf, the clip factor and the optimizers.
#include "device/cuda/kernels/families.h"

#include "ops/update/optimizer.h"

#include <math.h>

enum { ACTIVE = 1, IDLE };

static stc_tensor settings_table(suite *s, double clip) {
    stc_update_settings table[] = {
        {.clip = clip, .loss_scale = 8},
        [ACTIVE] = {.learning_rate = 0.3,
                    .weight_decay = 0.2,
                    .momentum = 0.8,
                    .betas = {0.9, 0.999},
                    .epsilon = 0.01,
                    .corrections = {0.271, 0.003}},
        [IDLE] = {.idle = 1, .learning_rate = 1},
    };
    stc_type type = STC_TYPE(STC_F64, STC_COUNT(table), sizeof *table / sizeof(double));
    return copy_of(s, (stc_tensor){type, table});
}

static stc_tensor exact_sums(suite *s, int64_t ranks, double term) {
    stc_tensor sums = zeros(s, STC_TYPE(STC_I64, ranks, sizeof(stc_exact_sum) / sizeof(int64_t)));
    for (int64_t rank = 0; rank < ranks; rank++)
        stc_exact_sum_add((stc_exact_sum *)sums.data + rank, term * (double)(1 + rank));
    return sums;
}

// The squares of small whole numbers add up exactly in f32, so the limbs must be the reference's.
static void add_squares(suite *s, stc_segment segment, double scale) {
    stc_tensor gradient = integers(s, STC_TYPE(STC_F32, segment.first + segment.count + 5), 100);
    for (int64_t i = 0; i < gradient.type.shape[0]; i++)
        stc_tensor_set(&gradient, i, scale * (stc_tensor_get(&gradient, i) - 50.5));
    TRIAL(s, &stc_op_add_squares, &segment,
          {settings_table(s, 0), exact_sums(s, 1, 0.1), gradient});
}

static void add_each_square(suite *s, stc_segment segment, stc_tensor gradient) {
    segment.count = gradient.type.shape[0] - segment.first;
    TRIAL(s, &stc_op_add_each_square, &segment,
          {settings_table(s, 0), exact_sums(s, 1, 0.1), gradient});
}

static void try_each_square(suite *s) {
    const int64_t counts[] = {1, 2, 66, s->large ? 20000000 : 17000};
    for (int i = 0; i < STC_COUNT(counts); i++) {
        stc_type type = STC_TYPE(STC_F32, counts[i]);
        add_each_square(s, (stc_segment){ACTIVE, .first = 1}, spread(s, type, 0, 1e-3));
        add_each_square(s, (stc_segment){ACTIVE, .first = 0}, random_bits(s, type));
    }
    stc_type type = STC_TYPE(STC_F32, 300);
    add_each_square(s, (stc_segment){IDLE, .first = 0}, numbers(s, type));
    add_each_square(s, (stc_segment){ACTIVE, .first = 0}, spread(s, type, 0, 1e-39));
    add_each_square(s, (stc_segment){ACTIVE, .first = 0},
                    CYCLE(s, type, 0, 3e38, -INFINITY, 1e-45, -0.0, NAN, 1));
}

static void try_norm(suite *s) {
    try_each_square(s);
    const int64_t counts[] = {0, 1, 1023, 1024, 1025, s->large ? 9000000 : 60000};
    for (int i = 0; i < STC_COUNT(counts); i++)
        add_squares(s, (stc_segment){ACTIVE, i % 2 ? 0 : STC_NORM_BLOCK, counts[i]}, 1);
    const double scales[] = {0x1p-55, 0x1p-13, 0x1p50, INFINITY, NAN};
    for (int i = 0; i < STC_COUNT(scales); i++)
        add_squares(s, (stc_segment){ACTIVE, 0, 2100}, scales[i]);
    add_squares(s, (stc_segment){IDLE, 0, 100}, 1);

    const double terms[] = {0, 1e-30, 3.7, 1e30, INFINITY};
    for (int i = 0; i < STC_COUNT(terms); i++)
        for (int clip = 0; clip < 2; clip++)
            TRIAL(s, &stc_op_grad_norm,
                  .inputs = {settings_table(s, clip), exact_sums(s, 1 + 2 * i, terms[i])});
}

static void found_inf(suite *s, stc_dtype dtype) {
    const double values[] = {0, -3.5, NAN, 6e4, INFINITY, 1e-40, -INFINITY, 3e38, -1e300};
    stc_tensor losses = zeros(s, STC_TYPE(STC_I64, 300));
    for (int i = 0; i < losses.type.shape[0]; i++)
        stc_tensor_set(&(stc_tensor){STC_SCALAR(dtype), (uint64_t *)losses.data + i}, 0,
                       values[i % STC_COUNT(values)]);
    uint64_t masks[] = {0, stc_inf_mask_of(dtype)};
    for (int i = 0; i < STC_COUNT(masks); i++)
        TRIAL(s, &stc_op_found_inf,
              .inputs = {copy_of(s, (stc_tensor){STC_SCALAR(STC_I64), &masks[i]}), losses,
                         exact_sums(s, 1, i ? NAN : 0.1)});
}

static void update(suite *s, stc_dtype dtype, stc_segment segment, double norm) {
    int64_t count = segment.first + segment.count + 5;
    stc_type wide = STC_TYPE(STC_F32, count);
    trial t = {
        .op = &stc_op_sgd,
        .attributes = &segment,
        .inputs = {settings_table(s, 1), CYCLE(s, STC_TYPE(STC_F64, 2), norm, 0.4),
                   numbers(s, STC_TYPE(dtype, count)), numbers(s, wide)},
        .noise = F32_NOISE,
        .unit = 0.5,
    };
    run_trial(s, &t);
    t.inputs[STC_UPDATE_STATE] = numbers(s, wide);
    run_trial(s, &t);
    t.op = &stc_op_adamw;
    t.inputs[STC_UPDATE_STATE + 1] = CYCLE(s, wide, 0.01, 0.5, 0.002, 3, 0.04);
    run_trial(s, &t);

    // A weight that has never had a gradient only decays.
    for (int i = STC_UPDATE_GRADIENT; i < STC_UPDATE_STATE + 2; i++)
        t.inputs[i] = zeros(s, wide);
    run_trial(s, &t);

    TRIAL(s, &stc_op_store_update, (&(stc_store_attributes){segment, 3}),
          {t.inputs[STC_UPDATE_SETTINGS], t.inputs[STC_UPDATE_GRAD_NORM],
           numbers(s, STC_TYPE(dtype, count)), numbers(s, STC_TYPE(dtype, count))});
}

// The dtype is that of the weights and the losses.
void try_optimizers(suite *s, stc_dtype dtype) {
    if (dtype == STC_F32)
        try_norm(s);
    found_inf(s, dtype);
    const int64_t counts[] = {0, 1, 7, 256, s->large ? 500000 : 7301};
    for (int i = 0; i < STC_COUNT(counts); i++)
        update(s, dtype, (stc_segment){ACTIVE, i % 2 ? 0 : 16, counts[i]}, 2.5);
    update(s, dtype, (stc_segment){IDLE, 8, 21}, 2.5);
    update(s, dtype, (stc_segment){ACTIVE, 8, 21}, NAN);
    update(s, dtype, (stc_segment){ACTIVE, 8, 21}, INFINITY);
}
