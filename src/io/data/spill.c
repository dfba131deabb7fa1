#include "io/data/spill.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HELD_BYTES = 4 << 20 };

// /tmp is often memory itself.
const char *stc_temporary_folder(void) {
    const char *chosen = getenv("TMPDIR");
    if (chosen && *chosen)
        return chosen;
    return access("/var/tmp", W_OK | X_OK) == 0 ? "/var/tmp" : "/tmp";
}

static stc_status refused(void) {
    const char *cause = strerror(errno);
    return stc_fail(STC_IO_FAILED,
                    "cannot keep the tokens in %s: %s; set TMPDIR to a folder with room for them",
                    stc_temporary_folder(), cause);
}

static stc_status create_file(stc_spill *spill) {
    stc_path path;
    STC_TRY(stc_path_join(stc_temporary_folder(), "stagecoach-XXXXXX", &path));
    int descriptor = mkostemp(path.text, O_CLOEXEC);
    if (descriptor < 0)
        return refused();
    unlink(path.text);
    spill->file = (stc_reader){.path = "the temporary file of tokens", .descriptor = descriptor};
    return STC_OK;
}

static stc_status flush(stc_spill *spill) {
    if (!spill->file.path)
        STC_TRY(create_file(spill));
    for (int64_t done = 0; done < HELD_BYTES;) {
        ssize_t count =
            write(spill->file.descriptor, spill->rest + done, (size_t)(HELD_BYTES - done));
        if (count < 0 && errno != EINTR)
            return refused();
        done += stc_max(count, 0);
    }
    spill->file.size += HELD_BYTES;
    return STC_OK;
}

stc_status stc_spill_append(stc_spill *spill, const void *data, int64_t size) {
    if (!spill->rest)
        spill->rest = stc_allocate(HELD_BYTES, 1);
    if (!spill->rest)
        return stc_out_of_memory();
    for (int64_t done = 0; done < size;) {
        if (spill->size - spill->file.size == HELD_BYTES)
            STC_TRY(flush(spill));
        int64_t held = spill->size - spill->file.size;
        int64_t count = stc_min(size - done, HELD_BYTES - held);
        memcpy(spill->rest + held, (const char *)data + done, (size_t)count);
        spill->size += count;
        done += count;
    }
    return STC_OK;
}

static stc_status read_in_place(const stc_spill *spill, int64_t offset, int64_t size,
                                void *out_data) {
    const stc_reader *reader = &spill->source->reader;
    stc_status unread = stc_reader_read(reader, spill->offset + offset, size, out_data);
    stc_status status = stc_source_file_check(spill->source, reader);
    stc_keep_first(&status, unread);
    return status;
}

stc_status stc_spill_read(const stc_spill *spill, int64_t offset, int64_t size, void *out_data) {
    if (spill->source)
        return read_in_place(spill, offset, size, out_data);
    int64_t filed = stc_max(0, stc_min(size, spill->file.size - offset));
    if (filed < size)
        memcpy((char *)out_data + filed, spill->rest + (offset + filed - spill->file.size),
               (size_t)(size - filed));
    return stc_reader_read(&spill->file, offset, filed, out_data);
}

void stc_spill_clear(stc_spill *spill) {
    stc_reader_close(&spill->file);
    stc_free(spill->rest);
    *spill = (stc_spill){0};
}
