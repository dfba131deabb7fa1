#include "checkpoints.h"

#include "failure.h"
#include "paths.h"

#include <stagecoach/file.h>
#include <stagecoach/saved.h>

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

// Not a sibling of the folder, since that may be a link to another file system.
static const char retired_name[] = "replaced";

static int is_in_use(const struct dirent *entry) {
    return fnmatch("step-+([0-9])", entry->d_name, FNM_EXTMATCH) == 0;
}

static int is_step(const struct dirent *entry) {
    return is_in_use(entry) || fnmatch("step-+([0-9]).damaged*", entry->d_name, FNM_EXTMATCH) == 0;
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

// Steps that were set aside as damaged are never removed, so one of an earlier run may have its
// name.
static stc_status retire(const char *folder, const char *name, const char *retired) {
    stc_path from, wanted, to;
    STC_TRY(stc_path_join(folder, name, &from));
    STC_TRY(stc_path_join(retired, name, &wanted));
    STC_TRY(path_vacant(wanted.text, &to));
    return rename(from.text, to.text) ? failure_to("move", from.text) : STC_OK;
}

// The newest goes last, so a command that is killed meanwhile leaves the old run able to go on.
stc_status checkpoints_retire(const char *folder) {
    stc_path retired;
    STC_TRY(stc_path_join(folder, retired_name, &retired));
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_step, versionsort);
    if (count < 0)
        return errno == ENOENT ? STC_OK : failure_to("list", folder);
    stc_status status = count ? checkpoints_discard_retired(folder) : STC_OK;
    if (count && !status)
        status = stc_folder_create(retired.text);
    for (int index = 0; index < count && !status; index++)
        status = retire(folder, entries[index]->d_name, retired.text);
    free_entries(entries, count);
    return status;
}

stc_status checkpoints_discard_retired(const char *folder) {
    stc_path retired;
    STC_TRY(stc_path_join(folder, retired_name, &retired));
    return stc_path_look(retired.text) == STC_PATH_FOLDER ? stc_saved_remove(retired.text) : STC_OK;
}
