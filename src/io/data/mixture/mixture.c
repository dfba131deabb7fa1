#include "io/data/mixture/mixture.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "io/data/shuffle.h"

#include <limits.h>

// ---- Opening ----

static bool has_targets(const stc_part *part) {
    return part->stream_rows || part->record_rows.sums.targets ||
           (part->rows && !part->corpus->records.targets && part->corpus->options.format);
}

// A component with a weight needs rows of its own.
static stc_status check_split(const stc_mixture *mixture) {
    bool any_has = false;
    for (int index = 0; index < mixture->part_count; index++) {
        any_has |= has_targets(&mixture->parts[index]);
        STC_REQUIRE(!mixture->blend || has_targets(&mixture->parts[index]),
                    "holding out %g leaves nothing of %s to train on; hold out less",
                    mixture->options->val_split, mixture->components->items[index].path);
    }
    STC_REQUIRE(any_has, "holding out %g %s", mixture->options->val_split,
                mixture->is_held_out ? "gives nothing to score; hold out more"
                                     : "leaves nothing to train on; hold out less");
    return STC_OK;
}

static stc_status make_parts(stc_mixture *mixture) {
    stc_dataset_facts *facts = &mixture->facts;
    int64_t masked = 0;
    while (mixture->part_count < mixture->components->count) {
        int index = mixture->part_count++;
        stc_part *part = &mixture->parts[index];
        STC_TRY(stc_part_make(part, mixture->components, index, mixture->is_held_out));
        part->first_row = facts->rows;
        part->first_masked = masked;
        masked += part->stream_rows + part->corpus->records.count;
        facts->rows += part->rows;
        facts->tokens += part->tokens;
        facts->records += part->record_rows.sums.rows;
        facts->documents += part->record_rows.document_count;
        facts->has_positions |= part->record_rows.are_packed && part->record_rows.sums.rows;
    }
    return mixture->options->val_split > 0 ? check_split(mixture) : STC_OK;
}

static stc_status describe_blend(stc_mixture *mixture) {
    stc_dataset_facts *facts = &mixture->facts;
    stc_component_facts *each = STC_NEW(&mixture->heap, stc_component_facts, mixture->part_count);
    STC_TRY(stc_heap_status(&mixture->heap));
    facts->components = each;
    facts->component_count = mixture->part_count;
    for (int index = 0; index < mixture->part_count; index++) {
        int64_t rows = mixture->parts[index].rows;
        each[index] = (stc_component_facts){mixture->components->items[index].path, rows,
                                            stc_blend_share(mixture->blend, index)};
        facts->places_for_all_rows =
            stc_max(facts->places_for_all_rows, stc_blend_places_for(mixture->blend, index, rows));
    }
    return STC_OK;
}

stc_status stc_mixture_open(stc_mixture *mixture, stc_components *components, bool is_held_out) {
    *mixture =
        (stc_mixture){.components = stc_components_retain(components),
                      .options = components->options,
                      .layout = components->items[0].corpus.layout,
                      .facts = components->facts,
                      .blend = components->blend.count && !is_held_out ? &components->blend : NULL,
                      .is_held_out = is_held_out,
                      .shuffles = components->options->shuffle && !is_held_out};
    mixture->parts = STC_NEW(&mixture->heap, stc_part, components->count);
    STC_TRY(stc_heap_status(&mixture->heap));
    STC_TRY(make_parts(mixture));
    mixture->facts.places_for_all_rows = mixture->facts.rows;
    if (mixture->blend)
        STC_TRY(describe_blend(mixture));
    if (mixture->facts.has_positions && !mixture->options->format)
        mixture->layout.format.documents = INT_MAX;
    stc_mixture_measure(mixture);
    return STC_OK;
}

void stc_mixture_close(stc_mixture *mixture) {
    for (int index = 0; index < mixture->part_count; index++)
        stc_part_clear(&mixture->parts[index]);
    for (int index = 0; index < STC_COUNT(mixture->computed); index++)
        stc_spill_clear(&mixture->computed[index]);
    stc_heap_clear(&mixture->heap);
    stc_components_release(mixture->components);
}

// ---- The order ----

// Of `rows` rows that are gone through again and again.
static stc_taken_row take(const stc_mixture *mixture, uint64_t key, int64_t rows, int64_t turn) {
    stc_taken_row taken = {turn % rows, turn / rows};
    if (mixture->shuffles)
        taken.number =
            stc_shuffle(stc_random_derive(key, (uint64_t)taken.pass), rows, taken.number);
    return taken;
}

stc_taken_row stc_mixture_row_at(const stc_mixture *mixture, int64_t place) {
    uint64_t seed = mixture->options->seed;
    if (!mixture->blend)
        return take(mixture, stc_random_derive_name(seed, "shuffle"), mixture->facts.rows, place);
    stc_turn turn = stc_blend_turn(mixture->blend, place);
    const stc_part *part = &mixture->parts[turn.component];
    uint64_t key =
        stc_random_derive(stc_random_derive_name(seed, "sources"), (uint64_t)turn.component);
    stc_taken_row taken = take(mixture, key, part->rows, turn.number);
    taken.number += part->first_row;
    return taken;
}

const stc_part *stc_mixture_part_of(const stc_mixture *mixture, int64_t row) {
    const stc_part *part = mixture->parts;
    while (row >= part->first_row + part->rows)
        part++;
    return part;
}
