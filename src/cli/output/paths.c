#include "cli/output/paths.h"

#include "cli/output/own_files.h"

#include <string.h>

static bool is_same_file(const char *path, const char *other) {
    return stc_path_look(path) != STC_PATH_MISSING && stc_path_is_same_place(path, other);
}

static bool lies_within_any(const char *path, path_list outers, const settings *s) {
    for (int index = 0; index < outers.count; index++)
        if (stc_path_lies_within(path, outers.items[index]) &&
            !path_is_output_within(path, outers.items[index], s))
            return true;
    return false;
}

// Of a model's or a tokenizer's folder, only the files right inside it are read.
static bool belongs_to(const char *path, const char *source) {
    return is_same_file(path, source) || (stc_path_look(path) == STC_PATH_FILE &&
                                          is_same_file(stc_path_parent(path).text, source));
}

const char *path_reader(const char *path, const settings *s) {
    if (s->config && is_same_file(path, s->config))
        return "--config";
    if (lies_within_any(path, s->data, s))
        return "--data";
    if (lies_within_any(path, s->val_data, s))
        return "--val-data";
    if (!RESUMED(s, model) && belongs_to(path, s->model))
        return "--model";
    if (s->schedule_file && is_same_file(path, s->schedule))
        return s->operand ? "this command" : "--schedule";
    bool reads_tokenizer = s->tokenizer && !RESUMED(s, tokenizer);
    return reads_tokenizer && belongs_to(path, s->tokenizer) ? "--tokenizer" : NULL;
}

stc_status path_check_file(const char *flag, const char *path, const char *example,
                           const settings *s) {
    stc_path_kind kind = stc_path_look(path);
    if (kind == STC_PATH_FOLDER || kind == STC_PATH_SPECIAL || path[strlen(path) - 1] == '/')
        return stc_fail(STC_INVALID, "%s %s is not a file; name one, as %s", flag, path, example);
    const char *reader = path_reader(path, s);
    if (reader)
        return stc_fail(STC_INVALID, "%s %s would replace what %s reads; choose another file", flag,
                        path, reader);
    return stc_path_check_writable(flag, path, path, STC_PATH_FILE);
}

model_files path_model_files(const char *folder) {
    bool of_adapter = stc_path_holds(folder, STC_ADAPTER_CONFIG);
    const char *configs[] = {"config.json", STC_ADAPTER_CONFIG};
    model_files files = {{configs[of_adapter], configs[!of_adapter], "generation_config.json",
                          STC_WEIGHTS_FILE, (STC_WEIGHTS_INDEX), STC_ADAPTER_WEIGHTS,
                          STC_ADAPTER_BASE}};
    int count = 0;
    while (files.names[count])
        count++;
    for (const char *const *name = stc_tokenizer_files();
         *name && count + 1 < STC_COUNT(files.names); name++)
        files.names[count++] = *name;
    return files;
}
