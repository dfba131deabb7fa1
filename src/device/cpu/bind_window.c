// Kernels that slide a window. They are bound by memory, and their inner loops run over channels,
// so they are plain C for the compiler to vectorize. One thread makes all of an output's pixel.
#include "device/cpu/binding.h"

#include "device/cpu/kernels/isa.h"
#include "ops/image/window.h"

#include <math.h>
#include <string.h>

static void unfold_places(const void *args, stc_range places, float *workspace) {
    (void)workspace;
    const stc_call *call = args;
    const stc_window_geometry *geometry = call->attributes;
    int64_t bytes = geometry->channels * stc_dtype_bytes(call->inputs[0].type.dtype);
    int64_t patch_bytes = stc_window_taps(geometry) * bytes;
    for (int64_t place = places.begin; place < places.end; place++) {
        char *patch = (char *)call->outputs[0].data + place * patch_bytes;
        stc_walk w = stc_pixels_under(geometry, place);
        if (stc_walk_meets_padding(geometry, &w))
            memset(patch, 0, (size_t)patch_bytes);
        while (stc_walk_on(&w))
            memcpy(patch + w.tap * bytes, (const char *)call->inputs[0].data + w.at * bytes,
                   (size_t)bytes);
    }
}

// Sums what a walk meets in x, which has `taps` rows for each position, or one.
static void add_up(stc_walk w, const float *restrict x, int taps, int64_t channels, float divisor,
                   float *restrict y) {
    memset(y, 0, (size_t)channels * sizeof *y);
    while (stc_walk_on(&w)) {
        const float *row = x + (taps > 1 ? w.at * taps + w.tap : w.at) * channels;
        for (int64_t c = 0; c < channels; c++)
            y[c] += row[c];
    }
    for (int64_t c = 0; divisor > 1 && c < channels; c++)
        y[c] /= divisor;
}

static void take_largest(stc_walk w, const float *restrict x, int64_t channels, float *restrict y,
                         int32_t *restrict choices) {
    for (int64_t c = 0; c < channels; c++) {
        y[c] = -INFINITY;
        choices[c] = -1;
    }
    while (stc_walk_on(&w)) {
        const float *row = x + w.at * channels;
        for (int64_t c = 0; c < channels; c++) {
            bool taken = (choices[c] < 0) | (row[c] > y[c]) | (isnan(row[c]) != 0);
            y[c] = taken ? row[c] : y[c];
            choices[c] = taken ? w.tap : choices[c];
        }
    }
}

static void add_chosen(stc_walk w, const float *restrict dy, const int32_t *restrict choices,
                       int64_t channels, float *restrict dx) {
    memset(dx, 0, (size_t)channels * sizeof *dx);
    while (stc_walk_on(&w)) {
        for (int64_t c = 0; c < channels; c++) {
            float gradient = dy[w.at * channels + c];
            dx[c] += choices[w.at * channels + c] == w.tap ? gradient : 0;
        }
    }
}

static void fold_pixels(const void *args, stc_range pixels, float *workspace) {
    (void)workspace;
    const stc_call *call = args;
    const stc_window_geometry *geometry = call->attributes;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++)
        add_up(stc_places_over(geometry, pixel), call->inputs[0].data, stc_window_taps(geometry),
               geometry->channels, 1, (float *)call->outputs[0].data + pixel * geometry->channels);
}

static void pool_places(const void *args, stc_range places, float *workspace) {
    (void)workspace;
    const stc_call *call = args;
    const stc_window_geometry *geometry = call->attributes;
    int64_t channels = geometry->channels;
    for (int64_t place = places.begin; place < places.end; place++) {
        stc_walk w = stc_pixels_under(geometry, place);
        float *y = (float *)call->outputs[0].data + place * channels;
        if (geometry->largest)
            take_largest(w, call->inputs[0].data, channels, y,
                         (int32_t *)call->outputs[1].data + place * channels);
        else
            add_up(w, call->inputs[0].data, 1, channels, (float)stc_window_taps(geometry), y);
    }
}

static void unpool_pixels(const void *args, stc_range pixels, float *workspace) {
    (void)workspace;
    const stc_call *call = args;
    const stc_window_geometry *geometry = call->attributes;
    int64_t channels = geometry->channels;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
        stc_walk w = stc_places_over(geometry, pixel);
        float *dx = (float *)call->outputs[0].data + pixel * channels;
        if (geometry->largest)
            add_chosen(w, call->inputs[0].data, call->inputs[1].data, channels, dx);
        else
            add_up(w, call->inputs[0].data, 1, channels, (float)stc_window_taps(geometry), dx);
    }
}

static stc_status run(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_window_geometry *geometry = launch->call.attributes;
    stc_cpu_kernel *kernel = launch->op == &stc_op_unfold ? unfold_places
                             : launch->op == &stc_op_fold ? fold_pixels
                             : launch->op == &stc_op_pool ? pool_places
                                                          : unpool_pixels;
    int64_t rows = stc_type_rows(launch->call.outputs[0].type);
    if (rows && geometry->channels)
        stc_cpu_share(
            cpu, kernel, &launch->call, rows,
            stc_window_places(geometry) * stc_window_taps(geometry) / rows * geometry->channels + 1,
            1);
    return STC_OK;
}

const stc_binding stc_window_bindings[] = {
    {.op = &stc_op_unfold, .run = run, .converts = true},
    {.op = &stc_op_fold, .run = run},
    {.op = &stc_op_pool, .run = run},
    {.op = &stc_op_pool_gradient, .run = run},
    {0},
};
