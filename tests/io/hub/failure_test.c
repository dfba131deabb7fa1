// Whatever goes wrong, the cache has either the file's true bytes or nothing under its name.
#include "server.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void start_with_a_model(void) {
    hub_start();
    hub_serve_a_model();
}

TestSuite(hub_failure, .init = start_with_a_model, .fini = hub_stop, .timeout = 60);

#define WEIGHTS "GET storage model.safetensors *"
#define WEIGHTS_LINK MODEL_CACHE "/snapshots/" FIRST_COMMIT "/model.safetensors"

static const stc_hub_options plain = {0};

static stc_path blob_of_the_weights(const char *ending) {
    stc_path blob;
    must_succeed(
        stc_path_format(&blob, MODEL_CACHE "/blobs/%s%s", hub_etag("model.safetensors"), ending));
    return blob;
}

static void must_fail(stc_status status, stc_code code, const char *cause) {
    cr_expect(stc_status_code(status) == code && strstr(stc_status_message(status), cause),
              "wanted '%s', but got '%s'", cause, stc_status_message(status));
    stc_status_free(status);
    cr_expect_not(exists(WEIGHTS_LINK) || exists(blob_of_the_weights("").text), "%s", cause);
}

// It then takes the weights out of the cache again, and clears the log.
static void must_recover(void) {
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect(hub_cached("model.safetensors"));
    cr_expect_eq(hub_count_partial_blobs(), 0);
    cr_assert(unlink(WEIGHTS_LINK) == 0 && unlink(blob_of_the_weights("").text) == 0);
    hub_behave();
}

static const struct {
    hub_fault fault;
    const char *cause;
} mishaps[] = {
    {{WEIGHTS, .mischief = HUB_CUT}, "in 6 attempts"},
    {{WEIGHTS, .mischief = HUB_CUT_QUIETLY}, "stopped after 0 of 600000 bytes"},
    {{WEIGHTS, .mischief = HUB_SHORTEN, .bytes = 5}, "offers 5 bytes for a file of 600000"},
    {{WEIGHTS, .mischief = HUB_LENGTHEN}, "more bytes than the file has"},
    {{WEIGHTS, .mischief = HUB_WRONG_RANGE}, "the wrong part"},
    {{WEIGHTS, .mischief = HUB_CORRUPT}, "arrived damaged"},
    {{WEIGHTS, .status = 403}, "HTTP 403"},
    {{WEIGHTS, .status = 416}, "nothing for the rest"},
    {{WEIGHTS, .status = 503}, "HTTP 503"},
    {{"HEAD hub model.safetensors *", .status = 429}, "too many requests"},
    {{"HEAD hub model.safetensors *", .status = 500}, "HTTP 500"},
};

Test(hub_failure, that_passes_is_overcome) {
    for (int index = 0; index < STC_COUNT(mishaps); index++) {
        hub_fault fault = mishaps[index].fault;
        fault.times = 1;
        hub_clear_log();
        hub_misbehave(fault);
        must_recover();
        cr_expect_eq(hub_count(fault.request), 2, "%s", mishaps[index].cause);
    }
}

Test(hub_failure, that_lasts_is_named_and_leaves_nothing_that_looks_whole) {
    for (int index = 0; index < STC_COUNT(mishaps); index++) {
        hub_misbehave(mishaps[index].fault);
        must_fail(hub_fetch("owner/model", plain, NULL), STC_IO_FAILED, mishaps[index].cause);
        hub_behave();
    }
    must_recover();
}

Test(hub_failure, in_a_small_file_is_caught_by_its_git_hash) {
    hub_misbehave((hub_fault){"GET hub config.json *", .mischief = HUB_CORRUPT});
    must_fail(hub_fetch("owner/model", plain, NULL), STC_IO_FAILED, "config.json arrived damaged");
    cr_expect_not(exists(MODEL_CACHE "/snapshots/" FIRST_COMMIT "/config.json"));
}

Test(hub_failure, a_download_goes_on_where_it_was_cut_for_as_long_as_it_gains) {
    hub_misbehave((hub_fault){WEIGHTS, .mischief = HUB_CUT, .bytes = 50000});
    must_recover();
    cr_expect_eq(hub_count(WEIGHTS), 12);
    cr_expect_eq(hub_count("GET storage * from 550000 *"), 1);
}

Test(hub_failure, a_server_that_ignores_the_range_starts_the_file_again) {
    hub_misbehave((hub_fault){WEIGHTS, 1, HUB_CUT, .bytes = 1000});
    hub_misbehave((hub_fault){WEIGHTS, .mischief = HUB_IGNORE_RANGE});
    must_recover();
    cr_expect_eq(hub_count(WEIGHTS), 2);
    cr_expect_eq(hub_count("GET storage * from 1000 *"), 1);
}

Test(hub_failure, an_old_partial_blob_of_the_wrong_bytes_or_size_is_thrown_away) {
    static const size_t sizes[] = {10, WEIGHT_BYTES, WEIGHT_BYTES + 1};
    const char *zeros = scratch_keep(calloc(WEIGHT_BYTES + 1, 1));
    for (int index = 0; index < STC_COUNT(sizes); index++) {
        put_bytes(blob_of_the_weights(".incomplete").text, zeros, sizes[index]);
        must_recover();
    }
}

Test(hub_failure, a_stall_ends_at_its_deadline) {
    hub_misbehave((hub_fault){WEIGHTS, 1, HUB_STALL, .bytes = 1000});
    must_succeed(hub_fetch("owner/model", (stc_hub_options){.stall_seconds = 1}, NULL));
    cr_expect(hub_cached("model.safetensors"));
    cr_expect_geq(hub_count("GET storage * from 1000 *"), 1);
}

Test(hub_failure, a_refusal_is_explained_and_not_tried_again) {
    static const struct {
        int status;
        const char *headers, *cause;
    } refusals[] = {
        {401, "X-Error-Code: RepoNotFound\r\n", "check the name, and if the model is private, set"},
        {403, "X-Error-Code: GatedRepo\r\n", "accept its terms"},
        {403, "", "HTTP 403"},
        {404, "X-Error-Code: RepoNotFound\r\n", "no such model"},
        {404, "", "no such model"},
    };
    for (int index = 0; index < STC_COUNT(refusals); index++) {
        hub_misbehave(
            (hub_fault){"*", .status = refusals[index].status, .headers = refusals[index].headers});
        must_fail(hub_fetch("owner/model", plain, NULL), STC_INVALID, refusals[index].cause);
        cr_expect_eq(hub_count("*"), index + 1);
        hub_behave();
    }
    cr_expect_not(exists("home"));
}

Test(hub_failure, a_hub_that_asks_for_a_pause_gets_it) {
    hub_misbehave((hub_fault){"*", 1, .status = 429, .headers = "Retry-After: 200\r\n"});
    double start = stc_clock_seconds();
    must_succeed(hub_fetch("owner/model", (stc_hub_options){.pause_seconds = 2e-3}, NULL));
    cr_expect_geq(stc_clock_seconds() - start, 0.4);
}

static double seconds_to_overcome(const char *headers) {
    hub_misbehave((hub_fault){"*", 1, .status = 429, .headers = headers});
    stc_hub_snapshot *snapshot = NULL;
    double start = stc_clock_seconds();
    must_succeed(stc_hub_open("owner/model", &(stc_hub_options){.pause_seconds = 2e-3}, &snapshot));
    stc_hub_close(snapshot);
    return stc_clock_seconds() - start;
}

Test(hub_failure, a_spent_rate_limit_is_waited_out) {
    cr_expect_geq(seconds_to_overcome("ratelimit: \"resolvers\";r=0;t=299\r\n"), 0.6);
    cr_expect_geq(seconds_to_overcome("RateLimit: \"a\";r=9;t=1, \"b\"; t=200; r=0\r\n"
                                      "Retry-After: 1\r\n"),
                  0.4);
    cr_expect_geq(seconds_to_overcome("Retry-After: Fri, 01 Jan 2100 00:00:00 GMT\r\n"), 0.6);
}

Test(hub_failure, only_a_limit_that_is_spent_sets_the_pause) {
    hub_misbehave((hub_fault){"*", .status = 429,
                              .headers = "RateLimit: \"a\";r=0;t=7, \"b\";r=5;t=200\r\n"});
    must_fail(hub_fetch("owner/model", plain, NULL), STC_IO_FAILED, "takes more in 8 s");
}

Test(hub_failure, that_passes_is_overcome_when_the_cache_has_only_the_config) {
    stc_hub_snapshot *snapshot = NULL;
    must_succeed(stc_hub_open("owner/model", NULL, &snapshot));
    must_succeed(stc_hub_fetch(snapshot, STC_HUB_CONFIG));
    stc_hub_close(snapshot);
    hub_misbehave((hub_fault){"*", 3, .status = 429});
    must_recover();
    cr_expect(hub_cached("tokenizer.json"));
}

Test(hub_failure, a_cache_with_half_a_tokenizer_does_not_stand_in_for_the_hub) {
    put_text("served/tokenizer_config.json", "{}");
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_assert_eq(unlink(MODEL_CACHE "/snapshots/" FIRST_COMMIT "/tokenizer_config.json"), 0);
    hub_misbehave((hub_fault){"*", .status = 401});
    must_refuse(hub_fetch("owner/model", plain, NULL), "tokenizer_config.json is not in the cache");
}

static bool count_fallbacks(void *count, const stc_hub_progress *progress) {
    *(int *)count += progress->activity == STC_HUB_UNREACHABLE && progress->cause;
    return true;
}

Test(hub_failure, the_cache_stands_in_for_a_hub_that_cannot_be_reached) {
    static const hub_fault outages[] = {
        {"*", .status = 503}, {"*", .status = 401}, {"*", .mischief = HUB_STALL}};
    must_succeed(hub_fetch("owner/model", plain, NULL));
    int fallbacks = 0;
    stc_hub_options options = {
        .stall_seconds = 0.2, .progress = count_fallbacks, .context = &fallbacks};
    for (int index = 0; index < STC_COUNT(outages); index++) {
        hub_misbehave(outages[index]);
        must_succeed(hub_fetch("owner/model", options, NULL));
        cr_expect_eq(fallbacks, index + 1);
        hub_behave();
    }

    hub_misbehave(outages[0]);
    cr_assert_eq(unlink(blob_of_the_weights("").text), 0);
    must_fail(hub_fetch("owner/model", plain, NULL), STC_IO_FAILED,
              "model.safetensors is not in the cache, and the hub cannot give it");
}

Test(hub_failure, a_full_disk_keeps_what_fitted_for_the_next_run) {
    struct rlimit before;
    cr_assert(getrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){70000, before.rlim_max}), 0);
    stc_status status = hub_fetch("owner/model", plain, NULL);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &before), 0);
    must_fail(status, STC_IO_FAILED, "File too large; make room");
    must_recover();
    cr_expect_eq(hub_count("GET storage * from 70000 *"), 1);
}

static bool stop_midway(void *signal, const stc_hub_progress *progress) {
    if (progress->size != WEIGHT_BYTES || progress->bytes != 1000)
        return true;
    if (signal)
        raise(*(int *)signal);
    return false;
}

Test(hub_failure, a_caller_may_stop_a_download_and_go_on_later) {
    hub_misbehave((hub_fault){WEIGHTS, 1, HUB_STALL, .bytes = 1000});
    must_fail(hub_fetch("owner/model", (stc_hub_options){.progress = stop_midway}, NULL),
              STC_FAILED, "was stopped");
    must_recover();
    cr_expect_eq(hub_count("GET storage * from 1000 *"), 1);
}

Test(hub_failure, a_process_that_is_killed_leaves_a_partial_blob_and_no_lock) {
    hub_misbehave((hub_fault){WEIGHTS, 1, HUB_STALL, .bytes = 1000});
    pid_t child = fork();
    if (child == 0) {
        stc_hub_options options = {.progress = stop_midway, .context = &(int){SIGKILL}};
        _exit(hub_fetch("owner/model", options, NULL) != STC_OK);
    }
    int outcome = 0;
    cr_assert(waitpid(child, &outcome, 0) == child && WIFSIGNALED(outcome));
    cr_expect_not(exists(WEIGHTS_LINK) || exists(blob_of_the_weights("").text));
    must_recover();
    cr_expect_eq(hub_count("GET storage * from 1000 *"), 1);
}

Test(hub_failure, a_name_in_a_reply_cannot_lead_out_of_the_cache) {
    static const char *const replies[][2] = {
        {"X-Repo-Commit: ../../../../out\r\nETag: \"a\"\r\n", "no valid commit"},
        {"ETag: \"a\"\r\n", "no valid commit"},
        {"X-Repo-Commit: " FIRST_COMMIT "\r\nETag: \"../../../../out\"\r\n", "no valid etag"},
        {"X-Repo-Commit: " FIRST_COMMIT "\r\nX-Linked-Etag: ..\r\n", "no valid etag"},
        {"X-Repo-Commit: " FIRST_COMMIT "\r\n", "no valid etag"},
    };
    for (int index = 0; index < STC_COUNT(replies); index++) {
        hub_misbehave((hub_fault){"HEAD *", .status = 200, .headers = replies[index][0]});
        must_fail(hub_fetch("owner/model", plain, NULL), STC_IO_FAILED, replies[index][1]);
        hub_behave();
    }
    hub_misbehave((hub_fault){"HEAD *", .status = 404, .headers = replies[0][0]});
    must_fail(hub_fetch("owner/model", plain, NULL), STC_INVALID, "no such model");
    cr_expect_not(exists("home") || exists("out"));
}

Test(hub_failure, a_file_of_no_known_size_or_hash_is_refused) {
    hub_misbehave((hub_fault){"HEAD hub config.json *", .status = 200,
                              .headers = "X-Repo-Commit: " FIRST_COMMIT "\r\nETag: \"a\"\r\n"});
    hub_misbehave((hub_fault){"GET hub config.json *", 1, HUB_CUT_QUIETLY, .bytes = 3});
    must_fail(hub_fetch("owner/model", plain, NULL), STC_IO_FAILED,
              "neither the size nor the hash");
    must_recover(); // when the file comes with its length
    cr_expect(hub_cached("config.json"));
}

Test(hub_failure, a_redirect_in_a_circle_or_off_the_web_is_refused) {
    hub_misbehave((hub_fault){"*", .status = 302, .headers = "Location: config.json\r\n"});
    must_fail(hub_fetch("owner/model", plain, NULL), STC_IO_FAILED, "redirects more than 10 times");
    hub_behave();
    stc_path header;
    must_succeed(stc_path_format(&header, "Location: file://%s\r\n",
                                 (char *)scratch_keep(realpath("served/config.json", NULL))));
    hub_misbehave((hub_fault){"*", .status = 302, .headers = header.text});
    must_fail(hub_fetch("owner/model", plain, NULL), STC_IO_FAILED, "not safe to follow");
}
