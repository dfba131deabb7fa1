#include "cli/options/schedule_choice.h"

#include "cli/options/choices.h"
#include "cli/options/layout.h"

#include <inttypes.h>
#include <string.h>

static stc_status refuse_name(const char *typed) {
    stc_short_text names = {""};
    for (int index = 0; stc_scheduler_at(index); index++) {
        size_t length = strlen(names.text);
        snprintf(names.text + length, sizeof names.text - length, "%s%s", index ? " " : "",
                 stc_scheduler_at(index)->name);
    }
    suggestion best = {.typed = typed};
    suggestion_consider(&best, names.text);
    if (best.word.text[0])
        return stc_fail(STC_INVALID, "there is no schedule '%s'; did you mean %s?", typed,
                        best.word.text);
    return stc_fail(STC_INVALID, "there is no schedule '%s'; use %s, or a CSV file", typed,
                    choices_format(names.text).text);
}

static stc_status read_file(settings *s) {
    if (stc_path_look(s->schedule) == STC_PATH_MISSING && !strpbrk(s->schedule, "./"))
        return refuse_name(s->schedule);
    STC_TRY(stc_schedule_read(s->schedule, &s->schedule_file));
    s->scheduler = (stc_scheduler){.name = s->schedule, .fixed = s->schedule_file};
    return layout_check_schedule(s, 0);
}

stc_status schedule_choose(settings *s) {
    if (!s->schedule)
        return s->chunks ? stc_fail(STC_INVALID,
                                    "--chunks does nothing alone; add --schedule interleaved")
                         : STC_OK;
    const stc_scheduler *built_in = stc_scheduler_find(s->schedule);
    if (!built_in)
        STC_TRY(read_file(s));
    else if (strcmp(s->schedule, "interleaved") == 0)
        s->scheduler = stc_scheduler_interleaved((int)s->chunks);
    else
        s->scheduler = *built_in;

    int64_t ranks = s->pp ? s->pp : 1;
    if (s->chunks && s->chunks * ranks != schedule_stages(s, ranks))
        return stc_fail(STC_INVALID,
                        "--chunks is %" PRId64 ", but %s does not have that many stages on each "
                        "rank; leave --chunks out, or use interleaved",
                        s->chunks, s->schedule);
    return STC_OK;
}

void schedule_release(settings *s) {
    stc_schedule_destroy(s->schedule_file);
}

int64_t schedule_stages(const settings *s, int64_t ranks) {
    if (s->schedule_file)
        return stc_schedule_get_shape(s->schedule_file).stages;
    return s->scheduler.name ? ranks * s->scheduler.stages_per_rank : ranks;
}

int64_t schedule_ranks(const settings *s) {
    return s->pp ? s->pp : s->balance.count / schedule_stages(s, 1);
}
