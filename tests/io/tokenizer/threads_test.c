// A data set cuts its text files into pieces for its threads.
#include "io/tokenizer/tokenizer.h"

#include "io/data/stream/text_queue.h"
#include "samples.h"

TOKENIZER_SUITE(text_on_threads);

enum { PIECE = STC_TEXT_PIECE_BYTES, KINDS = 7 };

static const stc_tokenizer *tokenizer_of_kind(int kind) {
    static const char pieces[] = "['a', -2], ['aa', -3], ['\u2581the', -3], ['1', -4], ['e', -4]";
    switch (kind) {
    case 0:
        return sample_qwen();
    case 1:
        return sample_bpe("a a,1 1,t h",
                          "'added_tokens': [{'content': '</s>', 'lstrip': true, 'rstrip': true}], "
                          "'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': "
                          "'Split', 'behavior': 'Isolated', 'pattern': {'Regex': '1{1,3}| ?[a-z]+'}"
                          "}, {'type': 'ByteLevel', 'use_regex': false}]}");
    case 2:
        return sample_wordpiece("a,##a,the,1,##1,e", "");
    case 3:
        return sample_unigram(pieces, "");
    case 4:
        return sample_sentencepiece("▁ a,a a,▁ ▁,a ▁", "");
    case 5:
        return sample_sentencepiece("▁ a,a a,▁ ▁",
                                    "'normalizer': null, 'pre_tokenizer': {'type': "
                                    "'Metaspace', 'prepend_scheme': 'first', 'split': false}");
    default:
        return sample_unigram(pieces,
                              "'pre_tokenizer': {'type': 'Metaspace', 'prepend_scheme': 'first'}");
    }
}

// With runs that are longer than what a thread reads before its piece.
static char *drawn_text(int64_t size, int longest_run) {
    static const char *const units[] = {" the", "a", "1", " ", "\u0301", "猫", "</s>", "e", "\n"};
    char *text = scratch_keep(calloc((size_t)size + 8, 1)), *end = text;
    while (end < text + size) {
        const char *unit = units[draw(STC_COUNT(units) - (longest_run > 1))];
        for (int left = 1 + draw(longest_run); left && end < text + size; left--)
            end = stpcpy(end, unit);
    }
    return text;
}

static void expect_ids(const char *path, const stc_tokenizer *tokenizer, const stc_tokens *whole) {
    stc_dataset *dataset = NULL;
    stc_dataset_options options = {.tokenizer = tokenizer, .threads = 3};
    must_succeed(stc_dataset_open(&path, 1, &options, &dataset));
    stc_tokens read = {.count = stc_dataset_describe(dataset).tokens};
    read.ids = scratch_keep(calloc((size_t)read.count, sizeof(int32_t)));
    must_succeed(stc_dataset_read_tokens(dataset, 0, read.count, read.ids));
    stc_dataset_close(dataset);
    cr_expect(same_ids(&read, whole));
}

Test(text_on_threads, the_ids_are_those_of_one_pass_wherever_a_piece_ends) {
    for (int kind = 0; kind < KINDS; kind++) {
        const stc_tokenizer *tokenizer = tokenizer_of_kind(kind);
        static const int runs[] = {1, 3000};
        for (int index = 0; index < STC_COUNT(runs); index++) {
            const char *text = drawn_text((int64_t)(index ? 12 : 3) * PIECE, runs[index]);
            put_text("a.text", "%s", text);
            expect_ids("a.text", tokenizer, encoded(tokenizer, text, STC_BARE));
        }
    }
}

Test(text_on_threads, small_files_share_the_threads_and_keep_their_order) {
    const stc_tokenizer *tokenizer = tokenizer_of_kind(0);
    int32_t end = stc_tokenizer_role(tokenizer, STC_TOKEN_END);
    stc_tokens *whole = new_tokens();
    for (int index = 0; index < 40; index++) {
        const char *text = drawn_text(index % 8 ? 1 + draw(999) : PIECE + draw(PIECE), 5);
        put_text(formatted("in/%02d.text", index), "%s", text);
        must_succeed(stc_tokens_append(whole, &end, index && end != STC_NO_TOKEN));
        must_succeed(stc_tokenizer_encode(tokenizer, text, (int64_t)strlen(text), STC_BARE, whole));
    }
    expect_ids("in", tokenizer, whole);
}

// Otherwise the ids would still be right, but each piece would be done again on one thread.
Test(text_on_threads, an_encoder_that_starts_a_few_words_early_catches_up) {
    enum { STEP = 1000, LEAD_IN = 200 };
    const char *text = repeated("the aa 111 thee,\n  a the eat ", 1000);
    for (int kind = 0; kind < KINDS; kind++) {
        const stc_tokenizer *tokenizer = tokenizer_of_kind(kind);
        stc_tokens *tokens = new_tokens();
        stc_encoder *whole = NULL, *late = NULL;
        must_succeed(stc_encoder_create(tokenizer, STC_FRAMED, &whole));
        for (int64_t at = STEP; at < (int64_t)strlen(text); at += STEP) {
            must_succeed(stc_encoder_feed_eagerly(whole, text + at - STEP, STEP, false, tokens));
            must_succeed(stc_encoder_create(tokenizer, STC_FRAMED, &late));
            stc_encoder_skip(late, at - LEAD_IN);
            must_succeed(
                stc_encoder_feed_eagerly(late, text + at - LEAD_IN, LEAD_IN, false, tokens));
            cr_expect(stc_encoder_equal(whole, late), "kind %d, offset %d", kind, (int)at);
            stc_encoder_destroy(late);
        }
        stc_encoder_destroy(whole);
    }
}

Test(text_on_threads, the_first_error_is_the_same_on_any_count) {
    const char *paths[] = {"a.text", "b.jsonl"};
    put_text("a.text", "a\n%s\xe9 %s\xe8", repeated("aa ", PIECE), repeated("a\n", PIECE));
    put_text("b.jsonl", "{");
    stc_dataset_options options = {.tokenizer = sample_qwen()};
    for (options.threads = 1; options.threads <= 3; options.threads += 2) {
        stc_dataset *dataset = NULL;
        must_refuse(stc_dataset_open(paths, 2, &options, &dataset),
                    formatted("a.text, line 2: the text is not UTF-8: byte 0xe9 at offset %d",
                              2 + 3 * PIECE));
    }
}
