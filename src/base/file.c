#include "base/file.h"

#include "base/integer.h"
#include "base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// ---- Paths ----

stc_status stc_path_format(stc_path *out_path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int needed = vsnprintf(out_path->text, sizeof out_path->text, format, arguments);
    va_end(arguments);
    STC_REQUIRE(needed < (int)sizeof out_path->text, "the path %.60s... is too long",
                out_path->text);
    return STC_OK;
}

stc_status stc_path_join(const char *folder, const char *name, stc_path *out_path) {
    size_t length = strlen(folder);
    const char *slash = length && folder[length - 1] != '/' ? "/" : "";
    return stc_path_format(out_path, "%s%s%s", folder, slash, name);
}

const char *stc_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool stc_path_is_plain_name(const char *name) {
    for (const char *at = name; *at; at++)
        if (*at == '/' || *at == '\\' || (unsigned char)*at < ' ')
            return false;
    return name[0] && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

// Whether a call has just failed for a reason that says nothing of its path.
static bool is_fault_of_the_system(void) {
    return errno == EIO || errno == ESTALE || errno == ETIMEDOUT || errno == ENOMEM ||
           errno == EMFILE || errno == ENFILE;
}

stc_path_kind stc_path_look(const char *path) {
    struct stat facts;
    if (stat(path, &facts))
        return is_fault_of_the_system() ? STC_PATH_FILE : STC_PATH_MISSING;
    if (S_ISDIR(facts.st_mode))
        return STC_PATH_FOLDER;
    return S_ISREG(facts.st_mode) ? STC_PATH_FILE : STC_PATH_SPECIAL;
}

static stc_status refused(stc_code code, const char *verb, const char *path) {
    return stc_fail(code, "cannot %s %s: %s", verb, path, strerror(errno));
}

stc_status stc_file_refusal(const char *verb, const char *path) {
    return refused(STC_IO_FAILED, verb, path);
}

// ---- Reading ----

stc_status stc_reader_open(const char *path, stc_reader *out_reader) {
    *out_reader = (stc_reader){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe would block the open
    if (descriptor < 0)
        return refused(is_fault_of_the_system() ? STC_IO_FAILED : STC_INVALID, "read", path);
    struct stat facts = {0};
    if (fstat(descriptor, &facts) || !S_ISREG(facts.st_mode)) {
        close(descriptor);
        STC_REQUIRE(!S_ISDIR(facts.st_mode), "%s is a folder, not a file", path);
        return stc_fail(STC_INVALID, "%s is a pipe or a device; save its contents to a file", path);
    }
    *out_reader = (stc_reader){.path = path, .size = facts.st_size, .descriptor = descriptor};
    return STC_OK;
}

void stc_reader_close(stc_reader *reader) {
    if (reader->path)
        close(reader->descriptor);
    *reader = (stc_reader){0};
}

stc_status stc_reader_read(const stc_reader *reader, int64_t offset, int64_t size, void *out_data) {
    for (int64_t done = 0; done < size;) {
        ssize_t count = pread(reader->descriptor, (char *)out_data + done, (size_t)(size - done),
                              offset + done);
        if (count == 0)
            return stc_fail(STC_IO_FAILED, "%s shrank while it was being read", reader->path);
        if (count < 0 && errno != EINTR)
            return stc_file_refusal("read", reader->path);
        done += stc_max(count, 0);
    }
    return STC_OK;
}
