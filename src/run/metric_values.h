// The values of a model's metrics: from their sums, and to and from JSON.
#ifndef STC_RUN_METRIC_VALUES_H
#define STC_RUN_METRIC_VALUES_H

#include "model/metric_name.h"

#include <stagecoach/trainer.h>

#include <jansson.h>

// Sums over batches, which may each have other metrics. Zero is an empty one.
typedef struct stc_metric_totals {
    stc_metrics means;
    double sums[STC_MAX_METRICS];
    int64_t counts[STC_MAX_METRICS];
} stc_metric_totals;

STC_MUST_USE stc_status stc_metric_totals_add(stc_metric_totals *totals, const stc_result *result);

// A JSON object with NAME for each metric of a step, and val_NAME for each held-out one. It is NULL
// if there is no memory.
json_t *stc_metrics_as_json(const stc_metrics *trained, const stc_metrics *held_out);

// Reads such an object, which may be NULL. It passes over a member that no run could have written.
void stc_metrics_from_json(json_t *object, stc_metrics *out_trained, stc_metrics *out_held_out);

#endif
