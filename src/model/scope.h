// What a layer's forward function reaches through its graph, while a model is being recorded.
#ifndef STC_MODEL_SCOPE_H
#define STC_MODEL_SCOPE_H

#include "model/compiled_model.h"

// A value that a layer has passed on, in its tuple or under a name.
typedef struct stc_passed_value {
    int layer;
    stc_value value; // in that layer's graph

    // Linking goes from the last layer to the first. These are the buffers of the nearest later
    // layer that reads it, or -1.
    int activation;
    int gradient;
} stc_passed_value;

// An input of a layer's graph, or a loss or a metric in it.
typedef struct stc_graph_argument {
    int index; // the passed value, parameter id, batch tensor, named scalar, loss slot or moment
    stc_value value;
} stc_graph_argument;

typedef STC_LIST(stc_graph_argument) stc_graph_arguments;

typedef struct stc_stashed {
    const char *name;
    int passed; // its index among the passed values
} stc_stashed;

typedef struct stc_scope stc_scope;

// The state of one stc_model_compile.
typedef struct stc_model_compiler {
    stc_heap heap;
    const stc_compiled_model_options *options;
    stc_compiled_model *compiled;
    bool shapes_only;
    bool uses_mesh;    // a layer has asked about an axis
    stc_scope *scopes; // by layer
    STC_LIST(stc_passed_value) passed_values;
    STC_LIST(stc_stashed) stash;
} stc_model_compiler;

struct stc_scope {
    stc_model_compiler *compiler;
    int layer;
    stc_graph *graph;
    stc_graph_arguments received;
    stc_graph_arguments weights;
    stc_graph_arguments adapted; // what stc_use gave for weights that have LoRA
    stc_graph_arguments batch_inputs;
    stc_graph_arguments scalars;
    stc_graph_arguments losses;
    stc_graph_arguments moments;
    stc_tuple tuple; // as the layer left it
};

// The layer that is being recorded. It is NULL after an error, which it is to call this elsewhere.
stc_scope *stc_scope_of(stc_graph *graph, const char *function);

// Passes a value of this layer on. Gives its index among the passed values, or -1 for an absent
// value.
int stc_scope_send(stc_scope *scope, stc_value value);

// A passed value as a value of this layer.
stc_value stc_scope_receive(stc_scope *scope, int passed);

// This micro-batch's part of a tensor of the batch, in its own dtype.
stc_value stc_scope_batch_input(stc_scope *scope, int tensor);

// STC_TOKEN_ORIGINS, in a layer of a flattened micro-batch.
stc_value stc_scope_token_origins(stc_graph *graph);

// Where a value's elements were made, behind any views and in whichever layer.
typedef struct stc_source {
    const stc_scope *scope;
    const stc_node *node; // NULL for an input; valid until the next op is recorded
    int batch_tensor;     // the tensor of the batch that it is, or -1
} stc_source;

stc_source stc_scope_source(const stc_scope *scope, stc_value value);

#endif
