// The index of split weights, which says what file holds each tensor.
#ifndef STC_IO_SAFETENSORS_WEIGHT_INDEX_H
#define STC_IO_SAFETENSORS_WEIGHT_INDEX_H

#include "io/json/json.h"

// It holds what it points to. Zero is a closed one.
typedef struct stc_weight_index {
    json_t *tensors;    // an object, from each tensor's name to its file's
    const char **files; // each once, in order; all are plain names, of files beside the index
    int file_count;
} stc_weight_index;

STC_MUST_USE stc_status stc_weight_index_open(const char *path, stc_weight_index *out_index);
void stc_weight_index_close(stc_weight_index *index);

#endif
