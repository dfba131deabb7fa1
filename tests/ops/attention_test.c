// Attention's documents, windows, soft cap and bias, as a graph's author meets them.
#include "ops/ops.h"
#include "support/rig.h"

#include <math.h>
#include <stdlib.h>

enum { ROWS = 2, TOKENS = 9, HEADS = 2, SIZE = 3, WIDTH = HEADS * SIZE, REACH = 2 };

static const int32_t lengths[ROWS] = {9, 7};
static const int32_t positions[ROWS][TOKENS] = {{0, 1, 2, 3, 4, 5, 0, 0, 1},
                                                {0, 1, 0, 1, 2, 3, 4, 0, 0}};

static stc_value given(rig *r, stc_type type, const void *data) {
    return rig_input(r, STC_INPUT_CONSTANT, lasting_copy(&(stc_tensor){type, (void *)data}));
}

static stc_attention_rows rows_of(rig *r, const void *numbers) {
    stc_attention_rows rows = {.lengths = given(r, STC_TYPE(STC_I32, ROWS), lengths)};
    rows.documents.positions = given(r, STC_TYPE(STC_I32, ROWS, TOKENS), numbers);
    return rows;
}

// ---- The formula ----

// The rig's first inputs are the query, a key and a value of one head, and the bias.
static double plain_weight(const rig *r, stc_attention_options options, int b, int h, int t,
                           int s) {
    bool seen = t < lengths[b] && s < lengths[b] && t - positions[b][t] == s - positions[b][s] &&
                (!options.causal || s <= t) && abs(s - t) < options.window;
    double score = 0;
    for (int d = 0; d < SIZE; d++)
        score += stc_tensor_get(&r->data[0], (b * TOKENS + t) * WIDTH + h * SIZE + d) *
                 stc_tensor_get(&r->data[1], (b * TOKENS + s) * SIZE + d) / sqrt(SIZE);
    int at = r->data[3].type.axes == 4
                 ? (h * TOKENS + t) * TOKENS + s
                 : (REACH + (int)fmax(-REACH, fmin(s - t, REACH))) * HEADS + h;
    score = options.soft_cap * tanh(score / options.soft_cap) + stc_tensor_get(&r->data[3], at);
    return seen ? exp(score) : 0;
}

static stc_tensor plain_attention(const rig *r, stc_attention_options options) {
    stc_tensor y = lasting_tensor(r->data[0].type);
    for (int i = 0; i < ROWS * TOKENS * WIDTH; i++) {
        int b = i / WIDTH / TOKENS, t = i / WIDTH % TOKENS, h = i % WIDTH / SIZE;
        double sum = 0, total = 0;
        for (int s = 0; s < TOKENS; s++) {
            double weight = plain_weight(r, options, b, h, t, s);
            sum += weight * stc_tensor_get(&r->data[2], (b * TOKENS + s) * SIZE + i % SIZE);
            total += weight;
        }
        stc_tensor_set(&y, i, total > 0 ? sum / total : 0);
    }
    return y;
}

Test(attention, the_reference_is_the_plain_formula) {
    for (int variant = 0; variant < 4; variant++) {
        rig *r = rig_create(STC_F64, ROWS);
        stc_value q = VARIABLE(r, ROWS, TOKENS, WIDTH), k = VARIABLE(r, ROWS, TOKENS, SIZE);
        stc_value v = VARIABLE(r, ROWS, TOKENS, SIZE);
        stc_attention_bias bias = {0};
        if (variant / 2)
            bias.scores = PARAMETER(r, 1, HEADS, TOKENS, TOKENS);
        else
            bias.by_distance = PARAMETER(r, 2 * REACH + 1, HEADS);
        stc_attention_options options = {HEADS, 1, variant % 2, .soft_cap = 0.8, .window = 4};
        stc_value y = stc_biased_attention(r->graph, q, k, v, bias, rows_of(r, positions), options);
        stc_differentiate(r->graph, NULL, 0);
        stc_tensor expected = plain_attention(r, options);
        expect_close(&rig_run(r, y, (stc_runner_options){.eager = true})->output, &expected, 1e-14,
                     "the output");
        rig_destroy(r);
    }
}

// ---- Dropout ----

static stc_value drop_with(rig *r, stc_value packed, stc_value keys, stc_attention_rows rows) {
    stc_attention_attributes attributes = {.options = {HEADS, HEADS, .scale = 1, .dropout = 0.5}};
    stc_value inputs[STC_ATTENTION_OUTPUT] = {[STC_ATTENTION_QUERY] = packed,
                                              [STC_ATTENTION_RANDOM_KEYS] = keys,
                                              [STC_ATTENTION_LENGTHS] = rows.lengths,
                                              [STC_ATTENTION_POSITIONS] = rows.documents.positions};
    return stc_apply(r->graph, &stc_op_attention, &attributes, inputs, STC_COUNT(inputs), NULL);
}

Test(attention, with_a_key_for_each_query_a_document_draws_what_it_draws_as_a_row) {
    static const uint64_t row_keys[ROWS] = {11, 12};
    uint64_t query_keys[ROWS * TOKENS * HEADS];
    int32_t joined[ROWS * TOKENS];
    for (int i = 0; i < STC_COUNT(query_keys); i++) {
        query_keys[i] = stc_random_derive(row_keys[i / (TOKENS * HEADS)], i % (TOKENS * HEADS));
        joined[i / HEADS] = i / HEADS % TOKENS;
    }
    for (int eager = 0; eager < 2; eager++) {
        rig *r = rig_create(STC_F32, ROWS);
        stc_graph *g = r->graph;
        stc_value x = CONSTANT(r, ROWS, TOKENS, (int64_t)3 * WIDTH);
        stc_value apart =
            drop_with(r, x, given(r, STC_TYPE(STC_I64, ROWS), row_keys), (stc_attention_rows){0});
        const int64_t all = STC_COUNT(joined);
        stc_attention_rows rows = {.documents.positions =
                                       given(r, STC_TYPE(STC_I32, 1, all), joined)};
        stc_value together =
            drop_with(r, stc_reshape(g, x, STC_TYPE(STC_F32, 1, all, (int64_t)3 * WIDTH)),
                      given(r, STC_TYPE(STC_I64, 1, all, HEADS), query_keys), rows);
        stc_value difference =
            stc_subtract(g, apart, stc_reshape(g, together, stc_value_type(g, apart)));
        stc_differentiate(g, NULL, 0);
        stc_tensor zeros = lasting_tensor(stc_value_type(g, apart));
        expect_close(&rig_run(r, difference, (stc_runner_options){.eager = eager})->output, &zeros,
                     0, "the difference");
        rig_destroy(r);
    }
}

// ---- The cache ----

// Each token in turn, over a cache that holds the whole row, against all of them at once.
static void expect_tokens_alike(stc_dtype dtype, bool by_distance) {
    enum { LONG = 150 };
    rig *r = rig_create(dtype, 1);
    stc_graph *g = r->graph;
    stc_value q = CONSTANT(r, 1, LONG, WIDTH), k = CONSTANT(r, 1, LONG, SIZE);
    stc_value v = CONSTANT(r, 1, LONG, SIZE);
    stc_attention_bias bias = {0};
    if (by_distance)
        bias.by_distance = CONSTANT(r, 41, HEADS);
    else
        bias.scores = CONSTANT(r, 1, HEADS, LONG, LONG);
    stc_attention_options options = {HEADS, 1, true, .soft_cap = 2, .window = 70};
    stc_value whole = stc_biased_attention(g, q, k, v, bias, (stc_attention_rows){0}, options);
    stc_value differences = STC_ABSENT, slots = given(r, STC_TYPE(STC_I32, 1), &(int32_t){0});
    for (int32_t t = 0; t < LONG; t += 7) {
        stc_attention_rows rows = {.past = given(r, STC_TYPE(STC_I32, 1), &t), .slots = slots};
        stc_attention_bias own = bias;
        if (!by_distance)
            own.scores = stc_slice(g, bias.scores, 2, t, 1);
        stc_value y = stc_biased_attention(g, stc_slice(g, q, 1, t, 1), k, v, own, rows, options);
        y = stc_subtract(g, y, stc_slice(g, whole, 1, t, 1));
        differences = t ? stc_concatenate(g, differences, y, 1) : y;
    }
    stc_differentiate(g, NULL, 0);
    stc_tensor zeros = lasting_tensor(stc_value_type(g, differences));
    expect_close(&rig_run(r, differences, (stc_runner_options){0})->output, &zeros, 0,
                 "the differences");
    rig_destroy(r);
}

Test(attention, a_token_over_a_cache_has_its_bits_under_a_window_a_cap_and_a_bias) {
    static const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16};
    for (int variant = 0; variant < 6; variant++)
        expect_tokens_alike(dtypes[variant / 2], variant % 2);
}

// ---- Cost ----

static double mean_sources(int64_t tokens, stc_attention_attributes attributes) {
    attributes.options.heads = attributes.options.key_heads = 1;
    stc_call call = {&attributes, STC_ATTENTION_OUTPUT, .absent = ~1U};
    call.inputs[0].type = STC_TYPE(STC_F32, 1, tokens, 3);
    if (attributes.usual || attributes.longest)
        call.absent &= ~(1U << STC_ATTENTION_POSITIONS);
    double seen = stc_attention_mean_sources(&call);
    cr_assert_float_eq(stc_op_attention.cost(&call), (double)tokens * seen * 55, 1e-6);
    return seen;
}

Test(attention, its_cost_follows_the_mask) {
    static const struct {
        int64_t tokens;
        stc_attention_attributes attributes;
        double seen;
    } cases[] = {
        {10, {.options = {.causal = false}}, 10},
        {10, {.options = {.causal = true}}, 5.5},
        {10, {.options = {.causal = true, .window = 3}}, 2.7},
        {10, {.options = {.window = 3}}, 4.4},
        {10, {.options = {.window = 99}}, 10},
        {1000, {.options = {.causal = true}, .longest = 500, .usual = 10}, 5.5},
        {1000, {.options = {.window = 3}, .longest = 10}, 4.4},
        {10, {.longest = 500}, 10},
    };
    for (int i = 0; i < STC_COUNT(cases); i++)
        cr_expect_float_eq(mean_sources(cases[i].tokens, cases[i].attributes), cases[i].seen, 1e-12,
                           "case %d", i);
}

// ---- Refusals ----

Test(attention, wrong_positions_and_exceeded_bounds_fail_the_run) {
    static const struct {
        int token;
        int32_t position; // in row 1
        int64_t most, longest;
        const char *words;
    } cases[] = {
        {0, 0, 3, 6, NULL},
        {8, -5, 0, 0, NULL}, // past the row's length
        {0, 1, 0, 0, "token 0 of row 1 has position 1, but a position is 0 where"},
        {4, 3, 0, 0, "token 4 of row 1 has position 3"},
        {6, -1, 0, 0, "token 6 of row 1 has position -1"},
        {0, 0, 2, 0, "row 0 has 3 documents, more than the 2 given as `most`"},
        {0, 0, 0, 5, "the document at token 0 of row 0 is longer than the 5 tokens"},
    };
    for (int variant = 0; variant < 2 * STC_COUNT(cases); variant++) {
        int i = variant / 2;
        rig *r = rig_create(STC_F32, ROWS);
        stc_attention_rows rows = rows_of(r, positions);
        stc_tensor_set(&r->data[r->count - 1], TOKENS + cases[i].token, cases[i].position);
        rows.documents.most = cases[i].most;
        rows.documents.longest = cases[i].longest;
        stc_value y = stc_ragged_self_attention(r->graph, CONSTANT(r, ROWS, TOKENS, WIDTH), rows,
                                                (stc_attention_options){.heads = 1});
        stc_runner *runner = rig_runner(r, y, (stc_runner_options){.eager = variant % 2});
        if (cases[i].words)
            EXPECT_ERROR(stc_runner_forward(runner), STC_FAILED, cases[i].words);
        else
            EXPECT_OK(stc_runner_forward(runner));
        stc_runner_destroy(runner);
        rig_destroy(r);
    }
}

#define V(...) VARIABLE(r, __VA_ARGS__)
#define INTEGERS(...) stc_fill(r->graph, STC_TYPE(STC_I32, __VA_ARGS__), 0)

typedef struct arguments {
    stc_value key;
    stc_attention_bias bias;
    stc_attention_rows rows;
    double soft_cap;
    int64_t window;
} arguments;

static void expect_refused(rig *r, arguments a, const char *words) {
    stc_attention_options options = {2, 2, true, .soft_cap = a.soft_cap, .window = a.window};
    stc_biased_attention(r->graph, V(2, 3, 12), a.key, a.key, a.bias, a.rows, options);
    EXPECT_ERROR(stc_graph_status(r->graph), STC_INVALID, words);
    rig_destroy(r);
}

#define REFUSED(words, ...)                                                                        \
    (r = rig_create(STC_F32, 2), expect_refused(r, (arguments){__VA_ARGS__}, (words)))

Test(attention, what_does_not_fit_or_combine_is_refused_by_name) {
    rig *r = NULL;
    REFUSED("the soft cap must be a positive f32", .soft_cap = -1);
    REFUSED("the soft cap must be a positive f32", .soft_cap = NAN);
    REFUSED("the window must be 1 to", .window = -1);
    REFUSED("the lengths must be i32[2]", .rows.lengths = INTEGERS(3));
    REFUSED("slots need a key and a value of their own", .rows.slots = INTEGERS(2));
    REFUSED("positions must be i32[2, 3]", .rows.documents.positions = INTEGERS(3));
    REFUSED("must not be negative", .rows.documents = {INTEGERS(2, 3), .most = -1});
    REFUSED("documents cannot be combined with a past",
            .rows = {.past = INTEGERS(2), .documents.positions = INTEGERS(2, 3)});
    REFUSED("documents need as many keys as queries", .key = V(2, 4, 12),
            .rows.documents.positions = INTEGERS(2, 3));
    REFUSED("must be (2 or 1, 2 or 1, 3, 3)", .bias.scores = V(2, 2, 1, 3));
    REFUSED("must be (an odd count, 2)", .bias.by_distance = V(4, 2));
    REFUSED("the query's dtype", .bias.by_distance = INTEGERS(3, 2));
    REFUSED("not both", .bias = {V(1, 1, 3, 3), V(3, 2)});
}
