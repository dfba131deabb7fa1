// The numbered rows of a data set, one part after another, and the order in which they are taken.
#ifndef STC_IO_DATA_MIXTURE_MIXTURE_H
#define STC_IO_DATA_MIXTURE_MIXTURE_H

#include "io/data/mixture/part.h"

// It starts as zero. Close it whether or not opening succeeded.
typedef struct stc_mixture {
    stc_components *components;
    const stc_dataset_options *options; // the components'
    stc_row_layout layout;              // of its batches
    stc_dataset_facts facts;
    stc_heap heap;
    stc_part *parts; // one for each component
    int part_count;
    const stc_blend *blend; // NULL if an epoch has each row once
    bool is_held_out;       // it is that side of a split
    bool shuffles;
    stc_spill computed[STC_MOST_RECORD_TENSORS]; // the floats of each such tensor of a format
} stc_mixture;

// It retains the components.
STC_MUST_USE stc_status stc_mixture_open(stc_mixture *mixture, stc_components *components,
                                         bool is_held_out);
void stc_mixture_close(stc_mixture *mixture);

typedef struct stc_taken_row {
    int64_t number;
    int64_t pass; // how often it was taken at earlier places
} stc_taken_row;

// In the order of training.
stc_taken_row stc_mixture_row_at(const stc_mixture *mixture, int64_t place);

const stc_part *stc_mixture_part_of(const stc_mixture *mixture, int64_t row);

// Sets the facts that tell of the rows' lengths, with each row counted as often as it is taken.
void stc_mixture_measure(stc_mixture *mixture);

#endif
