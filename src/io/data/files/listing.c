#include "io/data/files/listing.h"

#include "base/folder.h"
#include "io/data/files/saved_dataset.h"
#include "io/data/files/subsets.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// Links can make a folder contain itself.
enum { DEEPEST_FOLDER = 32 };

typedef struct lister {
    stc_heap *heap;
    const stc_dataset_options *options;
    bool held_out;
    stc_listing listing;
    stc_found_files found; // in the folder at hand
} lister;

// ---- Folders ----

// A folder that cannot be listed is bad input, as a file that cannot be read is.
static stc_status list_input(const char *path, stc_heap *heap, stc_names *out_names) {
    stc_status status = stc_folder_list(path, heap, out_names);
    if (stc_status_code(status) != STC_IO_FAILED)
        return status;
    stc_status refusal = stc_fail(STC_INVALID, "%s", stc_status_message(status));
    stc_status_free(status);
    return refusal;
}

static bool is_excluded(const lister *l, const char *path) {
    const stc_dataset_options *options = l->options;
    return stc_is_junk_folder(stc_path_name(path)) ||
           (options->excludes && options->excludes(options->excludes_context, path));
}

// `root` is the length of the path of the folder that was named.
static stc_status walk(lister *l, const char *folder, size_t root, int depth) {
    STC_REQUIRE(depth < DEEPEST_FOLDER, "%s is %d folders deep; remove the link that loops", folder,
                depth);
    stc_names names;
    STC_TRY(list_input(folder, l->heap, &names));
    int first = l->found.count;
    for (int index = 0; index < names.count; index++) {
        if (names.items[index][0] == '.')
            continue;
        stc_path child;
        STC_TRY(stc_path_join(folder, names.items[index], &child));
        const char *path = stc_heap_string(l->heap, child.text);
        STC_TRY(stc_heap_status(l->heap));
        struct stat facts = {0};
        if (is_excluded(l, path))
            (void)STC_PUSH(l->heap, &l->listing.left_out, path);
        else if (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode))
            STC_TRY(walk(l, path, root, depth + 1));
        else
            (void)STC_PUSH(l->heap, &l->found,
                           (stc_found_file){path, path + root, .size = facts.st_size});
    }
    STC_TRY(stc_heap_status(l->heap));
    if (l->found.count == first)
        return STC_OK;
    return stc_keep_saved_shards(
        (stc_found_files){l->found.items + first, .count = l->found.count - first}, folder);
}

static stc_status add_folder(lister *l, const char *folder) {
    int excluded = l->listing.left_out.count;
    l->found.count = 0;
    STC_TRY(walk(l, folder, strlen(folder), 0));
    STC_REQUIRE(l->found.count || l->listing.left_out.count == excluded,
                "the folder %s holds no data, but only such things as %s", folder,
                l->listing.left_out.items[excluded]);
    STC_REQUIRE(l->found.count, "the folder %s holds no files", folder);
    stc_leave_out_notes(l->found);
    stc_leave_out_compressed_copies(l->found);
    STC_TRY(stc_leave_out_other_splits(l->found, folder, l->held_out));
    STC_TRY(stc_leave_out_converted_copies(l->found));
    STC_TRY(stc_leave_out_other_subsets(l->heap, l->found, folder, l->held_out));
    for (int index = 0; index < l->found.count; index++) {
        stc_found_file file = l->found.items[index];
        stc_names *list = file.is_left_out ? &l->listing.left_out : &l->listing.files;
        (void)STC_PUSH(l->heap, list, file.path);
    }
    return STC_OK;
}

static stc_status add_paths(lister *l, const char *const *paths, int path_count) {
    for (int index = 0; index < path_count; index++)
        if (stc_path_look(paths[index]) == STC_PATH_FOLDER)
            STC_TRY(add_folder(l, paths[index]));
        else
            (void)STC_PUSH(l->heap, &l->listing.files, stc_heap_string(l->heap, paths[index]));
    return stc_heap_status(l->heap);
}

// ---- Sets of files, however their paths are spelled ----

typedef struct file_id {
    uint64_t device, inode;
} file_id;

typedef struct file_set {
    file_id *ids;
    size_t count;
} file_set;

static int compare_ids(const void *one, const void *other) {
    return memcmp(one, other, sizeof(file_id));
}

static bool identify(const char *path, file_id *out_id) {
    struct stat facts;
    if (stat(path, &facts))
        return false;
    *out_id = (file_id){facts.st_dev, facts.st_ino};
    return true;
}

static stc_status make_set(stc_heap *heap, stc_names paths, file_set *out_set) {
    *out_set = (file_set){.ids = STC_NEW(heap, file_id, paths.count + 1)};
    STC_TRY(stc_heap_status(heap));
    for (int index = 0; index < paths.count; index++)
        out_set->count += identify(paths.items[index], &out_set->ids[out_set->count]);
    qsort(out_set->ids, out_set->count, sizeof(file_id), compare_ids);
    return STC_OK;
}

// Moves the paths that lead outside the set to the front, and gives their count.
static int partition(stc_names paths, file_set set) {
    int outside = 0;
    for (int index = 0; index < paths.count; index++) {
        const char *path = paths.items[index];
        file_id id;
        if (set.count && identify(path, &id) &&
            bsearch(&id, set.ids, set.count, sizeof id, compare_ids))
            continue;
        paths.items[index] = paths.items[outside];
        paths.items[outside++] = path;
    }
    return outside;
}

// ---- The whole ----

static stc_status hold_out(lister *l) {
    const stc_dataset_options *options = l->options;
    stc_listing *listing = &l->listing;
    lister held = {l->heap, options, .held_out = true};
    file_set set;
    stc_status status = add_paths(&held, options->held_out_paths, options->held_out_path_count);
    STC_TRY(stc_status_ignore(status, STC_INVALID)); // it is for whoever opens those paths to tell
    STC_TRY(make_set(l->heap, held.listing.files, &set));
    int kept = partition(listing->files, set);
    listing->is_also_held_out = !kept;
    while (kept > 0 && listing->files.count > kept) {
        const char *path = listing->files.items[--listing->files.count];
        (void)STC_PUSH(l->heap, &listing->left_out, path);
    }
    return stc_heap_status(l->heap);
}

// A file that its folder leaves out may have been named by itself too.
static stc_status drop_taken(lister *l) {
    file_set taken;
    STC_TRY(make_set(l->heap, l->listing.files, &taken));
    l->listing.left_out.count = partition(l->listing.left_out, taken);
    return STC_OK;
}

stc_status stc_list_files(stc_heap *heap, const char *const *paths, int path_count,
                          const stc_dataset_options *options, stc_listing *out_listing) {
    STC_REQUIRE(path_count > 0, "no file was named");
    // What a split holds out is a part of the training files.
    lister l = {heap, options, .held_out = options->held_out && options->val_split == 0};
    STC_TRY(add_paths(&l, paths, path_count));
    if (!l.held_out)
        STC_TRY(hold_out(&l));
    if (l.listing.left_out.count)
        STC_TRY(drop_taken(&l));
    stc_sort_names(l.listing.files.items, l.listing.files.count);
    *out_listing = l.listing;
    return STC_OK;
}
