#include "io/tokenizer/limits.h"

#include "io/tokenizer/components/filter.h"
#include "samples.h"
#include "support/grid.h"

#include <pthread.h>

TOKENIZER_SUITE(encoder);

Test(encoder, refuses_what_is_not_utf8_with_the_offset_and_appends_nothing) {
    static const char *const endings[] = {"\xe9 b",       "\x80",         "\xc0\x80",
                                          "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                          "\xf0\x9f\x98"};
    const stc_tokenizer *tokenizer = sample_wordpiece("a", "");
    stc_tokens *tokens = encoded(tokenizer, "a", STC_BARE);
    for (int index = 0; index < STC_COUNT(endings); index++) {
        char *text = formatted("%s%s", repeated("a ", 20000), endings[index]);
        must_refuse(
            stc_tokenizer_encode(tokenizer, text, (int64_t)strlen(text), STC_FRAMED, tokens),
            formatted("byte 0x%02x at offset 40000", (uint8_t)endings[index][0]));
        cr_expect_eq(tokens->count, 1);
    }
}

Test(encoder, takes_zero_bytes_and_under_bytes_any_byte) {
    int32_t ids[] = {'a', 0, 'b', 0xff};
    stc_tokens *tokens = new_tokens();
    must_succeed(stc_tokenizer_encode(sample_qwen(), "a\0b", 3, STC_BARE, tokens));
    must_succeed(stc_tokenizer_encode(opened("bytes"), "\xff", 1, STC_BARE, tokens));
    cr_expect(same_ids(tokens, &(stc_tokens){ids, 4, 4}));
}

Test(encoder, starts_afresh_after_a_failure) {
    const stc_tokenizer *tokenizer = sample_wordpiece("a,##a", "");
    stc_tokens *tokens = new_tokens();
    stc_encoder *encoder = NULL;
    must_succeed(stc_encoder_create(tokenizer, STC_FRAMED, &encoder));
    must_succeed(stc_encoder_feed(encoder, "aaa\xc3", 4, false, new_tokens()));
    must_refuse(stc_encoder_feed(encoder, "a", 1, true, tokens), "0xc3 at offset 3");
    must_refuse(stc_encoder_feed(encoder, "a", -1, true, tokens), "cannot have -1 bytes");
    must_succeed(stc_encoder_feed(encoder, "a", 1, true, tokens));
    cr_expect_str_eq(decoded(tokenizer, tokens, false), "[CLS] a [SEP]");
    stc_encoder_destroy(encoder);
}

Test(encoder, holds_back_no_more_than_the_last_word) {
    stc_tokens *tokens = new_tokens();
    stc_encoder *encoder = NULL;
    must_succeed(stc_encoder_create(sample_qwen(), STC_BARE, &encoder));
    must_succeed(stc_encoder_feed(encoder, repeated(" the", 30000), 120000, false, tokens));
    cr_expect_eq(tokens->count, 29999);
    stc_encoder_destroy(encoder);
}

// In quadratic time any of these would take hours, so the limit needs no quiet machine.
Test(encoder, takes_an_unbroken_megabyte_in_small_pieces, .timeout = 60) {
    enum { SIZE = 1 << 20, PIECE = 4 };
    static const struct {
        const char *unit;
        int64_t bpe_count, wordpiece_count;
    } cases[] = {{"a", SIZE / 4, 1}, {" ", SIZE / 2, 0}, {"\u0301\u0323", SIZE, 0}};
    const stc_tokenizer *tokenizers[] = {sample_qwen(), sample_wordpiece("a,##a", "")};
    for (int index = 0; index < 2 * STC_COUNT(cases); index = grid_next_for_races(index)) {
        const char *unit = cases[index / 2].unit, *text = repeated(unit, SIZE / (int)strlen(unit));
        stc_tokens *tokens = new_tokens();
        stc_encoder *encoder = NULL;
        stc_status status = stc_encoder_create(tokenizers[index % 2], STC_BARE, &encoder);
        for (int at = 0; at < SIZE && !status; at += PIECE)
            status = stc_encoder_feed(encoder, text + at, PIECE, at + PIECE == SIZE, tokens);
        must_succeed(status);
        cr_expect_eq(tokens->count,
                     index % 2 ? cases[index / 2].wordpiece_count : cases[index / 2].bpe_count);
        stc_encoder_destroy(encoder);
    }
}

static stc_status wait_for_the_end(stc_filter_instance *instance, stc_text_part part,
                                   int64_t *used) {
    (void)instance, (void)part;
    *used = 0;
    return STC_OK;
}

// The filter reads nothing, so the memory is never touched.
Test(encoder, refuses_to_hold_a_word_beyond_the_limit) {
    stc_filter_instance instance = {.filter.run = wait_for_the_end};
    stc_text_part word = {scratch_keep(calloc(STC_MOST_WORD_BYTES + 1, 1)), STC_MOST_WORD_BYTES + 1,
                          false};
    must_refuse(stc_filter_feed(&instance, word), "more than 16 MiB without a break");
    stc_filter_instance_clear(&instance);
}

typedef struct worker {
    pthread_t thread;
    const stc_tokenizer *tokenizer;
    const stc_chat *chat;
    const char *text;
    stc_tokens *tokens;
} worker;

static void *work(void *context) {
    const worker *self = context;
    stc_message message = {
        .role = "assistant", .content = self->text, .size = (int64_t)strlen(self->text)};
    for (int round = 0; round < 10; round++) {
        STC_TRY(stc_tokenizer_encode(self->tokenizer, self->text, message.size, STC_BARE,
                                     self->tokens));
        STC_TRY(stc_chat_encode(self->chat, &message, 1, true, self->tokens, NULL));
    }
    return STC_OK;
}

Test(encoder, threads_share_a_tokenizer_and_a_chat) {
    const stc_tokenizer *tokenizer = sample_qwen();
    stc_chat *chat = NULL;
    must_succeed(stc_chat_create(tokenizer, &(stc_chat_options){.template_name = "chatml"}, &chat));
    worker workers[4];
    for (int index = 0; index < STC_COUNT(workers); index++) {
        const char *line =
            formatted("the e\u0301 %s 猫%d<|im_end|>\n\n", repeated("a", index), index);
        workers[index] = (worker){0, tokenizer, chat, repeated(line, 200), new_tokens()};
        cr_assert_eq(pthread_create(&workers[index].thread, NULL, work, &workers[index]), 0);
    }
    for (int index = 0; index < STC_COUNT(workers); index++) {
        void *status = NULL;
        pthread_join(workers[index].thread, &status);
        must_succeed(status);
        worker alone = {0, sample_qwen(), chat, workers[index].text, new_tokens()};
        must_succeed(work(&alone));
        cr_expect(same_ids(workers[index].tokens, alone.tokens));
    }
    stc_chat_destroy(chat);
}
