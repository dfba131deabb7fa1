// The fingerprint of a data set.
#include "io/data/reading.h"

#include "io/data/digest.h"

DATA_SUITE(digest);

static uint64_t fingerprint_of(const char *paths) {
    uint64_t digest = 0;
    must_succeed(stc_dataset_fingerprint(
        must_open(paths, (stc_dataset_options){.tokenizer = byte_tokenizer()}), &digest));
    return digest;
}

Test(digest, is_of_the_tokens_and_not_of_their_files) {
    put_text("text.txt", "ab\ncd");
    put_text("windows.txt", "\ufeffab\r\ncd");
    put_bytes("1.bin", (uint16_t[]){'a', 'b'}, 4);
    put_bytes("2.bin", (uint16_t[]){'\n', 'c', 'd'}, 6);
    cr_expect_eq(fingerprint_of("windows.txt"), fingerprint_of("text.txt"));
    cr_expect_eq(fingerprint_of("1.bin 2.bin"), fingerprint_of("text.txt"));
    cr_expect_neq(fingerprint_of("2.bin"), fingerprint_of("text.txt"));
}

Test(digest, follows_the_bounds_and_the_labels_of_records) {
    put_text("a.jsonl", "{\"input_ids\": [1, 2, 3]}\n{\"input_ids\": [4, 5]}");
    put_text("b.jsonl", "{\"input_ids\": [1, 2]}\n{\"input_ids\": [3, 4, 5]}");
    put_text("c.jsonl", "{\"input_ids\": [1, 2, 3], \"labels\": [1, -100, 3]}\n"
                        "{\"input_ids\": [4, 5]}");
    cr_expect_neq(fingerprint_of("a.jsonl"), fingerprint_of("b.jsonl"));
    cr_expect_neq(fingerprint_of("a.jsonl"), fingerprint_of("c.jsonl"));
}

enum { BLOCKS = 5, TOKENS = (BLOCKS - 1) * STC_DIGEST_BLOCK_TOKENS + 1 };

static uint64_t digest_with_a_change_at(int token, int most_blocks) {
    static uint16_t ids[TOKENS];
    ids[token] = 1;
    put_bytes("a.bin", ids, sizeof ids);
    ids[token] = 0;
    stc_corpus corpus = {0};
    uint64_t digest = 0;
    must_succeed(stc_corpus_open(&corpus, (const char *[]){"a.bin"}, 1, &(stc_dataset_options){0}));
    must_succeed(
        stc_corpus_digest(&corpus, (stc_digest_options){.most_blocks = most_blocks}, &digest));
    stc_corpus_close(&corpus);
    return digest;
}

Test(digest, reads_every_block_up_to_its_limit_and_past_that_evenly_spaced_ones) {
    int in_the_second = STC_DIGEST_BLOCK_TOKENS;
    cr_expect_neq(digest_with_a_change_at(in_the_second, BLOCKS),
                  digest_with_a_change_at(in_the_second + 1, BLOCKS));
    uint64_t unnoticed = digest_with_a_change_at(in_the_second, 3);
    for (int block = 0; block < BLOCKS; block++)
        cr_expect_eq(digest_with_a_change_at(block * STC_DIGEST_BLOCK_TOKENS, 3) == unnoticed,
                     block % 2 == 1);
}

static bool count_down(void *context) {
    return --*(int *)context > 0;
}

Test(digest, of_all_tokens_is_the_usual_one_for_small_data_and_can_be_stopped) {
    put_text("a.txt", "%*s", TOKENS, "a");
    stc_dataset *dataset = must_open("a.txt", (stc_dataset_options){.tokenizer = byte_tokenizer()});
    uint64_t digest = 0;
    must_succeed(stc_dataset_fingerprint_all(dataset, NULL, NULL, &digest));
    cr_expect_eq(digest, fingerprint_of("a.txt"));
    int blocks = 3;
    stc_status status = stc_dataset_fingerprint_all(dataset, count_down, &blocks, &digest);
    cr_expect(stc_status_code(status) == STC_FAILED && blocks == 0);
    stc_status_free(status);
}
