#include "io/tokenizer/chat/request.h"

#include "base/status.h"
#include "io/json/json.h"

#include <string.h>

// ---- JSON in strings ----

// A new reference, which is NULL for null and for a blank string.
static stc_status unpack(json_t *value, const char *key, json_t **out_value) {
    stc_view text = stc_string_view(value);
    *out_value = json_is_string(value) || json_is_null(value) ? NULL : json_incref(value);
    if (!stc_view_trim_end(text).size)
        return STC_OK;
    json_error_t error;
    STC_TRY(stc_json_check_limits(key, text.bytes, (size_t)text.size));
    STC_TRY(stc_json_load(text.bytes, (size_t)text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL,
                          out_value, &error));
    STC_REQUIRE(*out_value, "\"%s\" is a string, but not valid JSON: %s, at its character %d", key,
                error.text, error.position);
    if (json_is_null(*out_value))
        *out_value = NULL;
    return STC_OK;
}

static void release(json_t **value) {
    json_decref(*value);
    *value = NULL;
}

// With no items it is NULL.
static stc_status unpack_list(json_t *value, const char *key, json_t **out_list) {
    STC_TRY(unpack(value, key, out_list));
    STC_REQUIRE(!*out_list || json_is_array(*out_list), "\"%s\" must be a list of objects", key);
    for (size_t at = 0; at < json_array_size(*out_list); at++)
        STC_REQUIRE(json_is_object(json_array_get(*out_list, at)), "\"%s\"[%zu] must be an object",
                    key, at);
    if (!json_array_size(*out_list))
        release(out_list);
    return STC_OK;
}

static stc_status copy_members_but_nulls(json_t *object, json_t **out_copy) {
    *out_copy = json_object();
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (!json_is_null(json_object_iter_value(at)))
            STC_TRY(stc_set_member(*out_copy, json_object_iter_key(at),
                                   json_incref(json_object_iter_value(at))));
    return *out_copy ? STC_OK : stc_out_of_memory();
}

// TRL has no other way to give documents.
static stc_status parse_arguments(json_t *object, stc_chat_request *request) {
    static const char *const taken[] = {"messages", "tools", "add_generation_prompt",
                                        "continue_final_message", "chat_template"};
    STC_REQUIRE(json_is_object(object), "\"chat_template_kwargs\" must be an object");
    STC_TRY(copy_members_but_nulls(object, &request->arguments));
    for (int index = 0; index < STC_COUNT(taken); index++)
        STC_REQUIRE(!json_object_get(request->arguments, taken[index]),
                    "\"chat_template_kwargs\" has \"%s\", which it cannot set; remove it",
                    taken[index]);
    if (!request->documents)
        STC_TRY(
            unpack_list(json_object_get(object, "documents"), "documents", &request->documents));
    json_object_del(request->arguments, "documents");
    if (!json_object_size(request->arguments))
        release(&request->arguments);
    return STC_OK;
}

stc_status stc_chat_request_parse(stc_chat_request given, stc_chat_request *out_request) {
    *out_request = (stc_chat_request){.messages = json_incref(given.messages),
                                      .generation_prompt = given.generation_prompt};
    STC_REQUIRE(json_array_size(given.messages), "a chat needs at least one message");
    STC_TRY(unpack_list(given.tools, "tools", &out_request->tools));
    STC_TRY(unpack_list(given.documents, "documents", &out_request->documents));
    json_t *arguments = NULL;
    stc_status status = unpack(given.arguments, "chat_template_kwargs", &arguments);
    if (!status && arguments)
        status = parse_arguments(arguments, out_request);
    json_decref(arguments);
    return status;
}

// ---- Tool calls ----

// As Python spaces and spells it.
static stc_status write_as_json(json_t *value, json_t **out_string) {
    static const char source[] = "{{ value | tojson }}";
    stc_template *template = NULL;
    stc_rendering rendering = {0};
    json_t *variables = json_pack("{sO}", "value", value);
    stc_status status =
        variables ? stc_template_parse(source, sizeof source - 1, &template) : stc_out_of_memory();
    if (!status)
        status = stc_template_render(template, variables, &(stc_render_options){0}, &rendering);
    if (!status)
        *out_string = json_stringn_nocheck(rendering.text.bytes, (size_t)rendering.text.size);
    stc_rendering_clear(&rendering);
    stc_template_destroy(template);
    json_decref(variables);
    return status;
}

// Most templates would write OpenAI's string as a string within JSON, which no model answers with.
static stc_status adapt_arguments(json_t *function, bool wants_text) {
    json_t *given = json_object_get(function, "arguments"), *object = NULL, *text = NULL;
    STC_TRY(unpack(given, "arguments", &object));
    bool keeps_text = wants_text && object && json_is_string(given);
    object = object ? object : json_object();
    stc_status status = object ? STC_OK : stc_out_of_memory();
    if (object && !json_is_object(object))
        status = stc_fail(STC_INVALID, "\"arguments\" must be an object, or one in a string");
    if (!status && wants_text && !keeps_text)
        status = write_as_json(object, &text);
    if (!status && !keeps_text)
        status = stc_set_member(function, "arguments", wants_text ? text : json_incref(object));
    json_decref(object);
    return status;
}

// Replaces it with a copy.
static stc_status adapt_call(json_t *calls, size_t at, bool wants_text) {
    json_t *call = NULL, *function = NULL;
    stc_status status = copy_members_but_nulls(json_array_get(calls, at), &call);
    json_array_set_new(calls, at, call);
    STC_TRY(status);
    function = stc_function_of(call);
    if (function != call) {
        function = stc_copy_container(function);
        STC_TRY(stc_set_member(call, "function", function));
    }
    STC_REQUIRE(json_string_length(json_object_get(function, "name")),
                "it needs a \"name\", or a \"function\" that has one");
    return adapt_arguments(function, wants_text);
}

static stc_status adapt_calls(json_t *message, bool wants_text) {
    json_t *given = NULL;
    stc_status status = unpack_list(json_object_get(message, "tool_calls"), "tool_calls", &given);
    json_t *calls = !status && given ? stc_copy_container(given) : NULL;
    if (!status && given)
        status = stc_set_member(message, "tool_calls", calls);
    else
        json_object_del(message, "tool_calls");
    json_decref(given);
    STC_TRY(status);
    STC_REQUIRE(!calls || stc_message_is_from(message, "assistant"),
                "it has \"tool_calls\", which only the assistant makes");
    for (size_t at = 0; at < json_array_size(calls); at++)
        STC_TRY(stc_status_wrap(adapt_call(calls, at, wants_text), "\"tool_calls\"[%zu]", at));
    return STC_OK;
}

// ---- Messages ----

const char *stc_reasoning_key(const json_t *message) {
    static const char *const keys[] = {"reasoning_content", "reasoning", "thinking"};
    for (int index = 0; index < STC_COUNT(keys); index++) {
        const json_t *value = json_object_get(message, keys[index]);
        if (value && !json_is_null(value))
            return keys[index];
    }
    return NULL;
}

static stc_status share_reasoning(json_t *message) {
    const char *key = stc_reasoning_key(message);
    json_t *reasoning = key ? json_object_get(message, key) : NULL;
    if (reasoning && !json_object_get(message, "thinking"))
        STC_TRY(stc_set_member(message, "thinking", json_incref(reasoning)));
    return reasoning ? stc_set_member(message, "reasoning_content", json_incref(reasoning))
                     : STC_OK;
}

// Many templates would write any role, and a misspelt assistant would then not be scored.
static stc_status check_role(const json_t *message) {
    const char *role = json_string_value(json_object_get(message, "role"));
    STC_REQUIRE(role, "it has no role");
    STC_REQUIRE(stc_message_is_from(message, "system") || stc_message_is_from(message, "user") ||
                    stc_message_is_from(message, "assistant") ||
                    stc_message_is_from(message, "tool"),
                "the role \"%.60s\" is not implemented; use system, user, assistant or tool", role);
    return STC_OK;
}

static stc_status adapt_message(json_t *given, stc_chat_dialect dialect, json_t *messages) {
    json_t *message = NULL;
    stc_status status = copy_members_but_nulls(given, &message);
    if (json_array_append_new(messages, message) && !status)
        status = stc_out_of_memory();
    STC_TRY(status);
    STC_TRY(check_role(message));
    STC_TRY(share_reasoning(message));
    STC_TRY(adapt_calls(message, dialect.wants_argument_texts));
    STC_REQUIRE(json_object_get(message, "content") || json_object_get(message, "tool_calls"),
                "it has no content");
    return STC_OK;
}

stc_status stc_chat_request_adapt(stc_chat_request *request, stc_chat_dialect dialect) {
    json_t *given = request->messages;
    request->messages = json_array();
    stc_status status = STC_OK;
    for (size_t at = 0; at < json_array_size(given) && !status; at++)
        status =
            stc_status_wrap(adapt_message(json_array_get(given, at), dialect, request->messages),
                            "message %zu", at + 1);
    json_decref(given);
    return status;
}
