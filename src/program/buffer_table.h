// Where each micro-batch's logical buffers lie, while a pass is being lowered. One micro-batch is
// at hand at a time. The others that are in flight, which under GPipe are all, are kept packed.
#ifndef STC_PROGRAM_BUFFER_TABLE_H
#define STC_PROGRAM_BUFFER_TABLE_H

#include "model/signature.h"
#include "program/emitter.h"

typedef struct stc_buffer_location {
    stc_buffer_slice written; // where its producer last wrote it
    stc_buffer_slice read;    // where its consumer finds it, if that is another layer
    stc_work_handle receive;  // while it is on its way from another rank
} stc_buffer_location;

// The caller fills in the first field.
typedef struct stc_buffer_table {
    const stc_model_signature *signature;
    struct stc_buffer_rows *rows;
} stc_buffer_table;

STC_MUST_USE stc_status stc_buffer_table_start(stc_buffer_table *table, int micro_batches,
                                               stc_heap *heap);

// These come before and after each action. A micro-batch's last action forgets its buffers.
STC_MUST_USE stc_status stc_buffer_table_open(const stc_buffer_table *table, int micro_batch);
void stc_buffer_table_close(const stc_buffer_table *table, int micro_batch, bool last);

// For the micro-batch that is open, and until it is closed.
stc_buffer_location *stc_locate_buffer(const stc_buffer_table *table, int micro_batch, int buffer);

#endif
