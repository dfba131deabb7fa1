#include "io/hub/library.h"

stc_status stc_hub_library_load(stc_library library, const char *const *other_files,
                                void *out_table) {
    stc_status first = stc_library_load(&library, out_table);
    for (; first && *other_files; other_files++) {
        library.file = *other_files;
        stc_status other = stc_library_load(&library, out_table);
        if (!other) {
            stc_status_free(first);
            return STC_OK;
        }
        stc_status_free(other);
    }
    return first;
}
