#include "cli/output/output_file.h"

#include "cli/output/paths.h"

#include <string.h>

// A schedule may have been edited and tokens may have taken hours, so nothing marks those as ours.
static const struct {
    const char *example;
    const char *mark; // that such a file of ours has near its start
} kinds[] = {
    [OUTPUT_TRACE] = {"trace.json", "{\"displayTimeUnit\":\"ms\",\"otherData\":{"},
    [OUTPUT_DRAWING] = {"timeline.svg", "role=\"img\" aria-label=\"Timeline\" font-family="},
    [OUTPUT_SCHEDULE] = {"schedule.csv", NULL},
    [OUTPUT_TOKENS] = {"tokens.bin", NULL},
    [OUTPUT_CONFIG] = {"config.yaml", OUTPUT_CONFIG_MARK},
};

bool output_is_ours(const char *path, output_kind kind) {
    const char *mark = kinds[kind].mark;
    FILE *file = mark ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    char start[256];
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return memmem(start, size, mark, strlen(mark));
}

stc_status output_check(const char *flag, const char *path, output_kind kind, const settings *s) {
    STC_TRY(path_check_file(flag, path, kinds[kind].example, s));
    if (s->overwrite || stc_path_look(path) == STC_PATH_MISSING || output_is_ours(path, kind))
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "%s %s would replace a file that is there; add --overwrite, or choose another",
                    flag, path);
}
