#include "io/hub/http.h"

#include <stagecoach/machine.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "io/hub/curl.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum { MOST_REDIRECTS = 10, REPORT_MILLISECONDS = 100, LONGEST_ADDRESS = 1 << 14 };

typedef struct origin {
    stc_http_word scheme, host, port;
} origin;

struct stc_http {
    const stc_hub_settings *settings;
    stc_curl curl;
    CURLM *multi; // so that we choose how often to wake, and it keeps the connections
    CURL *easy;
    CURLU *url;
    struct curl_slist *authorization;
    origin hub;
};

// One request and its reply, with no redirect followed.
typedef struct exchange {
    stc_http *http;
    const stc_http_request *request;
    stc_http_reply *reply;
    char location[LONGEST_ADDRESS];
    double last_heard;
    stc_status status;
} exchange;

// ---- Addresses ----

static void read_part(const stc_http *http, CURLUPart which, stc_http_word *out_word) {
    char *part = NULL;
    bool read = http->curl.url_get(http->url, which, &part, CURLU_DEFAULT_PORT) == CURLUE_OK;
    snprintf(out_word->text, sizeof out_word->text, "%s", read ? part : "");
    http->curl.free(part);
}

// Moves to an address, which may be relative to the last. Gives whether it is one of the web's.
static bool go_to(const stc_http *http, const char *address, origin *out_origin) {
    if (http->curl.url_set(http->url, CURLUPART_URL, address, 0) != CURLUE_OK)
        return false;
    read_part(http, CURLUPART_SCHEME, &out_origin->scheme);
    read_part(http, CURLUPART_HOST, &out_origin->host);
    read_part(http, CURLUPART_PORT, &out_origin->port);
    return !strcmp(out_origin->scheme.text, "https") || !strcmp(out_origin->scheme.text, "http");
}

static bool same_origin(const origin *one, const origin *other) {
    return !strcmp(one->scheme.text, other->scheme.text) &&
           !strcasecmp(one->host.text, other->host.text) &&
           !strcmp(one->port.text, other->port.text);
}

// ---- What arrives ----

// The value of a header of that name, or NULL.
static const char *value_of(const char *line, const char *name) {
    size_t length = strlen(name);
    if (strncasecmp(line, name, length) != 0 || line[length] != ':')
        return NULL;
    return line + length + 1 + strspn(line + length + 1, " \t");
}

static void take_word(const char *value, stc_http_word *out_word) {
    if (value && strlen(value) < sizeof out_word->text)
        memcpy(out_word->text, value, strlen(value) + 1);
}

static void take_count(const char *value, char ending, int64_t *out_count) {
    size_t digits = value ? strspn(value, "0123456789") : 0;
    if (digits > 0 && digits < 18 && value[digits] == ending)
        *out_count = strtoll(value, NULL, 10);
}

// As `"resolvers";r=0;t=55`: the requests that remain, and the seconds until there are more. Commas
// part several limits, and every reply has them, spent or not.
static void take_rate_limits(const char *value, stc_http_reply *reply) {
    int64_t remaining = -1;
    int64_t seconds = -1;
    while (value && *value) {
        value += strspn(value, " \t");
        size_t length = strcspn(value, " \t;,");
        if (strncmp(value, "r=", 2) == 0 || strncmp(value, "t=", 2) == 0)
            take_count(value + 2, value[length], *value == 'r' ? &remaining : &seconds);
        if (remaining == 0 && seconds >= 0) // the server has rounded them down
            reply->retry_seconds = stc_max(reply->retry_seconds, seconds + 1);
        if (value[length] == ',')
            remaining = seconds = -1;
        value += length + (value[length] != '\0');
    }
}

// It is seconds, or a date.
static void take_retry_after(const exchange *x, const char *value) {
    int64_t seconds = -1;
    take_count(value, '\0', &seconds);
    if (value && seconds < 0)
        seconds = x->http->curl.getdate(value, NULL) - time(NULL);
    x->reply->retry_seconds = stc_max(x->reply->retry_seconds, seconds);
}

static void take_header(exchange *x, const char *line) {
    stc_http_reply *reply = x->reply;
    if (strncmp(line, "HTTP/", 5) == 0 && strchr(line, ' ')) {
        reply->status = (int)strtol(strchr(line, ' '), NULL, 10);
        reply->length = reply->range_start = reply->range_total = reply->retry_seconds = -1;
        reply->etag.text[0] = x->location[0] = '\0';
    }
    take_count(value_of(line, "Content-Length"), '\0', &reply->length);
    take_retry_after(x, value_of(line, "Retry-After"));
    take_rate_limits(value_of(line, "RateLimit"), reply);
    take_word(value_of(line, "ETag"), &reply->etag);
    const char *range = value_of(line, "Content-Range"); // as "bytes 100-199/200"
    if (range && strchr(range, ' ') && strchr(range, '/')) {
        take_count(strchr(range, ' ') + 1, '-', &reply->range_start);
        take_count(strchr(range, '/') + 1, '\0', &reply->range_total);
    }
    if (value_of(line, "Location"))
        snprintf(x->location, sizeof x->location, "%s", value_of(line, "Location"));

    // A mirror may pass a request on to another hub, so these count from any host.
    take_word(value_of(line, "X-Repo-Commit"), &reply->commit);
    take_word(value_of(line, "X-Linked-Etag"), &reply->linked_etag);
    take_word(value_of(line, "X-Error-Code"), &reply->error_code);
    take_count(value_of(line, "X-Linked-Size"), '\0', &reply->linked_size);
}

static size_t on_header(char *data, size_t one, size_t size, void *context) {
    exchange *x = context;
    char line[LONGEST_ADDRESS] = "";
    size_t length = one * size;
    while (length && strchr(" \t\r\n", data[length - 1]))
        length--;
    if (length < sizeof line) {
        memcpy(line, data, length);
        take_header(x, line);
    }
    return size;
}

// Only bytes that we want count as a sign of life, so an endless error page is a stall too.
static size_t on_body(char *data, size_t one, size_t size, void *context) {
    exchange *x = context;
    if (x->reply->status / 100 == 2 && x->request->receive && !x->status) {
        x->status = x->request->receive(x->request->context, x->reply, data, one * size);
        x->last_heard = stc_clock_seconds();
    }
    return x->status ? 0 : size;
}

// ---- One exchange ----

static bool configure(exchange *x, const char *address) {
    const stc_http *http = x->http;
    const stc_hub_settings *settings = http->settings;
    char range[32];
    snprintf(range, sizeof range, "%" PRId64 "-", x->request->first_byte);
    http->curl.easy_reset(http->easy);
#define SET(option, value) (http->curl.easy_setopt(http->easy, CURLOPT_##option, value) == CURLE_OK)
    if (settings->certificate_folder)
        (void)SET(CAPATH, settings->certificate_folder); // not every build of libcurl takes one
    return SET(URL, address) && SET(NOSIGNAL, 1L) && SET(USERAGENT, "stagecoach/" STC_VERSION) &&
           SET(NOBODY, (long)!x->request->receive) && SET(BUFFERSIZE, 1L << 18) &&
           SET(RANGE, x->request->first_byte ? range : NULL) &&
           SET(HTTPHEADER, x->reply->from_hub ? http->authorization : NULL) &&
           SET(HEADEROPT, (long)CURLHEADER_SEPARATE) && SET(SUPPRESS_CONNECT_HEADERS, 1L) &&
           SET(HEADERFUNCTION, on_header) && SET(HEADERDATA, x) && SET(WRITEFUNCTION, on_body) &&
           SET(WRITEDATA, x) &&
           (!settings->certificate_file || SET(CAINFO, settings->certificate_file));
#undef SET
}

static stc_status explain(const exchange *x, CURLcode code) {
    const char *host = x->reply->host.text;
    const char *cause = x->http->curl.easy_strerror(code);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return stc_fail(STC_IO_FAILED,
                        "%s cannot be trusted (%s); if a proxy signs for it, give the proxy's "
                        "certificates in SSL_CERT_FILE",
                        host, cause);
    if (code == CURLE_OUT_OF_MEMORY)
        return stc_out_of_memory();
    return code ? stc_fail(STC_TIMED_OUT, "%s: %s", host, cause) : STC_OK;
}

static stc_status await_reply(exchange *x) {
    const stc_http *http = x->http;
    double last_report = x->last_heard = stc_clock_seconds();
    for (;;) {
        int count = 0;
        CURLMcode fault = http->curl.multi_perform(http->multi, &count);
        const CURLMsg *end = http->curl.multi_info_read(http->multi, &count);
        STC_TRY(stc_status_copy(x->status));
        if (end)
            return explain(x, end->data.result);
        double now = stc_clock_seconds();
        if (now - x->last_heard > x->request->stall_seconds)
            return stc_fail(STC_TIMED_OUT, "%s sent nothing for %g seconds", x->reply->host.text,
                            x->request->stall_seconds);
        if (now - last_report >= REPORT_MILLISECONDS / 1e3) {
            last_report = now;
            STC_TRY(stc_hub_report(http->settings, *x->request->progress));
        }
        if (fault || http->curl.multi_poll(http->multi, NULL, 0, REPORT_MILLISECONDS, NULL))
            return stc_fail(STC_FAILED, "libcurl cannot wait for %s", x->reply->host.text);
    }
}

static stc_status run(exchange *x) {
    const stc_http *http = x->http;
    char *address = NULL;
    bool ready = http->curl.url_get(http->url, CURLUPART_URL, &address, 0) == CURLUE_OK &&
                 configure(x, address) && !http->curl.multi_add_handle(http->multi, http->easy);
    http->curl.free(address);
    if (!ready)
        return stc_fail(STC_FAILED, "libcurl refuses a request to %s", x->reply->host.text);
    stc_status status = await_reply(x);
    http->curl.multi_remove_handle(http->multi, http->easy);
    stc_status_free(x->status);
    x->status = STC_OK;
    return status;
}

// ---- The client ----

stc_status stc_http_send(stc_http *http, const stc_http_request *request,
                         stc_http_reply *out_reply) {
    *out_reply = (stc_http_reply){.host = http->hub.host, .from_hub = true, .linked_size = -1};
    exchange x = {.http = http, .request = request, .reply = out_reply};
    snprintf(x.location, sizeof x.location, "%s/%s", http->settings->endpoint.text, request->path);
    bool secure = false;
    for (int hop = 0; hop <= MOST_REDIRECTS; hop++) {
        origin here;
        if (!go_to(http, x.location, &here) || (secure && strcmp(here.scheme.text, "https") != 0))
            return stc_fail(STC_IO_FAILED, "%s redirects to an address that is not safe to follow",
                            out_reply->host.text);
        secure = strcmp(here.scheme.text, "https") == 0;
        out_reply->host = here.host;
        out_reply->from_hub &= same_origin(&here, &http->hub);
        STC_TRY(run(&x));
        bool described = out_reply->linked_etag.text[0] && out_reply->linked_size >= 0;
        if (out_reply->status / 100 != 3 || !x.location[0] || (described && !request->receive))
            return STC_OK;
    }
    return stc_fail(STC_IO_FAILED, "%s redirects more than %d times; check HF_ENDPOINT",
                    http->hub.host.text, MOST_REDIRECTS);
}

static stc_status start(stc_http *http) {
    const stc_hub_settings *settings = http->settings;
    char header[sizeof settings->token + 32];
    snprintf(header, sizeof header, "Authorization: Bearer %s", settings->token.text);
    http->multi = http->curl.multi_init();
    http->easy = http->curl.easy_init();
    http->url = http->curl.url();
    http->authorization = settings->token.text[0] ? http->curl.slist_append(NULL, header) : NULL;
    if (!http->multi || !http->easy || !http->url ||
        (settings->token.text[0] && !http->authorization))
        return stc_out_of_memory();
    // The endpoint may hold a password, so the message does not show it.
    STC_REQUIRE(go_to(http, settings->endpoint.text, &http->hub),
                "HF_ENDPOINT must be an address that starts with https:// or http://");
    return STC_OK;
}

stc_status stc_http_create(const stc_hub_settings *settings, stc_http **out_http) {
    *out_http = NULL;
    stc_curl curl;
    STC_TRY(stc_curl_load(&curl));
    stc_http *http = stc_allocate(1, sizeof *http);
    if (!http)
        return stc_out_of_memory();
    *http = (stc_http){.settings = settings, .curl = curl};
    stc_status status = start(http);
    if (status)
        stc_http_destroy(http);
    else
        *out_http = http;
    return status;
}

void stc_http_destroy(stc_http *http) {
    if (!http)
        return;
    http->curl.easy_cleanup(http->easy);
    http->curl.multi_cleanup(http->multi);
    http->curl.url_cleanup(http->url);
    http->curl.slist_free_all(http->authorization);
    stc_free(http);
}
