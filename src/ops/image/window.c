// Unfolding, folding and pooling.
#include "ops/image/window.h"

#include <stagecoach/ops.h>

#include "base/integer.h"
#include "graph/caller.h"
#include "graph/graph.h"

#include <inttypes.h>
#include <math.h>

// Kernels do their arithmetic along an axis in 32 bits, and add up to three such numbers.
enum { LONGEST = 1 << 29 };

static stc_status measure_axis(int64_t pixels, stc_window window, int i,
                               stc_window_axis *out_axis) {
    const char *name = i ? "width" : "height";
    int stride = window.stride[i] ? window.stride[i] : 1;
    int dilation = window.dilation[i] ? window.dilation[i] : 1;
    STC_REQUIRE(window.size[i] > 0 && stride > 0 && dilation > 0 && window.padding[i] >= 0,
                "along the %s the window has size %d, stride %d, padding %d and dilation %d; the "
                "size must be above 0, and none may be negative",
                name, window.size[i], stride, window.padding[i], dilation);
    int64_t padded = pixels + 2 * (int64_t)window.padding[i];
    int64_t span = (int64_t)dilation * (window.size[i] - 1) + 1;
    STC_REQUIRE(pixels > 0, "the images have no %s", name);
    STC_REQUIRE(span <= padded,
                "the window spans %" PRId64 " pixels, but with its padding the %s is only %" PRId64,
                span, name, padded);
    STC_REQUIRE(padded <= LONGEST && dilation <= LONGEST,
                "the padded %s and the dilation may be at most %d", name, LONGEST);
    *out_axis = (stc_window_axis){
        .pixels = (int)pixels,
        .places = (int)((padded - span) / stride + 1),
        .taps = window.size[i],
        .stride = stride,
        .padding = window.padding[i],
        .dilation = dilation,
        .period = stride / (int)stc_common_divisor(stride, dilation),
    };
    return STC_OK;
}

stc_status stc_window_geometry_of(stc_type images, stc_window window,
                                  stc_window_geometry *out_geometry) {
    STC_REQUIRE(images.axes == 4 && stc_dtype_is_real(images.dtype),
                "images must be real, and (B, H, W, C)");
    *out_geometry = (stc_window_geometry){.images = images.shape[0], .channels = images.shape[3]};
    STC_TRY(measure_axis(images.shape[1], window, 0, &out_geometry->down));
    STC_TRY(measure_axis(images.shape[2], window, 1, &out_geometry->across));
    STC_REQUIRE((int64_t)window.size[0] * window.size[1] <= LONGEST,
                "a window may have at most %d taps", LONGEST);
    return STC_OK;
}

// ---- Shapes and gradients ----

static stc_type by_place(const stc_window_geometry *geometry, stc_dtype dtype, int64_t columns) {
    return STC_TYPE(dtype, geometry->images, geometry->down.places, geometry->across.places,
                    columns);
}

static stc_status infer_patches(stc_call *call) {
    const stc_window_geometry *geometry = call->attributes;
    call->outputs[0].type =
        by_place(geometry, call->inputs[0].type.dtype,
                 stc_size_multiply(stc_window_taps(geometry), geometry->channels));
    return STC_OK;
}

static stc_status infer_pool(stc_call *call) {
    const stc_window_geometry *geometry = call->attributes;
    call->output_count = 1 + geometry->largest;
    call->outputs[0].type = by_place(geometry, call->inputs[0].type.dtype, geometry->channels);
    call->outputs[1].type = by_place(geometry, STC_I32, geometry->channels);
    return STC_OK;
}

static stc_status infer_images(stc_call *call) {
    const stc_window_geometry *geometry = call->attributes;
    call->outputs[0].type =
        STC_TYPE(call->inputs[0].type.dtype, geometry->images, geometry->down.pixels,
                 geometry->across.pixels, geometry->channels);
    return STC_OK;
}

static void differentiate_fold(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] =
        STC_APPLY(graph, &stc_op_unfold, backward->attributes, backward->output_gradients[0]);
}

static void differentiate_pool(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] = STC_APPLY(graph, &stc_op_pool_gradient, backward->attributes,
                                             backward->output_gradients[0], backward->outputs[1]);
}

// ---- Reference kernels ----

static stc_status unfold(const stc_call *call) {
    const stc_window_geometry *geometry = call->attributes;
    int64_t channels = geometry->channels;
    for (int64_t i = 0, count = stc_type_elements(call->outputs[0].type); i < count; i++)
        stc_tensor_set(&call->outputs[0], i, 0);
    for (int64_t place = 0; place < stc_window_places(geometry); place++)
        for (stc_walk w = stc_pixels_under(geometry, place); stc_walk_on(&w);)
            for (int64_t c = 0; c < channels; c++)
                stc_tensor_set(&call->outputs[0],
                               (place * stc_window_taps(geometry) + w.tap) * channels + c,
                               stc_tensor_get(&call->inputs[0], w.at * channels + c));
    return STC_OK;
}

static stc_status fold(const stc_call *call) {
    const stc_window_geometry *geometry = call->attributes;
    int64_t channels = geometry->channels;
    for (int64_t i = 0, count = stc_type_elements(call->outputs[0].type); i < count; i++) {
        double sum = 0;
        for (stc_walk w = stc_places_over(geometry, i / channels); stc_walk_on(&w);)
            sum += stc_tensor_get(&call->inputs[0],
                                  (w.at * stc_window_taps(geometry) + w.tap) * channels +
                                      i % channels);
        stc_tensor_set(&call->outputs[0], i, sum);
    }
    return STC_OK;
}

static stc_status pool(const stc_call *call) {
    const stc_window_geometry *geometry = call->attributes;
    int64_t channels = geometry->channels;
    for (int64_t i = 0, count = stc_type_elements(call->outputs[0].type); i < count; i++) {
        double sum = 0;
        double largest = -INFINITY;
        int choice = -1;
        for (stc_walk w = stc_pixels_under(geometry, i / channels); stc_walk_on(&w);) {
            double x = stc_tensor_get(&call->inputs[0], w.at * channels + i % channels);
            sum += x;
            if (choice < 0 || x > largest || isnan(x)) {
                largest = x;
                choice = w.tap;
            }
        }
        stc_tensor_set(&call->outputs[0], i,
                       geometry->largest ? largest : sum / stc_window_taps(geometry));
        if (geometry->largest)
            stc_tensor_set(&call->outputs[1], i, choice);
    }
    return STC_OK;
}

static stc_status pool_gradient(const stc_call *call) {
    const stc_window_geometry *geometry = call->attributes;
    int64_t channels = geometry->channels;
    for (int64_t i = 0, count = stc_type_elements(call->outputs[0].type); i < count; i++) {
        double sum = 0;
        for (stc_walk w = stc_places_over(geometry, i / channels); stc_walk_on(&w);) {
            int64_t at = w.at * channels + i % channels;
            if (!geometry->largest || stc_tensor_get(&call->inputs[1], at) == w.tap)
                sum += stc_tensor_get(&call->inputs[0], at);
        }
        stc_tensor_set(&call->outputs[0], i,
                       geometry->largest ? sum : sum / stc_window_taps(geometry));
    }
    return STC_OK;
}

const stc_op stc_op_unfold = {
    .name = "unfold",
    .attributes_size = sizeof(stc_window_geometry),
    .compared_size = offsetof(stc_window_geometry, largest) + sizeof(bool),
    .infer = infer_patches,
    .kernel = unfold,
};

const stc_op stc_op_fold = {
    .name = "fold",
    .attributes_size = sizeof(stc_window_geometry),
    .compared_size = offsetof(stc_window_geometry, largest) + sizeof(bool),
    .infer = infer_images,
    .gradient = differentiate_fold,
    .kernel = fold,
};

const stc_op stc_op_pool = {
    .name = "pool",
    .attributes_size = sizeof(stc_window_geometry),
    .compared_size = offsetof(stc_window_geometry, largest) + sizeof(bool),
    .infer = infer_pool,
    .gradient = differentiate_pool,
    .kernel = pool,
};

const stc_op stc_op_pool_gradient = {
    .name = "pool_gradient",
    .attributes_size = sizeof(stc_window_geometry),
    .infer = infer_images,
    .kernel = pool_gradient,
    .optional = 1U << 1,
};

// ---- Pools ----

static stc_status geometry_of_pool(stc_type images, stc_window window,
                                   stc_window_geometry *out_geometry) {
    for (int i = 0; i < 2; i++) {
        window.stride[i] = window.stride[i] ? window.stride[i] : window.size[i];
        STC_REQUIRE(!window.output_padding[i], "only a transposed convolution has output padding");
        STC_REQUIRE(window.size[i] <= 0 || window.padding[i] <= window.size[i] / 2,
                    "the padding is %d, and may be at most half of the window's size of %d",
                    window.padding[i], window.size[i]);
    }
    return stc_window_geometry_of(images, window, out_geometry);
}

static stc_value record_pool(stc_graph *graph, stc_value x, stc_window window, bool largest) {
    stc_type type = stc_value_type(graph, x);
    stc_window_geometry geometry = {0};
    stc_status status = geometry_of_pool(type, window, &geometry);
    geometry.largest = largest;
    stc_graph_keep(graph, status);
    return STC_APPLY(graph, &stc_op_pool, &geometry, x);
}

stc_value stc_max_pool(stc_graph *graph, stc_value x, stc_window window) {
    STC_NAME_OP(graph, "max_pool", x);
    return record_pool(graph, x, window, true);
}

stc_value stc_average_pool(stc_graph *graph, stc_value x, stc_window window) {
    STC_NAME_OP(graph, "average_pool", x);
    return record_pool(graph, x, window, false);
}
