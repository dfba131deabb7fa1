// What comes before the tensors in a safetensors file that we write.
#ifndef STC_IO_SAFETENSORS_HEADER_H
#define STC_IO_SAFETENSORS_HEADER_H

#include <stagecoach/tensor.h>

#include "base/heap.h"

typedef struct stc_safetensors_entry {
    const char *name;
    stc_type type;
} stc_safetensors_entry;

typedef STC_LIST(stc_safetensors_entry) stc_safetensors_entries;

typedef struct stc_safetensors_header {
    char *data;
    int64_t bytes; // a multiple of 8, so that readers can map the tensors in place
} stc_safetensors_header;

// For tensors that follow it in this order, with no gaps. It lives in `heap`.
STC_MUST_USE stc_status stc_make_safetensors_header(stc_safetensors_entries entries, stc_heap *heap,
                                                    stc_safetensors_header *out_header);

#endif
