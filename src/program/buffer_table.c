#include "program/buffer_table.h"

#include <string.h>

// A location without its numbers. A buffer has few of these, whatever the micro-batch.
typedef struct shape {
    stc_buffer_location location;
    int next; // of the same buffer
} shape;

typedef struct packed_location {
    int shape; // from 1; 0 for a location that is all zeros
    int written;
    int read;
    int receive;
} packed_location;

typedef struct buffer_state {
    stc_buffer_location location;
    bool unpacked;
    int first_shape;
} buffer_state;

typedef struct stc_buffer_rows {
    stc_heap *heap;
    packed_location **rows; // by micro-batch, and then by buffer
    STC_LIST(packed_location *) spare_rows;
    STC_LIST(shape) shapes;
    buffer_state *buffers;
    int *unpacked;
    int unpacked_count;
} buffer_rows;

stc_status stc_buffer_table_start(stc_buffer_table *table, int micro_batches, stc_heap *heap) {
    int count = table->signature->buffers.count;
    table->rows = STC_NEW(heap, buffer_rows, 1);
    if (table->rows)
        *table->rows = (buffer_rows){.heap = heap,
                                     .rows = STC_NEW(heap, packed_location *, micro_batches),
                                     .buffers = STC_NEW(heap, buffer_state, count),
                                     .unpacked = STC_NEW(heap, int, count)};
    return stc_heap_status(heap);
}

stc_status stc_buffer_table_open(const stc_buffer_table *table, int micro_batch) {
    buffer_rows *r = table->rows;
    packed_location **row = &r->rows[micro_batch];
    int count = table->signature->buffers.count;
    if (!*row && r->spare_rows.count)
        *row = memset(r->spare_rows.items[--r->spare_rows.count], 0, (size_t)count * sizeof **row);
    if (!*row)
        *row = STC_NEW(r->heap, packed_location, count);
    return stc_heap_status(r->heap);
}

stc_buffer_location *stc_locate_buffer(const stc_buffer_table *table, int micro_batch, int buffer) {
    buffer_rows *r = table->rows;
    stc_buffer_location *location = &r->buffers[buffer].location;
    if (r->buffers[buffer].unpacked)
        return location;
    r->buffers[buffer].unpacked = true;
    r->unpacked[r->unpacked_count++] = buffer;
    packed_location packed = r->rows[micro_batch][buffer];
    *location =
        packed.shape ? r->shapes.items[packed.shape - 1].location : (stc_buffer_location){0};
    location->written.allocation = packed.written;
    location->read.allocation = packed.read;
    location->receive.instruction = packed.receive;
    return location;
}

static packed_location pack(buffer_rows *r, buffer_state *buffer) {
    stc_buffer_location *location = &buffer->location;
    packed_location packed = {buffer->first_shape, location->written.allocation,
                              location->read.allocation, location->receive.instruction};
    location->written.allocation = location->read.allocation = location->receive.instruction = 0;
    while (packed.shape &&
           memcmp(&r->shapes.items[packed.shape - 1].location, location, sizeof *location) != 0)
        packed.shape = r->shapes.items[packed.shape - 1].next;
    if (!packed.shape && STC_PUSH(r->heap, &r->shapes, (shape){*location, buffer->first_shape}))
        packed.shape = buffer->first_shape = r->shapes.count;
    return packed;
}

void stc_buffer_table_close(const stc_buffer_table *table, int micro_batch, bool last) {
    buffer_rows *r = table->rows;
    while (r->unpacked_count) {
        int buffer = r->unpacked[--r->unpacked_count];
        r->buffers[buffer].unpacked = false;
        if (!last)
            r->rows[micro_batch][buffer] = pack(r, &r->buffers[buffer]);
    }
    if (last) {
        STC_PUSH(r->heap, &r->spare_rows, r->rows[micro_batch]);
        r->rows[micro_batch] = NULL;
    }
}
