// The writing half of file.h.
#include "base/file.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// What a write past the page cache must be aligned to, in memory and in the file.
enum { SECTOR_BYTES = 4096 };

stc_status stc_file_append(int descriptor, const char *path, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR)
            return stc_file_refusal("write", path);
        done += (size_t)stc_max(count, 0);
    }
    return STC_OK;
}

struct stc_writer {
    stc_status status;
    stc_path path;
    char draft[sizeof(stc_path) + 40]; // beside `path`, because a rename cannot cross disks
    int descriptor;
    size_t buffered;
    char buffer[1 << 16];
};

static stc_status open_draft(stc_writer *writer, const char *path) {
    // A rename would replace a link or a device itself, where the caller means what it leads to.
    stc_path_kind kind = stc_path_look(path);
    STC_REQUIRE(kind == STC_PATH_MISSING || kind == STC_PATH_FILE,
                "cannot write %s, which is not a regular file", path);
    if (!realpath(path, writer->path.text))
        STC_TRY(stc_path_join("", path, &writer->path));

    // Other threads, and other machines on a shared disk, may be writing the same path.
    int attempt = 0;
    do {
        snprintf(writer->draft, sizeof writer->draft, "%s.%d-%d.partial", writer->path.text,
                 getpid(), attempt++);
        writer->descriptor = open(writer->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (writer->descriptor < 0 && errno == EEXIST);
    return writer->descriptor < 0 ? stc_file_refusal("write", path) : STC_OK;
}

stc_status stc_writer_create(const char *path, stc_writer **out_writer) {
    *out_writer = NULL;
    stc_writer *writer = stc_allocate(1, sizeof *writer);
    if (!writer)
        return stc_out_of_memory();
    stc_status status = open_draft(writer, path);
    if (status)
        stc_free(writer);
    else
        *out_writer = writer;
    return status;
}

bool stc_writer_check(stc_writer *writer, stc_status status) {
    stc_keep_first(&writer->status, status);
    return !writer->status;
}

static void record_refusal(stc_writer *writer) {
    stc_keep_first(&writer->status, stc_file_refusal("write", writer->path.text));
}

static void flush(stc_writer *writer) {
    if (!writer->status)
        writer->status = stc_file_append(writer->descriptor, writer->path.text, writer->buffer,
                                         writer->buffered);
    writer->buffered = 0;
}

void stc_writer_write(stc_writer *writer, const void *data, size_t size) {
    for (size_t done = 0; done < size && !writer->status;) {
        size_t space = sizeof writer->buffer - writer->buffered;
        size_t count = size - done < space ? size - done : space;
        memcpy(writer->buffer + writer->buffered, (const char *)data + done, count);
        writer->buffered += count;
        done += count;
        if (count == space)
            flush(writer);
    }
}

// Gives the bytes that it wrote. It stops where the file system, or the place in the file, does not
// allow such a write.
static size_t write_directly(stc_writer *writer, const char *data, size_t size) {
    size_t done = 0;
    if (fcntl(writer->descriptor, F_SETFL, O_DIRECT))
        return done;
    while (done < size && !writer->status) {
        ssize_t count = write(writer->descriptor, data + done, size - done);
        if (count < 0 && errno == EINVAL)
            break;
        if (count < 0 && errno != EINTR)
            record_refusal(writer);
        done += (size_t)stc_max(count, 0);
    }
    if (fcntl(writer->descriptor, F_SETFL, 0))
        record_refusal(writer);
    return done;
}

void stc_writer_write_pages(stc_writer *writer, const void *data, size_t size) {
    flush(writer);
    size_t done = write_directly(writer, data, size - size % SECTOR_BYTES);
    stc_writer_write(writer, (const char *)data + done, size - done);
}

void stc_writer_print(stc_writer *writer, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length >= 0 && length < (int)sizeof text)
        stc_writer_write(writer, text, (size_t)length);
    else
        stc_keep_first(&writer->status,
                       stc_fail(STC_INVALID, "a line of %s is too long", writer->path.text));
}

stc_status stc_writer_finish(stc_writer *writer) {
    flush(writer);
    if (!writer->status && fsync(writer->descriptor))
        record_refusal(writer);
    if (close(writer->descriptor))
        record_refusal(writer);
    if (!writer->status && rename(writer->draft, writer->path.text))
        record_refusal(writer);
    stc_status status = writer->status;
    if (status)
        unlink(writer->draft);
    stc_free(writer);
    return status;
}

void stc_writer_discard(stc_writer *writer) {
    if (!writer)
        return;
    close(writer->descriptor);
    unlink(writer->draft);
    stc_status_free(writer->status);
    stc_free(writer);
}

stc_status stc_file_write(const char *path, const void *data, size_t size) {
    stc_writer *writer = NULL;
    stc_status status = stc_writer_create(path, &writer);
    if (!writer)
        return status;
    stc_writer_write(writer, data, size);
    return stc_writer_finish(writer);
}

stc_status stc_file_copy(const char *from, const char *to) {
    stc_reader reader;
    stc_writer *writer = NULL;
    STC_TRY(stc_reader_open(from, &reader));
    stc_status status = stc_writer_create(to, &writer);
    for (int64_t done = 0; writer && done < reader.size; done += (int64_t)sizeof writer->buffer) {
        writer->buffered = (size_t)stc_min(sizeof writer->buffer, reader.size - done);
        stc_writer_check(writer,
                         stc_reader_read(&reader, done, (int64_t)writer->buffered, writer->buffer));
        flush(writer);
    }
    stc_reader_close(&reader);
    return writer ? stc_writer_finish(writer) : status;
}
