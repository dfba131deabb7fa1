// A run's losses, read back from metrics.jsonl and thinned to a fixed number of points.
#ifndef STC_RUN_REPORT_LOSS_CURVE_H
#define STC_RUN_REPORT_LOSS_CURVE_H

#include <stagecoach/status.h>

#include <stdint.h>
#include <stdio.h>

enum { STC_CURVE_POINTS = 500 };

// Some steps in a row. It keeps their range, so a spike shows however long the run is.
typedef struct stc_curve_point {
    int64_t count;
    double step, loss; // means
    double least, most;
} stc_curve_point;

typedef struct stc_loss_curve {
    int64_t steps;
    int64_t steps_per_point;
    stc_curve_point training[STC_CURVE_POINTS];
    stc_curve_point held_out[STC_CURVE_POINTS];
} stc_loss_curve;

// Takes the steps from 1 to `steps`, but for those that had nothing to score.
STC_MUST_USE stc_status stc_loss_curve_read(const char *path, int64_t steps,
                                            stc_loss_curve *out_curve);

// As an <svg> element.
void stc_loss_curve_print_svg(FILE *out, const stc_loss_curve *curve);

#endif
