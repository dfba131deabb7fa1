#include "run/report/markup.h"

#include "base/file.h"
#include "base/status.h"

#include <stagecoach/format.h>

#include <math.h>
#include <string.h>

static bool is_unfit(stc_utf8_character character) {
    const unsigned char *bytes = (const unsigned char *)character.text;
    if (character.size == 3) // U+FFFE and U+FFFF
        return bytes[0] == 0xef && bytes[1] == 0xbf && bytes[2] >= 0xbe;
    return bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
}

void stc_markup_text(FILE *out, const char *text) {
    for (size_t at = 0, size = strlen(text); at < size;) {
        stc_utf8_character character = stc_utf8_first(text + at, size - at);
        if (is_unfit(character))
            fputs(STC_UTF8_REPLACEMENT, out);
        else if (strchr("<>&\"'", character.text[0]))
            fprintf(out, "&#%d;", character.text[0]);
        else
            fwrite(character.text, 1, character.size, out);
        at += character.consumed;
    }
}

double stc_markup_tick(double range, int most) {
    double least = range / most, power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

// The writer keeps its own error.
static ssize_t write_piece(void *writer, const char *piece, size_t size) {
    stc_writer_write(writer, piece, size);
    return (ssize_t)size;
}

stc_status stc_markup_save(const char *path, void (*print)(FILE *out, const void *subject),
                           const void *subject) {
    stc_writer *writer = NULL;
    STC_TRY(stc_writer_create(path, &writer));
    FILE *out = fopencookie(writer, "w", (cookie_io_functions_t){.write = write_piece});
    if (out)
        print(out, subject);
    if (!out || fclose(out))
        stc_writer_check(writer, stc_out_of_memory());
    return stc_writer_finish(writer);
}
