#include "rendered.h"

Test(statements, white_space_around_tags_is_dropped_as_transformers_drops_it) {
    EXPECT_TEXTS({"a\n  {% if 1 %}\n  b\n  {% endif %}\n  {{ 1 }}\n\n", "a\n  b\n  1\n"},
                 {"a \n {%- if 1 -%} \n b {{- 1 -}} c{% endif %}", "ab1c"},
                 {"  {%+ if 1 +%}\na  {% endif %}\r\nb\rc", "  \na  b\nc"},
                 {"  {# a\n #}\nb {#- c -#} d", "bd"},
                 {"{% raw %}\n{{ a }}\n  {% endraw %}\nb", "\n{{ a }}\nb"});
}

Test(statements, a_loop_knows_its_place) {
    EXPECT_TEXTS({"{% for w in 'abc' %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.first }}{{ "
                  "loop.last }}{{ loop.previtem }}{{ loop.nextitem }} {% endfor %}",
                  "12TrueFalseb 21FalseFalseac 30FalseTrueb "},
                 {"{% for w in words if w %}{{ loop.length }}{{ loop.cycle('x', 'y') }}{{ "
                  "loop.changed(w|lower) }} {% endfor %}",
                  "3xTrue 3yTrue 3xFalse "},
                 {"{% for k, v in schema.items() %}{{ k }}={{ v }};{% endfor %}",
                  "type=array;b=None;A=[1, 2.0];"},
                 {"{% for x in [[[]], []] recursive %}{{ loop.depth }}({{ loop(x) }}){% endfor %}",
                  "1(2())1()"});
}

Test(statements, else_runs_unless_a_pass_reaches_the_end) {
    EXPECT_TEXTS({"{% for w in [] %}a{% else %}b{% endfor %}", "b"},
                 {"{% for w in words %}{{ w }}{% break %}{% else %}!{% endfor %}", "b!"},
                 {"{% for w in words %}{% if w == 'A' %}{% continue %}{% endif %}{{ w }}{% else "
                  "%}!{% endfor %}",
                  "ba"});
}

Test(statements, a_loops_condition_sees_what_its_body_did) {
    EXPECT_TEXTS({"{% set ns = namespace(done=false) %}{% for w in words if not ns.done %}{{ w "
                  "}}{% set ns.done = w == 'A' %}{% endfor %}",
                  "bA"});
}

Test(statements, what_a_scope_sets_stays_inside_it) {
    EXPECT_TEXTS(
        {"{% set a = 0 %}{% for w in 'xy' %}{{ a }}{% set a = w %}{{ a }}{% endfor %}{{ a }}",
         "0x0y0"},
        {"{% if true %}{% set a = 1 %}{% endif %}{% with a = a + 1 %}{{ a }}{% endwith %}{{ a }}",
         "21"},
        {"{% generation %}{% set a = 1 %}{% endgeneration %}{{ a is defined }}", "False"},
        {"{% for w in 'x' %}{{ words is defined }}{% endfor %}{% set words = 1 %}", "False"},
        {"{% if false %}{% set words = 1 %}{% endif %}{{ words }}", "['b', 'A', 'a', '']"});
}

Test(statements, a_namespace_keeps_what_a_pass_made) {
    EXPECT_TEXTS({"{% set ns = namespace(all=[]) %}{% for a in 'xy' %}{% for b in 'zw' %}{% set "
                  "ns.all = ns.all + [a ~ b] %}{% endfor %}{% endfor %}{{ ns.all }}",
                  "['xz', 'xw', 'yz', 'yw']"},
                 {"{% set g = words|map('upper')|unique %}{% for a in 'xy' %}{{ g|first }}{% "
                  "endfor %}{{ g|list }}",
                  "BA['']"});
}

Test(statements, macros_take_arguments_as_in_python) {
    EXPECT_TEXTS(
        {"{% macro m(a, b=a ~ 1) %}{{ a }}{{ b }};{% endmacro %}{{ m(1) }}{{ m(b=2) }}{{ "
         "m(*'xy')|upper }}",
         "111;2;XY;"},
        {"{% macro m(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, **{'k': 3}) }}",
         "(2,){'k': 3}"},
        {"{% macro m(n) %}{{ n }}{{ m(n - 1) if n }}{{ late }}{% endmacro %}{% set late = '.' %}{{ "
         "m(2) }}",
         "210..."},
        {"{% macro m() %}[{{ caller(1) }}]{% endmacro %}{% call(a) m() %}{{ a + 1 }}{% endcall %}",
         "[2]"});
}

Test(statements, blocks_capture_text) {
    EXPECT_TEXTS({"{% set a|trim %} x {{ 1 }} {% endset %}[{{ a }}]", "[x 1]"},
                 {"{% filter upper|replace('A', '-') %}ab{% endfilter %}", "-B"},
                 {"{% set a, b = 'xy' %}{{ b }}{{ a }}", "yx"});
}

Test(statements, a_mistake_is_refused_with_its_line) {
    EXPECT_REFUSALS(
        {"\n{% if 1 %}\n\n", "line 2: this block is never ended"},
        {"{% for a in b %}\n{% endif %}", "line 2: expected `endfor`, and found `endif`"},
        {"{% endif %}", "`endif` belongs to no block"}, {"{# a", "a comment is never closed"},
        {"{% break %}", "`break` is outside a loop"},
        {"{% set a, b = [1] %}", "cannot unpack a list of length 1 into 2 names"},
        {"{% set schema.a = 1 %}", "cannot set an attribute of a dict"},
        {"{{ namespace(_a=1) }}", "starts with an underscore"},
        {"{% macro m() %}\n{{ 1 + none }}{% endmacro %}\n{{ m() }}", "line 2: cannot apply"},
        {"{% macro m() %}{% endmacro %}\n{{ m(1) }}",
         "line 2: the macro of line 1 is given too many"});
}

Test(statements, what_would_reach_a_file_or_outlive_its_block_is_refused) {
    EXPECT_REFUSALS({"\n{% include 'a' %}", "line 2: the tag `include` is not supported"},
                    {"{% import 'a' as a %}", "the tag `import` is not supported"},
                    {"{% extends 'a' %}", "the tag `extends` is not supported"},
                    {"{% set ns = namespace() %}{% for a in 'x' %}{% macro m() %}{% endmacro %}{% "
                     "set ns.m = m %}{% endfor %}{{ ns.m() }}",
                     "has ended is not supported"},
                    {"{% set a %}{% generation %}{% endgeneration %}{% endset %}",
                     "not printed at once, is not supported"});
}
