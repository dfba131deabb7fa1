// Names and paths may hold any byte. These keep them text, wherever they go.
#ifndef STC_CLI_OUTPUT_ESCAPE_H
#define STC_CLI_OUTPUT_ESCAPE_H

#include <stagecoach/file.h>

// For a terminal: puts a question mark for each byte of a control character but a line break or a
// tab, and for each that is not UTF-8.
void escape_controls(char *text);

// Room for a path of which every byte needs an escape.
typedef struct escaped {
    char text[4 * sizeof(stc_path) + sizeof "$''"];
} escaped;

// For a command that the user may paste: the word as one argument, quoted only if it must be.
escaped escape_for_shell(const char *word);

// For JSON, which holds only UTF-8: a stray byte B becomes the private character U+EF00 + B, and so
// does each byte of such a character that was there before. The second undoes the first, and
// takes NULL for nothing.
escaped escape_stray_bytes(const char *bytes);
stc_path escape_restore_bytes(const char *text);

#endif
