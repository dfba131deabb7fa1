#include "cli/report/markup.h"

#include "cli/output/utf8.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

static bool is_unfit(utf8_character character) {
    const unsigned char *bytes = (const unsigned char *)character.text;
    if (character.size == 3) // U+FFFE and U+FFFF
        return bytes[0] == 0xef && bytes[1] == 0xbf && bytes[2] >= 0xbe;
    return bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
}

void markup_text(FILE *out, const char *text) {
    for (size_t at = 0, size = strlen(text); at < size;) {
        utf8_character character = utf8_first(text + at, size - at);
        if (is_unfit(character))
            fputs(UTF8_REPLACEMENT, out);
        else if (strchr("<>&\"'", character.text[0]))
            fprintf(out, "&#%d;", character.text[0]);
        else
            fwrite(character.text, 1, character.size, out);
        at += character.consumed;
    }
}

double markup_tick(double range, int most) {
    double least = range / most, power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}
