#include "server.h"

HUB_SUITE(hub_token);

static const stc_hub_options plain = {0};

Test(hub_token, goes_to_the_hub_and_not_to_its_storage) {
    hub_serve_a_model();
    setenv("HF_TOKEN", "hf_secret", 1);
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect_eq(hub_count("* hub * token=hf_secret"), hub_count("* hub *"));
    cr_expect_eq(hub_count("* storage * token=none"), 1);
    cr_expect_eq(hub_count("* storage *"), 1);
}

Test(hub_token, follows_a_renamed_model_but_never_returns_from_elsewhere) {
    hub_serve_a_model();
    setenv("HF_TOKEN", "hf_secret", 1);
    hub_misbehave((hub_fault){"HEAD hub config.json *", 1, .status = 307,
                              .headers = "Location: /owner/model/resolve/main/config.json\r\n"});
    stc_path back;
    must_succeed(
        stc_path_format(&back, "Location: %s/owner/model/resolve/main/copy\r\n", hub_address()));
    must_succeed(stc_file_copy("served/model.safetensors", "served/copy"));
    hub_misbehave((hub_fault){"GET storage *", .status = 302, .headers = back.text});
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect_eq(hub_count("* config.json * token=none"), 0);
    cr_expect_eq(hub_count("GET hub copy * token=none"), 1);
}

Test(hub_token, comes_from_the_options_or_the_variable_or_the_file) {
    static const char *const expected[] = {"* token=none", "* token=hf_file", "* token=hf_variable",
                                           "* token=none", "* token=hf_option"};
    hub_serve_a_model();
    for (int step = 0; step < STC_COUNT(expected); step++) {
        if (step == 1)
            put_text("home/token", "hf_file\r\n");
        if (step == 2)
            setenv("HF_TOKEN", " hf_variable", 1);
        if (step == 3)
            setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
        hub_clear_log();
        stc_hub_options options = {.token = step == 4 ? "hf_option" : NULL};
        must_succeed(hub_fetch("owner/model", options, NULL));
        cr_expect(hub_count("*") && hub_count(expected[step]) == hub_count("*"), "step %d", step);
    }
}

static void must_fail_discreetly(stc_hub_options options, const char *cause) {
    stc_status status = hub_fetch("owner/model", options, NULL);
    const char *message = stc_status_message(status);
    cr_expect(strstr(message, cause) && !strstr(message, "secret"), "%s", message);
    stc_status_free(status);
}

Test(hub_token, is_in_no_message_and_nor_is_a_password_or_a_signature) {
    hub_serve_a_model();
    must_fail_discreetly((stc_hub_options){.token = "hf_secret\r\nX-Other: 1"}, "not one word");
    cr_expect_eq(hub_count("*"), 0);

    hub_misbehave(
        (hub_fault){"*", 1, .status = 401,
                    .headers = "X-Error-Code: hf_secret\r\nX-Error-Message: hf_secret\r\n"});
    must_fail_discreetly((stc_hub_options){.token = "hf_secret"}, "check that your token is valid");

    stc_path text;
    must_succeed(stc_path_format(&text, "Location: %s/secret\r\n", hub_storage_address()));
    hub_misbehave((hub_fault){"GET hub *", .status = 302, .headers = text.text});
    hub_misbehave((hub_fault){"GET storage *", .status = 500});
    stc_path endpoint;
    must_succeed(
        stc_path_format(&endpoint, "http://me:secret@%s/", hub_address() + strlen("http://")));
    must_fail_discreetly((stc_hub_options){.endpoint = endpoint.text}, "HTTP 500");
    must_fail_discreetly((stc_hub_options){.endpoint = endpoint.text + strlen("http://")},
                         "starts with https://");
}
