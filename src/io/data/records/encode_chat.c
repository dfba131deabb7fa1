// Chats: OpenAI's "messages", ShareGPT's "conversations", and TRL's lists of "prompt" and
// "completion".
#include "io/data/records/encoders.h"

#include <stagecoach/ops.h>

#include "io/data/records/format.h"
#include "io/text/buffer.h"

#include <string.h>
#include <strings.h>

// NOLINTNEXTLINE(misc-redundant-expression): two headers define it
_Static_assert(STC_NOT_SCORED == STC_IGNORE, "a chat's labels serve as targets");

typedef struct conversation {
    const stc_record_rules *rules;
    stc_encoded_record *record;
    stc_heap heap;
    STC_LIST(stc_message) messages;
    STC_LIST(bool) scored; // for each of the assistant's turns
} conversation;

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

// A content that is a list of parts, as OpenAI's chats allow, is replaced with their joined texts.
static stc_status join_parts(const stc_members *turn, const char *key, json_t *ignored) {
    const json_t *parts = stc_member_peek(turn, key);
    if (!json_is_array(parts))
        return STC_OK;
    stc_buffer joined = {0};
    stc_status status = STC_OK;
    for (size_t at = 0; at < json_array_size(parts) && !status; at++)
        status = stc_status_wrap(append_part(json_array_get(parts, at), ignored, &joined),
                                 "\"%s\"[%zu]", key, at);
    const char *text = joined.size ? joined.bytes : "";
    if (!status && json_object_set_new(turn->object, key, json_stringn(text, (size_t)joined.size)))
        status = stc_out_of_memory();
    stc_buffer_clear(&joined);
    return status;
}

// ---- Turns ----

static stc_message message_of(const char *role, const json_t *content) {
    return (stc_message){.role = role,
                         .content = json_string_value(content),
                         .size = (int64_t)json_string_length(content)};
}

static const char *usual_role(const char *role) {
    static const char *const synonyms[][2] = {{"user", "user"},           {"human", "user"},
                                              {"assistant", "assistant"}, {"gpt", "assistant"},
                                              {"model", "assistant"},     {"system", "system"},
                                              {"developer", "system"}};
    for (int index = 0; index < STC_COUNT(synonyms); index++)
        if (strcasecmp(role, synonyms[index][0]) == 0)
            return synonyms[index][1];
    return role;
}

static stc_status take_reasoning(stc_members *turn, stc_message *message) {
    static const char *const keys[] = {"reasoning_content", "reasoning", "thinking", NULL};
    const char *key = stc_member_choose(turn, keys);
    json_t *reasoning = NULL;
    if (stc_member_peek(turn, key))
        STC_TRY(stc_member_string(turn, key, &reasoning));
    message->reasoning = json_string_value(reasoning);
    return STC_OK;
}

static stc_status take_weight(conversation *c, stc_members *turn, const char *role,
                              bool may_score) {
    bool is_reply = strcmp(role, "assistant") == 0;
    bool scored = is_reply, masked = false;
    STC_TRY(stc_member_weight(turn, weight_keys, &scored));
    STC_TRY(stc_member_weight(turn, (const char *const[]){"masked", NULL}, &masked)); // torchtune's
    STC_REQUIRE(is_reply || !scored,
                "its \"%s\" asks that a turn of the %.40s be scored, but only the assistant's can "
                "be; remove the key, or give \"segments\"",
                stc_member_choose(turn, weight_keys), role);
    if (is_reply)
        (void)STC_PUSH(&c->heap, &c->scored, may_score && scored && !masked);
    return stc_heap_status(&c->heap);
}

// It has "role" and "content", or ShareGPT's "from" and "value".
static stc_status read_turn(conversation *c, json_t *object, bool may_score) {
    STC_REQUIRE(json_is_object(object), "it is %s, not an object with \"role\" and \"content\"",
                stc_value_kind(object));
    stc_members turn = stc_members_of(object);
    bool is_shared = !stc_member_peek(&turn, "role") && stc_member_peek(&turn, "from");
    const char *content_key = is_shared ? "value" : "content";
    json_t *role = NULL, *content = NULL;
    STC_TRY(stc_check_turn_keys(&turn));
    STC_TRY(stc_member_string(&turn, is_shared ? "from" : "role", &role));
    STC_TRY(join_parts(&turn, content_key, c->record->ignored));
    STC_TRY(stc_member_string(&turn, content_key, &content));
    stc_message message = message_of(usual_role(json_string_value(role)), content);
    if (c->rules->shows_reasoning)
        STC_TRY(take_reasoning(&turn, &message));
    (void)STC_PUSH(&c->heap, &c->messages, message);
    STC_TRY(take_weight(c, &turn, message.role, may_score));
    return stc_members_finish(&turn, "a turn", c->record->ignored);
}

static stc_status read_turns(conversation *c, stc_turns turns, bool may_score) {
    for (size_t at = 0; at < json_array_size(turns.list); at++)
        STC_TRY(stc_status_wrap(read_turn(c, json_array_get(turns.list, at), may_score),
                                "\"%s\"[%zu]", turns.key, at));
    return STC_OK;
}

// ---- The whole ----

stc_status stc_take_system_prompt(stc_members *members, json_t **out_string) {
    const char *key =
        stc_member_choose(members, (const char *const[]){"system", "system_prompt", NULL});
    *out_string = NULL;
    if (stc_value_is_empty(stc_member_peek(members, key)))
        return STC_OK;
    return stc_member_string(members, key, out_string);
}

// A system's turn wins over the key, as in LLaMA-Factory.
static stc_status add_system_prompt(conversation *c, stc_members *members) {
    json_t *prompt = NULL;
    if (c->messages.count && strcmp(c->messages.items[0].role, "system") != 0)
        STC_TRY(stc_take_system_prompt(members, &prompt));
    if (prompt && STC_PUSH(&c->heap, &c->messages, (stc_message){0})) {
        stc_message *messages = c->messages.items;
        memmove(messages + 1, messages, (size_t)(c->messages.count - 1) * sizeof *messages);
        messages[0] = message_of("system", prompt);
    }
    return stc_heap_status(&c->heap);
}

// Each of the assistant's turns is one run of labels, since a header that has none comes before it.
static void unscore_turns(const conversation *c) {
    stc_tokens *labels = &c->record->labels;
    int turn = -1;
    bool within = false;
    for (int64_t at = 0; at < labels->count; at++) {
        turn += !within && labels->ids[at] != STC_IGNORE;
        within = labels->ids[at] != STC_IGNORE;
        if (within && turn < c->scored.count && !c->scored.items[turn])
            labels->ids[at] = STC_IGNORE;
    }
}

static stc_status apply_template(conversation *c, stc_members *members) {
    STC_TRY(add_system_prompt(c, members));
    STC_TRY(stc_need_tokenizer(c->rules->options, "a chat"));
    STC_TRY(stc_status_copy(c->rules->why_no_chat));
    STC_TRY(stc_chat_encode(c->rules->chat, c->messages.items, c->messages.count, false,
                            &c->record->ids, &c->record->labels));
    c->record->has_chats = true;
    unscore_turns(c);
    return STC_OK;
}

static stc_status encode(conversation *c, stc_members *members, stc_turns prompt, stc_turns rest) {
    STC_TRY(read_turns(c, prompt, false));
    STC_TRY(read_turns(c, rest, true));
    return apply_template(c, members);
}

stc_status stc_encode_turns(const stc_record_rules *rules, stc_members *members, stc_turns prompt,
                            stc_turns rest, stc_encoded_record *record) {
    conversation c = {.rules = rules, .record = record};
    stc_status status = encode(&c, members, prompt, rest);
    stc_heap_clear(&c.heap);
    return status;
}

// Under "prompt", the turns go on in "completion".
stc_status stc_encode_chat(const stc_record_rules *rules, stc_members *members,
                           stc_encoded_record *record) {
    static const char *const keys[] = {"messages", "conversations", "prompt", NULL};
    const char *key = stc_member_choose(members, keys);
    json_t *turns = NULL, *completion = NULL;
    STC_TRY(stc_member_array(members, key, &turns));
    if (strcmp(key, "prompt") != 0)
        return stc_encode_turns(rules, members, (stc_turns){0}, (stc_turns){key, turns}, record);
    STC_TRY(stc_member_array(members, "completion", &completion));
    return stc_encode_turns(rules, members, (stc_turns){key, turns},
                            (stc_turns){"completion", completion}, record);
}

// ---- A prompt alone ----

static stc_status encode_prompt(conversation *c, stc_members *members, stc_turns turns) {
    STC_TRY(read_turns(c, turns, false));
    int count = c->messages.count;
    c->messages.count -= count && strcmp(c->messages.items[count - 1].role, "assistant") == 0;
    STC_REQUIRE(c->messages.count, "\"%s\" has no turn to reply to", turns.key);
    STC_TRY(add_system_prompt(c, members));
    STC_TRY(stc_need_tokenizer(c->rules->options, "a chat"));
    STC_TRY(stc_status_copy(c->rules->why_no_chat));
    return stc_chat_encode(c->rules->chat, c->messages.items, c->messages.count, true,
                           &c->record->ids, NULL);
}

stc_status stc_encode_chat_prompt(const stc_record_rules *rules, stc_members *members,
                                  stc_turns turns, stc_encoded_record *record) {
    conversation c = {.rules = rules, .record = record};
    stc_status status = encode_prompt(&c, members, turns);
    stc_heap_clear(&c.heap);
    return status;
}

// ---- Two replies ----

static bool same_message(stc_message a, stc_message b) {
    return strcmp(a.role, b.role) == 0 && a.size == b.size &&
           memcmp(a.content, b.content, (size_t)a.size) == 0 &&
           strcmp(a.reasoning ? a.reasoning : "", b.reasoning ? b.reasoning : "") == 0;
}

// It leaves each at least one of its own.
static int count_shared_turns(const conversation *a, const conversation *b) {
    int count = 0;
    while (count + 1 < a->messages.count && count + 1 < b->messages.count &&
           same_message(a->messages.items[count], b->messages.items[count]))
        count++;
    return count;
}

static stc_status read_with_reply(conversation *c, stc_turns prompt, stc_turns reply) {
    STC_TRY(read_turns(c, prompt, false));
    int first = c->scored.count;
    STC_TRY(read_turns(c, reply, true));
    for (int turn = first; turn < c->scored.count; turn++)
        STC_REQUIRE(
            c->scored.items[turn],
            "a turn of \"%s\" asks not to be scored, but replies are compared whole; remove "
            "its weight",
            reply.key);
    return STC_OK;
}

static stc_status encode_two(conversation c[2], stc_members *members, stc_turns prompt,
                             const stc_turns replies[2], stc_two_replies *out_ids) {
    for (int side = 0; side < 2; side++)
        STC_TRY(read_with_reply(&c[side], prompt, replies[side]));
    int shared = prompt.list ? (int)json_array_size(prompt.list) : count_shared_turns(c, c + 1);
    STC_REQUIRE(shared,
                "\"%s\" and \"%s\" do not begin with the same turn, so they have no prompt; give "
                "\"prompt\" as a list of turns",
                replies[0].key, replies[1].key);
    int reply_turns = c->messages.count - shared;
    const stc_record_rules *rules = c->rules;
    STC_TRY(stc_need_tokenizer(rules->options, "a chat"));
    STC_TRY(stc_status_copy(rules->why_no_chat));
    for (int side = 0; side < 2; side++) {
        STC_TRY(add_system_prompt(&c[side], members));
        STC_TRY(stc_chat_encode(rules->chat, c[side].messages.items, c[side].messages.count, false,
                                &out_ids->wholes[side], NULL));
    }
    c->record->has_chats = true;
    return stc_chat_encode(rules->chat, c->messages.items, c->messages.count - reply_turns, true,
                           &out_ids->prompt, NULL);
}

stc_status stc_encode_two_chats(const stc_record_rules *rules, stc_members *members,
                                stc_turns prompt, const stc_turns replies[2],
                                stc_encoded_record *record, stc_two_replies *out_ids) {
    conversation c[2] = {{.rules = rules, .record = record}, {.rules = rules, .record = record}};
    stc_status status = encode_two(c, members, prompt, replies, out_ids);
    stc_heap_clear(&c[0].heap);
    stc_heap_clear(&c[1].heap);
    return status;
}
