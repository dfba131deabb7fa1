// Trials of the ops along one axis.
#include "device/cuda/kernels/families.h"

#include "ops/loss/cross_entropy_each.h"
#include "ops/ops.h"
#include "ops/reduction/reduction.h"

#include <math.h>

// Each is tried along axis 1. The lengths lie around a run, the first that has two members, a warp
// of them, and a whole block.
static void each_shape(suite *s, stc_dtype dtype, void (*trials)(suite *s, stc_tensor x)) {
    static const stc_lines shapes[] = {{0, 5, 1},    {2, 3, 0},   {3, 1, 1},  {530, 4, 1},
                                       {7, 17, 1},   {2, 16, 5},  {3, 37, 7}, {2, 513, 1},
                                       {1, 600, 11}, {2, 8201, 1}};
    static const stc_lines large[] = {{5, 151936, 1}, {2, 2048, 200}, {9000, 64, 1}};
    for (int i = 0; i < STC_COUNT(shapes) + (s->large ? STC_COUNT(large) : 0); i++) {
        stc_lines l = i < STC_COUNT(shapes) ? shapes[i] : large[i - STC_COUNT(shapes)];
        trials(s, spread(s, STC_TYPE(dtype, l.outer, l.length, l.inner), 0, 2));
    }
    for (int64_t inner = 1; inner <= 3; inner += 2) {
        stc_type type = STC_TYPE(dtype, 2, 40, inner);
        trials(s, CYCLE(s, type, -INFINITY, 3, -1, -INFINITY, 2));
        trials(s, CYCLE(s, type, -INFINITY));
        trials(s, CYCLE(s, type, -0.0, 0, -1, -2));
        trials(s, CYCLE(s, type, 1, INFINITY, 2, NAN, -NAN));
        trials(s, CYCLE(s, type, 1, 2, 3, INFINITY));
    }
}

// ---- Softmax ----

static void normalize(suite *s, stc_tensor x) {
    const stc_axis_attributes along = {.axis = 1};
    stc_tensor dy = numbers(s, x.type);

    // Most probabilities are tiny, so each is held to its own size. Its exponent is some tens.
    trial plain = {&stc_op_softmax, &along, {x}, 4 * F32_NOISE, .unit = 1e-30};
    run_trial(s, &plain);
    TRIAL(s, &stc_op_softmax_gradient, &along, {dy, reference_call(s, &plain).outputs[0]},
          F32_NOISE, .unit = 1);
    trial logarithm = {&stc_op_log_softmax, &along, {x}, F32_NOISE, .unit = 1};
    run_trial(s, &logarithm);
    TRIAL(s, &stc_op_log_softmax_gradient, &along, {dy, reference_call(s, &logarithm).outputs[0]},
          4 * F32_NOISE, .unit = 1);
}

void try_softmaxes(suite *s, stc_dtype dtype) {
    each_shape(s, dtype, normalize);
    normalize(s, numbers(s, STC_TYPE(dtype, 2, 0, 3)));
    normalize(s, spread(s, STC_TYPE(dtype, 3, 50, 1), -500, 2));
}

// ---- Sums ----

static void add_up(suite *s, stc_tensor x) {
    const stc_axis_attributes along = {1, STC_DROPS_AXIS};
    const stc_reduced_attributes reduced = {1, x.type};
    double terms = sqrt((double)x.type.shape[1] + 1);
    stc_tensor dy = numbers(s, STC_TYPE(x.type.dtype, x.type.shape[0], x.type.shape[2]));
    TRIAL(s, &stc_op_sum_over, &along, {x}, F32_NOISE, .unit = terms);
    TRIAL(s, &stc_op_mean_over, &along, {x}, F32_NOISE, .unit = 1 / terms);
    TRIAL(s, &stc_op_sum_over_gradient, &reduced, .inputs = {dy});
    TRIAL(s, &stc_op_mean_over_gradient, &reduced, .inputs = {dy}, .noise = F32_NOISE);
}

void try_sums_over(suite *s, stc_dtype dtype) {
    each_shape(s, dtype, add_up);
    add_up(s, numbers(s, STC_TYPE(dtype, 2, 0, 3)));
}

// ---- The largest entries ----

static void choose(suite *s, stc_tensor x) {
    int64_t length = x.type.shape[1];
    TRIAL(s, &stc_op_max_over, &(stc_axis_attributes){1, 1}, .inputs = {x});
    TRIAL(s, &stc_op_argmax, &(stc_axis_attributes){1, STC_DROPS_AXIS}, .inputs = {x});
    const stc_axis_attributes along = {1, length <= 40                 ? length
                                          : s->large && length > 10000 ? 50
                                                                       : 5};
    trial forward = {&stc_op_top_k, &along, .inputs = {x}};
    run_trial(s, &forward);
    stc_tensor indices = reference_call(s, &forward).outputs[1];
    stc_type chosen = indices.type;
    chosen.dtype = x.type.dtype;
    TRIAL(s, &stc_op_top_k_gradient, &(stc_reduced_attributes){1, x.type},
          .inputs = {numbers(s, chosen), indices});
}

void try_top_k(suite *s, stc_dtype dtype) {
    each_shape(s, dtype, choose);
    TRIAL(s, &stc_op_top_k, &(stc_axis_attributes){1, 0},
          .inputs = {numbers(s, STC_TYPE(dtype, 2, 3))});
}

// ---- Cross-entropy ----

static void classify(suite *s, stc_tensor logits, stc_tensor targets) {
    stc_tensor dlosses = spread(s, STC_TYPE(STC_F32, logits.type.shape[0]), 0, 100);
    for (int smoothed = 0; smoothed <= 1; smoothed++) {
        double smoothing = 0.1 * smoothed;
        trial forward = {
            &stc_op_cross_entropy_each, &smoothing, {logits, targets}, F32_NOISE, .unit = 1};
        run_trial(s, &forward);
        TRIAL(s, &stc_op_cross_entropy_each_gradient, &smoothing,
              {logits, targets, reference_call(s, &forward).outputs[1], dlosses}, 4 * F32_NOISE,
              .unit = 200 / sqrt((double)logits.type.shape[1]));
    }
}

// They add up to about 1/2, so that a kernel may not take their sum for granted.
static stc_tensor probabilities(suite *s, stc_type type) {
    double mean = 0.5 / (double)type.shape[1];
    return spread(s, type, mean, mean / 5);
}

static void classify_random(suite *s, stc_dtype dtype, matrix m) {
    stc_tensor logits = spread(s, MATRIX(dtype, m), 0, 2);
    stc_tensor targets = integers(s, STC_TYPE(m.rows % 2 ? STC_I32 : STC_I64, m.rows), m.columns);
    for (int64_t row = 0; row < m.rows; row += 2)
        stc_tensor_set(&targets, row, row % 4 ? STC_IGNORE : row % 8 ? 0 : (double)m.columns - 1);
    classify(s, logits, targets);
    classify(s, logits, probabilities(s, MATRIX(m.rows % 2 ? STC_F32 : dtype, m)));
}

void try_cross_entropy_each(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, classify_random, {0, 5}, {3, 1}, {40, 3}, {9, 17}, {6, 257}, {1, 8201});
    if (s->large)
        EACH_SIZE(s, dtype, classify_random, {33, 50257}, {8, 151936}, {8200, 11});

    stc_type type = STC_TYPE(dtype, 2, 40);
    stc_tensor targets = CYCLE(s, STC_TYPE(STC_I32, 2), 1, 36);
    classify(s, CYCLE(s, type, -INFINITY, 3, -1, -INFINITY, 2), targets);
    classify(s, CYCLE(s, type, -INFINITY, 3, -1), CYCLE(s, type, 0, 0.0625, 0));
    classify(s, spread(s, type, -500, 2), targets);
    classify(s, CYCLE(s, type, 1, 2, NAN), CYCLE(s, targets.type, 1, STC_IGNORE));
    for (int target = -2; target <= 40; target += 42)
        TRIAL(s, &stc_op_cross_entropy_each, &(double){0},
              .inputs = {numbers(s, type), CYCLE(s, targets.type, 0, target)}, .faults = true);
}
