#include "fsdp/flat_parameter.h"

#include "base/integer.h"
#include "model/mixed_precision.h"

int64_t stc_unit_bytes(const stc_unit *unit, stc_dtype dtype, int64_t elements) {
    return stc_elements_bytes(unit->format, dtype, elements);
}

stc_overlap stc_slot_overlap(const stc_unit *unit, const stc_slot *slot, int index, int parts) {
    int64_t length = unit->elements / parts;
    int64_t first = stc_max(slot->first, index * length);
    int64_t end = stc_min(slot->first + slot->count, (index + 1) * length);
    return end > first ? (stc_overlap){first - index * length, first - slot->first, end - first}
                       : (stc_overlap){0};
}
