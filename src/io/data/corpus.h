// The files of a data set as numbered rows: those of the stream, and then the records.
#ifndef STC_IO_DATA_CORPUS_H
#define STC_IO_DATA_CORPUS_H

#include "io/data/files/file_kind.h"
#include "io/data/records/store.h"
#include "io/data/stream/stream.h"

// It starts as zero, and must not move. Close it whether or not opening succeeded.
typedef struct stc_corpus {
    stc_dataset_options options;
    stc_dataset_facts facts;
    stc_heap heap;
    stc_source_file *files;
    int file_count; // of those that have been opened
    stc_id_stream stream;
    stc_file_kind last_streamed;
    stc_records records;
    int64_t stream_rows;
    stc_token_frame frame; // around each of the stream's rows
} stc_corpus;

STC_MUST_USE stc_status stc_corpus_open(stc_corpus *corpus, const char *const *paths,
                                        int path_count, const stc_dataset_options *options);
void stc_corpus_close(stc_corpus *corpus);

// A row of a batch.
typedef struct stc_row {
    int32_t *inputs, *targets; // each has facts.row_length
    int32_t *length;
} stc_row;

// The epoch decides only which tokens are masked.
STC_MUST_USE stc_status stc_corpus_read_row(const stc_corpus *corpus, stc_cursor *cursor,
                                            int64_t epoch, int64_t index, stc_row out_row);

#endif
