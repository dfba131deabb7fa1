// The sum and the count of each term of the loss and of each metric, over the batches of a step or
// an evaluation.
#ifndef STC_TRAIN_LOSS_ACCUMULATOR_H
#define STC_TRAIN_LOSS_ACCUMULATOR_H

#include "train/partial_batch.h"
#include "train/rank_scalars.h"

typedef struct stc_term_sums {
    STC_LIST(stc_loss_term) list; // the first `used`; the rest are room
    int used;
} stc_term_sums;

// Zero is an empty one.
typedef struct stc_loss_accumulator {
    stc_heap heap;
    stc_term_sums terms, metrics;
    double flops;
    STC_LIST(uint64_t) targets; // room for a batch's counts of them
} stc_loss_accumulator;

// Makes room for a signature's terms, beside those of all that came before, since a step's batches
// may bring terms of different names. Nothing that follows allocates for it.
STC_MUST_USE stc_status stc_loss_reserve(stc_loss_accumulator *loss,
                                         const stc_model_signature *signature);
void stc_loss_clear(stc_loss_accumulator *loss);

// Starts again. The last result's terms stay readable until the next batch is counted.
void stc_loss_reset(stc_loss_accumulator *loss);

// A batch's counts of targets, one for each term that is divided by such a count.
typedef struct stc_target_counts {
    uint64_t *items;
    int count;
} stc_target_counts;

// Gives zeros for a signature, which last until the next call. It allocates unless there is room.
STC_MUST_USE stc_status stc_loss_new_targets(stc_loss_accumulator *loss,
                                             const stc_model_signature *signature,
                                             stc_target_counts *out_targets);

// Counts those in a replica's rows, so that all replicas' add up to the batch's.
void stc_loss_count_targets(stc_replica_rows rows, stc_batch batch, stc_target_counts targets);

// Adds what a batch gives each term's divisor. `loss` may be NULL. Returns a digest of those
// counts that adds up over batches, by which two sets of batches can be compared.
uint64_t stc_loss_count(stc_loss_accumulator *loss, const stc_batch_split *split, stc_batch batch,
                        stc_target_counts targets);

// Writes into a pass's scalars what each term is multiplied by, once all batches are counted.
void stc_loss_write_scales(stc_loss_accumulator *loss, double loss_scale, stc_pass *pass,
                           int replicas);

// Adds the sums and the FLOPs of a pass that has run.
void stc_loss_add(stc_loss_accumulator *loss, const stc_rank_scalars *scalars,
                  int64_t micro_batches);

// It sets the loss, the terms, the metrics, the FLOPs and `skipped`.
stc_result stc_loss_result(const stc_loss_accumulator *loss);

#endif
