#include "pipe/plan.h"

#include "base/integer.h"

static bool cover(int *count, int other) {
    bool grows = other > *count;
    *count = grows ? other : *count;
    return grows;
}

bool stc_needs_cover(stc_needs *needs, const stc_needs *other) {
    bool grew = cover(&needs->transfers, other->transfers);
    grew |= cover(&needs->shipments, other->shipments);
    grew |= cover(&needs->spans, other->spans);
    grew |= cover(&needs->arguments, other->arguments);
    for (int space = 0; space < STC_SPACE_COUNT; space++) {
        grew |= other->bytes[space] > needs->bytes[space];
        needs->bytes[space] = stc_max(needs->bytes[space], other->bytes[space]);
    }
    return grew;
}

int64_t stc_needs_bytes(const stc_needs *needs, bool host) {
    int64_t total = 0;
    for (stc_space space = 0; space < STC_SPACE_COUNT; space++)
        if (stc_space_is_host(space) == host)
            total = stc_size_add(total, needs->bytes[space]);
    return total;
}

void stc_plan_clear(stc_plan *plan) {
    stc_heap_clear(&plan->heap);
    *plan = (stc_plan){0};
}

bool stc_operands_conflict(const stc_operand *a, const stc_operand *b) {
    return (a->writes || b->writes) && a->space == b->space && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}
