// Which of its holders takes the step of each whole tensor, and in which round. Units come in
// batches of one for each holder, so offloaded ones take about a whole unit's room on the device.
// Within a batch the tensors are sorted by size, so that a round's roots have about the same work.
#ifndef STC_OPTIM_ROUNDS_H
#define STC_OPTIM_ROUNDS_H

#include "fsdp/storage.h"

typedef struct stc_whole_tensor {
    int batch; // the index of its first unit
    int unit_index;
    const stc_unit *unit;
    const stc_slot *slot;
    int tp_parts; // holder h has shard h / tp_parts of part h % tp_parts
    int holders;
    int root; // 0 begins a round, whose tensors are alike but for their sizes, and the first
              // largest
} stc_whole_tensor;

typedef STC_LIST(stc_whole_tensor) stc_whole_tensors;

bool stc_takes_whole_tensors(const stc_unit *unit);

// In the order of their steps, and in `heap`, which remembers a lack of memory.
stc_whole_tensors stc_assign_rounds(const stc_parameter_storage *storage, stc_heap *heap);

#endif
