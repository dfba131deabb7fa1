#include "io/hub/library.h"

#include "base/status.h"

#include <dlfcn.h>
#include <string.h>

stc_status stc_hub_library_load(const char *const *files, const stc_library_function *functions,
                                int count, void *out_table) {
    void *library = NULL;
    for (const char *const *file = files; *file && !library; file++)
        library = dlopen(*file, RTLD_NOW | RTLD_LOCAL);
    STC_REQUIRE(library, "downloads need %s, which cannot be loaded (%s); install it", files[0],
                dlerror());
    for (int index = 0; index < count; index++) {
        void *function = dlsym(library, functions[index].name);
        STC_REQUIRE(function, "%s has no %s; install a newer one", files[0], functions[index].name);
        memcpy((char *)out_table + functions[index].offset, &function, sizeof function);
    }
    return STC_OK;
}
