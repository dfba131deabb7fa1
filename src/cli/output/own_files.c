#include "cli/output/own_files.h"

#include "cli/output/output_file.h"
#include "cli/output/paths.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// A metrics.jsonl alone may be somebody's data.
static bool holds_a_run(const char *folder) {
    return stc_path_holds(folder, "metrics.jsonl") &&
           (stc_path_holds(folder, ".lock") || stc_path_holds(folder, STC_CHECKPOINTS_NAME) ||
            stc_path_holds(folder, "summary.json"));
}

static bool holds_a_model(const char *folder) {
    if (stc_path_holds(folder, STC_ADAPTER_CONFIG) && stc_path_holds(folder, STC_ADAPTER_WEIGHTS))
        return true;
    return stc_path_holds(folder, "config.json") &&
           (stc_path_holds(folder, "model.safetensors") ||
            stc_path_holds(folder, "model.safetensors.index.json"));
}

static bool is_part_of_a_run(const char *path) {
    static const char *const names[] = {"metrics.jsonl*",        "summary.json",
                                        "report.html",           "model",
                                        "events.out.tfevents.*", STC_CHECKPOINTS_NAME};
    const char *slash = strrchr(path, '/');
    for (int index = 0; index < STC_COUNT(names); index++)
        if (fnmatch(names[index], slash ? slash + 1 : path, 0) == 0)
            return holds_a_run(stc_path_parent(path).text);
    return false;
}

// A run writes it before the files that mark its folder.
static bool is_config_of_a_run(const char *path) {
    return fnmatch("*.yaml", path, 0) == 0 && output_is_ours(path, OUTPUT_CONFIG);
}

// A trace is known by its contents, since it may be of another run or of an earlier start.
bool path_is_output(const char *path, const settings *s) {
    stc_path_kind kind = stc_path_look(path);
    if (is_part_of_a_run(path) ||
        (kind == STC_PATH_FILE && (output_is_ours(path, OUTPUT_TRACE) || is_config_of_a_run(path))))
        return true;
    return kind == STC_PATH_FOLDER && ((s->out && stc_path_is_same_place(path, s->out)) ||
                                       holds_a_run(path) || holds_a_model(path));
}

bool path_is_output_within(const char *path, const char *folder, const settings *s) {
    stc_path above;
    if (!stc_path_lies_within(path, folder) || !realpath(path, above.text))
        return false;
    for (; !stc_path_is_same_place(above.text, folder); above = stc_path_parent(above.text))
        if (path_is_output(above.text, s))
            return true;
    return false;
}
