#include "io/jinja/builtins/builtin.h"

const jinja_builtin *stc_jinja_builtin_named(jinja_context *c, const jinja_builtin *table,
                                             jinja_value name) {
    stc_jinja_spend(c, 16);
    for (; table->name; table++)
        if (stc_jinja_is_text(name, table->name))
            return table;
    return NULL;
}

const jinja_builtin *stc_jinja_filter_named(jinja_context *c, jinja_value name) {
    const jinja_builtin *const tables[] = {stc_jinja_text_filters, stc_jinja_number_filters,
                                           stc_jinja_sequence_filters, stc_jinja_lazy_filters};
    const jinja_builtin *found = NULL;
    for (int index = 0; index < STC_COUNT(tables) && !found; index++)
        found = stc_jinja_builtin_named(c, tables[index], name);
    return found;
}

jinja_value stc_jinja_function(jinja_context *c, const jinja_builtin *builtin, jinja_value self,
                               jinja_value name) {
    return (jinja_value){.kind = JINJA_FUNCTION,
                         .function = JINJA_NEW(c, jinja_function, builtin, self, name)};
}

static void bind(jinja_context *c, const jinja_builtin *builtin, jinja_call *call) {
    jinja_value values = call->given.values, keywords = call->given.keywords;
    int count = 0, named = 0;
    for (const char *at = builtin->parameters; *at; count++) {
        jinja_value name = stc_jinja_string(at, (int64_t)strcspn(at, " "));
        at += name.size + (at[name.size] == ' ');
        const jinja_value *keyword = NULL;
        if (count < values.size)
            call->at[count] = values.items[count];
        else if (name.bytes[0] != '-' && (keyword = stc_jinja_find(c, keywords, name)))
            call->at[count] = *keyword;
        else if (count < builtin->required)
            stc_jinja_fail(c, "`%s` is given too few arguments", builtin->name);
        named += keyword != NULL;
    }
    if (values.size > count)
        stc_jinja_fail(c, "`%s` is given too many arguments", builtin->name);
    if (named < keywords.size)
        stc_jinja_fail(c, "`%s` is given a keyword that it does not take, or a value twice",
                       builtin->name);
}

jinja_value stc_jinja_call_builtin(jinja_context *c, const jinja_builtin *builtin, jinja_value self,
                                   jinja_arguments arguments) {
    jinja_call call = {.self = self, .given = arguments, .variant = builtin->variant};
    stc_jinja_spend(c, 2);
    if (builtin->parameters &&
        (builtin->required || arguments.values.size || arguments.keywords.size))
        bind(c, builtin, &call);
    return builtin->run(c, &call);
}
