#include "io/saved/frozen_files.h"

#include <fcntl.h>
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

// Takes the manifest's file `index` of the earlier step.
typedef stc_status file_action(const stc_saved *earlier, int index,
                               const stc_partial_step *partial);

// Gives whether it succeeded for all frozen files.
static bool for_each_file(const stc_saved *earlier, const stc_partial_step *partial,
                          file_action *act) {
    stc_status status = STC_OK;
    for (int index = 0; !status && index < earlier->manifest.files.count; index++)
        if (is_frozen_file(&earlier->manifest.files.items[index]))
            status = act(earlier, index, partial);
    bool done = !status;
    stc_status_free(status);
    return done;
}

// A symbolic link might lead into a step that is about to be removed.
static stc_status link_file(const stc_saved *earlier, int index, const stc_partial_step *partial) {
    const char *name = earlier->manifest.files.items[index].name;
    stc_path from, to;
    struct stat facts;
    STC_TRY(stc_path_join(earlier->path.text, name, &from));
    STC_TRY(stc_path_join(partial->path.text, name, &to));
    STC_REQUIRE(!lstat(from.text, &facts) && S_ISREG(facts.st_mode), "%s is no plain file",
                from.text);
    return stc_file_link(from.text, to.text);
}

static stc_status unlink_file(const stc_saved *earlier, int index,
                              const stc_partial_step *partial) {
    stc_path path;
    STC_TRY(stc_path_join(partial->path.text, earlier->manifest.files.items[index].name, &path));
    return stc_file_remove(path.text);
}

// The page cache may still hold what the disk has lost.
static stc_status check_file(const stc_saved *earlier, int index, const stc_partial_step *partial) {
    const stc_saved_file *file = &earlier->manifest.files.items[index];
    stc_path path;
    stc_reader reader;
    STC_TRY(stc_path_join(partial->path.text, file->name, &path));
    STC_TRY(stc_reader_open(path.text, &reader));
    posix_fadvise(reader.descriptor, 0, 0, POSIX_FADV_DONTNEED);
    stc_status status = stc_saved_compare_file(&reader, file, STC_CHECK_CONTENTS);
    stc_reader_close(&reader);
    return status;
}

static bool keep_links_if(const stc_saved *earlier, const stc_partial_step *partial,
                          file_action *act) {
    if (for_each_file(earlier, partial, act))
        return true;
    for_each_file(earlier, partial, unlink_file);
    return false;
}

bool stc_link_frozen_files(const stc_saved *earlier, const stc_partial_step *partial) {
    return keep_links_if(earlier, partial, link_file);
}

bool stc_verify_frozen_files(const stc_saved *earlier, const stc_partial_step *partial) {
    return keep_links_if(earlier, partial, check_file);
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
        own->interleaving = old->interleaving;
        for (int at = 0; at < old->slices[STC_WEIGHTS].count; at++) {
            stc_saved_slice slice = old->slices[STC_WEIGHTS].items[at];
            slice.file = numbers[slice.file];
            (void)STC_PUSH(heap, &own->slices[STC_WEIGHTS], slice);
        }
    }
    return stc_heap_status(heap);
}
