#include "base/status.h"

const char *stc_version(void) {
    return STC_VERSION;
}

stc_status stc_check_reserved(const char *type_name, const void *object, size_t first, size_t end) {
    const unsigned char *bytes = object;
    for (size_t at = first; bytes && at < end; at++)
        STC_REQUIRE(!bytes[at],
                    "an %s sets a field that Stagecoach %s lacks; if the program was built for a "
                    "newer version, install that, and otherwise start the struct from zeros",
                    type_name, STC_VERSION);
    return STC_OK;
}
