#include "io/data/records/place.h"

#include <inttypes.h>
#include <stdio.h>

stc_place_text stc_record_place_describe(stc_record_place place) {
    stc_place_text described;
    if (!place.line) {
        snprintf(described.text, sizeof described.text, "%s, row %" PRId64, place.path,
                 place.number);
        return described;
    }
    char number[32] = "";
    if (place.number)
        snprintf(number, sizeof number, ", record %" PRId64, place.number);
    snprintf(described.text, sizeof described.text, "%s, line %" PRId64 "%s", place.path,
             place.line, number);
    return described;
}

stc_status stc_locate_record_error(stc_record_place place, stc_status error) {
    return stc_status_wrap(error, "%s", stc_record_place_describe(place).text);
}
