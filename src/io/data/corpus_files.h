// Reads a corpus's files, each as its kind, into its stream and its records.
#ifndef STC_IO_DATA_CORPUS_FILES_H
#define STC_IO_DATA_CORPUS_FILES_H

#include "io/data/corpus.h"
#include "io/data/files/listing.h"

// The corpus has its options. What the listing holds lives in its heap.
STC_MUST_USE stc_status stc_corpus_read_files(stc_corpus *corpus, const char *const *paths,
                                              int path_count, stc_listing *out_listing);

#endif
