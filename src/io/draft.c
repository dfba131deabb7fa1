#include "base/file.h"
#include "base/status.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

typedef struct sweep {
    const char *const *globs;
    const char *spared; // may be NULL
    const char *to;     // the folder into which files move; NULL to remove them
} sweep;

static const char *const every_name[] = {"*", NULL};

static bool is_swept(const sweep *s, const char *name) {
    if (!stc_path_is_plain_name(name) || (s->spared && strcmp(name, s->spared) == 0))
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
        return unlink(path.text) && errno != ENOENT ? stc_file_refusal("remove", path.text)
                                                    : STC_OK;
    STC_TRY(stc_path_join(to, name, &destination));
    return rename(path.text, destination.text) ? stc_file_refusal("write", destination.text)
                                               : STC_OK;
}

static stc_status sweep_folder(const char *folder, sweep s) {
    DIR *listing = opendir(folder);
    if (!listing)
        return stc_file_refusal("list", folder);
    stc_status status = STC_OK;
    for (const struct dirent *entry; !status && (entry = readdir(listing));)
        if (is_swept(&s, entry->d_name))
            status = sweep_file(folder, entry->d_name, s.to);
    closedir(listing);
    return status;
}

// The draft has one name, so that what a killed writer left is found and cleared by the next.
static stc_status claim(stc_draft *draft) {
    draft->lock = open(draft->folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (draft->lock < 0)
        return stc_file_refusal("write", draft->folder.text);
    if (flock(draft->lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return stc_fail(STC_IO_FAILED, "another process is writing %s; wait, or use another folder",
                        draft->folder.text);
    STC_TRY(stc_folder_create(draft->path.text));
    return sweep_folder(draft->path.text, (sweep){.globs = every_name});
}

stc_status stc_draft_begin(const char *folder, stc_draft *out_draft) {
    *out_draft = (stc_draft){.fresh = stc_path_look(folder) == STC_PATH_MISSING};
    STC_TRY(stc_path_join("", folder, &out_draft->folder));
    STC_TRY(stc_path_join(folder, ".partial", &out_draft->path));
    STC_TRY(stc_folder_create(folder));
    stc_status status = claim(out_draft);
    if (status && out_draft->lock >= 0)
        close(out_draft->lock);
    return status;
}

// Each sync keeps a power cut from reordering the steps around it.
stc_status stc_draft_publish(const stc_draft *draft, const char *keystone,
                             const char *const *stale) {
    const char *folder = draft->folder.text;
    STC_TRY(sweep_file(folder, keystone, NULL));
    fsync(draft->lock);
    STC_TRY(sweep_folder(folder, (sweep){.globs = stale}));
    STC_TRY(sweep_folder(draft->path.text, (sweep){every_name, keystone, folder}));
    fsync(draft->lock);
    STC_TRY(sweep_file(draft->path.text, keystone, folder));
    fsync(draft->lock);
    return STC_OK;
}

void stc_draft_end(stc_draft *draft) {
    stc_status_free(sweep_folder(draft->path.text, (sweep){.globs = every_name}));
    rmdir(draft->path.text);
    if (draft->fresh)
        rmdir(draft->folder.text); // only if it is empty
    close(draft->lock);
}
