#include "cli/run/checkpoints.h"

#include "cli/failure.h"
#include "cli/output/paths.h"

#include <stagecoach/file.h>
#include <stagecoach/saved.h>

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

// Not a sibling of the folder, since that may be a link to another file system.
static const char retired_name[] = "replaced";
static const char retired_log[] = "metrics.jsonl";

static int is_in_use(const struct dirent *entry) {
    return fnmatch("step-+([0-9])", entry->d_name, FNM_EXTMATCH) == 0;
}

static int is_step(const struct dirent *entry) {
    return is_in_use(entry) || fnmatch("step-+([0-9]).damaged*", entry->d_name, FNM_EXTMATCH) == 0;
}

static int is_retired(const struct dirent *entry) {
    return fnmatch("replaced?(-+([0-9]))", entry->d_name, FNM_EXTMATCH) == 0;
}

static void free_entries(struct dirent **entries, int count) {
    for (int index = 0; index < count; index++)
        free(entries[index]);
    free(entries);
}

int64_t checkpoints_count(const char *folder, bool with_those_set_aside) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, with_those_set_aside ? is_step : is_in_use, NULL);
    free_entries(entries, count);
    return count > 0 ? count : 0;
}

int64_t checkpoints_next(const char *folder, int64_t step) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_in_use, versionsort);
    int64_t next = 0;
    for (int index = 0; index < count && next <= step; index++)
        next = strtoll(entries[index]->d_name + strlen("step-"), NULL, 10);
    free_entries(entries, count);
    return next > step ? next : 0;
}

// ---- The steps of runs that were replaced ----

static stc_status make_retired_folder(const char *folder, const char *log, stc_path *out_path) {
    stc_path wanted, copy;
    STC_TRY(stc_path_join(folder, retired_name, &wanted));
    STC_TRY(path_vacant(wanted.text, out_path));
    STC_TRY(stc_folder_create(out_path->text));
    STC_TRY(stc_path_join(out_path->text, retired_log, &copy));
    return stc_path_look(log) == STC_PATH_FILE ? stc_file_copy(log, copy.text) : STC_OK;
}

static stc_status retire(const char *folder, const char *name, const char *retired) {
    stc_path from, to;
    STC_TRY(stc_path_join(folder, name, &from));
    STC_TRY(stc_path_join(retired, name, &to));
    return rename(from.text, to.text) ? failure_to("move", from.text) : STC_OK;
}

// The newest goes last, so a command that is killed meanwhile leaves the old run able to go on.
stc_status checkpoints_retire(const char *folder, const char *log) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_step, versionsort);
    if (count < 0)
        return errno == ENOENT ? STC_OK : failure_to("list", folder);
    stc_path retired;
    stc_status status = count ? make_retired_folder(folder, log, &retired) : STC_OK;
    for (int index = 0; index < count && !status; index++)
        status = retire(folder, entries[index]->d_name, retired.text);
    free_entries(entries, count);
    return status;
}

static stc_status for_each_retired(const char *folder, void *context,
                                   stc_status (*visit)(const char *path, void *context)) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_retired, versionsort);
    stc_status status = STC_OK;
    for (int index = 0; index < count && !status; index++) {
        stc_path path;
        status = stc_path_join(folder, entries[index]->d_name, &path);
        if (!status && stc_path_look(path.text) == STC_PATH_FOLDER)
            status = visit(path.text, context);
    }
    free_entries(entries, count);
    return status;
}

static stc_status add_name(const char *path, void *context) {
    short_text *names = context;
    size_t length = strlen(names->text);
    if (checkpoints_count(path, false))
        snprintf(names->text + length, sizeof names->text - length, "%s%s", length ? ", " : "",
                 strrchr(path, '/') + 1);
    return STC_OK;
}

short_text checkpoints_retired(const char *folder) {
    short_text names = {""};
    stc_status_free(for_each_retired(folder, &names, add_name));
    return names;
}

static stc_status discard(const char *path, void *context) {
    (void)context;
    stc_path log;
    STC_TRY(stc_path_join(path, retired_log, &log));
    STC_TRY(path_remove_file(log.text));
    return stc_saved_remove(path);
}

stc_status checkpoints_discard_retired(const char *folder) {
    return for_each_retired(folder, NULL, discard);
}
