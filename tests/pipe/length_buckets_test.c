// Micro-batches that are shortened to their rows' lengths.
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
