// Requests to the hub, and to wherever it redirects them, through libcurl.
#ifndef STC_IO_HUB_HTTP_H
#define STC_IO_HUB_HTTP_H

#include "io/hub/settings.h"

typedef struct stc_http_word {
    char text[160]; // empty if the header is absent or longer
} stc_http_word;

typedef struct stc_http_reply {
    int status;
    stc_http_word host; // that gave it, which is all of an address that a message may show
    bool from_hub;      // and not from where the hub sent us

    // Each is -1 if it was not given.
    int64_t length;      // of this body
    int64_t range_start; // of this body in the file
    int64_t range_total;
    int64_t retry_seconds; // that the server wants to pass before another request
    stc_http_word etag;

    // What the hub said of the file, in this reply or in a redirect on the way.
    stc_http_word commit, linked_etag, error_code;
    int64_t linked_size;
} stc_http_reply;

typedef struct stc_http_request {
    const char *path; // below the endpoint, and escaped
    double stall_seconds;
    stc_hub_progress *progress; // reported ten times a second

    // NULL for a HEAD. Otherwise it takes the body of a 2xx reply, in pieces.
    stc_status (*receive)(void *context, const stc_http_reply *reply, const char *data,
                          size_t size);
    void *context;
    int64_t first_byte; // that is wanted
} stc_http_request;

// Its connections stay open between requests. It borrows its settings.
typedef struct stc_http stc_http;

STC_MUST_USE stc_status stc_http_create(const stc_hub_settings *settings, stc_http **out_http);
void stc_http_destroy(stc_http *http);

// Follows redirects, but for a HEAD one that describes the file itself. The token goes along only
// until one leaves the endpoint's scheme, host and port. Any reply is a success, whatever its
// status. A failure that another attempt may not have is STC_TIMED_OUT.
STC_MUST_USE stc_status stc_http_send(stc_http *http, const stc_http_request *request,
                                      stc_http_reply *out_reply);

#endif
