#include "io/saved/directory.h"

#include <stagecoach/saved.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_DIGITS = 18 };

// ---- What is there ----

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void add_entry(stc_checkpoint_directory *directory, const char *name) {
    if (starts_with(name, ".step-"))
        (void)STC_PUSH(&directory->heap, &directory->left_over, name);
    if (!starts_with(name, "step-"))
        return;
    const char *number = name + strlen("step-");
    size_t digits = strspn(number, "0123456789");
    if (!digits || digits > MOST_DIGITS || (digits > 1 && number[0] == '0'))
        return;
    stc_step_entry entry = {strtoll(number, NULL, 10), strcmp(number + digits, ".old") == 0};
    if (entry.old || !number[digits])
        (void)STC_PUSH(&directory->heap, &directory->steps, entry);
    else if (starts_with(number + digits, ".damaged"))
        directory->set_aside = name;
}

static int compare_ages(const void *one, const void *other) {
    const stc_step_entry *a = one;
    const stc_step_entry *b = other;
    return a->step != b->step ? (a->step > b->step ? -1 : 1) : a->old - b->old;
}

stc_status stc_list_checkpoint_directory(const char *folder,
                                         stc_checkpoint_directory *out_directory) {
    *out_directory = (stc_checkpoint_directory){0};
    if (stc_path_is_absent(folder))
        return STC_OK;
    stc_names names;
    STC_TRY(stc_folder_list(folder, &out_directory->heap, &names));
    for (int index = 0; index < names.count; index++)
        add_entry(out_directory, names.items[index]);
    if (out_directory->steps.count)
        qsort(out_directory->steps.items, (size_t)out_directory->steps.count,
              sizeof(stc_step_entry), compare_ages);
    return stc_heap_status(&out_directory->heap);
}

static stc_status name_step(const char *folder, const char *dot, int64_t step, const char *suffix,
                            stc_path *out_path) {
    stc_path name;
    STC_TRY(stc_path_format(&name, "%sstep-%" PRId64 "%s", dot, step, suffix));
    return stc_path_join(folder, name.text, out_path);
}

stc_status stc_step_entry_path(const char *folder, stc_step_entry entry, stc_path *out_path) {
    return name_step(folder, "", entry.step, entry.old ? ".old" : "", out_path);
}

// Renames a step, and adds a number if the name is taken.
static stc_status rename_step(const char *folder, stc_step_entry entry, const char *dot,
                              const char *suffix, stc_path *out_path) {
    stc_path from;
    stc_path first;
    STC_TRY(stc_step_entry_path(folder, entry, &from));
    STC_TRY(name_step(folder, dot, entry.step, suffix, &first));
    *out_path = first;
    for (int copy = 2; stc_path_look(out_path->text) != STC_PATH_MISSING; copy++)
        STC_TRY(stc_path_format(out_path, "%s-%d", first.text, copy));
    return stc_path_rename(from.text, out_path->text);
}

stc_status stc_step_entry_set_aside(const char *folder, stc_step_entry entry, stc_path *out_path) {
    STC_TRY(rename_step(folder, entry, "", ".damaged", out_path));
    return stc_folder_sync(folder);
}

// ---- Removing ----

// It loses its name first, so that half of a step is never taken for a damaged one. What will not
// go, as on NFS a file that someone is reading, is left over, and is no reason to end a run.
static stc_status remove_step(const char *folder, stc_step_entry entry) {
    stc_path removed;
    STC_TRY(rename_step(folder, entry, ".", ".removed", &removed));
    stc_status_free(stc_path_remove(removed.text));
    return STC_OK;
}

static stc_status clear_left_overs(const char *folder, const stc_checkpoint_directory *directory) {
    stc_status first = STC_OK;
    for (int index = 0; index < directory->left_over.count; index++) {
        stc_path path;
        stc_status status = stc_path_join(folder, directory->left_over.items[index], &path);
        stc_keep_first(&first, status ? status : stc_path_remove(path.text));
    }
    return first;
}

static bool is_replaced(const stc_checkpoint_directory *directory, int index) {
    return index && directory->steps.items[index - 1].step == directory->steps.items[index].step;
}

typedef struct retention {
    int newest;
    const int64_t *spared;
    int spared_count;
} retention;

static bool is_spared(retention kept, int64_t step) {
    for (int index = 0; index < kept.spared_count; index++)
        if (kept.spared[index] == step)
            return true;
    return false;
}

static stc_status remove_others(const char *folder, retention kept,
                                stc_checkpoint_directory *directory) {
    STC_TRY(stc_list_checkpoint_directory(folder, directory));
    int remaining = 0;
    for (int index = 0; index < directory->steps.count; index++)
        remaining += !is_replaced(directory, index);
    for (int index = directory->steps.count - 1; index >= 0; index--) {
        stc_step_entry each = directory->steps.items[index];
        if (is_replaced(directory, index) ||
            (remaining-- > kept.newest && !is_spared(kept, each.step)))
            STC_TRY(remove_step(folder, each));
    }
    return STC_OK;
}

static stc_status prune(const char *folder, retention kept) {
    stc_checkpoint_directory directory;
    stc_status status = remove_others(folder, kept, &directory);
    stc_heap_clear(&directory.heap);
    return status;
}

stc_status stc_saved_prune(const char *folder, int keep, const int64_t *spared, int spared_count) {
    STC_REQUIRE(keep > 0, "keep is %d; give at least 1, or call stc_saved_remove", keep);
    int lock = -1;
    STC_TRY(stc_folder_lock(folder, &lock));
    stc_status status = prune(folder, (retention){keep, spared, spared_count});
    stc_folder_unlock(lock);
    return status;
}

static stc_status empty(const char *folder, stc_checkpoint_directory *directory) {
    STC_TRY(prune(folder, (retention){0}));
    STC_TRY(stc_list_checkpoint_directory(folder, directory));
    return clear_left_overs(folder, directory);
}

stc_status stc_saved_remove(const char *folder) {
    if (stc_path_is_absent(folder))
        return STC_OK;
    int lock = -1;
    STC_TRY(stc_folder_lock(folder, &lock));
    stc_checkpoint_directory directory = {0};
    stc_status status = empty(folder, &directory);
    stc_heap_clear(&directory.heap);
    rmdir(folder); // only if it is empty
    stc_folder_unlock(lock);
    return status;
}

// ---- Adding ----

stc_status stc_partial_step_name(const char *folder, int64_t step, int64_t nonce,
                                 stc_partial_step *out_partial) {
    *out_partial = (stc_partial_step){.step = step};
    stc_path suffix;
    STC_TRY(stc_path_join("", folder, &out_partial->folder));
    STC_TRY(stc_path_format(&suffix, ".%" PRIx64, nonce));
    return name_step(folder, ".", step, suffix.text, &out_partial->path);
}

static stc_status prepare_directory(const stc_partial_step *partial,
                                    stc_checkpoint_directory *directory) {
    const char *folder = partial->folder.text;
    STC_TRY(stc_list_checkpoint_directory(folder, directory));
    STC_REQUIRE(!directory->steps.count || directory->steps.items[0].step <= partial->step,
                "%s holds the later step %" PRId64 ", which would be resumed in its place; "
                "remove that, or use another folder",
                folder, directory->steps.items[0].step);
    stc_status_free(clear_left_overs(folder, directory)); // or else the next save does
    return stc_folder_create(partial->path.text);
}

stc_status stc_partial_step_begin(stc_partial_step *partial) {
    STC_TRY(stc_folder_establish(partial->folder.text));
    STC_TRY(stc_folder_lock(partial->folder.text, &partial->lock));
    partial->begun = true;
    stc_checkpoint_directory directory;
    stc_status status = prepare_directory(partial, &directory);
    stc_heap_clear(&directory.heap);
    return status;
}

// A rename cannot replace a folder, and network file systems cannot exchange two.
static stc_status rename_to_old(const stc_partial_step *partial, const char *path) {
    stc_step_entry old = {partial->step, true};
    stc_path old_path;
    STC_TRY(stc_step_entry_path(partial->folder.text, old, &old_path));
    if (!stc_path_is_absent(old_path.text))
        STC_TRY(remove_step(partial->folder.text, old));
    return stc_path_rename(path, old_path.text);
}

stc_status stc_partial_step_publish(const stc_partial_step *partial, int keep) {
    const char *folder = partial->folder.text;
    stc_path path;
    STC_TRY(stc_step_entry_path(folder, (stc_step_entry){partial->step, false}, &path));
    STC_TRY(stc_folder_sync(partial->path.text));
    if (!stc_path_is_absent(path.text))
        STC_TRY(rename_to_old(partial, path.text));
    STC_TRY(stc_path_rename(partial->path.text, path.text));
    STC_TRY(stc_folder_sync(folder));
    return stc_status_wrap(prune(folder, (retention){.newest = keep ? keep : INT32_MAX}),
                           "it is whole, but older ones remain");
}

void stc_partial_step_end(stc_partial_step *partial) {
    if (!partial->begun)
        return;
    stc_status_free(stc_path_remove(partial->path.text)); // or else the next save does
    stc_folder_unlock(partial->lock);
    partial->begun = false;
}
