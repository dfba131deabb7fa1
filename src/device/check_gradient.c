// A gradient rule against central differences, on the reference kernels.
#include <stagecoach/runner.h>

#include <stagecoach/ext/op.h>
#include <stagecoach/random.h>

#include "base/heap.h"
#include "base/integer.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_ELEMENTS = 256 };

// The differences are off by about step² from truncation, and 1e-16 / step from rounding.
static const double step = 1e-5, tolerance = 1e-6;

typedef struct checker {
    stc_heap heap;
    stc_graph *graph;
    stc_runner *runner;
    stc_value inputs[STC_MAX_OPERANDS];
    stc_value output;
    stc_tensor weights; // of the output's elements, so that errors in two of them do not cancel
} checker;

static stc_status weighed_output(const checker *c, double *out_sum) {
    stc_tensor y;
    STC_TRY(stc_runner_forward(c->runner));
    STC_TRY(stc_runner_read(c->runner, c->output, &y));
    *out_sum = 0;
    for (int64_t i = 0; i < stc_type_elements(y.type); i++)
        *out_sum += stc_tensor_get(&y, i) * stc_tensor_get(&c->weights, i);
    return STC_OK;
}

static stc_status check_element(const checker *c, int input, int64_t element, double *x,
                                double claimed) {
    double kept = *x, above = 0, below = 0;
    *x = kept + step;
    STC_TRY(weighed_output(c, &above));
    *x = kept - step;
    STC_TRY(weighed_output(c, &below));
    *x = kept;
    double slope = (above - below) / (2 * step);
    if (fabs(claimed - slope) <= tolerance * fmax(1, fabs(slope)))
        return STC_OK;
    return stc_fail(STC_FAILED,
                    "the gradient of element %" PRId64
                    " of input %d is %.9g by the rule, but %.9g by finite differences",
                    element, input, claimed, slope);
}

// One element from each of `count` even runs. A fixed place in them could miss whole columns.
static int64_t sample(int64_t i, int64_t count, int64_t elements) {
    int64_t first = i * elements / count, end = (i + 1) * elements / count;
    return first + stc_random_bits(2, (uint32_t)i) % (end - first);
}

static stc_status check_input(checker *c, int input) {
    stc_tensor x, gradient = {0};
    stc_value rule = stc_gradient(c->graph, c->inputs[input]);
    STC_TRY(stc_runner_forward(c->runner));
    STC_TRY(stc_runner_backward(c->runner));
    STC_TRY(stc_runner_read(c->runner, c->inputs[input], &x));
    if (rule.id)
        STC_TRY(stc_runner_read(c->runner, rule, &gradient));
    int64_t elements = stc_type_elements(x.type), count = stc_min(elements, MOST_ELEMENTS);
    double claimed[MOST_ELEMENTS] = {0};
    for (int64_t i = 0; rule.id && i < count; i++)
        claimed[i] = stc_tensor_get(&gradient, sample(i, count, elements));
    for (int64_t i = 0; i < count; i++) {
        int64_t element = sample(i, count, elements);
        STC_TRY(check_element(c, input, element, (double *)x.data + element, claimed[i]));
    }
    return STC_OK;
}

static stc_status bind_copy(checker *c, stc_value value, const stc_tensor *tensor) {
    void *copy = stc_heap_copy(&c->heap, tensor->data, (size_t)stc_type_bytes(tensor->type));
    return copy ? stc_runner_bind(c->runner, value, copy) : stc_out_of_memory();
}

static stc_status check(checker *c, stc_function *function, void *context, const stc_tensor *inputs,
                        int count) {
    for (int i = 0; i < count; i++) {
        bool real = stc_dtype_is_real(inputs[i].type.dtype);
        STC_REQUIRE(inputs[i].data && (!real || inputs[i].type.dtype == STC_F64),
                    "input %d needs data, and if it is real, the dtype f64", i);
        c->inputs[i] =
            stc_input(c->graph, real ? STC_INPUT_VARIABLE : STC_INPUT_CONSTANT, inputs[i].type);
    }
    c->output = function(c->graph, c->inputs, context);
    STC_TRY(stc_graph_status(c->graph));
    stc_type type = stc_value_type(c->graph, c->output);
    STC_REQUIRE(type.dtype == STC_F64, "the function must give an f64 value");
    c->weights = (stc_tensor){type, STC_NEW(&c->heap, double, stc_type_elements(type))};
    if (!c->weights.data)
        return stc_out_of_memory();
    for (int64_t i = 0; i < stc_type_elements(type); i++)
        stc_tensor_set(&c->weights, i, stc_random_normal(1, (uint64_t)i));
    stc_value weights = stc_input(c->graph, STC_INPUT_CONSTANT, type);
    stc_differentiate(c->graph, &(stc_root){c->output, weights}, 1);

    STC_TRY(stc_runner_create(c->graph, &(stc_runner_options){.eager = true}, &c->runner));
    STC_TRY(stc_runner_bind(c->runner, weights, c->weights.data));
    for (int i = 0; i < count; i++)
        STC_TRY(bind_copy(c, c->inputs[i], &inputs[i]));
    for (int i = 0; i < count; i++)
        if (inputs[i].type.dtype == STC_F64)
            STC_TRY(check_input(c, i));
    return STC_OK;
}

stc_status stc_check_gradient(stc_function *function, void *context, const stc_tensor *inputs,
                              int input_count) {
    STC_REQUIRE(input_count >= 1 && input_count <= STC_MAX_OPERANDS,
                "a gradient check takes 1 to %d inputs, not %d", STC_MAX_OPERANDS, input_count);
    checker c = {0};
    int64_t rows = inputs->type.axes ? stc_max(inputs->type.shape[0], 1) : 1;
    STC_TRY(stc_graph_create(&(stc_graph_options){.rows = rows}, &c.graph));
    stc_status status = check(&c, function, context, inputs, input_count);
    stc_runner_destroy(c.runner);
    stc_graph_destroy(c.graph);
    stc_heap_clear(&c.heap);
    return status;
}
