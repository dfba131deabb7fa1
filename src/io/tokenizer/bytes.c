#include <stagecoach/file.h>
#include <stagecoach/tokenizer.h>

#include "base/status.h"
#include "io/json.h"

#include <stdbool.h>

// A byte-level vocabulary spells a visible byte as its Latin-1 character, and the others, in
// order, as the characters from U+0100 on.
static json_t *byte_vocabulary(void) {
    json_t *vocabulary = json_object();
    int next_stand_in = 0x100;
    for (int byte = 0; byte < STC_BYTE_TOKENS; byte++) {
        bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        int point = visible ? byte : next_stand_in++;
        char utf8[3] = {(char)point};
        if (point >= 0x80) {
            utf8[0] = (char)(0xc0 | point >> 6);
            utf8[1] = (char)(0x80 | (point & 0x3f));
        }
        if (json_object_set_new(vocabulary, utf8, json_integer(byte))) {
            json_decref(vocabulary);
            return NULL;
        }
    }
    return vocabulary;
}

static json_t *byte_level(void) {
    return json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", false,
                     "trim_offsets", false, "use_regex", false);
}

static json_t *byte_tokenizer(void) {
    return json_pack("{ss s[] sn so so s{ss so s[]}}", "version", "1.0", "added_tokens",
                     "normalizer", "pre_tokenizer", byte_level(), "decoder", byte_level(), "model",
                     "type", "BPE", "vocab", byte_vocabulary(), "merges");
}

// Takes `value`, which is NULL if there was no memory for it.
static stc_status save(const char *folder, const char *name, json_t *value) {
    stc_path path;
    stc_status status = value ? stc_path_join(folder, name, &path) : stc_out_of_memory();
    if (!status)
        status = stc_json_write(path.text, value);
    json_decref(value);
    return status;
}

stc_status stc_byte_tokenizer_save(const char *folder) {
    STC_TRY(save(folder, "tokenizer.json", byte_tokenizer()));
    return save(folder, "tokenizer_config.json",
                json_pack("{ss sb}", "tokenizer_class", "PreTrainedTokenizerFast",
                          "clean_up_tokenization_spaces", false));
}

// Whether `value` has all that `required` has. The tokenizers package adds keys when it saves.
static bool includes(const json_t *value, json_t *required) {
    if (!json_is_object(required))
        return json_equal(value, required);
    for (void *at = json_object_iter(required); at; at = json_object_iter_next(required, at))
        if (!includes(json_object_get(value, json_object_iter_key(at)), json_object_iter_value(at)))
            return false;
    return true;
}

stc_status stc_byte_tokenizer_check(const char *path) {
    json_t *found = NULL;
    STC_TRY(stc_json_read(path, &found));
    json_t *ours = byte_tokenizer();
    stc_status status = ours ? STC_OK : stc_out_of_memory();
    if (ours && !includes(found, ours))
        status = stc_fail(STC_INVALID,
                          "%s is not the byte tokenizer, the only one that this version has", path);
    json_decref(ours);
    json_decref(found);
    return status;
}
