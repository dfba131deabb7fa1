// A layer as plain functions on host memory, for code that you already have. It runs on CPUs alone,
// and its backward runs whole, so a schedule cannot put its weight gradients off.
#ifndef STAGECOACH_CALLBACKS_H
#define STAGECOACH_CALLBACKS_H

#include <stagecoach/model.h>

STC_BEGIN_DECLARATIONS

#define STC_MAX_CALLBACK_TENSORS 7

// One micro-batch. Several ranks' threads may be in a callback at once.
typedef struct stc_callback_call {
    void *context;
    stc_mode mode;
    bool recomputing; // this forward has run before, and must give the same bits again

    int input_count;
    int parameter_count;
    int output_count;
    stc_tensor inputs[STC_MAX_CALLBACK_TENSORS];
    stc_tensor parameters[STC_MAX_CALLBACK_TENSORS];
    stc_tensor outputs[STC_MAX_CALLBACK_TENSORS];
    stc_tensor saved; // what the forward leaves for the backward

    // For the backward, which adds to the last two. They start as zeros, and have no data where no
    // gradient is wanted.
    stc_tensor output_gradients[STC_MAX_CALLBACK_TENSORS];
    stc_tensor input_gradients[STC_MAX_CALLBACK_TENSORS];
    stc_tensor parameter_gradients[STC_MAX_CALLBACK_TENSORS];
} stc_callback_call;

typedef struct stc_callbacks {
    // Sets `output_count` and the types of the outputs and of `saved`. No tensor has data yet. On
    // entry there is one output, like the first input, and nothing is saved. NULL accepts that.
    stc_status (*describe)(stc_callback_call *call);

    // Writes every element of the outputs, and of `saved`.
    stc_status (*forward)(const stc_callback_call *call);

    // NULL makes it an error for a gradient to reach the layer.
    stc_status (*backward)(const stc_callback_call *call);

    void *context;     // it must outlive the trainer
    double operations; // of a forward, for each element of the first input; for balancing stages
    stc_parameter parameters[STC_MAX_CALLBACK_TENSORS]; // up to the first that is absent
} stc_callbacks;

// Appends a layer whose inputs are the tuple, and whose outputs become the tuple.
void stc_model_add_callback_layer(stc_model *model, stc_callbacks callbacks, const char *name);

// The same within a forward function, which may read the batch before it and add a loss after it.
// Here the parameters are given as values, so it serves in a graph of its own too.
stc_tuple stc_apply_callbacks(stc_graph *graph, const stc_callbacks *callbacks, stc_tuple inputs,
                              stc_tuple parameters);

STC_END_DECLARATIONS

#endif
