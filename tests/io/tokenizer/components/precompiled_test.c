#include "../charsmap.h"
#include "../samples.h"

TOKENIZER_SUITE(precompiled);

static const char *json_of(const charsmap *map, size_t size) {
    return scratch_keep(precompiled_json(map, size));
}

static void expect_rewritten(const char *text, const char *expected) {
    static const char *const rules[][2] = {
        {"ﬁ", "fi"}, {"e\u0301", "é"}, {"\x01", ""},    {"\r", "R"},     {"\n", "N"},
        {"x", "y"},  {"©", "c"},       {"\u0958", "q"}, {"\u1161", "v"}, {"ab", "never"},
    };
    charsmap map;
    compile_charsmap(rules, STC_COUNT(rules), &map);
    expect_words(json_of(&map, map.size), "null", text, expected);
}

Test(precompiled, rewrites_characters_and_short_graphemes) {
    expect_rewritten("\x01ﬁt cafe\u0301 axxb\x01", "fit café ayyb");
    expect_rewritten("cab", "cab");
}

Test(precompiled, replaces_a_short_grapheme_whole_by_the_key_that_starts_it) {
    expect_rewritten("x\u0301\u0301 a\r\n\n", "y aRN");
    expect_rewritten("e\u0301\u0323", "é");
    expect_rewritten("e\u0301\u0323\u0323", "e\u0301\u0323\u0323");
    expect_rewritten("x\u0301\u200d", "y\u0301\u200d");
}

Test(precompiled, knows_where_a_grapheme_goes_on) {
    expect_rewritten("\x01\u0301", "\u0301");
    expect_rewritten("\u0600x\u0301", "\u0600y\u0301");
    expect_rewritten("😀\u200d©\u0301 a\u200d©\u0301", "😀\u200dc\u0301 a\u200dc");
    expect_rewritten("क\u094d\u0958\u0301 क\u0958\u0301", "क\u094dq\u0301 कq");
    expect_rewritten("가\u1161\u0301 각\u1161\u0301", "가v\u0301 각v");
}

static void expect_damaged(const char *json, const char *cause) {
    put_wordpiece("", formatted("'normalizer': %s", json));
    expect_refused(formatted("Precompiled: 'precompiled_charsmap' is damaged: %s", cause));
}

Test(precompiled, refuses_a_map_that_points_outside_itself) {
    charsmap sound, map;
    compile_charsmap((const char *const[][2]){{"a", "é"}}, 1, &sound);
    expect_damaged("{'type': 'Precompiled'}", "its 0 bytes do not hold a trie");
    expect_damaged("{'type': 'Precompiled', 'precompiled_charsmap': 'AA=A'}",
                   "it is not base64 from character 2 on");
    expect_damaged(json_of(&sound, 2051), "its 2051 bytes do not hold a trie of 2048");
    expect_damaged(json_of(&sound, 2053), "its replacements are not UTF-8");

    for (uint32_t place = 0; place < CHARSMAP_UNITS; place += CHARSMAP_UNITS - 1) {
        map = sound;
        map.units[place] = (uint32_t)CHARSMAP_UNITS << 10;
        expect_damaged(json_of(&map, map.size), formatted("unit %u points outside", place));
    }
    map = sound;
    map.trie_bytes -= 4;
    expect_damaged(json_of(&map, map.size), "unit 256 points outside");

    for (uint32_t start = 1; start <= 4; start += 3) { // within the character, and past the end
        map = sound;
        for (int place = 0; place < CHARSMAP_UNITS; place++)
            map.units[place] += map.units[place] >> 31 ? start : 0;
        expect_damaged(json_of(&map, map.size), "unit 96 points to no replacement");
    }
}

Test(precompiled, and_replace_may_together_grow_a_text_only_so_much) {
    charsmap map;
    compile_charsmap((const char *const[][2]){{"a", repeated("b", 64)}}, 1, &map);
    char *changes[2];
    for (int more = 0; more < 2; more++)
        changes[more] = formatted("'normalizer': {'type': 'Sequence', 'normalizers': [%s, {'type': "
                                  "'Replace', 'pattern': {'String': 'b'}, 'content': '%s'}]}",
                                  json_of(&map, map.size), repeated(".", 64 + more));
    cr_expect_eq(encoded(sample_wordpiece(".", changes[0]), "a", STC_BARE)->count, 4096);
    put_wordpiece(".", changes[1]);
    expect_refused("could make a text more than 4096 times as long");
}
