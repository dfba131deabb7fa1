// The parts are a text, and the bytes of a Precompiled normalizer's map, before base64.
#include "fuzz/small_tokenizers.h"

#include "io/tokenizer/charsmap.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_TEXT_BYTES = 600 };

static void prepare(void) {
    static const char *const rules[][2] = {
        {"ﬁ", "fi"}, {"e\u0301", "é"}, {"\x01", ""}, {"\r", " "}, {"\n", " "}, {"©", "the"},
    };
    static charsmap map;
    compile_charsmap(rules, STC_COUNT(rules), &map);
    ADD_SEED(text_of("the ﬁ e\u0301\u0323 \x01\r\n😀\u200d©\u0301 \u0600a 가\u11a8"),
             (bytes){(const char *)&map, map.size});
}

static void put_tokenizer(bytes map) {
    char *normalizer = precompiled_json(map.data, map.size), *json = NULL;
    REQUIRE(asprintf(&json, "{'normalizer': %s, " UNIGRAM_PARTS "}", normalizer) > 0);
    for (char *at = json; (at = strchr(at, '\''));)
        *at = '"';
    put_file("tokenizer.json", text_of(json));
    free(json);
    free(normalizer);
}

static bool run(const input *in) {
    put_tokenizer(in->parts[1]);
    stc_tokenizer *tokenizer = NULL;
    if (!accepted(stc_tokenizer_open(".", &tokenizer)))
        return false;
    bytes text = in->parts[0];
    text.size = text.size < MOST_TEXT_BYTES ? text.size : MOST_TEXT_BYTES;
    bool encoded = encodes_alike_in_pieces(tokenizer, text);
    stc_tokenizer_destroy(tokenizer);
    return encoded;
}

const target charsmap_target = {
    "charsmap",
    "\u0301 \u094d \u0915 \u200c \u200d \u1100 \u1161 \U0001f1f3 \xff\xff\xff\x7f \x80",
    prepare,
    run,
};
