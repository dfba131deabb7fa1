// SIGINT, SIGTERM and SIGHUP. At first each ends the command at once, with status 128 + its number.
// A SIGHUP that was inherited as ignored, as under nohup, stays ignored.
//
// SIGUSR1 asks a run to save, and never ends the command.
#ifndef STC_CLI_SIGNALS_H
#define STC_CLI_SIGNALS_H

#include <stdbool.h>

void signals_install(void);

// From now on a signal is only noted, for work that has something to finish and keep. A second
// SIGINT still ends the command at once.
void signals_defer(void);

// The next signal ends the command at once again.
void signals_stop_deferring(void);

// A broken pipe, or a file past its size limit, then only fails the write. Ctrl-C also ends a `tee`
// that reads our progress, and losing that must not lose a run.
void signals_ignore_failed_writes(void);

// The signal that was noted, or 0.
int signals_received(void);

// Whether SIGUSR1 has come since this was last asked.
bool signals_take_request_to_save(void);

// Notes a signal that another rank has received, unless this one has its own. 0 is none.
void signals_adopt(int number);

#endif
