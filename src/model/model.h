// The inside of a model.
#ifndef STC_MODEL_MODEL_H
#define STC_MODEL_MODEL_H

#include <stagecoach/lora.h>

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
    STC_LIST(stc_parameter_info) parameters; // by number, less 1
    STC_LIST(const char *) hand_units;       // likewise; NULL in the root
    stc_parameter *by_name;                  // a hash table, at most half full
    int slots;                               // of that table
    const stc_hand_unit *open_unit;
    STC_LIST(stc_named_scalar) scalars;
    STC_LIST(stc_lora) loras;

    int serial;      // among the models that the process has created, from 1
    int32_t tag;     // what it adds to a parameter's number to make its id
    stc_model *next; // among those that exist
};

// Adds an owner, who later calls stc_model_destroy.
stc_model *stc_model_retain(stc_model *model);

// Its place among the named scalars, or -1.
int stc_model_find_scalar(const stc_model *model, const char *name);

// ---- parameter_id.c ----

enum { STC_MAX_PARAMETERS = (1 << 20) - 1 };

// A model is on the process's list from its creation to its end, and gets its tag from that.
void stc_model_register(stc_model *model);
void stc_model_unregister(stc_model *model);

// Other threads read the parameters' names, to tell whose an id is.
bool stc_model_push_parameter(stc_model *model, stc_parameter_info info);

// Each checks that a caller's id is this model's, and makes it the bare number, which is all that
// the rest of the library knows. The second takes no bare number from a model that has a tag.
STC_MUST_USE stc_status stc_model_resolve(const stc_model *model, stc_parameter *parameter);
STC_MUST_USE stc_status stc_model_resolve_in_layer(const stc_model *model,
                                                   stc_parameter *parameter);

#endif
