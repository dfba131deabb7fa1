// Which kernels run a plan's attention.
#ifndef STC_TRAIN_SETUP_ATTENTION_H
#define STC_TRAIN_SETUP_ATTENTION_H

#include "planner/plan.h"
#include "train/workers/worker_threads.h"

// Gives NULL if cuDNN runs all of it on every rank, and otherwise the reason, which lives as long
// as `heap`. Without `workers` there are no devices to ask, so it predicts their answer.
STC_MUST_USE stc_status stc_check_attention(stc_group *world, const stc_hardware *hardware,
                                            const stc_plan *plan, const stc_worker_threads *workers,
                                            stc_heap *heap, const char **out_reason);

#endif
