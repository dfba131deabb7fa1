// Generated text as it comes, up to a text that ends it.
#ifndef STC_CLI_COMMANDS_GENERATE_REPLY_H
#define STC_CLI_COMMANDS_GENERATE_REPLY_H

#include <stagecoach/status.h>

#include <stdbool.h>
#include <stddef.h>

// Zero is an empty one that nothing ends.
typedef struct reply {
    const char *stop; // in ASCII, or NULL
    bool stopped;     // `stop` came, and is left out with all that follows it
    char *text;
    size_t size;
    size_t certain; // the bytes past these may be the start of `stop`
} reply;

// After the `last` piece, all of the text is certain.
STC_MUST_USE stc_status reply_add(reply *r, const char *piece, size_t size, bool last);

void reply_clear(reply *r);

#endif
