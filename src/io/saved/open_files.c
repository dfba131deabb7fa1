#include "io/saved/open_files.h"

static _Thread_local stc_kept_files *kept; // a weight source has no way to pass them on

void stc_open_file_close(stc_open_file *file) {
    stc_reader_close(&file->reader);
    stc_saved_close(file->saved);
    file->saved = NULL;
}

void stc_keep_files_open(stc_kept_files *out_files) {
    *out_files = (stc_kept_files){.outer = kept};
    kept = out_files;
}

void stc_close_kept_files(stc_kept_files *files) {
    for (int at = 0; at < STC_KEPT_FILES; at++)
        stc_open_file_close(&files->items[at]);
    kept = files->outer;
}

static bool holds(const stc_open_file *file, const stc_saved *saved, int index) {
    return file->saved == saved && file->index == index;
}

static stc_open_file *place_for(stc_kept_files *files, const stc_saved *saved, int index) {
    for (int at = 0; at < STC_KEPT_FILES; at++)
        if (holds(&files->items[at], saved, index))
            return &files->items[at];
    stc_open_file *oldest = &files->items[files->oldest];
    files->oldest = (files->oldest + 1) % STC_KEPT_FILES;
    return oldest;
}

stc_status stc_find_or_open_file(const stc_saved *saved, int index, stc_open_file *own,
                                 const stc_reader **out_reader) {
    stc_open_file *file = kept ? place_for(kept, saved, index) : own;
    *out_reader = &file->reader;
    if (holds(file, saved, index))
        return STC_OK;
    stc_open_file_close(file);
    STC_TRY(stc_saved_open_file(saved, index, &file->path, &file->reader));
    file->saved = stc_saved_retain(saved);
    file->index = index;
    return STC_OK;
}
