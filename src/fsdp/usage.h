// Which layers read and train each parameter, in any variant of the model.
#ifndef STC_FSDP_USAGE_H
#define STC_FSDP_USAGE_H

#include "model/compiled_model.h"

// One layer's weight or gradient accumulator.
typedef struct stc_parameter_access {
    int layer;
    const stc_layer_argument *argument;
} stc_parameter_access;

// A parameter, with what decides its unit.
typedef struct stc_parameter_usage {
    int id;
    const stc_parameter_info *info;
    const char *hand_unit; // NULL in the root
    int stage;             // of the first layer that uses it
    int layer;
    const char *layer_name;
    bool tied;            // several stages use it, or several layers train it
    bool trained;         // a layer gives it a gradient
    int64_t padded_count; // the most elements that a layer takes, which stc_use_padded may raise
} stc_parameter_usage;

typedef struct stc_model_usage {
    STC_LIST(stc_parameter_access) accesses; // in layer order
    stc_parameter_usage *parameters;         // in order of first use
    int parameter_count;
    stc_parameter_usage **by_id;
} stc_model_usage;

// There is a signature for each variant. The result lives in `heap`, and borrows from them.
STC_MUST_USE stc_status stc_find_usage(const stc_compiled_model_options *options,
                                       const stc_model_signature *const *signatures,
                                       int signature_count, const int *stage_of_layer,
                                       stc_heap *heap, stc_model_usage *out_usage);

// The elements that a layer takes of a parameter, with their padding.
int64_t stc_elements_taken(const stc_compiled_model_options *options,
                           const stc_layer_argument *weight);

#endif
