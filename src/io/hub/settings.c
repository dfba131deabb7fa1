#include "io/hub/settings.h"

#include <stagecoach/machine.h>

#include "base/file.h"
#include "base/integer.h"
#include "base/status.h"

#include <math.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

// The first of some variables that is set and not empty, or NULL.
#define VARIABLE(...) first_variable((const char *const[]){__VA_ARGS__, NULL})

static const char *first_variable(const char *const *names) {
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value)
            return value;
    }
    return NULL;
}

static bool is_true(const char *value) {
    static const char *const spellings[] = {"1", "on", "yes", "true"};
    for (int index = 0; value && index < STC_COUNT(spellings); index++)
        if (strcasecmp(value, spellings[index]) == 0)
            return true;
    return false;
}

static stc_status read_seconds(const char *name, double given, double fallback,
                               double *out_seconds) {
    const char *text = given > 0 ? NULL : VARIABLE(name);
    char *end = NULL;
    double seconds = text ? strtod(text, &end) : given;
    STC_REQUIRE(!text || (!*end && seconds >= 0), "%s is \"%s\", but must be a number of seconds",
                name, text);
    *out_seconds = seconds > 0 ? seconds : fallback;
    return STC_OK;
}

// ---- Paths ----

// Joins two parts, of which the first may start with the "~" that no shell has expanded.
static stc_status expand(const char *start, const char *rest, stc_path *out_path) {
    if (start[0] != '~' || (start[1] && start[1] != '/'))
        return stc_path_format(out_path, "%s%s", start, rest);
    const char *home = VARIABLE("HOME");
    struct passwd entry;
    struct passwd *found = NULL;
    char strings[4096];
    if (!home && getpwuid_r(getuid(), &entry, strings, sizeof strings, &found) == 0 && found)
        home = found->pw_dir;
    STC_REQUIRE(home, "there is no home folder for the hub's cache; set HF_HOME");
    return stc_path_format(out_path, "%s%s%s", home, start + 1, rest);
}

// `given` if there is one, and otherwise `name` in Hugging Face's home.
static stc_status locate(const char *given, const char *name, stc_path *out_path) {
    if (given)
        return expand(given, "", out_path);
    const char *own = VARIABLE("HF_HOME");
    const char *caches = VARIABLE("XDG_CACHE_HOME");
    stc_path home;
    STC_TRY(own ? expand(own, "", &home)
                : expand(caches ? caches : "~/.cache", "/huggingface", &home));
    return stc_path_join(home.text, name, out_path);
}

// ---- The token ----

// Where there is no file to read, as in another user's HF_HOME, there is no token.
static stc_status read_token_file(stc_path *out_token) {
    stc_path path;
    stc_reader reader = {0};
    stc_status status = locate(VARIABLE("HF_TOKEN_PATH"), "token", &path);
    if (!status)
        status = stc_reader_open(path.text, &reader);
    stc_status_free(status);
    if (!reader.path)
        return STC_OK;
    status = stc_reader_read(&reader, 0, stc_min(reader.size, sizeof out_token->text - 1),
                             out_token->text);
    stc_reader_close(&reader);
    return status;
}

static stc_status read_token(const char *given, stc_path *out_token) {
    stc_path stored = {""};
    if (!given && is_true(VARIABLE("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
        return STC_OK;
    const char *token = given ? given : VARIABLE("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (!token) {
        STC_TRY(read_token_file(&stored));
        token = stored.text;
    }
    token += strspn(token, " \t\r\n");
    size_t length = 0;
    while (token[length] > ' ' && token[length] <= '~')
        length++;
    STC_REQUIRE(!token[length + strspn(token + length, " \t\r\n")] &&
                    length < sizeof out_token->text - 1,
                "the hub token is not one word of ASCII; set HF_TOKEN, or log in again");
    memcpy(out_token->text, token, length);
    return STC_OK;
}

// ---- The whole ----

static stc_status read_endpoint(const char *given, stc_path *out_endpoint) {
    const char *endpoint = given ? given : VARIABLE("HF_ENDPOINT");
    endpoint = endpoint ? endpoint : "https://huggingface.co";
    int length = (int)strlen(endpoint);
    while (length && endpoint[length - 1] == '/')
        length--;
    return stc_path_format(out_endpoint, "%.*s", length, endpoint);
}

stc_status stc_hub_settings_read(const stc_hub_options *options, stc_hub_settings *out_settings) {
    stc_hub_settings *s = out_settings;
    *s = (stc_hub_settings){
        .offline = options->offline || is_true(VARIABLE("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")),
        .pause_seconds = options->pause_seconds > 0 ? options->pause_seconds : 1,
        .certificate_file = VARIABLE("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
        .certificate_folder = VARIABLE("SSL_CERT_DIR"),
        .progress = options->progress,
        .context = options->context,
    };
    double stall = options->stall_seconds;
    STC_TRY(read_seconds("HF_HUB_ETAG_TIMEOUT", stall, 10, &s->answer_seconds));
    STC_TRY(read_seconds("HF_HUB_DOWNLOAD_TIMEOUT", stall, 30, &s->stall_seconds));
    STC_TRY(read_endpoint(options->endpoint, &s->endpoint));
    STC_TRY(
        locate(options->cache ? options->cache : VARIABLE("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"),
               "hub", &s->cache));
    return s->offline ? STC_OK : read_token(options->token, &s->token);
}

stc_status stc_hub_report(const stc_hub_settings *settings, stc_hub_progress progress) {
    progress.name = settings->name.text;
    if (!settings->progress || settings->progress(settings->context, &progress))
        return STC_OK;
    return stc_fail(STC_FAILED, "the download of %s was stopped; another run goes on with it",
                    progress.file);
}

stc_status stc_hub_pause(const stc_hub_settings *settings, double seconds,
                         stc_hub_progress progress) {
    double end = stc_clock_seconds() + seconds;
    double left = seconds;
    while (left > 0) {
        STC_TRY(stc_hub_report(settings, progress));
        nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * fmin(left, 0.1))}, NULL);
        left = end - stc_clock_seconds();
    }
    return STC_OK;
}
