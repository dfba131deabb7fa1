#include "run/folder/checkpoints.h"

#include "base/folder.h"
#include "base/path.h"

#include <stagecoach/saved.h>

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Not a sibling of the folder, since that may be a link to another file system.
static const char replaced_name[] = "replaced";
static const char replaced_log[] = "metrics.jsonl";

static bool is_in_use(const char *name) {
    return fnmatch("step-+([0-9])", name, FNM_EXTMATCH) == 0;
}

static bool is_step(const char *name) {
    return is_in_use(name) || fnmatch("step-+([0-9]).damaged*", name, FNM_EXTMATCH) == 0;
}

static bool is_replaced(const char *name) {
    return fnmatch("replaced?(-+([0-9]))", name, FNM_EXTMATCH) == 0;
}

int64_t stc_checkpoints_count(const char *folder, bool with_those_set_aside) {
    int64_t count = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        count += with_those_set_aside ? is_step(entry->d_name) : is_in_use(entry->d_name);
    if (listing)
        closedir(listing);
    return count;
}

int64_t stc_checkpoints_next(const char *folder, int64_t step) {
    int64_t next = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        int64_t number = is_in_use(name) ? strtoll(name + strlen("step-"), NULL, 10) : 0;
        if (number > step && (!next || number < next))
            next = number;
    }
    if (listing)
        closedir(listing);
    return next;
}

static int by_number(const void *one, const void *other) {
    return strverscmp(*(const char *const *)one, *(const char *const *)other);
}

// The entries that are `wanted`, in the order of their numbers. The folder may be missing.
static stc_status list(const char *folder, bool (*wanted)(const char *name), stc_heap *heap,
                       stc_names *out_names) {
    stc_names all = {0};
    if (!stc_path_is_absent(folder))
        STC_TRY(stc_folder_list(folder, heap, &all));
    for (int index = 0; index < all.count; index++)
        if (wanted(all.items[index]))
            (void)STC_PUSH(heap, out_names, all.items[index]);
    if (out_names->count)
        qsort(out_names->items, (size_t)out_names->count, sizeof *out_names->items, by_number);
    return stc_heap_status(heap);
}

// ---- The steps of runs that were replaced ----

static stc_status make_replaced_folder(const char *folder, const char *log, stc_path *out_path) {
    stc_path wanted, copy;
    STC_TRY(stc_path_join(folder, replaced_name, &wanted));
    STC_TRY(stc_path_vacant(wanted.text, out_path));
    STC_TRY(stc_folder_create(out_path->text));
    STC_TRY(stc_path_join(out_path->text, replaced_log, &copy));
    return stc_path_look(log) == STC_PATH_FILE ? stc_file_copy(log, copy.text) : STC_OK;
}

static stc_status move_step(const char *folder, const char *name, const char *replaced) {
    stc_path from, to;
    STC_TRY(stc_path_join(folder, name, &from));
    STC_TRY(stc_path_join(replaced, name, &to));
    return rename(from.text, to.text) ? stc_file_refusal("move", from.text) : STC_OK;
}

// The newest goes last, so a process that is killed meanwhile leaves the old run able to go on.
stc_status stc_checkpoints_move_to_replaced(const char *folder, const char *log) {
    stc_heap heap = {0};
    stc_names steps = {0};
    stc_path replaced;
    stc_status status = list(folder, is_step, &heap, &steps);
    if (!status && steps.count)
        status = make_replaced_folder(folder, log, &replaced);
    for (int index = 0; index < steps.count && !status; index++)
        status = move_step(folder, steps.items[index], replaced.text);
    stc_heap_clear(&heap);
    return status;
}

static stc_status for_each_replaced(const char *folder, void *context,
                                    stc_status (*visit)(const char *path, void *context)) {
    stc_heap heap = {0};
    stc_names names = {0};
    stc_status status = list(folder, is_replaced, &heap, &names);
    for (int index = 0; index < names.count && !status; index++) {
        stc_path path;
        status = stc_path_join(folder, names.items[index], &path);
        if (!status && stc_path_look(path.text) == STC_PATH_FOLDER)
            status = visit(path.text, context);
    }
    stc_heap_clear(&heap);
    return status;
}

static stc_status add_name(const char *path, void *context) {
    stc_short_text *names = context;
    size_t length = strlen(names->text);
    if (stc_checkpoints_count(path, false))
        snprintf(names->text + length, sizeof names->text - length, "%s%s", length ? ", " : "",
                 stc_path_name(path));
    return STC_OK;
}

stc_short_text stc_checkpoints_replaced(const char *folder) {
    stc_short_text names = {""};
    stc_status_free(for_each_replaced(folder, &names, add_name));
    return names;
}

static stc_status discard(const char *path, void *context) {
    (void)context;
    stc_path log;
    STC_TRY(stc_path_join(path, replaced_log, &log));
    STC_TRY(stc_file_remove(log.text));
    return stc_saved_remove(path);
}

stc_status stc_checkpoints_discard_replaced(const char *folder) {
    return for_each_replaced(folder, NULL, discard);
}
