// A trainer is made of parts that do not know of it. Only the files with its public calls include
// this: trainer.c, pass.c, step.c, needed_rows.c, loop_calls.c and state/state.c.
#ifndef STC_TRAIN_TRAINER_H
#define STC_TRAIN_TRAINER_H

#include "optim/update_scalars.h"
#include "train/anomaly.h"
#include "train/call_check.h"
#include "train/plan_cache.h"
#include "train/running_moments.h"
#include "train/setup/hardware.h"
#include "train/state/saver.h"
#include "train/state/train_state.h"
#include "train/state/weight_init.h"
#include "train/tracing/tracer.h"
#include "train/workers/progress_meter.h"

// The batches of the step that is under way.
typedef struct stc_step_progress {
    int announced;
    int done;                // those that have had their backward
    int64_t rows;            // in them
    uint64_t awaited_counts; // stc_loss_count of those announced, less that of those done
    bool holds_whole_gradients;
} stc_step_progress;

// It is freed only once no rank is left, so all in it outlasts a rank that has been abandoned.
struct stc_trainer {
    stc_heap heap;
    stc_model *model;
    stc_trainer_options options; // as they were asked for; what was chosen is in the plan
    stc_local_hardware local;
    const char *attention_reason; // NULL if cuDNN runs all of it

    stc_plan_cache cache;
    stc_worker_threads *workers; // NULL if the trainer was only planned
    stc_train_state state;
    stc_weight_init weight_init;
    stc_saver *saver; // of the last save; NULL before the first
    stc_tracer tracer;
    stc_progress_listener progress_listener;

    bool unsynchronized;
    bool vetoed;             // the last consistency check ended in a veto
    bool expects_evaluation; // see stc_expect_evaluation
    bool any_saver_works;    // when the hosts last met after a pass
    stc_step_progress step;
    stc_loss_accumulator training_loss;
    stc_loss_accumulator evaluation_loss;
    stc_anomaly_detector training_anomalies;
    stc_anomaly_detector other_anomalies; // an evaluation may come in the middle of a step
    stc_moment_accumulator moments;
    stc_update_scalars *update_scalars;
};

// ---- pass.c ----

// A batch that is ready to run.
typedef struct stc_prepared_batch {
    stc_batch batch;
    stc_batch_split split;
    stc_target_counts targets; // of the whole batch
    stc_pass *pass;
    stc_pass *long_pass; // NULL unless long rows are rare
    bool is_one_pass;    // a single run of `pass` takes all of it
} stc_prepared_batch;

// Makes room for the losses and the moments of a signature.
STC_MUST_USE stc_status stc_reserve_accumulators(stc_trainer *trainer,
                                                 const stc_model_signature *signature);

// Checks and splits a batch, and checks that all ranks are making the same call. For the first
// batch of its shapes, it also compiles, lowers and allocates.
STC_MUST_USE stc_status stc_prepare_batch(stc_trainer *trainer, stc_mode mode, stc_batch batch,
                                          stc_pass_call call, stc_prepared_batch *out_prepared);

// Runs a batch that `loss` has counted, and adds to `loss`, and in training to the moments. `next`
// is NULL, or is queued behind the pass, of which there must then be only one.
STC_MUST_USE stc_status stc_run_and_accumulate(stc_trainer *trainer,
                                               const stc_prepared_batch *prepared,
                                               const stc_invocation *next,
                                               stc_loss_accumulator *loss);

stc_result stc_result_of(const stc_trainer *trainer, const stc_loss_accumulator *loss);

// ---- needed_rows.c ----

// The rows of a split that this process needs.
stc_replica_rows stc_own_rows(const stc_trainer *trainer, const stc_batch_split *split);

// ---- step.c ----

// Reduces the gradients that were kept whole, if there are any.
STC_MUST_USE stc_status stc_flush_gradients(stc_trainer *trainer);

#endif
