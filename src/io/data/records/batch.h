// Some thousands of a file's records, on their way from the file to the store. Threads encode a
// chunk of them each, and one thread stores them in order. So neither the result nor the first
// error depends on the count of threads.
#ifndef STC_IO_DATA_RECORDS_BATCH_H
#define STC_IO_DATA_RECORDS_BATCH_H

#include "io/data/records/store.h"
#include "io/text/buffer.h"

#include <stdatomic.h>

// Zero but for the first two is an empty one.
typedef struct stc_record_batch {
    stc_records *records;
    const stc_open_context *context;
    stc_heap heap;
    STC_LIST(struct stc_found_record) found;
    stc_buffer bytes; // of those, so that the file's window may move on
    struct stc_record_chunk *chunks;
    int chunk_count;
    atomic_int next_chunk;
} stc_record_batch;

// Takes the record's object, if it has one, even if this fails.
STC_MUST_USE stc_status stc_record_batch_add(stc_record_batch *batch, stc_raw_record raw);

// Encodes chunks until none is left. Any number of threads may share that work.
void stc_record_batch_encode(stc_record_batch *batch);

// Stores what has been encoded, up to the first error. If it succeeds, the batch is empty again.
STC_MUST_USE stc_status stc_record_batch_store(stc_record_batch *batch);

void stc_record_batch_clear(stc_record_batch *batch);

#endif
