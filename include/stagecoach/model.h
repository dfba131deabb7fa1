// A model is a list of named layers and the parameters that they use. It holds no weights: the
// rank that runs a layer allocates them. Like a graph, it keeps its first error, which
// stc_trainer_create reports.
#ifndef STAGECOACH_MODEL_H
#define STAGECOACH_MODEL_H

#include <stagecoach/mesh.h>
#include <stagecoach/metrics.h>
#include <stagecoach/ops.h>
#include <stagecoach/storage.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_model stc_model;

// A parameter of one model. The zero parameter is absent.
//
// Parameters are numbered from 1 in the order of declaration, and the id is that number. But a
// model that is created while another exists may add a tag to the ids that it gives out, so that
// those of two models are told apart. Its layers then take only such ids. Other calls also take a
// bare number, unless that is the other model's id for a parameter of another name.
typedef struct stc_parameter {
    int32_t id;
} stc_parameter;

// The id without any tag, as for an index into an array.
int stc_parameter_number(stc_parameter parameter);

// Fresh weights are mean + deviation * N(0, 1), drawn from the seed, the name and the element.
typedef struct stc_parameter_options {
    double mean;
    double deviation;
    bool frozen;  // gets no gradient, optimizer state or update
    bool ignored; // neither sharded nor reduced: each replica has its own, and trains it alone

    // Frozen and ignored, never offloaded, and read in the precision of buffers. One layer may
    // change it, with ops that update their input. Those get it in the dtype that it was declared
    // in, run in the order of the replica's forwards, and are left out of recomputation. In
    // training, what that layer gives may not depend on the buffer.
    bool buffer;

    // A buffer that is no weight, such as a key/value cache. It starts as zeros, is neither loaded
    // nor saved, and is stored as it is used: in the precision of parameters.
    bool transient;

    int group; // one of the trainer's optimizer groups, counted from 1; 0 for none

    stc_storage_format storage; // of a frozen f32 parameter that is no buffer

    bool optional; // a file of weights may lack it, and it then starts fresh beside the others

    stc_parameter_placement placement;
} stc_parameter_options;

typedef struct stc_parameter_info {
    const char *name;
    stc_type type;
    stc_parameter_options options;
} stc_parameter_info;

#define STC_MAX_TUPLE 16

// What a layer passes to the next.
typedef struct stc_tuple {
    int count;
    stc_value values[STC_MAX_TUPLE];
} stc_tuple;

// Records one layer. On entry `tuple` holds what the layer before gave (nothing, for the first),
// and on return what this one gives. It runs once per shape, mode and variant, not once per step.
typedef void stc_layer_forward(stc_graph *graph, const void *data, stc_tuple *tuple);

STC_MUST_USE stc_status stc_model_create(stc_model **out_model);

// A trainer keeps its model alive, so they may be destroyed in either order.
void stc_model_destroy(stc_model *model);

// A copy of the model's first error, or success.
STC_MUST_USE stc_status stc_model_status(const stc_model *model);

// Declares a real parameter under a name of its own. Several layers may use it, on any
// stages: it is then tied.
stc_parameter stc_model_add_parameter(stc_model *model, stc_type type,
                                      stc_parameter_options options, const char *name_format, ...)
    STC_PRINTF(4);

// Declares a number that layers read and that stc_trainer_set_scalar changes, as a coefficient that
// is annealed.
void stc_model_add_scalar(stc_model *model, const char *name, double initial);

// Makes a parameter as if it had been declared frozen.
void stc_model_freeze(stc_model *model, stc_parameter parameter);

// Makes a parameter as if it had been declared in this optimizer group.
void stc_model_set_group(stc_model *model, stc_parameter parameter, int group);

// Makes a frozen parameter as if it had been declared with this storage format.
void stc_model_set_storage(stc_model *model, stc_parameter parameter, stc_storage_format format);

// Under STC_WRAP_HAND, the parameters that are declared between these two calls are a unit, but for
// those of units within it.
void stc_model_begin_unit(stc_model *model, const char *name_format, ...) STC_PRINTF(2);
void stc_model_end_unit(stc_model *model);

// Appends a layer under a name of its own. `data` is copied, and given to `forward`.
void stc_model_add_layer(stc_model *model, stc_layer_forward *forward, const void *data,
                         size_t data_size, const char *name_format, ...) STC_PRINTF(5);

int stc_model_layer_count(const stc_model *model);
const char *stc_model_layer_name(const stc_model *model, int layer);
int stc_model_parameter_count(const stc_model *model);

// NULL for a parameter that the model does not have. Valid until the model next changes.
const stc_parameter_info *stc_model_parameter(const stc_model *model, stc_parameter parameter);

// Absent if there is none of that name.
stc_parameter stc_model_find_parameter(const stc_model *model, const char *name);

// ---- Inside a layer's forward function ----

// A parameter's value. An absent parameter gives an absent value.
stc_value stc_use(stc_graph *graph, stc_parameter parameter);

// The same, with zeros added along the first axis where that makes a matmul faster: on a GPU in 16
// bits, up to a multiple of 64, if it is no multiple of 8. The zeros lie in the parameter's own
// memory, so nothing is copied, and they are never trained or saved. It is for the weight and the
// bias of a head, whose extra logits stc_padded_cross_entropy leaves out. One layer may not use a
// parameter both ways, and a buffer is never padded.
stc_value stc_use_padded(stc_graph *graph, stc_parameter parameter);

// This tp rank's part of a parameter that has a placement, with any padding, for a layer that calls
// its own collectives. Any other parameter is whole.
stc_value stc_use_local(stc_graph *graph, stc_parameter parameter);

// A named scalar as it is when the pass begins, in a real dtype. It takes no gradient.
stc_value stc_use_scalar(stc_graph *graph, const char *name, stc_dtype dtype);

// This micro-batch's part of a tensor of the batch. Under mixed precision an f32 tensor comes in
// the precision of parameters, but a loss that has it as its targets still reads it unrounded.
stc_value stc_batch_input(stc_graph *graph, const char *name);

// The same in the tensor's own dtype, whatever the precision.
stc_value stc_raw_batch_input(stc_graph *graph, const char *name);

// Whether the batch has such a tensor. A batch with other tensors is recorded anew.
bool stc_batch_has(stc_graph *graph, const char *name);

// The documents in this micro-batch's rows, for attention. They have no positions unless the batch
// has STC_POSITIONS or the trainer is `padding_free`.
stc_documents stc_batch_documents(stc_graph *graph);

// 1 for each real row of this micro-batch and 0 for each padding row, as (rows) in the precision of
// parameters. Where layers have collectives along dp, all replicas run micro-batches of one shape,
// so padding rows fill up those that are short or empty: zeros, with STC_IGNORE for targets. Layers
// must keep them out of their losses and collectives, and a batch that needs any is refused unless
// some layer has asked for the mask. An empty micro-batch's own losses count for nothing.
stc_value stc_batch_row_mask(stc_graph *graph);

// Leaves a value under a name for later layers, and takes one that an earlier layer left. It
// travels only to the stages that read it.
void stc_stash(stc_graph *graph, const char *name, stc_value value);
stc_value stc_fetch(stc_graph *graph, const char *name);

// What a loss term's sum over the whole step is divided by.
typedef enum stc_divisor {
    STC_PER_ROW,     // the batch's rows
    STC_PER_TARGET,  // the entries of the integer batch tensor `counted` that are not STC_IGNORE
    STC_PER_ELEMENT, // the elements of the batch tensor `counted`
    STC_PER_STEP,    // the micro-batches, so that a penalty on the weights counts once
} stc_divisor;

// Adds a named term to the loss. `sum` is a scalar: this micro-batch's sum.
void stc_add_loss(stc_graph *graph, const char *name, stc_value sum, stc_divisor divisor,
                  const char *counted);

// Reports a number that is summed and divided as a loss term is, but is no part of the loss: it has
// no gradient, and a value that is not finite stops no step. Layers that give one name add up. The
// name is printable UTF-8, is none of the keys that a run logs itself, such as "loss", and does not
// start with "val_". <stagecoach/metrics.h> has the limits.
void stc_add_metric(stc_graph *graph, const char *name, stc_value sum, stc_divisor divisor,
                    const char *counted);

// Two buffers that follow the mean and the unbiased variance of something, as batch norm's do:
// each becomes (1 - momentum) * itself + momentum * what was seen.
typedef struct stc_running_moments {
    stc_parameter mean;
    stc_parameter variance;
    double momentum; // 0.1

    // They move once a step, toward the moments of all its rows. Otherwise they move once for each
    // micro-batch, in the order of the data.
    bool deferred;
} stc_running_moments;

// Gives this micro-batch's mean and biased variance, each over `count` samples. The buffers change
// at the step's update, alike on every replica and under every layout. Outside training it does
// nothing. Moments must leave padding rows out, and `count` is then cut down to the real ones.
void stc_track_moments(stc_graph *graph, stc_running_moments running, stc_value mean,
                       stc_value variance, int64_t count);

// Batch norm of x (..., C), with gain (C) and a bias (C) that may be absent. In training it
// normalizes by the micro-batch's moments and tracks them, and otherwise by the running ones.
stc_value stc_batch_norm(stc_graph *graph, stc_value x, stc_value gain, stc_value bias,
                         stc_running_moments running, double epsilon);

STC_END_DECLARATIONS

#endif
