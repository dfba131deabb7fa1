#include "run/loss_monitor.h"

#include "base/folder.h"
#include "run/folder/checkpoints.h"
#include "run/metrics.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_SPIKE = 50 }; // steps

static const double smoothing = 0.1;

// In nats. It is narrow, since a step that is wrongly doubted only keeps an older one on the disk.
static const double sound_margin = 1;

stc_loss_monitor stc_loss_monitor_start(const stc_loop_options *loop) {
    return (stc_loss_monitor){.limit = loop->loss_limit,
                              .has_default_limit = loop->loss_limit == 0,
                              .lowest = INFINITY,
                              .data_since = loop->data_since,
                              .val_since = loop->eval_data_since,
                              .lowest_val_loss = INFINITY,
                              .least_gain = loop->early_stopping_threshold};
}

// `loss` is one that the weights after `step` gave.
static void assess_weights(stc_loss_monitor *m, int64_t step, double loss) {
    if (loss <= m->limit)
        m->above_since = 0;
    else if (!m->above_since)
        m->above_since = step + 1;
    if (loss <= m->lowest + sound_margin)
        m->sound_step = step;
    if (m->sound_step == m->saved_step)
        m->good_step = m->saved_step;
}

void stc_loss_monitor_add(stc_loss_monitor *m, int64_t step, double loss) {
    if (step == m->data_since && !m->above_since)
        m->lowest = INFINITY;
    if (!isfinite(loss))
        return;
    if (isinf(m->lowest)) {
        m->limit = fmax(m->limit, 2 * loss);
        if (m->has_default_limit) // twice a small loss is within the noise between batches
            m->limit = fmax(m->limit, loss + 2 * sound_margin);
        m->smoothed = loss;
    }
    m->smoothed += smoothing * (loss - m->smoothed);
    m->lowest = fmin(m->lowest, m->smoothed);
    if (loss <= m->lowest + sound_margin)
        m->reference_step = step;
    assess_weights(m, step - 1, loss);
}

// As in transformers, a gain that is too small still lowers the loss that the next must beat.
void stc_loss_monitor_add_evaluation(stc_loss_monitor *m, int64_t step, double val_loss) {
    if (!isfinite(val_loss) || step < m->val_since)
        return;
    bool gains = m->lowest_val_loss - val_loss > m->least_gain;
    m->evaluations_without_gain = gains ? 0 : m->evaluations_without_gain + 1;
    m->lowest_val_loss = fmin(m->lowest_val_loss, val_loss);
}

static bool best_is_of_other_data(const stc_loss_monitor *m, int64_t step) {
    return m->best_step && m->best_step < m->val_since && step >= m->val_since;
}

bool stc_loss_monitor_is_best(const stc_loss_monitor *m, int64_t step, double val_loss) {
    return isfinite(val_loss) &&
           (!m->best_step || best_is_of_other_data(m, step) || val_loss < m->best_val_loss);
}

static void add_candidate(stc_loss_monitor *m, int64_t step, double val_loss) {
    if (best_is_of_other_data(m, step)) {
        m->former_best_step = m->best_step;
        m->best_step = 0;
    }
    if (stc_loss_monitor_is_best(m, step, val_loss)) {
        m->best_step = step;
        m->best_val_loss = val_loss;
    }
}

void stc_loss_monitor_add_save(stc_loss_monitor *m, int64_t step, double val_loss) {
    m->saved_step = step;
    if (m->sound_step == step)
        m->good_step = step;
    add_candidate(m, step, val_loss);
}

typedef struct replay {
    stc_loss_monitor *monitor;
    const char *checkpoints;
    int64_t model_step;
    int64_t next_saved; // 0 past the last
} replay;

// The log may have lost lines, and a step keeps its own. One that is damaged says nothing.
static void add_unlogged_save(const replay *r) {
    stc_path path;
    stc_saved *saved = NULL;
    stc_run_totals totals = {0};
    stc_status status = stc_path_format(&path, "%s/step-%" PRId64, r->checkpoints, r->next_saved);
    if (!status)
        status = stc_saved_open(path.text, NULL, &saved);
    if (!status)
        status = stc_run_read_totals(saved, &totals);
    if (!status)
        stc_loss_monitor_add_save(r->monitor, r->next_saved, totals.last.val_loss);
    stc_status_free(status);
    stc_saved_close(saved);
}

static void add_saves_before(replay *r, int64_t step) {
    while (r->next_saved && r->next_saved < step) {
        if (r->next_saved != r->monitor->saved_step)
            add_unlogged_save(r);
        r->next_saved = stc_checkpoints_next(r->checkpoints, r->next_saved);
    }
}

static void add_line(void *context, int64_t step, const char *line) {
    replay *r = context;
    add_saves_before(r, step);
    double val_loss = stc_metrics_number(line, "", "val_loss");
    stc_loss_monitor_add(r->monitor, step, stc_metrics_loss(line));
    stc_loss_monitor_add_evaluation(r->monitor, step, val_loss);
    if (r->next_saved == step)
        stc_loss_monitor_add_save(r->monitor, step, val_loss);
    else if (r->model_step == step)
        add_candidate(r->monitor, step, val_loss);
}

stc_status stc_loss_monitor_read(stc_loss_monitor *m, const char *log, const char *checkpoints,
                                 int64_t model_step) {
    replay r = {m, checkpoints, model_step, stc_checkpoints_next(checkpoints, 0)};
    if (!stc_path_is_absent(log))
        STC_TRY(stc_metrics_read_lines(log, add_line, &r));
    add_saves_before(&r, INT64_MAX);
    return STC_OK;
}

bool stc_loss_monitor_suspects(const stc_loss_monitor *m, int64_t step) {
    return m->above_since && step - m->above_since >= LONGEST_SPIKE;
}

stc_status stc_loss_monitor_check(stc_loss_monitor *m, int64_t step, double loss,
                                  const char *rate) {
    assess_weights(m, step, loss);
    if (!m->above_since)
        return STC_OK;
    return stc_fail(STC_FAILED,
                    "the run has diverged: its loss is %.6g, and has been above %.3g since the "
                    "update of step %" PRId64 "; lower %s",
                    loss, m->limit, m->above_since - 1, rate);
}
