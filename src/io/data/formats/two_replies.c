// Two replies to one prompt, which TRL's DPOTrainer would give the same tokens.
#include <stagecoach/ops.h>

#include "base/integer.h"
#include "io/data/formats/record.h"
#include "io/data/records/encoders.h"
#include "io/data/records/format.h"
#include "io/text/buffer.h"

#include <string.h>

typedef struct keys {
    const char *prompt; // NULL if it is implicit
    const char *replies[2];
} keys;

static int64_t common_prefix(const void *a, const void *b, int64_t count, size_t item_size) {
    size_t at = 0;
    while (at < (size_t)count * item_size && ((const char *)a)[at] == ((const char *)b)[at])
        at++;
    return (int64_t)(at / item_size);
}

// ---- Texts ----

typedef struct text {
    const char *bytes;
    int64_t size;
} text;

static text take_text(stc_record *record, const char *key) {
    text taken = {"", 0};
    if (key)
        taken.bytes = stc_record_text(record, key, &taken.size);
    return taken;
}

static text join(stc_record *record, text a, text b) {
    char *bytes = stc_record_allocate(record, a.size + b.size + 1, 1);
    if (!bytes)
        return (text){"", 0};
    memcpy(mempcpy(bytes, a.bytes, (size_t)a.size), b.bytes, (size_t)b.size);
    return (text){bytes, a.size + b.size};
}

// It leaves each reply a character, and a space that comes before the first difference.
static int64_t implicit_prompt_size(text a, text b) {
    int64_t shorter = stc_min(a.size, b.size), same = common_prefix(a.bytes, b.bytes, shorter, 1);
    int64_t size = same < shorter ? same : stc_max(shorter - 1, 0);
    while (size > 0 && (a.bytes[size] & 0xc0) == 0x80)
        size--;
    return size - (same < shorter && size > 0 && a.bytes[size - 1] == ' ');
}

static stc_status end_reply(const stc_dataset_options *options, bool is_empty, stc_tokens *ids) {
    int32_t end = stc_tokenizer_role(options->tokenizer, STC_TOKEN_END);
    bool has_ended = !is_empty && ids->count && ids->ids[ids->count - 1] == end;
    return end == STC_NO_TOKEN || has_ended ? STC_OK : stc_tokens_append(ids, &end, 1);
}

// Unlike a "completion", a reply is tokenized together with its prompt.
static stc_status encode_texts(stc_record *record, keys names, stc_two_replies *out) {
    const stc_dataset_options *options = record->rules->options;
    text prompt = take_text(record, names.prompt), wholes[2];
    for (int side = 0; side < 2; side++)
        wholes[side] = join(record, prompt, take_text(record, names.replies[side]));
    record->replies |= STC_COMPLETION_FORMAT;
    STC_TRY(stc_status_copy(record->status));
    int64_t size = names.prompt ? prompt.size : implicit_prompt_size(wholes[0], wholes[1]);
    STC_TRY(stc_start_with_text(options, wholes[0].bytes, size, &out->prompt));
    for (int side = 0; side < 2; side++) {
        stc_tokens *ids = &out->wholes[side];
        STC_TRY(stc_start_with_text(options, wholes[side].bytes, wholes[side].size, ids));
        STC_TRY(end_reply(options, wholes[side].size == size, ids));
    }
    return STC_OK;
}

// ---- Either ----

static stc_turns take_turns(stc_record *record, const char *key) {
    return (stc_turns){key, key ? stc_record_take_list(record, key) : NULL};
}

static stc_status encode_chats(stc_record *record, keys names, stc_two_replies *out) {
    stc_turns prompt = take_turns(record, names.prompt), replies[2];
    for (int side = 0; side < 2; side++)
        replies[side] = take_turns(record, names.replies[side]);
    record->replies |= STC_CHAT_FORMAT;
    STC_TRY(stc_status_copy(record->status));
    return stc_encode_two_chats(record->rules, &record->members, prompt, replies, record->encoded,
                                out);
}

static stc_status check_alike(const stc_record *record, const char *key, const char *other) {
    unsigned kinds =
        1U << stc_record_kind_of(record, key) | 1U << stc_record_kind_of(record, other);
    STC_REQUIRE(
        kinds != (1U << STC_KEY_TEXT | 1U << STC_KEY_LIST),
        "one of \"%s\" and \"%s\" is a text, and the other a list of turns; make them alike", key,
        other);
    return STC_OK;
}

// Sets such as UltraFeedback have whole chats, and repeat their prompt as a text.
static stc_status encode(stc_record *record, keys names, stc_two_replies *out) {
    stc_key_kind prompt = names.prompt ? stc_record_kind_of(record, names.prompt) : STC_KEY_MISSING;
    bool are_chats = stc_record_kind_of(record, names.replies[0]) == STC_KEY_LIST;
    if (prompt == STC_KEY_MISSING || (are_chats && prompt == STC_KEY_TEXT))
        names.prompt = NULL;
    STC_TRY(check_alike(record, names.replies[0], names.replies[1]));
    if (names.prompt)
        STC_TRY(check_alike(record, names.prompt, names.replies[0]));
    return (are_chats ? encode_chats : encode_texts)(record, names, out);
}

static stc_labelled_ids label_from(stc_record *record, const stc_tokens *whole, int64_t first) {
    stc_record_check(record,
                     stc_check_vocabulary(record->rules->options, whole->ids, whole->count));
    int32_t *ids = stc_record_allocate(record, 2 * whole->count, sizeof *ids);
    if (!ids || !whole->count)
        return (stc_labelled_ids){record->nothing, record->nothing, 0};
    stc_labelled_ids labelled = {ids, ids + whole->count, whole->count};
    for (int64_t at = 0; at < whole->count; at++) {
        labelled.ids[at] = whole->ids[at];
        labelled.labels[at] = at < first ? STC_IGNORE : whole->ids[at];
    }
    return labelled;
}

void stc_record_two_replies(stc_record *record, const char *prompt_key, const char *first_key,
                            const char *second_key, stc_labelled_ids out_replies[2]) {
    stc_two_replies tokens = {0};
    if (!record->status)
        stc_record_check(record,
                         encode(record, (keys){prompt_key, {first_key, second_key}}, &tokens));
    int64_t shared = tokens.prompt.count;
    for (int side = 0; side < 2; side++)
        shared = common_prefix(tokens.prompt.ids, tokens.wholes[side].ids,
                               stc_min(shared, tokens.wholes[side].count), sizeof(int32_t));
    for (int side = 0; side < 2; side++) {
        out_replies[side] = label_from(record, &tokens.wholes[side], shared);
        stc_tokens_clear(&tokens.wholes[side]);
    }
    stc_tokens_clear(&tokens.prompt);
}
