#include "run/tensorboard/tensorboard.h"

#include "base/folder.h"
#include "base/integer.h"
#include "base/path.h"
#include "run/tensorboard/event_file.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Readers take the files in the order of their names, which have the time in between.
#define NAME_PREFIX "events.out.tfevents."
#define NAME_SUFFIX ".stagecoach"

#define TRAINED "train/"
#define HELD_OUT "eval/"

enum { OWN_SCALARS = 12 }; // in write_step

_Static_assert(OWN_SCALARS + 2 * STC_MAX_METRICS <= STC_MOST_SCALARS &&
                   sizeof TRAINED + STC_MAX_METRIC_NAME <= STC_LONGEST_TAG,
               "a step is one event");

static double wall_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// ---- Events ----

static void add(stc_scalars *scalars, const char *prefix, const char *name, double value) {
    if (isfinite(value))
        stc_scalars_add(scalars, prefix, name, (float)value);
}

static void add_metrics(stc_scalars *scalars, const char *prefix, const stc_metrics *metrics) {
    for (int index = 0; index < metrics->count; index++)
        add(scalars, prefix, metrics->items[index].name, metrics->items[index].value);
}

static void write_step(stc_tensorboard_log *log, double time, const stc_step_metrics *m) {
    stc_scalars scalars;
    scalars.size = 0;
    add(&scalars, TRAINED, "loss", m->loss);
    add(&scalars, TRAINED, "grad_norm", m->grad_norm);
    add(&scalars, TRAINED, "lr", m->lr);
    add(&scalars, TRAINED, "tokens", m->tokens >= 0 ? (double)m->tokens : NAN);
    add(&scalars, TRAINED, "input_tokens", m->input_tokens >= 0 ? (double)m->input_tokens : NAN);
    add(&scalars, TRAINED, "seconds", m->seconds);
    add(&scalars, TRAINED, "tokens_per_s", (double)m->tokens / m->seconds);
    add(&scalars, TRAINED, "mfu", m->ideal_seconds > 0 ? m->ideal_seconds / m->seconds : NAN);
    add(&scalars, TRAINED, "loss_scale", m->loss_scale != 1 ? m->loss_scale : NAN);
    add(&scalars, TRAINED, "overflowed", m->overflowed ? 1 : NAN);
    add(&scalars, TRAINED, "skipped", m->skipped ? 1 : NAN);
    add_metrics(&scalars, TRAINED, &m->metrics);
    add(&scalars, HELD_OUT, "loss", m->val_loss);
    add_metrics(&scalars, HELD_OUT, &m->val_metrics);
    stc_event_file_write(log->file, time, m->step, &scalars);
    log->next_step = m->step + 1;
}

static void write_initial_score(stc_tensorboard_log *log, double time, const stc_run_state *state) {
    stc_scalars scalars;
    scalars.size = 0;
    add(&scalars, HELD_OUT, "loss", state->initial_val_loss);
    add_metrics(&scalars, HELD_OUT, &state->initial_val_metrics);
    stc_event_file_write(log->file, time, 0, &scalars);
}

void stc_tensorboard_append(stc_tensorboard_log *log, const stc_step_metrics *metrics) {
    if (!log->file)
        return;
    write_step(log, wall_time(), metrics);
    if (fflush(log->file) == 0 && !ferror(log->file))
        return;
    stc_run_warn(log->metrics->options,
                 "cannot write TensorBoard's event of step %" PRId64
                 ": %s; it gets no more until the run is resumed",
                 metrics->step, strerror(errno));
    stc_tensorboard_close(log);
}

void stc_tensorboard_close(stc_tensorboard_log *log) {
    if (log->file)
        fclose(log->file);
    log->file = NULL;
}

// ---- The files of earlier starts ----

// TensorBoard's Python reader never gets past a file that is removed while it is there. So a file
// that keeps nothing is only emptied, and the start after this one removes it.
static stc_status rewind_file(stc_tensorboard_log *log, const char *path, int64_t end_step) {
    if (stc_path_is_link(path))
        return stc_file_remove(path);
    FILE *file = fopen(path, "r+e");
    if (!file)
        return stc_file_refusal("write", path);
    off_t kept_bytes = 0;
    for (int64_t step = 0; stc_event_file_read_step(file, &step) && step < end_step &&
                           (step == log->next_step || (step == 1 && !log->next_step));) {
        kept_bytes = ftello(file);
        log->next_step = step + 1;
    }
    stc_status status = ferror(file) ? stc_file_refusal("read", path) : STC_OK;
    if (!status && ftello(file) == 0)
        status = stc_file_remove(path);
    else if (!status && ftruncate(fileno(file), kept_bytes))
        status = stc_file_refusal("write", path);
    fclose(file);
    return status;
}

stc_status stc_tensorboard_rewind(stc_tensorboard_log *log, const stc_metrics_log *metrics,
                                  int64_t step) {
    *log = (stc_tensorboard_log){.metrics = metrics};
    stc_path folder = stc_path_parent(metrics->path.text);
    stc_heap heap = {0};
    stc_names names = {0};
    stc_status status = stc_folder_list(folder.text, &heap, &names);
    for (int index = 0; index < names.count && !status; index++) {
        const char *name = names.items[index];
        if (fnmatch(NAME_PREFIX "+([0-9])" NAME_SUFFIX, name, FNM_EXTMATCH) != 0)
            continue;
        int64_t stamp = strtoll(name + strlen(NAME_PREFIX), NULL, 10);
        log->newest_stamp = stc_max(log->newest_stamp, stc_min(stamp, INT64_MAX - 1));
        stc_path path;
        status = stc_path_join(folder.text, name, &path);
        if (!status)
            status = rewind_file(log, path.text, step);
    }
    stc_heap_clear(&heap);
    return status;
}

// ---- This start's file ----

// The metrics have no times of day, so the steps that are filled in count as having just ended.
typedef struct filling {
    stc_tensorboard_log *log;
    double time;
} filling;

static void go_back_by_step(void *context, const stc_step_metrics *metrics) {
    filling *f = context;
    f->time -= fmax(metrics->seconds, 0);
}

static void fill_in_step(void *context, const stc_step_metrics *metrics) {
    filling *f = context;
    f->time += fmax(metrics->seconds, 0);
    if (metrics->step >= f->log->next_step)
        write_step(f->log, f->time, metrics);
}

stc_status stc_tensorboard_open(stc_tensorboard_log *log, const stc_run_state *state) {
    const char *lines = log->metrics->path.text;
    int64_t first = stc_max(log->next_step, 1);
    filling f = {log, wall_time()};
    stc_path path;
    STC_TRY(stc_path_format(&path, "%s/" NAME_PREFIX "%010" PRId64 NAME_SUFFIX,
                            stc_path_parent(lines).text,
                            stc_max((int64_t)f.time, log->newest_stamp + 1)));
    STC_TRY(stc_metrics_read_steps(lines, first, go_back_by_step, &f));
    log->file = fopen(path.text, "wxe");
    if (!log->file)
        return stc_file_refusal("write", path.text);
    stc_event_file_begin(log->file, f.time, log->next_step);
    if (!log->next_step && !isnan(state->initial_val_loss))
        write_initial_score(log, f.time, state);
    STC_TRY(stc_metrics_read_steps(lines, first, fill_in_step, &f));
    return fflush(log->file) || ferror(log->file) ? stc_file_refusal("write", path.text) : STC_OK;
}
