#include "ops/ops.h"

#include "base/integer.h"
#include "base/random.h"
#include "graph/graph.h"
#include "graph/keys.h"
#include "ops/rules.h"
#include "ops/totals.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    QUERY = STC_ATTENTION_QUERY,
    KEY = STC_ATTENTION_KEY,
    VALUE = STC_ATTENTION_VALUE,
    KEYS = STC_ATTENTION_RANDOM_KEYS,
    LENGTHS = STC_ATTENTION_LENGTHS,
    PAST = STC_ATTENTION_PAST,
    SLOTS = STC_ATTENTION_SLOTS,
    OUTPUT = STC_ATTENTION_OUTPUT,
    LOG_SUM_EXP = STC_ATTENTION_LOG_SUM_EXP,
    DOUTPUT = STC_ATTENTION_DOUTPUT,
    OPTIONAL = (1U << OUTPUT) - (1U << KEY),
};

static const char *const row_operand_names[] = {
    [LENGTHS] = "lengths", [PAST] = "past", [SLOTS] = "slots"};

stc_attention_shape stc_attention_shape_of(const stc_call *call) {
    const stc_attention_options *options = call->attributes;
    const int64_t *first = call->inputs[QUERY].type.shape;
    stc_attention_shape shape = {.rows = first[0], .queries = first[1], .query.stride = first[2]};
    if (stc_call_has(call, KEY)) {
        const int64_t *key = call->inputs[KEY].type.shape;
        shape.sources = key[1];
        shape.head_size = first[2] / options->heads;
        shape.key = (stc_attention_part){KEY, 0, key[2]};
        shape.value = (stc_attention_part){VALUE, 0, key[2]};
    } else {
        shape.sources = first[1];
        shape.head_size = first[2] / (options->heads + 2 * (int64_t)options->key_heads);
        shape.key = (stc_attention_part){QUERY, options->heads * shape.head_size, first[2]};
        shape.value = shape.key;
        shape.value.offset += options->key_heads * shape.head_size;
    }
    return shape;
}

static stc_status check_operands(const stc_call *call) {
    const stc_attention_options *options = call->attributes;
    stc_type query = call->inputs[QUERY].type;
    stc_type key = call->inputs[KEY].type;
    bool packed = !stc_call_has(call, KEY);
    int64_t heads = options->heads + (packed ? 2 * (int64_t)options->key_heads : 0);
    STC_REQUIRE(query.axes == 3, "input 0 must be (rows, positions, channels)");
    STC_REQUIRE(query.shape[2] > 0 && query.shape[2] % heads == 0,
                "%" PRId64 " channels do not divide into %" PRId64 " heads", query.shape[2], heads);
    if (packed)
        return STC_OK;
    int64_t width = query.shape[2] / heads * options->key_heads;
    int64_t rows = stc_call_has(call, SLOTS) ? key.shape[0] : query.shape[0];
    STC_REQUIRE(key.axes == 3 && key.shape[0] == rows && key.shape[1] > 0 &&
                    key.shape[2] == width && stc_type_equal(key, call->inputs[VALUE].type),
                "key and value must both be (%" PRId64 ", sources, %" PRId64 ")", rows, width);
    STC_REQUIRE(!options->causal || stc_call_has(call, PAST) || key.shape[1] >= query.shape[1],
                "causal attention needs at least as many keys as queries");
    STC_REQUIRE(options->causal || !stc_call_has(call, PAST), "a past needs a causal mask");
    for (int input = LENGTHS; input <= SLOTS; input++)
        STC_REQUIRE(!stc_call_has(call, input) ||
                        stc_type_equal(call->inputs[input].type, STC_TYPE(STC_I32, query.shape[0])),
                    "the %s must be i32[%" PRId64 "]", row_operand_names[input], query.shape[0]);
    return STC_OK;
}

stc_status stc_attention_check_rows(const stc_call *call) {
    const int64_t *key = call->inputs[KEY].type.shape;
    for (int input = LENGTHS; input <= SLOTS; input++) {
        const stc_tensor *tensor = &call->inputs[input];
        int64_t limit = input == SLOTS ? key[0] : key[1] + 1, unused = 0;
        for (int64_t row = 0; stc_call_has(call, input) && row < tensor->type.shape[0]; row++)
            STC_TRY(stc_status_wrap(stc_read_index(tensor, row, limit, &unused), "the %s",
                                    row_operand_names[input]));
    }
    return STC_OK;
}

static stc_status infer(stc_call *call) {
    const stc_attention_options *options = call->attributes;
    STC_TRY(stc_require_real(call, 3));
    STC_TRY(stc_require_rate(options->dropout));
    STC_REQUIRE(options->heads > 0 && options->key_heads > 0 &&
                    options->heads % options->key_heads == 0,
                "%d heads must be a positive multiple of the %d key heads", options->heads,
                options->key_heads);
    STC_TRY(check_operands(call));

    stc_attention_shape shape = stc_attention_shape_of(call);
    STC_REQUIRE(!stc_call_has(call, KEYS) || call->inputs[KEYS].type.shape[0] == shape.rows,
                "under dropout, the first axis must be the batch's %" PRId64 " rows",
                call->inputs[KEYS].type.shape[0]);
    stc_dtype dtype = call->inputs[QUERY].type.dtype;
    call->output_count = 2;
    call->outputs[0].type =
        STC_TYPE(dtype, shape.rows, shape.queries, options->heads * shape.head_size);
    call->outputs[1].type =
        STC_TYPE(stc_dtype_widened(dtype), shape.rows, options->heads, shape.queries);
    return STC_OK;
}

static stc_status infer_gradient(stc_call *call) {
    call->output_count = stc_call_has(call, KEY) ? 3 : 1;
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i].type = call->inputs[i].type;
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    if (backward->inputs[SLOTS].id) {
        stc_graph_fail(graph, "attention over a cache has no gradient; train without the slots");
        return;
    }
    stc_value inputs[] = {[OUTPUT] = backward->outputs[0],
                          [LOG_SUM_EXP] = backward->outputs[1],
                          [DOUTPUT] = backward->output_gradients[0]};
    for (int i = 0; i < OUTPUT; i++)
        inputs[i] = backward->inputs[i];
    stc_apply(graph, &stc_op_attention_gradient, backward->attributes, inputs, STC_COUNT(inputs),
              backward->input_gradients);
}

// Each pair of a query and a source that it sees takes two matmuls forward and five backward, and
// a share of the softmax. A cache is taken to be half full.
static double cost(const stc_call *call) {
    const stc_attention_options *options = call->attributes;
    stc_attention_shape shape = stc_attention_shape_of(call);
    double seen = (double)shape.sources - (options->causal ? (double)(shape.queries - 1) / 2 : 0);
    if (stc_call_has(call, PAST))
        seen = (double)shape.sources / 2;
    double pairs = (double)shape.rows * options->heads * (double)shape.queries * seen;
    double matmuls = call->input_count > DOUTPUT ? 5 : 2;
    return pairs * (matmuls * 2.5 * (double)shape.head_size + 50);
}

// One query of one head, with the sources that it sees.
typedef struct head_query {
    const stc_call *call;
    const stc_attention_options *options;
    stc_attention_shape shape;
    int64_t row, position, head;
    int64_t slot; // the row of key and value
    int64_t seen;
    int64_t output;    // its first element in the output
    int64_t statistic; // its element in log_sum_exp
} head_query;

static int64_t query_count(const stc_call *call) {
    stc_attention_shape shape = stc_attention_shape_of(call);
    return shape.rows * shape.queries * ((const stc_attention_options *)call->attributes)->heads;
}

static int64_t row_number(const stc_call *call, int input, int64_t row, int64_t fallback) {
    return stc_call_has(call, input) ? ((const int32_t *)call->inputs[input].data)[row] : fallback;
}

static head_query query_at(const stc_call *call, int64_t index) {
    head_query q = {
        .call = call, .options = call->attributes, .shape = stc_attention_shape_of(call)};
    q.head = index % q.options->heads;
    q.position = index / q.options->heads % q.shape.queries;
    q.row = index / q.options->heads / q.shape.queries;
    q.slot = row_number(call, SLOTS, q.row, q.row);
    q.seen = row_number(call, LENGTHS, q.row, q.shape.sources);
    int64_t past = row_number(call, PAST, q.row, q.shape.sources - q.shape.queries);
    if (q.options->causal)
        q.seen = stc_min(q.seen, past + q.position + 1);
    q.output = index * q.shape.head_size;
    q.statistic = (q.row * q.options->heads + q.head) * q.shape.queries + q.position;
    return q;
}

static int64_t query_element(const head_query *q) {
    return (q->row * q->shape.queries + q->position) * q->shape.query.stride +
           q->head * q->shape.head_size;
}

static int64_t source_element(const head_query *q, stc_attention_part part, int64_t source) {
    int64_t key_head = q->head / (q->options->heads / q->options->key_heads);
    return part.offset + (q->slot * q->shape.sources + source) * part.stride +
           key_head * q->shape.head_size;
}

// The dot product of a source's key or value with one head of `other`, which starts at `element`.
static double dot(const head_query *q, stc_attention_part part, int64_t source, int other,
                  int64_t element) {
    int64_t first = source_element(q, part, source);
    double sum = 0;
    for (int64_t d = 0; d < q->shape.head_size; d++)
        sum += stc_tensor_get(&q->call->inputs[part.operand], first + d) *
               stc_tensor_get(&q->call->inputs[other], element + d);
    return sum;
}

static double score(const head_query *q, int64_t source) {
    return q->options->scale * dot(q, q->shape.key, source, QUERY, query_element(q));
}

// What dropout multiplies a probability by.
static double mask(const head_query *q, int64_t source) {
    if (!stc_call_has(q->call, KEYS))
        return 1;
    uint64_t key = stc_random_derive(((const uint64_t *)q->call->inputs[KEYS].data)[q->row],
                                     (uint64_t)(q->position * q->options->heads + q->head));
    double rate = q->options->dropout;
    return stc_random_bits(key, (uint32_t)source) >= stc_dropout_threshold(rate) ? 1 / (1 - rate)
                                                                                 : 0;
}

// to[at...] += factor * from[first...], over one head.
static void add_head(const head_query *q, const stc_tensor *to, int64_t at, double factor,
                     const stc_tensor *from, int64_t first) {
    for (int64_t d = 0; d < q->shape.head_size; d++)
        stc_tensor_set(to, at + d,
                       stc_tensor_get(to, at + d) + factor * stc_tensor_get(from, first + d));
}

static stc_status add_values(const stc_call *call) {
    for (int64_t index = 0, count = query_count(call); index < count; index++) {
        head_query q = query_at(call, index);
        double largest = -INFINITY;
        double total = 0;
        for (int64_t s = 0; s < q.seen; s++)
            largest = fmax(largest, score(&q, s));
        for (int64_t s = 0; s < q.seen; s++)
            total += exp(score(&q, s) - largest);
        stc_tensor_set(&call->outputs[1], q.statistic, q.seen ? largest + log(total) : 0);
        for (int64_t s = 0; s < q.seen; s++)
            add_head(&q, &call->outputs[0], q.output,
                     exp(score(&q, s) - largest) / total * mask(&q, s),
                     &call->inputs[q.shape.value.operand], source_element(&q, q.shape.value, s));
    }
    return STC_OK;
}

// With p a probability and m its mask:  dscore = p * (m * (dy · value) - dy · y).
static stc_status add_gradients(const stc_call *call) {
    const stc_tensor *inputs = call->inputs;
    const stc_tensor *gradients = call->outputs;
    for (int64_t index = 0, count = query_count(call); index < count; index++) {
        head_query q = query_at(call, index);
        double expected = 0;
        for (int64_t d = 0; d < q.shape.head_size; d++)
            expected += stc_tensor_get(&inputs[DOUTPUT], q.output + d) *
                        stc_tensor_get(&inputs[OUTPUT], q.output + d);
        for (int64_t s = 0; s < q.seen; s++) {
            double p = exp(score(&q, s) - stc_tensor_get(&inputs[LOG_SUM_EXP], q.statistic));
            double dp = mask(&q, s) * dot(&q, q.shape.value, s, DOUTPUT, q.output);
            double dscore = q.options->scale * p * (dp - expected);
            int64_t key = source_element(&q, q.shape.key, s);
            add_head(&q, &gradients[QUERY], query_element(&q), dscore, &inputs[q.shape.key.operand],
                     key);
            add_head(&q, &gradients[q.shape.key.operand], key, dscore, &inputs[QUERY],
                     query_element(&q));
            add_head(&q, &gradients[q.shape.value.operand], source_element(&q, q.shape.value, s),
                     p * mask(&q, s), &inputs[DOUTPUT], q.output);
        }
    }
    return STC_OK;
}

static stc_status attend(const stc_call *call) {
    STC_TRY(stc_attention_check_rows(call));
    return stc_total_outputs(call, add_values);
}

static stc_status attend_gradient(const stc_call *call) {
    STC_TRY(stc_attention_check_rows(call));
    return stc_total_outputs(call, add_gradients);
}

const stc_op stc_op_attention = {
    .name = "attention",
    .attributes_size = sizeof(stc_attention_options),
    .compared_size = sizeof(stc_attention_options),
    .infer = infer,
    .gradient = differentiate,
    .cost = cost,
    .kernel = attend,
    .optional = OPTIONAL,
};

const stc_op stc_op_attention_gradient = {
    .name = "attention_gradient",
    .attributes_size = sizeof(stc_attention_options),
    .infer = infer_gradient,
    .cost = cost,
    .kernel = attend_gradient,
    .optional = OPTIONAL,
};

static stc_value apply(stc_graph *graph, stc_value first, stc_value key, stc_value value,
                       stc_attention_rows rows, stc_attention_options options) {
    if (!options.key_heads)
        options.key_heads = options.heads;
    double heads = options.heads + (key.id ? 0 : 2.0 * options.key_heads);
    if (options.scale == 0)
        options.scale = sqrt(heads / (double)stc_type_columns(stc_value_type(graph, first)));
    if (stc_graph_mode(graph) != STC_TRAIN)
        options.dropout = 0;
    // Ranks compare these bytes, and the caller's padding may hold anything.
    size_t padding = offsetof(stc_attention_options, causal) + sizeof options.causal;
    memset((char *)&options + padding, 0, offsetof(stc_attention_options, scale) - padding);
    stc_value keys = options.dropout != 0 ? stc_dropout_keys(graph, first) : STC_ABSENT;
    return STC_APPLY(graph, &stc_op_attention, &options, first, key, value, keys, rows.lengths,
                     rows.past, rows.slots);
}

stc_value stc_ragged_attention(stc_graph *graph, stc_value query, stc_value key, stc_value value,
                               stc_attention_rows rows, stc_attention_options options) {
    if (!key.id || !value.id)
        return stc_graph_fail(graph, "attention needs a key and a value");
    return apply(graph, query, key, value, rows, options);
}

stc_value stc_attention(stc_graph *graph, stc_value query, stc_value key, stc_value value,
                        stc_attention_options options) {
    return stc_ragged_attention(graph, query, key, value, (stc_attention_rows){0}, options);
}

stc_value stc_ragged_self_attention(stc_graph *graph, stc_value packed, stc_attention_rows rows,
                                    stc_attention_options options) {
    return apply(graph, packed, STC_ABSENT, STC_ABSENT, rows, options);
}

stc_value stc_self_attention(stc_graph *graph, stc_value packed, stc_attention_options options) {
    return stc_ragged_self_attention(graph, packed, (stc_attention_rows){0}, options);
}
