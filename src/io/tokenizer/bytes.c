// The tokenizer "bytes", as a byte-level BPE with no merges. transformers then gives our ids too.
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/unicode/unicode.h"

static json_t *byte_vocabulary(void) {
    json_t *vocabulary = json_object();
    for (int byte = 0; byte < STC_BYTE_TOKENS; byte++) {
        char spelling[3] = "";
        stc_utf8_put(spelling, stc_point_of_byte((uint8_t)byte));
        if (json_object_set_new(vocabulary, spelling, json_integer(byte))) {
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

json_t *stc_byte_tokenizer_json(void) {
    return json_pack("{ss s[] sn so so s{ss so s[]}}", "version", "1.0", "added_tokens",
                     "normalizer", "pre_tokenizer", byte_level(), "decoder", byte_level(), "model",
                     "type", "BPE", "vocab", byte_vocabulary(), "merges");
}

json_t *stc_byte_tokenizer_config(void) {
    return json_pack("{ss sb}", "tokenizer_class", "PreTrainedTokenizerFast",
                     "clean_up_tokenization_spaces", false);
}
