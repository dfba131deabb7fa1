#include "io/data/cache/entry.h"

#include "base/integer.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define MAGIC "stagecoach cache"

// The index begins with its size.
enum { INDEX_OFFSET = sizeof(stc_cache_header) + sizeof(int64_t) };

// ---- Reading ----

// Its writer, or a process that is about to remove it, has it for a moment.
static bool lock_for_reading(int descriptor) {
    enum { TRIES = 200, PAUSE_MICROSECONDS = 5000 };
    for (int left = TRIES; left; left--) {
        if (!flock(descriptor, LOCK_SH | LOCK_NB) || errno != EWOULDBLOCK)
            return true;
        usleep(PAUSE_MICROSECONDS);
    }
    return false;
}

static stc_status read_index(stc_cache_entry *entry) {
    const stc_reader *file = &entry->file.reader;
    int64_t size = 0;
    STC_TRY(stc_reader_read(file, sizeof(stc_cache_header), sizeof size, &size));
    STC_REQUIRE(size >= 0 && size <= file->size - INDEX_OFFSET, "the index outruns the entry");
    STC_TRY(stc_buffer_reserve(&entry->index, size));
    entry->index.size = size;
    entry->bulk_offset = INDEX_OFFSET + size;
    return stc_reader_read(file, INDEX_OFFSET, size, entry->index.bytes);
}

static stc_status check(const stc_open_context *context, stc_cache_key key,
                        stc_cache_entry *entry) {
    const stc_reader *file = &entry->file.reader;
    stc_cache_header header;
    stc_cache_key sum;
    STC_REQUIRE(file->size >= INDEX_OFFSET, "the entry is cut off");
    STC_TRY(stc_reader_read(file, 0, sizeof header, &header));
    STC_REQUIRE(memcmp(header.magic, MAGIC, sizeof header.magic) == 0 &&
                    stc_cache_keys_match(header.key, key),
                "the entry is another one");
    STC_TRY(stc_cache_sum_file(context, file, sizeof header, &sum));
    STC_REQUIRE(stc_cache_keys_match(header.sum, sum), "the entry is damaged");
    STC_TRY(read_index(entry));
    return stc_source_file_check(&entry->file, file);
}

static stc_status open_checked(const stc_open_context *context, stc_cache_key key, const char *path,
                               stc_cache_entry *entry) {
    stc_source_file *file = &entry->file;
    int descriptor = stc_cache_open_file(path, O_RDONLY);
    if (descriptor < 0)
        return STC_OK;
    file->reader = (stc_reader){.path = path, .descriptor = descriptor};
    if (!lock_for_reading(descriptor) || fstat(descriptor, &file->opened))
        return stc_file_refusal("read", path);
    file->path = stc_heap_string(context->heap, path);
    STC_TRY(stc_heap_status(context->heap));
    file->reader = (stc_reader){file->path, file->opened.st_size, descriptor};
    STC_TRY(check(context, key, entry));
    futimens(descriptor, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    return STC_OK;
}

stc_status stc_cache_entry_open(const stc_open_context *context, stc_cache_folder folder,
                                stc_cache_key key, stc_cache_entry *out_entry) {
    *out_entry = (stc_cache_entry){0};
    stc_path path;
    STC_TRY(stc_cache_path(folder, key, STC_CACHE_ENTRY, &path));
    stc_status status = open_checked(context, key, path.text, out_entry);
    if (stc_status_code(status) == STC_INVALID &&
        stc_cache_file_is_at(out_entry->file.reader.descriptor, path.text))
        unlink(path.text);
    if (status)
        stc_cache_entry_close(out_entry);
    return stc_status_ignore(stc_status_ignore(status, STC_INVALID), STC_IO_FAILED);
}

void stc_cache_entry_close(stc_cache_entry *entry) {
    stc_reader_close(&entry->file.reader);
    stc_buffer_clear(&entry->index);
    *entry = (stc_cache_entry){0};
}

// ---- Writing ----

typedef struct entry_writer {
    const stc_open_context *context;
    const stc_cache_claim *claim;
    stc_cache_key sum;
    int64_t blocks, size;
    char block[STC_CACHE_BLOCK_BYTES];
} entry_writer;

static stc_status write_block(entry_writer *w) {
    size_t size = (size_t)w->size;
    stc_cache_sum_block(&w->sum, w->blocks++, w->block, w->size);
    w->size = 0;
    STC_TRY(stc_file_append(w->claim->descriptor, w->claim->path.text, w->block, size));
    return stc_report_reading(w->context, 0);
}

static stc_status write_part(entry_writer *w, const stc_spill *part) {
    for (int64_t done = 0; done < part->size;) {
        if (w->size == STC_CACHE_BLOCK_BYTES)
            STC_TRY(write_block(w));
        int64_t count = stc_min(part->size - done, STC_CACHE_BLOCK_BYTES - w->size);
        STC_TRY(stc_spill_read(part, done, count, w->block + w->size));
        w->size += count;
        done += count;
    }
    return STC_OK;
}

static stc_status seek(const stc_cache_claim *claim, int64_t offset) {
    return lseek(claim->descriptor, offset, SEEK_SET) < 0
               ? stc_file_refusal("write", claim->path.text)
               : STC_OK;
}

// There is no fsync: an entry that a power cut has torn fails its check.
static stc_status write_all(entry_writer *w, stc_cache_key key, const stc_cache_contents *all) {
    stc_cache_header header = {.key = key};
    STC_TRY(seek(w->claim, sizeof header));
    memcpy(w->block, &all->index.size, sizeof all->index.size);
    w->size = sizeof all->index.size;
    STC_TRY(write_part(w, &(stc_spill){all->index.size, .rest = (uint8_t *)all->index.bytes}));
    for (int index = 0; index < all->bulk_count; index++)
        STC_TRY(write_part(w, all->bulk[index]));
    STC_TRY(write_block(w));
    memcpy(header.magic, MAGIC, sizeof header.magic);
    header.sum = w->sum;
    STC_TRY(seek(w->claim, 0));
    return stc_file_append(w->claim->descriptor, w->claim->path.text, &header, sizeof header);
}

int64_t stc_cache_entry_bytes(const stc_cache_contents *contents) {
    int64_t bytes = INDEX_OFFSET + contents->index.size;
    for (int index = 0; index < contents->bulk_count; index++)
        bytes += contents->bulk[index]->size;
    return bytes;
}

stc_status stc_cache_entry_write(const stc_open_context *context, const stc_cache_claim *claim,
                                 stc_cache_key key, const stc_cache_contents *contents) {
    entry_writer *w = stc_allocate(1, sizeof *w);
    if (!w)
        return stc_out_of_memory();
    w->context = context;
    w->claim = claim;
    stc_status status = write_all(w, key, contents);
    stc_free(w);
    return status;
}
