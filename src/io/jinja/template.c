#include "io/jinja/run.h"

#include "base/memory.h"

typedef struct parse_job {
    const char *source;
    int64_t size;
    stc_template *template;
} parse_job;

static void parse(jinja_context *c, void *argument) {
    const parse_job *job = argument;
    stc_jinja_parse(c, job->source, job->size, job->template);
    stc_jinja_resolve(c, job->template);
}

stc_status stc_template_parse(const char *source, int64_t size, stc_template **out_template) {
    *out_template = NULL;
    stc_template *template = stc_allocate(1, sizeof *template);
    if (!template)
        return stc_out_of_memory();
    stc_buffer scratch = {0};
    jinja_context c = {.most_steps = JINJA_MOST_STEPS, .text = &scratch};
    stc_status status = stc_jinja_protect(&c, parse, &(parse_job){source, size, template});
    stc_buffer_clear(&scratch);
    template->arena = c.arena;
    if (status)
        stc_template_destroy(template);
    else
        *out_template = template;
    return status;
}

void stc_template_destroy(stc_template *template) {
    if (template)
        stc_jinja_arena_clear(&template->arena);
    stc_free(template);
}

bool stc_template_has_generation_blocks(const stc_template *template) {
    return template->has_generation_blocks;
}

bool stc_template_mentions(const stc_template *template, const char *variable) {
    for (int index = 0; index < template->variables.size; index++)
        if (stc_jinja_is_text(template->variables.items[index], variable))
            return true;
    return false;
}

typedef struct render_job {
    const stc_template *template;
    const json_t *variables;
} render_job;

static jinja_value variable_named(jinja_context *c, const json_t *variables, jinja_value name) {
    const json_t *json = json_object_getn(variables, name.bytes, (size_t)name.size);
    if (json)
        return stc_jinja_from_json(c, json);
    const jinja_builtin *builtin = stc_jinja_builtin_named(c, stc_jinja_functions, name);
    return builtin ? stc_jinja_function(c, builtin, stc_jinja_none(), name) : (jinja_value){0};
}

static void render(jinja_context *c, void *argument) {
    const render_job *job = argument;
    jinja_value names = job->template->variables;
    jinja_value *variables = stc_jinja_allocate(c, names.size, sizeof *variables);
    for (int index = 0; index < names.size; index++)
        variables[index] = variable_named(c, job->variables, names.items[index]);
    const jinja_node *root = job->template->root;
    jinja_run run = {.variables = variables};
    jinja_frame outside = {.run = &run};
    stc_jinja_execute(c, stc_jinja_new_frame(c, root, &outside), root->body);
}

stc_status stc_template_render(const stc_template *template, const json_t *variables,
                               const stc_render_options *options, stc_rendering *rendering) {
    rendering->text.size = rendering->generation_count = 0;
    rendering->read_clock = rendering->raised = false;
    STC_TRY(stc_buffer_reserve(&rendering->text, 0));
    jinja_context c = {
        .most_steps = options->most_steps ? options->most_steps : JINJA_MOST_STEPS,
        .text = &rendering->text,
        .rendering = rendering,
        .options = options,
    };
    stc_status status = stc_jinja_protect(&c, render, &(render_job){template, variables});
    stc_jinja_arena_clear(&c.arena);
    if (status && !rendering->raised)
        rendering->text.size = 0;
    rendering->text.bytes[rendering->text.size] = 0;
    return status;
}

void stc_rendering_clear(stc_rendering *rendering) {
    stc_buffer_clear(&rendering->text);
    stc_free(rendering->generations);
    *rendering = (stc_rendering){0};
}
