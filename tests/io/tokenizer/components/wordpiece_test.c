#include "io/tokenizer/samples.h"

TOKENIZER_SUITE(wordpiece);

Test(wordpiece, covers_a_word_with_the_longest_tokens_from_the_left) {
    const stc_tokenizer *tokenizer = sample_wordpiece("co,coa,coach,##ch,##e,##es,##s,!", "");
    expect_tokens(tokenizer, "Coaches, coch!", "coach|##es|[UNK]|co|##ch|!");
    expect_tokens(tokenizer, " \n ", "");
}

Test(wordpiece, finds_a_token_of_any_length_before_a_longer_one_that_does_not_fit) {
    for (int length = 1; length < 26; length++) {
        char *run = repeated("a", length);
        const stc_tokenizer *tokenizer =
            sample_wordpiece(formatted("%s,##b%s,%s", run, run, repeated("c", 40)), "");
        expect_tokens(tokenizer, formatted("%sb%sb%s", run, run, run),
                      formatted("%s|##b%s|##b%s", run, run, run));
    }
}

Test(wordpiece, gives_one_unknown_token_for_a_word_that_it_cannot_finish) {
    // "a" and "##bc" would cover it, but there is no going back.
    expect_tokens(sample_wordpiece("a,ab,##bc", ""), "a abc ab", "a|[UNK]|ab");
}

Test(wordpiece, limits_a_word_in_characters_and_not_in_bytes) {
    const stc_tokenizer *tokenizer = sample_wordpiece(
        "ж,+ж", "'model': {'max_input_chars_per_word': 3, 'continuing_subword_prefix': '+'}");
    expect_tokens(tokenizer, "жжж жжжж", "ж|+ж|+ж|[UNK]");
}

Test(wordpiece, is_recognized_in_an_older_file_with_no_type) {
    expect_tokens(sample_wordpiece("a,##b", "'model': {'type': null}"), "ab", "a|##b");
}

Test(wordpiece, frames_a_text_only_when_asked) {
    static const char *const processors[] = {
        "",
        "'post_processor': {'type': 'Sequence', 'processors': [{'type': 'ByteLevel'},"
        " {'type': 'TemplateProcessing', 'special_tokens': {'x': {'ids': [1]}, 'y': {'ids': [2]}},"
        "  'single': [{'SpecialToken': {'id': 'x'}}, {'Sequence': {'id': 'A'}},"
        "             {'SpecialToken': {'id': 'y'}}]}]}",
    };
    for (int index = 0; index < STC_COUNT(processors); index++) {
        const stc_tokenizer *tokenizer = sample_wordpiece("a", processors[index]);
        cr_expect_str_eq(decoded(tokenizer, encoded(tokenizer, "a", STC_BARE), false), "a");
        cr_expect_str_eq(decoded(tokenizer, encoded(tokenizer, "a", STC_FRAMED), false),
                         "[CLS] a [SEP]");
        cr_expect_eq(encoded(tokenizer, "", STC_FRAMED)->count, 2);
        stc_token_frame frame = stc_tokenizer_frame(tokenizer);
        cr_assert(frame.before_count == 1 && frame.after_count == 1);
        cr_expect(frame.before[0] == 1 && frame.after[0] == 2);
    }
}
