#include "device/cpu/kernels/attention_example.h"

// B, T, S, H, key heads, D. One key head on two threads or more takes the backward's two passes.
static const int64_t shapes[][6] = {
    {0, 5, 5, 2, 2, 4},    {1, 0, 5, 2, 1, 4},      {1, 3, 3, 1, 1, 0},     {1, 1, 1, 1, 1, 1},
    {2, 7, 7, 3, 3, 5},    {1, 64, 64, 2, 2, 32},   {1, 1, 150, 2, 1, 64},  {2, 33, 70, 4, 2, 19},
    {1, 65, 65, 1, 1, 80}, {1, 130, 201, 2, 1, 24}, {1, 161, 161, 1, 1, 41}};

static void check_example(test_rig *rig, const int64_t size[6], bool causal, double dropout) {
    example made = make_example(rig, size, causal, dropout);
    run_passes(rig, &made);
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
    run_passes(rig, &made);
    if (rig->threads == 1)
        expect_reference(rig, &made);
}

Test(attention, each_row_may_have_its_own_length_and_past) {
    on_every_cpu(4, check_ragged);
}

// The second of two causal queries sees all that a query alone does.
static void check_single(test_rig *rig) {
    static const int64_t sizes[][6] = {
        {1, 2, 2, 1, 1, 1}, {1, 2, 64, 6, 2, 64}, {1, 2, 201, 38, 2, 19}, {1, 2, 150, 2, 2, 21}};
    example made = make_example(rig, sizes[rig->index % 4], true, 0);
    if (rig->index >= 4) {
        made.attention.window = rig->index % 2 ? 17 : 100;
        made.attention.soft_cap = 1.5F;
        add_distance_bias(rig, &made, 9);
    }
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
    on_every_cpu(8, check_single);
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
    run_passes(rig, &made);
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
