#include "run/report/history.h"

#include "base/integer.h"
#include "base/memory.h"
#include "model/metric_name.h"
#include "run/metrics.h"

#include <math.h>

static void add(const stc_history *history, stc_curve *curve, int64_t step, double value) {
    if (!isfinite(value))
        return;
    stc_curve_point *point = &curve->points[stc_divide_up(step, history->steps_per_point)];
    point->least = point->count ? fmin(point->least, value) : value;
    point->most = point->count ? fmax(point->most, value) : value;
    point->count++;
    point->step += ((double)step - point->step) / (double)point->count;
    point->value += (value - point->value) / (double)point->count;
    curve->last_step = step;
    curve->last_value = value;
}

static void add_line(void *context, int64_t step, const char *line) {
    stc_history *history = context;
    if (step > history->steps)
        return;
    bool was_evaluated = !isnan(stc_metrics_number(line, STC_HELD_OUT_PREFIX, "loss"));
    for (int index = 0; index < history->count; index++) {
        stc_quantity *each = &history->quantities[index];
        add(history, &each->training, step,
            index == STC_LOSS ? stc_metrics_loss(line) : stc_metrics_number(line, "", each->key));
        if (was_evaluated)
            add(history, &each->held_out, step,
                stc_metrics_number(line, STC_HELD_OUT_PREFIX, each->key));
    }
}

stc_status stc_history_read(const char *path, const stc_run_state *state,
                            stc_history **out_history) {
    static const char *const keys[STC_FIRST_METRIC] = {[STC_LOSS] = "loss",
                                                       [STC_LEARNING_RATE] = "lr",
                                                       [STC_GRADIENT_NORM] = "grad_norm",
                                                       [STC_THROUGHPUT] = "tokens_per_s"};
    const stc_step_metrics *last = &state->totals.last;
    int count = STC_FIRST_METRIC + last->metrics.count;
    stc_history *history = stc_allocate(1, sizeof *history + (size_t)count * sizeof(stc_quantity));
    if (!history)
        return stc_out_of_memory();
    history->steps = last->step;
    history->steps_per_point = stc_divide_up(last->step, STC_CURVE_POINTS);
    history->count = count;
    for (int index = 0; index < count; index++)
        history->quantities[index].key = index < STC_FIRST_METRIC
                                             ? keys[index]
                                             : last->metrics.items[index - STC_FIRST_METRIC].name;
    add(history, &history->quantities[STC_LOSS].held_out, 0, state->initial_val_loss);
    for (stc_quantity *each = history->quantities + STC_FIRST_METRIC;
         each < history->quantities + count; each++)
        add(history, &each->held_out, 0, stc_metric_value(&state->initial_val_metrics, each->key));
    stc_status status = stc_metrics_read_lines(path, add_line, history);
    if (status)
        stc_free(history);
    else
        *out_history = history;
    return status;
}
