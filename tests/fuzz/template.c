// The parts are a chat template, and a JSON object of its variables.
#include "fuzz/target.h"

#include "io/jinja/jinja.h"
#include "io/text/utf8.h"

enum { MOST_STEPS = 200000 };

static void prepare(void) {
    static const char *const sources[] = {
        "{%- set ns = namespace(all='', n=0) %}\n"
        "{% for m in messages if m.role != 'tool' %}\n"
        "  {% set ns.all = ns.all ~ m['content'].split('</think>')[-1].lstrip('\\n') %}\n"
        "  {% if loop.last and m.role == 'assistant' %}{% generation %}{{ m.content|trim + '<e>' "
        "}}{% endgeneration %}\n"
        "  {% elif loop.previtem is defined %}{% continue %}{% else %}{{- m.role|title -}}{% endif "
        "%}\n"
        "{% else %}{{ raise_exception('none') }}{% endfor %}{{ ns.all[::-1][1:-2] }}{# end #}",
        "{% macro show(v, depth=1) %}{% if v is mapping %}{% for k, x in v|dictsort %}{{ k }}: {{ "
        "show(x, depth + 1)|indent(depth) }}{% endfor %}"
        "{% else %}{{ v|tojson(indent=2) }}{{ caller() if caller }}{% endif %}{% endmacro %}"
        "{{ show(tools[0]) }}{% call show([1.5, none]) %}{% raw %}{{{% endraw %}{% endcall %}",
        "{% set a|upper %}{{ messages|selectattr('role', 'in', "
        "['user'])|map(attribute='content')|unique|join(', ') }}{% endset %}"
        "{% with b = '%5s %.2f' % (a, 7 / 2) %}{{ '{:>9}{k!r}'.format(b, k={1: (2,)}) }}{% endwith "
        "%}"
        "{% for x in [[[]], []] recursive %}{{ loop.cycle(1, 2) ** 3 // 2 }}{{ loop(x) }}{% endfor "
        "%}"
        "{{ range(9)|batch(2)|list|sort(reverse=true) * 2 }}{{ strftime_now('%d %b')|safe + '<' "
        "}}{{ ' 1e3'|float|round(1) }}",
    };
    bytes variables =
        formatted_json("{'messages': [{'role': 'user', 'content': ' Hé\\u0000 ΑΣ😀'}, {'role': "
                       "'assistant', 'content': 'a</think>\\nb'}], "
                       "'tools': [{'name': 'f', 'parameters': {'x': [1, 2.5e-7, true]}}]}");
    for (int index = 0; index < STC_COUNT(sources); index++)
        ADD_SEED(text_of(sources[index]), variables);
}

static bool passed(stc_status status) {
    REQUIRE(!status || !strncmp(stc_status_message(status), "line ", 5));
    return accepted(status);
}

static bytes text_of_rendering(const stc_rendering *rendering) {
    bytes text = {rendering->text.bytes, (size_t)rendering->text.size};
    REQUIRE(stc_utf8_valid_size(text.data, rendering->text.size) == rendering->text.size);
    int64_t end = 0;
    for (int64_t index = 0; index < rendering->generation_count; index++) {
        stc_text_range range = rendering->generations[index];
        REQUIRE(end <= range.start && range.start <= range.end);
        end = range.end;
    }
    REQUIRE(end <= rendering->text.size);
    return text;
}

// A render leaves the template and the variables as they were, so a second gives the same text.
static bool renders_alike_twice(const stc_template *template, const json_t *variables) {
    stc_render_options options = {.now = {.tm_mday = 1}, .most_steps = MOST_STEPS};
    stc_rendering first = {0}, second = {0};
    bool rendered = passed(stc_template_render(template, variables, &options, &first));
    if (rendered) {
        REQUIRE_OK(stc_template_render(template, variables, &options, &second));
        REQUIRE(same_bytes(text_of_rendering(&first), text_of_rendering(&second)));
    }
    stc_rendering_clear(&first);
    stc_rendering_clear(&second);
    return rendered;
}

static bool run(const input *in) {
    stc_template *template = NULL;
    if (!passed(stc_template_parse(in->parts[0].data, (int64_t)in->parts[0].size, &template)))
        return false;
    json_t *variables = json_loadb(in->parts[1].data, in->parts[1].size, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(variables)) {
        json_decref(variables);
        variables = json_object();
    }
    bool rendered = renders_alike_twice(template, variables);
    json_decref(variables);
    stc_template_destroy(template);
    return rendered;
}

const target template_target = {
    "template",
    "{{ }} {% %} {%- -%} {%+ {# #} break filter endfilter not or varargs kwargs ** * "
    "9223372036854775807 0x \\u \\x "
    "|int |abs |sum |min |first |last |reverse |items |reject |length |default |center |truncate "
    "|replace |format |e |wordcount "
    ".rsplit( .splitlines( .partition( .find( .rindex( .count( .startswith( .removesuffix( .ljust( "
    ".get( .items() .title() "
    "loop.changed( loop.length loop.nextitem dict( joiner( sameas divisibleby",
    prepare,
    run,
};
