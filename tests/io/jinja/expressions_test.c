#include "rendered.h"

Test(expressions, literals_are_read_as_python_reads_them) {
    EXPECT_TEXTS(
        {"{{ 'a' \"b\" }} {{ '\\x41\\101\\u00e9\\q\\'' }}", "ab AAé\\q'"},
        {"{{ 1_000 }} {{ 0x1F }} {{ 0b11 }} {{ 1e3 }} {{ [[1, 2]].0.1 }}", "1000 31 3 1000.0 2"},
        {"{{ (1,) }} {{ () }} {{ 1, 2 }} {{ {'a': {1: none}} }}",
         "(1,) () (1, 2) {'a': {1: None}}"});
}

Test(expressions, operators_bind_as_in_jinja) {
    EXPECT_TEXTS(
        {"{{ -2 ** 2 }} {{ 2 ** 3 ** 2 }} {{ 2 * 3 ~ 4 }} {{ -1|abs }}", "4 64 64 1"},
        {"{{ 1 < 2 < 2 }} {{ not 1 in [2] }} {{ 0 or '' or 'x' }} {{ 1 and [] }}",
         "False True x []"},
        {"{{ 'a' + ' b '|trim }}|{{ 1 if false }}|{{ 1 if 0 else 2 if 0 else 3 }}", "ab||3"});
}

Test(expressions, integers_and_floats_stay_apart) {
    EXPECT_TEXTS(
        {"{{ 4 / 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7.5 % -2 }} {{ true + 1 }} {{ 2 ** -1 }}",
         "2.0 -4 2 -0.5 2 0.5"},
        {"{{ [0.1 + 0.2, 1e16, 1e15, 0.0001, 0.00001, -0.0, 2.0 ** -44] }}",
         "[0.30000000000000004, 1e+16, 1000000000000000.0, 0.0001, 1e-05, -0.0, "
         "5.684341886080802e-14]"},
        {"{{ 1 == 1.0 }} {{ 9007199254740993 == 9007199254740992.0 }}", "True False"});
}

Test(expressions, containers_print_as_in_python) {
    EXPECT_TEXTS({"{{ schema }} {{ [text, missing] }}",
                  "{'type': 'array', 'b': None, 'A': [1, 2.0]} [' Héllo, 😀\\n', Undefined]"},
                 {"{{ [\"it's\", '\"\\'', '\\x00\\xa0\\u200b'] }}",
                  "[\"it's\", '\"\\'', '\\x00\\xa0\\u200b']"},
                 {"{{ schema.keys() }} {{ {1: 'a', 1.0: 'b', true: 'c'} }}",
                  "dict_keys(['type', 'b', 'A']) {1: 'c'}"});
}

Test(expressions, strings_are_indexed_by_character) {
    EXPECT_TEXTS(
        {"{{ text|length }} {{ text[2] }} {{ text[-2] }} {{ text[2:4] }} {{ text[99] }}|",
         "10 é 😀 él |"},
        {"{{ text[-2::-3] }} {{ text.find('😀') }} {{ ('é' * 200 ~ 'x')[200] }}", "😀oé 8 x"},
        {"{{ words[1:] }} {{ words[::-1] }} {{ words[3:1] }} {{ words[-9:9:2] }}",
         "['A', 'a', ''] ['', 'a', 'A', 'b'] [] ['b', 'a']"});
}

Test(expressions, what_is_undefined_is_empty_and_false) {
    EXPECT_TEXTS(
        {"{{ missing }}|{{ missing|length }} {{ 1 in missing }} {{ missing ~ 1 }}", "|0 False 1"},
        {"{{ none.a is defined }} {{ words[9] is defined }} {{ missing is iterable }}",
         "False False True"});
}

Test(expressions, a_dot_finds_a_method_before_a_key_and_brackets_after) {
    EXPECT_TEXTS(
        {"{{ {'items': 1}.items is callable }} {{ {'items': 1}['items'] }}", "True 1"},
        {"{{ schema['items'] is defined }} {{ {'pop': 1}.pop is defined }} {{ schema.type }}",
         "True False array"});
}

Test(expressions, markup_escapes_what_is_added_to_it) {
    EXPECT_TEXTS(
        {"{{ '<' + '>'|safe }} {{ '<' ~ '>'|safe }} {{ '\"&'|e|e }}", "&lt;> <> &#34;&amp;"},
        {"{{ ('a b'|safe).split()[0] + '<' }} {{ ['x'|safe|trim] }}", "a&lt; [Markup('x')]"});
}

Test(expressions, sums_that_share_a_start_or_an_end_stay_apart) {
    EXPECT_TEXTS(
        {"{% set a = 'x' ~ 1 %}{% set b = a ~ 2 %}{% set c = a ~ 3 %}{{ [a, b, c, b[:2] ~ 4, b] }}",
         "['x1', 'x12', 'x13', 'x14', 'x12']"},
        {"{% set a = 1 ~ (2 ~ (3 ~ (4 ~ 5))) %}{{ [6 ~ a, 7 ~ a, 8 ~ a[1:], a] }}",
         "['612345', '712345', '82345', '12345']"},
        {"{% set a = [1] + [2] %}{{ [a + [3], a + [4], [5] + a, a] }}",
         "[[1, 2, 3], [1, 2, 4], [5, 1, 2], [1, 2]]"});
}

Test(expressions, what_jinja_refuses_is_refused_with_its_line) {
    EXPECT_REFUSALS(
        {"\n{{ missing.a }}", "line 2: 'missing' is undefined"},
        {"{{ 'a' +\n\nschema.b }}", "line 1: cannot apply `+` to a string and None"},
        {"{{ 1 < 'a' }}", "cannot compare an integer with a string"},
        {"{{ 1 // 0 }}", "divide by zero"}, {"{{ [] in schema }}", "cannot make a key of a list"},
        {"{{ words.append(1) }}", "cannot call `append`"},
        {"{{ 'a\n' }}\r\n{{ 1 + }}", "line 3: expected an expression, and found `}}`"},
        {"{{ 'a }}", "a string is never closed"}, {"\n{{ (1 }}\n", "line 2: a tag is never closed"},
        {"{{ f(a=1, 2) }}", "out of order"});
}

Test(expressions, what_we_cannot_match_is_refused_by_name) {
    EXPECT_REFUSALS({"{{ 2 ** 64 }}", "an integer of more than 64 bits is not supported"},
                    {"{{ 1e308 * 10 }}", "a number that is not finite is not supported"},
                    {"{{ schema.items }}", "printing a function is not supported"},
                    {"{{ words|select }}", "printing a generator is not supported"},
                    {"{{ text.swapcase() }}", "`swapcase()` is not supported"},
                    {"{{ '%e' % 1 }}", "the format '%e' is not supported"},
                    {"{{ self }}", "`self` is not supported"});
}

Test(expressions, nothing_of_python_can_be_reached) {
    EXPECT_TEXTS(
        {"{{ text.__class__ }}{{ words['__len__'] }}{{ range.__globals__ }}{{ open }}|", "|"});
}
