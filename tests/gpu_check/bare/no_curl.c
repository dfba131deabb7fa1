// In place of src/io/hub/curl.c and http.c.
#include "io/hub/http.h"

static stc_status refuse(void) {
    return stc_fail(STC_INVALID, "this build has no libcurl; use scripts/build for downloads");
}

stc_status stc_http_create(const stc_hub_settings *settings, stc_http **out_http) {
    (void)settings;
    *out_http = NULL;
    return refuse();
}

void stc_http_destroy(stc_http *http) {
    (void)http;
}

stc_status stc_http_send(stc_http *http, const stc_http_request *request,
                         stc_http_reply *out_reply) {
    (void)http, (void)request, (void)out_reply;
    return refuse();
}
