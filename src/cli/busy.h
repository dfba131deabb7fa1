// Long work that each rank does on its own, such as downloading or tokenizing. The ranks stay in
// touch meanwhile, so --timeout catches one that has stopped and spares one that is only slow.
#ifndef STC_CLI_BUSY_H
#define STC_CLI_BUSY_H

#include <stagecoach/group.h>

#include <stdbool.h>

// Every rank calls it, and gets the settled outcome. `work` must not use the world, which may be
// NULL.
STC_MUST_USE stc_status busy_run(stc_group *world, stc_status (*work)(void *context),
                                 void *context);

// Work asks this now and then. It turns false once the job has broken.
bool busy_should_go_on(void);

#endif
