#include "collectives/launch/variables.h"

#include "base/status.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// A copy of the environment's list, with one more entry.
typedef struct longer_list {
    struct longer_list *older;
    char entry[64];
    char *entries[];
} longer_list;

// Other threads may be running, and setenv may free the list that one of them is reading. So a
// longer copy takes the list's place, and neither is ever freed.
static stc_status add_variable(const char *name, const char *value) {
    __attribute__((used)) static longer_list *newest; // so that leak checkers find them all
    size_t count = 0;
    while (environ && environ[count])
        count++;
    longer_list *list = calloc(1, sizeof *list + (count + 2) * sizeof *list->entries);
    if (!list)
        return stc_out_of_memory();
    list->older = newest;
    newest = list;
    snprintf(list->entry, sizeof list->entry, "%s=%s", name, value);
    for (size_t i = 0; i < count; i++)
        list->entries[i] = environ[i];
    list->entries[count] = list->entry;
    __atomic_store_n(&environ, list->entries, __ATOMIC_RELEASE);
    return STC_OK;
}

stc_status stc_set_default_variable(const char *name, const char *value) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    stc_status status = getenv(name) ? STC_OK : add_variable(name, value);
    pthread_mutex_unlock(&lock);
    return status;
}
