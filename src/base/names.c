#include "base/names.h"

#include <stdlib.h>
#include <string.h>

static int compare(const void *one, const void *other) {
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

void stc_sort_names(const char **names, int64_t count) {
    if (count)
        qsort(names, (size_t)count, sizeof *names, compare);
}
