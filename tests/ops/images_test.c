// Convolution and pooling against loops that are written from their definitions, and share none of
// the kernels' geometry.
#include "support/rig.h"

#include <math.h>

enum { IMAGES = 2, IN = 3, OUT = 2 };

static double *element(const stc_tensor *t, int64_t a, int64_t b, int64_t c, int64_t d) {
    const int64_t *shape = t->type.shape;
    bool inside = b >= 0 && b < shape[1] && c >= 0 && c < shape[2];
    return inside ? (double *)t->data + ((a * shape[1] + b) * shape[2] + c) * shape[3] + d : NULL;
}

typedef struct position {
    int64_t image, y, x, channel;
} position;

static position position_of(const stc_tensor *t, int64_t i) {
    const int64_t *shape = t->type.shape;
    int64_t line = i / shape[3] / shape[2];
    return (position){line / shape[1], line % shape[1], i / shape[3] % shape[2], i % shape[3]};
}

// The pixel under a tap of the window at `place`, or NULL in the padding.
static double *under(const stc_tensor *images, stc_window w, position place, int tap,
                     int64_t channel) {
    int64_t i = tap / w.size[1], j = tap % w.size[1];
    return element(images, place.image, place.y * w.stride[0] - w.padding[0] + i * w.dilation[0],
                   place.x * w.stride[1] - w.padding[1] + j * w.dilation[1], channel);
}

static int64_t span(stc_window w, int axis) {
    return (int64_t)w.dilation[axis] * (w.size[axis] - 1) + 1;
}

static stc_tensor by_place(const stc_tensor *x, stc_window w, int64_t channels) {
    stc_type type = STC_TYPE(STC_F64, IMAGES, 0, 0, channels);
    for (int i = 0; i < 2; i++)
        type.shape[1 + i] =
            (x->type.shape[1 + i] + 2 * (int64_t)w.padding[i] - span(w, i)) / w.stride[i] + 1;
    return lasting_tensor(type);
}

// Each term joins a pixel and a place. A transposed convolution sends it the other way.
static void convolve(const stc_tensor *pixels, const stc_tensor *places, const stc_tensor *weight,
                     const stc_tensor *bias, stc_window w, bool transposed) {
    const stc_tensor *y = transposed ? pixels : places;
    for (int64_t i = 0; i < stc_type_elements(y->type); i++)
        stc_tensor_set(y, i, stc_tensor_get(bias, i % y->type.shape[3]));
    for (int64_t i = 0; i < stc_type_elements(places->type); i++) {
        position p = position_of(places, i);
        double *place = (double *)places->data + i;
        for (int tap = 0; tap < w.size[0] * w.size[1]; tap++) {
            for (int64_t c = 0; c < pixels->type.shape[3] && under(pixels, w, p, tap, c); c++) {
                double factor = *element(weight, p.channel, tap / w.size[1], tap % w.size[1], c);
                double *pixel = under(pixels, w, p, tap, c);
                *(transposed ? pixel : place) += factor * *(transposed ? place : pixel);
            }
        }
    }
}

static stc_tensor pooled(const stc_tensor *x, stc_window w, bool largest) {
    stc_tensor y = by_place(x, w, IN);
    for (int64_t i = 0; i < stc_type_elements(y.type); i++) {
        position p = position_of(&y, i);
        double result = largest ? -1e300 : 0;
        for (int tap = 0; tap < w.size[0] * w.size[1]; tap++) {
            const double *pixel = under(x, w, p, tap, p.channel);
            if (pixel)
                result = largest ? fmax(result, *pixel) : result + *pixel / w.size[0] / w.size[1];
        }
        stc_tensor_set(&y, i, result);
    }
    return y;
}

static void expect_output(const rig *r, stc_value y, stc_tensor expected, const char *what) {
    stc_runner *runner = rig_runner(r, y, (stc_runner_options){.eager = true});
    stc_tensor actual;
    EXPECT_OK(stc_runner_forward(runner));
    EXPECT_OK(stc_runner_read(runner, y, &actual));
    cr_assert(stc_type_equal(actual.type, expected.type), "%s is %s, not %s", what,
              stc_type_describe(actual.type).text, stc_type_describe(expected.type).text);
    expect_close(&actual, &expected, 1e-13, what);
    stc_runner_destroy(runner);
}

// Each axis goes through all sizes, strides, paddings and dilations up to 4, 4, 3 and 3.
enum { WINDOWS = 4 * 4 * 4 * 3 };

static stc_window window_number(int number) {
    stc_window w = {0};
    for (int i = 0; i < 2; i++) {
        int n = i ? number * 37 % WINDOWS : number;
        w.size[i] = 1 + n % 4;
        w.stride[i] = 1 + n / 4 % 4;
        w.padding[i] = n / 16 % 4;
        w.dilation[i] = 1 + n / 64;
    }
    return w;
}

Test(images, convolutions_follow_their_definition_under_every_small_window) {
    for (int variant = 0; variant < 2 * WINDOWS; variant++) {
        bool transposed = variant % 2;
        stc_window w = window_number(variant / 2);
        rig *r = rig_create(STC_F64, IMAGES);
        stc_value x = VARIABLE(r, IMAGES, 10, 11, IN);
        stc_value weight =
            PARAMETER(r, transposed ? IN : OUT, w.size[0], w.size[1], transposed ? OUT : IN);
        stc_value bias = PARAMETER(r, OUT);
        stc_type larger = STC_TYPE(STC_F64, IMAGES, 0, 0, OUT);
        for (int i = 0; transposed && i < 2; i++) {
            w.output_padding[i] = variant / 6 % w.stride[i];
            larger.shape[1 + i] = (r->data[0].type.shape[1 + i] - 1) * w.stride[i] + span(w, i) +
                                  w.output_padding[i] - 2 * (int64_t)w.padding[i];
        }
        stc_tensor expected = transposed ? lasting_tensor(larger) : by_place(&r->data[0], w, OUT);
        convolve(transposed ? &expected : &r->data[0], transposed ? &r->data[0] : &expected,
                 &r->data[1], &r->data[2], w, transposed);
        stc_value y = (transposed ? stc_transposed_convolution : stc_convolution)(r->graph, x,
                                                                                  weight, bias, w);
        expect_output(r, y, expected, transposed ? "a transposed convolution" : "a convolution");
        rig_destroy(r);
    }
}

Test(images, pools_follow_their_definition_under_every_small_window) {
    for (int variant = 0; variant < 2 * WINDOWS; variant++) {
        bool largest = variant % 2;
        stc_window w = window_number(variant / 2);
        for (int i = 0; i < 2; i++)
            w.padding[i] %= w.size[i] / 2 + 1;
        rig *r = rig_create(STC_F64, IMAGES);
        stc_value y = (largest ? stc_max_pool
                               : stc_average_pool)(r->graph, VARIABLE(r, IMAGES, 10, 11, IN), w);
        expect_output(r, y, pooled(&r->data[0], w, largest), largest ? "a maximum" : "a mean");
        rig_destroy(r);
    }
}

Test(images, the_first_of_equal_maxima_takes_the_gradient_and_a_nan_is_never_passed_over) {
    for (int eager = 0; eager < 2; eager++) {
        float pixels[] = {3, 3, -INFINITY, -INFINITY, NAN, 1, 1, NAN};
        rig *r = rig_create(STC_F32, 1);
        stc_value x =
            rig_input(r, STC_INPUT_VARIABLE, (stc_tensor){STC_TYPE(STC_F32, 1, 1, 8, 1), pixels});
        stc_value y = stc_max_pool(r->graph, x, (stc_window){.size = {1, 2}});
        rig_differentiate(r, y);
        const outcome *run = rig_run(r, y, (stc_runner_options){.eager = eager});
        const float *largest = run->output.data, *dy = r->data[1].data;
        cr_assert(largest[0] == 3 && largest[1] == -INFINITY);
        cr_assert(isnan(largest[2]) && isnan(largest[3]));
        float dx[] = {dy[0], 0, dy[1], 0, dy[2], 0, 0, dy[3]};
        expect_close(&run->gradients[0], &(stc_tensor){r->data[0].type, dx}, 0, "the gradient");
        rig_destroy(r);
    }
}

static int64_t bytes_of_convolutions(int count) {
    rig *r = rig_create(STC_F32, 1);
    stc_value x = VARIABLE(r, 1, 32, 32, 4);
    for (int i = 0; i < count; i++)
        x = stc_convolution(r->graph, x, PARAMETER(r, 4, 3, 3, 4), STC_ABSENT,
                            (stc_window){.padding = {1, 1}});
    rig_differentiate(r, x);
    int64_t bytes = rig_run(r, x, (stc_runner_options){0})->bytes;
    rig_destroy(r);
    return bytes;
}

// The patches would be nine images.
Test(images, a_convolution_keeps_its_input_for_backward_and_not_its_patches) {
    int64_t image = stc_type_bytes(STC_TYPE(STC_F32, 32, 32, 4));
    cr_assert_lt((bytes_of_convolutions(8) - bytes_of_convolutions(4)) / 4, 3 * image);
}
