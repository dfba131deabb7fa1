#include "io/hub/curl.h"

#include "io/hub/library.h"

#include <pthread.h>

#define DESCRIBE(name) {"curl_" #name, offsetof(stc_curl, name)},

stc_status stc_curl_load(stc_curl *out_curl) {
    static const char *const files[] = {"libcurl.so.4", "libcurl-gnutls.so.4", NULL};
    static const stc_library_function functions[] = {STC_CURL_FUNCTIONS(DESCRIBE)};
    STC_TRY(stc_hub_library_load(files, functions, STC_COUNT(functions), out_curl));

    // Before libcurl 7.84, two threads may not start it at once.
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&starting);
    CURLcode code = out_curl->global_init(CURL_GLOBAL_DEFAULT);
    pthread_mutex_unlock(&starting);
    return code ? stc_fail(STC_FAILED, "libcurl cannot start: %s", out_curl->easy_strerror(code))
                : STC_OK;
}
