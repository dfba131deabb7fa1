#include "ops/loss/sliced_head.h"

#include "base/integer.h"
#include "graph/rank_context.h"
#include "ops/ops.h"
#include "ops/pieces.h"
#include "ops/rules.h"

#include <inttypes.h>
#include <math.h>
#include <stddef.h>

static const stc_tensor *input(const stc_call *call, stc_head_operand operand) {
    return stc_call_has(call, (int)operand) ? &call->inputs[operand] : NULL;
}

static const stc_tensor *output_if(const stc_call *call, bool present, int *count) {
    return present ? &call->outputs[(*count)++] : NULL;
}

stc_sliced_head_call stc_sliced_head_call_of(const stc_call *call) {
    const stc_sliced_head *attributes = call->attributes;
    stc_type x = call->inputs[STC_HEAD_X].type;
    int64_t columns = call->inputs[STC_HEAD_WEIGHT].type.shape[0];
    stc_sliced_head_call h = {
        .dtype = x.dtype,
        .slices = attributes->slices,
        .token_slices = attributes->token_slices,
        .tokens = stc_type_rows(x),
        .width = stc_type_columns(x),
        .slice_tokens = stc_type_rows(x) / attributes->token_slices,
        .slice_columns = columns / attributes->slices,
        .first_class = stc_coordinate_of(call, STC_AXIS_TP) * columns,
        .classes = attributes->classes,
        .x = &call->inputs[STC_HEAD_X],
        .weight = &call->inputs[STC_HEAD_WEIGHT],
        .bias = input(call, STC_HEAD_BIAS),
        .targets = &call->inputs[STC_HEAD_TARGETS],
        .dlosses = input(call, STC_HEAD_DLOSSES),
        .log_sum_exp = input(call, STC_HEAD_LOG_SUM_EXP),
    };
    int outputs = 0;
    uint32_t wanted = h.dlosses ? attributes->flags : 0;
    h.statistics = output_if(call, !h.dlosses, &outputs);
    h.dweight = output_if(call, wanted & STC_HEAD_DWEIGHT, &outputs);
    h.dbias = output_if(call, wanted & STC_HEAD_DBIAS, &outputs);
    h.dx = output_if(call, wanted & STC_HEAD_DX, &outputs);
    return h;
}

int64_t stc_classes_among(const stc_sliced_head_call *call, int64_t first, int64_t count) {
    return stc_max(0, stc_min(count, call->classes - call->first_class - first));
}

// ---- Shapes and costs ----

static bool is_slice_count(int count) {
    return count >= 1 && count <= STC_MOST_HEAD_SLICES && (count & (count - 1)) == 0;
}

static stc_status check_operands(stc_call *call) {
    const stc_sliced_head *attributes = call->attributes;
    STC_REQUIRE(is_slice_count(attributes->slices) && is_slice_count(attributes->token_slices),
                "the counts of slices must be powers of two, up to %d", STC_MOST_HEAD_SLICES);
    STC_TRY(stc_check_head_operands(call, attributes->flags));
    int64_t columns = call->inputs[STC_HEAD_WEIGHT].type.shape[0];
    STC_REQUIRE(attributes->classes >= 1 && attributes->classes <= INT32_MAX,
                "there are %" PRId64 " classes, but there may be only 1 to %d", attributes->classes,
                INT32_MAX);
    STC_REQUIRE(columns >= 1 && columns % attributes->slices == 0 &&
                    stc_type_rows(call->inputs[STC_HEAD_X].type) % attributes->token_slices == 0,
                "the slices must be equal");
    return STC_OK;
}

static stc_status infer_statistics(stc_call *call) {
    STC_TRY(check_operands(call));
    stc_sliced_head_call h = stc_sliced_head_call_of(call);
    call->outputs[0].type = STC_TYPE(stc_dtype_widened(h.dtype), h.slices, h.tokens, 2);
    return STC_OK;
}

static stc_status infer_losses(stc_call *call) {
    stc_type statistics = call->inputs[0].type, tokens = call->inputs[1].type;
    STC_TRY(stc_require_indices(call, 1));
    STC_REQUIRE(statistics.dtype == STC_F32 || statistics.dtype == STC_F64,
                "the statistics must be f32 or f64");
    STC_REQUIRE(statistics.axes == 3 && statistics.shape[0] >= 1 &&
                    statistics.shape[1] == stc_type_elements(tokens) && statistics.shape[2] == 2,
                "the statistics must be (slices, tokens, 2)");
    tokens.dtype = statistics.dtype;
    call->output_count = 2;
    call->outputs[0].type = call->outputs[1].type = tokens;
    return STC_OK;
}

static stc_status infer_gradient(stc_call *call) {
    static const stc_head_operand order[] = {STC_HEAD_WEIGHT, STC_HEAD_BIAS, STC_HEAD_X};
    uint32_t flags = ((const stc_sliced_head *)call->attributes)->flags;
    STC_TRY(check_operands(call));
    stc_type tokens = call->inputs[STC_HEAD_TARGETS].type;
    tokens.dtype = stc_dtype_widened(call->inputs[STC_HEAD_X].type.dtype);
    STC_REQUIRE(stc_call_has(call, STC_HEAD_LOG_SUM_EXP) &&
                    stc_type_equal(call->inputs[STC_HEAD_DLOSSES].type, tokens) &&
                    stc_type_equal(call->inputs[STC_HEAD_LOG_SUM_EXP].type, tokens),
                "dlosses and log_sum_exp must have the losses' type");
    call->output_count = 0;
    for (int i = 0; i < STC_COUNT(order); i++) {
        if (!(flags >> order[i] & 1U))
            continue;
        STC_REQUIRE(stc_call_has(call, (int)order[i]), "an absent bias has no gradient");
        call->outputs[call->output_count].type = call->inputs[order[i]].type;
        call->outputs[call->output_count++].type.dtype = tokens.dtype;
    }
    STC_REQUIRE(call->output_count, "the flags must name a gradient");
    return STC_OK;
}

// As the whole head's is counted.
static double cost(const stc_call *call) {
    stc_sliced_head_call h = stc_sliced_head_call_of(call);
    int matmuls = 1 + (h.dx != NULL) + (h.dweight != NULL);
    int passes = 1 + (h.dlosses != NULL) + (h.dbias != NULL);
    return (double)h.tokens * (double)(h.slices * h.slice_columns) *
           (2.0 * matmuls * (double)h.width + 4.0 * passes * (double)stc_dtype_bytes(h.dtype));
}

// ---- The reference kernels. They have no memory for logits, and compute each as they need it.
// ----

typedef stc_sliced_head_call head;

static double rounded(const head *h, double x) {
    double cell = 0;
    stc_tensor scalar = {STC_SCALAR(h->dtype), &cell};
    stc_tensor_set(&scalar, 0, x);
    return stc_tensor_get(&scalar, 0);
}

static bool has_target(const stc_tensor *targets, int64_t token) {
    return stc_tensor_get(targets, token) != STC_IGNORE;
}

static double logit(const head *h, int64_t token, int64_t column) {
    double sum = h->bias ? stc_tensor_get(h->bias, column) : 0;
    for (int64_t i = 0; i < h->width; i++)
        sum += stc_tensor_get(h->x, token * h->width + i) *
               stc_tensor_get(h->weight, column * h->width + i);
    return rounded(h, sum);
}

static double log_sum_exp_of_slice(const head *h, int64_t token, int slice) {
    int64_t first = slice * h->slice_columns;
    int64_t end = first + stc_classes_among(h, first, h->slice_columns);
    double largest = -INFINITY, total = 0;
    for (int64_t column = first; column < end; column++)
        largest = fmax(largest, logit(h, token, column));
    for (int64_t column = first; column < end; column++) {
        double value = logit(h, token, column);
        total += value == -INFINITY ? 0 : exp(value - largest);
    }
    return largest + log(total);
}

static stc_status compute_statistics(const stc_call *call) {
    head h = stc_sliced_head_call_of(call);
    for (int64_t token = 0; token < h.tokens; token++) {
        bool scored = has_target(h.targets, token);
        int64_t target = -1;
        if (scored)
            STC_TRY(stc_read_index(h.targets, token, h.classes, &target));
        int64_t column = target - h.first_class;
        for (int slice = 0; slice < h.slices; slice++) {
            bool inside = column >= 0 && column / h.slice_columns == slice;
            int64_t at = 2 * (slice * h.tokens + token);
            stc_tensor_set(h.statistics, at, scored ? log_sum_exp_of_slice(&h, token, slice) : 0);
            stc_tensor_set(h.statistics, at + 1, inside ? logit(&h, token, column) : 0);
        }
    }
    return STC_OK;
}

static stc_status compute_losses(const stc_call *call) {
    const stc_tensor *statistics = &call->inputs[0];
    int64_t slices = statistics->type.shape[0], tokens = statistics->type.shape[1];
    for (int64_t token = 0; token < tokens; token++) {
        double largest = -INFINITY, total = 0, target = 0;
        for (int64_t at = token; at < slices * tokens; at += tokens)
            largest = fmax(largest, stc_tensor_get(statistics, 2 * at));
        for (int64_t at = token; at < slices * tokens; at += tokens) {
            total += exp(stc_tensor_get(statistics, 2 * at) - largest);
            target += stc_tensor_get(statistics, 2 * at + 1);
        }
        bool scored = has_target(&call->inputs[1], token);
        stc_tensor_set(&call->outputs[1], token, scored ? largest + log(total) : 0);
        stc_tensor_set(&call->outputs[0], token,
                       scored ? stc_tensor_get(&call->outputs[1], token) - target : 0);
    }
    return STC_OK;
}

static double dlogit(const head *h, int64_t token, int64_t column) {
    double p = exp(logit(h, token, column) - stc_tensor_get(h->log_sum_exp, token));
    bool hit = stc_tensor_get(h->targets, token) == (double)(h->first_class + column);
    return rounded(h, stc_tensor_get(h->dlosses, token) * (p - hit));
}

static double term_of_slice(const void *terms, int slice) {
    return ((const double *)terms)[slice];
}

// Row `at` of dx = dlogits weight, of dweight = dlogitsᵀ x, or of dbias, for which x is all ones.
static void multiply_row(const head *h, const stc_tensor *result, int64_t at) {
    enum { TILE = 256 };
    bool is_dx = result == h->dx, is_dbias = result == h->dbias;
    const stc_tensor *other = is_dx ? h->weight : h->x;
    int slices = is_dx ? h->slices : h->token_slices;
    int64_t each = is_dx ? h->slice_columns : h->slice_tokens, width = is_dbias ? 1 : h->width;
    for (int64_t first = 0; first < width; first += TILE) {
        int64_t count = stc_min(TILE, width - first);
        double sums[TILE][STC_MOST_HEAD_SLICES] = {{0}};
        for (int64_t k = 0; k < slices * each; k++) {
            int64_t token = is_dx ? at : k, column = is_dx ? k : at;
            if (!has_target(h->targets, token) || h->first_class + column >= h->classes)
                continue;
            double factor = dlogit(h, token, column);
            for (int64_t i = 0; i < count; i++)
                sums[i][k / each] +=
                    is_dbias ? factor : factor * stc_tensor_get(other, k * width + first + i);
        }
        for (int64_t i = 0; i < count; i++)
            stc_tensor_set(result, at * width + first + i,
                           stc_tree_sum(h->dtype, term_of_slice, sums[i], 0, slices));
    }
}

static stc_status compute_gradients(const stc_call *call) {
    head h = stc_sliced_head_call_of(call);
    for (int64_t token = 0; h.dx && token < h.tokens; token++)
        multiply_row(&h, h.dx, token);
    for (int64_t column = 0; column < h.slices * h.slice_columns; column++) {
        if (h.dweight)
            multiply_row(&h, h.dweight, column);
        if (h.dbias)
            multiply_row(&h, h.dbias, column);
    }
    return STC_OK;
}

// ---- The ops ----

enum { COMPARED_SIZE = offsetof(stc_sliced_head, flags) + sizeof(uint32_t) };

const stc_op stc_op_head_statistics = {
    .name = "head_statistics",
    .attributes_size = sizeof(stc_sliced_head),
    .compared_size = COMPARED_SIZE,
    .infer = infer_statistics,
    .cost = cost,
    .kernel = compute_statistics,
    .optional = 1U << STC_HEAD_BIAS,
};

const stc_op stc_op_head_losses = {
    .name = "head_losses",
    .infer = infer_losses,
    .kernel = compute_losses,
};

const stc_op stc_op_sliced_head_gradient = {
    .name = "sliced_head_gradient",
    .attributes_size = sizeof(stc_sliced_head),
    .compared_size = COMPARED_SIZE,
    .infer = infer_gradient,
    .cost = cost,
    .kernel = compute_gradients,
    .optional = 1U << STC_HEAD_BIAS | 1U << STC_HEAD_LOGITS,
};
