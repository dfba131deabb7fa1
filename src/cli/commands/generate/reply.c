#include "cli/commands/generate/reply.h"

#include <stdlib.h>
#include <string.h>

stc_status reply_add(reply *r, const char *piece, size_t size, bool last) {
    if (r->stopped)
        return STC_OK;
    char *longer = realloc(r->text, r->size + size + 1);
    if (!longer)
        return stc_out_of_memory();
    r->text = longer;
    memcpy(r->text + r->size, piece, size);
    r->size += size;

    for (size_t length = r->stop ? strlen(r->stop) : 0; r->certain < r->size; r->certain++) {
        size_t left = r->size - r->certain;
        if (!length || memcmp(r->text + r->certain, r->stop, left < length ? left : length) != 0)
            continue;
        r->stopped = left >= length;
        if (r->stopped)
            r->size = r->certain;
        if (r->stopped || !last)
            break;
    }
    return STC_OK;
}

void reply_clear(reply *r) {
    free(r->text);
    *r = (reply){0};
}
