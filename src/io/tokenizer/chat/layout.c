#include "io/tokenizer/chat/layout.h"

#include "io/json/json.h"

#include <string.h>

// ---- The sample chats ----

// In their JSON, ' stands for ". Their words are such as no template has.
#define QUESTION "Kq1x"
#define REPLY "Ka1x"
#define LAST_QUESTION "Kq2x"
#define LAST_REPLY "Ka2x"
#define SYSTEM "Ks1x"
#define ARGUMENT "Kv1x"
#define LAST_ARGUMENT "Kv2x"
#define RESULT "Kt1x"
#define LAST_RESULT "Kt2x"

#define TURN(role, content) "{'role':'" role "','content':'" content "'}"
#define ASKED TURN("user", QUESTION)
#define ANSWERED TURN("assistant", LAST_REPLY)
#define CALL(id, arguments)                                                                        \
    "{'id':'" id "','type':'function','function':{'name':'f','arguments':" arguments "}}"
#define RETURNED(id, content)                                                                      \
    "{'role':'tool','name':'f','tool_call_id':'" id "','content':'" content "'}"
#define AS_OBJECT(value) "{'x':'" value "'}"
#define AS_TEXT(value) "'{\\'x\\':\\'" value "\\'}'"
#define FIRST_CALL(form) CALL("call00001", form(ARGUMENT))
#define LAST_CALL(form) CALL("call00002", form(LAST_ARGUMENT))
#define FIRST_RETURNED RETURNED("call00001", RESULT)
#define LAST_RETURNED RETURNED("call00002", LAST_RESULT)
#define ROUND(members, calls, results)                                                             \
    "{'role':'assistant'," members "'tool_calls':[" calls "]}," results
#define CALLING(members, calls, results)                                                           \
    "[" ASKED "," ROUND(members, calls, results) "," ANSWERED "]"
#define IN_A_ROW(form)                                                                             \
    "[" ASKED "," ROUND("", FIRST_CALL(form), FIRST_RETURNED) "," ROUND("", LAST_CALL(form),       \
                                                                        LAST_RETURNED) "]"
#define ONE_CALL(form) CALLING("", LAST_CALL(form), LAST_RETURNED)
#define TWO_CALLS(form)                                                                            \
    CALLING("'content':'" REPLY "',", FIRST_CALL(form) "," LAST_CALL(form),                        \
            FIRST_RETURNED "," LAST_RETURNED)

static const char question[] = "[" ASKED "]";
static const char two_rounds[] =
    "[" ASKED "," TURN("assistant", REPLY) "," TURN("user", LAST_QUESTION) "," ANSWERED "]";
static const char reasoned[] = "[" ASKED ",{'role':'assistant','content':'" REPLY "',"
                               "'reasoning_content':'Kr1x','thinking':'Kr1x'}]";
static const char half_thought[] = "[" ASKED "," TURN("assistant", "Kr1x</think>" REPLY) "]";
static const char two_replies[] = "[" ASKED "," TURN("assistant", REPLY) "," ANSWERED "]";
static const char interrupted[] =
    "[" ASKED
    "," TURN("assistant", REPLY) "," TURN("system", SYSTEM) "," TURN("user", LAST_QUESTION) "]";
static const char *const one_call[2] = {ONE_CALL(AS_OBJECT), ONE_CALL(AS_TEXT)};
static const char *const two_calls[2] = {TWO_CALLS(AS_OBJECT), TWO_CALLS(AS_TEXT)};
static const char *const calls_in_a_row[2] = {IN_A_ROW(AS_OBJECT), IN_A_ROW(AS_TEXT)};
static const char tools[] =
    "[{'type':'function','function':{'name':'f','description':'d','parameters':{"
    "'type':'object','properties':{'x':{'type':'string','description':'d'}},"
    "'required':['x']}}}]";

// ---- Rendering them ----

typedef struct prober {
    stc_chat_renderer renderer;
    json_t *arguments;
    stc_chat_layout *layout; // whose heap has the texts, and remembers a want of memory
    bool needs_system_prompt;
    stc_status first_refusal;
    stc_rendering rendering;
} prober;

typedef enum extra { PLAIN, WITH_PROMPT, WITH_TOOLS } extra;

static stc_status load(const char *sample, json_t **out_value) {
    char text[1024];
    size_t size = 0;
    for (; sample[size] && size < sizeof text; size++)
        text[size] = (char)(sample[size] == '\'' ? '"' : sample[size]);
    json_error_t error;
    return stc_json_load(text, size, 0, out_value, &error);
}

static stc_status render(prober *p, const char *messages, extra with, stc_chat_request *request) {
    STC_TRY(load(messages, &request->messages));
    if (with == WITH_TOOLS || p->renderer.needs_tools)
        STC_TRY(load(tools, &request->tools));
    if (p->needs_system_prompt &&
        json_array_insert_new(request->messages, 0,
                              json_pack("{ss ss}", "role", "system", "content", "Ks0x")))
        return stc_out_of_memory();
    return stc_render_chat(&p->renderer, *request, &p->rendering);
}

static stc_view keep(prober *p, stc_view text) {
    char *copy = STC_NEW(&p->layout->heap, char, text.size + 1);
    if (copy && text.size)
        memcpy(copy, text.bytes, (size_t)text.size);
    return (stc_view){copy, copy ? text.size : 0};
}

// Zero if the template refuses the chat.
static stc_view text_of(prober *p, const char *messages, extra with) {
    stc_chat_request request = {.arguments = p->arguments,
                                .generation_prompt = with == WITH_PROMPT};
    stc_status status = render(p, messages, with, &request);
    json_decref(request.messages);
    json_decref(request.tools);
    if (!status)
        return keep(p, stc_rendered_text(&p->rendering));
    p->layout->heap.failed |= stc_status_code(status) != STC_INVALID;
    stc_keep_first(&p->first_refusal, status);
    return (stc_view){0};
}

static stc_view after(stc_view text, const char *word) {
    return stc_view_after(text, stc_view_of(word));
}

static stc_view before(stc_view text, const char *word) {
    return stc_view_before(text, stc_view_of(word));
}

static stc_view between(stc_view text, const char *first, const char *second) {
    return before(after(text, first), second);
}

// ---- Dialects ----

static stc_view find_plain_dialect(prober *p) {
    for (int form = 0; form < 4; form++) {
        p->renderer.dialect.wants_parts = form & 1;
        p->needs_system_prompt = form & 2;
        stc_view text = text_of(p, two_rounds, PLAIN);
        if (between(after(after(text, QUESTION), REPLY), LAST_QUESTION, LAST_REPLY).bytes)
            return text;
    }
    p->renderer.dialect.wants_parts = false;
    return (stc_view){0};
}

// What follows the question in a chat with one call, or zero if the template writes no calls.
static stc_view find_call_dialect(prober *p) {
    stc_chat_dialect *dialect = &p->renderer.dialect, plain = *dialect;
    for (int form = 0; form < 6 && stc_view_has_word(p->renderer.source, "tool_calls"); form++) {
        dialect->no_content = (unsigned)form / 2;
        dialect->wants_argument_texts = form % 2;
        stc_view text = after(text_of(p, one_call[form % 2], WITH_TOOLS), QUESTION);
        if (after(text, LAST_ARGUMENT).bytes)
            return text;
    }
    *dialect = plain;
    dialect->no_content = STC_NO_CONTENT_EMPTY; // so that it is the call that is refused
    return (stc_view){0};
}

// ---- Delimiters ----

static bool has_delimiter(const stc_chat_layout *layout, stc_view text, bool opens) {
    for (int index = 0; index < layout->count; index++)
        if (layout->delimiters[index].opens == opens &&
            stc_view_find(text, layout->delimiters[index].text).size)
            return true;
    return false;
}

static stc_view add(prober *p, stc_view text, bool opens) {
    stc_chat_layout *layout = p->layout;
    text = text.size ? keep(p, text) : (stc_view){0};
    if (text.size && layout->count < STC_MOST_DELIMITERS)
        layout->delimiters[layout->count++] = (stc_delimiter){text, opens};
    return text;
}

static stc_view narrowed(stc_view text, stc_view other) {
    return other.bytes ? stc_common_start(text, other) : text;
}

// It is what every kind of reply, and any generation prompt, starts with after the question. Where
// that is nothing, it is the end of the question, as Mistral's [/INST].
static stc_view find_header(prober *p, stc_view sample, stc_view called) {
    stc_view prompted = after(text_of(p, question, WITH_PROMPT), QUESTION);
    stc_view unprompted = after(text_of(p, question, PLAIN), QUESTION);
    stc_view header = between(sample, QUESTION, REPLY);
    header = narrowed(header, between(sample, LAST_QUESTION, LAST_REPLY));
    header = narrowed(header, after(text_of(p, reasoned, PLAIN), QUESTION));
    header = narrowed(header, after(text_of(p, half_thought, PLAIN), QUESTION));
    header = narrowed(header, called);
    if (stc_common_start(prompted, unprompted).size < prompted.size)
        header = narrowed(header, prompted);
    while (header.size && header.bytes[header.size - 1] == ' ') // which the first word takes
        header.size--;
    stc_view added =
        stc_view_trim_start(stc_view_from(header, stc_common_start(header, unprompted).size));
    if (added.size)
        return added;
    header = stc_view_trim_start(header);
    stc_view end = stc_first_marker(after(sample, REPLY));
    if (stc_view_starts_with(header, end) && header.size > end.size)
        return stc_view_trim_start(stc_view_from(header, end.size));
    return header;
}

// Of a template that sets its turns apart with white space or words.
static stc_view plain_end(stc_view closing, stc_view to_question) {
    stc_view words = stc_view_trim_end(closing);
    if (closing.size)
        return words.size ? words : closing;
    return (stc_view){to_question.bytes, to_question.size - stc_view_trim_start(to_question).size};
}

// The last reply may end otherwise than those before it, as under gpt-oss, or not at all.
static void find_ends(prober *p, stc_view sample) {
    stc_chat_layout *layout = p->layout;
    stc_view to_question = between(sample, REPLY, LAST_QUESTION), last = after(sample, LAST_REPLY);
    bool ends_chat = !stc_view_trim_start(last).size;
    if (stc_view_find(last, layout->header).size)
        last = stc_view_before(last, layout->header);
    stc_view closing = stc_common_start(to_question, last), end = stc_last_marker(closing);
    if (end.size) {
        layout->end_of_turn = add(p, end, false).bytes;
        return;
    }
    stc_view next = stc_first_marker(to_question), final = stc_first_marker(last);
    bool is_marked = stc_view_starts_with(stc_view_trim_start(to_question), next);
    end = add(p, is_marked ? next : plain_end(closing, to_question), false);
    layout->is_open_ended = end.size && (is_marked || !closing.size) && !final.size;
    layout->omits_last_end = is_marked && ends_chat;
    if (final.size) {
        add(p, (stc_view){last.bytes, last.size - stc_view_past(last, final).size}, false);
        end = keep(p, final);
    }
    layout->end_of_turn = stc_view_trim_start(end).size ? end.bytes : NULL;
}

static void find_end_before_system(prober *p) {
    stc_view to_system = between(text_of(p, interrupted, PLAIN), REPLY, SYSTEM);
    if (!has_delimiter(p->layout, to_system, false))
        add(p, stc_first_marker(to_system), false);
}

static bool omits_second_header(prober *p) {
    stc_view gap = between(text_of(p, two_replies, PLAIN), REPLY, LAST_REPLY);
    stc_view rest = stc_view_after(gap, stc_view_of(p->layout->end_of_turn));
    return rest.bytes && !stc_view_trim_start(rest).size;
}

// Calls end with the first marker that is not also among them.
static void find_call_delimiters(prober *p, stc_view called) {
    bool as_text = p->renderer.dialect.wants_argument_texts;
    stc_view twice = after(text_of(p, two_calls[as_text], WITH_TOOLS), QUESTION);
    stc_view calls = before(twice, LAST_ARGUMENT);
    if (!calls.bytes)
        calls = before(called, LAST_ARGUMENT);
    stc_view rest = between(called, LAST_ARGUMENT, LAST_RESULT);
    if (!has_delimiter(p->layout, rest, false)) {
        stc_view end = stc_first_marker(rest);
        for (; stc_view_find(calls, end).size; end = stc_first_marker(rest))
            rest = stc_view_past(rest, end);
        p->layout->end_of_calls = add(p, end, false).bytes;
    }
    stc_view to_reply = between(called, LAST_RESULT, LAST_REPLY);
    if (!has_delimiter(p->layout, to_reply, true))
        add(p, stc_last_marker(to_reply), true);
    stc_view to_late_content = between(twice, LAST_RESULT, REPLY); // as under Gemma 4
    if (!has_delimiter(p->layout, to_late_content, true))
        add(p, stc_last_marker(to_late_content), true);
    stc_view to_next_call =
        between(text_of(p, calls_in_a_row[as_text], WITH_TOOLS), RESULT, LAST_ARGUMENT);
    if (!has_delimiter(p->layout, to_next_call, true)) // as under DeepSeek-V3
        add(p, stc_first_marker(to_next_call), true);
}

static stc_status learn(prober *p) {
    stc_chat_layout *layout = p->layout;
    const char *name = p->renderer.name;
    layout->sample = find_plain_dialect(p);
    if (!layout->sample.bytes && p->first_refusal)
        return stc_status_wrap(stc_status_copy(p->first_refusal),
                               "the replies cannot be found, since a chat of two plain questions "
                               "and replies fails");
    STC_REQUIRE(layout->sample.bytes,
                "%s does not write the questions and replies of a plain chat in their order, so "
                "the replies cannot be found",
                name);
    stc_view called = find_call_dialect(p);
    layout->dialect = p->renderer.dialect;
    layout->header = add(p, find_header(p, layout->sample, called), true);
    find_ends(p, layout->sample);
    STC_REQUIRE(layout->header.size, "%s writes nothing that tells where a reply starts", name);
    STC_REQUIRE(layout->count > 1, "%s writes nothing that tells where a reply ends", name);
    layout->omits_second_header = omits_second_header(p);
    if (layout->is_open_ended)
        find_end_before_system(p);
    if (called.bytes)
        find_call_delimiters(p, called);
    return STC_OK;
}

stc_status stc_chat_layout_learn(const stc_chat_renderer *renderer, json_t *arguments,
                                 stc_chat_layout *layout) {
    prober p = {.renderer = *renderer, .arguments = arguments, .layout = layout};
    p.renderer.dialect = (stc_chat_dialect){0};
    layout->why_unknown = learn(&p);
    stc_status_free(p.first_refusal);
    stc_rendering_clear(&p.rendering);
    layout->heap.failed |= stc_status_code(layout->why_unknown) == STC_OUT_OF_MEMORY;
    return stc_heap_status(&layout->heap);
}

void stc_chat_layout_clear(stc_chat_layout *layout) {
    stc_status_free(layout->why_unknown);
    stc_heap_clear(&layout->heap);
    *layout = (stc_chat_layout){0};
}
