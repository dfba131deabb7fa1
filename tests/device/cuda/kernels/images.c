// Trials of the ops that slide a window, and of batch norm's.
#include "device/cuda/kernels/families.h"

#include <stagecoach/ops.h>

#include "ops/image/channel_norm.h"
#include "ops/image/window.h"

#include <math.h>
#include <stdlib.h>

static void slide(suite *s, stc_tensor x, stc_window window) {
    stc_window_geometry geometry;
    stc_status status = stc_window_geometry_of(x.type, window, &geometry);
    if (status) {
        fprintf(stderr, "a trial's window is wrong: %s\n", stc_status_message(status));
        exit(EXIT_FAILURE);
    }
    double unit = stc_window_taps(&geometry);
    trial unfold = {&stc_op_unfold, &geometry, .inputs = {x}};
    run_trial(s, &unfold);
    TRIAL(s, &stc_op_fold, &geometry, {numbers(s, reference_call(s, &unfold).outputs[0].type)},
          F32_NOISE, sqrt(unit));
    for (int largest = 0; largest < 2; largest++) {
        geometry.largest = largest;
        trial pool = {&stc_op_pool, &geometry, {x}, largest ? 0 : F32_NOISE, .unit = 1};
        run_trial(s, &pool);
        stc_call call = reference_call(s, &pool);
        stc_tensor choices = largest ? call.outputs[1] : (stc_tensor){0};
        TRIAL(s, &stc_op_pool_gradient, &geometry, {numbers(s, call.outputs[0].type), choices},
              F32_NOISE, sqrt(unit));
    }
}

void try_windows(suite *s, stc_dtype dtype) {
    const stc_window plain = {.size = {3, 3}, .padding = {1, 1}};
    const stc_window skewed = {{2, 3}, {3, 2}, {3, 1}, .dilation = {2, 2}};
    slide(s, numbers(s, STC_TYPE(dtype, 0, 2, 2, 3)), plain);
    slide(s, numbers(s, STC_TYPE(dtype, 1, 1, 1, 1)), plain);
    slide(s, numbers(s, STC_TYPE(dtype, 2, 5, 7, 16)), plain);
    slide(s, numbers(s, STC_TYPE(dtype, 2, 6, 9, 11)), skewed);
    slide(s, CYCLE(s, STC_TYPE(dtype, 1, 5, 6, 3), 1, 1, -INFINITY, 2, 2, 2, 0, NAN, 1, 1, 0),
          (stc_window){.size = {2, 2}});
    if (s->large)
        slide(s, numbers(s, STC_TYPE(dtype, 4, 56, 56, 64)), plain);
}

static void normalize(suite *s, stc_dtype dtype, matrix m) {
    const stc_channel_norm_attributes attributes = {.epsilon = 0.01};
    const stc_tensor absent = {0};
    stc_tensor x = spread(s, MATRIX(dtype, m), 0.5, 2), dy = numbers(s, x.type);
    stc_tensor gain = numbers(s, STC_TYPE(dtype, m.columns)), bias = numbers(s, gain.type);
    trial moments = {&stc_op_channel_moments, NULL, {x}, F32_NOISE, .unit = 2};
    run_trial(s, &moments);
    stc_call call = reference_call(s, &moments);
    stc_tensor mean = call.outputs[0], variance = call.outputs[1];
    TRIAL(s, &stc_op_channel_gain_gradient, &attributes, {x, mean, variance, absent, absent, dy},
          F32_NOISE, 1 + sqrt((double)m.rows));
    for (int whole = 0; whole < 2; whole++) {
        stc_tensor dgain = whole ? numbers(s, mean.type) : absent;
        stc_tensor dbias = whole ? numbers(s, mean.type) : absent;
        TRIAL(s, &stc_op_channel_norm, &attributes,
              {x, mean, variance, gain, whole ? bias : absent}, F32_NOISE, .unit = 2);
        TRIAL(s, &stc_op_channel_input_gradient, &attributes,
              {x, mean, variance, gain, absent, dy, dgain, dbias}, F32_NOISE, .unit = 2);
    }
}

void try_channel_norms(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, normalize, {3, 0}, {1, 1}, {9, 13}, {259, 8}, {33, 70});
    if (s->large)
        EACH_SIZE(s, dtype, normalize, {12544, 64}, {392, 2048});

    // The mean of the squares less the square of the mean would lose the variance here.
    TRIAL(s, &stc_op_channel_moments, NULL, {spread(s, STC_TYPE(dtype, 100, 2), 1000, 4)},
          F32_NOISE, .unit = 1);
}
