#include "rendered.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Free it.
static char *nested(const char *start, const char *opening, const char *middle, const char *closing,
                    const char *end, int count) {
    char *source = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&source, &size);
    fputs(start, out);
    for (int index = 0; index < 2 * count + 1; index++)
        fputs(index < count ? opening : index == count ? middle : closing, out);
    fputs(end, out);
    fclose(out);
    return source;
}

Test(limits, a_source_may_have_a_mebibyte) {
    char *source = nested("{#", "a", "", "", "#}", (1 << 20) - 4);
    expect_text(source, "");
    free(source);
    source = nested("{#", "a", "", "", "#}", (1 << 20) - 3);
    expect_refusal(source, "longer than 1 MiB");
    free(source);
}

#define WRAPPED(wrapping, use)                                                                     \
    "{% set ns = namespace(a=[1], b=[1]) %}{% for i in range(2000) %}{% set ns.a = " wrapping(     \
        ns.a) " %}{% set ns.b = " wrapping(ns.b) " %}{% endfor %}" use
#define IN_LIST(name) "[" #name "]"
#define IN_TUPLE(name) "(" #name ",)"
#define IN_DICT(name) "{1: " #name "}"
#define IN_GENERATOR(name) #name "|map('string')"

static void *go_deep(void *unused) {
    static const char *const shapes[][6] = {
        {"{{", "(", "1", ")", "}}", "nest more than 64"},
        {"{{", "a|f(", "1", ")", "}}", "nest more than 64"},
        {"{{", "not ", "1", "", "}}", "nest more than 64"},
        {"{{", "-", "1", "", "}}", "nest more than 64"},
        {"{{", "1 if 1 else ", "1", "", "}}", "nest more than 64"},
        {"{% set ", "(", "a", ")", "= 1 %}", "nest more than 64"},
        {"", "{% if 1 %}", "", "{% endif %}", "", "nest more than 64"},
        {"{{", "", "1", "+1", "}}", "512 levels deep"},
        {"{% macro m() %}{{", "", "a", ".a", "}}{% endmacro %}", "512 levels deep"},
    };
    for (int index = 0; index < STC_COUNT(shapes); index++) {
        const char *const *shape = shapes[index];
        char *source = nested(shape[0], shape[1], shape[2], shape[3], shape[4], 2000);
        expect_refusal(source, shape[5]);
        free(source);
    }
    static const char *const sources[] = {
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% macro m(a=m()) %}{% endmacro %}{{ m() }}",
        "{% macro m() %}{% for a in 'x' if m() %}{% endfor %}{% endmacro %}{{ m() }}",
        "{% for a in 'x' recursive %}{{ loop(a) }}{% endfor %}",
        WRAPPED(IN_LIST, "{{ ns.a }}"),
        WRAPPED(IN_LIST, "{{ ns.a|tojson }}"),
        WRAPPED(IN_LIST, "{{ ns.a < ns.b }}"),
        WRAPPED(IN_DICT, "{{ ns.a == ns.b }}"),
        WRAPPED(IN_TUPLE, "{{ {ns.a: 1} }}"),
        WRAPPED(IN_GENERATOR, "{{ ns.a|list }}"),
    };
    for (int index = 0; index < STC_COUNT(sources); index++)
        expect_refusal(sources[index], "512 levels deep");
    return unused;
}

// A thread has eight times as much, unless `ulimit -s` says otherwise.
Test(limits, the_deepest_templates_are_refused_on_a_stack_of_a_mebibyte) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    size_t size = 1 << 20;
#ifdef __SANITIZE_THREAD__
    size += 1 << 20; // for its own state, which it keeps in each thread's stack
#endif
    pthread_attr_setstacksize(&attributes, size);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, &attributes, go_deep, NULL), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

Test(limits, work_within_an_operation_counts_as_steps) {
    static const char *const costly[] = {
        "s == t",         "s < t",
        "'b' in s",       "s|length",
        "s[90000]",       "s[-90000]",
        "s.strip('a')",   "s.rfind('b')",
        "s|upper",        "s.isalpha()",
        "s|tojson",       "s|e",
        "s|int",          "s.split()",
        "s.splitlines()", "s.format()",
        "s * 2",          "s ~ t",
        "range(9000)",    "-1 in l",
        "l == l",         "l|sort",
        "l|max",          "l|sum",
        "l|join",         "l|reject('number')|list",
        "l[::2]",         "l|string",
    };
    static const char format[] = "{%% set s, t, l = 'a' * 100000, 'a' * 100000, range(9000)|list "
                                 "%%}{%% for i in range(300) %%}\n{%% set x = %s %%}{%% endfor %%}";
    char source[256];
    for (int index = 0; index < STC_COUNT(costly); index++) {
        snprintf(source, sizeof source, format, costly[index]);
        expect_refusal_within(400000, source, "line 2: the template takes more than 400,000 steps");
    }
    stc_rendering rendering = {0};
    snprintf(source, sizeof source, format, "s[:5] ~ l[5:]|length");
    cr_expect_null(render_source(source, NULL, 400000, &rendering));
    stc_rendering_clear(&rendering);
}

Test(limits, each_link_of_a_chain_is_a_step_even_if_its_operands_are_empty) {
    static const char *const links[] = {" in ''", " == ''", " <= ''"};
    for (int index = 0; index < STC_COUNT(links); index++) {
        char *source =
            nested("{% for i in range(1000) %}{{ ''", links[index], "", "", "}}{% endfor %}", 1000);
        expect_refusal_within(400000, source, "more than 400,000 steps");
        free(source);
    }
}

Test(limits, a_template_that_would_never_end_runs_out_of_steps) {
    expect_refusal("{% set a = 'a' * 100000 %}{% for i in a %}{% for j in a if a != a %}{% endfor "
                   "%}{% endfor %}",
                   "more than 100,000,000 steps");
    expect_refusal_within(
        100000, "{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}", "steps");
    expect_refusal_within(100000,
                          "{% set ns = namespace(a=[]) %}{% for i in range(60) %}{% set ns.a = "
                          "[ns.a, ns.a] %}{% endfor %}{{ ns.a == ns.a }}",
                          "steps");
}

Test(limits, memory_and_text_are_bounded) {
    EXPECT_REFUSALS(
        {"\n{{ 'ab' * 9000000000000000000 }}", "line 2: the template needs more than 256 MiB"},
        {"{{ [1] * 20000000 }}", "256 MiB"}, {"{{ 'a'.center(9000000000000000000) }}", "256 MiB"},
        {"{{ 1|tojson(indent=300000000) }}", "256 MiB"},
        {"{% set ns = namespace(a='a') %}{% for i in range(99) %}{% set ns.a = ns.a ~ ns.a %}{% "
         "endfor %}",
         "256 MiB"},
        {"{% set a = 'a' * 100000 %}{% for i in a %}\n{{ a }}{% endfor %}",
         "line 2: the template writes more than 64 MiB"});
}

static void expect_long_chat(int turns, const char *source, int64_t size) {
    static char content[4000];
    memset(content, 'a', sizeof content);
    json_t *message = json_pack("{ss#}", "content", content, (int)sizeof content);
    json_t *variables = json_pack("{s[]}", "messages");
    for (int index = 0; index < turns; index++)
        json_array_append(json_object_get(variables, "messages"), message);
    stc_rendering rendering = {0};
    stc_status status = render_source(source, variables, 0, &rendering);
    cr_expect(!status && rendering.text.size == size, "%s: %s", source, stc_status_message(status));
    stc_status_free(status);
    stc_rendering_clear(&rendering);
    json_decref(variables);
    json_decref(message);
}

// Each would need more than the limit of memory if every string that it makes were kept.
Test(limits, long_chats_pass) {
    expect_long_chat(1000,
                     "{% set ns = namespace(a='') %}{% for m in messages %}{% set ns.a = ns.a + "
                     "'<' + m.content + '>' %}{% endfor %}{{ ns.a }}",
                     4002000);
    expect_long_chat(1000,
                     "{% set ns = namespace(a='') %}{% for m in messages|reverse %}{% set ns.a = "
                     "'<' + m.content + '>' + ns.a %}{% endfor %}{{ ns.a }}",
                     4002000);
    expect_long_chat(
        400,
        "{% for m in messages %}{% set ns = namespace(n=0) %}{% for later in messages[loop.index:] "
        "%}{% set ns.n = ns.n + (later.content ~ '.' != '') %}{% endfor %}.{% endfor %}",
        400);
}
