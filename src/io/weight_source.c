#include <stagecoach/trainer.h>

stc_status stc_weight_source_settle(const stc_weight_source *source, stc_status status) {
    while (!source->settle && source->inner)
        source = source->inner;
    return source->settle ? source->settle(source->context, status) : status;
}
