#include "io/hub/remote.h"

#include "base/file.h"
#include "base/status.h"
#include "io/hub/digest.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

// A host that gave no reply at all gets fewer attempts: most often there is no network. The
// longest pause outlasts the five minutes over which the hub counts requests.
enum { MOST_ATTEMPTS = 6, MOST_UNANSWERED_ATTEMPTS = 3, LONGEST_PAUSE = 301 };

static stc_status escape(const char *text, const char *kept, stc_path *out_escaped) {
    STC_REQUIRE(strlen(text) < sizeof out_escaped->text / 3, "the name %.60s... is too long", text);
    char *out = out_escaped->text;
    for (const char *at = text; *at; at++) {
        bool plain = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z') ||
                     (*at >= '0' && *at <= '9') || strchr(kept, *at);
        out += snprintf(out, 4, plain ? "%c" : "%%%02X", (unsigned char)*at);
    }
    *out = '\0';
    return STC_OK;
}

stc_status stc_remote_path(const stc_remote *remote, const char *revision, const char *file,
                           stc_path *out_path) {
    stc_path escaped_revision;
    stc_path escaped_file;
    const char *owner = remote->name->owner;
    STC_TRY(escape(revision, "-._~", &escaped_revision));
    STC_TRY(escape(file, "-._~/", &escaped_file));
    return stc_path_format(out_path, "%s%s%s/resolve/%s/%s", owner, *owner ? "/" : "",
                           remote->name->model, escaped_revision.text, escaped_file.text);
}

// ---- Failures ----

static bool says(const stc_http_reply *reply, const char *error_code) {
    return strcmp(reply->error_code.text, error_code) == 0;
}

// None of these repeats the hub's own words, which might hold the token.
static stc_status explain_refusal(const stc_remote *remote, const stc_http_reply *reply) {
    const char *host = reply->host.text;
    const char *way_in = remote->settings->token.text[0]
                             ? "check that your token is valid and may read it"
                             : "set HF_TOKEN to a token that may read it";
    if (says(reply, "RevisionNotFound"))
        return stc_fail(STC_INVALID, "%s has no revision \"%s\" of this model", host,
                        remote->name->revision);
    if (says(reply, "GatedRepo"))
        return stc_fail(STC_INVALID, "this model is gated; accept its terms on %s, and %s", host,
                        way_in);
    // The hub does not tell an outsider whether a private model exists.
    return stc_fail(STC_INVALID,
                    "%s has no such model, or does not let you have it (HTTP %d); check the name, "
                    "and if the model is private, %s",
                    host, reply->status, way_in);
}

stc_status stc_remote_check_reply(const stc_remote *remote, const stc_http_reply *reply) {
    int status = reply->status;
    if (status / 100 == 2)
        return STC_OK;
    if (status == 429 && reply->retry_seconds > 0)
        return stc_fail(STC_TIMED_OUT,
                        "%s has had too many requests (HTTP 429), and takes more in %" PRId64 " s",
                        reply->host.text, reply->retry_seconds);
    if (status == 429)
        return stc_fail(STC_TIMED_OUT, "%s has had too many requests (HTTP 429)", reply->host.text);
    bool refused = status == 401 || status == 403 || status == 404;
    if (refused && reply->from_hub)
        return explain_refusal(remote, reply);
    // Elsewhere, a refusal may be of a signed address that has expired.
    bool may_pass = status >= 500 || status == 408 || refused;
    return stc_fail(may_pass ? STC_TIMED_OUT : STC_IO_FAILED, "%s answered with HTTP %d",
                    reply->host.text, status);
}

stc_status stc_remote_retry(const stc_remote *remote, stc_status status, int failures,
                            const stc_http_reply *reply, stc_hub_progress progress) {
    if (stc_status_code(status) != STC_TIMED_OUT)
        return status;
    progress.activity = STC_HUB_RETRYING;
    progress.cause = stc_status_message(status);
    double pause = fmax(ldexp(1, failures - 1), fmin((double)reply->retry_seconds, LONGEST_PAUSE));
    stc_status outcome =
        failures < (reply->status ? MOST_ATTEMPTS : MOST_UNANSWERED_ATTEMPTS)
            ? stc_hub_pause(remote->settings, pause * remote->settings->pause_seconds, progress)
            : stc_fail(STC_IO_FAILED,
                       "cannot get %s in %d attempts: %s; check the network and any proxy, or try "
                       "again later",
                       progress.file, failures, progress.cause);
    stc_status_free(status);
    return outcome;
}

// ---- Asking ----

// An etag comes as "abc", or as W/"abc".
static stc_http_word unquote(const stc_http_word *etag) {
    const char *start = etag->text + (strncmp(etag->text, "W/", 2) == 0 ? 2 : 0);
    start += *start == '"';
    int length = (int)strlen(start);
    stc_http_word bare;
    snprintf(bare.text, sizeof bare.text, "%.*s", length - (length && start[length - 1] == '"'),
             start);
    return bare;
}

static stc_status describe(const stc_remote *remote, const stc_http_reply *reply,
                           stc_remote_file *file) {
    bool committed = stc_is_hexadecimal(reply->commit.text, STC_COMMIT_DIGITS);
    if (committed)
        file->commit = reply->commit;
    if (reply->status == 404 && (says(reply, "EntryNotFound") || says(reply, "")))
        return STC_OK;
    bool linked = reply->linked_etag.text[0];
    if (reply->status / 100 != 3 || !linked)
        STC_TRY(stc_remote_check_reply(remote, reply));

    file->exists = true;
    file->etag = unquote(linked ? &reply->linked_etag : &reply->etag);
    file->size = reply->linked_size >= 0    ? reply->linked_size
                 : reply->status / 100 == 2 ? reply->length
                                            : -1;
    // The storage behind the hub has etags of its own, which only look like hashes.
    file->hashed = (linked || reply->from_hub) && stc_digest_is_hash(file->etag.text);
    if (committed && stc_path_is_plain_name(file->etag.text))
        return STC_OK;
    return stc_fail(STC_IO_FAILED,
                    "%s gave no valid %s for %s, so it does not seem to be a hub; check "
                    "HF_ENDPOINT and any proxy",
                    reply->host.text, committed ? "etag" : "commit", file->name);
}

stc_status stc_remote_ask(const stc_remote *remote, const char *revision, const char *file,
                          bool retries, stc_remote_file *out_file) {
    const stc_hub_settings *settings = remote->settings;
    stc_path path;
    STC_TRY(stc_remote_path(remote, revision, file, &path));
    stc_hub_progress progress = {.activity = STC_HUB_ASKING, .file = file};
    stc_http_request request = {
        .path = path.text,
        .stall_seconds = retries ? settings->stall_seconds : settings->answer_seconds,
        .progress = &progress,
    };
    for (int failures = 1;; failures++) {
        stc_http_reply reply;
        *out_file = (stc_remote_file){.name = file};
        stc_status status = stc_http_send(remote->http, &request, &reply);
        if (!status)
            status = describe(remote, &reply, out_file);
        if (!status || !retries)
            return status;
        STC_TRY(stc_remote_retry(remote, status, failures, &reply, progress));
    }
}
