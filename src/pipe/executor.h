// The executor runs one rank's part of any plan. It decides nothing, and allocates nothing.
#ifndef STC_PIPE_EXECUTOR_H
#define STC_PIPE_EXECUTOR_H

#include <stagecoach/ext/transport.h>

#include "pipe/plan.h"
#include "pipe/recording.h"

#include <stdatomic.h>

// A run of the batch's rows, and the programs for its shape.
typedef struct stc_part {
    int64_t first_row;
    const stc_recording *recording;
} stc_part;

// One run of a plan. All ranks get the same job, and none changes it.
typedef struct stc_job {
    const stc_model *model;
    const stc_plan *plan;
    const void *scalars;
    bool timed; // the executor notes the times of the plan's spans

    // In a pass only.
    const stc_part *parts;
    stc_batch batch;
    const stc_tensor *results;
} stc_job;

// A transfer between stages, as an exchange of its own.
typedef struct stc_parcel {
    stc_exchange exchange;
    stc_transfer transfer;
} stc_parcel;

typedef struct stc_interval {
    double start;
    double end;
} stc_interval;

// The caller fills in the first four fields, and leaves the rest zero.
typedef struct stc_executor {
    int rank;
    stc_device *device;
    stc_transport *transport;
    double timeout;

    stc_block spaces[STC_SPACE_COUNT];
    bool packs_are_fresh;

    // Host memory. After a run, `scalars` and `times` hold its results.
    stc_heap heap;
    char *scalars;
    stc_interval *times; // by span
    stc_parcel *parcels; // by transfer
    void **arguments;
    void **packs;

    // For other threads to watch.
    _Atomic uint64_t progress;
    _Atomic(const stc_instruction *) current;
} stc_executor;

// Allocates what is lacking. Weights, gradients and states must never have to grow.
STC_MUST_USE stc_status stc_executor_reserve(stc_executor *executor, const stc_needs *needs);
void stc_executor_release(stc_executor *executor);

// An error names the stage, the micro-batch and the layer.
STC_MUST_USE stc_status stc_executor_run(stc_executor *executor, const stc_job *job);

static inline char *stc_executor_address(const stc_executor *executor, const stc_operand *operand) {
    char *space = executor->spaces[operand->space].data;
    return space ? space + operand->offset : NULL;
}

// Where in a job an instruction is, as "stage 1, micro-batch 3, layer 'head'".
typedef struct stc_whereabouts {
    char text[256];
} stc_whereabouts;

stc_whereabouts stc_instruction_whereabouts(const stc_instruction *instruction, const stc_job *job);

#endif
