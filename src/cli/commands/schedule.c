// Verifies, simulates and draws a schedule with no model, and may time it on sleeping stages.
#include "cli/commands/schedule_timing.h"
#include "cli/options/schedule_choice.h"
#include "cli/output/console.h"
#include "cli/output/output_file.h"
#include "cli/output/paths.h"
#include "cli/output/results.h"
#include "cli/report/terminal_drawing.h"

#include <inttypes.h>

enum { DEFAULT_RANKS = 4, DEFAULT_STEPS = 3 };

// In stages times micro-batches. A run also compiles and plans each of them.
enum { MOST_SIMULATED = 1 << 19, MOST_RUN = 1 << 16 };

// Long enough that the time which a thread takes to wake is well under 1% of it.
static const double default_action_seconds = 0.02;
static const double most_action_seconds = 3600;

typedef struct findings {
    stc_schedule *schedule;
    stc_schedule_shape shape;
    stc_schedule_outcome outcome;
    measurement measured;
} findings;

static stc_status check_outputs(const settings *s) {
    const struct {
        const char *flag, *path;
        output_kind kind;
    } outputs[] = {{"--csv", s->csv, OUTPUT_SCHEDULE},
                   {"--svg", s->svg, OUTPUT_DRAWING},
                   {"--trace", s->trace, OUTPUT_TRACE}};
    for (int i = 0; i < STC_COUNT(outputs); i++) {
        if (!outputs[i].path)
            continue;
        STC_TRY(output_check(outputs[i].flag, outputs[i].path, outputs[i].kind, s));
        for (int other = 0; other < i; other++)
            if (outputs[other].path && stc_path_is_same_place(outputs[other].path, outputs[i].path))
                return stc_fail(STC_INVALID, "%s and %s both name %s; give each a file of its own",
                                outputs[other].flag, outputs[i].flag, outputs[i].path);
    }
    for (int i = 0; i < STC_COUNT(outputs); i++)
        if (outputs[i].path)
            STC_TRY(stc_folder_create(stc_path_parent(outputs[i].path).text));
    return STC_OK;
}

static stc_status check_run(const settings *s) {
    const char *needless = s->trace              ? "--trace"
                           : s->steps            ? "--steps"
                           : s->unit_seconds > 0 ? "--unit-seconds"
                                                 : NULL;
    if (!s->run && needless)
        return stc_fail(STC_INVALID, "%s does nothing alone; add --run", needless);
    if (s->run && s->transfer_cost > 0)
        return stc_fail(STC_INVALID,
                        "--run cannot slow its transfers down; leave --transfer-cost out");
    return STC_OK;
}

static stc_status resolve_size(settings *s) {
    s->pp = s->pp ? s->pp : DEFAULT_RANKS;
    int64_t fixed = s->schedule_file ? stc_schedule_get_shape(s->schedule_file).micro_batches : 0;
    if (fixed && s->micro_batches && s->micro_batches != fixed)
        return stc_fail(STC_INVALID,
                        "%s fixes the micro-batches at %" PRId64 ", but --micro-batches is %" PRId64
                        "; leave it out",
                        s->schedule, fixed, s->micro_batches);
    if (!s->micro_batches)
        s->micro_batches = fixed ? fixed : 2 * s->pp;
    int64_t stages = schedule_stages(s, s->pp);
    int most = s->run ? MOST_RUN : MOST_SIMULATED;
    if (stages * s->micro_batches > most)
        return stc_fail(STC_INVALID,
                        "%s times %" PRId64 " micro-batches is more than the %s that can be %s; "
                        "use fewer of either",
                        stc_format_amount(stages, "stage").text, s->micro_batches,
                        stc_format_count(most).text, s->run ? "run" : "simulated");
    return STC_OK;
}

static stc_schedule_costs costs_times(const settings *s, double factor) {
    return (stc_schedule_costs){.forward = factor * s->costs[0],
                                .input_gradient = factor * s->costs[1],
                                .weight_gradient = factor * s->costs[2],
                                .transfer = factor * s->transfer_cost};
}

static stc_status resolve_unit(settings *s, stc_schedule_shape shape) {
    double mean_cost = (s->costs[0] + s->costs[1] + s->costs[2]) / 3 * shape.ranks / shape.stages;
    if (s->unit_seconds == 0)
        s->unit_seconds = default_action_seconds / mean_cost;
    if (!(s->unit_seconds * mean_cost <= most_action_seconds))
        return stc_fail(STC_INVALID, "an action would take over an hour; lower --unit-seconds");
    return STC_OK;
}

static stc_status simulate(settings *s, findings *f) {
    if (!s->operand)
        return stc_fail(STC_INVALID,
                        "name a schedule or a CSV file, as in 'stagecoach schedule zbv'");
    s->schedule = s->operand;
    STC_TRY(check_run(s));
    STC_TRY(schedule_choose(s));
    STC_TRY(resolve_size(s));
    STC_TRY(stc_schedule_create(&s->scheduler, (int)s->pp, (int)s->micro_batches, &f->schedule));
    f->shape = stc_schedule_get_shape(f->schedule);
    STC_TRY(stc_schedule_simulate(f->schedule, costs_times(s, 1), &f->outcome));
    return s->run ? resolve_unit(s, f->shape) : STC_OK;
}

static stc_status measure(const settings *s, findings *f) {
    timed_run timed = {&s->scheduler, f->shape, costs_times(s, s->unit_seconds),
                       s->steps ? s->steps : DEFAULT_STEPS, s->trace};
    console_note("running %s of %.3g s", stc_format_amount(timed.steps, "step").text,
                 f->outcome.makespan * s->unit_seconds);
    return schedule_time(&timed, &f->measured);
}

static json_t *as_json(const settings *s, const findings *f) {
    // clang-format off
    json_t *result = json_pack("{so si si si sf sf sf sb}",
                               "schedule", result_string(s->schedule),
                               "pp", f->shape.ranks,
                               "stages", f->shape.stages,
                               "micro_batches", f->shape.micro_batches,
                               "makespan", f->outcome.makespan,
                               "bubble", f->outcome.bubble,
                               "peak_activations", f->outcome.peak_activations,
                               "same_bits", f->outcome.same_bits);
    // clang-format on
    if (s->run)
        json_object_update_new(result, json_pack("{sf sf sf}", "simulated_seconds",
                                                 f->outcome.makespan * s->unit_seconds,
                                                 "measured_seconds", f->measured.seconds,
                                                 "measured_bubble", f->measured.bubble));
    return result;
}

// The drawing's caption has the makespan and the bubble.
static void print_figures(const settings *s, const findings *f) {
    printf("peak activations  %g\n", f->outcome.peak_activations);
    printf("same bits         %s\n",
           f->outcome.same_bits ? "yes"
                                : "no: its stages add their weight gradients in different orders");
    if (!s->run)
        return;
    double simulated = f->outcome.makespan * s->unit_seconds;
    printf("simulated step    %.4f s\n", simulated);
    printf("measured step     %.4f s (%+.1f%%), with a bubble of %.1f%%\n", f->measured.seconds,
           100 * (f->measured.seconds / simulated - 1), 100 * f->measured.bubble);
}

static stc_status report(const settings *s, findings *f) {
    stc_drawing picture = {.timeline = f->outcome.timeline, .title = s->schedule, .unitless = true};
    if (s->svg)
        STC_TRY(stc_drawing_save_svg(&picture, s->svg));
    if (s->csv)
        STC_TRY(stc_schedule_write(f->schedule, s->csv));
    if (s->run)
        STC_TRY(measure(s, f));
    if (s->json)
        return result_print(as_json(s, f));
    terminal_drawing_print(&picture);
    putchar('\n');
    print_figures(s, f);
    return STC_OK;
}

static stc_status run(settings *s, stc_group *world) {
    (void)world;
    findings f = {0};
    stc_status status = simulate(s, &f);
    if (!status)
        status = check_outputs(s);
    if (!status)
        status = stc_status_while_running(report(s, &f));
    stc_schedule_destroy(f.schedule);
    return status;
}

const command schedule_command = {
    .name = "schedule",
    .mask = FOR_SCHEDULE,
    .summary = "verify, simulate and draw a schedule, with no model",
    .usage = "NAME|FILE [OPTION]...\n\n"
             "NAME is gpipe, 1f1b, zb1p, interleaved, zbv or vhalf. FILE is in PyTorch's CSV.",
    .examples = "  stagecoach schedule zbv --pp 4 --micro-batches 8\n"
                "  stagecoach schedule interleaved --chunks 3 --costs 1,1.2,0.8 --svg i.svg\n"
                "  stagecoach schedule vhalf --csv mine.csv\n"
                "  stagecoach schedule mine.csv --run --trace trace.json\n",
    .takes_operand = true,
    .solitary = true,
    .run = run,
};
