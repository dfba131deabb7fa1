// Where each micro-batch's logical buffers lie, while a pass is being lowered.
#ifndef STC_PROGRAM_BUFFER_TABLE_H
#define STC_PROGRAM_BUFFER_TABLE_H

#include "model/signature.h"
#include "program/emitter.h"

typedef struct stc_buffer_location {
    stc_buffer_slice written; // where its producer last wrote it
    stc_buffer_slice read;    // where its consumer finds it, if that is another layer
    stc_work_handle receive;  // while it is on its way from another rank
} stc_buffer_location;

typedef struct stc_buffer_table {
    const stc_model_signature *signature;
    stc_buffer_location *locations; // by micro-batch and buffer
} stc_buffer_table;

static inline stc_buffer_location *stc_locate_buffer(const stc_buffer_table *table, int micro_batch,
                                                     int buffer) {
    return &table->locations[(int64_t)micro_batch * table->signature->buffers.count + buffer];
}

#endif
