// Micro-batches that are shortened to their rows' lengths.
#include "pipe/length_buckets.h"
#include "support/probe.h"
#include "support/samples.h"

#include <stdio.h>
#include <string.h>

enum { ROWS = 7, POSITIONS = 64 };

static const int32_t some_lengths[ROWS] = {3, 8, 64, 1, 9, 20, 33};

static stc_batch ragged_batch(const int32_t *lengths) {
    stc_batch plain = token_batch(ROWS, POSITIONS, 1);
    stc_batch_tensor *tensors = lasting(3 * sizeof *tensors);
    memcpy(tensors, plain.tensors, 2 * sizeof *tensors);
    tensors[2] = (stc_batch_tensor){"lengths", STC_TYPE(STC_I32, ROWS), lengths, 0};
    for (int at = 0; at < ROWS * POSITIONS; at++)
        if (at % POSITIONS >= lengths[at / POSITIONS])
            ((int64_t *)tensors[1].data)[at] = STC_IGNORE;
    return (stc_batch){tensors, 3};
}

Test(length_buckets, the_result_is_that_of_the_plain_model_on_the_padded_rows) {
    stc_batch batch = ragged_batch(some_lengths);
    for (int ranks = 1; ranks <= 3; ranks++)
        expect_equals_plain(transformer(STC_F32, 1), &batch, 1,
                            (stc_trainer_options){.ranks = ranks,
                                                  .replicas = ranks,
                                                  .micro_batch_rows = 2,
                                                  .row_lengths = "lengths"});
}

static stc_status log_length(const probe *self, const stc_call *call) {
    char *text = ((journal *)self->context)->text;
    if (!self->backward)
        snprintf(text + strlen(text), 8, "%d ", (int)call->inputs[0].type.shape[1]);
    return STC_OK;
}

static journal lengths_seen;
static net_layer *embed;

static void embed_and_log(net_context *c, stc_tuple *tuple) {
    embed(c, tuple);
    tuple->values[0] = apply_probe(
        c->graph, (probe){.notify = log_length, .context = &lengths_seen}, tuple->values[0]);
}

Test(length_buckets, each_micro_batch_takes_the_next_length_that_holds_its_longest_row) {
    net *n = transformer(STC_F32, 1);
    embed = n->layers[0].forward;
    n->layers[0].forward = embed_and_log;
    stc_batch batch = ragged_batch(some_lengths);
    stc_trainer *trainer = net_trainer(
        n, batch,
        (stc_trainer_options){.ranks = 2, .micro_batch_rows = 2, .row_lengths = "lengths"});
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    cr_assert_str_eq(lengths_seen.text, "8 64 24 48 ");

    EXPECT_ERROR(stc_trainer_step(trainer, ragged_batch((int32_t[ROWS]){1, 65}), NULL), STC_INVALID,
                 "'lengths' gives row 1 the length 65, but rows have 64 positions");
    EXPECT_ERROR(stc_trainer_step(trainer, token_batch(ROWS, POSITIONS, 1), NULL), STC_INVALID,
                 "the batch splits no i32[rows] of that name");
    stc_trainer_destroy(trainer);
}

// ---- Rows with a source ----

static stc_batch batch_with_source(int64_t length, int64_t source, const int32_t *lengths,
                                   const int32_t *source_lengths) {
    stc_batch_tensor *tensors = lasting(4 * sizeof *tensors);
    tensors[0] = (stc_batch_tensor){"targets", STC_TYPE(STC_I32, ROWS, length), NULL, 0};
    tensors[1] = (stc_batch_tensor){"lengths", STC_TYPE(STC_I32, ROWS), lengths, 0};
    tensors[2] = (stc_batch_tensor){STC_SOURCE_IDS, STC_TYPE(STC_I32, ROWS, source), NULL, 0};
    tensors[3] = (stc_batch_tensor){STC_SOURCE_LENGTHS, tensors[1].type, source_lengths, 0};
    return (stc_batch){tensors, 4};
}

static const char *pairs_of(int64_t length, int64_t source, stc_row_statistics statistics) {
    stc_batch batch = batch_with_source(length, source, NULL, NULL);
    stc_length_buckets buckets;
    EXPECT_OK(stc_length_buckets_of(batch, "lengths", statistics, false, &buckets));
    char *text = lasting(256);
    for (int i = 0; i < buckets.count; i++)
        snprintf(text + strlen(text), 32, "%d/%d ",
                 (int)stc_length_bucket_tensor(&buckets, i, batch.tensors[0]).type.shape[1],
                 (int)stc_length_bucket_tensor(&buckets, i, batch.tensors[2]).type.shape[1]);
    return text;
}

Test(length_buckets, a_source_shrinks_with_its_row_in_the_ratio_of_their_means) {
    cr_assert_str_eq(pairs_of(20, 512, (stc_row_statistics){0}),
                     "20/512 16/384 16/256 8/192 8/128 8/96 8/64 8/32 ");
    cr_assert_str_eq(
        pairs_of(1024, 512, (stc_row_statistics){.mean_length = 70, .mean_source_length = 450}),
        "1024/512 768/512 512/512 384/512 256/512 192/512 128/512 64/416 ");
    cr_assert_str_eq(
        pairs_of(64, 2000, (stc_row_statistics){.mean_length = 60, .mean_source_length = 100}),
        "64/2000 64/1504 64/1000 64/752 64/504 64/376 64/256 64/128 ");
}

Test(length_buckets, a_micro_batch_takes_the_first_pair_that_holds_both_of_its_lengths) {
    static const int32_t sources[ROWS] = {16, 100, 1, 256, 40, 0, 1};
    stc_length_buckets buckets;
    stc_row_statistics known = {
        .mean_length = 10, .mean_source_length = 40, .source_deviation = 30};
    EXPECT_OK(stc_length_buckets_of(batch_with_source(POSITIONS, 256, some_lengths, sources),
                                    "lengths", known, true, &buckets));
    static const int64_t expected[ROWS][2] = {{8, 16},  {32, 128}, {64, 256}, {64, 256},
                                              {16, 48}, {24, 96},  {48, 192}};
    for (int row = 0; row < ROWS; row++) {
        int bucket = stc_length_bucket_choose(&buckets, row, 1);
        cr_assert_eq(buckets.lengths[bucket], expected[row][0], "row %d", row);
        cr_assert_eq(buckets.sources[bucket], expected[row][1], "row %d", row);
    }
    cr_assert_eq(buckets.sources[stc_length_bucket_expected(&buckets, known, 1)], 48);
    cr_assert_eq(buckets.sources[stc_length_bucket_expected(&buckets, known, 8)], 96);

    EXPECT_ERROR(stc_length_buckets_of(batch_with_source(POSITIONS, 255, some_lengths, sources),
                                       "lengths", known, true, &buckets),
                 STC_INVALID, "'source_lengths' gives row 3 the length 256, but rows have 255");
}

// The pair, after the count of buckets that it added.
static const char *usual_pair(int64_t length, int64_t source) {
    stc_row_statistics known = {.mean_length = 10, .mean_source_length = 50};
    stc_length_buckets buckets;
    EXPECT_OK(stc_length_buckets_of(batch_with_source(100, 4000, NULL, NULL), "lengths", known,
                                    false, &buckets));
    int before = buckets.count, usual = stc_length_buckets_add_usual(&buckets, length, source);
    char *text = lasting(64);
    snprintf(text, 64, "+%d %d/%d", buckets.count - before, (int)buckets.lengths[usual],
             (int)buckets.sources[usual]);
    return text;
}

Test(length_buckets, the_usual_pair_holds_both_usual_lengths) {
    cr_expect_str_eq(usual_pair(15, 0), "+0 100/4000");
    cr_expect_str_eq(usual_pair(0, 60), "+0 100/504");
    cr_expect_str_eq(usual_pair(15, 900), "+0 100/1000");
    cr_expect_str_eq(usual_pair(15, 60), "+1 16/80");
}

// The command halves them to fit a memory limit, which must not change a micro-batch's shape.
Test(length_buckets, halving_both_lengths_adds_no_pair) {
    for (int parts = 2; parts <= 16; parts *= 2)
        cr_expect_eq(usual_pair((100 + parts - 1) / parts, 4000 / parts)[1], '0', "%d", parts);
}
