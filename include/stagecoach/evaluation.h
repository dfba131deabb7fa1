// The loss and the metrics over many batches, with every target counted once.
#ifndef STAGECOACH_EVALUATION_H
#define STAGECOACH_EVALUATION_H

#include <stagecoach/requests.h>
#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

// Batches by their number, which counts from 1. It is asked on the calling thread of every rank, in
// any order and more than once, and must give the same batch each time, whole or partial. What it
// gives must stay valid until it is next asked. All ranks are asked alike, even for a batch that
// is then not run.
typedef struct stc_batch_source {
    stc_status (*get)(void *context, int64_t number, stc_batch *out_batch);
    void *context;

    // The shapes of that batch, for a source that can give them without reading it. It may be NULL.
    stc_batch (*example)(void *context, int64_t number);
} stc_batch_source;

typedef struct stc_evaluation_result {
    double loss;    // over all terms, sum / count; NaN if nothing was counted
    int64_t tokens; // the count of the first term
    bool interrupted;
    stc_metrics metrics; // each over all batches
} stc_evaluation_result;

// How far a step or an evaluation has come. On a GPU it counts the work that has been queued.
typedef struct stc_progress {
    bool evaluating;
    int64_t batch, batches; // the one under way, from 1, and all; a step has one
    int64_t micro_batches;  // of that batch
    double done;            // of those, with parts, as this process's ranks have come through them
} stc_progress;

typedef struct stc_evaluation {
    stc_batch_source data;
    int64_t batches;
    stc_group *world; // the trainer's

    // Either interrupts it between two batches, on all ranks at once.
    stc_requests *requests;
    double deadline; // on stc_clock_seconds; 0 for none

    // Hears of the result so far, after each batch.
    void (*progress)(void *context, const stc_evaluation_result *so_far);
    void *context;

    // Hears about four times a second while a batch lasts, and once it has run. It must not use the
    // trainer.
    void (*on_progress)(void *context, const stc_progress *progress);
} stc_evaluation;

// Compiles for the shapes of the first and the last batch, so that evaluating neither allocates nor
// finds too little memory.
STC_MUST_USE stc_status stc_evaluation_prepare(stc_trainer *trainer,
                                               const stc_evaluation *evaluation);

// Blocks until the last batch. A loss that is not finite fails with STC_NOT_FINITE. In a world
// every rank makes both calls, and gets the same outcome.
STC_MUST_USE stc_status stc_evaluation_run(stc_trainer *trainer, const stc_evaluation *evaluation,
                                           stc_evaluation_result *out_result);

STC_END_DECLARATIONS

#endif
