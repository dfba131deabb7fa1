// A run's losses, read back from metrics.jsonl and thinned to a fixed number of points.
#ifndef STC_CLI_REPORT_LOSS_CURVE_H
#define STC_CLI_REPORT_LOSS_CURVE_H

#include <stagecoach/status.h>

#include <stdint.h>
#include <stdio.h>

enum { CURVE_POINTS = 500 };

// Some steps in a row. It keeps their range, so a spike shows however long the run is.
typedef struct curve_point {
    int64_t count;
    double step, loss; // means
    double least, most;
} curve_point;

typedef struct loss_curve {
    int64_t steps;
    int64_t steps_per_point;
    curve_point training[CURVE_POINTS];
    curve_point held_out[CURVE_POINTS];
} loss_curve;

// Takes the steps from 1 to `steps`, but for those that had nothing to score.
STC_MUST_USE stc_status loss_curve_read(const char *path, int64_t steps, loss_curve *out_curve);

// As an <svg> element.
void loss_curve_compose(FILE *out, const loss_curve *curve);

#endif
