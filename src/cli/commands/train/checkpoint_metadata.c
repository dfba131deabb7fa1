#include "cli/commands/train/checkpoint_metadata.h"

#include "cli/options/values.h"
#include "cli/output/results.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

json_t *metadata_as_json(const settings *s, const checkpoint_metadata *metadata) {
    fingerprints prints = metadata->fingerprints;
    stc_path directory;
    // clang-format off
    return json_pack("{so so so sO sI so s{so so sI sI so so so sI so} sI sI}",
        "directory", value_of_word(getcwd(directory.text, sizeof directory.text)),
        "options", options_as_json(s),
        "given", given_as_json(s),
        "config", metadata->config.options,
        "changed_after", (json_int_t)metadata->config.changed_after,
        "chat_date", result_string(metadata->chat_date),
        "fingerprints",
            "model", digest_as_json(prints.model),
            "data", digest_as_json(prints.data),
            "data_tokens", (json_int_t)prints.data_tokens,
            "data_since", (json_int_t)prints.data_since,
            "data_times", digest_as_json(prints.data_times),
            "all_data", digest_as_json(prints.all_data),
            "val_data", digest_as_json(prints.val_data),
            "val_since", (json_int_t)prints.val_since,
            "reference", digest_as_json(prints.reference),
        "rows", (json_int_t)metadata->rows,
        "end_row", (json_int_t)metadata->end_row);
    // clang-format on
}

// ---- Reading ----

static int64_t integer_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static uint64_t digest_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? strtoull(text, NULL, 16) : 0;
}

// A step from before an option existed ran with what is now its default.
static void add_later_options(json_t *options) {
    json_t *later = json_pack("{si si ss}", "tp", 1, "cp", 1, "reduce_dtype", "fp32");
    json_object_update_missing(options, later);
    json_decref(later);
}

stc_status metadata_read(const stc_saved *saved, checkpoint_metadata *out_metadata) {
    json_t *root = json_loads(stc_saved_notes(saved), 0, NULL);
    add_later_options(json_object_get(root, "options"));
    const json_t *prints = json_object_get(root, "fingerprints");
    *out_metadata = (checkpoint_metadata){
        .root = root,
        .directory = json_string_value(json_object_get(root, "directory")),
        .chat_date = json_string_value(json_object_get(root, "chat_date")),
        .config = {json_object_get(root, "config"),
                   json_integer_value(json_object_get(root, "changed_after"))},
        .fingerprints = {.model = digest_at(prints, "model"),
                         .data = digest_at(prints, "data"),
                         .data_tokens = integer_at(prints, "data_tokens"),
                         .data_since = json_integer_value(json_object_get(prints, "data_since")),
                         .data_times = digest_at(prints, "data_times"),
                         .all_data = digest_at(prints, "all_data"),
                         .val_data = digest_at(prints, "val_data"),
                         .val_since = json_integer_value(json_object_get(prints, "val_since")),
                         .reference = digest_at(prints, "reference")},
        .rows = integer_at(root, "rows"),
        .end_row = json_integer_value(json_object_get(root, "end_row")),
    };
    // A run's step may be of a format that this version cannot read.
    stc_status unreadable = json_object_get(root, "train_format")
                                ? stc_run_read_totals(saved, &(stc_run_totals){0})
                                : STC_OK;
    if (!unreadable && json_is_object(json_object_get(root, "options")) && out_metadata->rows > 0)
        return STC_OK;
    metadata_release(out_metadata);
    STC_TRY(unreadable);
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
