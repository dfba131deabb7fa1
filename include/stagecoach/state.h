// A trainer's weights, gradients and optimizer state, in and out. However they are sharded,
// parameters keep their names and shapes, and ranges count a parameter's elements.
#ifndef STAGECOACH_STATE_H
#define STAGECOACH_STATE_H

#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

// Weights have the parameter's dtype. The others are f64 for an f64 parameter, and otherwise f32.
// What a trainer does not hold reads as zeros.
typedef enum stc_state {
    STC_WEIGHTS,
    STC_GRADIENT,      // of the step so far; it moves only in full
    STC_FIRST_MOMENT,  // AdamW's mean, or SGD's velocity, or the first state of another rule
    STC_SECOND_MOMENT, // AdamW's mean square, or the second
    STC_THIRD_STATE,
    STC_FOURTH_STATE,
} stc_state;

// Finds a state of a parameter's optimizer by the name that its rule gives it: "momentum" for Muon,
// and "first_moment" and "second_moment" for SGD and AdamW.
STC_MUST_USE stc_status stc_trainer_find_state(const stc_trainer *trainer, stc_parameter parameter,
                                               const char *name, stc_state *out_state);

// ---- Full ----

// Collects a range from the ranks that hold it. In a world every rank calls this, and those that do
// not want the result give NULL. Of an ignored parameter it reads the first replica's.
STC_MUST_USE stc_status stc_trainer_read(stc_trainer *trainer, stc_state state,
                                         stc_parameter parameter, int64_t first, int64_t count,
                                         void *out_data);

// stc_trainer_read of the weights, by name, as a source for one thread. stc_safetensors_write takes
// it.
stc_weight_source stc_trainer_weights(stc_trainer *trainer);

// Gives each of this process's ranks what it holds of a range. No element is communicated, so in
// a world each rank must be given all of its own shard, and need be given no more. Every rank calls
// it, if only with a count of 0. A gradient is given whole, and replaces the step's so far.
// Weights with a storage format are taken, rounded and refused as by stc_storage_round.
STC_MUST_USE stc_status stc_trainer_write(stc_trainer *trainer, stc_state state,
                                          stc_parameter parameter, int64_t first, int64_t count,
                                          const void *data);

// How many updates a parameter has had, which AdamW's bias correction depends on.
int64_t stc_trainer_updates(const stc_trainer *trainer, stc_parameter parameter);
STC_MUST_USE stc_status stc_trainer_set_updates(stc_trainer *trainer, stc_parameter parameter,
                                                int64_t updates);

// How the optimizer treats a parameter: as its group says, or else as the optimizer does.
stc_optimizer_group stc_trainer_group_of(const stc_trainer *trainer, stc_parameter parameter);

// ---- Sharded: by parameter, and good for any other layout ----

// The range of a parameter that a rank holds. It may be empty. A tp rank may hold several, such as
// a few columns of each row, and this then reaches from the first to the last.
typedef struct stc_shard {
    int64_t first;
    int64_t count;
} stc_shard;

stc_shard stc_trainer_shard(const stc_trainer *trainer, stc_state state, stc_parameter parameter,
                            int rank);

// Reads that range from one of this process's ranks. Nothing is communicated. It is refused if the
// rank holds several.
STC_MUST_USE stc_status stc_trainer_read_shard(stc_trainer *trainer, stc_state state,
                                               stc_parameter parameter, int rank, void *out_data);

// The first range that a rank holds from element `from` on. It is empty if there is none.
stc_shard stc_trainer_next_range(const stc_trainer *trainer, stc_state state,
                                 stc_parameter parameter, int rank, int64_t from);

// As stc_trainer_read_shard, for any count of ranges: it gives them one after another.
STC_MUST_USE stc_status stc_trainer_read_ranges(stc_trainer *trainer, stc_state state,
                                                stc_parameter parameter, int rank, void *out_data);

// ---- Local: by unit, as it lies in a rank's memory, and good for this layout alone ----

// Units come in the order in which the layers use them.
int stc_trainer_unit_count(const stc_trainer *trainer);
const char *stc_trainer_unit_name(const stc_trainer *trainer, int unit);

// The size of a rank's flat shard of a unit, padding included. It is 0 if the rank holds none.
int64_t stc_trainer_local_bytes(const stc_trainer *trainer, stc_state state, int unit, int rank);

STC_MUST_USE stc_status stc_trainer_read_local(stc_trainer *trainer, stc_state state, int unit,
                                               int rank, void *out_data);
STC_MUST_USE stc_status stc_trainer_write_local(stc_trainer *trainer, stc_state state, int unit,
                                                int rank, const void *data);

STC_END_DECLARATIONS

#endif
