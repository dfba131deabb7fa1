// Templates in the manners that models have. « and » in one stand for a generation block's tags, so
// each is run with those, which is the truth, and without.
#include "io/tokenizer/chat/chat.h"
#include "io/tokenizer/samples.h"

#include <stdlib.h>

TOKENIZER_SUITE(replies);

#define EACH "{% for m in messages %}"
#define IF_ROLE(role) "{% if m.role == '" role "' %}"
#define ELSE "{% else %}"
#define END_IF "{% endif %}"
#define END_EACH "{% endfor %}"
#define PROMPT(text) "{% if add_generation_prompt %}{{ '" text "' }}{% endif %}"
#define TOOLS "{% for t in tools or [] %}{{ t | tojson }}{% endfor %}"
#define CALLS "{% for c in m.tool_calls %}<call>{{ c.function | tojson }}</call>{% endfor %}"

static const char *const manners[] = {
    // It trims, and drops the reasoning of all but the last turn.
    TOOLS EACH "<turn>{{ m.role }}:" IF_ROLE("assistant") //
    "«{% if loop.last %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ (m.content or '').split('</think>')[-1] | trim }}" CALLS "<end>»" ELSE
    "{{ m.content | trim }}<end>" END_IF "{{ '\\n' }}" END_EACH PROMPT("<turn>assistant:<think>"),

    // A reply has no header of its own, and the tools come late.
    EACH IF_ROLE("assistant") "«{{ m.content }}" CALLS "</s>»{% elif m.role == 'tool' %}"
                              "[RESULT]{{ m.content | tojson }}[/RESULT]" ELSE
                              "[ASK]{{ m.content }}[/ASK]" END_IF END_EACH TOOLS,

    // A turn is several messages, which end in three ways.
    TOOLS EACH "<from>{{ m.role }}" IF_ROLE("assistant") //
    "«{% if m.thinking %}<aside>{{ m.thinking }}<end><from>assistant{% endif %}<say>{{ m.content }}"
    "{% if m.tool_calls %}" CALLS "<wait>{% elif loop.last %}<done>" ELSE "<end>" END_IF "»" ELSE
    "<say>{{ m.content }}<end>" END_IF END_EACH PROMPT("<from>assistant"),

    // Only the first calls have a header, and results have an end only before a reply in words.
    TOOLS EACH IF_ROLE(
        "user") "<user>{{ m.content }}{% elif m.role == 'tool' %}<out>{{ m.content }}</out>"
                "{% elif m.role == 'system' %}{{ m.content }}" ELSE
                "{% if loop.previtem.role != 'tool' %}<bot>{% elif not m.tool_calls "
                "%}</outs>" END_IF "«{{ m.content }}" CALLS
                "<end>»" END_IF END_EACH PROMPT("<bot>"),

    // It has words and empty lines in place of markers.
    TOOLS EACH "{{ m.role | upper }}:" IF_ROLE(
        "assistant") "« {{ m.content | trim }}" CALLS "{{ '\\n\\n' }}»" ELSE
                     " {{ m.content | trim }}{{ '\\n\\n' }}" END_IF END_EACH PROMPT("ASSISTANT:"),
};

static char *replaced(const char *text, const char *old, const char *new) {
    const char *found = strstr(text, old);
    return found ? formatted("%.*s%s%s", (int)(found - text), text, new,
                             replaced(found + strlen(old), old, new))
                 : formatted("%s", text);
}

static stc_tokenizer *bytes;
static stc_chat *chats[2]; // with no blocks, and with

static void close_chats(void) {
    for (int index = 0; index < 2; index++)
        stc_chat_destroy(chats[index]);
    stc_tokenizer_destroy(bytes);
}

static void open_chats(const char *source) {
    must_succeed(stc_tokenizer_open("bytes", &bytes));
    for (int marked = 0; marked < 2; marked++) {
        put_text("a.jinja", "%s",
                 replaced(replaced(source, "«", marked ? "{% generation %}" : ""), "»",
                          marked ? "{% endgeneration %}" : ""));
        must_succeed(stc_tokenizer_read_chat_template(bytes, "a.jinja"));
        must_succeed(stc_chat_create(bytes, NULL, &chats[marked]));
    }
}

// The text with [ and ] around what is scored. With `kept`, only around those of the request's
// replies that have their flag in it, each of which must be one stretch.
static char *bracketed(const stc_tokens *ids, const stc_tokens *labels, const json_t *messages,
                       const bool *kept) {
    char *text = calloc(3, (size_t)ids->count + 1), *at = text;
    size_t turns = 0;
    for (int64_t index = 0, within = 0; index <= ids->count; index++) {
        bool is_reply = index < ids->count && labels->ids[index] != STC_NOT_SCORED;
        for (bool seeks = kept && is_reply && !within; seeks;)
            seeks = !stc_message_is_from(json_array_get(messages, turns++), "assistant");
        if (is_reply != within && (!kept || kept[turns - 1]))
            *at++ = is_reply ? '[' : ']';
        within = is_reply;
        *at++ = (char)(index < ids->count ? ids->ids[index] : 0);
    }
    return text;
}

// Or the message of a refusal. The caller frees either.
static char *shown(const stc_chat *chat, stc_chat_request request, const bool *scored,
                   const bool *kept) {
    stc_tokens ids = {0}, labels = {0};
    stc_status status = stc_chat_encode_request(chat, request, scored, &ids, &labels);
    char *text = status ? strdup(stc_status_message(status))
                        : bracketed(&ids, &labels, request.messages, kept);
    stc_status_free(status);
    stc_tokens_clear(&ids);
    stc_tokens_clear(&labels);
    return text;
}

// ---- Random chats ----

// Of few words, so that texts repeat, and of all that sets turns apart. It lasts until the next.
static const char *random_text(bool may_be_empty) {
    static const char *const pieces[] = {"a",
                                         "é",
                                         "same ",
                                         " ",
                                         "\n",
                                         "\n\n",
                                         "\"",
                                         "<end>",
                                         "</s>",
                                         "[/ASK]",
                                         "<done>",
                                         "<wait>",
                                         "[/RESULT]",
                                         "<turn>assistant:",
                                         "user",
                                         "ASSISTANT:",
                                         "<from>assistant",
                                         "9"};
    static char text[128];
    char *end = text;
    int count = may_be_empty && draw(6) == 0 ? 0 : 1 + draw(4), word = count ? draw(count) : 0;
    *end = '\0';
    for (int index = 0; index < count; index++)
        end = stpcpy(end, index == word ? draw(2) ? "yes" : "4" : pieces[draw(STC_COUNT(pieces))]);
    return text;
}

static json_t *add_turn(json_t *messages, const char *role, const char *content) {
    json_t *message = json_pack("{ss ss}", "role", role, "content", content);
    json_array_append_new(messages, message);
    return message;
}

static void add_calls(json_t *messages) {
    json_t *calls = json_array();
    json_object_set_new(add_turn(messages, "assistant", random_text(true)), "tool_calls", calls);
    for (int count = 1 + draw(2); count > 0; count--) {
        json_t *arguments = draw(3) ? json_pack("{ss}", "x", random_text(true)) : json_object();
        json_array_append_new(
            calls, json_pack("{s{ss so}}", "function", "name", "f", "arguments", arguments));
        add_turn(messages, "tool", random_text(true));
    }
}

static json_t *random_chat(void) {
    json_t *messages = json_array();
    if (draw(2))
        add_turn(messages, "system", random_text(false));
    for (int rounds = 1 + draw(3); rounds > 0; rounds--) {
        add_turn(messages, "user", random_text(true));
        while (json_array_size(messages) < 20 && draw(3) == 0)
            add_calls(messages);
        json_t *reply = add_turn(messages, "assistant", random_text(true));
        if (draw(3) == 0)
            json_object_set_new(reply, "reasoning", json_string(random_text(false)));
    }
    return messages;
}

Test(replies, are_found_where_generation_blocks_would_put_them_and_each_keeps_its_weight) {
    for (int manner = 0; manner < STC_COUNT(manners); manner++) {
        open_chats(manners[manner]);
        for (int round = 0; round < 200; round++) {
            stc_chat_request request = {.messages = random_chat()};
            if (draw(3) == 0)
                request.tools = json_pack("[{ss ss}]", "name", "f", "about", random_text(false));
            bool scored[32], all = draw(2);
            for (int index = 0; index < STC_COUNT(scored); index++)
                scored[index] = all || draw(2);
            char *expected = shown(chats[1], request, NULL, scored);
            for (int marked = 0; marked < 2; marked++) {
                char *found = shown(chats[marked], request, scored, NULL);
                cr_assert_str_eq(found, expected);
                free(found);
            }
            free(expected);
            stc_chat_request_release(&request);
        }
        close_chats();
    }
}

Test(replies, end_with_what_generation_stops_at) {
    static const char *const ends[] = {"<end>", "</s>", "<done>", "<end>", ""};
    for (int manner = 0; manner < STC_COUNT(manners); manner++) {
        open_chats(manners[manner]);
        cr_expect_str_eq(stc_chat_end_of_turn_text(chats[0]), ends[manner]);
        cr_expect_str_eq(stc_chat_name(chats[0]), "custom");
        if (manner == 1)
            cr_expect_str_eq(stc_chat_markers(chats[0])[1], "[/ASK]");
        close_chats();
    }
}

// ---- Single cases ----

// Each letter of `roles` is a turn, whose content is the next of `contents`. A is not scored.
static const char *under(const char *source, const char *roles, const char *contents) {
    open_chats(source);
    stc_chat_request request = {.messages = json_array()};
    bool scored[8];
    for (int at = 0; roles[at]; at++, contents += strcspn(contents, ",") + 1) {
        add_turn(request.messages, roles[at] == 'u' ? "user" : "assistant",
                 formatted("%.*s", (int)strcspn(contents, ","), contents));
        scored[at] = roles[at] != 'A';
    }
    const char *text = scratch_keep(shown(chats[0], request, scored, NULL));
    stc_chat_request_release(&request);
    close_chats();
    return text;
}

Test(replies, that_a_template_merges_are_scored_together_or_refused) {
    static const char merging[] =
        EACH "{% if loop.first or loop.previtem.role != m.role %}<{{ m.role }}>{% endif %}"
             "{{ m.content }}{% if loop.last or loop.nextitem.role != m.role %}<end>" ELSE
             "+" END_IF END_EACH PROMPT("<assistant>");
    cr_expect_str_eq(under(merging, "uuaauA", "1,2,3,4,5,6"),
                     "<user>1+2<end><assistant>[3+4<end>]<user>5<end><assistant>6<end>");
    cr_expect(strstr(under(merging, "uaA", "1,2,3"), "writes messages 2 and 3 as one turn"));
}

Test(replies, that_follow_a_reply_may_have_no_header) {
    static const char continuing[] =
        EACH "{% if loop.first or loop.previtem.role != m.role %}<{{ m.role }}>{% endif %}"
             "{{ m.content }}<end> " END_EACH PROMPT("<assistant>");
    cr_expect_str_eq(under(continuing, "uaAau", "1,2,3,4,5"),
                     "<user>1<end> <assistant>[2<end>] 3<end> [4<end>] <user>5<end> ");
}

Test(replies, that_only_the_next_header_ends_have_that_scored) {
    cr_expect_str_eq(under(EACH "<{{ m.role }}>{{ m.content }}" END_EACH PROMPT("<assistant>"),
                           "uaua", "1,<user>2,3,4"),
                     "<user>1<assistant>[<user>2<user>]3<assistant>[4<user>]");
    static const char in_lines[] =
        EACH "<{{ m.role }}>{{ m.content }}\n" END_EACH PROMPT("<assistant>");
    cr_expect_str_eq(under(in_lines, "ua", "1,2"), "<user>1\n<assistant>[2\n<user>]");
    cr_expect_str_eq(under(in_lines, "uA", "1,2"), "<user>1\n<assistant>2\n<user>");
    cr_expect_str_eq(under(in_lines, "uau", "1,2,3"), "<user>1\n<assistant>[2\n<user>]3\n");
}

Test(replies, whose_blocks_stop_short_of_the_end_of_the_turn_have_it_scored) {
    open_chats(EACH "<{{ m.role }}>" IF_ROLE("assistant") "«{{ m.content }}»" ELSE
                                                          "{{ m.content }}" END_IF
                                                          " <end>." END_EACH PROMPT("<assistant>"));
    stc_chat_request request = {.messages = json_array()};
    for (int at = 0; at < 4; at++)
        add_turn(request.messages, at % 2 ? "assistant" : "user", "a");
    cr_expect_str_eq(scratch_keep(shown(chats[1], request, NULL, NULL)),
                     "<user>a <end>.<assistant>[a <end>].<user>a <end>.<assistant>[a <end>].");
    cr_expect_str_eq(
        scratch_keep(shown(chats[1], request, (const bool[]){false, false, false, true}, NULL)),
        "<user>a <end>.<assistant>a <end>.<user>a <end>.<assistant>[a <end>].");
    stc_chat_request_release(&request);
    close_chats();
}

Test(replies, are_found_under_a_template_that_measures_texts_unless_those_spell_a_marker) {
    static const char measuring[] =
        EACH "<{{ m.role }}>{{ m.content }}{{ '.' * m.content | length }}<end>" END_EACH PROMPT(
            "<assistant>");
    cr_expect_str_eq(under(measuring, "uAua", "1,2,3,45"),
                     "<user>1.<end><assistant>2.<end><user>3.<end><assistant>[45..<end>]");
    cr_expect(
        strstr(under(measuring, "ua", "<assistant>,2"), "spells what starts or ends a reply"));
}

Test(replies, are_found_under_a_template_that_wants_contents_in_parts) {
    cr_expect_str_eq(under(EACH "<{{ m.role }}>{{ m.content[0].text }}<end>" END_EACH, "ua", "1,2"),
                     "<user>1<end><assistant>[2<end>]");
}

Test(replies, that_cannot_be_found_are_refused_with_the_cause) {
    static const char *const cases[][2] = {
        {EACH "{{ m.content }}" END_EACH, "nothing that tells where a reply starts"},
        {"{{ messages[-1].content }}", "does not write the questions and replies"},
        {EACH "<{{ m.role if loop.index < 5 else 'x' }}>{{ m.content }}<end>" END_EACH,
         "message 6 is written without the header"},
        {EACH "<{{ m.role }}>{{ m.content }}{{ '<end>' if messages | length < 5 }}" END_EACH PROMPT(
             "<assistant>"),
         "message 2 does not end before what follows it"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++) {
        const char *text = under(cases[index][0], "uauaua", "1,2,3,4,5,6");
        cr_expect(strstr(text, cases[index][1]) && strstr(text, "{% generation %}"), "%s", text);
    }
}
