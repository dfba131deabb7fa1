// The executor runs one rank's instructions of any program. It decides nothing, and allocates
// only the times of a timed pass.
#ifndef STC_PIPE_EXECUTOR_EXECUTOR_H
#define STC_PIPE_EXECUTOR_EXECUTOR_H

#include <stagecoach/trainer.h>

#include "collectives/group.h"
#include "collectives/ops/mesh_exchange.h"
#include "pipe/microbatch.h"
#include "pipe/placement.h"

#include <stdatomic.h>

// One run of a program. All ranks get the same invocation, and none changes it.
typedef struct stc_invocation {
    const stc_program *program;
    const char *scalars;
    int64_t scalars_stride; // from one replica's to the next
    bool timed;             // the executor notes the times of the program's spans
    bool is_update;

    // Queued behind this one with no wait. A chain has at most a pass, a flush and an update, in
    // that order.
    const struct stc_invocation *next;

    // In a pass only.
    const stc_micro_batch *micro_batches; // in the order of the data
    stc_batch batch;
    const stc_tensor *results;
    stc_hook hook;
    const struct stc_anomaly_logs *anomalies; // NULL unless they are to be detected
} stc_invocation;

enum { STC_LONGEST_CHAIN = 3 };

// A transfer between stages, as an exchange of its own.
typedef struct stc_p2p_op {
    stc_exchange exchange;
    stc_transfer transfer;
} stc_p2p_op;

typedef struct stc_time_range {
    double start;
    double end;
} stc_time_range;

// The caller fills in the first three fields, and leaves the rest zero.
typedef struct stc_executor {
    stc_group *world;
    int rank; // in it
    stc_device *device;

    const stc_placement *placement;
    stc_mesh mesh;
    stc_auxiliaries auxiliaries;
    stc_block spaces[STC_SPACE_COUNT];
    stc_replays replays;
    // Nothing but an update has changed the weights since the last pass.
    bool weights_current;
    // An update has, so what stays unsharded or prepacked of trained ones is stale.
    bool updated;

    // For the watchdog to read. Every instruction writes them, so they lie in the middle, where
    // no other rank's executor can share their cache line.
    _Atomic uint64_t progress;
    _Atomic uint64_t layer_work;              // stc_layer_work of all that it has run
    _Atomic(const stc_instruction *) current; // as it is stored
    atomic_int current_micro_batch;
    _Atomic(const stc_label *) current_collective; // of that instruction's layer, or NULL
    atomic_bool in_callback;                       // of the user's, outside any instruction

    // Set by whoever gives up on the rank. The world and all that is the user's may then be gone,
    // so the rank checks for a failure whenever it comes back from the user's code.
    atomic_bool abandoned;

    // Host memory. After a run, the scalars and the times hold its results.
    stc_heap heap;
    stc_block scalars;
    stc_block update_scalars;
    stc_block inspection;  // for detect_anomaly, on an accelerator
    stc_time_range *times; // by span of a pass; NULL if there was no memory for them
    int time_count;
    stc_time_range *update_time; // of its only span. It may be queued behind a pass
    stc_p2p_op *p2p_ops;         // by handle
    stc_event **async_copies;
    void **arguments;
    void **prepacked;
    bool *uninitialized;
} stc_executor;

// Makes the groups of the rank's mesh, and compiles its auxiliaries for them.
STC_MUST_USE stc_status stc_executor_place(stc_executor *executor, const stc_placement *placement);

// Allocates what is lacking. What outlives a program must never have to grow.
STC_MUST_USE stc_status stc_executor_reserve(stc_executor *executor, const stc_needs *needs);
void stc_executor_release(stc_executor *executor);

// What that takes in host memory, beside the spaces.
int64_t stc_executor_host_bytes(const stc_needs *needs);

// Captures all that an accelerator will replay of a program, for micro-batches of one compiled
// model, which is NULL outside a pass. Nothing runs. It loads the kernels, which in a step could
// deadlock with a transfer.
STC_MUST_USE stc_status stc_executor_capture_graphs(stc_executor *executor,
                                                    const stc_invocation *invocation,
                                                    const stc_compiled_model *compiled);

// Runs a chain of invocations, and waits for the device once, at its end. An error names the stage,
// the micro-batch and the layer.
STC_MUST_USE stc_status stc_executor_run(stc_executor *executor, const stc_invocation *invocation)
    __attribute__((nonnull));

// A copy of the first failure of any rank, or success.
STC_MUST_USE stc_status stc_executor_failure(const stc_executor *executor);

static inline char *stc_executor_address(const stc_executor *executor,
                                         const stc_buffer_slice *slice) {
    char *space = executor->spaces[slice->space].data;
    return space ? space + slice->offset : NULL;
}

// When each span of a timed invocation started and ended, or NULL.
static inline stc_time_range *stc_executor_times(const stc_executor *executor,
                                                 const stc_invocation *invocation) {
    return invocation->is_update ? executor->update_time : executor->times;
}

// A rough measure of progress: the end of a layer's backward counts twice that of its forward.
static inline uint64_t stc_layer_work(const stc_instruction *instruction) {
    return !instruction->hooked ? 0 : instruction->phase == STC_PHASE_FORWARD ? 1 : 2;
}

// What a pass will add to the executor's `layer_work`. Any thread may ask, while the pass runs.
uint64_t stc_executor_layer_work(const stc_executor *executor, const stc_invocation *invocation);

// The rows that a replica has in the schedule's micro-batch of that number.
const stc_micro_batch *stc_invocation_micro_batch(const stc_invocation *invocation, int micro_batch,
                                                  int replica, int replicas);

// The collective along an axis of the mesh that a step of a layer is, or NULL.
static inline const stc_exchange_attributes *stc_collective_of(const stc_step *step) {
    return step->node->op == &stc_op_mesh_exchange ? step->node->attributes : NULL;
}

// Where in a program an instruction is, as "stage 1, micro-batch 3, forward of layer 'head'".
typedef struct stc_location_text {
    char text[256];
} stc_location_text;

stc_location_text stc_instruction_location(const stc_instruction *instruction, int micro_batch,
                                           const stc_model *model);

#endif
