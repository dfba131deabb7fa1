#include "graph/sum.h"

#include <stagecoach/ops.h>

#include "base/integer.h"
#include "base/status.h"
#include "graph/graph.h"

#include <string.h>

static stc_status infer_fill(stc_call *call) {
    call->outputs[0].type = ((const stc_fill_attributes *)call->attributes)->type;
    return STC_OK;
}

// The number is converted once, and what has been filled then doubles.
static stc_status fill(const stc_call *call) {
    const stc_fill_attributes *attributes = call->attributes;
    char *data = call->outputs[0].data;
    int64_t bytes = stc_type_bytes(attributes->type);
    if (bytes)
        stc_tensor_set(&call->outputs[0], 0, attributes->number);
    for (int64_t done = stc_dtype_bytes(attributes->type.dtype); done < bytes; done *= 2)
        memcpy(data + done, data, (size_t)stc_min(done, bytes - done));
    return STC_OK;
}

const stc_op stc_op_fill = {
    .name = "fill",
    .attributes_size = sizeof(stc_fill_attributes),
    .compared_size = sizeof(double),
    .infer = infer_fill,
    .kernel = fill,
};

stc_value stc_fill(stc_graph *graph, stc_type type, double number) {
    return stc_apply(graph, &stc_op_fill, &(stc_fill_attributes){number, type}, NULL, 0, NULL);
}

static stc_status infer_cast(stc_call *call) {
    call->outputs[0].type.dtype = *(const stc_dtype *)call->attributes;
    STC_REQUIRE(stc_dtype_is_real(call->outputs[0].type.dtype) ||
                    !stc_dtype_is_real(call->inputs[0].type.dtype),
                "the new dtype must be real, as the old one is");
    return STC_OK;
}

static void differentiate_cast(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] = stc_cast(graph, backward->output_gradients[0],
                                            stc_value_type(graph, backward->inputs[0]).dtype);
}

static stc_status cast(const stc_call *call) {
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++)
        stc_tensor_set(&call->outputs[0], i, stc_tensor_get(&call->inputs[0], i));
    return STC_OK;
}

const stc_op stc_op_cast = {
    .name = "cast",
    .attributes_size = sizeof(stc_dtype),
    .infer = infer_cast,
    .gradient = differentiate_cast,
    .kernel = cast,
};

stc_value stc_cast(stc_graph *graph, stc_value x, stc_dtype dtype) {
    if (stc_graph_has(graph, x) && stc_info(graph, x)->type.dtype == dtype)
        return x;
    if (stc_graph_has(graph, x) && stc_info(graph, x)->unrounded.id)
        return stc_cast(graph, stc_info(graph, x)->unrounded, dtype);
    return STC_APPLY(graph, &stc_op_cast, &dtype, x);
}

bool stc_repeats_over(stc_type b, stc_type a) {
    bool fits = a.dtype == b.dtype && b.axes <= a.axes;
    for (int axis = 0; fits && axis < b.axes; axis++)
        fits = b.shape[axis] == a.shape[a.axes - b.axes + axis];
    return fits;
}

stc_status stc_infer_repeated(stc_call *call) {
    STC_REQUIRE(stc_repeats_over(call->inputs[1].type, call->inputs[0].type),
                "the second type must be that of the first, or of its last axes");
    return STC_OK;
}

static void differentiate_add(stc_graph *graph, stc_backward *backward) {
    stc_value dy = backward->output_gradients[0];
    backward->input_gradients[0] = dy;
    if (backward->wanted[1])
        backward->input_gradients[1] =
            stc_sum_rows(graph, dy, stc_value_type(graph, backward->inputs[1]));
}

static void add_into(const stc_tensor *a, const stc_tensor *b, const stc_tensor *y) {
    int64_t period = stc_type_elements(b->type);
    for (int64_t i = 0, count = stc_type_elements(a->type); i < count; i++)
        stc_tensor_set(y, i, stc_tensor_get(a, i) + stc_tensor_get(b, i % period));
}

static stc_status add(const stc_call *call) {
    add_into(&call->inputs[0], &call->inputs[1], &call->outputs[0]);
    return STC_OK;
}

const stc_op stc_op_add = {
    .name = "add",
    .infer = stc_infer_repeated,
    .gradient = differentiate_add,
    .kernel = add,
    .overwrites = 1U << 0 | 1U << 1,
};

static stc_status infer_sum_rows(stc_call *call) {
    call->outputs[0].type = *(const stc_type *)call->attributes;
    return STC_OK;
}

static void differentiate_sum_rows(stc_graph *graph, stc_backward *backward) {
    stc_type x = stc_value_type(graph, backward->inputs[0]);
    stc_value dy = stc_cast(graph, backward->output_gradients[0], x.dtype);
    backward->input_gradients[0] = STC_APPLY(graph, &stc_op_add, NULL, stc_fill(graph, x, 0), dy);
}

static stc_status sum_rows(const stc_call *call) {
    int64_t count = stc_type_elements(call->inputs[0].type);
    int64_t columns = stc_type_elements(call->outputs[0].type);
    for (int64_t column = 0; column < columns; column++) {
        double sum = 0;
        for (int64_t i = column; i < count; i += columns)
            sum += stc_tensor_get(&call->inputs[0], i);
        stc_tensor_set(&call->outputs[0], column, sum);
    }
    return STC_OK;
}

const stc_op stc_op_sum_rows = {
    .name = "sum",
    .attributes_size = sizeof(stc_type),
    .infer = infer_sum_rows,
    .gradient = differentiate_sum_rows,
    .kernel = sum_rows,
};

stc_value stc_sum_rows(stc_graph *graph, stc_value x, stc_type type) {
    if (x.id && stc_type_equal(stc_value_type(graph, x), type))
        return x;
    return STC_APPLY(graph, &stc_op_sum_rows, &type, x);
}

static stc_status infer_accumulate(stc_call *call) {
    stc_type total = call->inputs[0].type;
    stc_type x = call->inputs[1].type;
    if (total.dtype == STC_F32)
        x.dtype = stc_dtype_widened(x.dtype);
    STC_REQUIRE(stc_type_equal(total, x),
                "the operands must have one type, except that an f32 total takes bf16 and f16");
    return STC_OK;
}

static stc_status accumulate(const stc_call *call) {
    add_into(&call->inputs[0], &call->inputs[1], &call->inputs[0]);
    return STC_OK;
}

// It is nearly always fused into the op before it, which then bears the cost.
static double cost_nothing(const stc_call *call) {
    (void)call;
    return 0;
}

const stc_op stc_op_accumulate = {
    .name = "accumulate",
    .infer = infer_accumulate,
    .cost = cost_nothing,
    .kernel = accumulate,
    .updates = 1U << 0,
};

void stc_accumulate(stc_graph *graph, stc_value total, stc_value x) {
    STC_APPLY(graph, &stc_op_accumulate, NULL, total, x);
}
