// A partial batch has data only in the rows that this rank's replica takes. Its outline, which is
// the shapes and the rows' lengths, decides which those are, and is whole on every rank.
#ifndef STC_TRAIN_PARTIAL_BATCH_H
#define STC_TRAIN_PARTIAL_BATCH_H

#include "pipe/microbatch.h"

// The rows of one replica's micro-batches. Those of the only one of 1 are all.
typedef struct stc_replica_rows {
    const stc_batch_split *split;
    int replica, replicas;
} stc_replica_rows;

// It writes a flag for each of the batch's rows.
void stc_mark_rows(stc_replica_rows rows, bool *out_flags);

// Makes the checks of stc_split_batch on these rows, and refuses any that is not among the filled.
STC_MUST_USE stc_status stc_check_rows(stc_replica_rows rows, const stc_split_options *options,
                                       stc_batch batch, stc_batch_marks marks);

// Whether every rank has all of a tensor.
bool stc_is_whole_tensor(const stc_batch_split *split, const stc_batch_tensor *tensor);

// These take a tensor that is split.
uint64_t stc_checksum_rows(stc_replica_rows rows, const stc_batch_tensor *tensor);
int64_t stc_count_targets_in_rows(stc_replica_rows rows, const stc_batch_tensor *tensor);

#endif
