// A conversation as the text that transformers' apply_chat_template gives.
#ifndef STC_IO_TOKENIZER_CHAT_RENDER_H
#define STC_IO_TOKENIZER_CHAT_RENDER_H

#include "io/jinja/jinja.h"
#include "io/tokenizer/chat/markers.h"

// What a template is asked to lay out. It borrows the values, none of which is changed.
typedef struct stc_chat_request {
    json_t *messages;          // a list of objects, each with a "role"
    json_t *tools, *documents; // lists, or NULL
    json_t *arguments;         // chat_template_kwargs, or NULL
    bool generation_prompt;
} stc_chat_request;

// For one that owns its values.
void stc_chat_request_release(stc_chat_request *request);

// The form in which a template takes what data may give in several.
typedef struct stc_chat_dialect {
    enum { STC_NO_CONTENT_OMITTED, STC_NO_CONTENT_EMPTY, STC_NO_CONTENT_NULL } no_content;
    bool wants_parts;          // a content is a list of {"type": "text", "text": ...}
    bool wants_argument_texts; // a call's arguments are JSON in a string
} stc_chat_dialect;

typedef struct stc_chat_renderer {
    stc_template *template;
    stc_view source;
    const char *name;  // for errors
    json_t *variables; // the special tokens
    stc_render_options options;
    stc_chat_dialect dialect;
    bool needs_tools; // it is only ever given chats that have some
} stc_chat_renderer;

// Clear the rendering even if this fails.
STC_MUST_USE stc_status stc_render_chat(const stc_chat_renderer *renderer, stc_chat_request request,
                                        stc_rendering *rendering);

static inline stc_view stc_rendered_text(const stc_rendering *rendering) {
    return (stc_view){rendering->text.bytes ? rendering->text.bytes : "", rendering->text.size};
}

static inline stc_view stc_string_view(const json_t *string) {
    return (stc_view){json_string_value(string), (int64_t)json_string_length(string)};
}

bool stc_message_is_from(const json_t *message, const char *role);

// The object of a tool or a call that has its "name".
json_t *stc_function_of(json_t *tool_or_call);

// Takes `value`, which is NULL if there was no memory for it.
STC_MUST_USE stc_status stc_set_member(json_t *object, const char *key, json_t *value);

// It shares the values within. Unlike json_copy, it never gives less than all, but NULL.
json_t *stc_copy_container(const json_t *object_or_array);

#endif
