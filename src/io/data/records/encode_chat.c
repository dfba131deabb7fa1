// Chats: OpenAI's "messages", ShareGPT's "conversations", and TRL's lists of "prompt" and
// "completion".
#include "io/data/records/encoders.h"

#include <stagecoach/ops.h>

#include "io/data/records/turns.h"
#include "io/tokenizer/chat/chat.h"

#include <string.h>

// NOLINTNEXTLINE(misc-redundant-expression): two headers define it
_Static_assert(STC_NOT_SCORED == STC_IGNORE, "a chat's labels serve as targets");

// ---- One chat ----

stc_status stc_take_system_prompt(stc_members *members, json_t **out_string) {
    const char *key =
        stc_member_choose(members, (const char *const[]){"system", "system_prompt", NULL});
    *out_string = NULL;
    if (stc_value_is_empty(stc_member_peek(members, key)))
        return STC_OK;
    return stc_member_string(members, key, out_string);
}

// A system's turn wins over the key, as in LLaMA-Factory.
static stc_status add_system_prompt(stc_conversation *c, stc_members *members) {
    json_t *messages = c->request.messages, *prompt = NULL;
    if (c->scored.count && !stc_message_is_from(json_array_get(messages, 0), "system"))
        STC_TRY(stc_take_system_prompt(members, &prompt));
    if (!prompt)
        return STC_OK;
    if (json_array_insert_new(messages, 0,
                              json_pack("{ss sO}", "role", "system", "content", prompt)) ||
        !STC_PUSH(&c->heap, &c->scored, false))
        return stc_out_of_memory();
    memmove(c->scored.items + 1, c->scored.items, (size_t)(c->scored.count - 1) * sizeof(bool));
    c->scored.items[0] = false;
    return STC_OK;
}

// Many sets have "documents" for another use. What the template never reads is among the ignored
// keys.
static stc_status complete_request(stc_conversation *c, stc_members *members) {
    STC_TRY(add_system_prompt(c, members));
    STC_TRY(stc_need_tokenizer(c->rules->options, "a chat"));
    STC_TRY(stc_status_copy(c->rules->why_no_chat));
    if (stc_chat_reads(c->rules->chat, "tools") ||
        stc_value_is_empty(stc_member_peek(members, "tools")))
        STC_TRY(stc_member_whole(members, "tools", &c->request.tools));
    STC_TRY(stc_member_whole(members, "chat_template_kwargs", &c->request.arguments));
    if (stc_member_peek(members, "documents") && stc_chat_reads(c->rules->chat, "documents"))
        STC_TRY(stc_member_whole(members, "documents", &c->request.documents));
    json_t *arguments = c->request.arguments;
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at))
        if (!json_is_null(json_object_iter_value(at)) &&
            !stc_chat_reads(c->rules->chat, json_object_iter_key(at)))
            STC_TRY(stc_ignore_key(c->record->ignored, json_object_iter_key(at),
                                   "\"chat_template_kwargs\""));
    c->record->has_chats = true;
    return STC_OK;
}

static stc_conversation begin(const stc_record_rules *rules, stc_encoded_record *record) {
    return (stc_conversation){.rules = rules, .record = record, .request.messages = json_array()};
}

static void end(stc_conversation *c) {
    json_decref(c->request.messages);
    stc_heap_clear(&c->heap);
}

static stc_status encode(stc_conversation *c, stc_members *members, stc_turns prompt,
                         stc_turns rest) {
    STC_TRY(stc_read_turns(c, prompt, false));
    STC_TRY(stc_read_turns(c, rest, true));
    STC_TRY(complete_request(c, members));
    return stc_chat_encode_request(c->rules->chat, c->request, c->scored.items, &c->record->ids,
                                   &c->record->labels);
}

stc_status stc_encode_turns(const stc_record_rules *rules, stc_members *members, stc_turns prompt,
                            stc_turns rest, stc_encoded_record *record) {
    stc_conversation c = begin(rules, record);
    stc_status status = encode(&c, members, prompt, rest);
    end(&c);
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

static stc_status encode_prompt(stc_conversation *c, stc_members *members, stc_turns turns) {
    STC_TRY(stc_read_turns(c, turns, false));
    json_t *messages = c->request.messages;
    if (stc_message_is_from(json_array_get(messages, json_array_size(messages) - 1), "assistant"))
        json_array_remove(messages, (size_t)--c->scored.count);
    STC_REQUIRE(c->scored.count, "\"%s\" has no turn to reply to", turns.key);
    STC_TRY(complete_request(c, members));
    c->request.generation_prompt = true;
    return stc_chat_encode_request(c->rules->chat, c->request, NULL, &c->record->ids, NULL);
}

stc_status stc_encode_chat_prompt(const stc_record_rules *rules, stc_members *members,
                                  stc_turns turns, stc_encoded_record *record) {
    stc_conversation c = begin(rules, record);
    stc_status status = encode_prompt(&c, members, turns);
    end(&c);
    return status;
}

// ---- Two replies ----

// It leaves each at least one of its own.
static int count_shared_turns(const stc_conversation *a, const stc_conversation *b) {
    int count = 0;
    while (count + 1 < a->scored.count && count + 1 < b->scored.count &&
           stc_same_turn(a, json_array_get(a->request.messages, (size_t)count),
                         json_array_get(b->request.messages, (size_t)count)))
        count++;
    return count;
}

static stc_status read_with_reply(stc_conversation *c, stc_turns prompt, stc_turns reply) {
    STC_TRY(stc_read_turns(c, prompt, false));
    int first = c->scored.count;
    STC_TRY(stc_read_turns(c, reply, true));
    for (int turn = first; turn < c->scored.count; turn++)
        STC_REQUIRE(
            c->scored.items[turn] ||
                !stc_message_is_from(json_array_get(c->request.messages, (size_t)turn),
                                     "assistant"),
            "a turn of \"%s\" asks not to be scored, but replies are compared whole; remove "
            "its weight",
            reply.key);
    return STC_OK;
}

static stc_status encode_two(stc_conversation c[2], stc_members *members, stc_turns prompt,
                             const stc_turns replies[2], stc_two_replies *out_ids) {
    for (int side = 0; side < 2; side++)
        STC_TRY(read_with_reply(&c[side], prompt, replies[side]));
    int shared = prompt.list ? (int)json_array_size(prompt.list) : count_shared_turns(c, c + 1);
    STC_REQUIRE(shared,
                "\"%s\" and \"%s\" do not begin with the same turn, so they have no prompt; give "
                "\"prompt\" as a list of turns",
                replies[0].key, replies[1].key);
    int reply_turns = c->scored.count - shared;
    const stc_chat *chat = c->rules->chat;
    for (int side = 0; side < 2; side++) {
        STC_TRY(complete_request(&c[side], members));
        STC_TRY(stc_chat_encode_request(chat, c[side].request, NULL, &out_ids->wholes[side], NULL));
    }
    while (reply_turns--)
        json_array_remove(c->request.messages, json_array_size(c->request.messages) - 1);
    c->request.generation_prompt = true;
    return stc_chat_encode_request(chat, c->request, NULL, &out_ids->prompt, NULL);
}

stc_status stc_encode_two_chats(const stc_record_rules *rules, stc_members *members,
                                stc_turns prompt, const stc_turns replies[2],
                                stc_encoded_record *record, stc_two_replies *out_ids) {
    stc_conversation c[2] = {begin(rules, record), begin(rules, record)};
    stc_status status = encode_two(c, members, prompt, replies, out_ids);
    end(&c[0]);
    end(&c[1]);
    return status;
}
