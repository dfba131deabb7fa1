#include "cli/commands/train/checkpoint_metadata.h"

#include "cli/options/values.h"
#include "cli/output/results.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// It rises only with a change that an earlier version would misread.
enum { NOTES_FORMAT = 1 };

// ---- Writing ----

static json_t *given_as_json(const settings *s) {
    json_t *keys = json_array();
    for (int index = 0; option_at(index); index++)
        if (s->given[index])
            json_array_append_new(keys, json_string(value_key(option_at(index)).text));
    return keys;
}

// "cuda" must mean all the GPUs of the next machine too.
static json_t *options_as_json(const settings *s) {
    settings typed = *s;
    if (!s->device.listed)
        typed.device.count = 0;
    return values_as_json(&typed, value_of_word);
}

static json_t *digest_as_json(uint64_t digest) {
    return json_sprintf("%016" PRIx64, digest);
}

char *metadata_compose(const settings *s, fingerprints prints, const char *chat_date,
                       const run_totals *totals) {
    const step_metrics *last = &totals->last;
    stc_path directory;
    // clang-format off
    json_t *root = json_pack(
        "{si so so so so s{so so sI sI so so so sI} sI sI sI sf s{sI so so sf sf so sf sb sb}}",
        "train_format", NOTES_FORMAT,
        "directory", value_of_word(getcwd(directory.text, sizeof directory.text)),
        "options", options_as_json(s),
        "given", given_as_json(s),
        "chat_date", result_string(chat_date),
        "fingerprints",
            "model", digest_as_json(prints.model),
            "data", digest_as_json(prints.data),
            "data_tokens", (json_int_t)prints.data_tokens,
            "data_since", (json_int_t)prints.data_since,
            "data_times", digest_as_json(prints.data_times),
            "all_data", digest_as_json(prints.all_data),
            "val_data", digest_as_json(prints.val_data),
            "val_since", (json_int_t)prints.val_since,
        "rows", (json_int_t)totals->rows,
        "end_row", (json_int_t)totals->end_row,
        "tokens", (json_int_t)totals->tokens,
        "seconds", totals->seconds,
        "last_step",
            "tokens", (json_int_t)last->tokens,
            "loss", result_number(last->loss),
            "grad_norm", result_number(last->grad_norm),
            "lr", last->lr,
            "seconds", last->seconds,
            "val_loss", result_number(last->val_loss),
            "loss_scale", last->loss_scale,
            "overflowed", last->overflowed,
            "skipped", last->skipped);
    // clang-format on
    char *text = json_dumps(root, JSON_COMPACT);
    json_decref(root);
    return text;
}

// ---- Reading ----

static double number_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static int64_t integer_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static uint64_t digest_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? strtoull(text, NULL, 16) : 0;
}

static run_totals totals_in(const json_t *root, int64_t step) {
    const json_t *last = json_object_get(root, "last_step");
    return (run_totals){
        .last = {.step = step,
                 .tokens = integer_at(last, "tokens"),
                 .loss = number_at(last, "loss"),
                 .grad_norm = number_at(last, "grad_norm"),
                 .lr = number_at(last, "lr"),
                 .seconds = number_at(last, "seconds"),
                 .val_loss = number_at(last, "val_loss"),
                 .loss_scale = number_at(last, "loss_scale"),
                 .overflowed = json_is_true(json_object_get(last, "overflowed")),
                 .skipped = json_is_true(json_object_get(last, "skipped"))},
        .rows = integer_at(root, "rows"),
        .end_row = json_integer_value(json_object_get(root, "end_row")),
        .tokens = integer_at(root, "tokens"),
        .seconds = number_at(root, "seconds"),
    };
}

stc_status metadata_read(const stc_saved *saved, checkpoint_metadata *out_metadata) {
    json_t *root = json_loads(stc_saved_notes(saved), 0, NULL);
    const json_t *prints = json_object_get(root, "fingerprints");
    *out_metadata = (checkpoint_metadata){
        .root = root,
        .directory = json_string_value(json_object_get(root, "directory")),
        .chat_date = json_string_value(json_object_get(root, "chat_date")),
        .fingerprints = {.model = digest_at(prints, "model"),
                         .data = digest_at(prints, "data"),
                         .data_tokens = integer_at(prints, "data_tokens"),
                         .data_since = json_integer_value(json_object_get(prints, "data_since")),
                         .data_times = digest_at(prints, "data_times"),
                         .all_data = digest_at(prints, "all_data"),
                         .val_data = digest_at(prints, "val_data"),
                         .val_since = json_integer_value(json_object_get(prints, "val_since"))},
        .totals = totals_in(root, stc_saved_step(saved)),
    };
    int64_t format = integer_at(root, "train_format");
    const run_totals *totals = &out_metadata->totals;
    if (format == NOTES_FORMAT && json_is_object(json_object_get(root, "options")) &&
        totals->rows > 0 && totals->tokens >= 0 && totals->seconds > 0)
        return STC_OK;
    metadata_release(out_metadata);
    if (format > NOTES_FORMAT)
        return stc_fail(STC_INVALID, "%s was saved by a later version than this %s; use that",
                        stc_saved_path(saved), stc_version());
    return stc_fail(STC_INVALID,
                    "%s was not saved by 'stagecoach train'; resume it with the program that did",
                    stc_saved_path(saved));
}

void metadata_release(checkpoint_metadata *metadata) {
    json_decref(metadata->root);
    *metadata = (checkpoint_metadata){0};
}

json_t *metadata_value(const checkpoint_metadata *metadata, const option *of) {
    return json_object_get(json_object_get(metadata->root, "options"), value_key(of).text);
}

bool metadata_say_given(const checkpoint_metadata *metadata, const option *of) {
    const json_t *keys = json_object_get(metadata->root, "given");
    for (size_t index = 0; index < json_array_size(keys); index++) {
        const char *key = json_string_value(json_array_get(keys, index));
        if (key && strcmp(key, value_key(of).text) == 0)
            return true;
    }
    return false;
}

bool metadata_differ(const checkpoint_metadata *metadata, const option *of, const settings *s) {
    const json_t *before = metadata_value(metadata, of);
    json_t *now = value_as_json(of, s);
    bool differs = before ? !json_equal(before, now) : option_was_given(s, of->offset);
    json_decref(now);
    return differs;
}
