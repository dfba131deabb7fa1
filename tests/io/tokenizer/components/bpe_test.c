#include "io/tokenizer/samples.h"

#include <stdio.h>

TOKENIZER_SUITE(bpe);

Test(bpe, joins_the_earliest_merge_first_and_then_the_leftmost) {
    expect_tokens(sample_bpe("b c,a b", ""), "abc", "a|bc");
    expect_tokens(sample_bpe("a b,b c", ""), "abc", "ab|c");
    expect_tokens(sample_bpe("a a", ""), "aaaaa", "aa|aa|a");
    expect_tokens(sample_bpe("a a,aa a", ""), "aaaaa", "aa|aaa");
}

Test(bpe, gives_the_ids_of_the_vocabulary) {
    int32_t ids[] = {257, ' ', 0xc3, 0xa9, 256};
    const stc_tokenizer *tokenizer = sample_bpe("a b,ab c", "");
    cr_expect(same_ids(encoded(tokenizer, "abc éab", STC_BARE), &(stc_tokens){ids, 5, 5}));
    cr_expect_eq(stc_tokenizer_size(tokenizer), 258);
    cr_expect_eq(stc_tokenizer_find(tokenizer, "Ġ"), ' ');
    cr_expect_eq(stc_tokenizer_find(tokenizer, "bc"), STC_NO_TOKEN);
    cr_expect_null(stc_tokenizer_spelling(tokenizer, 258));
    cr_expect_null(stc_tokenizer_spelling(tokenizer, -1));
}

Test(bpe, reads_merges_as_pairs_and_from_an_older_file) {
    expect_tokens(sample_bpe("a b,b c", "'model': {'merges': [['b', 'c'], ['a', 'b']]}"), "abc",
                  "a|bc");
    expect_tokens(sample_bpe("a b", "'model': {'type': null, 'merges': ['#version: 0.2', 'a b']}"),
                  "abc", "ab|c");
}

Test(bpe, takes_a_whole_word_first_where_it_ignores_merges) {
    static const char merges[] = "b c,a b,ab c";
    expect_tokens(sample_bpe(merges, ""), "abc", "a|bc");
    expect_tokens(sample_bpe(merges, "'model': {'ignore_merges': true}"), "abc.abcd",
                  "abc|.|a|bc|d");
}

Test(bpe, drops_a_byte_that_it_lacks_unless_it_has_an_unknown_token) {
    static const char model[] = "'model': {'vocab': {'a': 0, 'b': 1, 'ab': 2, '?': 3}, %s}";
    expect_tokens(sample_bpe("a b", formatted(model, "'unk_token': null")), "axyb", "ab");
    expect_tokens(sample_bpe("a b", formatted(model, "'unk_token': '?'")), "axyb", "a|?|?|b");
    expect_tokens(sample_bpe("a b", formatted(model, "'unk_token': '?', 'fuse_unk': true")), "axyb",
                  "a|?|b");
}

enum { MERGES = 24 };

// The rule as it is stated, on a word with a space around each of its tokens.
static void merge_plainly(char *word, char pairs[MERGES][64]) {
    for (int rank = 0; rank < MERGES; rank++) {
        char *place = strstr(word, pairs[rank]);
        if (place) {
            place += 1 + strcspn(place + 1, " ");
            memmove(place, place + 1, strlen(place));
            rank = -1;
        }
    }
}

// The order is shuffled, so a join may make a pair whose merge is earlier than its own.
static void draw_merges(char pairs[MERGES][64]) {
    char tokens[3 + MERGES][16] = {"a", "b", "c"};
    for (int count = 0; count < MERGES;) {
        char left[16], right[16], pair[64];
        memcpy(left, tokens[draw(3 + count)], sizeof left);
        memcpy(right, tokens[draw(3 + count)], sizeof right);
        snprintf(pair, sizeof pair, " %s %s ", left, right);
        bool fits = strlen(left) + strlen(right) <= 5;
        for (int other = 0; other < count; other++)
            fits = fits && strcmp(pairs[other], pair) != 0;
        if (!fits)
            continue;
        stpcpy(stpcpy(tokens[3 + count], left), right);
        int place = draw(count + 1);
        memmove(pairs[count++], pairs[place], sizeof pair);
        memcpy(pairs[place], pair, sizeof pair);
    }
}

static void expect_the_plain_rule(char pairs[MERGES][64], const char *text) {
    char *list = "", *word = repeated(" ", 2 * (int64_t)strlen(text) + 1);
    for (int rank = 0; rank < MERGES; rank++)
        list = formatted("%s%.*s,", list, (int)strlen(pairs[rank]) - 2, pairs[rank] + 1);
    for (size_t at = 0; text[at]; at++)
        word[2 * at + 1] = text[at];
    merge_plainly(word, pairs);
    word[strlen(word) - 1] = '\0';
    const stc_tokenizer *tokenizer = sample_bpe(list, "'decoder': null"); // which puts spaces
    cr_expect_str_eq(decoded(tokenizer, encoded(tokenizer, text, STC_BARE), false), word + 1);
}

Test(bpe, equals_the_plain_rule_on_random_merges) {
    for (int round = 1; round <= 40; round++) {
        char pairs[MERGES][64] = {0}, *text = repeated("a", (int64_t)round * round);
        draw_merges(pairs);
        for (char *at = text; *at; at++)
            *at = (char)('a' + draw(3));
        expect_the_plain_rule(pairs, text);
    }
}

// Pairs form from the end of the alphabet, so one more letter changes every token before it.
Test(bpe, equals_the_plain_rule_where_a_letter_reaches_far_back) {
    char pairs[MERGES][64];
    for (int rank = 0; rank < MERGES; rank++)
        snprintf(pairs[rank], sizeof pairs[rank], " %c %c ", 'x' - rank, 'y' - rank);
    expect_the_plain_rule(pairs, repeated("abcdefghijklmnopqrstuvwxy", 100));
}
