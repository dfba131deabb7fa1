#include "base/library.h"

#include "base/status.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static stc_status open_file(const stc_library *library, void **out_handle) {
    *out_handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    if (*out_handle)
        return STC_OK;
    char cause[512];
    snprintf(cause, sizeof cause, "%s", dlerror());
    if (library->folder && library->folder[0]) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", library->folder, library->file);
        *out_handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    STC_REQUIRE(*out_handle,
                "%s cannot be loaded (%s); install it, or add its folder to LD_LIBRARY_PATH",
                library->title, cause);
    return STC_OK;
}

stc_status stc_library_load(const stc_library *library, void *out_table) {
    void *handle = NULL;
    STC_TRY(open_file(library, &handle));
    char *entry = out_table;
    for (const char *rest = library->names; *rest; entry += sizeof(void *)) {
        char name[128];
        int length = (int)strcspn(rest, " ");
        snprintf(name, sizeof name, "%.*s", length, rest);
        rest += length + 1;
        void *function = dlsym(handle, name);
        STC_REQUIRE(function, "%s has no %s; install a newer %s", library->file, name,
                    library->title);
        memcpy(entry, &function, sizeof function);
    }
    return STC_OK;
}

// Looks beside the file that holds this code, and in the library folder if that file is a command.
bool stc_library_find_module(const char *file, stc_path *out_path) {
    static const char *const folders[] = {".", STC_LIBRARIES_FROM_COMMANDS, "../lib"};
    Dl_info symbol;
    struct link_map *object = NULL;
    bool in_library =
        dladdr1(folders, &symbol, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0];
    stc_path own_folder;
    if (!realpath(in_library ? object->l_name : "/proc/self/exe", own_folder.text))
        return false;
    *strrchr(own_folder.text, '/') = '\0';
    for (int index = 0; index < STC_COUNT(folders); index++) {
        int length = snprintf(out_path->text, sizeof out_path->text, "%s/%s/%s", own_folder.text,
                              folders[index], file);
        if (length < (int)sizeof out_path->text && stc_path_look(out_path->text) == STC_PATH_FILE)
            return true;
    }
    return false;
}
