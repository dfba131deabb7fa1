#include "base/folder.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

typedef struct sweep {
    const char *const *globs;
    const char *spared; // may be NULL
    const char *to;     // the folder into which files move; NULL to remove them
} sweep;

static const char *const every_name[] = {"*", NULL};

static bool is_swept(const sweep *s, const char *name) {
    if (s->spared && strcmp(name, s->spared) == 0)
        return false;
    for (const char *const *glob = s->globs; *glob; glob++)
        if (fnmatch(*glob, name, 0) == 0)
            return true;
    return false;
}

static stc_status sweep_file(const char *folder, const char *name, const char *to) {
    stc_path path;
    stc_path destination;
    STC_TRY(stc_path_join(folder, name, &path));
    if (!to)
        return stc_file_remove(path.text);
    STC_TRY(stc_path_join(to, name, &destination));
    return stc_path_rename(path.text, destination.text);
}

static stc_status sweep_names(const char *folder, stc_names names, sweep s) {
    for (int index = 0; index < names.count; index++)
        if (is_swept(&s, names.items[index]))
            STC_TRY(sweep_file(folder, names.items[index], s.to));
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
static stc_status publish(const stc_draft *draft, const char *keystone, const char *const *stale,
                          stc_heap *heap) {
    const char *folder = draft->folder.text;
    stc_names present;
    stc_names drafted;
    STC_TRY(stc_folder_list(folder, heap, &present));
    STC_TRY(stc_folder_list(draft->path.text, heap, &drafted));
    STC_TRY(sweep_file(folder, keystone, NULL));
    STC_TRY(stc_folder_sync(folder));
    STC_TRY(sweep_names(folder, present, (sweep){.globs = stale}));
    STC_TRY(sweep_names(draft->path.text, drafted, (sweep){every_name, keystone, folder}));
    STC_TRY(stc_folder_sync(folder));
    STC_TRY(sweep_file(draft->path.text, keystone, folder));
    return stc_folder_sync(folder);
}

stc_status stc_draft_publish(const stc_draft *draft, const char *keystone,
                             const char *const *stale) {
    stc_heap heap = {0};
    stc_status status = publish(draft, keystone, stale, &heap);
    stc_heap_clear(&heap);
    return status;
}

void stc_draft_end(stc_draft *draft) {
    stc_status_free(stc_path_remove(draft->path.text));
    if (draft->fresh)
        rmdir(draft->folder.text); // only if it is empty
    stc_folder_unlock(draft->lock);
}
