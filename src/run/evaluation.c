#include "run/run.h"

#include "run/requests.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_TERMS = 256 };

stc_status stc_example_batch(const stc_batch_source *source, stc_group *world, int64_t number,
                             stc_batch *out_batch) {
    if (!source->example)
        return stc_group_settle(world, source->get(source->context, number, out_batch));
    *out_batch = source->example(source->context, number);
    return STC_OK;
}

static stc_status check(const stc_evaluation *evaluation) {
    STC_REQUIRE(evaluation->data.get && evaluation->batches > 0,
                "an evaluation needs .data, and at least 1 in .batches");
    return STC_OK;
}

stc_status stc_evaluation_prepare(stc_trainer *trainer, const stc_evaluation *evaluation) {
    STC_TRY(check(evaluation));
    const int64_t numbers[] = {1, evaluation->batches};
    for (int index = 0; index < STC_COUNT(numbers); index++) {
        stc_batch example;
        STC_TRY(stc_example_batch(&evaluation->data, evaluation->world, numbers[index], &example));
        STC_TRY(stc_trainer_prepare(trainer, STC_EVALUATE, example));
    }
    return STC_OK;
}

// Each term is divided by its own count over all batches, as it would be in one large batch.
static stc_status add_terms(stc_loss_term *totals, const stc_result *result,
                            stc_evaluation_result *so_far) {
    STC_REQUIRE(result->term_count <= MOST_TERMS,
                "the model has %d loss terms, and an evaluation takes %d; add some of them up",
                result->term_count, MOST_TERMS);
    double loss = NAN;
    for (int term = 0; term < result->term_count; term++) {
        totals[term].sum += result->terms[term].sum;
        totals[term].count += result->terms[term].count;
        if (totals[term].count)
            loss = (isnan(loss) ? 0 : loss) + totals[term].sum / (double)totals[term].count;
    }
    *so_far = (stc_evaluation_result){.loss = loss, .tokens = totals[0].count};
    return STC_OK;
}

stc_status stc_evaluation_run(stc_trainer *trainer, const stc_evaluation *evaluation,
                              stc_evaluation_result *out_result) {
    const stc_batch_source *data = &evaluation->data;
    stc_loss_term totals[MOST_TERMS] = {{0}};
    *out_result = (stc_evaluation_result){.loss = NAN};
    STC_TRY(check(evaluation));
    for (int64_t number = 1; number <= evaluation->batches; number++) {
        bool is_late = evaluation->deadline != 0 && stc_clock_seconds() > evaluation->deadline;
        stc_next_action next = is_late ? STC_NEXT_STOP : STC_NEXT_CONTINUE;
        STC_TRY(stc_share_next_action(evaluation->world, evaluation->requests, &next));
        out_result->interrupted = next == STC_NEXT_STOP;
        if (out_result->interrupted)
            break;

        stc_batch batch;
        stc_result result;
        STC_TRY(stc_group_settle(evaluation->world, data->get(data->context, number, &batch)));
        STC_TRY(stc_trainer_evaluate(trainer, batch, &result));
        if (!isfinite(result.loss))
            return stc_fail(
                STC_NOT_FINITE,
                "the loss of batch %" PRId64 " is not finite; the weights have diverged", number);
        STC_TRY(add_terms(totals, &result, out_result));
        if (evaluation->progress)
            evaluation->progress(evaluation->context, out_result);
    }
    return STC_OK;
}
