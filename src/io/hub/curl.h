// The functions of libcurl that we use, under their own names less "curl_".
#ifndef STC_IO_HUB_CURL_H
#define STC_IO_HUB_CURL_H

#include <stagecoach/status.h>

#include <curl/curl.h>

// clang-format off
#define STC_CURL_FUNCTIONS(X)                                                                      \
    X(global_init) X(free) X(getdate) X(slist_append) X(slist_free_all)                            \
    X(easy_init) X(easy_reset) X(easy_setopt) X(easy_strerror) X(easy_cleanup)                     \
    X(multi_init) X(multi_add_handle) X(multi_perform) X(multi_poll) X(multi_info_read)            \
    X(multi_remove_handle) X(multi_cleanup)                                                        \
    X(url) X(url_set) X(url_get) X(url_cleanup)
// clang-format on

typedef struct stc_curl {
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define STC_CURL_POINTER(name) __typeof__(curl_##name) *name;
    STC_CURL_FUNCTIONS(STC_CURL_POINTER)
#undef STC_CURL_POINTER
} stc_curl;

// Loads the library and starts it.
STC_MUST_USE stc_status stc_curl_load(stc_curl *out_curl);

#endif
