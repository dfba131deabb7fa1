#include "io/data/listing.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

// Links can make a folder contain itself.
enum { DEEPEST_FOLDER = 32 };

static stc_status add_path(stc_heap *heap, const char *path, int depth, stc_listing *listing) {
    if (stc_path_look(path) != STC_PATH_FOLDER) {
        (void)STC_PUSH(heap, listing, stc_heap_string(heap, path));
        return stc_heap_status(heap);
    }
    STC_REQUIRE(depth < DEEPEST_FOLDER, "%s is %d folders deep; remove the link that loops", path,
                depth);
    DIR *folder = opendir(path);
    STC_REQUIRE(folder, "cannot read %s: %s", path, strerror(errno));
    stc_status status = STC_OK;
    for (const struct dirent *entry; !status && (entry = readdir(folder));) {
        if (entry->d_name[0] == '.')
            continue;
        stc_path child;
        status = stc_path_join(path, entry->d_name, &child);
        if (!status)
            status = add_path(heap, child.text, depth + 1, listing);
    }
    closedir(folder);
    return status;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

stc_status stc_list_files(stc_heap *heap, const char *const *paths, int path_count,
                          stc_listing *out_listing) {
    *out_listing = (stc_listing){0};
    for (int index = 0; index < path_count; index++) {
        int before = out_listing->count;
        STC_TRY(add_path(heap, paths[index], 0, out_listing));
        STC_REQUIRE(out_listing->count > before, "the folder %s holds no files", paths[index]);
    }
    STC_REQUIRE(out_listing->count > 0, "no file was named");
    qsort(out_listing->items, (size_t)out_listing->count, sizeof(const char *), compare_paths);
    return STC_OK;
}
