// The reference kernels of attention, one query and one source at a time.
#include "ops/attention/attention.h"

#include "base/integer.h"
#include "base/random.h"
#include "base/status.h"
#include "ops/totals.h"

#include <float.h>
#include <math.h>

// One query of one head, with the sources that it sees.
typedef struct head_query {
    const stc_call *call;
    const stc_attention_options *options;
    stc_attention_shape shape;
    int64_t row, position, head;
    int64_t slot;       // the row of key and value
    int64_t place;      // the source at a distance of 0
    int64_t start;      // the first source of its document
    int64_t first, end; // it sees the sources from the one up to the other
    int64_t output;     // its first element in the output
    int64_t statistic;  // its element in log_sum_exp
} head_query;

static int64_t query_count(const stc_call *call) {
    stc_attention_shape shape = stc_attention_shape_of(call);
    return shape.rows * shape.queries * ((const stc_attention_options *)call->attributes)->heads;
}

static void keep_to_document(head_query *q) {
    const int32_t *positions =
        (const int32_t *)q->call->inputs[POSITIONS].data + q->row * q->shape.queries;
    int64_t length = q->end;
    q->end = 0;
    if (q->position >= length)
        return;
    q->first = q->start = q->position - positions[q->position];
    q->end = q->position + 1;
    while (q->end < length && positions[q->end] != 0)
        q->end++;
}

static head_query query_at(const stc_call *call, int64_t index) {
    head_query q = {
        .call = call, .options = call->attributes, .shape = stc_attention_shape_of(call)};
    q.head = index % q.options->heads;
    q.position = index / q.options->heads % q.shape.queries;
    q.row = index / q.options->heads / q.shape.queries;
    q.slot = stc_attention_row_number(call, SLOTS, q.row, q.row);
    q.place =
        stc_attention_row_number(call, PAST, q.row, q.shape.sources - q.shape.queries) + q.position;
    q.end = stc_attention_row_number(call, LENGTHS, q.row, q.shape.sources);
    if (stc_call_has(call, POSITIONS))
        keep_to_document(&q);
    if (q.options->causal)
        q.end = stc_min(q.end, q.place + 1);
    if (q.options->window) {
        q.first = stc_max(q.first, q.place - q.options->window + 1);
        q.end = stc_min(q.end, q.place + q.options->window);
    }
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

static int64_t bias_element(const head_query *q, int64_t source) {
    int input = stc_attention_bias_input(q->call);
    const int64_t *shape = q->call->inputs[input].type.shape;
    if (input == SCORE_BIAS) {
        int64_t matrix = q->row % shape[0] * shape[1] + q->head % shape[1];
        return (matrix * shape[2] + q->position) * shape[3] + source;
    }
    int64_t row = stc_min(stc_max(shape[0] / 2 + source - q->place, 0), shape[0] - 1);
    return row * shape[1] + q->head;
}

// The score before its bias.
static double capped(const head_query *q, int64_t source) {
    double scaled = q->options->scale * dot(q, q->shape.key, source, QUERY, query_element(q));
    double cap = q->options->soft_cap;
    return cap > 0 ? cap * tanh(scaled / cap) : scaled;
}

static double score(const head_query *q, int64_t source) {
    int bias = stc_attention_bias_input(q->call);
    if (!stc_call_has(q->call, bias))
        return capped(q, source);
    return capped(q, source) + stc_tensor_get(&q->call->inputs[bias], bias_element(q, source));
}

// What dropout multiplies a probability by.
static double mask(const head_query *q, int64_t source) {
    if (!stc_call_has(q->call, KEYS))
        return 1;
    const uint64_t *keys = q->call->inputs[KEYS].data;
    int64_t number = q->position * q->options->heads + q->head;
    uint64_t key = q->call->inputs[KEYS].type.axes == 1
                       ? stc_random_derive(keys[q->row], (uint64_t)number)
                       : keys[q->row * q->shape.queries * q->options->heads + number];
    double rate = q->options->dropout;
    uint32_t bits = stc_random_bits(key, (uint32_t)(source - q->start));
    return bits >= stc_dropout_threshold(rate) ? 1 / (1 - rate) : 0;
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
        double largest = -DBL_MAX;
        double total = 0;
        for (int64_t s = q.first; s < q.end; s++)
            largest = fmax(largest, score(&q, s));
        for (int64_t s = q.first; s < q.end; s++)
            total += exp(score(&q, s) - largest);
        if (total == 0)
            continue;
        stc_tensor_set(&call->outputs[1], q.statistic, largest + log(total));
        for (int64_t s = q.first; s < q.end; s++)
            add_head(&q, &call->outputs[0], q.output,
                     exp(score(&q, s) - largest) / total * mask(&q, s),
                     &call->inputs[q.shape.value.operand], source_element(&q, q.shape.value, s));
    }
    return STC_OK;
}

// dy · y
static double baseline_of(const head_query *q) {
    double sum = 0;
    for (int64_t d = 0; d < q->shape.head_size; d++)
        sum += stc_tensor_get(&q->call->inputs[DOUTPUT], q->output + d) *
               stc_tensor_get(&q->call->inputs[OUTPUT], q->output + d);
    return sum;
}

static double probability(const head_query *q, int64_t source) {
    return exp(score(q, source) - stc_tensor_get(&q->call->inputs[LOG_SUM_EXP], q->statistic));
}

// With p a probability and m its mask, a score's gradient is p * (m * (dy · value) - dy · y).
static double score_gradient(const head_query *q, int64_t source, double p, double baseline) {
    return p * (mask(q, source) * dot(q, q->shape.value, source, DOUTPUT, q->output) - baseline);
}

// The derivative of a score by query · key.
static double slope(const head_query *q, int64_t source) {
    double ratio = q->options->soft_cap > 0 ? capped(q, source) / q->options->soft_cap : 0;
    return q->options->scale * (1 - ratio * ratio);
}

static stc_status add_gradients(const stc_call *call) {
    const stc_tensor *inputs = call->inputs;
    const stc_tensor *gradients = call->outputs;
    for (int64_t index = 0, count = query_count(call); index < count; index++) {
        head_query q = query_at(call, index);
        double baseline = baseline_of(&q);
        for (int64_t s = q.first; s < q.end; s++) {
            double p = probability(&q, s);
            double ddot = slope(&q, s) * score_gradient(&q, s, p, baseline);
            int64_t key = source_element(&q, q.shape.key, s);
            add_head(&q, &gradients[QUERY], query_element(&q), ddot, &inputs[q.shape.key.operand],
                     key);
            add_head(&q, &gradients[q.shape.key.operand], key, ddot, &inputs[QUERY],
                     query_element(&q));
            add_head(&q, &gradients[q.shape.value.operand], source_element(&q, q.shape.value, s),
                     p * mask(&q, s), &inputs[DOUTPUT], q.output);
        }
    }
    return STC_OK;
}

static stc_status add_bias_gradient(const stc_call *call) {
    const stc_tensor *dbias = &call->outputs[0];
    for (int64_t index = 0, count = query_count(call); index < count; index++) {
        head_query q = query_at(call, index);
        double baseline = baseline_of(&q);
        for (int64_t s = q.first; s < q.end; s++) {
            int64_t at = bias_element(&q, s);
            double dscore = score_gradient(&q, s, probability(&q, s), baseline);
            stc_tensor_set(dbias, at, stc_tensor_get(dbias, at) + dscore);
        }
    }
    return STC_OK;
}

stc_status stc_attention_reference(const stc_call *call) {
    STC_TRY(stc_attention_check_rows(call));
    return stc_total_outputs(call, add_values);
}

stc_status stc_attention_gradient_reference(const stc_call *call) {
    STC_TRY(stc_attention_check_rows(call));
    return stc_total_outputs(call, add_gradients);
}

stc_status stc_attention_bias_gradient_reference(const stc_call *call) {
    STC_TRY(stc_attention_check_rows(call));
    return stc_total_outputs(call, add_bias_gradient);
}
