// detect_anomaly on the host: following the ranks' logs back from a loss, a gradient or a result
// that is not finite, to the first op in the order of the model.
#ifndef STC_TRAIN_ANOMALY_H
#define STC_TRAIN_ANOMALY_H

#include "pipe/executor/anomaly_log.h"
#include "train/workers/worker_threads.h"

// Zero is one that is off.
typedef struct stc_anomaly_detector {
    stc_anomaly_logs logs;
    int ranks;
    int64_t micro_batches; // in the passes so far
    int64_t *counts;       // by rank, for gathering
} stc_anomaly_detector;

STC_MUST_USE stc_status stc_anomaly_detector_start(stc_anomaly_detector *detector, int ranks,
                                                   stc_heap *heap);

// Forgets the passes so far. The second also frees the logs.
void stc_anomaly_detector_reset(stc_anomaly_detector *detector);
void stc_anomaly_detector_clear(stc_anomaly_detector *detector);

// The logs for the next pass's invocation, or NULL if it is off.
stc_anomaly_logs *stc_anomaly_begin_pass(stc_anomaly_detector *detector, int64_t micro_batches);

// Takes an error, and gives it back with the origin of what is bad in `where`. Every process calls
// it, and gets the same message.
STC_MUST_USE stc_status stc_anomaly_explain(stc_anomaly_detector *detector, stc_anomaly_kind where,
                                            stc_worker_threads *workers, const stc_model *model,
                                            stc_status error);

#endif
