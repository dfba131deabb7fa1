// A run's metrics, read back from metrics.jsonl and thinned to a fixed number of points.
#ifndef STC_RUN_REPORT_HISTORY_H
#define STC_RUN_REPORT_HISTORY_H

#include <stagecoach/run.h>

enum { STC_CURVE_POINTS = 500 };

// Some steps in a row. It keeps their range, so a spike shows however long the run is.
typedef struct stc_curve_point {
    int64_t count;
    double step, value; // means
    double least, most;
} stc_curve_point;

typedef struct stc_curve {
    stc_curve_point points[1 + STC_CURVE_POINTS]; // the first is from before step 1
    int64_t last_step;                            // that has a value; 0 for none
    double last_value;
} stc_curve;

typedef struct stc_quantity {
    const char *key; // in metrics.jsonl
    stc_curve training, held_out;
} stc_quantity;

// The model's own metrics follow these.
enum { STC_LOSS, STC_LEARNING_RATE, STC_GRADIENT_NORM, STC_THROUGHPUT, STC_FIRST_METRIC };

typedef struct stc_history {
    int64_t steps, steps_per_point;
    int count;
    stc_quantity quantities[];
} stc_history;

// Takes the steps from 1 to the state's last, whose metrics' names it borrows, and its score
// before step 1. A step that had nothing to score has no loss. The result is for stc_free.
STC_MUST_USE stc_status stc_history_read(const char *path, const stc_run_state *state,
                                         stc_history **out_history);

#endif
