// Trials of the losses and their gradients.
#include "device/cuda/kernels/families.h"

#include "ops/loss/pointwise_loss.h"
#include "ops/ops.h"

#include <math.h>

static void measure(suite *s, stc_tensor x, stc_tensor targets) {
    const stc_op *ops[] = {[STC_SQUARED] = &stc_op_squared_error,
                           [STC_ABSOLUTE] = &stc_op_absolute_error,
                           [STC_LOGISTIC] = &stc_op_binary_cross_entropy};
    stc_tensor dsum = CYCLE(s, STC_SCALAR(STC_F32), 0.7);
    for (stc_measure kind = STC_SQUARED; kind <= STC_LOGISTIC; kind++) {
        TRIAL(s, ops[kind], &kind, {x, targets}, F32_NOISE, .unit = 1);
        TRIAL(s, &stc_op_loss_gradient, &kind, {x, targets, dsum}, F32_NOISE, .unit = 1);
    }
}

void try_pointwise_losses(suite *s, stc_dtype dtype) {
    const int64_t counts[] = {0, 1, 21, 264, s->large ? 500000 : 8195};
    for (int i = 0; i < STC_COUNT(counts); i++) {
        stc_type type = STC_TYPE(dtype, counts[i]);
        measure(s, spread(s, type, 0, 3), spread(s, type, 0.5, 0.2));
    }
    stc_type type = STC_TYPE(dtype, 10);
    measure(s, CYCLE(s, type, 200, -200, 1, 0, 0.5), CYCLE(s, type, 0, 1));
}

static void classify_among(suite *s, stc_tensor logits, stc_tensor targets, int64_t classes) {
    trial forward = {&stc_op_cross_entropy, &classes, {logits, targets}, F32_NOISE, .unit = 1};
    run_trial(s, &forward);

    // Most probabilities are tiny, so each is held to its own size. Its exponent is some tens.
    stc_tensor log_sum_exp = reference_call(s, &forward).outputs[1];
    TRIAL(s, &stc_op_cross_entropy_gradient, &classes,
          {logits, targets, log_sum_exp, CYCLE(s, STC_SCALAR(STC_F32), 300)}, 8 * F32_NOISE,
          .unit = stc_type_columns(logits.type) > 100 ? 1e-6 : 30);
}

static void classify(suite *s, stc_tensor logits, stc_tensor targets) {
    classify_among(s, logits, targets, stc_type_columns(logits.type));
}

// The matrix's rows are the classes, and its columns those with their padding.
static void classify_padded(suite *s, stc_dtype dtype, matrix m) {
    stc_tensor logits = spread(s, STC_TYPE(dtype, 3, m.columns), 0, 2);
    for (int64_t i = 0; i < 3 * m.columns; i++)
        if (i % m.columns >= m.rows)
            stc_tensor_set(&logits, i, i % 2 ? NAN : 60000);
    stc_type targets = STC_TYPE(STC_I32, 3);
    classify_among(s, logits, CYCLE(s, targets, (double)m.rows - 1, STC_IGNORE, 0), m.rows);
    TRIAL(s, &stc_op_cross_entropy, &m.rows, {logits, CYCLE(s, targets, 0, (double)m.rows, 0)},
          .faults = true);
}

static void classify_random(suite *s, stc_dtype dtype, matrix m) {
    stc_tensor targets = integers(s, STC_TYPE(m.rows % 2 ? STC_I32 : STC_I64, m.rows), m.columns);
    for (int64_t row = 0; row < m.rows; row += 2)
        stc_tensor_set(&targets, row, row % 4 ? STC_IGNORE : row % 8 ? 0 : (double)m.columns - 1);
    classify(s, spread(s, MATRIX(dtype, m), 0, 2), targets);
}

void try_cross_entropy(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, classify_random, {0, 5}, {3, 1}, {10, 3}, {9, 257}, {4, 1024}, {2, 16411});
    EACH_SIZE(s, dtype, classify_padded, {1, 2}, {8, 16}, {257, 320}, {13, 35});
    if (s->large) {
        EACH_SIZE(s, dtype, classify_padded, {50257, 50304});
        EACH_SIZE(s, dtype, classify_random, {33, 50257}, {8, 151936}, {8200, 11});
    }

    stc_type type = STC_TYPE(dtype, 2, 40);
    stc_tensor targets = CYCLE(s, STC_TYPE(STC_I32, 2), 1, 36);
    classify(s, CYCLE(s, type, -INFINITY, 3, -1, -INFINITY, 2), targets);
    classify(s, CYCLE(s, type, 1000, -1000, 992, 0, -60000), targets);
    classify(s, spread(s, type, -500, 2), targets);
    classify(s, CYCLE(s, type, 1, 2, NAN), targets);
    classify(s, CYCLE(s, type, 1, 2, INFINITY), targets);
    for (int target = -2; target <= 40; target += 42)
        TRIAL(s, &stc_op_cross_entropy, &(int64_t){40},
              .inputs = {numbers(s, type), CYCLE(s, targets.type, 0, target)}, .faults = true);
}
