// Which of a folder's files are its data: not its notes or its scripts, and of its splits only one.
#ifndef STC_IO_DATA_FILES_SELECTION_H
#define STC_IO_DATA_FILES_SELECTION_H

#include "base/heap.h"

typedef struct stc_found_file {
    const char *path;
    const char *inner_path; // the part of it below the folder
    int64_t size;
    bool is_left_out;
} stc_found_file;

typedef STC_LIST(stc_found_file) stc_found_files;

// Whether a folder of this name holds what some tool left behind.
bool stc_is_junk_folder(const char *name);

// Whether it is a word for the training split, such as "train", or else for a held-out one.
bool stc_is_split_word(const char *word, size_t length, bool held_out);

// zstd keeps a.txt beside a.txt.zst, which would be learnt twice. It sorts the files.
void stc_leave_out_compressed_copies(stc_found_files files);

// Each leaves at least one file in. A folder that has nothing else keeps its notes.
void stc_leave_out_notes(stc_found_files files);
STC_MUST_USE stc_status stc_leave_out_other_splits(stc_found_files files, const char *folder,
                                                   bool held_out);

#endif
