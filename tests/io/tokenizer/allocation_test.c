// Fails the Nth allocation, for every N. AddressSanitizer sees to what a failure leaves behind.
#include "charsmap.h"
#include "samples.h"

TOKENIZER_SUITE(allocation);

static _Thread_local int countdown; // the allocation that brings it to 0 fails

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return countdown && --countdown == 0 ? NULL : __real_calloc(count, size);
}
// NOLINTEND(bugprone-reserved-identifier)

static stc_status use_everything(const char *source, stc_tokens *tokens, stc_tokens *labels) {
    static const char words[] = "The e\u0301 aaaa <|im_end|>[SEP] <new> 猫";
    stc_message message = {.role = "assistant", .content = words, .size = sizeof words - 1};
    stc_tokenizer *tokenizer = NULL;
    stc_chat *chat = NULL;
    stc_decoder *decoder = NULL;
    const char *text = NULL;
    int64_t size = 0;
    stc_status status = stc_tokenizer_open(source, &tokenizer);
    if (!status)
        status = stc_tokenizer_encode(tokenizer, words, message.size, STC_FRAMED, tokens);
    if (!status)
        status = stc_tokenizer_encode_pair(
            tokenizer, (stc_text_pair){"a a", 3, words, message.size}, 9, tokens, labels, NULL);
    if (!status)
        status = stc_chat_create(tokenizer, &(stc_chat_options){.template_name = "chatml"}, &chat);
    if (!status)
        status = stc_chat_encode(chat, &message, 1, true, tokens, labels);
    if (!status)
        status = stc_decoder_create(tokenizer, false, &decoder);
    if (!status)
        status = stc_decoder_feed(decoder, tokens->ids, tokens->count, true, &text, &size);
    stc_decoder_destroy(decoder);
    stc_chat_destroy(chat);
    stc_tokenizer_destroy(tokenizer);
    return status;
}

static void fail_each_allocation(const char *source) {
    stc_tokens *expected = new_tokens(), *expected_labels = new_tokens();
    must_succeed(use_everything(source, expected, expected_labels));
    int failures = 0;
    for (int nth = 1, left = 0; !left; nth++) {
        stc_tokens tokens = {0}, labels = {0};
        countdown = nth;
        stc_status status = use_everything(source, &tokens, &labels);
        left = countdown;
        countdown = 0;
        // PCRE2 can do without its compiled code.
        cr_expect(status ? stc_status_code(status) == STC_OUT_OF_MEMORY
                         : same_ids(&tokens, expected) && same_ids(&labels, expected_labels),
                  "allocation %d: %s", nth, stc_status_message(status));
        failures += status != STC_OK;
        stc_status_free(status);
        stc_tokens_clear(&tokens);
        stc_tokens_clear(&labels);
    }
    cr_expect_gt(failures, 10);
}

Test(allocation, may_fail_anywhere_under_bpe) {
    put_json("tokenizer_config.json", "{'added_tokens_decoder': {'270': {'content': '<new>', "
                                      "'normalized': true}}, 'chat_template': 'x'}");
    sample_qwen();
    fail_each_allocation(".");
}

Test(allocation, may_fail_anywhere_under_wordpiece) {
    put_wordpiece("the,e,a,##a", "");
    fail_each_allocation(".");
}

Test(allocation, may_fail_anywhere_under_unigram) {
    charsmap map;
    compile_charsmap((const char *const[][2]){{"T", "  t"}}, 1, &map);
    put_json("tokenizer_config.json", "{'clean_up_tokenization_spaces': true}");
    put_unigram(
        "['a', -2], ['▁the', -3]",
        formatted("'normalizer': {'type': 'Sequence', 'normalizers': [%s, {'type': 'Strip'},"
                  "{'type': 'Replace', 'pattern': {'Regex': ' {2,}'}, 'content': ' '}]}",
                  (char *)scratch_keep(precompiled_json(&map, map.size))));
    fail_each_allocation(".");
}

Test(allocation, may_fail_anywhere_under_bytes) {
    fail_each_allocation("bytes");
}
