// Kernels of batch norm, in plain C for the compiler to vectorize. They go down a strip of channels
// at a time. A sum has a term for every pixel, which is too long a chain for f32.
#include "device/cpu/binding.h"

#include "base/integer.h"
#include "device/cpu/kernels/isa.h"
#include "ops/image/channel_norm.h"

#include <math.h>

enum { STRIP = 64, LINE = 16 }; // channels; two threads should not write one cache line

// Some channels of a launch. A vector that is absent is zeros here.
typedef struct strip {
    int64_t rows, stride, first;
    int width;
    const float *x, *dy;
    float *outputs[2];
    float mean[STRIP], scale[STRIP]; // 1 / deviation
    float gain[STRIP], bias[STRIP], dgain[STRIP], dbias[STRIP];
} strip;

static inline int64_t at(const strip *s, int64_t row, int c) {
    return row * s->stride + s->first + c;
}

static void take_moments(const strip *s) {
    double mean[STRIP] = {0};
    double squares[STRIP] = {0};
    for (int64_t row = 0; row < s->rows; row++)
        for (int c = 0; c < s->width; c++)
            mean[c] += s->x[at(s, row, c)];
    for (int c = 0; c < s->width; c++)
        mean[c] /= (double)s->rows;
    for (int64_t row = 0; row < s->rows; row++) {
        for (int c = 0; c < s->width; c++) {
            double centered = s->x[at(s, row, c)] - mean[c];
            squares[c] += centered * centered;
        }
    }
    for (int c = 0; c < s->width; c++) {
        s->outputs[0][s->first + c] = (float)mean[c];
        s->outputs[1][s->first + c] = (float)(squares[c] / (double)s->rows);
    }
}

static inline float normalized(const strip *s, int64_t row, int c) {
    return (s->x[at(s, row, c)] - s->mean[c]) * s->scale[c];
}

static void normalize(const strip *restrict s) {
    for (int64_t row = 0; row < s->rows; row++)
        for (int c = 0; c < s->width; c++)
            s->outputs[0][at(s, row, c)] = normalized(s, row, c) * s->gain[c] + s->bias[c];
}

static void gain_gradient(const strip *s) {
    double sums[STRIP] = {0};
    for (int64_t row = 0; row < s->rows; row++)
        for (int c = 0; c < s->width; c++)
            sums[c] += s->dy[at(s, row, c)] * normalized(s, row, c);
    for (int c = 0; c < s->width; c++)
        s->outputs[0][s->first + c] = (float)sums[c];
}

static void input_gradient(const strip *restrict s) {
    float share = 1 / (float)stc_max(s->rows, 1);
    for (int64_t row = 0; row < s->rows; row++) {
        for (int c = 0; c < s->width; c++) {
            float shared = (s->dbias[c] + normalized(s, row, c) * s->dgain[c]) * share;
            s->outputs[0][at(s, row, c)] =
                (s->dy[at(s, row, c)] - shared) * s->gain[c] * s->scale[c];
        }
    }
}

static float channel_of(const stc_launch *launch, int operand, int64_t channel) {
    const float *vector = stc_f32_input(launch, operand);
    return vector ? vector[channel] : 0;
}

static void read_strip(const stc_launch *launch, int64_t first, int width, strip *s) {
    const stc_call *call = &launch->call;
    const stc_channel_norm_attributes *attributes = call->attributes;
    *s = (strip){.rows = stc_type_rows(call->inputs[0].type),
                 .stride = stc_type_columns(call->inputs[0].type),
                 .width = width,
                 .first = first,
                 .x = call->inputs[STC_CHANNEL_X].data,
                 .dy = call->inputs[STC_CHANNEL_DY].data,
                 .outputs = {call->outputs[0].data, call->outputs[1].data}};
    for (int c = 0; launch->op != &stc_op_channel_moments && c < width; c++) {
        double variance = channel_of(launch, STC_CHANNEL_VARIANCE, first + c);
        s->scale[c] = (float)(1 / sqrt(variance + attributes->epsilon));
        s->mean[c] = channel_of(launch, STC_CHANNEL_MEAN, first + c);
        s->gain[c] = channel_of(launch, STC_CHANNEL_GAIN, first + c);
        s->bias[c] = channel_of(launch, STC_CHANNEL_BIAS, first + c);
        s->dgain[c] = channel_of(launch, STC_CHANNEL_DGAIN, first + c);
        s->dbias[c] = channel_of(launch, STC_CHANNEL_DBIAS, first + c);
    }
}

static void run_channels(const void *args, stc_range channels, float *workspace) {
    (void)workspace;
    const stc_launch *launch = args;
    for (int64_t first = channels.begin; first < channels.end; first += STRIP) {
        strip s;
        read_strip(launch, first, (int)stc_min(STRIP, channels.end - first), &s);
        (launch->op == &stc_op_channel_moments         ? take_moments
         : launch->op == &stc_op_channel_norm          ? normalize
         : launch->op == &stc_op_channel_gain_gradient ? gain_gradient
                                                       : input_gradient)(&s);
    }
}

static stc_status run(const stc_cpu *cpu, const stc_launch *launch) {
    stc_type x = launch->call.inputs[0].type;
    stc_cpu_share(cpu, run_channels, launch, stc_type_columns(x), stc_type_rows(x), LINE);
    return STC_OK;
}

const stc_binding stc_channel_norm_bindings[] = {
    {.op = &stc_op_channel_moments, .run = run},
    {.op = &stc_op_channel_norm, .run = run},
    {.op = &stc_op_channel_gain_gradient, .run = run},
    {.op = &stc_op_channel_input_gradient, .run = run},
    {0},
};
