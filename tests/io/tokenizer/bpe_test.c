#include "samples.h"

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

enum { MERGES = 24, LETTERS = 60 };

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
static char *draw_merges(char pairs[MERGES][64]) {
    char tokens[3 + MERGES][16] = {"a", "b", "c"}, *list = "";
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
    for (int rank = 0; rank < MERGES; rank++)
        list = formatted("%s%.*s,", list, (int)strlen(pairs[rank]) - 2, pairs[rank] + 1);
    return list;
}

Test(bpe, equals_the_plain_rule_on_random_merges) {
    for (int round = 0; round < 20; round++) {
        char pairs[MERGES][64] = {0};
        const stc_tokenizer *tokenizer = sample_bpe(draw_merges(pairs), "");
        // Short words and long ones are queued in different ways.
        for (int length = 6; length <= LETTERS; length += 6) {
            char text[LETTERS + 1] = "", word[2 * LETTERS + 2] = " ";
            for (int at = 0; at < length; at++) {
                word[2L * at + 1] = text[at] = (char)('a' + draw(3));
                word[2L * at + 2] = ' ';
            }
            merge_plainly(word, pairs);
            word[strlen(word) - 1] = '\0';
            for (char *space = word; (space = strchr(space, ' '));)
                *space = '|';
            expect_tokens(tokenizer, text, word + 1);
        }
    }
}
