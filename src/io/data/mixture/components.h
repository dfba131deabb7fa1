// The components of a mixture: a corpus for each path if they have weights, and otherwise
// one for all. The training and the held-out part of a split share it, and change nothing in it.
#ifndef STC_IO_DATA_MIXTURE_COMPONENTS_H
#define STC_IO_DATA_MIXTURE_COMPONENTS_H

#include "io/data/corpus.h"
#include "io/data/mixture/blend.h"
#include "io/data/mixture/split.h"

#include <stdatomic.h>

typedef struct stc_component {
    stc_corpus corpus;
    const char *path;

    // Where it would start if all files were one corpus, which is how the split counts. So weights
    // do not change what is held out.
    int64_t first_record, first_token;
} stc_component;

typedef struct stc_components {
    atomic_int users;
    int count;
    stc_component *items;
    stc_heap heap;
    const stc_dataset_options *options; // the first corpus's, which are those of all
    stc_dataset_facts facts;            // those that do not depend on the rows
    int64_t stride;                     // the stream's tokens that one row moves on by
    stc_token_frame frame;              // around each of the stream's rows
    stc_blend blend;
    stc_split split;
} stc_components;

// Release them whether or not this succeeds.
STC_MUST_USE stc_status stc_components_open(const char *const *paths, int path_count,
                                            const stc_dataset_options *options,
                                            stc_components **out_components);
stc_components *stc_components_retain(stc_components *components);
void stc_components_release(stc_components *components);

#endif
