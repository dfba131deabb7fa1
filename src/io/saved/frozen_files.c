#include "io/saved/frozen_files.h"

#include <string.h>
#include <sys/stat.h>

static bool is_frozen_file(const stc_saved_file *file) {
    return strncmp(file->name, STC_FROZEN_FILE_PREFIX, strlen(STC_FROZEN_FILE_PREFIX)) == 0;
}

stc_saved *stc_open_earlier_step(const char *folder, stc_step_identity identity) {
    stc_path path;
    stc_saved *saved = NULL;
    if (!identity.checksum)
        return NULL;
    stc_status status = stc_step_entry_path(folder, (stc_step_entry){identity.step, false}, &path);
    stc_status_free(status ? status : stc_saved_load(path.text, NULL, STC_CHECK_SIZES, &saved));
    if (saved && saved->manifest.checksum == identity.checksum)
        return saved;
    stc_saved_close(saved);
    return NULL;
}

bool stc_is_in_frozen_files(const stc_saved *saved, const stc_saved_parameter *parameter) {
    const stc_saved_slices *slices = &parameter->slices[STC_WEIGHTS];
    for (int index = 0; index < slices->count; index++)
        if (!is_frozen_file(&saved->manifest.files.items[slices->items[index].file]))
            return false;
    return slices->count > 0;
}

bool stc_frozen_files_are_intact(const stc_saved *saved) {
    stc_status status = STC_OK;
    for (int index = 0; !status && index < saved->manifest.files.count; index++)
        if (is_frozen_file(&saved->manifest.files.items[index]))
            status = stc_saved_check_file(saved, index, STC_CHECK_CONTENTS);
    bool intact = !status;
    stc_status_free(status);
    return intact;
}

// Damage to a shared file would pass to every later step, while the trainer still has the weights.
static stc_status link_file(const stc_saved *earlier, const char *name, const char *folder) {
    stc_path from, to, manifest;
    struct stat file, last;
    STC_TRY(stc_path_join(earlier->path.text, name, &from));
    STC_TRY(stc_path_join(earlier->path.text, STC_MANIFEST, &manifest));
    STC_TRY(stc_path_join(folder, name, &to));
    STC_REQUIRE(!lstat(from.text, &file) && !stat(manifest.text, &last) && S_ISREG(file.st_mode) &&
                    (file.st_mtim.tv_sec != last.st_mtim.tv_sec
                         ? file.st_mtim.tv_sec < last.st_mtim.tv_sec
                         : file.st_mtim.tv_nsec <= last.st_mtim.tv_nsec),
                "%s is newer than its step", from.text);
    return stc_file_link(from.text, to.text);
}

static stc_status unlink_file(const stc_saved *earlier, const char *name, const char *folder) {
    (void)earlier;
    stc_path path;
    STC_TRY(stc_path_join(folder, name, &path));
    return stc_file_remove(path.text);
}

static bool for_each_file(const stc_saved *earlier, const char *folder,
                          stc_status (*act)(const stc_saved *, const char *, const char *)) {
    stc_status status = STC_OK;
    for (int index = 0; !status && index < earlier->manifest.files.count; index++)
        if (is_frozen_file(&earlier->manifest.files.items[index]))
            status = act(earlier, earlier->manifest.files.items[index].name, folder);
    bool done = !status;
    stc_status_free(status);
    return done;
}

bool stc_link_frozen_files(const stc_saved *earlier, const stc_partial_step *partial) {
    if (for_each_file(earlier, partial->path.text, link_file))
        return true;
    for_each_file(earlier, partial->path.text, unlink_file);
    return false;
}

stc_status stc_add_frozen_files(stc_manifest *manifest, const stc_saved *earlier) {
    stc_heap *heap = &manifest->heap;
    int *numbers = STC_NEW(heap, int, earlier->manifest.files.count); // that the files have now
    if (!numbers)
        return stc_out_of_memory();
    for (int index = 0; index < earlier->manifest.files.count; index++) {
        stc_saved_file file = earlier->manifest.files.items[index];
        if (!is_frozen_file(&file))
            continue;
        numbers[index] = manifest->files.count;
        file.name = stc_heap_string(heap, file.name);
        (void)STC_PUSH(heap, &manifest->files, file);
    }
    for (int index = 0; index < manifest->parameters.count; index++) {
        stc_saved_parameter *own = &manifest->parameters.items[index];
        const stc_saved_parameter *old = stc_saved_lookup(earlier, own->name, 0);
        if (!old || !stc_is_in_frozen_files(earlier, old))
            continue;
        for (int at = 0; at < old->slices[STC_WEIGHTS].count; at++) {
            stc_saved_slice slice = old->slices[STC_WEIGHTS].items[at];
            slice.file = numbers[slice.file];
            (void)STC_PUSH(heap, &own->slices[STC_WEIGHTS], slice);
        }
    }
    return stc_heap_status(heap);
}
