#include "io/data/files/saved_dataset.h"

#include "io/json/json.h"

#include <string.h>

static stc_status list_shards(const json_t *entries, const char *folder, json_t *shards) {
    for (size_t at = 0; at < json_array_size(entries); at++) {
        const char *name =
            json_string_value(json_object_get(json_array_get(entries, at), "filename"));
        STC_REQUIRE(name, "%s/state.json lists a shard with no \"filename\"; save the set again",
                    folder);
        stc_path path;
        STC_TRY(stc_path_join(folder, name, &path));
        STC_REQUIRE(stc_path_look(path.text) == STC_PATH_FILE,
                    "%s is missing, though state.json lists it; copy the whole folder, or name the "
                    "shards that you mean",
                    path.text);
        if (json_object_set_new_nocheck(shards, path.text, json_null()))
            return stc_out_of_memory();
    }
    return STC_OK;
}

static stc_status keep_listed(stc_found_files files, const char *folder, size_t name_offset,
                              const json_t *entries) {
    json_t *shards = json_object();
    stc_status status = shards ? list_shards(entries, folder, shards) : stc_out_of_memory();
    for (int index = 0; !status && index < files.count; index++) {
        stc_found_file *file = &files.items[index];
        file->is_left_out |=
            !strchr(file->path + name_offset, '/') && !json_object_get(shards, file->path);
    }
    json_decref(shards);
    return status;
}

stc_status stc_keep_saved_shards(stc_found_files files, const char *folder) {
    stc_path state_path, info_path;
    STC_TRY(stc_path_join(folder, "state.json", &state_path));
    STC_TRY(stc_path_join(folder, "dataset_info.json", &info_path));
    if (stc_path_look(state_path.text) != STC_PATH_FILE ||
        stc_path_look(info_path.text) != STC_PATH_FILE)
        return STC_OK;
    json_t *state = NULL;
    STC_TRY(stc_json_read(state_path.text, &state));
    const json_t *entries = json_object_get(state, "_data_files");
    size_t name_offset = (size_t)(stc_path_name(state_path.text) - state_path.text);
    stc_status status = entries ? keep_listed(files, folder, name_offset, entries) : STC_OK;
    json_decref(state);
    return status;
}
