// A timeline on stdout, as wide as its terminal.
#ifndef STC_CLI_REPORT_TERMINAL_DRAWING_H
#define STC_CLI_REPORT_TERMINAL_DRAWING_H

#include <stagecoach/drawing.h>

void terminal_drawing_print(const stc_drawing *drawing);

#endif
