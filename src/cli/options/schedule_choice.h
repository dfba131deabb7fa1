// --schedule and --chunks: a built-in schedule by its name, or a file.
#ifndef STC_CLI_OPTIONS_SCHEDULE_CHOICE_H
#define STC_CLI_OPTIONS_SCHEDULE_CHOICE_H

#include "cli/options/options.h"

// Sets `s->scheduler`, whose name stays NULL if the schedule is left open. A file also sets --pp.
STC_MUST_USE stc_status schedule_choose(settings *s);
void schedule_release(settings *s);

// How many stages `ranks` ranks have under the chosen schedule, or at the least if there is none.
int64_t schedule_stages(const settings *s, int64_t ranks);

// The pipeline ranks that --pp gives, or else that the stages of --balance fill. 0 if neither does.
int64_t schedule_ranks(const settings *s);

#endif
