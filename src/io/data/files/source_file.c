#include "io/data/files/source_file.h"

stc_status stc_source_file_open(const char *path, stc_source_file *out_file) {
    *out_file = (stc_source_file){.path = path};
    STC_TRY(stc_reader_open(path, &out_file->reader));
    return fstat(out_file->reader.descriptor, &out_file->opened) ? stc_file_refusal("read", path)
                                                                 : STC_OK;
}

// Not by st_ctim, which a rename, a chmod or a new link changes too.
static bool is_unchanged(const struct stat *then, const struct stat *now) {
    return now->st_ino == then->st_ino && now->st_size == then->st_size &&
           now->st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now->st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

stc_status stc_source_file_check(const stc_source_file *file, const stc_reader *reader) {
    struct stat now;
    if (fstat(reader->descriptor, &now))
        return stc_file_refusal("read", file->path);
    if (is_unchanged(&file->opened, &now))
        return STC_OK;
    return stc_fail(STC_IO_FAILED,
                    "%s has changed since it was opened, and is read in place; leave it as it is "
                    "while it is in use",
                    file->path);
}

bool stc_source_file_is_in_place(const stc_source_file *file) {
    struct stat now;
    return stat(file->path, &now) == 0 && is_unchanged(&file->opened, &now);
}
