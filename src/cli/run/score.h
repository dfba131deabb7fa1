// The loss over a data set, with every target counted once.
#ifndef STC_CLI_RUN_SCORE_H
#define STC_CLI_RUN_SCORE_H

#include "cli/inputs/engine.h"

typedef struct score {
    double loss;
    int64_t tokens;
} score;

// The rows of the batch that starts at row `first`. The last one may be smaller.
int64_t score_batch_rows(const stc_dataset *dataset, int64_t batch_rows, int64_t first);

// Compiles for the batches' shapes, so that scoring neither allocates nor finds too little memory.
STC_MUST_USE stc_status score_prepare(stc_trainer *trainer, stc_dataset *dataset,
                                      int64_t batch_rows);

// The same for full batches alone, where it is no error if they do not fit beside training.
STC_MUST_USE stc_status score_prepare_if_it_fits(stc_trainer *trainer, stc_dataset *dataset,
                                                 int64_t batch_rows, bool *out_fits);

// A loss that is not finite is an error. After a signal, or past the job's `stop_at`, it stops
// early, and gives no tokens.
STC_MUST_USE stc_status score_dataset(const engine *e, stc_dataset *dataset, int64_t batch_rows,
                                      bool show_progress, score *out_score);

// Rounds the trainer's weights as an export in `dtype` does, so that a score is that export's.
STC_MUST_USE stc_status score_round_weights(const engine *e, stc_dtype dtype);

#endif
