// The files of saved steps that a thread has open. Opening one on a shared disk is a trip to its
// server, yet none may stay open for long: there, an open file keeps its step from being removed.
#ifndef STC_IO_SAVED_OPEN_FILES_H
#define STC_IO_SAVED_OPEN_FILES_H

#include "io/saved/step.h"

// Zero is closed. An open one must not move.
typedef struct stc_open_file {
    stc_saved *saved; // retained, or NULL
    int index;        // in its manifest
    stc_path path;
    stc_reader reader;
} stc_open_file;

void stc_open_file_close(stc_open_file *file);

// Enough for a rank of tp 2 that reads what tp 8 has saved.
enum { STC_KEPT_FILES = 4 };

typedef struct stc_kept_files {
    stc_open_file items[STC_KEPT_FILES];
    int oldest;
    struct stc_kept_files *outer;
} stc_kept_files;

// Between these two, the files that this thread has last opened stay open, whatever weight sources
// lie between the caller and the step.
void stc_keep_files_open(stc_kept_files *out_files);
void stc_close_kept_files(stc_kept_files *files);

// Gives the manifest's file `index`, until the next call. It uses `own` unless the thread keeps
// files.
STC_MUST_USE stc_status stc_find_or_open_file(const stc_saved *saved, int index, stc_open_file *own,
                                              const stc_reader **out_reader);

#endif
