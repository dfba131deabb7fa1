// A unit is one flat parameter, with a slot for each of the model's parameters in it. Every slot
// and every replica's piece starts on a block of the gradient norm, and so on one of any storage
// format. The blocks are thus the same however a unit is made up or sharded.
//
//     │ weight ░│ bias ░░░│ gain ░░░│░░░░░░░░░│      ░ is padding, and stays zero
//     │     replica 0     │     replica 1     │
#ifndef STC_FSDP_FLAT_PARAMETER_H
#define STC_FSDP_FLAT_PARAMETER_H

#include <stagecoach/optimizer.h>
#include <stagecoach/storage.h>
#include <stagecoach/tensor.h>

#include "base/heap.h"
#include "fsdp/strategy.h"

typedef struct stc_slot {
    int parameter;
    int64_t first; // in the unit
    int64_t count;
    bool trained;
    int64_t padded_count; // with the padding that follows it
} stc_slot;

// All of a unit's parameters have one optimizer, so that none has room for another's states.
typedef struct stc_unit_optimizer {
    const stc_optimizer *settings;
    int states;
} stc_unit_optimizer;

typedef struct stc_unit {
    const char *name;
    stc_shard_layout shard_layout; // of one replica, for ignored parameters
    stc_storage_format format;     // of its parameters; if it is quantized, the next two are STC_U8
    stc_dtype stored;              // the master weights, or the only ones
    stc_dtype used;                // the gathered weights
    stc_dtype summed;              // gradients and optimizer state
    stc_dtype reduced;             // gradients between replicas
    stc_unit_optimizer optimizer;
    bool tied;
    bool trained;
    bool buffers; // layers may update them, so they read them as stored and never from a copy
    int64_t elements;
    STC_LIST(stc_slot) slots;
} stc_unit;

typedef STC_LIST(stc_unit) stc_units;

// Of so many of a unit's elements, in one of its dtypes. They must begin a block of its format.
int64_t stc_unit_bytes(const stc_unit *unit, stc_dtype dtype, int64_t elements);

// The part of a slot that lies in part `index` of `parts` equal parts of its unit.
typedef struct stc_overlap {
    int64_t in_part;      // where it starts, counted from the start of the part
    int64_t in_parameter; // and from the start of the parameter
    int64_t count;
} stc_overlap;

stc_overlap stc_slot_overlap(const stc_unit *unit, const stc_slot *slot, int index, int parts);

#endif
