#include "loss_monitor.h"

#include "checkpoints.h"
#include "failure.h"
#include "metrics.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_SPIKE = 50 }; // steps

static const double smoothing = 0.1;

// In nats. It is narrow, since a step that is wrongly doubted only keeps an older one on the disk.
static const double sound_margin = 1;

loss_monitor loss_monitor_start(int64_t vocabulary) {
    return (loss_monitor){.limit = 2 * log(fmax(2, (double)vocabulary)), .lowest = INFINITY};
}

void loss_monitor_add(loss_monitor *m, int64_t step, double loss) {
    if (!isfinite(loss))
        return;
    if (isinf(m->lowest)) {
        m->limit = fmax(m->limit, 2 * loss);
        m->smoothed = loss;
    }
    m->smoothed += smoothing * (loss - m->smoothed);
    m->lowest = fmin(m->lowest, m->smoothed);
    if (loss <= m->limit)
        m->above_since = 0;
    else if (!m->above_since)
        m->above_since = step;
    if (loss <= m->lowest + sound_margin)
        m->sound_step = step - 1;
    if (m->sound_step == m->saved_step)
        m->good_step = m->saved_step;
}

void loss_monitor_add_save(loss_monitor *m, int64_t step, double val_loss) {
    m->saved_step = step;
    if (m->sound_step == step)
        m->good_step = step;
    if (isfinite(val_loss) && (!m->best_step || val_loss < m->best_val_loss)) {
        m->best_step = step;
        m->best_val_loss = val_loss;
    }
}

stc_status loss_monitor_read(loss_monitor *m, const char *log, const char *checkpoints) {
    FILE *file = fopen(log, "re");
    if (!file)
        return failure_to("read", log);
    int64_t next_saved = checkpoints_next(checkpoints, 0);
    for (char line[1024]; fgets(line, sizeof line, file);) {
        double number = metrics_number(line, "\"step\":");
        if (!(number >= 1 && number < 1e18))
            continue;
        int64_t step = (int64_t)number;
        if (!strstr(line, "\"skipped\":"))
            loss_monitor_add(m, step, metrics_number(line, "\"loss\":"));
        if (next_saved && next_saved < step)
            next_saved = checkpoints_next(checkpoints, step - 1);
        if (next_saved == step)
            loss_monitor_add_save(m, step, metrics_number(line, "\"val_loss\":"));
    }
    stc_status status = ferror(file) ? failure_to("read", log) : STC_OK;
    fclose(file);
    return status;
}

stc_status loss_monitor_check(const loss_monitor *m, int64_t step, double loss, bool is_last) {
    if (!m->above_since || (!is_last && step - m->above_since < LONGEST_SPIKE))
        return STC_OK;
    return stc_fail(STC_FAILED,
                    "the run has diverged: its loss is %.6g, and has been above %.3g since the "
                    "update of step %" PRId64 "; lower --lr",
                    loss, m->limit, m->above_since - 1);
}
