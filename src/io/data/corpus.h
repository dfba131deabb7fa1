// What some files tokenize to: one stream, and records. mixture/ makes rows of them.
#ifndef STC_IO_DATA_CORPUS_H
#define STC_IO_DATA_CORPUS_H

#include "io/data/files/file_kind.h"
#include "io/data/records/store.h"
#include "io/data/stream/text_queue.h"

// It starts as zero, and must not move. Close it whether or not opening succeeded.
typedef struct stc_corpus {
    stc_dataset_options options;
    stc_row_layout layout; // of its batches. With a format, the options point to this one's
    stc_heap heap;
    stc_names left_out;    // as in stc_dataset_facts
    bool is_also_held_out; // likewise
    stc_source_file *files;
    int file_count; // of those that have been opened
    stc_id_stream stream;
    stc_text_queue queue; // for the stream, while the files are read
    stc_file_kind first_streamed, last_streamed;
    stc_records records;
    int64_t unchecked_tokens;    // as in stc_dataset_facts
    stc_source_file cache_entry; // if the stream's spill and the records lie in one
    uint64_t known_digest;       // as stc_corpus_remember_digest left it, or 0
} stc_corpus;

STC_MUST_USE stc_status stc_corpus_open(stc_corpus *corpus, const char *const *paths,
                                        int path_count, const stc_dataset_options *options);

// Refuses one that has nothing to learn from, in rows of that length.
STC_MUST_USE stc_status stc_corpus_check_targets(const stc_corpus *corpus, int64_t row_length);

// In place of opening it. It keeps nothing of the files.
STC_MUST_USE stc_status stc_corpus_visit(stc_corpus *corpus, const char *const *paths,
                                         int path_count, const stc_dataset_options *options,
                                         stc_record_visitor *visitor);
void stc_corpus_close(stc_corpus *corpus);

// Whether an end-of-text token goes between two files of the stream. Token files are shards of one
// text, so nothing comes between two of them.
static inline bool stc_files_are_separated(stc_file_kind before, stc_file_kind next) {
    return before && next && (before == STC_TEXT_FILE || next == STC_TEXT_FILE);
}

#endif
