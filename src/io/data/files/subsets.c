#include "io/data/files/subsets.h"

#include "base/file.h"
#include "io/data/files/compressed.h"
#include "io/data/files/file_kind.h"
#include "io/json/json.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

// The start of a path, as "set/main/train". It ends with the name of a split, after its config.
typedef struct subset {
    const char *path; // of one of its files; NULL for none
    size_t config_size, size;
} subset;

static const char *name_of(subset s) {
    return s.path + s.config_size;
}

static bool has_name(subset s, bool held_out) {
    return stc_is_split_word(name_of(s), s.size - s.config_size, held_out);
}

static bool has_plain_name(subset s) {
    return has_name(s, false) || has_name(s, true);
}

// Where `datasets` has numbered it, as in train-00000-of-00002.parquet; or else NULL.
static const char *find_shard_number(const char *name) {
    while ((name = strchr(name, '-')) &&
           fnmatch("-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]*", name, 0) != 0)
        name++;
    return name;
}

// Of a file that has an extension: its path without that, and without a shard's number.
static subset stem_of(const char *path) {
    const char *name = stc_path_name(path), *end = find_shard_number(name);
    if (!end)
        end = memrchr(path, '.', stc_length_without_compression(path));
    return (subset){path, (size_t)(name - path), (size_t)(end - path)};
}

// save_to_disk writes SPLIT/data-00000-of-00001.arrow, and the hub's converter SPLIT/0000.parquet.
static subset subset_of(const stc_found_file *file) {
    subset stem = stem_of(file->path), folder = {0};
    if (file->path + stem.config_size > file->inner_path + 1) {
        const char *slash = memrchr(file->path, '/', stem.config_size - 1);
        folder = (subset){file->path, (size_t)(slash + 1 - file->path), stem.config_size - 1};
    }
    const char *number = find_shard_number(name_of(stem));
    if (has_plain_name(stem))
        return stem;
    if (folder.path && (has_plain_name(folder) || (number && !strncmp(name_of(stem), "data-", 5))))
        return folder;
    return number ? stem : (subset){0};
}

// ---- Copies ----

// Of the kinds of file that hold the same records, the last is kept.
typedef enum file_format { OTHER_FORMAT, JSON_OR_CSV, ARROW, PARQUET } file_format;

static file_format format_of(const stc_found_file *file) {
    stc_file_kind kind = file->is_left_out ? STC_UNKNOWN_FILE : stc_file_kind_by_name(file->path);
    if (kind == STC_ARROW_FILE)
        return fnmatch("*.parquet", file->path, FNM_CASEFOLD) == 0 ? PARQUET : ARROW;
    return kind == STC_JSON_FILE || kind == STC_TABLE_FILE ? JSON_OR_CSV : OTHER_FORMAT;
}

// A split is the same one in any subfolder, and another name only within one.
static stc_path key_of(subset s) {
    stc_path key = {""};
    size_t skipped = s.path && has_plain_name(s) ? s.config_size : 0;
    if (s.path)
        snprintf(key.text, sizeof key.text, "%.*s", (int)(s.size - skipped), s.path + skipped);
    return key;
}

static bool add_key(json_t *keys, subset s) {
    return !s.path || !json_object_set_new_nocheck(keys, key_of(s).text, json_null());
}

static stc_status leave_out_copies_of(stc_found_files files, file_format kept) {
    json_t *keys = json_object();
    bool has_memory = keys;
    for (stc_found_file *file = files.items; file < files.items + files.count; file++)
        if (has_memory && format_of(file) == kept)
            has_memory = add_key(keys, stem_of(file->path)) && add_key(keys, subset_of(file));
    for (stc_found_file *file = files.items; file < files.items + files.count; file++) {
        file_format own = format_of(file);
        if (own && own < kept)
            file->is_left_out =
                json_object_get(keys, key_of(stem_of(file->path)).text) ||
                (own == ARROW && json_object_get(keys, key_of(subset_of(file)).text));
    }
    json_decref(keys);
    return has_memory ? STC_OK : stc_out_of_memory();
}

stc_status stc_leave_out_converted_copies(stc_found_files files) {
    STC_TRY(leave_out_copies_of(files, PARQUET));
    return leave_out_copies_of(files, ARROW);
}

// ---- Configs and splits ----

typedef STC_LIST(subset) subsets;

static bool is_same(subset a, subset b) {
    return a.size == b.size && memcmp(a.path, b.path, a.size) == 0;
}

static bool is_of_same_config(subset a, subset b) {
    return a.config_size == b.config_size && memcmp(a.path, b.path, a.config_size) == 0;
}

static stc_status list_subsets(stc_heap *heap, stc_found_files files, subsets *all) {
    for (const stc_found_file *file = files.items; file < files.items + files.count; file++) {
        subset own = format_of(file) >= ARROW ? subset_of(file) : (subset){0};
        bool is_new = own.path;
        for (int index = all->count; index-- && is_new;)
            is_new = !is_same(own, all->items[index]);
        if (is_new && !STC_PUSH(heap, all, own))
            return stc_out_of_memory();
    }
    return STC_OK;
}

static subset choose(subsets all, bool held_out) {
    subset chosen = {0};
    for (const subset *each = all.items; each < all.items + all.count; each++) {
        if (!is_of_same_config(*each, all.items[0]) || (chosen.path && has_name(*each, held_out)))
            return (subset){0};
        chosen = has_name(*each, held_out) ? *each : chosen;
    }
    return chosen;
}

static stc_status refuse(subsets all, const char *folder) {
    enum { MOST_NAMED = 8 };
    stc_status status = stc_fail(STC_INVALID,
                                 "the folder %s has %d configs or splits that could be meant; "
                                 "name the one that you mean, or several:",
                                 folder, all.count);
    for (int index = 0; index < all.count && index < MOST_NAMED; index++) {
        subset each = all.items[index];
        char next = each.path[each.size];
        status = stc_status_append(status, " %.*s%s", (int)each.size, each.path,
                                   next == '-'   ? "-*"
                                   : next == '/' ? ""
                                                 : each.path + each.size);
    }
    return all.count > MOST_NAMED ? stc_status_append(status, " and others") : status;
}

stc_status stc_leave_out_other_subsets(stc_heap *heap, stc_found_files files, const char *folder,
                                       bool held_out) {
    subsets all = {0};
    STC_TRY(list_subsets(heap, files, &all));
    if (all.count < 2)
        return STC_OK;
    subset chosen = choose(all, held_out);
    if (!chosen.path)
        return refuse(all, folder);
    for (stc_found_file *file = files.items; file < files.items + files.count; file++) {
        subset own = format_of(file) >= ARROW ? subset_of(file) : (subset){0};
        file->is_left_out |= own.path && !is_same(own, chosen);
    }
    return STC_OK;
}
