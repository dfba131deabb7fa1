#include "io/tokenizer/chat/format.h"
#include "io/tokenizer/samples.h"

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
    must_succeed(
        stc_chat_create_as(tokenizer, stc_chat_format_named(layout), "01 May 2025", &chat));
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

Test(chat, has_the_default_system_prompt_unless_it_starts_with_one) {
    expect_chat("Qwen2 base", talk + 1, 1, false,
                CHATML("system", "You are a helpful assistant") CHATML("user", " Hi "), "");
    expect_chat("Qwen2 base", talk, 2, false, CHATML("system", "Be brief.") CHATML("user", " Hi "),
                "");
}

Test(chat, under_llama_is_trimmed_and_may_be_dated) {
    expect_chat("llama3", talk + 1, 2, true,
                "<|begin_of_text|>" LLAMA("user", "Hi") LLAMA("assistant", "Yes?")
                    HEADER("assistant"),
                "Yes?<|eot_id|>");
    expect_chat("Llama 3.2", talk, 2, false,
                "<|begin_of_text|>" LLAMA("system", "Cutting Knowledge Date: December 2023\n"
                                                    "Today Date: 01 May 2025\n\nBe brief.")
                    LLAMA("user", "Hi"),
                "");
}

Test(chat, under_qwen3_keeps_only_the_reasoning_after_the_last_question) {
    stc_message messages[] = {MESSAGE("user", "1"),
                              MESSAGE("assistant", "<think>\nA\n</think>\n\nB"),
                              MESSAGE("user", "2"),
                              {.role = "assistant", .content = "D", .size = 1, .reasoning = "C"}};
    expect_chat("Qwen3", messages, 4, false,
                CHATML("user", "1") CHATML("assistant", "B") CHATML("user", "2")
                    CHATML("assistant", "<think>\nC\n</think>\n\nD"),
                "B<|im_end|><think>\nC\n</think>\n\nD<|im_end|>");
    expect_chat("Qwen3", talk + 3, 2, false,
                CHATML("user", "Bye") CHATML("assistant", "<think>\n\n</think>\n\nBye."),
                "<think>\n\n</think>\n\nBye.<|im_end|>");
}

static void write_today(char *out, size_t size) {
    struct tm today;
    strftime(out, size, "%d %b %Y", localtime_r(&(time_t){time(NULL)}, &today));
}

Test(chat, has_a_digest_that_follows_its_layout_and_its_date) {
    const stc_tokenizer *tokenizer = sample_qwen();
    const stc_chat_format *dated = stc_chat_format_named("Llama 3.2");
    stc_chat *today = NULL, *resumed = NULL, *earlier = NULL, *plain = NULL;
    char before[32], after[32]; // which differ at midnight
    write_today(before, sizeof before);
    must_succeed(stc_chat_create_as(tokenizer, dated, NULL, &today));
    write_today(after, sizeof after);
    must_succeed(stc_chat_create_as(tokenizer, dated, stc_chat_date(today), &resumed));
    must_succeed(stc_chat_create_as(tokenizer, dated, "26 Jul 2024", &earlier));
    must_succeed(stc_chat_create_as(tokenizer, stc_chat_format_named("llama3"), NULL, &plain));
    cr_expect(!strcmp(stc_chat_date(today), before) || !strcmp(stc_chat_date(today), after));
    cr_expect_null(stc_chat_date(plain));
    cr_expect_eq(stc_chat_digest(resumed), stc_chat_digest(today));
    cr_expect_neq(stc_chat_digest(earlier), stc_chat_digest(today));
    cr_expect_neq(stc_chat_digest(plain), stc_chat_digest(today));
    stc_chat_destroy(today);
    stc_chat_destroy(resumed);
    stc_chat_destroy(earlier);
    stc_chat_destroy(plain);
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

Test(chat, with_no_known_template_is_refused_unless_a_layout_is_chosen) {
    cr_expect_str_eq(outcome_of(opened("bytes"), NULL),
                     "the tokenizer bytes has no chat template; choose one with "
                     "--chat-template chatml or llama3");
    cr_expect_str_eq(outcome_of(opened("bytes"), "chatml"), "chatml -1");
    put_text("chat_template.jinja", "%s ", plain_chatml);
    const stc_tokenizer *tokenizer = sample_qwen();
    cr_expect(strstr(outcome_of(tokenizer, NULL), "is not one that we know"));
    cr_expect(strstr(outcome_of(tokenizer, "Qwen3"), "there is no chat template \"Qwen3\""));
    cr_expect_str_eq(outcome_of(tokenizer, "llama3"), "llama3 267");
}

Test(chat, templates_are_the_same_only_if_jinja_reads_them_alike) {
    uint64_t fingerprint = stc_template_fingerprint("{% if a %}x\n{{ 'b\\n' + c }}{% endif %}");
    static const char same[] = "{%if  a%}x\r\n{{\"b\n\"+c}}{%\nendif %}\n";
    static const char *const others[] = {
        "{% ifa %}x\n{{ 'b\\n' + c }}{% endif %}",
        "{%- if a %}x\n{{ 'b\\n' + c }}{% endif %}",
        "{% if a %}x \n{{ 'b\\n' + c }}{% endif %}",
        "{% if a %}x\n{{ 'b \\n' + c }}{% endif %}",
        "{% if a %}x\n{{ 'b\\\\n' + c }}{% endif %}",
        "{% if a %}x\n{{ 'b\\n' + c }}{% endif ",
        "{% if a %}x\n{{ 'b\\",
    };
    cr_expect_eq(stc_template_fingerprint(same), fingerprint);
    for (int index = 0; index < STC_COUNT(others); index++)
        cr_expect_neq(stc_template_fingerprint(others[index]), fingerprint, "%s", others[index]);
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
