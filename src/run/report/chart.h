// One quantity of a run's history, drawn by step.
#ifndef STC_RUN_REPORT_CHART_H
#define STC_RUN_REPORT_CHART_H

#include "run/report/history.h"

typedef enum stc_chart_scale {
    STC_LINEAR_SCALE,
    STC_SCALE_FROM_ZERO,
    STC_LOG_SCALE, // which leaves out the points that are not all above 0
} stc_chart_scale;

// As a <figure> element, or nothing if the quantity has no point to show.
void stc_chart_print(FILE *out, const stc_history *history, int quantity, const char *title,
                     stc_chart_scale scale);

#endif
