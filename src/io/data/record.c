#include "io/data/record.h"

#include <stagecoach/ops.h>

#include "base/memory.h"
#include "io/data/masking.h"
#include "io/data/parser.h"
#include "io/tokenizer/buffer.h"

#include <math.h>
#include <string.h>

// NOLINTNEXTLINE(misc-redundant-expression): two headers define it
_Static_assert(STC_NOT_SCORED == STC_IGNORE, "a chat's labels serve as targets");

// Exports of tables give every record every key, with null where it has no value.
static json_t *member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static const char *kind_of(const json_t *value) {
    if (!value)
        return "missing";
    if (json_is_object(value) || json_is_array(value))
        return json_is_object(value) ? "an object" : "an array";
    if (json_is_string(value) || json_is_number(value))
        return json_is_string(value) ? "a string" : "a number";
    return json_is_null(value) ? "null" : "true or false";
}

static stc_status need_string(const json_t *value, const char *key) {
    STC_REQUIRE(json_is_string(value), "\"%s\" must be a string, but is %s", key, kind_of(value));
    return STC_OK;
}

static stc_status need_items(const json_t *value, const char *key) {
    STC_REQUIRE(json_is_array(value), "\"%s\" must be an array, but is %s", key, kind_of(value));
    STC_REQUIRE(json_array_size(value), "\"%s\" is empty; remove the record", key);
    return STC_OK;
}

// Labels each id that has no label yet with itself.
static stc_status score_the_rest(stc_record *record) {
    int64_t labelled = record->labels.count;
    if (labelled == record->ids.count)
        return STC_OK;
    return stc_tokens_append(&record->labels, record->ids.ids + labelled,
                             record->ids.count - labelled);
}

static void unscore_the_first(stc_record *record, int64_t count) {
    for (int64_t at = 0; at < count && at < record->labels.count; at++)
        record->labels.ids[at] = STC_IGNORE;
}

// ---- Ids ----

// The element of an array that lines up with "input_ids", or `fallback` if there is no such array.
static stc_status number_at(const json_t *object, const char *key, size_t at, int32_t fallback,
                            int32_t *out_number) {
    const json_t *array = member(object, key);
    *out_number = fallback;
    if (!array)
        return STC_OK;
    size_t count = json_array_size(member(object, "input_ids"));
    STC_TRY(need_items(array, key));
    STC_REQUIRE(json_array_size(array) == count,
                "\"%s\" has %zu numbers, but must line up with the %zu of \"input_ids\"", key,
                json_array_size(array), count);
    const json_t *value = json_array_get(array, at);
    STC_REQUIRE(json_is_number(value), "\"%s\"[%zu] must be a number, but is %s", key, at,
                kind_of(value));
    double number = json_number_value(value);
    bool label = strcmp(key, "labels") == 0;
    STC_REQUIRE((number >= 0 && number <= INT32_MAX && number == floor(number)) ||
                    (label && number == STC_IGNORE),
                "\"%s\"[%zu] is %.15g, but must be a whole number from 0 to %d%s", key, at, number,
                INT32_MAX, label ? ", or -100 for a token that is not scored" : "");
    *out_number = (int32_t)number;
    return STC_OK;
}

// Padding that came with the record is left out, since we add our own.
static stc_status take_id(const stc_dataset_options *options, const json_t *object, size_t at,
                          stc_record *record) {
    int32_t id = 0, label = 0, attended = 0, segment = 0;
    STC_TRY(number_at(object, "input_ids", at, 0, &id));
    STC_TRY(number_at(object, "labels", at, id, &label));
    STC_TRY(number_at(object, "attention_mask", at, 1, &attended));
    if (options->masked)
        STC_TRY(number_at(object, "token_type_ids", at, 0, &segment));
    STC_REQUIRE(!segment,
                "\"token_type_ids\"[%zu] is %d, but every token is taken as of type 0; remove the "
                "key to go on so",
                at, segment);
    if (!attended)
        return STC_OK;
    if (label != STC_IGNORE && label != id)
        STC_TRY(stc_status_wrap(stc_check_vocabulary(options, &label, 1), "\"labels\"[%zu]", at));
    STC_TRY(stc_tokens_append(&record->ids, &id, 1));
    return stc_tokens_append(&record->labels, &label, 1);
}

static stc_status encode_ids(const stc_dataset_options *options, const json_t *object,
                             stc_record *record) {
    const json_t *ids = member(object, "input_ids");
    STC_TRY(need_items(ids, "input_ids"));
    for (size_t at = 0; at < json_array_size(ids); at++)
        STC_TRY(take_id(options, object, at, record));
    record->drawn = options->masked && !member(object, "labels");
    return STC_OK;
}

// ---- Text ----

static stc_status append_text(const stc_dataset_options *options, const json_t *object,
                              const char *key, stc_framing framing, stc_record *record) {
    const json_t *text = json_object_get(object, key);
    STC_TRY(need_string(text, key));
    STC_TRY(stc_need_tokenizer(options, "text"));
    return stc_tokenizer_encode(options->tokenizer, json_string_value(text),
                                (int64_t)json_string_length(text), framing, &record->ids);
}

// Appends the end-of-text token, unless the tokens from `start` on already end with it.
static stc_status close_text(const stc_dataset_options *options, int64_t start, stc_tokens *ids) {
    int32_t end = stc_tokenizer_role(options->tokenizer, STC_TOKEN_END);
    if (end == STC_NO_TOKEN || (ids->count > start && ids->ids[ids->count - 1] == end))
        return STC_OK;
    return stc_tokens_append(ids, &end, 1);
}

static stc_status encode_text(const stc_dataset_options *options, const json_t *object,
                              stc_record *record) {
    STC_TRY(append_text(options, object, "text", STC_FRAMED, record));
    record->drawn = options->masked;
    if (!options->masked)
        STC_TRY(close_text(options, 0, &record->ids));
    return score_the_rest(record);
}

// The two are tokenized apart, as the prompt will be when the model is used.
static stc_status encode_completion(const stc_dataset_options *options, const json_t *object,
                                    stc_record *record) {
    STC_TRY(append_text(options, object, "prompt", STC_FRAMED, record));
    record->ids.count -= stc_tokenizer_frame(options->tokenizer).after_count;
    int64_t prompt_tokens = record->ids.count;
    STC_TRY(append_text(options, object, "completion", STC_BARE, record));
    STC_TRY(close_text(options, prompt_tokens, &record->ids));
    STC_TRY(score_the_rest(record));
    unscore_the_first(record, prompt_tokens);
    return STC_OK;
}

// ---- Chats ----

static stc_status refuse_tools(const json_t *object, const char *key) {
    const json_t *value = member(object, key);
    STC_REQUIRE(!json_array_size(value) && !json_object_size(value) && !json_string_length(value),
                "it has \"%s\", which we cannot lay out; apply the template yourself, and give "
                "\"input_ids\" and \"labels\"",
                key);
    return STC_OK;
}

static stc_message message_of(const char *role, const json_t *content) {
    return (stc_message){.role = role,
                         .content = json_string_value(content),
                         .size = (int64_t)json_string_length(content)};
}

static stc_status append_part(const json_t *part, stc_buffer *joined) {
    STC_REQUIRE(json_is_object(part), "it is %s, not an object with \"type\" and \"text\"",
                kind_of(part));
    const char *type = json_string_value(member(part, "type"));
    STC_REQUIRE(!type || strcmp(type, "text") == 0,
                "its type is \"%.40s\", but these models take only text; remove the part", type);
    const json_t *text = json_object_get(part, "text");
    STC_TRY(need_string(text, "text"));
    return stc_buffer_append(joined, json_string_value(text), (int64_t)json_string_length(text));
}

// A content that is a list of parts, as OpenAI's chats allow, is replaced with their joined texts.
static stc_status join_parts(json_t *turn, const char *key) {
    const json_t *parts = member(turn, key);
    if (!json_is_array(parts))
        return STC_OK;
    stc_buffer joined = {0};
    stc_status status = STC_OK;
    for (size_t at = 0; at < json_array_size(parts) && !status; at++)
        status = stc_status_wrap(append_part(json_array_get(parts, at), &joined), "\"%s\"[%zu]",
                                 key, at);
    const char *text = joined.size ? joined.bytes : "";
    if (!status && json_object_set_new(turn, key, json_stringn(text, (size_t)joined.size)))
        status = stc_out_of_memory();
    stc_buffer_clear(&joined);
    return status;
}

// It has "role" and "content", or ShareGPT's "from" and "value".
static stc_status read_message(json_t *turn, stc_message *out_message) {
    STC_REQUIRE(json_is_object(turn), "it is %s, not an object with \"role\" and \"content\"",
                kind_of(turn));
    bool shared = !member(turn, "role") && member(turn, "from");
    const char *role_key = shared ? "from" : "role";
    const char *content_key = shared ? "value" : "content";
    STC_TRY(refuse_tools(turn, "tool_calls"));
    STC_TRY(need_string(json_object_get(turn, role_key), role_key));
    STC_TRY(join_parts(turn, content_key));
    STC_TRY(need_string(json_object_get(turn, content_key), content_key));
    const char *role = json_string_value(member(turn, role_key));
    role = strcmp(role, "human") == 0 ? "user" : strcmp(role, "gpt") == 0 ? "assistant" : role;
    *out_message = message_of(role, member(turn, content_key));
    out_message->reasoning = json_string_value(member(turn, "reasoning_content"));
    return STC_OK;
}

typedef struct conversation {
    stc_message *messages;
    int64_t count;
} conversation;

static stc_status read_messages(const json_t *object, const char *key, conversation *turns) {
    const json_t *list = member(object, key);
    STC_TRY(need_items(list, key));
    for (size_t at = 0; at < json_array_size(list); at++)
        STC_TRY(stc_status_wrap(
            read_message(json_array_get(list, at), &turns->messages[turns->count++]), "\"%s\"[%zu]",
            key, at));
    return STC_OK;
}

static stc_status lay_out(const stc_record_rules *rules, conversation turns, stc_record *record) {
    STC_TRY(stc_need_tokenizer(rules->options, "a chat"));
    STC_TRY(stc_status_copy(rules->why_no_chat));
    record->ids.count = record->labels.count = 0;
    return stc_chat_encode(rules->chat, turns.messages, turns.count, false, &record->ids,
                           &record->labels);
}

// Under "prompt", the turns go on in "completion", and only those are scored.
static stc_status encode_turns(const stc_record_rules *rules, const json_t *object, const char *key,
                               conversation turns, stc_record *record) {
    const json_t *system = member(object, "system");
    STC_TRY(refuse_tools(object, "tools"));
    STC_TRY(read_messages(object, key, &turns));
    if (strcmp(key, "conversations") == 0 && json_string_length(system) &&
        strcmp(turns.messages[0].role, "system") != 0) {
        memmove(turns.messages + 1, turns.messages, (size_t)turns.count++ * sizeof(stc_message));
        turns.messages[0] = message_of("system", system);
    }
    STC_TRY(lay_out(rules, turns, record));
    if (strcmp(key, "prompt") != 0)
        return STC_OK;
    int64_t prompt_tokens = record->ids.count;
    STC_TRY(read_messages(object, "completion", &turns));
    STC_TRY(lay_out(rules, turns, record));
    unscore_the_first(record, prompt_tokens);
    return STC_OK;
}

static stc_status encode_chat(const stc_record_rules *rules, const json_t *object, const char *key,
                              stc_record *record) {
    size_t room =
        1 + json_array_size(member(object, key)) + json_array_size(member(object, "completion"));
    conversation turns = {.messages = stc_allocate((int64_t)room, sizeof(stc_message))};
    if (!turns.messages)
        return stc_out_of_memory();
    stc_status status = encode_turns(rules, object, key, turns, record);
    stc_free(turns.messages);
    return status;
}

// ---- Any record ----

static stc_status refuse_keys(json_t *object) {
    char keys[160] = "";
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        size_t length = strlen(keys);
        snprintf(keys + length, sizeof keys - length, "%s\"%s\"%s", length ? ", " : "",
                 json_object_iter_key(at),
                 json_is_null(json_object_iter_value(at)) ? " (null)" : "");
    }
    return stc_fail(STC_INVALID,
                    "the record has %s, but needs \"text\", \"prompt\" with \"completion\", "
                    "\"messages\", \"conversations\" or \"input_ids\"",
                    *keys ? keys : "no keys");
}

static stc_status encode_object(const stc_record_rules *rules, json_t *object, stc_record *record) {
    const stc_dataset_options *options = rules->options;
    const json_t *prompt = member(object, "prompt");
    bool paired = prompt && member(object, "completion");
    const char *dialogue = member(object, "messages")        ? "messages"
                           : member(object, "conversations") ? "conversations"
                           : paired                          ? "prompt"
                                                             : NULL;
    if (member(object, "input_ids"))
        return encode_ids(options, object, record);
    if (member(object, "text") && (!dialogue || options->masked))
        return encode_text(options, object, record);
    if (!dialogue)
        return refuse_keys(object);
    STC_REQUIRE(!options->masked,
                "\"%s\" is for a model that writes replies, but this one fills in masked tokens; "
                "give it \"text\" or \"input_ids\"",
                dialogue);
    if (strcmp(dialogue, "prompt") == 0 && !json_is_array(prompt))
        return encode_completion(options, object, record);
    return encode_chat(rules, object, dialogue, record);
}

stc_status stc_record_encode(const stc_record_rules *rules, stc_raw_record raw,
                             stc_record *record) {
    record->ids.count = record->labels.count = 0;
    record->drawn = false;
    json_t *object = NULL;
    STC_TRY(stc_parse_record(raw, &object));
    stc_status status = encode_object(rules, object, record);
    json_decref(object);
    STC_TRY(status);
    if (record->drawn)
        STC_TRY(stc_masking_check(rules->options));
    return stc_check_vocabulary(rules->options, record->ids.ids, record->ids.count);
}
