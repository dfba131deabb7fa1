#include "io/tokenizer/samples.h"

#include <sys/stat.h>
#include <time.h>

TOKENIZER_SUITE(chat);

#define CHATML(role, content) "<|im_start|>" role "\n" content "<|im_end|>\n"
#define HEADER(role) "<|start_header_id|>" role "<|end_header_id|>\n\n"
#define LLAMA(role, content) HEADER(role) content "<|eot_id|>"
#define MESSAGE(who, text)                                                                         \
    { .role = (who), .content = (text), .size = sizeof(text) - 1 }

static const char plain_chatml[] =
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>' + '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

static const stc_message talk[] = {MESSAGE("system", "Be brief."), MESSAGE("user", " Hi "),
                                   MESSAGE("assistant", "Yes? "), MESSAGE("user", "Bye"),
                                   MESSAGE("assistant", "Bye.")};

// The ids are those of `text`, and the labels those of `scored` alone.
static void expect_chat(const char *layout, const stc_message *messages, int count, bool prompt,
                        const char *text, const char *scored) {
    const stc_tokenizer *tokenizer = sample_qwen();
    stc_tokens *tokens = new_tokens(), *labels = new_tokens(), *kept = new_tokens();
    stc_chat *chat = NULL;
    must_succeed(stc_chat_create(tokenizer, &(stc_chat_options){.template_name = layout}, &chat));
    must_succeed(stc_chat_encode(chat, messages, count, prompt, tokens, labels));
    stc_chat_destroy(chat);
    cr_expect(same_ids(tokens, encoded(tokenizer, text, STC_BARE)), "%s gave %s", layout,
              decoded(tokenizer, tokens, false));
    cr_assert_eq(labels->count, tokens->count);
    for (int64_t index = 0; index < labels->count; index++) {
        if (labels->ids[index] == STC_NOT_SCORED)
            continue;
        cr_expect_eq(labels->ids[index], tokens->ids[index]);
        must_succeed(stc_tokens_append(kept, &labels->ids[index], 1));
    }
    cr_expect_str_eq(decoded(tokenizer, kept, false), scored);
}

Test(chat, scores_each_turn_of_the_assistant_and_its_end) {
    expect_chat("chatml", talk + 1, 4, false,
                CHATML("user", " Hi ") CHATML("assistant", "Yes? ") CHATML("user", "Bye")
                    CHATML("assistant", "Bye."),
                "Yes? <|im_end|>Bye.<|im_end|>");
    expect_chat("chatml", talk + 1, 1, true, CHATML("user", " Hi ") "<|im_start|>assistant\n", "");
}

Test(chat, scores_a_token_that_spans_the_end_of_the_header) {
    stc_message message = MESSAGE("assistant", "\nthe");
    expect_chat("chatml", &message, 1, false, CHATML("assistant", "\nthe"), "\n\nthe<|im_end|>");
}

Test(chat, under_llama_is_trimmed) {
    expect_chat("llama3", talk + 1, 2, true,
                "<|begin_of_text|>" LLAMA("user", "Hi") LLAMA("assistant", "Yes?")
                    HEADER("assistant"),
                "Yes?<|eot_id|>");
}

Test(chat, a_familys_name_keeps_the_tokenizers_own_template_of_that_family) {
    put_text("chat_template.jinja", "<|im_start|>system\nOwn<|im_end|>{{ '\\n' }}%s", plain_chatml);
    expect_chat("chatml", talk + 1, 1, false, CHATML("system", "Own") CHATML("user", " Hi "), "");
    expect_chat("llama3", talk + 1, 1, false, "<|begin_of_text|>" LLAMA("user", "Hi"), "");
}

typedef struct outcome {
    const char *text, *date;
    uint64_t digest;
} outcome;

// Of a template that writes `opening` before a plain chat.
static outcome run(const char *opening, const char *date) {
    put_text("chat_template.jinja", "%s|%s", opening, plain_chatml);
    const stc_tokenizer *tokenizer = sample_qwen();
    stc_chat *chat = NULL;
    stc_tokens *tokens = new_tokens();
    must_succeed(stc_chat_create(tokenizer, &(stc_chat_options){.date = date}, &chat));
    must_succeed(stc_chat_encode(chat, talk, 1, false, tokens, NULL));
    char *text = decoded(tokenizer, tokens, false);
    outcome result = {formatted("%.*s", (int)(strstr(text, "|<|im_start|>") - text), text),
                      stc_chat_date(chat) ? formatted("%s", stc_chat_date(chat)) : NULL,
                      stc_chat_digest(chat)};
    stc_chat_destroy(chat);
    return result;
}

static void write_today(char *out, size_t size) {
    struct tm today;
    strftime(out, size, "%d %b %Y", localtime_r(&(time_t){time(NULL)}, &today));
}

Test(chat, has_a_digest_that_follows_its_template_and_its_date) {
    static const char dated[] = "{{ strftime_now('%A %Y-%m-%d %H:%M') }}";
    char before[32], after[32]; // which differ at midnight
    write_today(before, sizeof before);
    outcome today = run(dated, NULL), earlier = run(dated, "26 Jul 2024");
    write_today(after, sizeof after);
    cr_expect(today.date && (!strcmp(today.date, before) || !strcmp(today.date, after)));
    cr_expect_str_eq(earlier.text, "Friday 2024-07-26 00:00");
    cr_expect_eq(run(dated, today.date).digest, today.digest);
    cr_expect_neq(earlier.digest, today.digest);
    cr_expect_null(run("a", "26 Jul 2024").date);
    cr_expect_eq(run("a", "26 Jul 2024").digest, run("a", NULL).digest);
    cr_expect_neq(run("a", NULL).digest, run("b", NULL).digest);
}

Test(chat, a_date_in_the_template_itself_is_told_and_can_be_replaced) {
    static const char fixed[] = "On {{ date_string | default('01 Feb 2023') }}.";
    cr_expect_str_eq(run(fixed, NULL).date, "01 Feb 2023");
    cr_expect_eq(run(fixed, NULL).digest, run(fixed, "01 Feb 2023").digest);
    cr_expect_str_eq(run(fixed, "some day").text, "On some day.");
    cr_expect_null(
        run("{% set d = date_string | default('1 May') %}On {{ d }}, {{ d }}", NULL).date);
}

Test(chat, gives_the_template_the_special_tokens_by_their_names) {
    static const char names[] = "{{ eos_token }} {{ unk_token }} {{ map_token }} {{ sep_token }}";
    static const char config[] = "{'eos_token': {'content': '<|im_end|>'}, 'sep_token': null, "
                                 "'unk_token': '<unk>', 'map_token': '%s'}";
    put_json("tokenizer_config.json", formatted(config, "<a>"));
    outcome first = run(names, NULL);
    cr_expect_str_eq(first.text, "<|im_end|> <unk> <a> ");
    put_json("tokenizer_config.json", formatted(config, "<b>"));
    cr_expect_neq(run(names, NULL).digest, first.digest);
}

static const char *text_of_json(const stc_tokenizer *tokenizer, const char *json) {
    stc_chat *chat = NULL;
    stc_tokens *tokens = new_tokens();
    must_succeed(stc_chat_create(tokenizer, NULL, &chat));
    must_succeed(stc_chat_encode_json(chat, json, (int64_t)strlen(json), false, tokens, NULL));
    stc_chat_destroy(chat);
    return decoded(tokenizer, tokens, false);
}

Test(chat, the_template_named_tool_use_lays_out_chats_with_tools_and_is_saved) {
#define MESSAGES "{\"messages\": [{\"role\": \"user\", \"content\": \"Q\"}]"
    cr_assert(!mkdir("additional_chat_templates", 0700) && !mkdir("saved", 0700));
    put_text("additional_chat_templates/tool_use.jinja", "{{ tools[0].name }}:%s", plain_chatml);
    put_text("chat_template.jinja", "%s", plain_chatml);
    const stc_tokenizer *first = sample_qwen();
    must_succeed(stc_tokenizer_save(first, "saved"));
    const stc_tokenizer *both[] = {first, opened("saved")};
    for (int index = 0; index < 2; index++) {
        cr_expect_str_eq(text_of_json(both[index], MESSAGES "}"), CHATML("user", "Q"));
        cr_expect_str_eq(text_of_json(both[index], MESSAGES ", \"tools\": [{\"name\": \"f\"}]}"),
                         "f:" CHATML("user", "Q"));
    }
}

// The chat's family and end of turn, or the message of its refusal.
static const char *outcome_of(const stc_tokenizer *tokenizer, const char *template_name) {
    stc_chat *chat = NULL;
    stc_status status =
        stc_chat_create(tokenizer, &(stc_chat_options){.template_name = template_name}, &chat);
    const char *outcome = status
                              ? formatted("%s", stc_status_message(status))
                              : formatted("%s %d", stc_chat_name(chat), stc_chat_end_of_turn(chat));
    stc_status_free(status);
    stc_chat_destroy(chat);
    return outcome;
}

Test(chat, finds_its_template_in_a_file_or_else_in_the_config) {
    put_text("tokenizer_config.json", "{\"chat_template\": \"%s\"}", plain_chatml);
    cr_expect_str_eq(outcome_of(sample_qwen(), NULL), "chatml 265");
    put_text("tokenizer_config.json",
             "{\"chat_template\": [{\"name\": \"tools\", \"template\": \"x\"},"
             " {\"name\": \"default\", \"template\": \"%s\"}]}",
             plain_chatml);
    cr_expect_str_eq(outcome_of(sample_qwen(), NULL), "chatml 265");
    put_json("tokenizer_config.json", "{'chat_template': 'x'}");
    put_text("chat_template.jinja", "%s\n", plain_chatml);
    cr_expect_str_eq(outcome_of(sample_qwen(), NULL), "chatml 265");
}

Test(chat, with_no_template_that_runs_is_refused_unless_a_layout_is_chosen) {
    cr_expect_str_eq(outcome_of(opened("bytes"), NULL),
                     "the tokenizer bytes has no chat template; choose one with "
                     "--chat-template chatml, llama3 or FILE");
    cr_expect_str_eq(outcome_of(opened("bytes"), "chatml"), "chatml -1");
    put_text("chat_template.jinja", "%s\n{%% include 'a' %%}", plain_chatml);
    const stc_tokenizer *tokenizer = sample_qwen();
    cr_expect(strstr(outcome_of(tokenizer, NULL), "line 2: "), "%s", outcome_of(tokenizer, NULL));
    cr_expect(strstr(outcome_of(tokenizer, "Qwen3"), "there is no chat template \"Qwen3\""));
    cr_expect_str_eq(outcome_of(tokenizer, "llama3"), "llama3 267");
}

Test(chat, refuses_a_bad_message_by_its_number_and_appends_nothing) {
    static const struct {
        stc_message message;
        const char *cause;
    } cases[] = {
        {MESSAGE("tool", "4"), "message 2: the role \"tool\" is not implemented; use system"},
        {MESSAGE(NULL, "4"), "message 2: it has no role"},
        {{.role = "user", .content = NULL, .size = 1}, "message 2: it has no content"},
        {MESSAGE("user", "caf\xe9"), "message 2: its content is not UTF-8 at offset 3"},
        {{.role = "assistant", .content = "", .size = 0, .reasoning = "\xff"},
         "message 2: its reasoning is not UTF-8 at offset 0"},
    };
    stc_tokens *tokens = new_tokens(), *labels = new_tokens();
    stc_chat *chat = NULL;
    must_succeed(
        stc_chat_create(sample_qwen(), &(stc_chat_options){.template_name = "chatml"}, &chat));
    must_refuse(stc_chat_encode(chat, talk, 0, true, tokens, labels), "at least one message");
    for (int index = 0; index < STC_COUNT(cases); index++) {
        stc_message messages[] = {talk[1], cases[index].message};
        must_refuse(stc_chat_encode(chat, messages, 2, false, tokens, labels), cases[index].cause);
    }
    cr_expect(tokens->count == 0 && labels->count == 0);
    stc_chat_destroy(chat);
}
