#include "ops/loss/linear_cross_entropy.h"

#include "base/integer.h"
#include "graph/graph.h"
#include "graph/sum.h"
#include "ops/ops.h"
#include "ops/rules.h"
#include "ops/storage/decode.h"

#include <inttypes.h>
#include <math.h>

static const stc_tensor *input(const stc_call *call, stc_head_operand operand) {
    return stc_call_has(call, (int)operand) ? &call->inputs[operand] : NULL;
}

static const stc_tensor *output_if(const stc_call *call, bool present, int *count) {
    return present ? &call->outputs[(*count)++] : NULL;
}

static stc_head_call read_call(const stc_op *op, const stc_call *call, int *out_outputs) {
    const stc_head_attributes *attributes = call->attributes;
    const stc_tensor *kept = input(call, STC_HEAD_LOGITS);
    stc_head_call h = {
        .classes = attributes->classes,
        .chunk_rows = attributes->chunk_rows,
        .x = input(call, STC_HEAD_X),
        .weight = input(call, STC_HEAD_WEIGHT),
        .bias = input(call, STC_HEAD_BIAS),
        .targets = &call->inputs[STC_HEAD_TARGETS],
        .dlosses = input(call, STC_HEAD_DLOSSES),
        .log_sum_exp = input(call, STC_HEAD_LOG_SUM_EXP),
    };
    h.dtype = call->inputs[h.x ? STC_HEAD_X : STC_HEAD_LOGITS].type.dtype;
    h.rows = stc_type_elements(h.targets->type);
    h.width = stc_type_columns(call->inputs[h.x ? STC_HEAD_X : STC_HEAD_WEIGHT].type);
    h.columns = kept ? stc_type_columns(kept->type) : call->inputs[STC_HEAD_WEIGHT].type.shape[0];

    *out_outputs = 0;
    if (op == &stc_op_head_weight_gradient) {
        h.dlogits = kept;
    } else {
        h.logits = kept;
        h.dlogits = output_if(call, kept, out_outputs);
    }
    h.dweight = output_if(call, attributes->flags & STC_HEAD_DWEIGHT, out_outputs);
    h.dbias = output_if(call, attributes->flags & STC_HEAD_DBIAS, out_outputs);
    h.losses = output_if(call, !kept, out_outputs);
    h.dx = output_if(call, attributes->flags & STC_HEAD_DX, out_outputs);
    if (attributes->flags & STC_HEAD_KEEPS) {
        h.logits = output_if(call, true, out_outputs);
        h.log_sum_exp = output_if(call, true, out_outputs);
    }
    return h;
}

stc_head_call stc_head_call_of(const stc_op *op, const stc_call *call) {
    int outputs = 0;
    return read_call(op, call, &outputs);
}

// ---- Shapes and costs ----

// `tensor` may be NULL or an input.
static void set_type(stc_call *call, const stc_tensor *tensor, stc_type type) {
    for (int i = 0; i < call->output_count; i++)
        if (tensor == &call->outputs[i])
            call->outputs[i].type = type;
}

static stc_status infer_outputs(const stc_op *op, stc_call *call) {
    stc_head_call h = read_call(op, call, &call->output_count);
    stc_type tokens = h.targets->type, x = tokens;
    tokens.dtype = stc_dtype_widened(h.dtype);
    x.dtype = h.dtype;
    x.shape[x.axes++] = h.width;
    set_type(call, h.losses, tokens);
    set_type(call, h.log_sum_exp, tokens);
    set_type(call, h.logits, STC_TYPE(h.dtype, h.rows, h.columns));
    set_type(call, h.dlogits, STC_TYPE(h.dtype, h.rows, h.columns));
    set_type(call, h.dx, x);
    set_type(call, h.dweight, STC_TYPE(h.dtype, h.columns, h.width));
    set_type(call, h.dbias, STC_TYPE(h.dtype, h.columns));
    return STC_OK;
}

stc_status stc_check_head_operands(stc_call *call, uint32_t flags) {
    stc_dtype stored = call->inputs[STC_HEAD_WEIGHT].type.dtype;
    if (flags & STC_HEAD_WIDENS)
        call->inputs[STC_HEAD_WEIGHT].type.dtype = STC_F32; // as the caller gave it
    stc_type x = call->inputs[STC_HEAD_X].type, weight = call->inputs[STC_HEAD_WEIGHT].type;
    stc_type targets = call->inputs[STC_HEAD_TARGETS].type;
    STC_TRY(stc_require_real(call, STC_HEAD_TARGETS));
    STC_TRY(stc_require_indices(call, STC_HEAD_TARGETS));
    STC_REQUIRE(x.axes >= 1 && weight.axes == 2, "x needs an axis, and the weight two");
    STC_REQUIRE(stc_type_columns(x) == weight.shape[1],
                "x has %" PRId64 " channels, but the weight, as (classes, in), takes %" PRId64,
                stc_type_columns(x), weight.shape[1]);
    STC_REQUIRE(weight.shape[0] <= INT32_MAX, "the weight may have at most %d rows", INT32_MAX);
    STC_TRY(stc_require_vector(call, STC_HEAD_BIAS, weight.shape[0], "bias"));
    x.axes--;
    x.dtype = targets.dtype;
    STC_REQUIRE(stc_type_equal(targets, x), "the targets must have x's shape, less its last axis");
    call->inputs[STC_HEAD_WEIGHT].type.dtype = stored;
    return STC_OK;
}

static stc_status infer(stc_call *call) {
    const stc_head_attributes *attributes = call->attributes;
    STC_TRY(stc_check_head_operands(call, attributes->flags));
    int64_t classes = attributes->classes, rows = call->inputs[STC_HEAD_WEIGHT].type.shape[0];
    STC_REQUIRE(classes >= 1 && classes <= rows,
                "there are %" PRId64 " classes, but the weight has %" PRId64 " rows", classes,
                rows);
    return infer_outputs(&stc_op_head, call);
}

static stc_status infer_gradient(stc_call *call) {
    return infer_outputs(&stc_op_head_gradient, call);
}

static stc_status infer_weight_gradient(stc_call *call) {
    return infer_outputs(&stc_op_head_weight_gradient, call);
}

// As if every row had a target. A pass over the logits counts as it does for an op with no cost of
// its own: four operations a byte.
static double cost_of(stc_head_call h) {
    int matmuls = (h.losses != NULL) + (h.dx != NULL) + (h.dweight != NULL);
    int passes = (h.losses != NULL) + 2 * (h.dlosses != NULL) + (h.dbias != NULL);
    return (double)h.rows * (double)h.columns *
           (2.0 * matmuls * (double)h.width + 4.0 * passes * (double)stc_dtype_bytes(h.dtype));
}

// ---- The reference kernel. It has no memory for logits, and computes each as it needs it. ----

static double rounded(const stc_head_call *h, double x) {
    double cell = 0;
    stc_tensor scalar = {STC_SCALAR(h->dtype), &cell};
    stc_tensor_set(&scalar, 0, x);
    return stc_tensor_get(&scalar, 0);
}

static bool has_target(const stc_head_call *h, int64_t row) {
    return stc_tensor_get(h->targets, row) != STC_IGNORE;
}

static double logit(const stc_head_call *h, int64_t row, int64_t column) {
    if (!h->losses)
        return stc_tensor_get(h->logits, row * h->columns + column);
    double sum = h->bias ? stc_tensor_get(h->bias, column) : 0;
    for (int64_t i = 0; i < h->width; i++)
        sum += stc_tensor_get(h->x, row * h->width + i) *
               stc_tensor_get(h->weight, column * h->width + i);
    return rounded(h, sum);
}

static double log_sum_exp(const stc_head_call *h, int64_t row) {
    double largest = -INFINITY, total = 0;
    for (int64_t c = 0; c < h->classes; c++)
        largest = fmax(largest, logit(h, row, c));
    for (int64_t c = 0; c < h->classes; c++)
        total += exp(logit(h, row, c) - largest);
    return largest + log(total);
}

static double dlogit(const stc_head_call *h, int64_t row, int64_t column) {
    if (!has_target(h, row) || column >= h->classes)
        return 0;
    if (!h->dlosses)
        return stc_tensor_get(h->dlogits, row * h->columns + column);
    double p = exp(logit(h, row, column) - stc_tensor_get(h->log_sum_exp, row));
    bool hit = stc_tensor_get(h->targets, row) == (double)column;
    return rounded(h, stc_tensor_get(h->dlosses, row) * (p - hit));
}

// Row `at` of dx = dlogits weight, or of dweight = dlogitsᵀ x.
static void multiply_row(const stc_head_call *h, const stc_tensor *result, int64_t at) {
    enum { TILE = 256 };
    bool is_dx = result == h->dx;
    const stc_tensor *other = is_dx ? h->weight : h->x;
    for (int64_t first = 0; first < h->width; first += TILE) {
        int64_t count = stc_min(TILE, h->width - first);
        double sums[TILE] = {0};
        for (int64_t k = 0; k < (is_dx ? h->columns : h->rows); k++) {
            if (!has_target(h, is_dx ? at : k))
                continue;
            double factor = is_dx ? dlogit(h, at, k) : dlogit(h, k, at);
            for (int64_t i = 0; i < count; i++)
                sums[i] += factor * stc_tensor_get(other, k * h->width + first + i);
        }
        for (int64_t i = 0; i < count; i++)
            stc_tensor_set(result, at * h->width + first + i, sums[i]);
    }
}

static void compute_gradients(const stc_head_call *h) {
    for (int64_t row = 0; h->dx && row < h->rows; row++)
        multiply_row(h, h->dx, row);
    for (int64_t column = 0; h->dweight && column < h->columns; column++)
        multiply_row(h, h->dweight, column);
    for (int64_t column = 0; h->dbias && column < h->columns; column++) {
        double sum = 0;
        for (int64_t row = 0; row < h->rows; row++)
            sum += dlogit(h, row, column);
        stc_tensor_set(h->dbias, column, sum);
    }
    // Last, as they may lie over the logits.
    for (int64_t i = 0; h->dlosses && h->dlogits && i < h->rows * h->columns; i++)
        stc_tensor_set(h->dlogits, i, dlogit(h, i / h->columns, i % h->columns));
}

static stc_status compute(stc_head_call h) {
    if (!h.log_sum_exp)
        h.log_sum_exp = h.losses; // until the gradients are done
    for (int64_t row = 0; h.losses && row < h.rows; row++) {
        int64_t target = 0;
        if (has_target(&h, row))
            STC_TRY(stc_read_index(h.targets, row, h.classes, &target));
        stc_tensor_set(h.log_sum_exp, row, has_target(&h, row) ? log_sum_exp(&h, row) : 0);
        for (int64_t column = 0; h.logits && column < h.columns; column++)
            stc_tensor_set(h.logits, row * h.columns + column, logit(&h, row, column));
    }
    compute_gradients(&h);
    for (int64_t row = 0; h.losses && row < h.rows; row++) {
        int64_t target = (int64_t)stc_tensor_get(h.targets, row);
        stc_tensor_set(
            h.losses, row,
            target == STC_IGNORE ? 0 : stc_tensor_get(h.log_sum_exp, row) - logit(&h, row, target));
    }
    return STC_OK;
}

// ---- Gradients ----

stc_value stc_chunked_head_gradient(stc_graph *graph, stc_head_attributes attributes,
                                    const stc_value *inputs, stc_value dlosses,
                                    stc_value *out_gradients) {
    stc_value operands[] = {inputs[STC_HEAD_X], inputs[STC_HEAD_WEIGHT], inputs[STC_HEAD_BIAS],
                            inputs[STC_HEAD_TARGETS], dlosses};
    stc_value outputs[4] = {0};
    stc_apply(graph, &stc_op_head_gradient, &attributes, operands, STC_COUNT(operands), outputs);
    const stc_value *next = outputs;
    out_gradients[STC_HEAD_WEIGHT] = attributes.flags & STC_HEAD_DWEIGHT ? *next++ : STC_ABSENT;
    out_gradients[STC_HEAD_BIAS] = attributes.flags & STC_HEAD_DBIAS ? *next++ : STC_ABSENT;
    out_gradients[STC_HEAD_X] = attributes.flags & STC_HEAD_DX ? next[1] : STC_ABSENT;
    return *next;
}

static void differentiate_kept(stc_graph *graph, stc_backward *backward,
                               stc_head_attributes attributes) {
    const stc_value *inputs = backward->inputs;
    stc_value operands[STC_HEAD_OPERANDS] = {
        [STC_HEAD_WEIGHT] = inputs[STC_HEAD_WEIGHT],
        [STC_HEAD_TARGETS] = inputs[STC_HEAD_TARGETS],
        [STC_HEAD_DLOSSES] = backward->output_gradients[0],
        [STC_HEAD_LOGITS] = backward->outputs[1],
        [STC_HEAD_LOG_SUM_EXP] = backward->outputs[2],
    };
    stc_value outputs[2] = {0};
    attributes.flags = backward->wanted[STC_HEAD_X] ? STC_HEAD_DX : 0;
    stc_apply(graph, &stc_op_head_gradient, &attributes, operands, STC_HEAD_OPERANDS, outputs);
    backward->input_gradients[STC_HEAD_X] = outputs[1];
    for (int i = STC_HEAD_WEIGHT; i <= STC_HEAD_BIAS; i++) {
        attributes.flags = 1U << i;
        if (backward->wanted[i])
            backward->input_gradients[i] =
                STC_APPLY(graph, &stc_op_head_weight_gradient, &attributes, inputs[STC_HEAD_X],
                          STC_ABSENT, STC_ABSENT, inputs[STC_HEAD_TARGETS], STC_ABSENT, outputs[0]);
    }
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    stc_head_attributes attributes = *(const stc_head_attributes *)backward->attributes;
    if (attributes.flags & STC_HEAD_KEEPS) {
        differentiate_kept(graph, backward, attributes);
        return;
    }
    for (int i = STC_HEAD_X; i <= STC_HEAD_BIAS; i++)
        attributes.flags |= (uint32_t)backward->wanted[i] << i;
    stc_chunked_head_gradient(graph, attributes, backward->inputs, backward->output_gradients[0],
                              backward->input_gradients);
}

// ---- The ops ----

// The forward and the gradient lay their operands out alike.
static double cost(const stc_call *call) {
    return cost_of(stc_head_call_of(&stc_op_head, call));
}

static stc_status kernel(const stc_call *call) {
    return compute(stc_head_call_of(&stc_op_head, call));
}

static double weight_gradient_cost(const stc_call *call) {
    return cost_of(stc_head_call_of(&stc_op_head_weight_gradient, call));
}

static stc_status weight_gradient_kernel(const stc_call *call) {
    return compute(stc_head_call_of(&stc_op_head_weight_gradient, call));
}

const stc_op stc_op_head = {
    .name = "linear_cross_entropy",
    .attributes_size = sizeof(stc_head_attributes),
    .compared_size = sizeof(stc_head_attributes),
    .infer = infer,
    .gradient = differentiate,
    .cost = cost,
    .kernel = kernel,
    .optional = 1U << STC_HEAD_BIAS,
};

const stc_op stc_op_head_gradient = {
    .name = "linear_cross_entropy_gradient",
    .attributes_size = sizeof(stc_head_attributes),
    .compared_size = sizeof(stc_head_attributes),
    .infer = infer_gradient,
    .cost = cost,
    .kernel = kernel,
    .optional = 1U << STC_HEAD_X | 1U << STC_HEAD_BIAS,
    .overwrites = 1U << STC_HEAD_LOGITS,
};

const stc_op stc_op_head_weight_gradient = {
    .name = "linear_cross_entropy_weight_gradient",
    .attributes_size = sizeof(stc_head_attributes),
    .infer = infer_weight_gradient,
    .cost = weight_gradient_cost,
    .kernel = weight_gradient_kernel,
    .optional = 1U << STC_HEAD_WEIGHT | 1U << STC_HEAD_BIAS | 1U << STC_HEAD_DLOSSES,
};

static bool is_differentiable(const stc_graph *graph, stc_value value) {
    return stc_graph_has(graph, value) && stc_info(graph, value)->differentiable;
}

// The 16-bit value that a frozen weight was widened from, or absent. A kernel that reads that needs
// no f32 copy of the whole.
static stc_value narrow_source(const stc_graph *graph, stc_value weight) {
    if (!stc_graph_has(graph, weight))
        return STC_ABSENT;
    const stc_value_info *info = stc_info(graph, weight);
    if (info->differentiable || info->type.dtype != STC_F32 || info->node < 0)
        return STC_ABSENT;
    const stc_op *op = graph->nodes.items[info->node].op;
    if (op != &stc_op_cast && op != &stc_op_decode)
        return STC_ABSENT;
    stc_value source = graph->nodes.items[info->node].inputs[0];
    stc_dtype dtype = stc_info(graph, source)->type.dtype;
    return dtype == STC_BF16 || dtype == STC_F16 ? source : STC_ABSENT;
}

stc_value stc_linear_cross_entropy(stc_graph *graph, stc_value x, stc_value weight, stc_value bias,
                                   stc_value targets, int64_t classes) {
    stc_type type = stc_value_type(graph, weight);
    int64_t columns = type.axes ? type.shape[0] : 0;
    int64_t logits = stc_size_multiply(stc_type_elements(stc_value_type(graph, targets)), columns);
    bool trains = stc_graph_mode(graph) == STC_TRAIN &&
                  (is_differentiable(graph, x) || is_differentiable(graph, weight) ||
                   is_differentiable(graph, bias));
    // An evaluation's then lie among the activations too, and need no more workspace than training.
    bool keeps = (trains || stc_graph_mode(graph) == STC_EVALUATE) &&
                 logits <= STC_MOST_KEPT_LOGIT_BYTES / stc_dtype_bytes(type.dtype);
    stc_head_attributes attributes = {.classes = classes ? classes : columns,
                                      .flags = keeps ? STC_HEAD_KEEPS : 0};
    stc_value narrow = narrow_source(graph, weight);
    attributes.flags |= narrow.id ? STC_HEAD_WIDENS : 0;
    return STC_APPLY(graph, &stc_op_head, &attributes, x, narrow.id ? narrow : weight, bias,
                     targets);
}
