#include "rendered.h"

Test(builtins, tojson_is_pythons_dumps) {
    EXPECT_TEXTS(
        {"{{ schema|tojson }} {{ (text ~ '<\"\\x01')|tojson }}",
         "{\"type\": \"array\", \"b\": null, \"A\": [1, 2.0]} \" Héllo, 😀\\n<\\\"\\u0001\""},
        {"{{ text|tojson(ensure_ascii=true) }} {{ {1: (), none: {}}|tojson }}",
         "\" H\\u00e9llo, \\ud83d\\ude00\\n\" {\"1\": [], \"null\": {}}"},
        {"{{ schema|tojson(indent=1) }}",
         "{\n \"type\": \"array\",\n \"b\": null,\n \"A\": [\n  1,\n  2.0\n ]\n}"},
        {"{{ schema|tojson(sort_keys=true, separators=(',', ':')) }}",
         "{\"A\":[1,2.0],\"b\":null,\"type\":\"array\"}"});
}

Test(builtins, strings_have_their_methods) {
    EXPECT_TEXTS(
        {"{{ ' a  b '.split() }} {{ 'a,b,c'.rsplit(',', 1) }} {{ 'a\\r\\nb'.splitlines() }}",
         "['a', 'b'] ['a,b', 'c'] ['a', 'b']"},
        {"{{ 'xéax'.strip('xé') }} {{ text.rstrip() }}| {{ 'ab'.replace('', '-', 2) }}",
         "a  Héllo, 😀| -a-b"},
        {"{{ 'ab'.startswith(('x', 'a')) }} {{ 'ab'.endswith('a', 0, 1) }} {{ 'aaa'.count('aa') }}",
         "True True 1"},
        {"{{ 'a=b=c'.partition('=') }} {{ '-'.join('ab') }} {{ 'ab'.removeprefix('a') }}",
         "('a', '=', 'b=c') a-b b"},
        {"{{ 'ßﬁ'.upper() }} {{ 'ΑΣ Σ'.lower() }} {{ \"it's\".title() }} {{ \"it's\"|title }}",
         "SSFI ας σ It'S It's"},
        {"{{ '{} {k!r:>5}'.format(1, k='a') }} {{ '%s %05.1f' % ([1], 2.25) }}",
         "1   'a' [1] 002.2"});
}

Test(builtins, text_filters) {
    EXPECT_TEXTS({"{{ 'a\\n\\nb'|indent(2, true) }}|{{ 'a'|center(4) }}|{{ none|trim }} {{ "
                  "'aB'|capitalize }}",
                  "  a\n\n  b| a  |None Ab"},
                 {"{{ 'one two three'|truncate(9, leeway=0) }} {{ text|wordcount }} {{ "
                  "11|replace(1, 2, 1) }}",
                  "one... 1 21"});
}

Test(builtins, number_filters) {
    EXPECT_TEXTS(
        {"{{ ' 1_2 '|int }} {{ '2.9'|int }} {{ 'x'|int(7) }} {{ 'ff'|int(base=16) }} {{ '.5'|float "
         "}}",
         "12 2 7 255 0.5"},
        {"{{ 2.5|round }} {{ 2.675|round(2) }} {{ 2.1|round(0, 'ceil') }} {{ [1, 2.5]|sum }}",
         "2.0 2.67 3.0 3.5"});
}

Test(builtins, sequence_filters) {
    EXPECT_TEXTS(
        {"{{ words|sort }} {{ words|sort(reverse=true) }} {{ words|max }} {{ words|unique|list }}",
         "['', 'A', 'a', 'b'] ['b', 'A', 'a', ''] b ['b', 'A', '']"},
        {"{{ schema|dictsort }} {{ words|batch(3, 0)|list }} {{ words|reverse|join('.') }}",
         "[('A', [1, 2.0]), ('b', None), ('type', 'array')] [['b', 'A', 'a'], ['', 0, 0]] .a.A.b"},
        {"{{ turns|selectattr('role', 'eq', 'user')|map(attribute='content')|join }}", "HiBye"},
        {"{{ missing|default(1) }} {{ none|default(1) }} {{ none|default(1, true) }} {{ []|first "
         "}}|",
         "1 None 1 |"});
}

Test(builtins, a_generator_is_true_and_gives_its_items_once) {
    EXPECT_TEXTS({"{% set g = words|select %}{{ g|first }} {{ g|list }} {{ g|list }} {{ not g }}",
                  "b ['A', 'a'] [] False"},
                 {"{{ none|selectattr('a')|list }} {{ missing|items|list }}", "[] []"});
}

Test(builtins, tests_tell_types_apart) {
    EXPECT_TEXTS(
        {"{{ true is number }} {{ true is integer }} {{ 1 is true }} {{ 0 is sameas false }}",
         "True False False False"},
        {"{{ schema is sequence }} {{ text is iterable }} {{ words is mapping }} {{ 6 is "
         "divisibleby 3 }}",
         "True True False True"});
}

Test(builtins, functions) {
    EXPECT_TEXTS(
        {"{{ range(5, 0, -2)|list }} {{ dict([(1, 2)], a=3) }}", "[5, 3, 1] {1: 2, 'a': 3}"},
        {"{% set j = joiner('+') %}{{ j() }}a{{ j() }}b", "a+b"},
        {"{{ strftime_now('%-d %b %Y, %A %H:%M%z %%') }}", "5 Mar 2024, Tuesday 14:07 %"});
}

Test(builtins, an_unknown_filter_under_a_condition_is_refused_only_if_it_is_reached) {
    EXPECT_TEXTS({"{% if false %}{{ 1|from_json }}{% endif %}ok", "ok"});
}

Test(builtins, misuse_is_refused) {
    EXPECT_REFUSALS(
        {"{% for a in [] %}\n{{ 1|from_json }}{% endfor %}",
         "line 2: the filter `from_json` is not supported"},
        {"{% if true %}{{ 1 is prime }}{% endif %}", "the test `prime` is not supported"},
        {"{{ missing|tojson }}", "'missing' is undefined"},
        {"{{ words|select|length }}", "cannot take the length of a generator"},
        {"{{ schema.get('a', default=1) }}", "a keyword that it does not take"},
        {"{{ 1|replace(1) }}", "too few arguments"},
        {"{{ range(100001) }}", "more than 100000 numbers"});
}
