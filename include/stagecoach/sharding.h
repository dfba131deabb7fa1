// Data parallelism: each pipeline rank has replicas, which take micro-batches in turn and may shard
// their stages among them. These options change only rounding, and with `exact` nothing.
#ifndef STAGECOACH_SHARDING_H
#define STAGECOACH_SHARDING_H

#include <stagecoach/tensor.h>

STC_BEGIN_DECLARATIONS

typedef enum stc_strategy {
    STC_SHARD_AUTO,    // the planner's choice
    STC_SHARD_NONE,    // DDP: every replica holds everything, and gradients are summed in buckets
    STC_SHARD_GRAD_OP, // ZeRO-2: a unit is gathered and reduced once a step
    STC_SHARD_FULL,    // ZeRO-3: a unit is gathered and reduced at each use
    STC_SHARD_HYBRID,  // full within groups of `shard_size` replicas, and DDP across the groups
} stc_strategy;

// "auto", "none", "grad-op", "full" or "hybrid". NULL for any other number.
const char *stc_strategy_name(stc_strategy strategy);

// How parameters form units. A unit is one flat buffer, gathered and reduced as a whole. It never
// spans stages or dtypes, and a tied parameter is always a unit of its own. Only one that is made
// by hand holds frozen parameters beside trained ones.
typedef enum stc_wrap {
    STC_WRAP_LAYERS, // a unit for each layer
    STC_WRAP_SIZE,   // layers in order of use, until a unit has `unit_bytes`
    STC_WRAP_HAND,   // as stc_model_begin_unit says; all other parameters are the root
} stc_wrap;

// When backward starts the gather of the next unit.
typedef enum stc_prefetch {
    STC_PREFETCH_BEFORE, // before it computes this unit's gradient
    STC_PREFETCH_AFTER,  // after that, and before it reduces the gradient
    STC_PREFETCH_OFF,    // only once the next unit is needed
} stc_prefetch;

typedef struct stc_sharding {
    stc_strategy strategy;
    int shard_size; // for hybrid; it must divide the replicas

    // Reduces after every micro-batch, in the order of the data, so that the weights are the same
    // to the bit for any count of replicas and any strategy.
    bool exact;

    stc_wrap wrap;
    int64_t unit_bytes; // 25 MiB
    int64_t
        bucket_bytes; // under `none`, where buckets are the units; 25 MiB, after a first of 1 MiB

    stc_prefetch backward_prefetch;
    bool no_forward_prefetch;
    int prefetch_limit; // gathers in flight ahead of need; 1

    // Only the first replica reads the weight source, and sends the others what it read. So do the
    // first cp rank and, for a parameter with no placement, the first tp rank.
    bool broadcast;
} stc_sharding;

// The dtypes that f32 parameters and batch tensors are used in. Master weights, accumulators and
// optimizer state stay f32. Each is STC_F32, STC_BF16 or STC_F16.
typedef struct stc_precision {
    stc_dtype parameters; // as layers see them and as they are gathered; real batch tensors too
    stc_dtype reduction;  // of gradients, on their way between replicas
    stc_dtype buffers;

    // With f16 parameters the loss is scaled. A step whose gradients overflow is skipped and halves
    // the scale, and a run of `growth_steps` good steps doubles it.
    double loss_scale; // at the start; 65,536
    int growth_steps;  // 2,000
} stc_precision;

// What is kept in host memory, and is on the device only while it is needed.
typedef enum stc_offload {
    STC_OFFLOAD_ACTIVATIONS = 1,
    STC_OFFLOAD_OPTIMIZER = 2,
    STC_OFFLOAD_PARAMETERS = 4,
} stc_offload;

STC_END_DECLARATIONS

#endif
