// A data set as batches to evaluate, of which the last may be smaller.
#ifndef STC_CLI_INPUTS_BATCHES_H
#define STC_CLI_INPUTS_BATCHES_H

#include <stagecoach/stagecoach.h>

typedef struct batches {
    stc_dataset *dataset;
    int64_t rows;         // in each
    stc_trainer *trainer; // whose rows are read
} batches;

// It points to `of`, and a signal interrupts it. With no data set it has no batches, and with no
// trainer only their shapes.
stc_evaluation batches_as_evaluation(batches *of, stc_trainer *trainer, stc_group *world);

#endif
