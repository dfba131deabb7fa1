// One of a rank's files of a saved step, on its way from the device to the disk through a window of
// host memory. A window as large as the file is a snapshot, which can be written while training
// goes on.
//
//     device ──fetch──▶ window ──write──▶ disk
#ifndef STC_TRAIN_STATE_RANK_FILE_H
#define STC_TRAIN_STATE_RANK_FILE_H

#include "io/safetensors/header.h"
#include "io/saved/checksum.h"
#include "pipe/executor/executor.h"

typedef struct stc_tensor_origin {
    stc_buffer_slice slice;
    const char *trained; // the parameter's name, if these are trained weights; or else NULL
} stc_tensor_origin;

// The caller fills in the first four fields, and leaves the rest zero.
typedef struct stc_rank_file {
    int rank;
    int number; // among the manifest's files
    stc_safetensors_entries entries;
    STC_LIST(stc_tensor_origin) origins; // one for each entry

    stc_safetensors_header header;
    int64_t bytes;
    int64_t written;
    uint64_t checksum; // once all are written

    char *window;
    int64_t window_bytes;
    int64_t fetched; // the window holds the file from `written` to here
    stc_writer *writer;
    stc_checksummer *checksummer;
} stc_rank_file;

STC_MUST_USE stc_status stc_rank_file_lay_out(stc_rank_file *file, stc_heap *heap);

// False if there is no memory. Closing the file closes its window.
bool stc_rank_file_open_window(stc_rank_file *file, bool whole);

// Fills the window, if the file has one, with what comes next. It runs on the rank's thread.
STC_MUST_USE stc_status stc_rank_file_fetch(stc_rank_file *file, stc_executor *executor);

// Writes what was fetched. With the last of it, the file is synced, appears at `path` and is
// closed.
STC_MUST_USE stc_status stc_rank_file_write(stc_rank_file *file, const char *path);

// Drops whatever is unfinished. It may be called again.
void stc_rank_file_close(stc_rank_file *file);

#endif
