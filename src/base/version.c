#include <stagecoach/api.h>

const char *stc_version(void) {
    return STC_VERSION;
}
