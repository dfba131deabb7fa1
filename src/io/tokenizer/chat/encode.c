#include "io/json/json.h"
#include "io/text/utf8.h"
#include "io/tokenizer/chat/chat.h"
#include "io/tokenizer/chat/dropped.h"
#include "io/tokenizer/chat/replies.h"
#include "io/tokenizer/chat/request.h"
#include "io/tokenizer/tokenizer.h"

#include <inttypes.h>
#include <string.h>

typedef struct encoding {
    const stc_tokenizer *tokenizer;
    stc_chat_request request;
    stc_chat_layout layout; // under the request's arguments, if it has any
    stc_rendering rendering;
    stc_text_ranges replies;
    stc_heap heap;
    stc_encoder *encoder, *scratch;
} encoding;

// ---- Tokens and labels ----
//
// A rendered chat is encoded as one text, for a token may span the end of a header and the start of
// a content. A place in it is measured as the length of the spellings of the tokens that the text
// up to there would have alone. That does not depend on how the text is cut into tokens.

static int64_t spelled_size(const stc_tokenizer *tokenizer, const stc_tokens *tokens,
                            int64_t first) {
    int64_t size = 0;
    for (int64_t index = first; index < tokens->count; index++)
        size += (int64_t)strlen(tokenizer->entries[tokens->ids[index]].spelling);
    return size;
}

// Turns the replies' bounds from offsets into places, on the way.
static stc_status encode_and_measure(encoding *e, stc_tokens *tokens) {
    stc_view text = stc_rendered_text(&e->rendering);
    int64_t fed = 0, place = 0;
    STC_TRY(stc_encoder_create(e->tokenizer, STC_BARE, &e->encoder));
    STC_TRY(stc_encoder_create(e->tokenizer, STC_BARE, &e->scratch));
    for (int index = 0; index < 2 * e->replies.count; index++) {
        stc_text_range *reply = &e->replies.items[index / 2];
        int64_t *bound = index % 2 ? &reply->end : &reply->start, first = tokens->count;
        STC_TRY(stc_encoder_feed(e->encoder, text.bytes + fed, *bound - fed, false, tokens));
        fed = *bound;
        place += spelled_size(e->tokenizer, tokens, first);
        int64_t certain = tokens->count;
        STC_TRY(stc_encoder_peek(e->encoder, e->scratch, tokens));
        *bound = place + spelled_size(e->tokenizer, tokens, certain);
        tokens->count = certain;
    }
    return stc_encoder_feed(e->encoder, text.bytes + fed, text.size - fed, true, tokens);
}

// A token is scored if any of it lies in a reply.
static stc_status put_labels(const encoding *e, const stc_tokens *tokens, int64_t first,
                             stc_tokens *labels) {
    STC_TRY(stc_tokens_reserve(labels, tokens->count - first));
    int64_t place = 0;
    int reply = 0;
    for (int64_t index = first; index < tokens->count; index++) {
        while (reply < e->replies.count && e->replies.items[reply].end <= place)
            reply++;
        int32_t id = tokens->ids[index];
        place += (int64_t)strlen(e->tokenizer->entries[id].spelling);
        bool scored = reply < e->replies.count && e->replies.items[reply].start < place;
        labels->ids[labels->count++] = scored ? id : STC_NOT_SCORED;
    }
    return STC_OK;
}

// ---- A request ----

// Where only the next turn's header ends a reply, the last gets that header too, or a chat of one
// round would teach no stop. TRL's variants of such templates for training add the same.
static stc_status end_last_reply(encoding *e, const stc_chat_layout *layout, const bool *scored) {
    size_t last = json_array_size(e->request.messages) - 1;
    const json_t *message = json_array_get(e->request.messages, last);
    bool calls = layout->end_of_calls && json_object_get(message, "tool_calls");
    stc_view end = stc_view_of(calls ? layout->end_of_calls : layout->end_of_turn),
             text = stc_rendered_text(&e->rendering);
    if (!layout->omits_last_end || e->request.generation_prompt ||
        !stc_message_is_from(message, "assistant") ||
        (calls && stc_view_ends_with(stc_view_trim_end(text), end)))
        return STC_OK;
    if (!scored || scored[last])
        (void)STC_PUSH(&e->heap, &e->replies, (stc_text_range){text.size, text.size + end.size});
    STC_TRY(stc_heap_status(&e->heap));
    return stc_buffer_append(&e->rendering.text, end.bytes, end.size);
}

// Arguments such as `thinking` may change a reply's header.
static stc_status lay_out(encoding *e, const stc_chat *chat, const bool *scored, bool is_labelled) {
    bool has_own = e->request.tools && chat->for_tools.renderer.source.bytes;
    const stc_chat_template *template = has_own ? &chat->for_tools : &chat->usual;
    STC_TRY(stc_status_copy(template->why_unusable));
    stc_chat_renderer renderer = template->renderer;
    const stc_chat_layout *layout = &template->layout;
    if (e->request.arguments) {
        STC_TRY(stc_chat_layout_learn(&renderer, e->request.arguments, &e->layout));
        layout = &e->layout;
    }
    renderer.dialect = layout->dialect;
    STC_TRY(stc_chat_request_adapt(&e->request, renderer.dialect));
    STC_TRY(stc_render_chat(&renderer, e->request, &e->rendering));
    STC_TRY(stc_check_nothing_is_dropped(&renderer, e->request, stc_rendered_text(&e->rendering)));
    if (is_labelled)
        STC_TRY(stc_find_replies(&renderer, layout, e->request, scored, &e->rendering, &e->heap,
                                 &e->replies));
    return end_last_reply(e, layout, scored);
}

stc_status stc_chat_encode_request(const stc_chat *chat, stc_chat_request request,
                                   const bool *scored, stc_tokens *tokens, stc_tokens *labels) {
    encoding e = {.tokenizer = chat->tokenizer};
    int64_t first = tokens->count;
    stc_status status = stc_chat_request_parse(request, &e.request);
    if (!status)
        status = lay_out(&e, chat, scored, labels != NULL);
    if (!status)
        status = encode_and_measure(&e, tokens);
    if (!status && labels)
        status = put_labels(&e, tokens, first, labels);
    if (status)
        tokens->count = first;
    stc_encoder_destroy(e.scratch);
    stc_encoder_destroy(e.encoder);
    stc_heap_clear(&e.heap);
    stc_rendering_clear(&e.rendering);
    stc_chat_layout_clear(&e.layout);
    stc_chat_request_release(&e.request);
    return status;
}

// ---- The public forms ----

static stc_status put_text(json_t *message, const char *key, stc_view text, const char *what) {
    int64_t valid = stc_utf8_valid_size(text.bytes, text.size);
    STC_REQUIRE(valid == text.size, "its %s is not UTF-8 at offset %" PRId64 "; convert it", what,
                valid);
    return stc_set_member(message, key, json_stringn_nocheck(text.bytes, (size_t)text.size));
}

static stc_status add_message(json_t *messages, const stc_message *given) {
    const char *role = given->role;
    STC_REQUIRE(role, "it has no role");
    STC_REQUIRE(!strcmp(role, "system") || !strcmp(role, "user") || !strcmp(role, "assistant"),
                "the role \"%.60s\" is not implemented; use system, user or assistant", role);
    STC_REQUIRE(given->size == 0 || (given->size > 0 && given->content), "it has no content");
    json_t *message = json_pack("{ss}", "role", role);
    if (json_array_append_new(messages, message))
        return stc_out_of_memory();
    stc_view content = {given->size ? given->content : "", given->size};
    STC_TRY(put_text(message, "content", content, "content"));
    return given->reasoning
               ? put_text(message, "reasoning_content", stc_view_of(given->reasoning), "reasoning")
               : STC_OK;
}

stc_status stc_chat_encode(const stc_chat *chat, const stc_message *messages, int64_t count,
                           bool generation_prompt, stc_tokens *tokens, stc_tokens *labels) {
    stc_chat_request request = {.messages = json_array(), .generation_prompt = generation_prompt};
    stc_status status = request.messages ? STC_OK : stc_out_of_memory();
    for (int64_t index = 0; index < count && !status; index++)
        status = stc_status_wrap(add_message(request.messages, &messages[index]),
                                 "message %" PRId64, index + 1);
    if (!status)
        status = stc_chat_encode_request(chat, request, NULL, tokens, labels);
    json_decref(request.messages);
    return status;
}

stc_status stc_chat_encode_json(const stc_chat *chat, const char *json, int64_t size,
                                bool generation_prompt, stc_tokens *tokens, stc_tokens *labels) {
    json_t *object = NULL;
    STC_REQUIRE(json && size > 0, "the chat is empty; give an object with \"messages\"");
    STC_TRY(stc_json_parse("the chat", json, (size_t)size, &object));
    stc_chat_request request = {json_object_get(object, "messages"),
                                json_object_get(object, "tools"),
                                json_object_get(object, "documents"),
                                json_object_get(object, "chat_template_kwargs"), generation_prompt};
    stc_status status = stc_chat_encode_request(chat, request, NULL, tokens, labels);
    json_decref(object);
    return status;
}
