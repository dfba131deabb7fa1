// The names of models and commits. Both become paths in the cache, so both are checked.
#ifndef STC_IO_HUB_NAME_H
#define STC_IO_HUB_NAME_H

#include <stdbool.h>
#include <stddef.h>

enum { STC_COMMIT_DIGITS = 40 };

typedef struct stc_hub_name {
    char owner[100]; // may be empty
    char model[100];
    char revision[200]; // a branch, a tag or a commit; "main" if none was given
} stc_hub_name;

// Gives whether the text is "owner/model" or "model", with or without "@revision".
bool stc_hub_name_parse(const char *text, stc_hub_name *out_name);

// Whether the text is exactly so many hexadecimal digits, in lower case.
bool stc_is_hexadecimal(const char *text, size_t digits);

#endif
