// The consistency check across ranks: whether the ranks have the same text, and if not, where they
// differ.
#include "collectives/group.h"

#include <stagecoach/random.h>

#include "base/heap.h"

#include <string.h>

typedef struct digest {
    uint64_t hash;
    int64_t bytes;
} digest;

static stc_status quote_difference(const char *what, const char *first, int rank,
                                   const char *other) {
    size_t line = 0;
    for (size_t at = 0; first[at] && first[at] == other[at]; at++)
        line = first[at] == '\n' ? at + 1 : line;
    first += line;
    other += line;
    return stc_fail(STC_INVALID,
                    "the ranks disagree on %s: rank 0 has \"%.*s\", but rank %d has \"%.*s\"", what,
                    (int)strcspn(first, "\n"), first, rank, (int)strcspn(other, "\n"), other);
}

static stc_status compare(stc_group *group, const char *what, const char *text, stc_heap *heap) {
    digest *digests = STC_NEW(heap, digest, group->size);
    if (!digests)
        return stc_out_of_memory();
    digests[group->rank] = (digest){stc_random_derive_name(0, text), (int64_t)strlen(text) + 1};
    STC_TRY(stc_group_gather_bytes(group, what, digests, sizeof(digest)));
    int odd = 1;
    while (odd < group->size && digests[odd].hash == digests[0].hash)
        odd++;
    if (odd == group->size)
        return STC_OK;

    char *texts[2];
    for (int side = 0; side < 2; side++) {
        int rank = side * odd;
        texts[side] = rank == group->rank ? stc_heap_string(heap, text)
                                          : STC_NEW(heap, char, digests[rank].bytes);
        if (!texts[side])
            return stc_out_of_memory();
        STC_TRY(stc_group_broadcast_bytes(group, what, rank, texts[side], digests[rank].bytes));
    }
    return quote_difference(what, texts[0], odd, texts[1]);
}

stc_status stc_group_agree(stc_group *group, const char *what, const char *text) {
    stc_heap heap = {0};
    stc_status status = compare(group, what, text, &heap);
    if (heap.failed)
        stc_group_fail(group, stc_out_of_memory());
    stc_heap_clear(&heap);
    return status;
}
