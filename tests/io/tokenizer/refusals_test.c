#include "io/tokenizer/limits.h"
#include "samples.h"

#include <unistd.h>

TOKENIZER_SUITE(refusals);

// Each case is the changes to a good file, and the message after the file's name.
static void expect_each_refused(void (*put)(const char *, const char *),
                                const char *const cases[][2], int count) {
    for (int index = 0; index < count; index++) {
        put("", cases[index][0]);
        expect_refused(formatted("./tokenizer.json: %s", cases[index][1]));
    }
}

Test(refusals, name_a_file_that_is_missing_or_is_no_tokenizer) {
    stc_tokenizer *tokenizer = NULL;
    must_refuse(stc_tokenizer_open("nowhere.json", &tokenizer), "cannot read nowhere.json");
    put_text("vocab.txt", "a\n");
    expect_refused(". has no tokenizer.json; transformers writes one");
    put_text("spiece.model", "pieces");
    expect_refused(
        ". has spiece.model but no tokenizer.json; with transformers, sentencepiece and protobuf "
        "installed, write one by AutoTokenizer.from_pretrained(FOLDER).save_pretrained");
    put_bytes("tokenizer.json", "", 0);
    expect_refused("./tokenizer.json is empty");
    put_text("tokenizer.json",
             "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
    expect_refused("./tokenizer.json is a Git LFS pointer");
    put_json("tokenizer.json", "{\n'model': {\n'vocab': {'a");
    expect_refused("./tokenizer.json is not valid JSON: line 3, column 12");
    put_json("tokenizer.json", "{'model_type': 'gpt2'}");
    expect_refused("./tokenizer.json: there is no 'model' object");
}

Test(refusals, name_a_component_that_is_not_implemented) {
    static const char *const cases[][2] = {
        {"'model': {'type': 'WordLevel'}",
         "model: the type 'WordLevel' is not implemented; we have BPE, Unigram, WordPiece"},
        {"'model': {'type': null, 'merges': null}", "model: the type 'WordLevel'"},
        {"'model': {'type': 'Unigram', 'vocab': [['a', 0]]}", "model: Unigram after a ByteLevel"},
        {"'model': {'byte_fallback': true, 'vocab': {'a': 0}}", "model: 'byte_fallback' for the"},
        {"'model': {'dropout': 0.1}", "model: 'dropout' is not implemented; set it to null"},
        {"'model': {'end_of_word_suffix': '</w>'}", "model: 'end_of_word_suffix' is '</w>'"},
        {"'model': {'type': 'WordPiece'}", "model: WordPiece after a ByteLevel"},
        {"'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'NFC'}, {'type': 'NFKC'}]}",
         "normalizer: normalizers[1]: the type 'NFKC' is not implemented; we have BertNormalizer"},
        {"'pre_tokenizer': {'type': 'Punctuation'}", "pre_tokenizer: the type 'Punctuation'"},
        {"'pre_tokenizer': {'type': 'Split', 'pattern': {'String': 'a'}, 'behavior': 'Merged'}",
         "pre_tokenizer: Split: the behavior 'Merged'"},
        {"'pre_tokenizer': {'type': 'Sequence',"
         "                  'pretokenizers': [{'type': 'ByteLevel'}, {'type': 'Digits'}]}",
         "pre_tokenizer: pretokenizers[1]: Digits: a pre-tokenizer after ByteLevel"},
        {"'post_processor': {'type': 'New'}", "post_processor: the type 'New'"},
        {"'decoder': {'type': 'CTC'}", "decoder: the type 'CTC'"},
        {"'decoder': {'type': 'Sequence', 'decoders': [{'type': 'ByteLevel'}, {'type': 'Fuse'}]}",
         "decoder: decoders[1]: Fuse: ByteLevel or WordPiece in a Sequence"},
        {"'decoder': {'type': 'Sequence', 'decoders': [{'type': 'Fuse'}, {'type': 'Metaspace'}]}",
         "decoder: decoders[1]: Metaspace: of the decoders after Fuse only Strip"},
    };
    expect_each_refused(put_bpe, cases, STC_COUNT(cases));
}

Test(refusals, give_the_place_of_a_bad_value_in_bpe) {
    static const char *const cases[][2] = {
        {"'model': {'vocab': {}}", "model: 'vocab' must be an object of tokens"},
        {"'model': {'vocab': {'a': -1}}", "model: the id of 'a' must be a whole number from 0"},
        {"'model': {'vocab': {'a': '1'}}", "model: the id of 'a' must be"},
        {"'model': {'merges': {}}", "model: 'merges' must be a list"},
        {"'model': {'merges': ['a b c']}", "model: merges[0]: expected two tokens"},
        {"'model': {'merges': [['a', 1]]}", "model: merges[0]: expected two tokens"},
        {"'model': {'merges': ['#version', 'a b']}",
         "model: merges[1]: 'ab' is not in the vocabulary"},
        {"'model': {'vocab': {'a': 0}, 'unk_token': '?'}", "model: unk_token: '?' is not in"},
        {"'model': {'fuse_unk': 1}", "model: 'fuse_unk' must be true or false"},
        {"'model': {'vocab': {'a': 1}}, 'added_tokens': ['b']",
         "the tokens 'a' and 'b' both have the id 1"},
    };
    expect_each_refused(put_bpe, cases, STC_COUNT(cases));
}

Test(refusals, give_the_place_of_a_bad_value_in_the_other_parts) {
    static const char *const cases[][2] = {
        {"'model': {'unk_token': '?'}", "model: unk_token: '?' is not in the vocabulary"},
        {"'model': {'max_input_chars_per_word': -1}", "model: 'max_input_chars_per_word' must be"},
        {"'added_tokens': {}", "'added_tokens' must be a list"},
        {"'added_tokens': ['a', {'id': 5}]", "added_tokens[1]: a token must be a string"},
        {"'added_tokens': [{'content': 'a', 'lstrip': 'yes'}]", "added_tokens[0]: 'lstrip' must"},
        {"'added_tokens': [{'content': '\u0301', 'normalized': true}]",
         "nothing is left of the token"},
        {"'normalizer': {'type': 'Prepend'}", "normalizer: Prepend: there is no 'prepend'"},
        {"'decoder': {'type': 'Strip', 'content': 'ab'}", "decoder: Strip: 'content' must be one"},
        {"'decoder': {'type': 'Strip', 'content': ' ', 'start': -1}",
         "decoder: Strip: 'start' must"},
        {"'normalizer': 'NFC'", "normalizer: expected an object with a 'type'"},
        {"'normalizer': {'type': 'Sequence'}", "normalizer: a Sequence needs a list 'normalizers'"},
        {"'pre_tokenizer': {'type': 'Split', 'pattern': 'a'}",
         "pre_tokenizer: Split: 'pattern' must"},
        {"'post_processor': {'type': 'BertProcessing', 'cls': ['[CLS]', 3]}",
         "post_processor: BertProcessing: the id of a special token must be a whole number from 0 "
         "to 2"},
        {"'post_processor': {'type': 'TemplateProcessing', 'single': []}",
         "post_processor: TemplateProcessing: 'single' must hold the Sequence A once"},
        {"'post_processor': {'type': 'TemplateProcessing', 'single': [{'SpecialToken': {'id': "
         "'x'}}]}",
         "post_processor: TemplateProcessing: single[0] is neither"},
    };
    expect_each_refused(put_wordpiece, cases, STC_COUNT(cases));
}

Test(refusals, name_the_other_files) {
    static const char *const cases[][2] = {
        {"{'eos_token': 2}", ": eos_token: a token must be a string"},
        {"{'added_tokens_decoder': {'7': {}}}", ": added_tokens_decoder: 7: a token must be"},
        {"{'split_special_tokens': true}", ": 'split_special_tokens' is not implemented"},
        {"{'a': 1,\n}", " is not valid JSON: line 2"},
    };
    put_bpe("", "");
    put_json("special_tokens_map.json", "{'pad_token': true}");
    expect_refused("./special_tokens_map.json: pad_token: a token must be a string");
    cr_assert_eq(unlink("special_tokens_map.json"), 0);
    for (int index = 0; index < STC_COUNT(cases); index++) {
        put_json("tokenizer_config.json", cases[index][0]);
        expect_refused(formatted("./tokenizer_config.json%s", cases[index][1]));
    }
}

static char *nested_normalizers(int depth, int count) {
    return formatted(
        "'added_tokens': [], 'pre_tokenizer': null, 'normalizer': %s%s{'type': 'NFC'}%s",
        repeated("{'type': 'Sequence', 'normalizers': [", depth),
        repeated("{'type': 'NFD'}, ", count - 1), repeated("]}", depth));
}

Test(refusals, start_just_beyond_each_limit) {
    expect_tokens(
        sample_wordpiece("é", nested_normalizers(STC_MOST_NESTED_SEQUENCES, STC_MOST_FILTERS - 1)),
        "e\u0301", "é");
    put_wordpiece("", nested_normalizers(STC_MOST_NESTED_SEQUENCES + 1, 1));
    expect_refused("Sequences nest more than 16 deep");
    put_wordpiece("", nested_normalizers(1, STC_MOST_FILTERS));
    expect_refused("more than 64 steps");

    char *longest = repeated("x", STC_MOST_TOKEN_BYTES);
    const stc_tokenizer *tokenizer = sample_bpe("", formatted("'added_tokens': ['%s']", longest));
    cr_expect_eq(encoded(tokenizer, longest, STC_BARE)->count, 1);
    put_bpe("", formatted("'added_tokens': ['x%s']", longest));
    expect_refused("is longer than 4096 bytes");

    put_wordpiece(formatted("x%s", longest), "");
    expect_refused("is longer than 4096 bytes");
    put_wordpiece("", formatted("'model': {'continuing_subword_prefix': 'x%s'}", longest));
    expect_refused("is longer than 4096 bytes");

    // Each item repeats all the ids, so a short file could ask for billions.
    put_wordpiece("",
                  formatted("'post_processor': {'type': 'TemplateProcessing', 'single': [%s{}], "
                            "'special_tokens': {'x': {'ids': [%s1]}}}",
                            repeated("{'SpecialToken': {'id': 'x'}}, ", 16), repeated("1, ", 16)));
    expect_refused("more than 256 tokens around a text");

    put_bpe("", formatted("'model': {'vocab': {'a': %d}}", STC_MOST_TOKENS));
    expect_refused("the id of 'a' must be a whole number from 0 to 16777215");
}
