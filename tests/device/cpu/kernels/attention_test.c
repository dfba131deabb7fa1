#include "base/random.h"
#include "device/cpu/kernels/rig.h"

// B, T, S, H, key heads, D. One key head on two threads or more takes the backward's two passes.
static const int64_t shapes[][6] = {
    {0, 5, 5, 2, 2, 4},    {1, 0, 5, 2, 1, 4},      {1, 3, 3, 1, 1, 0},     {1, 1, 1, 1, 1, 1},
    {2, 7, 7, 3, 3, 5},    {1, 64, 64, 2, 2, 32},   {1, 1, 150, 2, 1, 64},  {2, 33, 70, 4, 2, 19},
    {1, 65, 65, 1, 1, 80}, {1, 130, 201, 2, 1, 24}, {1, 161, 161, 1, 1, 41}};

// Its keys and values are interleaved, and the last ones end with their array. All rows have a gap.
typedef struct example {
    stc_cpu_attention attention;
    int64_t query_count, key_count, output_count;
    float *doutput, *dquery, *dkey, *dvalue;
} example;

static int64_t span(int64_t rows, int64_t width, int64_t stride) {
    return rows > 0 ? (rows - 1) * stride + width : 0;
}

static example make_example(test_rig *rig, const int64_t size[6], bool causal, double dropout) {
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

static void run_both_passes(const test_rig *rig, const example *made) {
    stc_cpu_attend(&rig->cpu, &made->attention);
    stc_cpu_attention_gradient(&rig->cpu, &made->attention, made->doutput, made->dquery, made->dkey,
                               made->dvalue);
}

static double dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

typedef struct reference {
    double *output, *log_sum_exp, *dquery, *dsources; // dsources is laid out as key and value
    double *probabilities, *gains;                    // (S), of one query
} reference;

// Both passes for query t of head h of row b, by the textbook.
static void add_query(const example *made, int64_t b, int64_t h, int64_t t, const reference *sums) {
    const stc_cpu_attention *a = &made->attention;
    const float *key = a->key, *value = a->value;
    int64_t size = a->head_size, seen = a->lengths ? a->lengths[b] : a->sources;
    int64_t horizon = t + 1 + (a->past ? a->past[b] : a->sources - a->queries);
    seen = a->causal && horizon < seen ? horizon : seen;
    int64_t query = (b * a->queries + t) * a->query_stride + h * size;
    int64_t output = ((b * a->queries + t) * a->heads + h) * size;
    int64_t first = b * a->sources * a->key_stride + h / (a->heads / a->key_heads) * size;
    uint64_t random_key = a->keys ? stc_random_derive(a->keys[b], t * a->heads + h) : 0;
    double *p = sums->probabilities, *gains = sums->gains, total = 0, baseline = 0;
    for (int64_t s = 0, at = first; s < seen; s++, at += a->key_stride) {
        total += p[s] = exp(a->scale * dot(a->query + query, key + at, size));
        bool kept = stc_random_bits(random_key, s) >= stc_dropout_threshold(a->dropout);
        gains[s] = kept / (1 - a->dropout);
    }
    sums->log_sum_exp[(b * a->heads + h) * a->queries + t] = seen ? log(total) : 0;
    for (int64_t s = 0, at = first; s < seen; s++, at += a->key_stride) {
        p[s] /= total;
        baseline += p[s] * gains[s] * dot(made->doutput + output, value + at, size);
    }
    for (int64_t s = 0, at = first; s < seen; s++, at += a->key_stride) {
        double dprobability = gains[s] * dot(made->doutput + output, value + at, size);
        double dscore = a->scale * p[s] * (dprobability - baseline);
        for (int64_t i = 0; i < size; i++) {
            sums->output[output + i] += p[s] * gains[s] * value[at + i];
            sums->dquery[query + i] += dscore * key[at + i];
            sums->dsources[at + i] += dscore * a->query[query + i];
            sums->dsources[value - key + at + i] += p[s] * gains[s] * made->doutput[output + i];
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

static void expect_reference(test_rig *rig, const example *made) {
    const stc_cpu_attention *a = &made->attention;
    int64_t queries = a->rows * a->heads * a->queries;
    reference sums = {zero_doubles(rig, made->output_count), zero_doubles(rig, queries),
                      zero_doubles(rig, made->query_count),  zero_doubles(rig, made->key_count),
                      zero_doubles(rig, a->sources),         zero_doubles(rig, a->sources)};
    for (int64_t i = 0; i < queries; i++)
        add_query(made, i / a->queries / a->heads, i / a->queries % a->heads, i % a->queries,
                  &sums);
    expect_rows(rig, "output", made->output_count, 1, 1, a->output, sums.output);
    expect_rows(rig, "log_sum_exp", queries, 1, 1, a->log_sum_exp, sums.log_sum_exp);
    expect_rows(rig, "dquery", made->query_count, a->heads * a->head_size, a->query_stride,
                made->dquery, sums.dquery);
    expect_rows(rig, "dkey and dvalue", made->key_count, 2 * a->key_heads * a->head_size,
                a->key_stride, made->dkey, sums.dsources);
}

static void check_example(test_rig *rig, const int64_t size[6], bool causal, double dropout) {
    example made = make_example(rig, size, causal, dropout);
    run_both_passes(rig, &made);
    if (rig->threads == 1)
        expect_reference(rig, &made);
}

static void check_plain(test_rig *rig) {
    check_example(rig, shapes[rig->index / 2], rig->index % 2, 0);
}

Test(attention, both_passes_agree_with_double_precision_with_and_without_the_mask) {
    on_every_cpu(2 * COUNT_OF(shapes), check_plain);
}

static void check_dropout(test_rig *rig) {
    check_example(rig, shapes[rig->index], rig->index % 3, rig->index % 2 ? 0.1 : 0.6);
}

Test(attention, both_passes_drop_what_the_scalar_generator_drops) {
    on_every_cpu(COUNT_OF(shapes), check_dropout);
}

static void check_ragged(test_rig *rig) {
    static const int32_t lengths[] = {131, 0, 64, 1, 77}, past[] = {61, 5, 0, 131, 20};
    example made = make_example(rig, (int64_t[]){rig->index < 2 ? 5 : 1, 70, 131, 2, 1, 11},
                                rig->index % 2, 0.2);
    made.attention.lengths = rig->index < 2 ? lengths : lengths + 4;
    made.attention.past = rig->index < 2 ? past : past + 4;
    run_both_passes(rig, &made);
    if (rig->threads == 1)
        expect_reference(rig, &made);
}

Test(attention, each_row_may_have_its_own_length_and_past) {
    on_every_cpu(4, check_ragged);
}

// The second of two causal queries sees all that a query alone does.
static void check_single(test_rig *rig) {
    static const int64_t sizes[][6] = {
        {1, 2, 2, 1, 1, 1}, {1, 2, 64, 6, 2, 64}, {1, 2, 201, 38, 2, 19}};
    example made = make_example(rig, sizes[rig->index], true, 0);
    const stc_cpu_attention *both = &made.attention;
    int64_t width = both->heads * both->head_size;
    stc_cpu_attention single = *both;
    single.queries = 1;
    single.query += both->query_stride;
    single.output = blank_floats(rig, width);
    single.log_sum_exp = blank_floats(rig, both->heads);
    stc_cpu_attend(&rig->cpu, both);
    stc_cpu_attend(&rig->cpu, &single);
    expect_same_bits(rig, "output", width, single.output, both->output + width);
    for (int64_t h = 0; h < both->heads; h++)
        expect_same_bits(rig, "log_sum_exp", 1, single.log_sum_exp + h,
                         both->log_sum_exp + 2 * h + 1);
}

Test(attention, a_query_alone_has_the_bits_that_it_has_in_a_block) {
    on_every_cpu(3, check_single);
}

static void check_few_sources(test_rig *rig) {
    check_example(rig, (int64_t[]){2, 70, (int64_t)3 * rig->index, 2, 1, 9}, false, 0);
}

Test(attention, there_may_be_fewer_sources_than_queries_or_none) {
    on_every_cpu(2, check_few_sources);
}

// One source outscores all others by thousands, so that its value is every query's output.
static void check_large_scores(test_rig *rig) {
    const int64_t winner = (int64_t)70 * rig->index;
    example made = make_example(rig, (int64_t[]){1, 20, 150, 1, 1, 8}, false, 0);
    const stc_cpu_attention *a = &made.attention;
    for (int64_t t = 0; t < a->queries; t++)
        ((float *)a->query)[t * a->query_stride] = 100;
    ((float *)a->key)[winner * a->key_stride] = 100;
    stc_cpu_attend(&rig->cpu, a);
    for (int64_t t = 0; t < a->queries; t++)
        expect_same_bits(rig, "output", a->head_size, a->output + t * a->head_size,
                         (const float *)a->value + winner * a->key_stride);
}

Test(attention, scores_far_beyond_the_range_of_exp_do_not_overflow) {
    on_every_cpu(3, check_large_scores);
}

static void check_nan(test_rig *rig) {
    const int64_t spoiled = (int64_t)33 * rig->index;
    example made = make_example(rig, (int64_t[]){1, 100, 100, 1, 1, 8}, true, 0);
    const stc_cpu_attention *a = &made.attention;
    ((float *)a->key)[spoiled * a->key_stride] = NAN;
    run_both_passes(rig, &made);
    for (int64_t t = 0; t < spoiled; t++)
        expect_near(rig, "output", t, a->output[t * a->head_size], 0, 1);
    for (int64_t t = spoiled; t < a->queries; t++) {
        expect_nan(rig, "output", t, a->output[t * a->head_size]);
        expect_nan(rig, "log_sum_exp", t, a->log_sum_exp[t]);
        expect_nan(rig, "dquery", t, made.dquery[t * a->query_stride]);
    }
}

Test(attention, a_nan_in_a_key_reaches_the_outputs_that_see_it_and_no_other) {
    on_every_cpu(4, check_nan);
}

Test(attention, the_workspace_does_not_grow_with_the_length) {
    stc_cpu_attention brief = {1, 64, 64, 12, 12, 64, .causal = true}, lengthy = brief;
    lengthy.queries = lengthy.sources = 1 << 20;
    cr_assert(stc_cpu_attention_workspace(stc_isa_at(0), &lengthy) ==
              stc_cpu_attention_workspace(stc_isa_at(0), &brief));
}
