#include "train/partial_batch.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "base/status.h"
#include "io/saved/checksum.h"
#include "model/analysis/index_range.h"

#include <inttypes.h>
#include <string.h>

// Zero is before a replica's first row.
typedef struct row_cursor {
    int64_t round, taken; // of that round's micro-batch
    stc_batch_row row;    // only a flattened one has more than its index
} row_cursor;

static bool next_row(stc_replica_rows rows, row_cursor *at) {
    const stc_batch_split *split = rows.split;
    for (int64_t j; (j = at->round * rows.replicas + rows.replica) < split->count; at->round++) {
        const stc_row_assignment *assignment = split->assignment;
        int64_t first =
            assignment ? assignment->micro_batches[j].first : j * split->micro_batch_rows;
        int64_t count = assignment ? assignment->micro_batches[j].count
                                   : stc_min(split->micro_batch_rows, split->rows - first);
        if (at->taken < count) {
            int64_t place = first + at->taken++;
            at->row = assignment ? assignment->rows[place] : (stc_batch_row){.index = place};
            return true;
        }
        at->taken = 0;
    }
    return false;
}

void stc_mark_rows(stc_replica_rows rows, bool *out_flags) {
    memset(out_flags, 0, (size_t)rows.split->rows * sizeof *out_flags);
    for (row_cursor at = {0}; next_row(rows, &at);)
        out_flags[at.row.index] = true;
}

stc_status stc_check_rows(stc_replica_rows rows, const stc_split_options *options, stc_batch batch,
                          stc_batch_marks marks) {
    const stc_batch_split *split = rows.split;
    const uint8_t *filled = marks.filled_rows->data;
    STC_TRY(stc_batch_check(batch, true, &(int64_t){0}));
    STC_REQUIRE(filled, "batch tensor '%s' has no data", STC_FILLED_ROWS);
    stc_padding_free_options flat =
        stc_padding_free_options_for(options->padding_free, split->full->signature.mode);
    for (row_cursor at = {0}; next_row(rows, &at);) {
        STC_REQUIRE(filled[at.row.index],
                    "this rank needs row %" PRId64 " of the batch, but '%s' says that it was not "
                    "filled; ask stc_trainer_needed_rows for this batch and mode",
                    at.row.index, STC_FILLED_ROWS);
        if (split->assignment)
            STC_TRY(stc_check_outlined_row(&flat, batch, at.row));
    }
    for (int64_t j = rows.replica; j < split->count; j += rows.replicas) {
        stc_micro_batch micro_batch = stc_micro_batch_at(split, j);
        STC_TRY(stc_check_index_ranges(micro_batch.compiled, batch, micro_batch.part));
    }
    return STC_OK;
}

bool stc_is_whole_tensor(const stc_batch_split *split, const stc_batch_tensor *tensor) {
    const stc_length_buckets *buckets = &split->buckets;
    return tensor->split_axis == STC_UNSPLIT ||
           (tensor->type.axes == 1 &&
            (tensor->data == buckets->row_lengths || tensor->data == buckets->source_lengths));
}

uint64_t stc_checksum_rows(stc_replica_rows rows, const stc_batch_tensor *tensor) {
    stc_type type = stc_micro_batch_type(tensor, 1);
    int64_t size = stc_dtype_bytes(type.dtype);
    uint64_t digest = 0;
    for (row_cursor at = {0}; next_row(rows, &at);) {
        stc_element_runs runs =
            stc_micro_batch_runs(tensor, (stc_batch_part){.first_row = at.row.index}, type);
        for (int64_t i = 0; i < runs.count; i++) {
            stc_element_run run = stc_run_at(&runs, i);
            digest = stc_random_derive(
                digest,
                stc_checksum((const char *)tensor->data + run.first * size, run.count * size));
        }
    }
    return digest;
}

int64_t stc_count_targets_in_rows(stc_replica_rows rows, const stc_batch_tensor *tensor) {
    stc_type type = stc_micro_batch_type(tensor, 1);
    int64_t targets = 0;
    for (row_cursor at = {0}; next_row(rows, &at);)
        targets += stc_count_targets(tensor, (stc_batch_part){.first_row = at.row.index}, type);
    return targets;
}
