// A model on the hub: what its replies mean, and when to try again.
#ifndef STC_IO_HUB_REMOTE_H
#define STC_IO_HUB_REMOTE_H

#include "io/hub/http.h"
#include "io/hub/name.h"

typedef struct stc_remote {
    const stc_hub_settings *settings;
    const stc_hub_name *name;
    stc_http *http;
} stc_remote;

// What the hub says of a file. `commit` and `etag` are safe as names in the cache.
typedef struct stc_remote_file {
    const char *name;
    bool exists;
    stc_http_word commit; // it may be empty for a file that does not exist
    stc_http_word etag;
    bool hashed;  // the etag is the hash of its bytes
    int64_t size; // -1 if the hub did not say
} stc_remote_file;

// The path of a file below the endpoint.
STC_MUST_USE stc_status stc_remote_path(const stc_remote *remote, const char *revision,
                                        const char *file, stc_path *out_path);

// The error that a reply's status stands for, if any: STC_TIMED_OUT if it may pass.
STC_MUST_USE stc_status stc_remote_check_reply(const stc_remote *remote,
                                               const stc_http_reply *reply);

// Takes the STC_TIMED_OUT of an attempt, which was the latest of so many `failures` in a row. Then
// it pauses for the next and succeeds, or gives up. Any other status it returns as it is.
STC_MUST_USE stc_status stc_remote_retry(const stc_remote *remote, stc_status status, int failures,
                                         const stc_http_reply *reply, stc_hub_progress progress);

// Without `retries` it tries once, and briefly.
STC_MUST_USE stc_status stc_remote_ask(const stc_remote *remote, const char *revision,
                                       const char *file, bool retries, stc_remote_file *out_file);

#endif
