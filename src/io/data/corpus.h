// The files of a data set as numbered rows: those of the stream, and then the records.
#ifndef STC_IO_DATA_CORPUS_H
#define STC_IO_DATA_CORPUS_H

#include "io/data/files/file_kind.h"
#include "io/data/records/rows.h"
#include "io/data/stream/text_queue.h"

// It starts as zero, and must not move. Close it whether or not opening succeeded.
typedef struct stc_corpus {
    stc_dataset_options options;
    stc_row_layout layout; // of its batches. With a format, the options point to this one's
    stc_dataset_facts facts;
    stc_heap heap;
    stc_source_file *files;
    int file_count; // of those that have been opened
    stc_id_stream stream;
    stc_text_queue queue; // for the stream, while the files are read
    stc_file_kind first_streamed, last_streamed;
    stc_records records;
    stc_record_rows record_rows;
    int64_t stream_rows;
    int64_t stride;              // the stream's tokens that one row moves on by
    stc_token_frame frame;       // around each of the stream's rows
    stc_source_file cache_entry; // if the stream's spill and the records lie in one
    uint64_t known_digest;       // as stc_corpus_remember_digest left it, or 0
} stc_corpus;

STC_MUST_USE stc_status stc_corpus_open(stc_corpus *corpus, const char *const *paths,
                                        int path_count, const stc_dataset_options *options);

// In place of opening it. It keeps nothing of the files.
STC_MUST_USE stc_status stc_corpus_visit(stc_corpus *corpus, const char *const *paths,
                                         int path_count, const stc_dataset_options *options,
                                         stc_record_visitor *visitor);
void stc_corpus_close(stc_corpus *corpus);

#endif
