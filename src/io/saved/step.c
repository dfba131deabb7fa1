#include "io/saved/step.h"

#include <stagecoach/consensus.h>

#include "base/memory.h"
#include "io/saved/checksum.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

// ---- Opening ----

// A file that the system will not open may well be whole, and so may a step that is out of sight.
// Only a file that its folder lacks is damage.
static stc_status open_file(const stc_saved *saved, const char *name, stc_path *path,
                            stc_reader *out_reader) {
    struct stat facts;
    *out_reader = (stc_reader){0};
    STC_TRY(stc_path_join(saved->path.text, name, path));
    if (stat(path->text, &facts) ? errno != ENOENT && errno != ENOTDIR : S_ISREG(facts.st_mode))
        return stc_reader_open(path->text, out_reader);
    STC_REQUIRE(stc_path_look(saved->path.text) != STC_PATH_MISSING, "there is no step at %s",
                saved->path.text);
    return stc_fail(STC_DAMAGED, "%s is missing", path->text);
}

stc_status stc_saved_compare_file(const stc_reader *reader, const stc_saved_file *file,
                                  stc_check_level level) {
    if (reader->size != file->bytes)
        return stc_fail(STC_DAMAGED, "%s %s: it has %" PRId64 " bytes, and had %" PRId64,
                        reader->path, reader->size < file->bytes ? "is cut short" : "has grown",
                        reader->size, file->bytes);
    if (level == STC_CHECK_SIZES)
        return STC_OK;
    uint64_t checksum = 0;
    STC_TRY(stc_checksum_file(reader, 0, &checksum));
    return checksum == file->checksum
               ? STC_OK
               : stc_fail(STC_DAMAGED, "%s does not match its checksum", reader->path);
}

static stc_status check_file(const stc_saved *saved, int index, stc_check_level level) {
    const stc_saved_file *file = &saved->manifest.files.items[index];
    stc_path path;
    stc_reader reader;
    STC_TRY(open_file(saved, file->name, &path, &reader));
    stc_status status = stc_saved_compare_file(&reader, file, level);
    stc_reader_close(&reader);
    return status;
}

typedef struct opening {
    const char *path;
    const stc_group *world;
    stc_check_level level;
    stc_saved *saved;
} opening;

static stc_status read_manifest(stc_saved *saved) {
    stc_path path;
    stc_reader reader;
    STC_TRY(open_file(saved, STC_MANIFEST, &path, &reader));
    stc_status status = stc_manifest_read(&reader, &saved->manifest);
    stc_reader_close(&reader);
    return status;
}

static stc_status load(void *context) {
    opening *o = context;
    stc_saved *saved = o->saved = stc_allocate(1, sizeof *saved);
    if (!saved)
        return stc_out_of_memory();
    atomic_init(&saved->users, 1);
    STC_TRY(stc_path_join("", o->path, &saved->path));
    STC_TRY(stc_path_join(o->path, STC_ATTACHMENTS, &saved->attachments));
    int rank = stc_group_rank(o->world);
    STC_REQUIRE(!rank || stc_path_look(o->path) != STC_PATH_MISSING,
                "there is no step at %s; use a folder that all ranks share", o->path);
    STC_TRY(read_manifest(saved));
    if (o->level == STC_CHECK_MANIFEST)
        return STC_OK;
    int ranks = o->world ? stc_group_size(o->world) : 1;
    for (int index = rank; index < saved->manifest.files.count; index += ranks) {
        if (stc_group_has_failed(o->world))
            return stc_fail(STC_FAILED, "%s was not checked, since the world has failed", o->path);
        STC_TRY(check_file(saved, index, o->level));
    }
    return STC_OK;
}

stc_status stc_saved_load(const char *path, stc_group *world, stc_check_level level,
                          stc_saved **out_saved) {
    opening o = {path, world, level, NULL};
    stc_status status = stc_group_run_patiently(world, "the check of a saved step", load, &o);
    if (status)
        stc_saved_close(o.saved);
    *out_saved = status ? NULL : o.saved;
    return status;
}

stc_status stc_saved_open(const char *path, stc_group *world, stc_saved **out_saved) {
    return stc_saved_load(path, world, STC_CHECK_CONTENTS, out_saved);
}

stc_saved *stc_saved_retain(const stc_saved *saved) {
    stc_saved *shared = (stc_saved *)saved;
    if (shared)
        atomic_fetch_add(&shared->users, 1);
    return shared;
}

void stc_saved_close(stc_saved *saved) {
    if (!saved || atomic_fetch_sub(&saved->users, 1) > 1)
        return;
    stc_heap_clear(&saved->manifest.heap);
    stc_free(saved);
}

bool stc_saved_is_step(const char *path) {
    stc_path manifest;
    stc_path shard;
    stc_status status = stc_path_join(path, STC_MANIFEST, &manifest);
    if (!status)
        status = stc_path_format(&shard, "%s/" STC_RANK_FILE_FORMAT, path, 0);
    bool found = !status && (stc_path_look(manifest.text) == STC_PATH_FILE ||
                             stc_path_look(shard.text) == STC_PATH_FILE);
    stc_status_free(status);
    return found;
}

// ---- Reading ----

int64_t stc_saved_step(const stc_saved *saved) {
    return saved->manifest.step;
}

const char *stc_saved_path(const stc_saved *saved) {
    return saved->path.text;
}

const char *stc_saved_notes(const stc_saved *saved) {
    return saved->manifest.notes;
}

const char *stc_saved_attachments(const stc_saved *saved) {
    return saved->attachments.text;
}

const stc_saved_parameter *stc_saved_lookup(const stc_saved *saved, const char *name, int replica) {
    const stc_saved_parameter *all = saved->manifest.parameters.items;
    int beyond = 0; // the first whose name comes later
    for (int end = saved->manifest.parameters.count; beyond < end;) {
        int middle = (beyond + end) / 2;
        if (strcmp(all[middle].name, name) <= 0)
            beyond = middle + 1;
        else
            end = middle;
    }
    if (!beyond || strcmp(all[beyond - 1].name, name) != 0)
        return NULL;
    int copies = all[beyond - 1].replica + 1;
    return &all[beyond - copies + replica % copies];
}

stc_status stc_saved_open_file(const stc_saved *saved, int index, stc_path *path,
                               stc_reader *out_reader) {
    return open_file(saved, saved->manifest.files.items[index].name, path, out_reader);
}
