// Measuring a profile for the planner, by timing each layer on zeros.
#ifndef STC_TRAIN_SETUP_PROFILER_H
#define STC_TRAIN_SETUP_PROFILER_H

#include "planner/planner.h"
#include "train/workers/worker_threads.h"

// Times the layers and the memory, with as many ranks at work as the layout would have. Every rank
// of a world gets rank 0's figures.
//
// `options` are those of the run's workers. The profiler starts its own in `*workers`, and leaves
// them there after a failure, since a rank may have been abandoned. Their clean-up must then free
// the input's compiled models and `heap`, in which the profile lives.
STC_MUST_USE stc_status stc_measure_profile(const stc_planner_input *input,
                                            const stc_chosen_layout *layout,
                                            stc_worker_threads_options options, stc_heap *heap,
                                            stc_worker_threads **workers, stc_profile *out_profile);

#endif
