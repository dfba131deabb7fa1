#include "base/folder.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

typedef struct file_selection {
    const char *const *globs;
    const char *spared; // may be NULL
    const char *to;     // the folder into which files move; NULL to remove them
} file_selection;

static const char *const every_name[] = {"*", NULL};

static bool is_selected(const file_selection *s, const char *name) {
    if (s->spared && strcmp(name, s->spared) == 0)
        return false;
    for (const char *const *glob = s->globs; *glob; glob++)
        if (fnmatch(*glob, name, 0) == 0)
            return true;
    return false;
}

static stc_status move_or_remove(const char *folder, const char *name, const char *to) {
    stc_path path;
    stc_path destination;
    STC_TRY(stc_path_join(folder, name, &path));
    if (!to)
        return stc_file_remove(path.text);
    STC_TRY(stc_path_join(to, name, &destination));
    return stc_path_rename(path.text, destination.text);
}

static stc_status move_or_remove_selected(const char *folder, stc_names names, file_selection s) {
    for (int index = 0; index < names.count; index++)
        if (is_selected(&s, names.items[index]))
            STC_TRY(move_or_remove(folder, names.items[index], s.to));
    return STC_OK;
}

// The draft has one name, so that what a killed writer left is found and cleared by the next.
static stc_status clear(const stc_draft *draft) {
    STC_TRY(stc_path_remove(draft->path.text));
    return stc_folder_create(draft->path.text);
}

stc_status stc_draft_begin(const char *folder, stc_draft *out_draft) {
    *out_draft = (stc_draft){.fresh = stc_path_look(folder) == STC_PATH_MISSING};
    STC_TRY(stc_path_join("", folder, &out_draft->folder));
    STC_TRY(stc_path_join(folder, ".partial", &out_draft->path));
    STC_TRY(stc_folder_create(folder));
    STC_TRY(stc_folder_lock(folder, &out_draft->lock));
    stc_status status = clear(out_draft);
    if (status)
        stc_draft_end(out_draft);
    return status;
}

// Each sync keeps a power cut from reordering the steps around it.
static stc_status publish(const stc_draft *draft, const char *marker, const char *const *stale,
                          stc_heap *heap) {
    const char *folder = draft->folder.text;
    stc_names present;
    stc_names drafted;
    STC_TRY(stc_folder_list(folder, heap, &present));
    STC_TRY(stc_folder_list(draft->path.text, heap, &drafted));
    STC_TRY(move_or_remove(folder, marker, NULL));
    STC_TRY(stc_folder_sync(folder));
    STC_TRY(move_or_remove_selected(folder, present, (file_selection){.globs = stale}));
    STC_TRY(move_or_remove_selected(draft->path.text, drafted,
                                    (file_selection){every_name, marker, folder}));
    STC_TRY(stc_folder_sync(folder));
    STC_TRY(move_or_remove(draft->path.text, marker, folder));
    return stc_folder_sync(folder);
}

stc_status stc_draft_publish(const stc_draft *draft, const char *marker, const char *const *stale) {
    stc_heap heap = {0};
    stc_status status = publish(draft, marker, stale, &heap);
    stc_heap_clear(&heap);
    return status;
}

void stc_draft_end(stc_draft *draft) {
    stc_status_free(stc_path_remove(draft->path.text));
    if (draft->fresh)
        rmdir(draft->folder.text); // only if it is empty
    stc_folder_unlock(draft->lock);
}
