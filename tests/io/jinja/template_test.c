#include "rendered.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static _Thread_local int countdown; // the allocation that brings it to 0 fails
static _Thread_local size_t allocated_bytes;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    allocated_bytes += count * size;
    return countdown && --countdown == 0 ? NULL : __real_calloc(count, size);
}
// NOLINTEND(bugprone-reserved-identifier)

static stc_template *parsed(const char *source) {
    stc_template *template = NULL;
    cr_assert_null(stc_template_parse(source, (int64_t)strlen(source), &template));
    return template;
}

Test(template, tells_what_it_reads_from_outside) {
    stc_template *template =
        parsed("{% set own = 1 %}{% for m in messages %}{{ m.role ~ own ~ tools }}{% endfor %}");
    cr_expect(stc_template_mentions(template, "messages") &&
              stc_template_mentions(template, "tools"));
    cr_expect(!stc_template_mentions(template, "own") && !stc_template_mentions(template, "role"));
    cr_expect(!stc_template_has_generation_blocks(template));
    stc_template_destroy(template);
}

Test(template, generation_blocks_give_their_bytes_even_from_a_macro) {
    static const char source[] =
        "{% macro m() %}<{% generation %}é{% generation %}b{% endgeneration %}{% endgeneration "
        "%}>{% endmacro %}é{{ m() }}{% generation %}c{% endgeneration %}";
    stc_template *template = parsed(source);
    cr_expect(stc_template_has_generation_blocks(template));
    stc_template_destroy(template);
    stc_rendering rendering = {0};
    for (int pass = 0; pass < 2; pass++) {
        cr_assert_null(render_source(source, NULL, 0, &rendering));
        cr_expect_str_eq(rendering.text.bytes, "é<éb>c");
        cr_assert_eq(rendering.generation_count, 2);
        cr_expect_arr_eq(rendering.generations, ((stc_text_range[]){{3, 6}, {7, 8}}),
                         2 * sizeof(stc_text_range));
    }
    stc_rendering_clear(&rendering);
}

Test(template, a_raised_exception_and_the_clock_are_told_apart) {
    stc_rendering rendering = {0};
    stc_status status = render_source("a{{ strftime_now('') }}\n{{ raise_exception('No ' ~ 1) }}",
                                      NULL, 0, &rendering);
    cr_expect_str_eq(stc_status_message(status), "line 2: the template raises an error: No 1");
    cr_expect(rendering.raised && rendering.read_clock);
    cr_expect_str_eq(rendering.text.bytes, "No 1");
    stc_status_free(status);

    status = render_source("a{{ strftime_now is defined }}{{ 1 + none }}", NULL, 0, &rendering);
    cr_expect(status && !rendering.raised && !rendering.read_clock && !rendering.text.size);
    stc_status_free(status);
    stc_rendering_clear(&rendering);
}

Test(template, strings_may_hold_nul_and_a_source_must_be_utf8) {
    json_t *variables = json_pack("{ss#}", "a", "x\0y", 3);
    stc_rendering rendering = {0};
    cr_assert_null(render_source("{{ a|upper }}{{ a|length }}", variables, 0, &rendering));
    cr_assert_eq(rendering.text.size, 4);
    cr_expect_arr_eq(rendering.text.bytes, "X\0Y3", 5);
    stc_rendering_clear(&rendering);
    json_decref(variables);
    expect_refusal("a\n\xe9", "line 2: the template is not UTF-8");
}

static const char busy[] =
    "{% set ns = namespace(all='a' 'b') %}{% for t in turns * 9 %}{% set ns.all = ns.all ~ "
    "t|tojson * 9 %}{% generation %}{{ t.role }}{% endgeneration %}{% endfor %}{{ ns.all|length }}";

typedef struct shared {
    stc_template *template;
    json_t *variables;
    const char *expected;
} shared;

// Gives its argument if every text was right.
static void *render_often(void *argument) {
    const shared *s = argument;
    stc_rendering rendering = {0};
    bool right = true;
    for (int pass = 0; pass < 20 && right; pass++)
        right =
            !stc_template_render(s->template, s->variables, &(stc_render_options){0}, &rendering) &&
            !strcmp(rendering.text.bytes, s->expected);
    stc_rendering_clear(&rendering);
    return right ? argument : NULL;
}

Test(template, threads_share_a_template_and_its_variables) {
    stc_rendering alone = {0};
    cr_assert_null(render_source(busy, NULL, 0, &alone));
    shared s = {parsed(busy), sample_variables(), alone.text.bytes};
    pthread_t threads[4];
    for (int index = 0; index < STC_COUNT(threads); index++)
        cr_assert_eq(pthread_create(&threads[index], NULL, render_often, &s), 0);
    for (int index = 0; index < STC_COUNT(threads); index++) {
        void *result = NULL;
        pthread_join(threads[index], &result);
        cr_expect_not_null(result);
    }
    stc_template_destroy(s.template);
    json_decref(s.variables);
    stc_rendering_clear(&alone);
}

Test(template, any_allocation_may_fail) {
    int failures = 0;
    for (int nth = 1, left = 0; !left; nth++) {
        stc_rendering rendering = {0};
        countdown = nth;
        stc_status status = render_source(busy, NULL, 0, &rendering);
        left = countdown;
        countdown = 0;
        cr_assert_eq(stc_status_code(status), left ? STC_SUCCESS : STC_OUT_OF_MEMORY,
                     "allocation %d", nth);
        failures += status != STC_OK;
        stc_status_free(status);
        stc_rendering_clear(&rendering);
    }
    cr_expect_gt(failures, 8);
}

Test(template, takes_little_more_memory_than_its_limit_counts_whatever_the_sizes) {
    enum { TOTAL = 4 << 20 };
    static const int sizes[] = {400, 520, 2800, 4104, 8192, 9000};
    for (int index = 0; index < STC_COUNT(sizes); index++) {
        char source[128];
        snprintf(source, sizeof source,
                 "{%% set n = namespace() %%}{%% for i in range(%d) %%}{%% set n.a = 'a' * %d %%}"
                 "{%% endfor %%}",
                 TOTAL / sizes[index], sizes[index]);
        allocated_bytes = 0;
        expect_text(source, "");
        cr_expect(allocated_bytes > TOTAL && allocated_bytes < TOTAL + TOTAL / 5, "%s takes %zu",
                  source, allocated_bytes);
    }
}

Test(template, knows_the_words_for_what_is_not_finite_in_either_case) {
    EXPECT_REFUSALS({"{{ '-INFinity'|float }}", "not finite"}, {"{{ 'NaN'|float }}", "not finite"});
    expect_text("{{ 'in'|float }} {{ 'info'|float }}", "0.0 0.0");
}
