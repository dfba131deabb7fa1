// How far the work has come: a bar on a terminal, and a plain line now and then anywhere else.
#ifndef STC_CLI_OUTPUT_PROGRESS_H
#define STC_CLI_OUTPUT_PROGRESS_H

#include <stagecoach/evaluation.h>
#include <stagecoach/format.h>

#include <stdbool.h>
#include <stdint.h>

typedef struct progress {
    const char *unit;  // what is counted, as "step"
    const char *token; // what `tokens` counts, as "token" or "pair"
    int64_t total;
    int64_t done;
    int64_t done_before; // it started
    int64_t tokens;
    double ideal_seconds; // the caller adds those of stc_step_metrics, for the MFU
    double started;
    double counted;    // when the last unit was, or else the start
    double shown;      // when it was last shown
    char figures[320]; // that it was last shown with
    bool interactive;
} progress;

progress progress_start(const char *unit, const char *token, int64_t done, int64_t total);

// One more unit is done. It allocates nothing. The last one leaves a plain line behind.
void progress_advance(progress *p, double loss, const stc_metrics *metrics, int64_t tokens);

// The same for work that has no figures but its time.
void progress_count(progress *p);

// The next unit has come so far. Nothing is shown of one that has only just begun.
void progress_show_part(progress *p, const stc_progress *at);

// Takes the bar off the terminal, for work that ends with no line of its own.
void progress_clear(const progress *p);

// As "12,345", or as "0.42" where a whole number would say little.
stc_short_text progress_format_rate(double per_second);

// As "  val_accuracy 0.7500" for each, as far as they fit.
stc_short_text progress_format_metrics(const char *prefix, const stc_metrics *metrics);

// The same for bytes that are read or fetched. Zero is a fresh one. Work that ends within a second
// shows nothing.
typedef struct meter {
    double started, shown;
    int64_t first_bytes; // those that were there at the start
    bool visible;
} meter;

// `total` is 0 if it is not known.
void meter_show(meter *m, const char *label, int64_t bytes, int64_t total);

// Takes the bar off the terminal, and makes the meter fresh.
void meter_finish(meter *m);

#endif
