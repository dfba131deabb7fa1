// Libraries that few runs need are loaded on first use, so that a program starts without them. None
// is ever unloaded.
#ifndef STC_BASE_LIBRARY_H
#define STC_BASE_LIBRARY_H

#include <stagecoach/file.h>
#include <stagecoach/status.h>

#include <stdbool.h>

// A library's table is a struct of pointers that have the names and types of its functions:
//
//     #define FUNCTIONS(X) X(ncclSend) X(ncclRecv)
//     typedef struct table { FUNCTIONS(STC_LIBRARY_POINTER) } table;
//     stc_library nccl = {"NCCL", "libnccl.so.2", folder, FUNCTIONS(STC_LIBRARY_NAME)};
#define STC_LIBRARY_POINTER(name) __typeof__(name) *(name);
#define STC_LIBRARY_NAME(name) #name " "

typedef struct stc_library {
    const char *title;
    const char *file;
    const char *folder; // where the build saw it, for when the system's loader does not find it
    const char *names;  // of the table's functions, in order, each followed by a space
} stc_library;

STC_MUST_USE stc_status stc_library_load(const stc_library *library, void *out_table);

// Finds one of our own modules, from where the library or the command lies.
bool stc_library_find_module(const char *file, stc_path *out_path);

#endif
