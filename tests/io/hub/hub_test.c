#include "server.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/file.h>
#include <unistd.h>

HUB_SUITE(hub);

static const stc_hub_options plain = {0};

Test(hub, these_tests_reach_only_the_servers_that_they_let_through) {
    hub_serve_a_model();
    hub_block_the_storage();
    stc_status status = hub_fetch("owner/model", plain, NULL);
    cr_expect(strstr(stc_status_message(status), "cannot get model.safetensors"));
    stc_status_free(status);
    cr_expect_eq(hub_count("* storage *"), 0);

    struct addrinfo *found = NULL;
    cr_expect_eq(getaddrinfo("127.0.0.1", NULL, NULL, &found), EAI_FAIL);
}

Test(hub, goes_through_a_proxy_unless_told_not_to) {
    put_text("served/config.json", "{}");
    hub_block_the_storage();
    setenv("HF_ENDPOINT", hub_storage_address(), 1);
    setenv("http_proxy", hub_address(), 1);
    stc_hub_snapshot *snapshot = NULL;
    must_succeed(stc_hub_open("owner/model", NULL, &snapshot));
    must_succeed(stc_hub_fetch(snapshot, STC_HUB_CONFIG));
    stc_hub_close(snapshot);
    cr_expect(hub_cached("config.json"));

    hub_clear_log();
    setenv("no_proxy", "127.0.0.1", 1);
    stc_status status = hub_fetch("owner/model", plain, NULL);
    cr_expect(strstr(stc_status_message(status), "the hub cannot give it"));
    stc_status_free(status);
    cr_expect_eq(hub_count("*"), 0);
}

Test(hub, a_name_is_an_owner_and_a_model_that_are_no_path) {
    static const char *const names[] = {"a/b", "Qwen/Qwen2.5-0.5B", "a_/b@v1.0", "a/b@refs/pr/1"};
    static const char *const others[] = {
        "b",     "a/b/c", "/a/b",        "./b",      "../b",     "a/..",     "a/",    "a--b/c",
        "a/b c", "a/b@",  "a/b@../../x", "a/b@x/..", "a/b@/etc", "a/c.json", "runs/1"};
    put_text("runs/note", "here");
    for (int index = 0; index < STC_COUNT(names); index++)
        cr_expect(stc_hub_is_name(names[index]), "%s", names[index]);
    for (int index = 0; index < STC_COUNT(others); index++)
        cr_expect_not(stc_hub_is_name(others[index]), "%s", others[index]);
    must_refuse(hub_fetch("a/b/c", plain, NULL), "such as openai-community/gpt2");
}

Test(hub, fills_the_cache_as_the_python_clients_do_with_only_what_we_need) {
    hub_serve_a_model();
    put_text("served/generation_config.json", "%s", "");
    put_text("served/pytorch_model.bin", "PK");
    stc_path folder;
    must_succeed(hub_fetch("owner/model", plain, &folder));
    cr_expect_str_eq(folder.text, MODEL_CACHE "/snapshots/" FIRST_COMMIT);
    cr_expect(hub_cached("config.json") && hub_cached("tokenizer.json") &&
              hub_cached("generation_config.json") && hub_cached("model.safetensors"));
    cr_expect_str_eq(contents_of(MODEL_CACHE "/refs/main", NULL), FIRST_COMMIT);
    cr_expect(exists(MODEL_CACHE "/.no_exist/" FIRST_COMMIT "/tokenizer_config.json"));
    cr_expect_eq(hub_count("*pytorch_model.bin*"), 0);

    stc_path link = {""};
    stc_path blob;
    must_succeed(stc_path_join("../../blobs", hub_etag("model.safetensors"), &blob));
    cr_assert_gt(readlink(MODEL_CACHE "/snapshots/" FIRST_COMMIT "/model.safetensors", link.text,
                          sizeof link.text - 1),
                 0);
    cr_expect_str_eq(link.text, blob.text);

    hub_clear_log();
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect_eq(hub_count("*"), 1, "a full cache needs only the commit");
}

Test(hub, a_word_is_a_name_only_if_the_hub_has_long_known_it_or_it_has_a_revision) {
    static const char *const names[] = {"gpt2",
                                        "gpt2-xl",
                                        "distilgpt2",
                                        "bert-base-uncased",
                                        "bert-large-cased-whole-word-masking",
                                        "any@main"};
    static const char *const others[] = {"gpt2-ours", "gpt2/", "bert", "any", "gpt2-large"};
    put_text("gpt2-large/config.json", "{}");
    for (int index = 0; index < STC_COUNT(names); index++)
        cr_expect(stc_hub_is_name(names[index]), "%s", names[index]);
    for (int index = 0; index < STC_COUNT(others); index++)
        cr_expect_not(stc_hub_is_name(others[index]), "%s", others[index]);
}

Test(hub, a_name_with_no_owner_is_cached_where_python_looks_for_it) {
    hub_serve_a_model();
    stc_path folder;
    must_succeed(hub_fetch("gpt2", plain, &folder));
    cr_expect_str_eq(folder.text, "home/hub/models--gpt2/snapshots/" FIRST_COMMIT);
    must_succeed(hub_fetch("gpt2", (stc_hub_options){.offline = true}, NULL));
}

Test(hub, the_licence_comes_with_the_weights_and_sentencepieces_file_with_the_tokenizer) {
    hub_serve_a_model();
    put_text("served/LICENSE.txt", "terms");
    put_text("served/NOTICE", "credit");
    put_text("served/tokenizer.model", "pieces");
    stc_hub_snapshot *snapshot = NULL;
    must_succeed(stc_hub_open("owner/model", NULL, &snapshot));
    must_succeed(stc_hub_fetch(snapshot, STC_HUB_TOKENIZER));
    cr_expect(hub_cached("tokenizer.model") && !hub_cached("NOTICE"));
    must_succeed(stc_hub_fetch(snapshot, STC_HUB_WEIGHTS));
    cr_expect(hub_cached("LICENSE.txt") && hub_cached("NOTICE"));
    stc_hub_close(snapshot);
}

Test(hub, the_template_for_tools_comes_with_the_tokenizer) {
    hub_serve_a_model();
    put_text("served/chat_template.jinja", "chats");
    put_text("served/additional_chat_templates/tool_use.jinja", "tools");
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect(hub_cached("additional_chat_templates/tool_use.jinja"));
}

Test(hub, a_commit_that_is_given_is_kept_to_and_costs_no_request_once_it_is_cached) {
    hub_serve_a_model();
    stc_hub_options given = {.commit = FIRST_COMMIT};
    must_succeed(hub_fetch("owner/model", given, NULL));
    cr_expect_str_eq(contents_of(MODEL_CACHE "/refs/main", NULL), FIRST_COMMIT);

    stc_path folder;
    hub_set_commit(SECOND_COMMIT);
    hub_clear_log();
    must_succeed(hub_fetch("owner/model", given, &folder));
    cr_expect(strstr(folder.text, FIRST_COMMIT));
    must_succeed(hub_fetch("owner/model@" FIRST_COMMIT, plain, NULL));
    cr_expect_eq(hub_count("*"), 0);
    must_refuse(hub_fetch("owner/model", (stc_hub_options){.commit = "../x"}, NULL), "40 hex");
}

Test(hub, a_new_commit_downloads_only_what_changed) {
    hub_serve_a_model();
    must_succeed(hub_fetch("owner/model", plain, NULL));
    put_text("served/config.json", "{}");
    hub_set_commit(SECOND_COMMIT);
    hub_clear_log();
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect_eq(hub_count("GET *"), 1);
    cr_expect_str_eq(contents_of(MODEL_CACHE "/refs/main", NULL), SECOND_COMMIT);
    cr_expect(same_contents(MODEL_CACHE "/snapshots/" SECOND_COMMIT "/model.safetensors",
                            "served/model.safetensors"));
}

Test(hub, a_new_commit_that_fails_to_arrive_leaves_the_old_one_for_offline_use) {
    hub_serve_a_model();
    must_succeed(hub_fetch("owner/model", plain, NULL));
    put_text("served/model.safetensors", "newer");
    hub_set_commit(SECOND_COMMIT);
    hub_misbehave((hub_fault){"GET storage *", .status = 500});
    stc_language_model model;
    stc_status status = stc_language_model_open(
        "owner/model", &(stc_language_model_options){.hub.pause_seconds = 1e-4}, &model);
    cr_expect_eq(stc_status_code(status), STC_IO_FAILED);
    stc_status_free(status);

    stc_path folder;
    must_succeed(hub_fetch("owner/model", (stc_hub_options){.offline = true}, &folder));
    cr_expect(strstr(folder.text, FIRST_COMMIT));
}

Test(hub, takes_a_revision) {
    hub_serve_a_model();
    must_succeed(hub_fetch("owner/model@refs/pr/1", plain, NULL));
    cr_expect_str_eq(contents_of(MODEL_CACHE "/refs/refs/pr/1", NULL), FIRST_COMMIT);
    must_succeed(hub_fetch("owner/model@" FIRST_COMMIT, plain, NULL));
    must_succeed(hub_fetch("owner/model@" FIRST_COMMIT, (stc_hub_options){.offline = true}, NULL));
    cr_expect_not(exists(MODEL_CACHE "/refs/main") || exists(MODEL_CACHE "/refs/" FIRST_COMMIT));
    must_refuse(hub_fetch("owner/model@v2", plain, NULL), "no revision \"v2\"");
}

Test(hub, fetches_each_file_that_an_index_names_and_refuses_one_outside) {
    put_text("served/config.json", "{}");
    put_text("served/a.safetensors", "first");
    put_text("served/b.safetensors", "second");
    put_text("served/" STC_WEIGHTS_INDEX, "{\"weight_map\": {\"x\": \"b.safetensors\", \"y\": "
                                          "\"a.safetensors\", \"z\": \"b.safetensors\"}}");
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect(hub_cached("a.safetensors") && hub_cached("b.safetensors"));
    cr_expect_eq(hub_count("GET storage *"), 2);

    hub_set_commit(SECOND_COMMIT);
    hub_clear_log();
    put_text("served/" STC_WEIGHTS_INDEX, "{\"weight_map\": {\"x\": \"../../a.safetensors\"}}");
    must_refuse(hub_fetch("owner/model", plain, NULL), "only files in its own folder");
    cr_expect_eq(hub_count("* a.safetensors *"), 0);
}

Test(hub, a_model_that_we_cannot_run_is_refused_before_its_weights_are_fetched) {
    hub_serve_a_model();
    put_text("served/config.json", "{\"model_type\": \"bart\"}");
    stc_language_model model;
    must_refuse(stc_language_model_open("owner/model", NULL, &model), "\"gpt2\", ");

    put_text("served/config.json", "{\"model_type\": \"gpt2\"}");
    hub_set_commit(SECOND_COMMIT);
    must_succeed(stc_language_model_open(
        "owner/model", &(stc_language_model_options){.without_weights = true}, &model));
    cr_expect_eq(model.parameter_elements, 124439808);
    stc_language_model_close(&model);
    cr_expect_eq(hub_count("*safetensors*"), 0);

    cr_assert_eq(rename("served/model.safetensors", "served/pytorch_model.bin"), 0);
    must_refuse(stc_language_model_open("owner/model", NULL, &model), "only pytorch_model.bin");
    cr_expect_eq(hub_count("GET * pytorch_model.bin *"), 0);
}

Test(hub, offline_it_reads_a_cache_that_python_filled_and_asks_nothing) {
    put_text(MODEL_CACHE "/refs/main", FIRST_COMMIT);
    put_text(MODEL_CACHE "/snapshots/" FIRST_COMMIT "/config.json", "{}");
    setenv("HF_HUB_OFFLINE", "Yes", 1);
    must_refuse(hub_fetch("owner/model", plain, NULL), "model.safetensors is not in the cache");
    must_refuse(hub_fetch("owner/other", plain, NULL), "unset HF_HUB_OFFLINE");
    put_text(MODEL_CACHE "/snapshots/" FIRST_COMMIT "/model.safetensors", "weights");
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect_eq(hub_count("*"), 0);
}

Test(hub, finds_its_cache_where_the_variables_say) {
    static const char *const steps[][3] = {
        {"HF_HOME", "", "user/.cache/huggingface/hub/"},
        {"XDG_CACHE_HOME", "xdg", "xdg/huggingface/hub/"},
        {"HF_HOME", "~/hf", "user/hf/hub/"},
        {"HUGGINGFACE_HUB_CACHE", "older", "older/"},
        {"HF_HUB_CACHE", "newer/", "newer/"},
    };
    hub_serve_a_model();
    for (int index = 0; index < STC_COUNT(steps); index++) {
        stc_path folder;
        stc_path expected;
        setenv(steps[index][0], steps[index][1], 1);
        must_succeed(hub_fetch("owner/model", plain, &folder));
        must_succeed(stc_path_join(steps[index][2], "models--owner--model/snapshots/" FIRST_COMMIT,
                                   &expected));
        cr_expect_str_eq(folder.text, expected.text);
    }
}

Test(hub, a_blob_that_was_removed_is_fetched_again) {
    hub_serve_a_model();
    must_succeed(hub_fetch("owner/model", plain, NULL));
    stc_path blob;
    must_succeed(stc_path_join(MODEL_CACHE "/blobs", hub_etag("model.safetensors"), &blob));
    cr_assert_eq(unlink(blob.text), 0);
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect(hub_cached("model.safetensors"));
}

Test(hub, ranks_that_fetch_at_once_download_each_file_once) {
    hub_serve_a_model();
    hub_must_fetch_at_once(4);
    cr_expect(hub_cached("model.safetensors") && hub_cached("config.json"));
    cr_expect_eq(hub_count("GET storage *"), 1);
    cr_expect_eq(hub_count("GET hub config.json *"), 1);
}

static int hold_pythons_lock(const char *file) {
    stc_path path;
    must_succeed(
        stc_path_format(&path, "home/hub/.locks/models--owner--model/%s.lock", hub_etag(file)));
    put_text(path.text, "%s", "");
    int lock = open(path.text, O_RDWR | O_CLOEXEC);
    cr_assert_eq(flock(lock, LOCK_EX), 0);
    return lock;
}

static bool let_go_once_waited_for(void *lock, const stc_hub_progress *progress) {
    if (progress->activity == STC_HUB_WAITING) {
        cr_expect_eq(hub_count("GET * model.safetensors *"), 0);
        close(*(int *)lock);
        *(int *)lock = -1;
    }
    return true;
}

Test(hub, waits_for_the_lock_that_python_takes) {
    hub_serve_a_model();
    int lock = hold_pythons_lock("model.safetensors");
    stc_hub_options options = {.progress = let_go_once_waited_for, .context = &lock};
    must_succeed(hub_fetch("owner/model", options, NULL));
    cr_expect_eq(lock, -1);
    cr_expect(hub_cached("model.safetensors"));
}
