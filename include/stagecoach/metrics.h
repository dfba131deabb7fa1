// The values of what layers report with stc_add_metric, as evaluations and runs hand them on.
#ifndef STAGECOACH_METRICS_H
#define STAGECOACH_METRICS_H

#include <stagecoach/api.h>

STC_BEGIN_DECLARATIONS

#define STC_MAX_METRICS 32
#define STC_MAX_METRIC_NAME 63 // bytes

typedef struct stc_metric {
    char name[STC_MAX_METRIC_NAME + 1];
    double value; // sum / count; NaN if nothing was counted
} stc_metric;

// In the order in which the layers add them. It points to nothing, so it may be copied and kept.
typedef struct stc_metrics {
    int count;
    stc_metric items[STC_MAX_METRICS];
} stc_metrics;

// NaN if there is none of that name.
double stc_metric_value(const stc_metrics *metrics, const char *name);

STC_END_DECLARATIONS

#endif
