#include "cli/report/terminal_drawing.h"

#include "cli/output/results.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_COLUMNS = 120 };

static int count_columns(void) {
    struct winsize size = {0};
    const char *asked = getenv("COLUMNS");
    long columns = asked ? strtol(asked, NULL, 10) : 0;
    if (columns > 0)
        return columns < INT_MAX ? (int)columns : INT_MAX;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : USUAL_COLUMNS;
}

static bool has_colour(void) {
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(refusal && *refusal) && terminal &&
           strcmp(terminal, "dumb") != 0;
}

void terminal_drawing_print(const stc_drawing *drawing) {
    if (drawing->title)
        result_printf("%s: ", drawing->title);
    stc_drawing_print(drawing, stdout, count_columns(), has_colour());
}
