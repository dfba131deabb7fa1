#include "io/tokenizer/chat/dropped.h"

#include "base/heap.h"
#include "io/tokenizer/chat/tags.h"

typedef struct witness {
    const char *list;   // that has it
    int message, index; // either may be -1
    bool is_written;
} witness;

typedef struct audit {
    stc_tag_key key;
    stc_buffer scratch;
    stc_heap heap;
    STC_LIST(witness) witnesses;
} audit;

// The first that is not blank, which under an object is one of these keys if it has any.
static json_t *telling_string(json_t *value) {
    static const char *const keys[] = {"function", "name", "text", "content"};
    if (json_is_string(value))
        return stc_view_trim_end(stc_string_view(value)).size ? value : NULL;
    json_t *found = NULL;
    for (int index = 0; index < STC_COUNT(keys) && !found && json_is_object(value); index++)
        found = telling_string(json_object_get(value, keys[index]));
    for (size_t at = 0; at < json_array_size(value) && !found; at++)
        found = telling_string(json_array_get(value, at));
    for (void *at = json_object_iter(value); at && !found; at = json_object_iter_next(value, at))
        found = telling_string(json_object_iter_value(at));
    return found;
}

static stc_status add_witness(audit *a, json_t *value, witness where) {
    json_t *string = telling_string(value);
    STC_REQUIRE(string || where.index < 0, "\"%s\"[%d] has no name or other text; remove it",
                where.list, where.index);
    if (!string)
        return STC_OK;
    stc_buffer *tagged = &a->scratch;
    tagged->size = 0;
    STC_TRY(stc_buffer_append(tagged, json_string_value(string), stc_string_view(string).size));
    STC_TRY(stc_put_tag(tagged, &a->key, a->witnesses.count));
    if (json_string_setn_nocheck(string, tagged->bytes, (size_t)tagged->size))
        return stc_out_of_memory();
    (void)STC_PUSH(&a->heap, &a->witnesses, where);
    return stc_heap_status(&a->heap);
}

static stc_status add_witnesses(audit *a, const json_t *items, const char *list, int message) {
    for (size_t at = 0; at < json_array_size(items); at++)
        STC_TRY(
            add_witness(a, json_array_get(items, at), (witness){list, message, (int)at, false}));
    return STC_OK;
}

static bool has_anything_to_lose(stc_chat_request request) {
    for (size_t at = 0; at < json_array_size(request.messages); at++) {
        const json_t *message = json_array_get(request.messages, at);
        if (stc_message_is_from(message, "tool") || json_object_get(message, "tool_calls") ||
            json_object_get(message, "tools"))
            return true;
    }
    return request.tools || request.documents;
}

static stc_status tag_copy(audit *a, stc_chat_request request, stc_chat_request *copy) {
    copy->messages = json_deep_copy(request.messages);
    copy->tools = json_deep_copy(request.tools);
    copy->documents = json_deep_copy(request.documents);
    copy->arguments = json_incref(request.arguments);
    if (!copy->messages || !copy->tools != !request.tools || !copy->documents != !request.documents)
        return stc_out_of_memory();
    STC_TRY(add_witnesses(a, copy->tools, "tools", -1));
    STC_TRY(add_witnesses(a, copy->documents, "documents", -1));
    for (int at = 0; at < (int)json_array_size(copy->messages); at++) {
        const json_t *message = json_array_get(copy->messages, (size_t)at);
        STC_TRY(add_witnesses(a, json_object_get(message, "tool_calls"), "tool_calls", at));
        STC_TRY(
            add_witness(a, json_object_get(message, "tools"), (witness){"tools", at, -1, false}));
        if (stc_message_is_from(message, "tool"))
            STC_TRY(add_witness(a, json_object_get(message, "content"),
                                (witness){NULL, at, -1, false}));
    }
    return STC_OK;
}

static stc_status refuse(witness lost, const char *name) {
    static const char way_out[] = "remove it, or give --chat-template one that has a place for it";
    STC_REQUIRE(lost.list, "message %d is a tool's result, which %s leaves out; %s",
                lost.message + 1, name, way_out);
    STC_REQUIRE(lost.message >= 0, "\"%s\"[%d] is left out by %s; %s", lost.list, lost.index, name,
                way_out);
    STC_REQUIRE(lost.index >= 0, "message %d has \"%s\", which %s leaves out; %s", lost.message + 1,
                lost.list, name, way_out);
    return stc_fail(STC_INVALID, "message %d has \"%s\"[%d], which %s leaves out; %s",
                    lost.message + 1, lost.list, lost.index, name, way_out);
}

static stc_status find_witnesses(audit *a, stc_view text, const char *name) {
    stc_view before;
    for (int number; (number = stc_take_tag(&text, &a->key, &before)) >= 0;)
        if (number < a->witnesses.count)
            a->witnesses.items[number].is_written = true;
    for (int index = 0; index < a->witnesses.count; index++)
        if (!a->witnesses.items[index].is_written)
            return refuse(a->witnesses.items[index], name);
    return STC_OK;
}

stc_status stc_check_nothing_is_dropped(const stc_chat_renderer *renderer, stc_chat_request request,
                                        stc_view text) {
    if (!stc_template_mentions(renderer->template, "tools"))
        request.tools = NULL;
    if (!has_anything_to_lose(request))
        return STC_OK;
    audit a = {.key = stc_choose_tag_key(text)};
    stc_chat_request copy = {.generation_prompt = request.generation_prompt};
    stc_rendering rendering = {0};
    stc_status status = tag_copy(&a, request, &copy);
    if (!status)
        status = stc_render_chat(renderer, copy, &rendering);
    if (!status)
        status = find_witnesses(&a, stc_rendered_text(&rendering), renderer->name);
    stc_rendering_clear(&rendering);
    stc_chat_request_release(&copy);
    stc_buffer_clear(&a.scratch);
    stc_heap_clear(&a.heap);
    return status;
}
