// SIGINT, SIGTERM and SIGHUP. At first each ends the command at once, with status 128 + its number.
// A SIGHUP that was inherited as ignored, as under nohup, stays ignored.
//
// SIGUSR1 asks a run to save, and never ends the command.
#ifndef STC_CLI_SIGNALS_H
#define STC_CLI_SIGNALS_H

#include <stagecoach/group.h>
#include <stagecoach/requests.h>

void signals_install(void);

// From now on a signal is only noted, for work that has something to finish and keep. A second
// SIGINT still ends the command at once.
void signals_defer(void);

// The first signal is answered at once with this line on stderr. If it is deferred, the line goes
// on to say how to stop at once. `answer` must last for good, and fit in 200 bytes. NULL says
// nothing.
void signals_answer(const char *answer);

// The next signal ends the command at once again.
void signals_stop_deferring(void);

// A broken pipe, or a file past its size limit, then only fails the write. Ctrl-C also ends a `tee`
// that reads our progress, and losing that must not lose a run.
void signals_ignore_failed_writes(void);

// The signal that was noted, or 0.
int signals_received(void);

// Where signals are noted, for the library's loop. A stop's reason is the signal's number.
stc_requests *signals_requests(void);

// Gives every rank a signal that any has received.
STC_MUST_USE stc_status signals_share(stc_group *world);

#endif
