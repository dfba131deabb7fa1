// Convolutions have no kernels of their own. They are matmuls of patches:
//
//     y = unfold(x) · weightᵀ + bias          transposed:  y = fold(x · weight) + bias
#include "ops/ops.h"

#include "base/integer.h"
#include "graph/caller.h"
#include "graph/sum.h"
#include "graph/view.h"
#include "ops/image/window.h"

#include <inttypes.h>

typedef struct convolution {
    bool transposed;
    stc_type x, weight;
    stc_window window;
} convolution;

// The images that a transposed convolution gives, which are those that its window sweeps.
static stc_status transposed_output(const convolution *c, stc_type *out_images) {
    *out_images = STC_TYPE(c->x.dtype, c->x.shape[0], 0, 0, c->weight.shape[3]);
    for (int i = 0; i < 2; i++) {
        int64_t stride = stc_max(c->window.stride[i], 1);
        int64_t span = stc_max(c->window.dilation[i], 1) * (c->window.size[i] - 1) + 1;
        STC_REQUIRE(c->window.output_padding[i] >= 0 && c->window.output_padding[i] < stride,
                    "the output padding is %d; it must be at least 0 and below the stride",
                    c->window.output_padding[i]);
        STC_REQUIRE(c->x.shape[1 + i] > 0, "the images have no pixels");
        int64_t size = stc_size_multiply(c->x.shape[1 + i] - 1, stride) + span +
                       c->window.output_padding[i] - 2 * (int64_t)c->window.padding[i];
        STC_REQUIRE(size > 0, "a padding of %d leaves nothing of the output", c->window.padding[i]);
        out_images->shape[1 + i] = size;
    }
    return STC_OK;
}

static stc_status geometry_of(convolution *c, const stc_type *bias,
                              stc_window_geometry *out_geometry) {
    const char *layout = c->transposed ? "(in, KH, KW, out)" : "(out, KH, KW, in)";
    STC_REQUIRE(c->x.axes == 4 && c->weight.axes == 4 && c->x.dtype == c->weight.dtype,
                "x must be (B, H, W, in) and the weight %s, in one dtype", layout);
    int64_t in = c->weight.shape[c->transposed ? 0 : 3];
    int64_t out = c->weight.shape[c->transposed ? 3 : 0];
    STC_REQUIRE(c->x.shape[3] == in,
                "x, as (B, H, W, in), has %" PRId64
                " channels, but the weight, as %s, takes %" PRId64,
                c->x.shape[3], layout, in);
    STC_REQUIRE(!bias || stc_type_equal(*bias, STC_TYPE(c->x.dtype, out)),
                "the bias must be a vector of %" PRId64 ", in the dtype of x", out);
    for (int i = 0; i < 2; i++) {
        int size = (int)stc_min(c->weight.shape[1 + i], INT32_MAX);
        STC_REQUIRE(!c->window.size[i] || c->window.size[i] == size,
                    "the window's size is %d, but the weight's is %d", c->window.size[i], size);
        STC_REQUIRE(c->transposed || !c->window.output_padding[i],
                    "only a transposed convolution has output padding");
        c->window.size[i] = size;
    }
    stc_type images = c->x;
    if (c->transposed)
        STC_TRY(transposed_output(c, &images));
    return stc_window_geometry_of(images, c->window, out_geometry);
}

// Returns whether the graph is still without an error.
static bool check(stc_graph *graph, const stc_value inputs[3], stc_window window, bool transposed,
                  stc_window_geometry *out_geometry) {
    convolution c = {transposed, stc_value_type(graph, inputs[0]), stc_value_type(graph, inputs[1]),
                     window};
    stc_type bias = stc_value_type(graph, inputs[2]);
    stc_graph_keep(graph, geometry_of(&c, inputs[2].id ? &bias : NULL, out_geometry));
    return stc_graph_ok(graph);
}

// Unfolds or folds, unless each patch is the pixel in its own place.
static stc_value rearrange(stc_graph *graph, const stc_op *op, const stc_window_geometry *geometry,
                           stc_value x) {
    bool same = stc_window_taps(geometry) == 1 && geometry->down.stride == 1 &&
                geometry->across.stride == 1 && !geometry->down.padding &&
                !geometry->across.padding;
    return same ? x : STC_APPLY(graph, op, geometry, x);
}

static stc_value as_matrix(stc_graph *graph, stc_value weight) {
    stc_type type = stc_value_type(graph, weight);
    return stc_reshape(
        graph, weight,
        STC_TYPE(type.dtype, type.shape[0], type.shape[1] * type.shape[2] * type.shape[3]));
}

// The matmul's own rule would keep the patches, which are many times x. This unfolds x again.
static void differentiate(stc_graph *graph, stc_backward *backward) {
    const stc_window_geometry *geometry = backward->attributes;
    const stc_value *inputs = backward->inputs;
    stc_value dy = backward->output_gradients[0];
    stc_value *gradients = backward->input_gradients;
    if (backward->wanted[0])
        gradients[0] = rearrange(graph, &stc_op_fold, geometry,
                                 stc_matmul(graph, dy, as_matrix(graph, inputs[1]), STC_ABSENT));
    if (backward->wanted[1]) {
        stc_value patches = rearrange(graph, &stc_op_unfold, geometry, inputs[0]);
        stc_value matmul = STC_APPLY(graph, &stc_op_linear_gradient, NULL, dy, patches);
        gradients[1] = stc_reshape(graph, matmul, stc_value_type(graph, inputs[1]));
    }
    if (backward->input_count > 2 && backward->wanted[2])
        gradients[2] = stc_sum_rows(graph, dy, stc_value_type(graph, inputs[2]));
}

stc_value stc_convolution(stc_graph *graph, stc_value x, stc_value weight, stc_value bias,
                          stc_window window) {
    STC_NAME_OP(graph, "convolution", x, weight, bias);
    const stc_value inputs[] = {x, weight, bias};
    stc_window_geometry geometry = {0};
    if (!check(graph, inputs, window, false, &geometry))
        return STC_ABSENT;
    stc_value patches = rearrange(graph, &stc_op_unfold, &geometry, x);
    stc_value y = stc_linear(graph, patches, as_matrix(graph, weight), bias);
    stc_value outputs[] = {y, y, y}; // a custom gradient has one for each input
    stc_custom_gradient rule = {differentiate,
                                stc_heap_copy(&graph->heap, &geometry, sizeof geometry)};
    stc_attach_gradient(graph, rule, inputs, outputs, bias.id ? 3 : 2);
    return outputs[0];
}

stc_value stc_transposed_convolution(stc_graph *graph, stc_value x, stc_value weight,
                                     stc_value bias, stc_window window) {
    STC_NAME_OP(graph, "transposed_convolution", x, weight, bias);
    stc_window_geometry geometry = {0};
    if (!check(graph, (stc_value[]){x, weight, bias}, window, true, &geometry))
        return STC_ABSENT;
    stc_value patches = stc_matmul(graph, x, as_matrix(graph, weight), STC_ABSENT);
    stc_value y = rearrange(graph, &stc_op_fold, &geometry, patches);
    return bias.id ? stc_add(graph, y, bias) : y;
}
