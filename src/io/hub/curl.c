#include "io/hub/curl.h"

#include "io/hub/library.h"

#include <pthread.h>

#define FULL_NAME(name) STC_LIBRARY_NAME(curl_##name)

stc_status stc_curl_load(stc_curl *out_curl) {
    stc_library library = {"libcurl", "libcurl.so.4", NULL, STC_CURL_FUNCTIONS(FULL_NAME)};
    STC_TRY(stc_hub_library_load(library, (const char *[]){"libcurl-gnutls.so.4", NULL}, out_curl));

    // Before libcurl 7.84, two threads may not start it at once.
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&starting);
    CURLcode code = out_curl->global_init(CURL_GLOBAL_DEFAULT);
    pthread_mutex_unlock(&starting);
    return code ? stc_fail(STC_FAILED, "libcurl cannot start: %s", out_curl->easy_strerror(code))
                : STC_OK;
}
