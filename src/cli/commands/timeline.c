// Audits a recorded trace, or draws a step of it.
#include "cli/output/output_file.h"
#include "cli/output/paths.h"
#include "cli/output/results.h"
#include "cli/report/terminal_drawing.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static bool checks(const settings *s) {
    return strcmp(s->verb, "check") == 0;
}

static stc_status check_usage(const settings *s) {
    if (!s->operand || (!checks(s) && strcmp(s->verb, "draw") != 0))
        return stc_fail(STC_INVALID, "timeline needs check or draw, and then a file, as in "
                                     "'stagecoach timeline check trace.json'");
    if (checks(s) && (s->svg || s->step))
        return stc_fail(STC_INVALID, "%s is for 'timeline draw'; leave it out",
                        s->svg ? "--svg" : "--step");
    if (s->svg && stc_path_is_same_place(s->svg, s->operand))
        return stc_fail(STC_INVALID, "--svg %s would replace the trace; choose another file",
                        s->svg);
    return s->svg ? output_check("--svg", s->svg, OUTPUT_DRAWING, s) : STC_OK;
}

// The most by which the times of two ranks may differ at one moment.
static double clock_slack(stc_trace_facts facts) {
    double most = 0, next = 0;
    for (int rank = 0; rank < facts.ranks * facts.replicas * facts.timeline.cp * facts.timeline.tp;
         rank++) {
        double own = facts.timeline.clocks[rank].uncertainty + facts.timeline.clocks[rank].lag;
        next = fmax(next, fmin(most, own));
        most = fmax(most, own);
    }
    return most + next;
}

static json_t *audit_as_json(stc_trace_facts facts, const stc_audit *audit) {
    json_t *violations = json_array();
    for (const stc_violation *v = audit->violations; v < audit->violations + audit->listed; v++)
        json_array_append_new(violations, json_pack("{ss sI si so}", "rule", v->rule, "step",
                                                    (json_int_t)v->step, "rank", v->rank, "message",
                                                    result_string(v->message)));
    // clang-format off
    return json_pack("{sb so sI so so so si so si si si si si sI so}",
                     "ok", audit->violation_count == 0,
                     "violations", violations,
                     "violation_count", (json_int_t)audit->violation_count,
                     "bubble", result_number(audit->bubble),
                     "collective_share", result_number(audit->collective_share),
                     "pass_seconds", result_number(audit->pass_seconds),
                     "peak_activations", audit->peak_activations,
                     "schedule", result_string(facts.schedule),
                     "pp", facts.ranks,
                     "dp", facts.replicas,
                     "cp", facts.timeline.cp,
                     "tp", facts.timeline.tp,
                     "passes", facts.timeline.pass_count,
                     "spans", (json_int_t)facts.timeline.count,
                     "clock_slack_seconds", result_number(clock_slack(facts)));
    // clang-format on
}

static void print_audit(stc_trace_facts facts, const stc_audit *audit) {
    const stc_timeline_pass *passes = facts.timeline.passes;
    result_printf("schedule          %s, %s on %s, %s\n", facts.schedule,
                  stc_format_amount(facts.stages, "stage").text,
                  stc_format_amount(facts.ranks, "rank").text,
                  stc_format_amount(facts.replicas, "replica").text);
    if (facts.timeline.cp * facts.timeline.tp > 1)
        printf("mesh              pp %d, dp %d, cp %d, tp %d\n", facts.ranks, facts.replicas,
               facts.timeline.cp, facts.timeline.tp);
    printf("steps             %" PRId64 " to %" PRId64 ", in %s\n", passes[0].step,
           passes[facts.timeline.pass_count - 1].step,
           stc_format_amount(facts.timeline.count, "span").text);
    printf("pass              %.4g s\n", audit->pass_seconds);
    printf("bubble            %.1f%%\n", 100 * audit->bubble);
    if (audit->collective_share > 0)
        printf("collectives       %.1f%%, in layers\n", 100 * audit->collective_share);
    printf("peak activations  %d\n", audit->peak_activations);
    if (clock_slack(facts) > 0)
        printf("clocks            agree to within %.3g ms\n", 1e3 * clock_slack(facts));
    printf("violations        %s\n",
           audit->violation_count ? stc_format_count(audit->violation_count).text : "none");
    for (const stc_violation *v = audit->violations; v < audit->violations + audit->listed; v++)
        result_printf("  %-11s  step %" PRId64 ", rank %d: %s\n", v->rule, v->step, v->rank,
                      v->message);
    if (audit->listed < audit->violation_count)
        printf("  and %s more\n", stc_format_count(audit->violation_count - audit->listed).text);
}

static stc_status check(const settings *s, const stc_trace *trace) {
    stc_audit audit;
    STC_TRY(stc_status_wrap(stc_trace_audit(trace, &audit), "%s", s->operand));
    if (s->json)
        STC_TRY(result_print(audit_as_json(stc_trace_describe(trace), &audit)));
    else
        print_audit(stc_trace_describe(trace), &audit);
    if (!audit.violation_count)
        return STC_OK;
    fflush(stdout); // so that the list comes before the error
    return stc_fail(STC_FAILED, "%s has %s", s->operand,
                    stc_format_amount(audit.violation_count, "violation").text);
}

static stc_status choose_step(const settings *s, stc_timeline timeline, int64_t *out_step) {
    *out_step = s->step ? s->step : timeline.passes[0].step;
    for (int64_t index = 0; index < timeline.count; index++)
        if (timeline.spans[index].step == *out_step)
            return STC_OK;
    return stc_fail(STC_INVALID,
                    "%s has nothing of step %" PRId64 "; give a --step from %" PRId64
                    " to %" PRId64,
                    s->operand, *out_step, timeline.passes[0].step,
                    timeline.passes[timeline.pass_count - 1].step);
}

// A trace with violations is drawn like any other, since the picture helps to find their cause.
static stc_status draw(const settings *s, const stc_trace *trace) {
    stc_trace_facts facts = stc_trace_describe(trace);
    stc_drawing d = {
        .timeline = facts.timeline, .title = facts.schedule, .replicas = facts.replicas};
    STC_TRY(choose_step(s, facts.timeline, &d.step));
    stc_audit audit;
    if (s->json)
        STC_TRY(stc_status_wrap(stc_trace_audit(trace, &audit), "%s", s->operand));
    if (s->svg) {
        STC_TRY(stc_folder_create(stc_path_parent(s->svg).text));
        STC_TRY(stc_drawing_save_svg(&d, s->svg));
    }
    if (s->json)
        return result_print(audit_as_json(facts, &audit));
    terminal_drawing_print(&d);
    return STC_OK;
}

static stc_status run(settings *s, stc_group *world) {
    (void)world;
    stc_trace *trace = NULL;
    STC_TRY(check_usage(s));
    STC_TRY(stc_trace_read(s->operand, &trace));
    stc_status status = checks(s) ? check(s, trace) : draw(s, trace);
    stc_trace_destroy(trace);
    return status;
}

const command timeline_command = {
    .name = "timeline",
    .mask = FOR_TIMELINE,
    .summary = "audit a recorded trace, or draw a step of it",
    .usage = "check|draw FILE [OPTION]...\n\n"
             "FILE is what --trace wrote. check ends with status 1 if the run broke a rule,\n"
             "and with 2 if the trace is empty or partial.",
    .examples = "  stagecoach timeline check trace.json\n"
                "  stagecoach timeline draw trace.json --step 3 --svg step.svg\n",
    .takes_verb = true,
    .takes_operand = true,
    .solitary = true,
    .run = run,
};
