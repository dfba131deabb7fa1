#include "io/data/toy_tokenizers.h"

#include "io/scratch.h"

#include <jansson.h>

static stc_path path_in(const char *folder, const char *name) {
    stc_path path;
    must_succeed(stc_path_join(folder, name, &path));
    return path;
}

// Takes `tokenizer`.
static void put_with_specials(const char *folder, json_t *tokenizer, const char *const *specials,
                              int count, int first_id) {
    json_t *added = json_array();
    for (int index = 0; index < count; index++)
        json_array_append_new(added,
                              json_pack("{si ss sb sb sb sb sb}", "id", first_id + index, "content",
                                        specials[index], "special", true, "single_word", false,
                                        "lstrip", false, "rstrip", false, "normalized", false));
    json_object_set_new(tokenizer, "added_tokens", added);
    cr_assert_eq(json_dump_file(tokenizer, path_in(folder, "tokenizer.json").text, 0), 0);
    json_decref(tokenizer);
}

void put_toy_bpe(const char *folder) {
    stc_tokenizer *bytes = NULL;
    must_succeed(stc_folder_create(folder));
    must_succeed(stc_tokenizer_open("bytes", &bytes));
    must_succeed(stc_tokenizer_save(bytes, folder));
    stc_tokenizer_destroy(bytes);

    json_t *tokenizer = json_load_file(path_in(folder, "tokenizer.json").text, 0, NULL);
    json_t *model = json_object_get(tokenizer, "model");
    json_object_set_new(json_object_get(model, "vocab"), "th", json_integer(TOY_TH));
    json_object_set_new(model, "merges", json_pack("[s]", "t h"));
    json_object_set_new(json_object_get(tokenizer, "pre_tokenizer"), "use_regex", json_true());
    static const char *const specials[] = {"<|endoftext|>", "<|im_start|>", "<|im_end|>"};
    put_with_specials(folder, tokenizer, specials, STC_COUNT(specials), TOY_END);
    put_text(path_in(folder, "tokenizer_config.json").text, "{\"eos_token\": \"<|endoftext|>\"}");
}

void put_toy_wordpiece(const char *folder) {
    static const char *const specials[] = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
    json_t *words = json_object();
    for (int id = 0; id < TOY_WORDPIECE_TOKENS; id++) {
        char letter[] = {(char)('a' + id - TOY_A), '\0'};
        json_object_set_new(words, id < TOY_A ? specials[id] : letter, json_integer(id));
    }
    put_text(path_in(folder, "tokenizer_config.json").text,
             "{\"cls_token\": \"[CLS]\", \"sep_token\": \"[SEP]\", \"mask_token\": \"[MASK]\"}");
    json_t *tokenizer = json_pack(
        "{s{ss} s{ss s[si] s[si]} s{ss ss sb} s{ss ss ss si so}}", "pre_tokenizer", "type",
        "BertPreTokenizer", "post_processor", "type", "BertProcessing", "cls", "[CLS]", TOY_CLS,
        "sep", "[SEP]", TOY_SEP, "decoder", "type", "WordPiece", "prefix", "##", "cleanup", true,
        "model", "type", "WordPiece", "unk_token", "[UNK]", "continuing_subword_prefix", "##",
        "max_input_chars_per_word", 100, "vocab", words);
    put_with_specials(folder, tokenizer, specials, STC_COUNT(specials), 0);
}
