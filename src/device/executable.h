// An executable is a compiled graph: for each phase, a list of kernels with their operands placed.
//
// It owns no memory on a device. Every buffer is an argument, so one executable serves any number
// of micro-batches at once. The first arguments are the blocks below, and the caller's arguments
// follow.
#ifndef STC_DEVICE_EXECUTABLE_H
#define STC_DEVICE_EXECUTABLE_H

#include "device/replay.h"
#include "graph/order.h"

// A value that no argument holds lives in one of these, by the phases that make and last read it.
typedef enum stc_block_argument {
    STC_BLOCK_SCRATCH,          // within one phase
    STC_BLOCK_SAVED_FOR_INPUT,  // from F to I
    STC_BLOCK_SAVED_FOR_WEIGHT, // from F to W
    STC_BLOCK_LEFT_FOR_WEIGHT,  // from I to W
    STC_FIRST_VALUE_ARGUMENT,
} stc_block_argument;

// Memory of the caller's for one value: an input of the graph, or a result.
typedef struct stc_argument {
    stc_value value;
    bool result;
    stc_phase phase; // by whose end a result is in place: F or I
} stc_argument;

typedef struct stc_compile_options {
    const stc_backend *backend;
    const stc_argument *arguments; // every input that a needed node reads must have one
    int argument_count;
    bool split;       // weight gradients get a phase of their own
    bool retain;      // backward leaves what forward saved intact, so that it can run again
    uint64_t shuffle; // as in stc_order_options
} stc_compile_options;

// How an executable uses an argument. The masks have a bit for each phase.
typedef struct stc_argument_use {
    int64_t bytes;
    unsigned touched;
    unsigned written;
    bool wants_prepacked;
    bool can_store; // its one use is a matmul that is added to all of it, and could be stored
} stc_argument_use;

typedef struct stc_place {
    int argument; // -1 for a value that is never in memory
    int64_t offset;
} stc_place;

// One kernel: a node, and perhaps the node that it has taken in.
typedef struct stc_step {
    const stc_node *node;
    const stc_node *fused;
    const stc_node *decode; // taken in as well; `node` is then a copy, whose input 1 is this one's
    stc_fusion fusion;
    stc_value result; // where the node's first output goes: its own value, unless fusion moved it
    stc_value extra;  // as in stc_launch
    stc_choice choice;
    bool only_for_results; // a step of F that the backward does not depend on
} stc_step;

// A result that a kernel could not write in place, because it is an input or another result too.
typedef struct stc_output_copy {
    stc_value value;
    int argument;
    stc_phase phase;
} stc_output_copy;

// What kernels need beside their operands: a part that all threads share, then a part for each.
typedef struct stc_workspace {
    int64_t shared_bytes;
    int64_t thread_bytes;
} stc_workspace;

stc_workspace stc_workspace_cover(stc_workspace a, stc_workspace b);
int64_t stc_workspace_bytes(stc_workspace workspace, int threads);

typedef struct stc_executable {
    const stc_graph *graph;
    stc_step *steps; // phase p is steps[start[p]] to steps[start[p + 1] - 1]
    int start[STC_PHASE_COUNT + 1];
    STC_LIST(stc_output_copy) output_copies; // each at the end of its phase

    stc_place *places; // by value index, for values that are their own storage
    stc_argument_use *arguments;
    int argument_count;

    stc_workspace workspace;
    double cost[STC_PHASE_COUNT];
    double cost_of_results; // the part of F's that is only for its results
} stc_executable;

// The executable lives in `heap`, and refers to the graph.
STC_MUST_USE stc_status stc_compile(const stc_graph *graph, const stc_compile_options *options,
                                    stc_heap *heap, stc_executable *out_executable);

// A phase that holds collectives can run in two halves, with other work between them. Every
// argument must stay as it is meanwhile.
typedef enum stc_half {
    STC_WHOLE,
    STC_FIRST_HALF, // up to the first wait for another rank
    STC_SECOND_HALF,
} stc_half;

// How an accelerator gets a phase's kernels. A capture holds addresses, so it serves one frame.
typedef enum stc_launching {
    STC_REPLAY,       // from a capture, which is made when the frame is first met
    STC_LAUNCH_FIRST, // one by one; `capture_only` loads them, by a capture that it drops
    STC_LAUNCH_AGAIN, // one by one, and `capture_only` on another frame loads them
} stc_launching;

// Whether F has run before, and why it runs again.
typedef enum stc_rerun {
    STC_FIRST_RUN,
    STC_RERUN,              // for its results, and for what the backward reads
    STC_RERUN_FOR_BACKWARD, // nothing will read its results
} stc_rerun;

// The memory for one run of a phase. Only the arguments that the phase touches are read.
typedef struct stc_frame {
    void *const *arguments;
    void *const *prepacked; // weights, by argument; the array or any entry may be NULL
    const bool
        *uninitialized; // by argument, or NULL: it holds nothing yet, so its `can_store` is used
    void *workspace;
    bool checkpointing;
    stc_rerun recomputing;
    stc_half half;
    const struct stc_rank_context *rank; // NULL outside a trainer

    // For an accelerator.
    stc_replays *replays;
    stc_launching launching;
    bool capture_only; // the kernels are captured or loaded, and nothing runs

    // How many elements of an argument are STC_IGNORE, or 0 if the host does not know. A head then
    // runs on fewer rows, which no capture can. It may be NULL, and `capture_only` does not call
    // it.
    int64_t (*count_ignored)(const void *context, int argument);

    // NULL, or it is called before each step that the host runs, and after one that succeeds.
    void (*around_host_step)(const void *context, const stc_step *step, bool ending);

    // NULL, or it is called once each step has been queued. Nothing may then be captured.
    stc_status (*after_step)(const void *context, const stc_step *step);
    const void *context;
} stc_frame;

// Queues a phase on the device's stream. It allocates only to capture, the first time that an
// accelerator meets the frame.
STC_MUST_USE stc_status stc_executable_run(const stc_executable *executable, stc_phase phase,
                                           stc_device *device, const stc_frame *frame);

// What an accelerator keeps in order to replay.
typedef struct stc_captures {
    int64_t graphs;
    int64_t steps; // in all of them
} stc_captures;

// Adds those of one frame.
void stc_count_captures(const stc_executable *executable, stc_phase phase, stc_half half,
                        stc_captures *captures);

// ---- The passes of stc_compile ----

// Fills in `steps` and `start`, with their kernels.
STC_MUST_USE stc_status stc_choose_steps(stc_executable *executable, const stc_order *order,
                                         const stc_compile_options *options, stc_heap *heap);

// Fills in `places`, `arguments` and `output_copies`.
STC_MUST_USE stc_status stc_place_values(stc_executable *executable,
                                         const stc_compile_options *options, stc_heap *heap);

// A step's launch, without memory.
void stc_step_launch(const stc_graph *graph, const stc_step *step, stc_launch *out_launch);

#endif
