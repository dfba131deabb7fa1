#include "io/scratch.h"

SCRATCH_SUITE(tokenizer);

Test(tokenizer, spells_bytes_as_byte_level_vocabularies_do) {
    must_succeed(stc_byte_tokenizer_save("."));
    const char *text = contents_of("tokenizer.json", NULL);
    static const char *const entries[] = {"\"Ā\": 0,",  "\"Ċ\": 10,", "\"Ġ\": 32,",
                                          "\"A\": 65,", "\"Ń\": 173", "\"ÿ\": 255,"};
    for (int index = 0; index < STC_COUNT(entries); index++)
        cr_expect(strstr(text, entries[index]), "%s is missing", entries[index]);
}

Test(tokenizer, is_recognized_unless_an_id_differs) {
    must_succeed(stc_byte_tokenizer_save("."));
    char *text = contents_of("tokenizer.json", NULL);
    put_text("again.json", "{\"padding\": null, %s", text + 1);
    must_succeed(stc_byte_tokenizer_check("again.json"));

    strstr(text, "\"A\": 65")[6] = '6';
    put_text("other.json", "%s", text);
    must_refuse(stc_byte_tokenizer_check("other.json"), "both have the id 66");
}
