#include "device/cpu/kernels/attention_example.h"

#include "base/random.h"

#include <stdlib.h>

static int64_t span(int64_t rows, int64_t width, int64_t stride) {
    return rows > 0 ? (rows - 1) * stride + width : 0;
}

example make_example(test_rig *rig, const int64_t size[6], bool causal, double dropout) {
    example made = {.attention = {size[0], size[1], size[2], size[3], size[4], size[5],
                                  .causal = causal, .scale = 0.4F, .dropout = dropout}};
    stc_cpu_attention *a = &made.attention;
    int64_t width = a->heads * a->head_size, key_width = a->key_heads * a->head_size;
    a->query_stride = width + 3;
    a->key_stride = 2 * key_width + 1;
    made.query_count = span(a->rows * a->queries, width, a->query_stride);
    made.key_count = span(a->rows * a->sources, 2 * key_width, a->key_stride);
    made.output_count = a->rows * a->queries * width;
    int64_t value_offset = made.key_count ? key_width : 0;

    a->keys = dropout > 0 ? random_keys(rig, a->rows) : NULL;
    a->query = random_floats(rig, made.query_count, -2, 2);
    a->key = random_floats(rig, made.key_count, -1, 1);
    a->value = (const float *)a->key + value_offset;
    a->output = blank_floats(rig, made.output_count);
    a->log_sum_exp = blank_floats(rig, a->rows * a->heads * a->queries);
    made.doutput = random_floats(rig, made.output_count, -1, 1);
    made.dquery = blank_floats(rig, made.query_count);
    made.dkey = blank_floats(rig, made.key_count);
    made.dvalue = made.dkey + value_offset;
    provide_workspace(rig, stc_cpu_attention_workspace(rig->cpu.isa, a));
    return made;
}

static float *make_bias(test_rig *rig, example *made, int64_t count) {
    made->bias_count = count;
    made->dbias = blank_floats(rig, count);
    return random_floats(rig, count, -2, 2);
}

float *add_score_bias(test_rig *rig, example *made, int64_t rows, int64_t heads) {
    stc_cpu_attention *a = &made->attention;
    float *bias = make_bias(rig, made, rows * heads * a->queries * a->sources);
    a->score_bias = bias;
    a->bias_rows = rows;
    a->bias_heads = heads;
    return bias;
}

float *add_distance_bias(test_rig *rig, example *made, int64_t reach) {
    float *bias = make_bias(rig, made, (2 * reach + 1) * made->attention.heads);
    made->attention.distance_bias = bias;
    made->attention.bias_reach = reach;
    return bias;
}

void run_passes(const test_rig *rig, const example *made) {
    stc_cpu_attend(&rig->cpu, &made->attention);
    stc_cpu_attention_gradient(&rig->cpu, &made->attention, made->doutput, made->dquery, made->dkey,
                               made->dvalue);
    if (made->dbias)
        stc_cpu_attention_bias_gradient(&rig->cpu, &made->attention, made->doutput, made->dbias);
}

static double dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

// Query t of head h of row b.
typedef struct query_index {
    int64_t b, h, t;
} query_index;

static int64_t distance_to(const stc_cpu_attention *a, query_index q, int64_t s) {
    return s - q.t - (a->past ? a->past[q.b] : a->sources - a->queries);
}

static int64_t document_start(const stc_cpu_attention *a, int64_t b, int64_t t) {
    return a->positions ? t - a->positions[b * a->queries + t] : 0;
}

static bool sees(const stc_cpu_attention *a, query_index q, int64_t s) {
    int64_t length = a->lengths ? a->lengths[q.b] : a->sources, distance = distance_to(a, q, s);
    if (s >= length || (a->positions && q.t >= length))
        return false;
    return document_start(a, q.b, s) == document_start(a, q.b, q.t) &&
           (!a->causal || distance <= 0) && (!a->window || llabs(distance) < a->window);
}

static int64_t bias_element(const stc_cpu_attention *a, query_index q, int64_t s) {
    if (a->score_bias) {
        int64_t matrix = q.b % a->bias_rows * a->bias_heads + q.h % a->bias_heads;
        return (matrix * a->queries + q.t) * a->sources + s;
    }
    int64_t distance = distance_to(a, q, s), reach = a->bias_reach;
    distance = distance < -reach ? -reach : distance;
    return (reach + (distance > reach ? reach : distance)) * a->heads + q.h;
}

static double dropout_gain(const stc_cpu_attention *a, query_index q, int64_t s) {
    if (!a->keys)
        return 1;
    int64_t number = q.t * a->heads + q.h;
    uint64_t key = a->has_query_keys ? a->keys[q.b * a->queries * a->heads + number]
                                     : stc_random_derive(a->keys[q.b], number);
    uint32_t bits = stc_random_bits(key, s - document_start(a, q.b, q.t));
    return (bits >= stc_dropout_threshold(a->dropout)) / (1 - a->dropout);
}

typedef struct reference {
    double *output, *log_sum_exp, *dquery, *dsources; // dsources is laid out as key and value
    double *dbias, *dbias_terms;                      // the latter adds up their magnitudes
    double *probabilities, *slopes;                   // (S), of one query
} reference;

// Leaves a probability of 0 for each source that the query does not see.
static void find_probabilities(const stc_cpu_attention *a, query_index q, const float *query,
                               const float *keys, const reference *sums) {
    const float *bias = a->score_bias ? a->score_bias : a->distance_bias;
    double *p = sums->probabilities, total = 0;
    for (int64_t s = 0; s < a->sources; s++) {
        p[s] = 0;
        if (!sees(a, q, s))
            continue;
        double score = a->scale * dot(query, keys + s * a->key_stride, a->head_size);
        sums->slopes[s] = a->soft_cap > 0 ? pow(cosh(score / a->soft_cap), -2) : 1;
        score = a->soft_cap > 0 ? a->soft_cap * tanh(score / a->soft_cap) : score;
        total += p[s] = exp(score + (bias ? bias[bias_element(a, q, s)] : 0));
    }
    sums->log_sum_exp[(q.b * a->heads + q.h) * a->queries + q.t] = total > 0 ? log(total) : 0;
    for (int64_t s = 0; total > 0 && s < a->sources; s++)
        p[s] /= total;
}

static void add_query(const example *made, query_index q, const reference *sums) {
    const stc_cpu_attention *a = &made->attention;
    const float *key = a->key, *value = a->value;
    const int64_t size = a->head_size;
    int64_t query = (q.b * a->queries + q.t) * a->query_stride + q.h * size;
    int64_t output = ((q.b * a->queries + q.t) * a->heads + q.h) * size;
    int64_t first = q.b * a->sources * a->key_stride + q.h / (a->heads / a->key_heads) * size;
    find_probabilities(a, q, a->query + query, key + first, sums);
    const double *p = sums->probabilities;
    double baseline = 0;
    for (int64_t s = 0, at = first; s < a->sources; s++, at += a->key_stride)
        if (p[s] > 0)
            baseline +=
                p[s] * dropout_gain(a, q, s) * dot(made->doutput + output, value + at, size);
    for (int64_t s = 0, at = first; s < a->sources; s++, at += a->key_stride) {
        if (p[s] == 0)
            continue;
        double gain = dropout_gain(a, q, s);
        double dscore = p[s] * (gain * dot(made->doutput + output, value + at, size) - baseline);
        if (made->dbias) {
            sums->dbias[bias_element(a, q, s)] += dscore;
            sums->dbias_terms[bias_element(a, q, s)] += fabs(dscore);
        }
        dscore *= a->scale * sums->slopes[s];
        for (int64_t i = 0; i < size; i++) {
            sums->output[output + i] += p[s] * gain * value[at + i];
            sums->dquery[query + i] += dscore * key[at + i];
            sums->dsources[at + i] += dscore * a->query[query + i];
            sums->dsources[value - key + at + i] += p[s] * gain * made->doutput[output + i];
        }
    }
}

// The gaps between rows must be left as they were.
static void expect_rows(const test_rig *rig, const char *what, int64_t count, int64_t width,
                        int64_t stride, const float *actual, const double *expected) {
    for (int64_t i = 0; i < count; i++) {
        if (i % stride < width)
            expect_near(rig, what, i, actual[i], expected[i], 5e-6 * (1 + fabs(expected[i])));
        else
            expect_nan(rig, what, i, actual[i]);
    }
}

void expect_reference(test_rig *rig, const example *made) {
    const stc_cpu_attention *a = &made->attention;
    int64_t queries = a->rows * a->heads * a->queries;
    reference sums = {zero_doubles(rig, made->output_count), zero_doubles(rig, queries),
                      zero_doubles(rig, made->query_count),  zero_doubles(rig, made->key_count),
                      zero_doubles(rig, made->bias_count),   zero_doubles(rig, made->bias_count),
                      zero_doubles(rig, a->sources),         zero_doubles(rig, a->sources)};
    for (int64_t i = 0; i < queries; i++)
        add_query(
            made,
            (query_index){i / a->queries / a->heads, i / a->queries % a->heads, i % a->queries},
            &sums);
    for (int64_t i = 0; i < made->bias_count; i++)
        expect_near(rig, "dbias", i, made->dbias[i], sums.dbias[i],
                    5e-6 * (1 + fabs(sums.dbias[i])) + 2e-7 * sums.dbias_terms[i]);
    expect_rows(rig, "output", made->output_count, 1, 1, a->output, sums.output);
    expect_rows(rig, "log_sum_exp", queries, 1, 1, a->log_sum_exp, sums.log_sum_exp);
    expect_rows(rig, "dquery", made->query_count, a->heads * a->head_size, a->query_stride,
                made->dquery, sums.dquery);
    expect_rows(rig, "dkey and dvalue", made->key_count, 2 * a->key_heads * a->head_size,
                a->key_stride, made->dkey, sums.dsources);
}
