#include "io/tokenizer/chat/render.h"

#include "io/text/utf8.h"
#include "io/tokenizer/unicode/unicode.h"

#include <inttypes.h>
#include <string.h>

// ---- Spans of valid UTF-8, handled as Python handles strings ----

typedef struct span {
    const char *text;
    int64_t size;
} span;

static span span_of(const char *text) {
    return (span){text, (int64_t)strlen(text)};
}

static span content_of(const stc_message *message) {
    return message->content ? (span){message->content, message->size} : span_of("");
}

static bool is_space(int32_t point) {
    return stc_point_is(point, &stc_white_space) || (point >= 0x1c && point <= 0x1f);
}

static bool is_line_end(int32_t point) {
    return point == '\n';
}

static span strip_start(span s, bool (*unwanted)(int32_t)) {
    for (int64_t next = 0; s.size && unwanted(stc_utf8_next(s.text, &next)); next = 0)
        s = (span){s.text + next, s.size - next};
    return s;
}

static span strip(span s, bool (*unwanted)(int32_t)) {
    for (int64_t last = s.size; s.size && unwanted(stc_utf8_previous(s.text, &last));)
        s.size = last;
    return strip_start(s, unwanted);
}

// Each gives all of a span in which there is no `mark`.
static span before_first(span s, const char *mark) {
    const char *found = memmem(s.text, (size_t)s.size, mark, strlen(mark));
    return found ? (span){s.text, found - s.text} : s;
}

static span after_last(span s, const char *mark) {
    for (span head; (head = before_first(s, mark)).size < s.size;) {
        int64_t skipped = head.size + (int64_t)strlen(mark);
        s = (span){s.text + skipped, s.size - skipped};
    }
    return s;
}

// ---- Writing ----

static void put_span(stc_rendered_chat *t, span s) {
    stc_status status = stc_buffer_append(&t->text, s.text, s.size);
    t->heap.failed = t->heap.failed || status;
    stc_status_free(status);
}

static void put(stc_rendered_chat *t, const char *text) {
    put_span(t, span_of(text));
}

static void open_turn(stc_rendered_chat *t, const char *role) {
    put(t, t->format->family->role_start);
    put(t, role);
    put(t, t->format->family->role_end);
}

static bool is_from(const stc_message *message, const char *role) {
    return strcmp(message->role, role) == 0;
}

// Qwen3 keeps the reasoning only of the turns that answer the last question, and gives the very
// last of those a block even if it has none.
static void put_thoughtful(stc_rendered_chat *t, const stc_message *message, bool answers,
                           bool last) {
    span content = content_of(message), thought = before_first(content, "</think>");
    if (message->reasoning) {
        thought = span_of(message->reasoning);
    } else if (thought.size < content.size) {
        thought = strip(after_last(thought, "<think>"), is_line_end);
        content = strip_start(after_last(content, "</think>"), is_line_end);
    } else {
        thought.size = 0;
    }
    if (answers && (last || thought.size)) {
        put(t, "<think>\n");
        put_span(t, strip(thought, is_line_end));
        put(t, "\n</think>\n\n");
        content = strip_start(content, is_line_end);
    }
    put_span(t, content);
}

// To Qwen3, a user's turn that only reports a tool's result is not a question.
static bool is_question(const stc_message *message) {
    span content = content_of(message);
    return is_from(message, "user") &&
           !(content.size && before_first(content, "<tool_response>").size == 0 &&
             after_last(content, "</tool_response>").size == 0);
}

static void put_turn(stc_rendered_chat *t, const stc_message *message, bool first, bool answers,
                     bool last) {
    const stc_chat_format *format = t->format;
    bool scored = is_from(message, "assistant");
    open_turn(t, message->role);
    if (first && format->date) {
        put(t, "Cutting Knowledge Date: December 2023\nToday Date: ");
        put(t, t->date);
        put(t, "\n\n");
    }
    if (scored)
        STC_PUSH(&t->heap, &t->marks, t->text.size);
    if (scored && format->thinks)
        put_thoughtful(t, message, answers, last);
    else
        put_span(t, format->family->trims ? strip(content_of(message), is_space)
                                          : content_of(message));
    put(t, format->family->end_of_turn);
    if (scored)
        STC_PUSH(&t->heap, &t->marks, t->text.size);
    put(t, format->family->after_turn);
}

static stc_status check_encoding(span s, const char *what) {
    int64_t valid = stc_utf8_valid_size(s.text, s.size);
    STC_REQUIRE(valid == s.size, "its %s is not UTF-8 at offset %" PRId64 "; convert it", what,
                valid);
    return STC_OK;
}

static stc_status check_message(const stc_message *message) {
    STC_REQUIRE(message->role, "it has no role");
    STC_REQUIRE(
        is_from(message, "system") || is_from(message, "user") || is_from(message, "assistant"),
        "the role \"%.60s\" is not implemented; use system, user or assistant", message->role);
    STC_REQUIRE(message->size == 0 || (message->size > 0 && message->content), "it has no content");
    STC_TRY(check_encoding(content_of(message), "content"));
    return message->reasoning ? check_encoding(span_of(message->reasoning), "reasoning") : STC_OK;
}

stc_status stc_render_chat(stc_rendered_chat *rendered, const stc_message *messages, int64_t count,
                           bool generation_prompt) {
    const stc_chat_format *format = rendered->format;
    STC_REQUIRE(count > 0, "a chat needs at least one message");
    int64_t last_question = count;
    for (int64_t index = 0; index < count; index++) {
        STC_TRY(stc_status_wrap(check_message(&messages[index]), "message %" PRId64, index + 1));
        if (is_question(&messages[index]))
            last_question = index;
    }

    if (format->family->begins_with_token && rendered->begin_token)
        put(rendered, rendered->begin_token);
    bool adds_system = format->default_system && !is_from(messages, "system");
    if (adds_system) {
        span content = span_of(format->default_system);
        stc_message system = {.role = "system", .content = content.text, .size = content.size};
        put_turn(rendered, &system, true, false, false);
    }
    for (int64_t index = 0; index < count; index++)
        put_turn(rendered, &messages[index], index == 0 && !adds_system, index > last_question,
                 index == count - 1);
    if (generation_prompt || format->always_prompts) {
        open_turn(rendered, "assistant");
        put(rendered, format->prompt_end ? format->prompt_end : "");
    }
    return stc_heap_status(&rendered->heap);
}

void stc_rendered_chat_clear(stc_rendered_chat *rendered) {
    stc_buffer_clear(&rendered->text);
    stc_heap_clear(&rendered->heap);
}
