// The library's files. Every write passes through here, so that tests can count and fail them.
#ifndef STC_BASE_FILE_H
#define STC_BASE_FILE_H

#include <stagecoach/file.h>

#include <stdbool.h>
#include <stdint.h>

// What follows the last slash.
const char *stc_path_name(const char *path);

// Whether a name, which may come from a stranger, can only lead to an entry of its own folder.
bool stc_path_is_plain_name(const char *name);

// A regular file, open for reading. Zero is a closed one. It borrows its path.
typedef struct stc_reader {
    const char *path;
    int64_t size;
    int descriptor;
} stc_reader;

// A file that is missing, forbidden or not regular is bad input, so this fails with STC_INVALID.
// A failing disk, or a shortage of descriptors or memory, is STC_IO_FAILED.
STC_MUST_USE stc_status stc_reader_open(const char *path, stc_reader *out_reader);
void stc_reader_close(stc_reader *reader);

// Reads exactly `size` bytes. Several threads may call it at once.
STC_MUST_USE stc_status stc_reader_read(const stc_reader *reader, int64_t offset, int64_t size,
                                        void *out_data);

// Writes exactly `size` bytes to an open file, which `path` names in errors.
STC_MUST_USE stc_status stc_file_append(int descriptor, const char *path, const void *data,
                                        size_t size);

// A file in the making. It keeps its first error, so a caller writes freely and checks once.
typedef struct stc_writer stc_writer;

STC_MUST_USE stc_status stc_writer_create(const char *path, stc_writer **out_writer);
void stc_writer_write(stc_writer *writer, const void *data, size_t size);

// For bulk that starts on a page. It goes past the page cache where it can, which takes no time
// from the threads that compute, and no memory from the files that they read.
void stc_writer_write_pages(stc_writer *writer, const void *data, size_t size);

// For pieces of up to a kilobyte.
void stc_writer_print(stc_writer *writer, const char *format, ...) STC_PRINTF(2);

// Takes `status` as the writer's error, unless it has one. Gives whether all is still well.
bool stc_writer_check(stc_writer *writer, stc_status status);

// Destroys the writer. The file appears at its path only if this succeeds; otherwise whatever was
// there before stays.
STC_MUST_USE stc_status stc_writer_finish(stc_writer *writer);

// Destroys the writer, which may be NULL, and all that it has written.
void stc_writer_discard(stc_writer *writer);

#endif
