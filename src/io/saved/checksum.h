// XXH3 with 64 bits and no seed, as `xxhsum -H3` prints it.
#ifndef STC_IO_SAVED_CHECKSUM_H
#define STC_IO_SAVED_CHECKSUM_H

#include <stagecoach/tensor.h>

#include "base/file.h"

uint64_t stc_checksum(const void *data, int64_t bytes);

enum { STC_CHECKSUM_BLOCK = 1024 }; // elements

// What `count` elements from `first` on add to a parameter's checksum, which is a sum over blocks,
// so that ranks can each add their own. They begin a block, and end one or the parameter.
uint64_t stc_checksum_weights(stc_dtype dtype, int64_t first, int64_t count, const void *data);

// Of its bytes from `start` on.
STC_MUST_USE stc_status stc_checksum_file(const stc_reader *file, int64_t start,
                                          uint64_t *out_checksum);

// A checksum in the making. The caller releases it with stc_free.
typedef struct stc_checksummer stc_checksummer;

// NULL if there is no memory.
stc_checksummer *stc_checksummer_create(void);
void stc_checksummer_add(stc_checksummer *summer, const void *data, int64_t bytes);
uint64_t stc_checksummer_result(stc_checksummer *summer);

#endif
