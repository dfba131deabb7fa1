// Tools, their calls and results, and all else that a record hands to its template.
#include "io/data/reading.h"

#include <stdio.h>

static stc_tokenizer *bytes;

static void leave(void) {
    reading_leave();
    stc_tokenizer_destroy(bytes);
}

TestSuite(tools, .init = scratch_enter, .fini = leave);

#define USER "{'role': 'user', 'content': 'Q'}"
#define REPLY "{'role': 'assistant', 'content': 'A'}"
#define TOOL "{'type': 'function', 'function': {'name': 'f', 'most': 3, 'least': 3.0}}"
#define CALL(arguments) "{'id': '1', 'function': {'name': 'f', 'arguments': " arguments "}}"
#define CALLING(calls) "{'role': 'assistant', 'content': null, 'tool_calls': [" calls "]}"
#define RESULT "{'role': 'tool', 'tool_call_id': '1', 'content': 'R'}"
#define CHAT(turns, keys) "{'messages': [" turns "]" keys "}"

#define TEMPLATE(arguments)                                                                        \
    "{% for t in tools or [] %}{{ t.function | tojson }}{% endfor %}"                              \
    "{% for d in documents or [] %}({{ d.text }}){% endfor %}{{ mood }}"                           \
    "{% for m in messages %}{% if m.content == 'bad' %}{{ raise_exception('Say no such thing') }}" \
    "{% endif %}<{{ m.role }}>{{ m.nick }}{{ m.thinking }}{{ m.content }}"                         \
    "{% for c in (m.tool_calls or [])[:2] %}{{ c.function.name }}{{ " arguments " }}{% endfor %}"  \
    "<end>{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}"

static stc_dataset_options with_template(const char *source) {
    put_text("a.jinja", "%s", source);
    if (!bytes)
        must_succeed(stc_tokenizer_open("bytes", &bytes));
    must_succeed(stc_tokenizer_read_chat_template(bytes, "a.jinja"));
    return (stc_dataset_options){.tokenizer = bytes, .row_length = 256};
}

static stc_dataset_options usual(void) {
    return with_template(TEMPLATE("c.function.arguments | tojson"));
}

static const char *text_in(const char *json, stc_dataset_options options) {
    put_json("a.jsonl", json);
    return text_of_rows(must_open("a.jsonl", options), bytes);
}

#define CALLED(arguments)                                                                          \
    "<user>Q<end><assistant>[f" arguments "<end>]<tool>R<end><assistant>[A<end>]"

Test(tools, calls_are_scored_and_results_are_not_and_numbers_keep_their_kind) {
    static const char expected[] =
        "{\"name\": \"f\", \"most\": 3, \"least\": 3.0}" CALLED("{\"n\": 3, \"x\": 3.0}");
#define TURNS USER ", " CALLING(CALL("{'n': 3, 'x': 3.0}")) ", " RESULT ", " REPLY
    cr_expect_str_eq(text_in(CHAT(TURNS, ", 'tools': [" TOOL "]"), usual()), expected);
    cr_expect_str_eq(
        text_in(CHAT(TURNS, ", 'tools': [" TOOL "], 'id': 123456789012345678901234567890"),
                usual()),
        expected);
    cr_expect_str_eq(text_in(CHAT(TURNS, ", 'tools': '[{\\'function\\': {\\'name\\': \\'f\\', "
                                         "\\'most\\': 3, \\'least\\': 3.0}}]'"),
                             usual()),
                     expected);
}

Test(tools, arguments_reach_a_template_in_the_form_that_it_takes) {
#define AS_TEXT CHAT(USER ", " CALLING(CALL("'{\\'n\\':3}'")) ", " RESULT ", " REPLY, "")
#define AS_OBJECT CHAT(USER ", " CALLING(CALL("{'n':3}")) ", " RESULT ", " REPLY, "")
    cr_expect_str_eq(text_in(AS_TEXT, usual()), CALLED("{\"n\": 3}"));
    stc_dataset_options joining = with_template(TEMPLATE("'' + c.function.arguments"));
    cr_expect_str_eq(text_in(AS_TEXT, joining), CALLED("{\"n\":3}"));
    cr_expect_str_eq(text_in(AS_OBJECT, joining), CALLED("{\"n\": 3}"));
}

Test(tools, the_calls_of_a_prompt_are_not_scored) {
    cr_expect_str_eq(text_in("{'prompt': [" USER ", " CALLING(CALL("{}")) ", " RESULT "], "
                                                                          "'completion': [" REPLY
                                                                          "]}",
                             usual()),
                     "<user>Q<end><assistant>f{}<end><tool>R<end><assistant>[A<end>]");
}

Test(tools, arguments_may_change_the_header_of_a_reply) {
    stc_dataset_options options = with_template(
        "{% for m in messages %}<{{ voice if voice and m.role == 'assistant' else m.role }}>"
        "{{ m.content }}<end>{% endfor %}");
    cr_expect_str_eq(
        text_in(CHAT(USER ", " REPLY, ", 'chat_template_kwargs': {'voice': 'poet'}"), options),
        "<user>Q<end><poet>[A<end>]");
}

Test(tools, other_keys_reach_the_template_or_are_listed_as_ignored) {
    static const char record[] =
        CHAT("{'role': 'user', 'content': 'Q', 'nick': 'N', 'age': 3}, "
             "{'role': 'assistant', 'content': 'A', 'reasoning_content': 'T'}",
             ", 'documents': [{'text': 'D'}], 'chat_template_kwargs': {'mood': 'M', 'tone': 1, "
             "'x': null}");
    cr_expect_str_eq(text_in(record, usual()), "(D)M<user>NQ<end><assistant>[TA<end>]");
    cr_expect_str_eq(joined(stc_dataset_describe(must_open("a.jsonl", usual())).ignored_keys),
                     "\"age\" of a turn \"tone\" of \"chat_template_kwargs\"");
}

Test(tools, they_are_an_ignored_key_under_a_template_that_never_reads_them) {
    const char *without = rows_in(CHAT(USER ", " REPLY, ""));
    put_json("a.jsonl", CHAT(USER ", " REPLY, ", 'tools': [" TOOL "]"));
    stc_dataset *dataset = must_open("a.jsonl", chatting());
    cr_expect_str_eq(rows_of(dataset), without);
    cr_expect_str_eq(joined(stc_dataset_describe(dataset).ignored_keys), "\"tools\"");
    must_refuse(
        try_to_open("a.jsonl", with_template("{% for m in messages %}<{{ m.role }}>{{ m.content }}"
                                             "{{ tools if m.role == 'system' }}<end>{% endfor %}")),
        "\"tools\"[0] is left out by the chat");
    put_json("a.jsonl", CHAT(USER ", " REPLY, ", 'tools': [{}]"));
    must_refuse(try_to_open("a.jsonl", with_template("{{ tools }}{% for m in messages %}<{{ m.role "
                                                     "}}>{{ m.content }}<end>{% endfor %}")),
                "\"tools\"[0] has no name");
}

Test(tools, what_a_template_would_drop_is_refused) {
    static const char *const records[][2] = {
        {CHAT("{'role': 'user', 'content': 'f'}, {'role': 'assistant', 'content': 'f', "
              "'tool_calls': [" CALL("{}") "]}",
              ""),
         "message 2 has \"tool_calls\"[0], which the chat template chatml leaves out"},
        {CHAT(USER ", " CALLING(CALL("{}")), ""), "message 2 has \"tool_calls\"[0], which"},
        {CHAT("{'role': 'system', 'content': '', 'tools': [" TOOL "]}, " USER, ""),
         "message 1 has \"tools\", which"},
    };
    for (int index = 0; index < STC_COUNT(records); index++) {
        put_json("a.jsonl", records[index][0]);
        must_refuse(try_to_open("a.jsonl", chatting()), records[index][1]);
    }
    put_json("a.jsonl", CHAT(USER ", " CALLING(CALL("{}") ", " CALL("{}") ", " CALL("{}")), ""));
    must_refuse(try_to_open("a.jsonl", usual()), "message 2 has \"tool_calls\"[2]");
    put_json("a.jsonl", CHAT(USER ", " RESULT ", " REPLY, ""));
    must_refuse(
        try_to_open("a.jsonl", with_template("{% for m in messages if m.role != 'tool' %}"
                                             "<{{ m.role }}>{{ m.content }}<end>{% endfor %}")),
        "message 2 is a tool's result, which");
}

Test(tools, a_mistake_is_refused_with_its_line_and_its_key) {
    static const char *const records[][2] = {
        {CHAT("{'role': 'user', 'content': 'bad'}", ""), "Say no such thing"},
        {CHAT(USER, ", 'tools': '[{'"), "\"tools\" is a string, but not valid JSON"},
        {CHAT(USER, ", 'tools': {'name': 'f'}"), "\"tools\" must be a list"},
        {CHAT(USER, ", 'tools': ['f']"), "\"tools\"[0] must be an object"},
        {CHAT(USER, ", 'tools': [{'name': 'f', 'name': 'g'}]"), "holds a key twice"},
        {CHAT(CALLING(CALL("{'a': '\\ud83d'}")), ""), "half of a character"},
        {CHAT(CALLING(CALL("'{a'")), ""), "\"tool_calls\"[0]: \"arguments\" is a string, but not"},
        {CHAT(CALLING(CALL("[1]")), ""), "\"arguments\" must be an object"},
        {CHAT(CALLING("{'id': '1'}"), ""), "it needs a \"name\""},
        {CHAT(CALLING(""), ""), "\"content\" must be a string"},
        {CHAT("{'role': 'user', 'tool_calls': [" CALL("{}") "]}", ""), "only the assistant"},
        {CHAT("{'role': 'asistant', 'content': 'A'}", ""), "the role \"asistant\""},
        {CHAT(USER, ", 'chat_template_kwargs': [1]"), "must be an object"},
        {CHAT(USER, ", 'chat_template_kwargs': {'messages': []}"), "which it cannot set"},
    };
    for (int index = 0; index < STC_COUNT(records); index++) {
        char json[512];
        snprintf(json, sizeof json, CHAT(USER ", " REPLY, "") "\n%s", records[index][0]);
        put_json("a.jsonl", json);
        must_refuse(try_to_open("a.jsonl", usual()), records[index][1]);
        must_refuse(try_to_open("a.jsonl", usual()), "a.jsonl, line 2");
    }
}
