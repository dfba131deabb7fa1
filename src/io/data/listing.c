#include "io/data/listing.h"

#include "base/folder.h"

// Links can make a folder contain itself.
enum { DEEPEST_FOLDER = 32 };

// A folder that cannot be listed is bad input, as a file that cannot be read is.
static stc_status list_input(const char *path, stc_heap *heap, stc_names *out_names) {
    stc_status status = stc_folder_list(path, heap, out_names);
    if (stc_status_code(status) != STC_IO_FAILED)
        return status;
    stc_status refusal = stc_fail(STC_INVALID, "%s", stc_status_message(status));
    stc_status_free(status);
    return refusal;
}

static stc_status add_path(stc_heap *heap, const char *path, int depth, stc_names *listing) {
    if (stc_path_look(path) != STC_PATH_FOLDER) {
        (void)STC_PUSH(heap, listing, stc_heap_string(heap, path));
        return stc_heap_status(heap);
    }
    STC_REQUIRE(depth < DEEPEST_FOLDER, "%s is %d folders deep; remove the link that loops", path,
                depth);
    stc_names names;
    STC_TRY(list_input(path, heap, &names));
    for (int index = 0; index < names.count; index++) {
        if (names.items[index][0] == '.')
            continue;
        stc_path child;
        STC_TRY(stc_path_join(path, names.items[index], &child));
        STC_TRY(add_path(heap, child.text, depth + 1, listing));
    }
    return STC_OK;
}

stc_status stc_list_files(stc_heap *heap, const char *const *paths, int path_count,
                          stc_names *out_listing) {
    *out_listing = (stc_names){0};
    for (int index = 0; index < path_count; index++) {
        int before = out_listing->count;
        STC_TRY(add_path(heap, paths[index], 0, out_listing));
        STC_REQUIRE(out_listing->count > before, "the folder %s holds no files", paths[index]);
    }
    STC_REQUIRE(out_listing->count > 0, "no file was named");
    stc_sort_names(out_listing->items, out_listing->count);
    return STC_OK;
}
