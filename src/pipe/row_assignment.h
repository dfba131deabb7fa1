// Which rows each padding-free micro-batch takes. That depends on the batch and on the rules alone,
// so the layout cannot change it.
#ifndef STC_PIPE_ROW_ASSIGNMENT_H
#define STC_PIPE_ROW_ASSIGNMENT_H

#include "base/heap.h"
#include "model/batch/batch.h"
#include "pipe/length_buckets.h"

typedef struct stc_assignment_rules {
    int64_t count;     // of micro-batches; there are more only if the rows do not fit
    int64_t most_rows; // in each
    bool balanced;     // or else each takes the next `most_rows` rows

    // For balanced ones. Only a row that is alone may exceed `most_tokens`.
    int64_t most_tokens;
    double pair_cost; // of two tokens of a document, where a token costs 1
    const stc_length_buckets *sizes;
} stc_assignment_rules;

// One micro-batch's rows.
typedef struct stc_assigned_rows {
    int64_t first, count; // among the assignment's
    int64_t tokens;
    double pairs; // the sum of its documents' squared lengths
} stc_assigned_rows;

// Zero has no room.
typedef struct stc_row_assignment {
    stc_batch_row *rows; // micro-batch by micro-batch
    stc_assigned_rows *micro_batches;
    int64_t count; // of those
    struct stc_candidate_row *candidates;
    int64_t capacity; // in rows
} stc_row_assignment;

// Makes room for a batch, and tells how much that takes.
STC_MUST_USE stc_status stc_row_assignment_reserve(stc_row_assignment *assignment, stc_heap *heap,
                                                   int64_t rows);
int64_t stc_row_assignment_bytes(int64_t rows);

// The caller has put the batch's `rows` rows into the assignment, in their order.
void stc_assign_rows(stc_row_assignment *assignment, int64_t rows,
                     const stc_assignment_rules *rules);

#endif
