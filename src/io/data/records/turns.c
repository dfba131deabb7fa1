#include "io/data/records/turns.h"

#include "io/data/records/format.h"
#include "io/text/buffer.h"
#include "io/tokenizer/chat/chat.h"
#include "io/tokenizer/chat/request.h"

#include <string.h>
#include <strings.h>

// As OpenAI, Axolotl and ms-swift say whether a turn is scored.
static const char *const weight_keys[] = {"weight", "train",      "training",
                                          "loss",   "loss_scale", NULL};

// ---- Contents ----

static stc_status append_part(json_t *part, json_t *ignored, stc_buffer *joined) {
    STC_REQUIRE(json_is_object(part), "it is %s, not an object with \"type\" and \"text\"",
                stc_value_kind(part));
    stc_members members = stc_members_of(part);
    const char *type = json_string_value(stc_member_take(&members, "type"));
    STC_REQUIRE(!type || strcmp(type, "text") == 0,
                "its type is \"%.40s\", but these models take only text; remove the part", type);
    for (const char *const *key = weight_keys; *key; key++)
        STC_REQUIRE(!stc_member_peek(&members, *key),
                    "it has \"%s\", but a turn is scored whole or not at all; put the key on the "
                    "turn, or give \"segments\"",
                    *key);
    json_t *text = NULL;
    STC_TRY(stc_member_string(&members, "text", &text));
    STC_TRY(stc_members_finish(&members, "a part", ignored));
    return stc_buffer_append(joined, json_string_value(text), (int64_t)json_string_length(text));
}

// A content may be a list of parts, as OpenAI's chats allow. It gives a new reference.
static stc_status join_parts(const json_t *parts, const char *key, json_t *ignored,
                             json_t **out_string) {
    stc_buffer joined = {0};
    stc_status status = STC_OK;
    for (size_t at = 0; at < json_array_size(parts) && !status; at++)
        status = stc_status_wrap(append_part(json_array_get(parts, at), ignored, &joined),
                                 "\"%s\"[%zu]", key, at);
    if (!status)
        *out_string = json_stringn(joined.size ? joined.bytes : "", (size_t)joined.size);
    stc_buffer_clear(&joined);
    return status;
}

// A tool's result may be any value, and a turn that makes calls needs no content.
static stc_status put_content(stc_conversation *c, stc_members *turn, const char *key,
                              json_t *message) {
    json_t *content = stc_member_take(turn, key);
    bool is_result = stc_message_is_from(message, "tool");
    if (json_is_array(content) &&
        (!is_result || json_object_get(json_array_get(content, 0), "type"))) {
        STC_TRY(join_parts(content, key, c->record->ignored, &content));
        return stc_set_member(message, "content", content);
    }
    if (!content && !stc_value_is_empty(stc_member_peek(turn, "tool_calls")))
        return STC_OK;
    STC_TRY(content && is_result ? stc_member_whole(turn, key, &content)
                                 : stc_member_string(turn, key, &content));
    return stc_set_member(message, "content", json_incref(content));
}

// ---- Turns ----

static const char *usual_role(const char *role) {
    static const char *const synonyms[][2] = {
        {"user", "user"},        {"human", "user"},      {"assistant", "assistant"},
        {"gpt", "assistant"},    {"model", "assistant"}, {"system", "system"},
        {"developer", "system"}, {"tool", "tool"},       {"ipython", "tool"}};
    for (int index = 0; index < STC_COUNT(synonyms); index++)
        if (strcasecmp(role, synonyms[index][0]) == 0)
            return synonyms[index][1];
    return role;
}

static bool template_mentions(const stc_conversation *c, const char *word) {
    return c->rules->chat && stc_chat_mentions(c->rules->chat, word);
}

// The template also gets it under the first two of these keys.
static bool shows_reasoning(const stc_conversation *c, const char *key) {
    return template_mentions(c, "reasoning_content") || template_mentions(c, "thinking") ||
           template_mentions(c, key);
}

static stc_status put_reasoning(const stc_conversation *c, stc_members *turn, json_t *message) {
    const char *key = stc_reasoning_key(turn->object);
    if (!key || !shows_reasoning(c, key))
        return STC_OK;
    json_t *reasoning = NULL;
    STC_TRY(stc_member_string(turn, key, &reasoning));
    return stc_set_member(message, key, json_incref(reasoning));
}

// The template gets them all. Those that it does not mention are told of as ignored.
static stc_status put_other_keys(const stc_conversation *c, stc_members *turn, json_t *message) {
    json_t *object = turn->object;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        bool is_of_tools = strcmp(key, "tool_calls") == 0 || strcmp(key, "tools") == 0;
        if (stc_member_was_read(turn, key) || json_is_null(value) ||
            json_object_get(message, key) || (is_of_tools && stc_value_is_empty(value)))
            continue;
        bool names_call = stc_message_is_from(message, "tool") &&
                          (strcmp(key, "name") == 0 || strcmp(key, "tool_call_id") == 0);
        if (is_of_tools || names_call || template_mentions(c, key))
            STC_TRY(stc_member_whole(turn, key, &value));
        STC_TRY(stc_set_member(message, key, json_incref(value)));
    }
    return STC_OK;
}

static stc_status take_weight(stc_conversation *c, stc_members *turn, const char *role,
                              bool may_score) {
    bool is_reply = strcmp(role, "assistant") == 0;
    bool scored = is_reply, masked = false;
    STC_TRY(stc_member_weight(turn, weight_keys, &scored));
    STC_TRY(stc_member_weight(turn, (const char *const[]){"masked", NULL}, &masked)); // torchtune's
    STC_REQUIRE(is_reply || !scored,
                "its \"%s\" asks that a turn of the %.40s be scored, but only the assistant's can "
                "be; remove the key, or give \"segments\"",
                stc_member_choose(turn, weight_keys), role);
    (void)STC_PUSH(&c->heap, &c->scored, may_score && scored && !masked);
    return stc_heap_status(&c->heap);
}

// It has "role" and "content", or ShareGPT's "from" and "value".
static stc_status read_turn(stc_conversation *c, json_t *object, bool may_score) {
    STC_REQUIRE(json_is_object(object), "it is %s, not an object with \"role\" and \"content\"",
                stc_value_kind(object));
    stc_members turn = stc_members_of(object);
    bool is_shared = !stc_member_peek(&turn, "role") && stc_member_peek(&turn, "from");
    json_t *role = NULL;
    STC_TRY(stc_check_turn_keys(&turn));
    STC_TRY(stc_member_string(&turn, is_shared ? "from" : "role", &role));
    const char *role_name = usual_role(json_string_value(role));
    json_t *message = json_pack("{ss}", "role", role_name);
    if (json_array_append_new(c->request.messages, message))
        return stc_out_of_memory();
    STC_TRY(put_content(c, &turn, is_shared ? "value" : "content", message));
    STC_TRY(put_reasoning(c, &turn, message));
    STC_TRY(take_weight(c, &turn, role_name, may_score));
    STC_TRY(put_other_keys(c, &turn, message));
    return stc_members_finish(&turn, "a turn", c->record->ignored);
}

stc_status stc_read_turns(stc_conversation *c, stc_turns turns, bool may_score) {
    for (size_t at = 0; at < json_array_size(turns.list); at++)
        STC_TRY(stc_status_wrap(read_turn(c, json_array_get(turns.list, at), may_score),
                                "\"%s\"[%zu]", turns.key, at));
    return STC_OK;
}

// ---- Comparing ----

static bool same_value(const json_t *a, const json_t *b) {
    return (stc_value_is_empty(a) && stc_value_is_empty(b)) || json_equal(a, b);
}

static const json_t *shown_reasoning(const stc_conversation *c, const json_t *message) {
    const char *key = stc_reasoning_key(message);
    return key && shows_reasoning(c, key) ? json_object_get(message, key) : NULL;
}

bool stc_same_turn(const stc_conversation *c, const json_t *a, const json_t *b) {
    static const char *const keys[] = {"role", "content", "tool_calls"};
    for (int index = 0; index < STC_COUNT(keys); index++)
        if (!same_value(json_object_get(a, keys[index]), json_object_get(b, keys[index])))
            return false;
    return same_value(shown_reasoning(c, a), shown_reasoning(c, b));
}
