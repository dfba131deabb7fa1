#include "io/data/records/format.h"

#include <stdio.h>
#include <string.h>

enum {
    REPLIES = STC_CHAT_FORMAT | STC_COMPLETION_FORMAT | STC_ALPACA_FORMAT,
    WORDS = REPLIES | STC_TEXT_FORMAT | STC_SEGMENTS_FORMAT,
    TURNS = 1 << 8,
    MASKED = 1 << 9,              // whatever the format
    IDS_WITHOUT_BOUNDS = 1 << 10, // nothing that we read tells where their documents start
    ONE_REPLY = 1 << 11,
};

const char *const stc_record_weight_keys[] = {"weight", "sample_weight", "loss_weight", NULL};

static const struct {
    int where;
    const char *keys[8];
    const char *why;
} refusals[] = {
    {REPLIES | TURNS,
     {"functions", "function_call"},
     "which is OpenAI's older form; give \"tools\", and \"tool_calls\" in the assistant's turn"},
    {REPLIES, {"tool_calls"}, "which belongs in the assistant's turn of \"messages\"; move it"},
    {REPLIES, {"chat_template"}, "but a run has one template; give it with --chat-template FILE"},
    {STC_COMPLETION_FORMAT,
     {"tools", "chat_template_kwargs"},
     "which only a chat has a place for; give \"messages\""},
    {REPLIES | STC_IDS_FORMAT | TURNS,
     {"image", "images", "video", "videos", "audio", "audios", "pixel_values"},
     "but these models take only text; remove the key to train on the text alone"},
    {ONE_REPLY,
     {"chosen", "rejected", "rejected_response", "rejected_messages", "rejected_input_ids",
      "preferred_output", "non_preferred_output"},
     "but this task learns one reply; make the better answer that, and remove the pair"},
    {STC_COMPLETION_FORMAT,
     {"system", "system_prompt", "history"},
     "which only a chat has a place for; give \"messages\", or put it in the \"prompt\""},
    {WORDS,
     {"assistant_masks", "completion_mask", "loss_mask", "seq_lengths"},
     "which counts tokens that the record does not give; add its \"input_ids\", or remove the key"},
    {STC_TEXT_FORMAT,
     {"text_pair", "text_target"},
     "but a row holds one text; join the two, or give \"prompt\" and \"completion\""},
    {IDS_WITHOUT_BOUNDS,
     {"cu_seqlens", "cu_seq_lens_q", "document_ids", "seq_idx"},
     "but a packed row is split only by \"seq_lengths\" or \"position_ids\"; give one of those"},
    {STC_IDS_FORMAT,
     {"shift_labels", "loss_weights", "weights", "response_mask", "action_mask",
      "decoder_input_ids"},
     "which we cannot honour; say what is scored with \"labels\", and remove the key"},
    {TURNS,
     {"train_detail", "training_detail", "reasoning_training_detail"},
     "but a turn is scored whole or not at all; give \"segments\", or \"input_ids\" and "
     "\"labels\""},
    {MASKED,
     {"label", "label_text", "ner_tags", "pos_tags", "start_positions", "answers"},
     "but this model learns to fill in masked tokens, and not to classify; remove the key if that "
     "is what you want"},
};

stc_builtin_format stc_builtin_format_of(const stc_members *members, bool masked) {
    const json_t *prompt = stc_member_peek(members, "prompt");
    bool has_text = stc_member_peek(members, "text");
    if (stc_member_peek(members, "input_ids"))
        return STC_IDS_FORMAT;
    if (has_text && masked)
        return STC_TEXT_FORMAT;
    if (stc_member_peek(members, "messages") || stc_member_peek(members, "conversations"))
        return STC_CHAT_FORMAT;
    if (prompt && stc_member_peek(members, "completion"))
        return json_is_array(prompt) ? STC_CHAT_FORMAT : STC_COMPLETION_FORMAT;
    if (has_text)
        return STC_TEXT_FORMAT;
    if (stc_member_peek(members, "instruction") &&
        (stc_member_peek(members, "output") || stc_member_peek(members, "response")))
        return STC_ALPACA_FORMAT;
    return stc_member_peek(members, "segments") ? STC_SEGMENTS_FORMAT : STC_NO_FORMAT;
}

stc_keys_text stc_needed_keys(const stc_record_format *format) {
    if (!format)
        return (stc_keys_text){"\"text\", \"prompt\" with \"completion\", \"messages\", "
                               "\"conversations\", \"instruction\" with \"output\", \"segments\" "
                               "or \"input_ids\""};
    stc_keys_text needed = {""};
    for (int set = 0; set < STC_MOST_KEY_SETS && format->keys[set][0]; set++) {
        for (int index = 0; index < STC_MOST_KEYS_IN_SET && format->keys[set][index]; index++) {
            size_t length = strlen(needed.text);
            const char *before = index > 1 ? " and " : index ? " with " : set ? ", or " : "";
            snprintf(needed.text + length, sizeof needed.text - length, "%s\"%s\"", before,
                     format->keys[set][index]);
        }
    }
    return needed;
}

stc_keys_text stc_list_keys(json_t *object) {
    stc_keys_text keys = {""};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        size_t length = strlen(keys.text);
        snprintf(keys.text + length, sizeof keys.text - length, "%s\"%s\"%s", length ? ", " : "",
                 json_object_iter_key(at),
                 json_is_null(json_object_iter_value(at)) ? " (null)" : "");
    }
    return *keys.text ? keys : (stc_keys_text){"no keys"};
}

stc_status stc_refuse_unknown_keys(json_t *object, const stc_record_format *format) {
    return stc_fail(STC_INVALID, "the record has %s, but needs %s", stc_list_keys(object).text,
                    stc_needed_keys(format).text);
}

// Sets of preferences often repeat the better chat as "messages", for just this use.
static bool repeats_chosen(const stc_members *members, const char *key) {
    return (strcmp(key, "chosen") == 0 || strcmp(key, "rejected") == 0) &&
           json_equal(stc_member_peek(members, "chosen"), stc_member_peek(members, "messages"));
}

static stc_status refuse_keys(const stc_members *members, int where) {
    for (int index = 0; index < STC_COUNT(refusals); index++)
        for (const char *const *key = refusals[index].keys; refusals[index].where & where && *key;
             key++)
            STC_REQUIRE(stc_value_is_empty(stc_member_peek(members, *key)) ||
                            stc_member_was_read(members, *key) || repeats_chosen(members, *key),
                        "it has \"%s\", %s", *key, refusals[index].why);
    return STC_OK;
}

// A "label" that is neither true nor false is some class, and no rating of the reply.
static stc_status refuse_bad_reply(stc_members *members) {
    static const char *const keys[] = {"label", "kto_tag"};
    for (int index = 0; index < STC_COUNT(keys); index++) {
        const json_t *value = stc_member_peek(members, keys[index]);
        STC_REQUIRE(stc_value_truth(value) != STC_FALSE && json_number_value(value) >= 0,
                    "\"%s\" marks the reply as a bad one, and training would teach it; remove the "
                    "record, or the key if it means something else",
                    keys[index]);
        if (stc_value_truth(value) == STC_TRUE)
            stc_member_take(members, keys[index]);
    }
    return STC_OK;
}

stc_status stc_check_record_keys(stc_members *members, stc_builtin_format format, bool masked) {
    if (!format)
        return stc_refuse_unknown_keys(members->object, NULL);
    STC_REQUIRE(!masked || format & (STC_IDS_FORMAT | STC_TEXT_FORMAT),
                "the record is for a model that writes replies, but this one fills in masked "
                "tokens; give it \"text\" or \"input_ids\"");
    STC_REQUIRE(
        !masked || format == STC_IDS_FORMAT || !stc_member_peek(members, "labels"),
        "it has \"labels\" beside \"text\", but this model learns to fill in masked tokens, "
        "and not to classify; remove the key if that is what you want");
    bool lacks_bounds = format == STC_IDS_FORMAT && !stc_member_peek(members, "seq_lengths") &&
                        !stc_member_peek(members, "position_ids");
    STC_TRY(refuse_keys(members, (int)format | (masked ? MASKED : 0) |
                                     (format & (REPLIES | STC_IDS_FORMAT) ? ONE_REPLY : 0) |
                                     (lacks_bounds ? IDS_WITHOUT_BOUNDS : 0)));
    bool is_text = format & (STC_TEXT_FORMAT | STC_IDS_FORMAT) && stc_member_peek(members, "text");
    return is_text ? STC_OK : refuse_bad_reply(members);
}

stc_status stc_check_turn_keys(const stc_members *turn) {
    return refuse_keys(turn, TURNS);
}

stc_status stc_check_reply_keys(const stc_members *members, int formats) {
    return refuse_keys(members, formats);
}
