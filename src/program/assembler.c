#include "program/assembler.h"

#include "base/integer.h"

#include <string.h>

// These are compared as bytes, so padding would keep equal ones apart.
_Static_assert(sizeof(stc_buffer_slice) == 5 * sizeof(int64_t) + 3 * sizeof(int) + 4 * sizeof(bool),
               "a slice has no padding");
_Static_assert(sizeof(stc_instruction) == 18 * sizeof(int) + 4 * sizeof(bool),
               "an instruction has no padding");
_Static_assert(sizeof(stc_section) == 5 * sizeof(void *) + 5 * sizeof(int64_t) + 2 * sizeof(int),
               "a section has no padding");

void stc_assembler_clear(stc_assembler *assembler) {
    stc_interner_clear(&assembler->interner);
    stc_heap_clear(&assembler->heap);
    *assembler = (stc_assembler){0};
}

int64_t stc_assembler_bytes(const stc_assembler *assembler) {
    return stc_heap_bytes(&assembler->heap) + stc_interner_table_bytes(&assembler->interner);
}

stc_status stc_assembler_measure(const stc_assembler *assembler, int64_t beside) {
    return stc_meter_note(assembler->meter, stc_assembler_bytes(assembler) + beside);
}

// A copy of the section, whose tables are shared too.
static const stc_section *intern_section(stc_interner *interner, stc_heap *heap, stc_section s) {
    size_t instructions = (size_t)s.instruction_count, allocations = (size_t)s.allocation_count;
    s.instructions =
        stc_intern(interner, heap, s.instructions, instructions * sizeof *s.instructions);
    s.arguments =
        stc_intern(interner, heap, s.arguments, (size_t)s.argument_count * sizeof *s.arguments);
    s.allocations = stc_intern(interner, heap, s.allocations, allocations * sizeof *s.allocations);
    s.addresses = stc_intern(interner, heap, s.addresses, allocations * sizeof *s.addresses);
    s.launching = stc_intern(interner, heap, s.launching, s.launching ? instructions : 0);
    return stc_intern(interner, heap, &s, sizeof s);
}

// ---- Storing a section ----

// What the section does not mention stays as it was in the one before.
static stc_section_origin find_origin(const stc_assembler *assembler) {
    stc_section_origin origin = assembler->origin;
    int64_t span = INT64_MAX, staging = INT64_MAX, allocation = 0;
    for (int i = assembler->instructions.count - 1; i >= 0; i--) {
        const stc_instruction *instruction = &assembler->instructions.items[i];
        if (instruction->stage >= 0)
            origin.micro_batch = instruction->micro_batch;
        if (instruction->span >= 0)
            origin.span = span = stc_min(span, instruction->span);
        if (instruction->collectives)
            origin.span = span = stc_min(span, instruction->collective_span);
    }
    for (int i = 0; i < assembler->arguments.count; i++) {
        const stc_buffer_slice *slice = &assembler->arguments.items[i];
        if (slice->allocation)
            origin.allocation = allocation = stc_max(allocation, slice->allocation);
        else if (slice->space == STC_SPACE_STAGING)
            origin.staging = staging = stc_min(staging, slice->offset);
    }
    return origin;
}

// Allocations are numbered in the order of their first mention, whose offset is their address.
static void number_allocation(stc_assembler *assembler, stc_buffer_slice *slice, unsigned mask) {
    int relative = slice->allocation - (int)assembler->origin.allocation;
    unsigned at = (unsigned)slice->allocation * 2654435761U;
    while (assembler->lookup[at & mask] &&
           assembler->allocations.items[assembler->lookup[at & mask] - 1] != relative)
        at++;
    if (!assembler->lookup[at & mask]) {
        if (!STC_PUSH(&assembler->heap, &assembler->addresses, slice->offset) ||
            !STC_PUSH(&assembler->heap, &assembler->allocations, relative))
            return;
        assembler->lookup[at & mask] = assembler->allocations.count;
    }
    slice->allocation = assembler->lookup[at & mask];
    slice->offset -= assembler->addresses.items[slice->allocation - 1];
}

static void make_relative(stc_assembler *assembler) {
    for (int i = 0; i < assembler->instructions.count; i++) {
        stc_instruction *instruction = &assembler->instructions.items[i];
        instruction->micro_batch -= instruction->stage < 0 ? 0 : (int)assembler->origin.micro_batch;
        instruction->span -= instruction->span < 0 ? 0 : (int)assembler->origin.span;
        instruction->collective_span -= instruction->collectives ? (int)assembler->origin.span : 0;
    }
    int size = 8;
    while (size / 2 < assembler->arguments.count && size < STC_LONGEST_PROGRAM)
        size *= 2;
    if (size > assembler->lookup_size)
        assembler->lookup = STC_NEW(&assembler->heap, int, assembler->lookup_size = size);
    if (!assembler->lookup)
        return;
    memset(assembler->lookup, 0, (size_t)size * sizeof(int));
    assembler->allocations.count = assembler->addresses.count = 0;
    for (int i = 0; i < assembler->arguments.count; i++) {
        stc_buffer_slice *slice = &assembler->arguments.items[i];
        if (slice->allocation)
            number_allocation(assembler, slice, (unsigned)size - 1);
        else if (slice->space == STC_SPACE_STAGING)
            slice->offset -= assembler->origin.staging;
    }
}

static void store_section(stc_assembler *assembler) {
    stc_section_origin from = assembler->origin, to = assembler->origin = find_origin(assembler);
    assembler->listing.allocations = (int)stc_max(assembler->listing.allocations, to.allocation);
    make_relative(assembler);
    stc_section section = {
        .instructions = assembler->instructions.items,
        .arguments = assembler->arguments.items,
        .allocations = assembler->allocations.items,
        .addresses = assembler->addresses.items,
        .instruction_count = assembler->instructions.count,
        .argument_count = assembler->arguments.count,
        .allocation_count = assembler->allocations.count,
        .step = {to.staging - from.staging, to.micro_batch - from.micro_batch, to.span - from.span,
                 to.allocation - from.allocation},
    };
    const stc_section *stored = intern_section(&assembler->interner, &assembler->heap, section);
    if (stored)
        STC_PUSH(&assembler->heap, &assembler->listing.sections, stored);
}

static void end_section(stc_assembler *assembler) {
    if (assembler->instructions.count && !assembler->heap.failed)
        store_section(assembler);
    assembler->instructions.count = assembler->arguments.count = assembler->first_argument = 0;
}

void stc_assembler_add_argument(stc_assembler *assembler, const stc_buffer_slice *slice) {
    if (assembler->arguments.count < assembler->arguments.capacity)
        assembler->arguments.items[assembler->arguments.count++] = *slice;
    else
        STC_PUSH(&assembler->heap, &assembler->arguments, *slice);
}

void stc_assembler_add(stc_assembler *assembler, const stc_instruction *instruction) {
    if (instruction->opcode == STC_DO_BEGIN) // it has no arguments
        end_section(assembler);
    if (assembler->length == STC_LONGEST_PROGRAM)
        assembler->heap.failed = true;
    else if (STC_PUSH(&assembler->heap, &assembler->instructions, *instruction)) {
        stc_instruction *added = &assembler->instructions.items[assembler->instructions.count - 1];
        added->first_argument = assembler->first_argument;
        added->argument_count = assembler->arguments.count - assembler->first_argument;
        assembler->first_argument = assembler->arguments.count;
        assembler->length++;
    }
    if (instruction->opcode == STC_DO_END)
        end_section(assembler);
}

stc_status stc_assembler_close(stc_assembler *assembler) {
    end_section(assembler);
    return stc_heap_status(&assembler->heap);
}

const void *stc_assembler_share(stc_assembler *assembler, const void *table, size_t bytes) {
    return stc_intern(&assembler->interner, &assembler->heap, table, bytes);
}

void stc_assembler_replace(stc_assembler *assembler, int index, const stc_section *section) {
    const stc_section *stored = stc_assembler_share(assembler, section, sizeof *section);
    if (stored)
        assembler->listing.sections.items[index] = stored;
}

// ---- Finding the loop ----

// Equal sections have equal addresses. A steady schedule is steady at least in its middle, so only
// repetitions that cover the middle are looked for.
static stc_listing find_loop(stc_listing listing) {
    const stc_section **sections = listing.sections.items;
    int count = listing.sections.count, middle = count / 2, saved = 0;
    for (int period = 1; middle + period < count && saved + period < count; period++) {
        int length = listing.loop_end - listing.loop_first;
        if (length && period % length == 0 && period <= saved) // it is the same repetition
            continue;
        int first = middle, end = middle;
        while (end + period < count && sections[end] == sections[end + period])
            end++;
        while (first > 0 && sections[first - 1] == sections[first - 1 + period])
            first--;
        if ((end - first) / period * period > saved) {
            listing.loop_first = first;
            listing.loop_end = first + period;
            listing.repeats = (end - first) / period;
            saved = listing.repeats * period;
        }
    }
    return listing;
}

stc_status stc_assembler_finish(const stc_assembler *assembler, stc_rank_program *own) {
    stc_listing listing = find_loop(assembler->listing);
    int skipped = listing.repeats * (listing.loop_end - listing.loop_first);
    int count = listing.sections.count - skipped;
    const stc_section **kept = STC_NEW(&own->heap, const stc_section *, count);
    stc_interner interner = {0};
    for (int i = 0; kept && i < count; i++)
        kept[i] = intern_section(&interner, &own->heap,
                                 *listing.sections.items[i < listing.loop_end ? i : i + skipped]);
    own->bytes = stc_heap_bytes(&own->heap);
    int64_t table_bytes = stc_interner_table_bytes(&interner);
    stc_interner_clear(&interner);
    STC_TRY(stc_heap_status(&own->heap));
    STC_TRY(stc_assembler_measure(assembler, own->bytes + table_bytes));
    listing.sections.items = kept;
    listing.sections.count = listing.sections.capacity = count;
    own->listing = listing;
    return STC_OK;
}
