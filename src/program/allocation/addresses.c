#include "program/allocation/addresses.h"

#include "base/bits.h"
#include "base/integer.h"
#include "base/memory.h"
#include "program/allocation/best_fit.h"
#include "program/allocation/size_classes.h"
#include "program/cursor.h"
#include "program/overlap.h"

typedef struct allocation {
    int number;
    int last;   // the instruction that it is known to live until
    int fitted; // its number among those that are placed by best fit, or -1
    bool host;
    bool alive;
    int64_t bytes;
    int64_t offset; // in its part of the space
} allocation;

// An allocation while a section that names it is at hand.
typedef struct named {
    allocation own;
    int carried;       // its place among those, or -1
    int last_argument; // to name it here; -1 if a later section does
} named;

// It goes through a program twice if it has to learn the lifetimes for best fit.
typedef struct placer {
    stc_heap heap;
    stc_assembler *assembler;
    bool accelerated;
    bool learning;
    uint64_t *named_later; // a bit for each allocation of each section
    int64_t next_bit;

    stc_best_fit best_fit;
    int fitted;
    stc_size_classes classes[2]; // on the device, and on the host
    int64_t scratch;

    STC_LIST(allocation) carried; // those that outlived a section, by number
    int ended;                    // among them
    STC_LIST(allocation) ending;  // no instruction to come names them
    named *named;
    int64_t *addresses;
} placer;

static stc_status find_last_mentions(placer *p) {
    const stc_listing *listing = &p->assembler->listing;
    int64_t bit = 0, most = 0, origin = p->assembler->origin.allocation;
    for (int i = 0; i < listing->sections.count; i++) {
        bit += listing->sections.items[i]->allocation_count;
        most = stc_max(most, listing->sections.items[i]->allocation_count);
    }
    uint64_t *seen = stc_new_bits(&p->heap, listing->allocations + 1);
    p->named_later = stc_new_bits(&p->heap, bit);
    p->named = STC_NEW(&p->heap, named, most);
    p->addresses = STC_NEW(&p->heap, int64_t, most);
    if (!seen || !p->named_later || !p->named || !p->addresses)
        return stc_out_of_memory();
    for (int i = listing->sections.count - 1; i >= 0; i--) {
        const stc_section *section = listing->sections.items[i];
        bit -= section->allocation_count;
        for (int j = 0; j < section->allocation_count; j++)
            if (stc_set_bit(seen, origin + section->allocations[j]))
                stc_set_bit(p->named_later, bit + j);
        origin -= section->step.allocation;
    }
    return STC_OK;
}

// ---- From one section to the next ----

static int find_carried(const placer *p, int number) {
    int low = 0, high = p->carried.count;
    if (!high || p->carried.items[high - 1].number < number)
        return -1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (p->carried.items[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return p->carried.items[low].number == number ? low : -1;
}

static void enter_section(placer *p, const stc_cursor *at) {
    const stc_section *section = at->section;
    for (int i = 0; i < section->argument_count; i++)
        if (section->arguments[i].allocation)
            p->named[section->arguments[i].allocation - 1].last_argument = i;
    for (int i = 0; i < section->allocation_count; i++) {
        named *n = &p->named[i];
        int number = (int)at->origin.allocation + section->allocations[i];
        n->carried = find_carried(p, number);
        n->own = n->carried < 0 ? (allocation){.number = number} : p->carried.items[n->carried];
        if (stc_bit(p->named_later, p->next_bit++))
            n->last_argument = -1;
    }
}

static void carry(placer *p, allocation added) {
    if (!STC_PUSH(&p->heap, &p->carried, added))
        return;
    allocation *at = &p->carried.items[p->carried.count - 1];
    for (; at > p->carried.items && at[-1].number > added.number; at--)
        at[0] = at[-1];
    *at = added;
}

static void leave_section(placer *p, const stc_section *section) {
    const named *end = p->named + section->allocation_count;
    for (const named *n = p->named; n < end; n++) {
        if (n->carried >= 0) {
            p->carried.items[n->carried] = n->own;
            p->ended += !n->own.alive;
        }
    }
    if (2 * p->ended > p->carried.count) {
        int kept = 0;
        for (int i = 0; i < p->carried.count; i++)
            if (p->carried.items[i].alive)
                p->carried.items[kept++] = p->carried.items[i];
        p->carried.count = kept;
        p->ended = 0;
    }
    for (const named *n = p->named; n < end; n++)
        if (n->carried < 0 && n->own.alive)
            carry(p, n->own);
}

// ---- Within a section ----

static void begin(placer *p, allocation *a, const stc_buffer_slice *slice, int now) {
    a->alive = true;
    a->host = stc_space_is_host(slice->space);
    a->bytes = slice->allocation_bytes;
    a->fitted = slice->best_fit ? p->fitted++ : -1;
    if (p->learning && slice->best_fit)
        stc_best_fit_begin(&p->best_fit, a->bytes, now);
    else if (!p->learning)
        a->offset = slice->best_fit ? stc_best_fit_offset(&p->best_fit, a->fitted)
                                    : stc_size_classes_take(&p->classes[a->host], a->bytes);
}

static void end(placer *p, allocation *a) {
    a->alive = false;
    if (p->learning && a->fitted >= 0)
        stc_best_fit_end(&p->best_fit, a->fitted, a->last);
    else if (!p->learning && a->fitted < 0)
        STC_PUSH(&p->heap, &p->ending, *a);
}

// An accelerator always takes the lowest place, so that its captures serve as often as they can.
static void free_before(placer *p, int now, bool sorting) {
    int kept = 0;
    for (int i = 0; i < p->ending.count; i++) {
        const allocation *a = &p->ending.items[i];
        if (a->last < now)
            stc_size_classes_free(&p->classes[a->host], a->offset, a->bytes);
        else
            p->ending.items[kept++] = *a;
    }
    for (int host = 0; host < 2 && (sorting || (p->accelerated && kept < p->ending.count)); host++)
        stc_size_classes_sort(&p->classes[host]);
    p->ending.count = kept;
}

// Of the two arguments of an accelerator's copy, the one on the device lives on for a while.
static int slack_of(const placer *p, const stc_section *section, const stc_instruction *instruction,
                    int argument) {
    if (!p->accelerated || instruction->opcode != STC_DO_COPY)
        return 0;
    int to = instruction->first_argument + 1;
    return (argument == to) != stc_space_is_host(section->arguments[to].space)
               ? 2 * STC_OVERLAP_SLACK
               : 0;
}

static void place_section(placer *p, const stc_cursor *at) {
    const stc_section *section = at->section;
    for (int index = 0, now = stc_position_of(at); index < section->instruction_count;
         index++, now++) {
        const stc_instruction *instruction = &section->instructions[index];
        free_before(p, now, index == 0);
        for (int i = instruction->first_argument;
             i < instruction->first_argument + instruction->argument_count; i++) {
            const stc_buffer_slice *slice = &section->arguments[i];
            if (!slice->allocation)
                continue;
            named *n = &p->named[slice->allocation - 1];
            if (!n->own.alive)
                begin(p, &n->own, slice, now);
            n->own.last = (int)stc_max(n->own.last, now + slack_of(p, section, instruction, i));
            if (slice->best_fit && instruction->opcode == STC_DO_RUN)
                n->own.last = now; // FSDP prefetches a layer's weights, so they need no slack
            if (n->last_argument == i)
                end(p, &n->own);
        }
    }
}

static void store_addresses(placer *p, const stc_cursor *at) {
    stc_section section = *at->section;
    for (int i = 0; i < section.allocation_count; i++) {
        const allocation *a = &p->named[i].own;
        int64_t start = a->host ? 0 : p->scratch + (a->fitted < 0 ? p->best_fit.bytes : 0);
        p->addresses[i] = section.addresses[i] + stc_size_add(start, a->offset);
    }
    section.addresses = stc_assembler_share(p->assembler, p->addresses,
                                            (size_t)section.allocation_count * sizeof(int64_t));
    stc_assembler_replace(p->assembler, at->next_section - 1, &section);
}

static stc_status measure(const placer *p) {
    return stc_assembler_measure(p->assembler, stc_heap_bytes(&p->heap));
}

static stc_status walk(placer *p, bool learning) {
    p->learning = learning;
    p->next_bit = p->fitted = p->carried.count = p->ended = 0;
    int64_t next_measure = 0;
    for (stc_cursor at = {.listing = &p->assembler->listing};
         !p->heap.failed && stc_next_section(&at);) {
        enter_section(p, &at);
        place_section(p, &at);
        leave_section(p, at.section);
        if (!learning)
            store_addresses(p, &at);
        if (stc_meter_is_due(at.next_section, &next_measure))
            STC_TRY(measure(p));
    }
    STC_TRY(stc_heap_status(&p->assembler->heap));
    STC_TRY(stc_heap_status(&p->heap));
    return measure(p);
}

static stc_status assign(placer *p, int best_fits, stc_needs *needs) {
    STC_TRY(find_last_mentions(p));
    if (best_fits) {
        STC_TRY(stc_best_fit_start(&p->best_fit, &p->heap, best_fits));
        STC_TRY(walk(p, true));
        STC_TRY(stc_best_fit_finish(&p->best_fit));
    }
    STC_TRY(walk(p, false));
    needs->bytes[STC_SPACE_ACTIVATIONS] =
        stc_size_add(stc_size_add(p->scratch, p->best_fit.bytes), p->classes[0].bytes);
    needs->bytes[STC_SPACE_OFFLOADED_ACTIVATIONS] = p->classes[1].bytes;
    STC_REQUIRE(stc_needs_bytes(needs, false) + stc_needs_bytes(needs, true) < STC_TOO_MANY,
                "the run needs more memory than any machine has");
    return STC_OK;
}

stc_status stc_assign_addresses(stc_assembler *assembler, int best_fits, bool accelerated,
                                stc_needs *needs) {
    placer p = {.assembler = assembler,
                .accelerated = accelerated,
                .classes = {{.heap = &p.heap}, {.heap = &p.heap}},
                .scratch = stc_round_up(needs->bytes[STC_SPACE_ACTIVATIONS], STC_ALIGNMENT)};
    stc_status status = assign(&p, best_fits, needs);
    stc_heap_clear(&p.heap);
    return status;
}
