// How far the work has come: a bar on a terminal, and a plain line now and then anywhere else.
#ifndef STC_CLI_PROGRESS_H
#define STC_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct progress {
    const char *unit; // what is counted, as "step"
    int64_t total;
    int64_t done;
    int64_t tokens;
    double started;
    double shown; // when it was last shown
    bool interactive;
} progress;

progress progress_start(const char *unit, int64_t total);

// One more unit is done. It allocates nothing. The last one leaves a plain line behind.
void progress_advance(progress *p, double loss, int64_t tokens);

#endif
