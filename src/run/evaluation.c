#include "run/run.h"

#include "run/metric_values.h"
#include "run/requests.h"

#include <stagecoach/random.h>

#include <inttypes.h>
#include <math.h>

enum { MOST_TERMS = 256 };

// A source that gives nothing leaves an empty batch, which the trainer refuses.
stc_proposal stc_proposal_of(const stc_batch_source *source, int64_t number, stc_veto veto) {
    stc_proposal proposal = {0};
    if (veto != STC_UNANIMOUS_VETO)
        proposal.error = source->get(source->context, number, &proposal.batch);
    if (veto == STC_NO_VETO)
        return proposal;
    stc_status_free(proposal.error);
    return (stc_proposal){.vetoes = true};
}

stc_status stc_get_batch(const stc_batch_source *source, stc_group *world, int64_t number,
                         stc_batch *out_batch) {
    stc_proposal own = stc_proposal_of(source, number, STC_NO_VETO);
    *out_batch = own.batch;
    return stc_group_settle(world, own.error);
}

stc_status stc_example_batch(const stc_batch_source *source, stc_group *world, int64_t number,
                             stc_batch *out_batch) {
    if (!source->example)
        return stc_get_batch(source, world, number, out_batch);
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

// A term's name lasts only until the trainer's next call, so its hash stands for it.
typedef struct term_totals {
    int count;
    struct {
        uint64_t name;
        double sum;
        int64_t count;
    } terms[MOST_TERMS];
} term_totals;

// Batches with other tensors may have other terms, so a term's place does not tell which it is.
static stc_status add_term(term_totals *totals, stc_loss_term term) {
    uint64_t name = stc_random_derive_name(0, term.name);
    int index = 0;
    while (index < totals->count && totals->terms[index].name != name)
        index++;
    STC_REQUIRE(index < MOST_TERMS,
                "the model has more loss terms than the %d that an evaluation takes; add some of "
                "them up",
                MOST_TERMS);
    totals->count += index == totals->count;
    totals->terms[index].name = name;
    totals->terms[index].sum += term.sum;
    totals->terms[index].count += term.count;
    return STC_OK;
}

// Each term is divided by its own count over all batches, as it would be in one large batch.
static stc_evaluation_result result_of(const term_totals *totals) {
    double loss = NAN;
    for (int index = 0; index < totals->count; index++)
        if (totals->terms[index].count)
            loss = (isnan(loss) ? 0 : loss) +
                   totals->terms[index].sum / (double)totals->terms[index].count;
    return (stc_evaluation_result){.loss = loss, .tokens = totals->terms[0].count};
}

static stc_veto veto_of(const stc_evaluation *evaluation) {
    bool is_late = evaluation->deadline != 0 && stc_clock_seconds() > evaluation->deadline;
    if (!is_late && !(evaluation->requests && stc_stop_reason(evaluation->requests)))
        return STC_NO_VETO;
    return evaluation->world ? STC_OWN_VETO : STC_UNANIMOUS_VETO;
}

stc_status stc_evaluation_run(stc_trainer *trainer, const stc_evaluation *evaluation,
                              stc_evaluation_result *out_result) {
    term_totals totals = {0};
    stc_metric_totals metrics = {0};
    *out_result = (stc_evaluation_result){.loss = NAN};
    STC_TRY(check(evaluation));
    for (int64_t number = 1; number <= evaluation->batches; number++) {
        stc_proposal proposal = stc_proposal_of(&evaluation->data, number, veto_of(evaluation));
        stc_result result;
        stc_progress of = {.evaluating = true, .batch = number, .batches = evaluation->batches};
        stc_listen_to_progress(
            trainer, (stc_progress_listener){evaluation->on_progress, evaluation->context, of});
        stc_status status =
            stc_propose_evaluation(trainer, proposal, &result, &out_result->interrupted);
        stc_listen_to_progress(trainer, (stc_progress_listener){0});
        STC_TRY(status);
        if (out_result->interrupted) // every rank is to have the reason
            return stc_share_next_action(evaluation->world, evaluation->requests,
                                         &(stc_next_action){STC_NEXT_STOP});
        if (!isfinite(result.loss))
            return stc_fail(STC_NOT_FINITE,
                            "the loss of batch %" PRId64
                            " is not finite; the weights have diverged, and detect_anomaly "
                            "(--detect-anomaly) names the op that gave it",
                            number);
        for (int term = 0; term < result.term_count; term++)
            STC_TRY(add_term(&totals, result.terms[term]));
        STC_TRY(stc_metric_totals_add(&metrics, &result));
        *out_result = result_of(&totals);
        out_result->metrics = metrics.means;
        if (evaluation->progress)
            evaluation->progress(evaluation->context, out_result);
    }
    return STC_OK;
}
