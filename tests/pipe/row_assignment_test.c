// Sharing rows of drawn lengths among padding-free micro-batches.
#include "pipe/padding_free.h"

#include "base/integer.h"
#include "support/expect.h"

#include <math.h>

typedef struct workload {
    int64_t batch_rows, rows, length; // `rows` in a micro-batch, padded to `length`
    double median, spread;            // of log-normal lengths
    bool balanced;
} workload;

typedef struct outcome {
    double padding;         // as a share of the tokens
    double imbalance;       // the mean of the fullest micro-batch's tokens over the average's
    double overflows;       // the share of batches with further micro-batches
    int64_t most_documents; // that a micro-batch is compiled for
} outcome;

static int32_t draw_length(workload w, int64_t row) {
    double length = w.median * exp(w.spread * stc_random_normal(5, (uint64_t)row));
    return (int32_t)fmin(length, (double)w.length);
}

static stc_row_statistics measure(workload w, int64_t rows) {
    double sum = 0, squares = 0;
    for (int64_t row = 0; row < rows; row++) {
        sum += draw_length(w, row);
        squares += pow(draw_length(w, row), 2);
    }
    double mean = sum / (double)rows;
    return (stc_row_statistics){.mean_length = mean,
                                .length_deviation =
                                    sqrt(fmax(squares / (double)rows - mean * mean, 0))};
}

static void expect_each_row_once(const stc_row_assignment *a, const stc_assignment_rules *rules,
                                 const int32_t *lengths, int64_t rows) {
    bool *seen = lasting(rows);
    int64_t next = 0;
    cr_assert_geq(a->count, rules->count);
    for (const stc_assigned_rows *each = a->micro_batches; each < a->micro_batches + a->count;
         each++) {
        int64_t tokens = 0;
        bool valid = each->first == next && each->count >= 1 && each->count <= rules->most_rows;
        for (; next < each->first + each->count; next++) {
            stc_batch_row row = a->rows[next];
            valid &= !seen[row.index] && row.length == lengths[row.index] &&
                     (rules->balanced || row.index == next);
            seen[row.index] = true;
            tokens += row.length;
        }
        valid &= tokens == each->tokens && tokens <= rules->sizes->lengths[0];
        cr_assert(valid && (!rules->balanced || each->count == 1 || tokens <= rules->most_tokens));
    }
    cr_assert_eq(next, rows);
}

static outcome assign_batches(workload w, int batches) {
    stc_padding_free_options options = {true, w.balanced, measure(w, batches * w.batch_rows),
                                        w.batch_rows, 0};
    stc_length_buckets sizes = {.count = 1, .lengths = {w.length}};
    stc_flat_sizes chosen = stc_choose_flat_sizes(&options, (stc_batch){0}, w.rows, 0, &sizes);
    for (int i = 1; i < sizes.count; i++)
        cr_assert(sizes.lengths[i] > 0 && sizes.lengths[i] < sizes.lengths[i - 1]);
    stc_assignment_rules rules = chosen.rules;
    rules.count = stc_divide_up(w.batch_rows, w.rows);
    rules.sizes = &sizes;

    stc_heap heap = {0};
    stc_row_assignment a = {0};
    EXPECT_OK(stc_row_assignment_reserve(&a, &heap, w.batch_rows));
    int32_t *lengths = lasting(w.batch_rows * (int64_t)sizeof *lengths);
    outcome mean = {.most_documents = chosen.flattening.most};
    for (int batch = 0; batch < batches; batch++) {
        for (int64_t row = 0; row < w.batch_rows; row++)
            lengths[row] = draw_length(w, batch * w.batch_rows + row);
        EXPECT_OK(stc_measure_rows(&options, (stc_batch){0}, lengths, w.batch_rows, a.rows));
        stc_assign_rows(&a, w.batch_rows, &rules);
        expect_each_row_once(&a, &rules, lengths, w.batch_rows);
        cr_assert_leq(a.count, chosen.most_passes * rules.count);
        double tokens = 0, padded = 0, fullest = 0;
        for (int64_t j = 0; j < a.count; j++) {
            tokens += (double)a.micro_batches[j].tokens;
            padded +=
                (double)sizes.lengths[stc_length_bucket_for(&sizes, a.micro_batches[j].tokens)];
            fullest = fmax(fullest, (double)a.micro_batches[j].tokens);
        }
        mean.padding += (padded / tokens - 1) / batches;
        mean.imbalance += fullest * (double)a.count / tokens / batches;
        mean.overflows += (a.count > rules.count) / (double)batches;
    }
    stc_heap_clear(&heap);
    return mean;
}

Test(row_assignment, every_row_goes_to_one_micro_batch_that_has_room) {
    for (uint32_t i = 0; i < 300; i++) {
        workload w = {.batch_rows = 1 + stc_random_bits(1, i) % (i % 10 ? 40 : 700),
                      .length = 1 + stc_random_bits(2, i) % (i % 3 ? 300 : 100000),
                      .median = 0.5 + stc_random_bits(3, i) % 200,
                      .spread = i % 4 * 0.6,
                      .balanced = i % 5 > 0};
        w.rows = 1 + stc_random_bits(4, i) % stc_min(w.batch_rows, i % 2 ? 4 : 100);
        assign_batches(w, 3);
    }
}

Test(row_assignment, balanced_micro_batches_are_nearly_equal_and_nearly_full) {
    static const workload usual[] = {{16, 4, 320, 90, 0.6, true},
                                     {8, 2, 400, 150, 0.3, true},
                                     {256, 16, 4096, 350, 0.8, true},
                                     {2048, 4, 800, 200, 0.5, true}};
    for (int i = 0; i < STC_COUNT(usual); i++) {
        outcome mean = assign_batches(usual[i], (int)(8192 / usual[i].batch_rows));
        cr_expect_lt(mean.padding, 0.015, "workload %d", i);
        cr_expect_lt(mean.imbalance, 1.12, "workload %d", i);
        cr_expect_lt(mean.overflows, 0.03, "workload %d", i);
    }
}

Test(row_assignment, pairs_of_short_rows_are_nearly_full_too) {
    cr_expect_lt(assign_batches((workload){16, 2, 311, 90, 0.6, true}, 512).padding, 0.015);
}

Test(row_assignment, equal_rows_that_do_not_divide_evenly_still_fit) {
    outcome mean = assign_batches((workload){10, 4, 128, 96, 0, true}, 1);
    cr_expect_eq(mean.overflows, 0);
    cr_expect_lt(mean.padding, 0.035);
}

Test(row_assignment, balancing_needs_room_for_few_more_documents_than_the_average) {
    static const struct {
        workload workload;
        int64_t most;
    } cases[] = {{{16, 4, 320, 90, 0.6, true}, 5},      {{8, 2, 400, 150, 0.3, true}, 3},
                 {{256, 16, 4096, 350, 0.8, true}, 20}, {{16, 16, 4096, 350, 0.8, true}, 16},
                 {{16, 4, 1024, 1000, 0.01, true}, 4},  {{16, 4, 320, 90, 0.6, false}, 4}};
    for (int i = 0; i < STC_COUNT(cases); i++)
        cr_expect_leq(assign_batches(cases[i].workload, 32).most_documents, cases[i].most,
                      "workload %d", i);
}

// No 23 sizes do much better for a single row: about 11% of the spread.
Test(row_assignment, rows_in_order_are_filled_up_by_a_few_percent) {
    static const struct {
        workload workload;
        double padding;
    } cases[] = {{{16, 1, 2048, 300, 0.3, false}, 0.04},   {{16, 1, 2048, 300, 0.6, false}, 0.07},
                 {{16, 1, 4096, 350, 0.8, false}, 0.09},   {{16, 2, 2048, 300, 0.6, false}, 0.055},
                 {{16, 4, 320, 90, 0.6, false}, 0.04},     {{64, 16, 4096, 350, 0.8, false}, 0.035},
                 {{16, 8, 32768, 200, 0.5, false}, 0.035}, {{16, 1, 1024, 500, 0, false}, 0.01}};
    for (int i = 0; i < STC_COUNT(cases); i++) {
        workload w = cases[i].workload;
        cr_expect_lt(assign_batches(w, (int)(8192 / w.batch_rows)).padding, cases[i].padding,
                     "workload %d", i);
    }
}
