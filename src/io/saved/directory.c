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

static void sort_in(stc_shelf *shelf, const char *name) {
    if (starts_with(name, ".step-"))
        (void)STC_PUSH(&shelf->heap, &shelf->left_over, name);
    if (!starts_with(name, "step-"))
        return;
    const char *number = name + strlen("step-");
    size_t digits = strspn(number, "0123456789");
    if (!digits || digits > MOST_DIGITS || (digits > 1 && number[0] == '0'))
        return;
    stc_shelved shelved = {strtoll(number, NULL, 10), strcmp(number + digits, ".old") == 0};
    if (shelved.old || !number[digits])
        (void)STC_PUSH(&shelf->heap, &shelf->steps, shelved);
    else if (starts_with(number + digits, ".damaged"))
        shelf->set_aside = name;
}

static int compare_ages(const void *one, const void *other) {
    const stc_shelved *a = one;
    const stc_shelved *b = other;
    return a->step != b->step ? (a->step > b->step ? -1 : 1) : a->old - b->old;
}

stc_status stc_shelf_survey(const char *folder, stc_shelf *out_shelf) {
    *out_shelf = (stc_shelf){0};
    if (stc_path_is_absent(folder))
        return STC_OK;
    stc_names names;
    STC_TRY(stc_folder_list(folder, &out_shelf->heap, &names));
    for (int index = 0; index < names.count; index++)
        sort_in(out_shelf, names.items[index]);
    if (out_shelf->steps.count)
        qsort(out_shelf->steps.items, (size_t)out_shelf->steps.count, sizeof(stc_shelved),
              compare_ages);
    return stc_heap_status(&out_shelf->heap);
}

static stc_status name_step(const char *folder, const char *dot, int64_t step, const char *suffix,
                            stc_path *out_path) {
    stc_path name;
    STC_TRY(stc_path_format(&name, "%sstep-%" PRId64 "%s", dot, step, suffix));
    return stc_path_join(folder, name.text, out_path);
}

stc_status stc_shelved_path(const char *folder, stc_shelved shelved, stc_path *out_path) {
    return name_step(folder, "", shelved.step, shelved.old ? ".old" : "", out_path);
}

// Renames a step, and adds a number if the name is taken.
static stc_status retire(const char *folder, stc_shelved shelved, const char *dot,
                         const char *suffix, stc_path *out_path) {
    stc_path from;
    stc_path first;
    STC_TRY(stc_shelved_path(folder, shelved, &from));
    STC_TRY(name_step(folder, dot, shelved.step, suffix, &first));
    *out_path = first;
    for (int copy = 2; stc_path_look(out_path->text) != STC_PATH_MISSING; copy++)
        STC_TRY(stc_path_format(out_path, "%s-%d", first.text, copy));
    return stc_path_rename(from.text, out_path->text);
}

stc_status stc_shelf_set_aside(const char *folder, stc_shelved shelved, stc_path *out_path) {
    STC_TRY(retire(folder, shelved, "", ".damaged", out_path));
    return stc_folder_sync(folder);
}

// ---- Removing ----

// It loses its name first, so that half of a step is never taken for a damaged one. What will not
// go, as on NFS a file that someone is reading, is left over, and is no reason to end a run.
static stc_status remove_step(const char *folder, stc_shelved shelved) {
    stc_path bin;
    STC_TRY(retire(folder, shelved, ".", ".removed", &bin));
    stc_status_free(stc_path_remove(bin.text));
    return STC_OK;
}

static stc_status clear_left_overs(const char *folder, const stc_shelf *shelf) {
    stc_status first = STC_OK;
    for (int index = 0; index < shelf->left_over.count; index++) {
        stc_path path;
        stc_status status = stc_path_join(folder, shelf->left_over.items[index], &path);
        stc_keep_first(&first, status ? status : stc_path_remove(path.text));
    }
    return first;
}

static bool is_replaced(const stc_shelf *shelf, int index) {
    return index && shelf->steps.items[index - 1].step == shelf->steps.items[index].step;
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

static stc_status remove_others(const char *folder, retention kept, stc_shelf *shelf) {
    STC_TRY(stc_shelf_survey(folder, shelf));
    int remaining = 0;
    for (int index = 0; index < shelf->steps.count; index++)
        remaining += !is_replaced(shelf, index);
    for (int index = shelf->steps.count - 1; index >= 0; index--) {
        stc_shelved each = shelf->steps.items[index];
        if (is_replaced(shelf, index) || (remaining-- > kept.newest && !is_spared(kept, each.step)))
            STC_TRY(remove_step(folder, each));
    }
    return STC_OK;
}

static stc_status prune(const char *folder, retention kept) {
    stc_shelf shelf;
    stc_status status = remove_others(folder, kept, &shelf);
    stc_heap_clear(&shelf.heap);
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

static stc_status empty(const char *folder, stc_shelf *shelf) {
    STC_TRY(prune(folder, (retention){0}));
    STC_TRY(stc_shelf_survey(folder, shelf));
    return clear_left_overs(folder, shelf);
}

stc_status stc_saved_remove(const char *folder) {
    if (stc_path_is_absent(folder))
        return STC_OK;
    int lock = -1;
    STC_TRY(stc_folder_lock(folder, &lock));
    stc_shelf shelf = {0};
    stc_status status = empty(folder, &shelf);
    stc_heap_clear(&shelf.heap);
    rmdir(folder); // only if it is empty
    stc_folder_unlock(lock);
    return status;
}

// ---- Adding ----

stc_status stc_step_draft_name(const char *folder, int64_t step, int64_t ticket,
                               stc_step_draft *out_draft) {
    *out_draft = (stc_step_draft){.step = step};
    stc_path suffix;
    STC_TRY(stc_path_join("", folder, &out_draft->folder));
    STC_TRY(stc_path_format(&suffix, ".%" PRIx64, ticket));
    return name_step(folder, ".", step, suffix.text, &out_draft->path);
}

static stc_status make_room(const stc_step_draft *draft, stc_shelf *shelf) {
    const char *folder = draft->folder.text;
    STC_TRY(stc_shelf_survey(folder, shelf));
    STC_REQUIRE(!shelf->steps.count || shelf->steps.items[0].step <= draft->step,
                "%s holds the later step %" PRId64 ", which would be resumed in its place; "
                "remove that, or use another folder",
                folder, shelf->steps.items[0].step);
    stc_status_free(clear_left_overs(folder, shelf)); // or else the next save does
    return stc_folder_create(draft->path.text);
}

stc_status stc_step_draft_begin(stc_step_draft *draft) {
    STC_TRY(stc_folder_establish(draft->folder.text));
    STC_TRY(stc_folder_lock(draft->folder.text, &draft->lock));
    draft->begun = true;
    stc_shelf shelf;
    stc_status status = make_room(draft, &shelf);
    stc_heap_clear(&shelf.heap);
    return status;
}

// A rename cannot replace a folder, and network file systems cannot exchange two.
static stc_status make_way(const stc_step_draft *draft, const char *path) {
    stc_shelved old = {draft->step, true};
    stc_path old_path;
    STC_TRY(stc_shelved_path(draft->folder.text, old, &old_path));
    if (!stc_path_is_absent(old_path.text))
        STC_TRY(remove_step(draft->folder.text, old));
    return stc_path_rename(path, old_path.text);
}

stc_status stc_step_draft_publish(const stc_step_draft *draft, int keep) {
    const char *folder = draft->folder.text;
    stc_path path;
    STC_TRY(stc_shelved_path(folder, (stc_shelved){draft->step, false}, &path));
    STC_TRY(stc_folder_sync(draft->path.text));
    if (!stc_path_is_absent(path.text))
        STC_TRY(make_way(draft, path.text));
    STC_TRY(stc_path_rename(draft->path.text, path.text));
    STC_TRY(stc_folder_sync(folder));
    return stc_status_wrap(prune(folder, (retention){.newest = keep ? keep : INT32_MAX}),
                           "it is whole, but older ones remain");
}

void stc_step_draft_end(stc_step_draft *draft) {
    if (!draft->begun)
        return;
    stc_status_free(stc_path_remove(draft->path.text)); // or else the next save does
    stc_folder_unlock(draft->lock);
    draft->begun = false;
}
