// SIGINT and SIGTERM. At first either ends the command at once, with status 128 + its number.
#ifndef STC_CLI_SIGNALS_H
#define STC_CLI_SIGNALS_H

void signals_install(void);

// From now on a signal is only noted, for work that has something to finish and keep. A second
// SIGINT still ends the command at once.
void signals_defer(void);

// Ctrl-C also ends a `tee` that reads our progress, and losing that must not lose a run.
void signals_ignore_broken_pipes(void);

// The signal that was noted, or 0.
int signals_received(void);

#endif
