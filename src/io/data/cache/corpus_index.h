// What reading its files leaves in a corpus, as an entry of the cache. Files are told by their
// place in the list, so that messages name them as they are called now.
#ifndef STC_IO_DATA_CACHE_CORPUS_INDEX_H
#define STC_IO_DATA_CACHE_CORPUS_INDEX_H

#include "io/data/cache/entry.h"
#include "io/data/corpus.h"

enum { STC_CORPUS_PARTS = 4 };

// The spills that make up the entry's bulk, in order.
void stc_corpus_parts(stc_corpus *corpus, stc_spill *out_parts[STC_CORPUS_PARTS]);

STC_MUST_USE stc_status stc_corpus_index_write(stc_corpus *corpus, stc_buffer *index);

// The corpus has its files, unread. Its parts will point to its own `cache_entry`, for the caller
// to fill. After a failure, which is STC_INVALID if the entry makes no sense, only drop the corpus.
STC_MUST_USE stc_status stc_corpus_index_read(stc_corpus *corpus, const stc_cache_entry *entry);

#endif
