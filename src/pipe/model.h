// The inside of a model.
#ifndef STC_PIPE_MODEL_H
#define STC_PIPE_MODEL_H

#include <stagecoach/model.h>

#include "base/heap.h"

#include <stdatomic.h>

typedef struct stc_layer {
    const char *name;
    stc_layer_forward *forward;
    const void *data;
} stc_layer;

typedef struct stc_hand_unit {
    const char *name;
    const struct stc_hand_unit *outer;
} stc_hand_unit;

typedef struct stc_named_scalar {
    const char *name;
    double initial;
} stc_named_scalar;

struct stc_model {
    stc_heap heap;
    stc_status error;
    atomic_int owners; // while there is more than one, the model cannot change
    STC_LIST(stc_layer) layers;
    STC_LIST(stc_parameter_info) parameters; // parameter id is item id - 1
    STC_LIST(const char *) hand_units;       // likewise; NULL in the root
    stc_parameter *by_name;                  // a hash table, at most half full
    int slots;                               // of that table
    const stc_hand_unit *open_unit;
    STC_LIST(stc_named_scalar) scalars;
};

// Adds an owner, who later calls stc_model_destroy.
stc_model *stc_model_retain(stc_model *model);

// Its place among the named scalars, or -1.
int stc_model_find_scalar(const stc_model *model, const char *name);

#endif
