#include "optim/optimizer.h"

#include <stagecoach/format.h>

#include "base/status.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const stc_optimizer_rule sgd = {.name = "sgd", .states = {"first_moment"}};
static const stc_optimizer_rule adamw = {.name = "adamw",
                                         .states = {"first_moment", "second_moment"}};

stc_optimizer stc_sgd(double learning_rate) {
    return (stc_optimizer){.kind = STC_SGD, .learning_rate = learning_rate, .chosen = true};
}

stc_optimizer stc_adamw(double learning_rate) {
    return (stc_optimizer){
        .kind = STC_ADAMW,
        .learning_rate = learning_rate,
        .betas = {0.9, 0.999},
        .epsilon = 1e-8,
        .chosen = true,
    };
}

// Without a rule it is of no kind, and is refused.
stc_optimizer stc_optimizer_with(const stc_optimizer_rule *rule, double learning_rate) {
    return (stc_optimizer){
        .kind = STC_BY_RULE, .learning_rate = learning_rate, .chosen = true, .rule = rule};
}

const stc_optimizer_rule *stc_rule_of(const stc_optimizer *optimizer) {
    return optimizer->rule ? optimizer->rule : optimizer->kind == STC_ADAMW ? &adamw : &sgd;
}

const stc_op *stc_fused_op_of(const stc_optimizer *optimizer) {
    return optimizer->rule ? NULL : optimizer->kind == STC_ADAMW ? &stc_op_adamw : &stc_op_sgd;
}

int stc_optimizer_states(const stc_optimizer *optimizer) {
    const stc_optimizer_rule *rule = stc_rule_of(optimizer);
    int count = 0;
    while (count < STC_MAX_OPTIMIZER_STATES && rule->states[count])
        count++;
    return rule == &sgd && optimizer->momentum == 0 ? 0 : count;
}

bool stc_optimizer_is_missing(const stc_optimizer *optimizer) {
    return !optimizer->chosen && stc_rule_of(optimizer) == &sgd && optimizer->learning_rate == 0;
}

const stc_optimizer *stc_optimizer_of_group(const stc_optimizer *fallback,
                                            const stc_optimizer_group *groups, int group) {
    return group && !stc_optimizer_is_missing(&groups[group - 1].optimizer)
               ? &groups[group - 1].optimizer
               : fallback;
}

// ---- Checks ----

static stc_status check_name(const char *name, const char *what) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    size_t length = name ? strspn(name, allowed) : 0;
    STC_REQUIRE(length >= 1 && length <= 32 && !name[length],
                "%s is named '%.40s'; give it 1 to 32 letters, digits, '_' or '-'", what,
                name ? name : "");
    return STC_OK;
}

static stc_status check_states(const stc_optimizer_rule *rule) {
    for (int i = 0; i < STC_MAX_OPTIMIZER_STATES; i++) {
        const char *name = rule->states[i];
        if (!name)
            continue;
        STC_TRY(check_name(name, "a state"));
        STC_REQUIRE(strcmp(name, "weights") != 0, "no state can be named 'weights'");
        for (int before = 0; before < i; before++) {
            STC_REQUIRE(rule->states[before], "its states have a gap before '%s'", name);
            STC_REQUIRE(strcmp(rule->states[before], name) != 0, "it has two states named '%s'",
                        name);
        }
    }
    return STC_OK;
}

static stc_status check_rule(const stc_optimizer_rule *rule) {
    STC_TRY(check_name(rule->name, "the optimizer's rule"));
    const char *const taken[] = {sgd.name, adamw.name, "none"};
    for (int i = 0; i < STC_COUNT(taken); i++)
        STC_REQUIRE(strcmp(rule->name, taken[i]) != 0,
                    "the optimizer's rule is named '%s', which in saved steps means another",
                    rule->name);
    STC_REQUIRE(rule->step, "optimizer '%s' has no step", rule->name);
    return stc_status_wrap(check_states(rule), "optimizer '%s'", rule->name);
}

stc_status stc_optimizer_check(const stc_optimizer *optimizer) {
    STC_REQUIRE(optimizer->rule || optimizer->kind == STC_SGD || optimizer->kind == STC_ADAMW,
                "the optimizer is of no known kind; start from stc_sgd or stc_adamw, or give "
                "stc_optimizer_with a rule");
    if (optimizer->rule)
        STC_TRY(check_rule(optimizer->rule));
    const struct {
        const char *name;
        double value;
        double limit;
    } fields[] = {
        {"learning rate", optimizer->learning_rate, INFINITY},
        {"weight decay", optimizer->weight_decay, INFINITY},
        {"clip", optimizer->clip, INFINITY},
        {"momentum", optimizer->momentum, INFINITY},
        {"first beta", optimizer->betas[0], 1},
        {"second beta", optimizer->betas[1], 1},
        {"epsilon", optimizer->epsilon, INFINITY},
    };
    for (int i = 0; i < STC_COUNT(fields); i++)
        STC_REQUIRE(fields[i].value >= 0 && fields[i].value < fields[i].limit,
                    "the optimizer's %s is %g; it must be at least 0 and %s", fields[i].name,
                    fields[i].value, isinf(fields[i].limit) ? "finite" : "below 1");
    // Otherwise a weight whose gradient has always been zero would become 0 / 0.
    STC_REQUIRE(stc_rule_of(optimizer) != &adamw || (float)optimizer->epsilon > 0,
                "AdamW's epsilon is %g; it must be above 0 in f32", optimizer->epsilon);
    return STC_OK;
}

// ---- In words ----

static void append(stc_optimizer_text *to, const char *before, const char *word) {
    size_t used = strlen(to->text);
    snprintf(to->text + used, sizeof to->text - used, "%s%s", before, word);
}

static void append_number(stc_optimizer_text *to, const char *before, double number) {
    append(to, before, stc_format_exact(number).text);
}

// Saved runs hold the words for SGD and AdamW, and are compared by them.
stc_optimizer_text stc_optimizer_describe(const stc_optimizer *optimizer) {
    const stc_optimizer_rule *rule = stc_rule_of(optimizer);
    stc_optimizer_text words = {""};
    append(&words, "", rule->name);
    if (rule != &adamw)
        append_number(&words, " with momentum ", optimizer->momentum);
    if (rule == &sgd)
        return words;
    append_number(&words, rule == &adamw ? " with betas " : ", betas ", optimizer->betas[0]);
    append_number(&words, ",", optimizer->betas[1]);
    append_number(&words, rule == &adamw ? " and epsilon " : ", epsilon ", optimizer->epsilon);
    if (rule == &adamw)
        return words;
    for (int i = 0; i < STC_COUNT(optimizer->constants); i++)
        append_number(&words, i ? "," : ", constants ", optimizer->constants[i]);
    for (int i = 0; i < stc_optimizer_states(optimizer); i++)
        append(&words, i ? "," : " and state ", rule->states[i]);
    return words;
}
