// A signature says what each argument of each layer's executable is, and what passes between
// layers. It is all that lowering needs to know of a model, and it does not depend on the cut.
#ifndef STC_MODEL_SIGNATURE_H
#define STC_MODEL_SIGNATURE_H

#include <stagecoach/ext/transport.h>
#include <stagecoach/model.h>

#include "device/executable.h"

typedef enum stc_buffer_kind {
    STC_BUFFER_ACTIVATION, // from one layer's F to a later layer
    STC_BUFFER_GRADIENT,   // from one layer's I to an earlier layer
    STC_BUFFER_SAVED,      // a block, from one phase of a layer to a later phase
    STC_BUFFER_BATCH,      // from the batch to a layer
    STC_BUFFER_RESULT,     // from the last layer to the caller
} stc_buffer_kind;

// A buffer that each micro-batch has one of. It has one producer and one consumer: a value that
// several layers read hops from each to the next, so that its gradient is added up in one order,
// whatever the cut.
typedef struct stc_logical_buffer {
    stc_buffer_kind kind;
    int from; // layers; the same one, unless it is an activation or a gradient
    int to;
    stc_phase phase; // in which it is made
    int64_t bytes;
    const char *tensor; // its name in the batch, if it comes from there
    int result;         // a result's place in the last layer's tuple
} stc_logical_buffer;

typedef enum stc_role {
    STC_ROLE_SCRATCH,
    STC_ROLE_BUFFER,      // `index` is the buffer
    STC_ROLE_WEIGHT,      // `index` is the parameter's id
    STC_ROLE_ACCUMULATOR, // likewise; this layer's own sum of the parameter's gradients
    STC_ROLE_SEED,
    STC_ROLE_LOSS,         // `index` is the loss slot
    STC_ROLE_LOSS_SCALE,   // `index` is the term; 1 / its count
    STC_ROLE_NAMED_SCALAR, // `index` is the model's
    STC_ROLE_MOMENT,       // `index` is twice the moment slot, and one more for the variance
} stc_role;

// An argument of a layer's executable.
typedef struct stc_layer_argument {
    stc_role role;
    int index;
    stc_argument_use use;
} stc_layer_argument;

// An exchange that a layer's executable makes along an axis of the mesh.
typedef struct stc_layer_collective {
    stc_collective collective;
    stc_mesh_axis axis;
    stc_phase phase;
    int64_t bytes; // that a rank sends to each of the others
} stc_layer_collective;

// What a program must allow for in one phase of a layer.
typedef struct stc_phase_collectives {
    int count;     // at most
    unsigned axes; // a mask
} stc_phase_collectives;

typedef struct stc_layer_signature {
    STC_LIST(stc_layer_argument) arguments;
    stc_workspace workspace;
    double cost[STC_PHASE_COUNT];
    bool works[STC_PHASE_COUNT]; // the phase has something to do
    bool reads_prepacked[STC_PHASE_COUNT];
    STC_LIST(stc_layer_collective) collectives;     // in the order in which they run
    stc_phase_collectives widened[STC_PHASE_COUNT]; // those of the other shapes that it serves
} stc_layer_signature;

// A term of the loss, or a metric, which is summed and counted in the same way.
typedef struct stc_term {
    const char *name;
    stc_divisor divisor;
    const char *counted; // empty if the divisor needs none
    stc_dtype dtype;
    bool is_metric;
} stc_term;

// One layer's share of a term.
typedef struct stc_loss_slot {
    int term;
    int layer;
    unsigned summed_along; // the axes, of cp and tp, whose ranks each have a share of it
} stc_loss_slot;

// One call of stc_track_moments.
typedef struct stc_moment_slot {
    int layer;
    stc_running_moments running;
    stc_dtype dtype;
    int64_t channels;
    int64_t count; // alone of these, it may differ among signatures that are alike
} stc_moment_slot;

typedef struct stc_model_signature {
    stc_mode mode;
    int layer_count;
    stc_layer_signature *layers;
    STC_LIST(stc_logical_buffer) buffers;
    STC_LIST(stc_term) terms;
    STC_LIST(stc_loss_slot) slots;
    STC_LIST(stc_moment_slot) moments;
    int named_scalars;

    // A layer has asked about the axis, and may have collectives of its own along it.
    bool depends_on_dp, depends_on_tp;
} stc_model_signature;

// NULL if the argument has another role.
static inline const stc_logical_buffer *stc_buffer_of(const stc_model_signature *signature,
                                                      const stc_layer_argument *argument) {
    return argument->role == STC_ROLE_BUFFER ? &signature->buffers.items[argument->index] : NULL;
}

// Of layers `first` to `end` - 1. False if they, and all before them, are frozen.
bool stc_layers_have_backward(const stc_model_signature *signature, int first, int end);

stc_phase_collectives stc_collectives_in(const stc_layer_signature *layer, stc_phase phase);

// Whether layers have collectives along dp. All of a round's micro-batches then run, in one shape.
bool stc_replicas_run_in_step(const stc_model_signature *signature);

bool stc_term_equal(const stc_term *a, const stc_term *b);

static inline const char *stc_term_kind(const stc_term *term) {
    return term->is_metric ? "metric" : "loss";
}

int stc_count_metrics(const stc_model_signature *signature);

// Whether two signatures differ only in sizes, uses and counts of collectives, as those of two
// shapes usually do.
bool stc_signature_alike(const stc_model_signature *a, const stc_model_signature *b);

// A copy that can be widened. It shares the original's strings, terms and slots.
STC_MUST_USE stc_status stc_signature_copy(const stc_model_signature *signature, stc_heap *heap,
                                           stc_model_signature *out_copy);

// Makes `signature` serve the executables of `other` too, which must be alike. One program can then
// run micro-batches of either shape, in any mix.
void stc_signature_widen(stc_model_signature *signature, const stc_model_signature *other);

#endif
