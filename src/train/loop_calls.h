// The calls of a trainer that only the library's own loops make.
//
// Between two passes a loop mostly has nothing to tell the other ranks. So it holds no vote of its
// own, and proposes the next pass. A rank that has something else to do first, such as to save or
// to stop, vetoes that in the consistency check, which the pass needs anyway.
#ifndef STC_TRAIN_LOOP_CALLS_H
#define STC_TRAIN_LOOP_CALLS_H

#include <stagecoach/evaluation.h>

// A veto, or else an error, or else a batch.
typedef struct stc_proposal {
    bool vetoes;
    stc_status error; // of getting the batch, which every rank is to have. The call takes it
    stc_batch batch;
} stc_proposal;

// These are stc_trainer_step and stc_trainer_evaluate. If any rank vetoes, they change nothing and
// succeed, whatever errors the others have. `learning_rate` may be NULL.
STC_MUST_USE stc_status stc_propose_step(stc_trainer *trainer, stc_proposal proposal,
                                         const double *learning_rate, stc_result *out_result,
                                         bool *out_vetoed);
STC_MUST_USE stc_status stc_propose_evaluation(stc_trainer *trainer, stc_proposal proposal,
                                               stc_result *out_result, bool *out_vetoed);

// As stc_trainer_record, but only rank 0 gets the spans.
void stc_record_on_rank_0(stc_trainer *trainer, bool on);

// While it is on, stc_trainer_needed_rows answers for evaluation, whatever mode it is given.
void stc_expect_evaluation(stc_trainer *trainer, bool on);

// While it is on, predictions are shortened to their `row_lengths` as evaluations are. That suits
// only results that have no axis of tokens.
void stc_shorten_predictions(stc_trainer *trainer, bool on);

// `hear` may be NULL. It gets a copy of `of`, with the micro-batches filled in.
typedef struct stc_progress_listener {
    void (*hear)(void *context, const stc_progress *progress);
    void *context;
    stc_progress of;
} stc_progress_listener;

// For the passes from now on. It hears on the calling thread, while that waits for the ranks.
void stc_listen_to_progress(stc_trainer *trainer, stc_progress_listener listener);

#endif
