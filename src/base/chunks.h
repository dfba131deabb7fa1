// Rows that form equal sequences, in chunks that never span two. A sum over chunks then groups a
// sequence's terms in the same way however much padding follows the sequences before it.
#ifndef STC_BASE_CHUNKS_H
#define STC_BASE_CHUNKS_H

#include "base/host_device.h"
#include "base/integer.h"

typedef struct stc_chunks {
    int64_t count;
    int64_t rows; // in each but a sequence's last
    int64_t sequence_rows, per_sequence;
} stc_chunks;

static inline stc_chunks stc_cut_into_chunks(int64_t sequences, int64_t sequence_rows,
                                             int64_t rows) {
    int64_t per_sequence = stc_divide_up(sequence_rows, rows);
    stc_chunks chunks = {sequences * per_sequence, rows, sequence_rows, per_sequence};
    return chunks;
}

// A chunk's first row. It ends where the next starts, and the last is no exception.
STC_HOST_DEVICE int64_t stc_chunk_start(stc_chunks chunks, int64_t index) {
    return index / chunks.per_sequence * chunks.sequence_rows +
           index % chunks.per_sequence * chunks.rows;
}

#endif
