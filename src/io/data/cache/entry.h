// One file of the cache: a header, an index, and bulk that is read where it lies. Its key covers
// the build, so numbers are stored as they are in memory.
#ifndef STC_IO_DATA_CACHE_ENTRY_H
#define STC_IO_DATA_CACHE_ENTRY_H

#include "io/data/cache/claim.h"
#include "io/data/files/source_file.h"
#include "io/data/spill.h"
#include "io/text/buffer.h"

typedef struct stc_cache_header {
    char magic[16];
    stc_cache_key key;
    stc_cache_key sum; // of all that follows the header
} stc_cache_header;

// Zero is none.
typedef struct stc_cache_entry {
    stc_source_file file; // its path lives in the context's heap
    stc_buffer index;
    int64_t bulk_offset;
} stc_cache_entry;

// Gives none if there is no such entry. It reads all of one, and removes it if it is not whole.
STC_MUST_USE stc_status stc_cache_entry_open(const stc_open_context *context,
                                             stc_cache_folder folder, stc_cache_key key,
                                             stc_cache_entry *out_entry);
void stc_cache_entry_close(stc_cache_entry *entry);

typedef struct stc_cache_contents {
    stc_buffer index;
    const stc_spill *const *bulk; // its parts, one after another
    int bulk_count;
} stc_cache_contents;

int64_t stc_cache_entry_bytes(const stc_cache_contents *contents);

// Fills the claim's draft.
STC_MUST_USE stc_status stc_cache_entry_write(const stc_open_context *context,
                                              const stc_cache_claim *claim, stc_cache_key key,
                                              const stc_cache_contents *contents);

#endif
