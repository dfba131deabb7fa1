#include "io/scratch.h"

SCRATCH_SUITE(config);

Test(config, reads_a_file_from_windows_and_falls_back_on_null) {
    put_text("c.json", "\xef\xbb\xbf{\"a\": 4.0,\r\n\"b\": null, \"c\": 1, \"d\": {}}\r\n");
    stc_config *config = NULL;
    must_succeed(stc_config_read("c.json", &config));
    cr_expect_eq(stc_config_size(config, "a", 9, 100), 4);
    cr_expect_eq(stc_config_size(config, "b", 9, 100), 9);
    cr_expect_eq(stc_config_number(config, "c", 9), 1);
    cr_expect(stc_config_has(config, "c") && !stc_config_has(config, "d"));
    must_succeed(stc_config_status(config));
    stc_config_destroy(config);
}

Test(config, keeps_its_first_error_which_names_the_key_and_the_value) {
    stc_config *config = NULL;
    must_succeed(stc_config_parse("mine", "{\"a\": 2.5, \"b\": \"true\"}", &config));
    cr_expect_eq(stc_config_size(config, "a", 9, 100), 9);
    cr_expect_not(stc_config_flag(config, "b", false));
    must_refuse(stc_config_status(config), "mine: \"a\" is 2.5, but it must be a whole number");
    stc_config_destroy(config);
}

Test(config, that_is_not_an_object_is_refused_with_the_place) {
    stc_config *config = NULL;
    must_refuse(stc_config_parse("mine", "{\n\"a\": 1,\n}", &config), "line 3");
    must_refuse(stc_config_parse("mine", "[1]", &config), "one JSON object");
}

Test(config, is_written_with_every_key_and_numbers_that_read_back_the_same) {
    stc_config *config = NULL;
    must_succeed(stc_config_parse("mine", "{\"z\": 0.1, \"a\": true}", &config));
    must_succeed(stc_config_write(config, "short.json"));
    cr_expect_str_eq(contents_of("short.json", NULL), "{\n  \"a\": true,\n  \"z\": 0.1\n}\n");

    stc_config_set_number(config, "third", 1.0 / 3);
    must_succeed(stc_config_write(config, "long.json"));
    stc_config_destroy(config);
    must_succeed(stc_config_read("long.json", &config));
    cr_expect_eq(stc_config_number(config, "third", 0), 1.0 / 3);
    stc_config_destroy(config);
}

Test(config, follows_a_path_through_objects_and_arrays) {
    stc_config *config = NULL;
    must_succeed(stc_config_parse(
        "mine", "{\"rope\": {\"theta\": 5e5}, \"none\": null, \"kinds\": [\"a\", \"b\"]}",
        &config));
    cr_expect_eq(stc_config_number(config, "rope.theta", 9), 5e5);
    cr_expect_eq(stc_config_number(config, "rope.factor", 9), 9);
    cr_expect_eq(stc_config_number(config, "none.theta", 9), 9);
    cr_expect_eq(stc_config_count(config, "kinds"), 2);
    cr_expect_eq(stc_config_count(config, "none"), 0);
    cr_expect_str_eq(stc_config_string(config, "kinds.1", ""), "b");
    cr_expect_not(stc_config_has(config, "kinds.2"));
    must_succeed(stc_config_status(config));

    cr_expect_eq(stc_config_number(config, "kinds.theta", 9), 9);
    must_refuse(stc_config_status(config),
                "\"kinds\" is [\"a\", \"b\"], but it must hold \"theta\"");
    stc_config_destroy(config);
}

Test(config, an_integer_beyond_64_bits_is_a_real_and_the_others_stay_integers) {
    stc_config *config = NULL;
    must_succeed(stc_config_parse("c",
                                  "{\"é\": 1000000000000000019884624838656,\n"
                                  "\"low\": -10000000000000000000, \"size\": 768}",
                                  &config));
    cr_expect_eq(stc_config_number(config, "é", 0), 1e30);
    cr_expect_eq(stc_config_number(config, "low", 0), -1e19);
    must_succeed(stc_config_write(config, "config.json"));
    cr_expect(strstr(contents_of("config.json", NULL), "\"size\": 768,"));
    stc_config_destroy(config);
    must_refuse(stc_config_parse("c", "{\"a\": 1e999}", &config), "overflow");
    must_refuse(stc_config_parse("c", "{\"a\": 100000000000000000000,\n}", &config), "line 2");
}

Test(config, may_have_any_number_of_huge_integers_and_its_other_digits_stay) {
    char text[4096] = "{\"text\": \"\\\"100000000000000000000\", \"most\": 9223372036854775807, "
                      "\"small\": 0.100000000000000000000, \"huge\": [1";
    char *end = text + strlen(text);
    for (int count = 0; count < 100; count++)
        end = stpcpy(end, ", 100000000000000000000");
    stpcpy(end, "]}");
    stc_config *config = NULL;
    must_succeed(stc_config_parse("c", text, &config));
    cr_expect_eq(stc_config_number(config, "huge.100", 0), 1e20);
    cr_expect_eq(stc_config_number(config, "small", 0), 0.1);
    cr_expect_str_eq(stc_config_string(config, "text", ""), "\"100000000000000000000");
    must_succeed(stc_config_write(config, "config.json"));
    cr_expect(strstr(contents_of("config.json", NULL), ": 9223372036854775807,"));
    stc_config_destroy(config);
}

Test(config, keys_can_be_listed_and_may_have_dots_and_values_can_be_built_up) {
    stc_config *config = NULL;
    must_succeed(
        stc_config_parse("c", "{\"a\": {\"b.c\": [7], \"d\": true}, \"e\": null}", &config));
    cr_expect_str_eq(stc_config_key(config, "", 1), "e");
    cr_expect_str_eq(stc_config_key(config, "a", 0), "b.c");
    cr_expect(!stc_config_key(config, "a", 2) && !stc_config_key(config, "a.d", 0));
    cr_expect_eq(stc_config_token(config, "a.b.c", 0), 7);
    cr_expect_eq(stc_config_kind_of(config, "a.b.c"), STC_CONFIG_ARRAY);
    cr_expect_eq(stc_config_kind_of(config, "a.d"), STC_CONFIG_FLAG);
    cr_expect_eq(stc_config_kind_of(config, "e"), STC_CONFIG_NOTHING);

    stc_config_append(config, "e", "1");
    stc_config_append(config, "e", "\"two\"");
    stc_config_set_string(config, "f", "a \"quote\"");
    cr_expect_str_eq(stc_config_string(config, "e.1", ""), "two");
    cr_expect_str_eq(stc_config_string(config, "f", ""), "a \"quote\"");
    must_succeed(stc_config_status(config));
    stc_config_set_string(config, "f", "\xff");
    must_refuse(stc_config_status(config), "not UTF-8");
    stc_config_destroy(config);
}
