#include "io/tokenizer/chat/render.h"

#include "base/status.h"

#include <string.h>

bool stc_message_is_from(const json_t *message, const char *role) {
    const char *own = json_string_value(json_object_get(message, "role"));
    return own && strcmp(own, role) == 0;
}

json_t *stc_function_of(json_t *tool_or_call) {
    json_t *function = json_object_get(tool_or_call, "function");
    return json_is_object(function) ? function : tool_or_call;
}

stc_status stc_set_member(json_t *object, const char *key, json_t *value) {
    return json_object_set_new_nocheck(object, key, value) ? stc_out_of_memory() : STC_OK;
}

json_t *stc_copy_container(const json_t *object_or_array) {
    json_t *original = (json_t *)object_or_array;
    json_t *copy = json_is_array(original) ? json_array() : json_object();
    if (!(json_is_array(original) ? json_array_extend : json_object_update)(copy, original))
        return copy;
    json_decref(copy);
    return NULL;
}

void stc_chat_request_release(stc_chat_request *request) {
    json_decref(request->messages);
    json_decref(request->tools);
    json_decref(request->documents);
    json_decref(request->arguments);
}

// ---- Contents ----

// A new reference, or NULL for want of memory.
static json_t *in_dialect(stc_chat_dialect dialect, json_t *message) {
    json_t *content = json_object_get(message, "content");
    if (content ? !dialect.wants_parts || !json_is_string(content)
                : dialect.no_content == STC_NO_CONTENT_OMITTED)
        return json_incref(message);
    json_t *copy = stc_copy_container(message);
    json_t *replacement = content ? json_pack("[{ss sO}]", "type", "text", "text", content)
                          : dialect.no_content == STC_NO_CONTENT_NULL ? json_null()
                                                                      : json_string("");
    if (!json_object_set_new(copy, "content", replacement))
        return copy;
    json_decref(copy);
    return NULL;
}

static stc_status put_messages(stc_chat_dialect dialect, const json_t *messages,
                               json_t *variables) {
    json_t *list = json_array();
    STC_TRY(stc_set_member(variables, "messages", list));
    for (size_t at = 0; at < json_array_size(messages); at++)
        if (json_array_append_new(list, in_dialect(dialect, json_array_get(messages, at))))
            return stc_out_of_memory();
    return STC_OK;
}

// ---- The whole ----

static json_t *or_none(json_t *value) {
    return value ? json_incref(value) : json_null();
}

static stc_status put_request(const stc_chat_renderer *renderer, stc_chat_request request,
                              json_t *variables) {
    if (request.arguments && json_object_update(variables, request.arguments))
        return stc_out_of_memory();
    STC_TRY(put_messages(renderer->dialect, request.messages, variables));
    STC_TRY(stc_set_member(variables, "tools", or_none(request.tools)));
    STC_TRY(stc_set_member(variables, "documents", or_none(request.documents)));
    return stc_set_member(variables, "add_generation_prompt",
                          json_boolean(request.generation_prompt));
}

stc_status stc_render_chat(const stc_chat_renderer *renderer, stc_chat_request request,
                           stc_rendering *rendering) {
    json_t *variables = stc_copy_container(renderer->variables);
    stc_status status = variables ? put_request(renderer, request, variables) : stc_out_of_memory();
    if (!status)
        status = stc_template_render(renderer->template, variables, &renderer->options, rendering);
    json_decref(variables);
    return stc_status_code(status) == STC_INVALID ? stc_status_wrap(status, "%s", renderer->name)
                                                  : status;
}
