#include "base/bits.h"
#include "graph/rank_context.h"
#include "program/proofs/proofs.h"

#include <limits.h>
#include <string.h>

// ---- Conditions ----

// What a micro-batch may be to a replica. The first two can occur in one round.
enum { HAS_ROWS = 1, ONLY_OTHERS_HAVE = 2, NONE_HAS = 4, ALL_CASES = 7 };

// Those in which an instruction runs. Whether weights are stale is the same on all ranks.
static unsigned cases_of(stc_condition condition) {
    switch (condition) {
    case STC_IF_ROWS:
        return HAS_ROWS;
    case STC_IF_EMPTY:
        return ONLY_OTHERS_HAVE | NONE_HAS;
    case STC_IF_ROUND:
        return HAS_ROWS | ONLY_OTHERS_HAVE;
    case STC_IF_EMPTY_ROUND:
        return NONE_HAS;
    default:
        return ALL_CASES;
    }
}

// Ranks along cp and tp have the same micro-batches, so only replicas can differ.
static bool splits_its_group(const stc_instruction *instruction) {
    unsigned cases = cases_of(instruction->condition);
    return instruction->collective_axes & STC_ALONG_DP &&
           !(cases & HAS_ROWS) != !(cases & ONLY_OTHERS_HAVE);
}

// ---- Memory ----

// Bytes that still hold what an allocation's first write put there, or a later one of its own.
typedef struct intact_range {
    int64_t offset;
    int64_t end;
    int allocation;
    unsigned cases; // in which any of those writes runs
} intact_range;

typedef STC_LIST(intact_range) intact_ranges; // by offset

// An argument of a transfer, a collective or a copy that has not been closed.
typedef struct busy_slice {
    stc_buffer_slice slice;
    stc_opcode closer;
    int handle;
    stc_condition condition;
    stc_instruction_place opener;
} busy_slice;

typedef struct memory_checker {
    const stc_needs *needs;
    stc_heap *heap;
    STC_LIST(busy_slice) in_flight;
    intact_ranges intact[2]; // of the activations, on the device and on the host
    uint64_t *written;       // by allocation
} memory_checker;

static bool is_copy(stc_opcode opcode) {
    return opcode == STC_DO_COPY || opcode == STC_DO_ASYNC_COPY || opcode == STC_DO_H2D ||
           opcode == STC_DO_D2H;
}

static bool disturbs_transfer(const memory_checker *checker, const stc_buffer_slice *slice) {
    for (int i = 0; i < checker->in_flight.count; i++)
        if (stc_slices_conflict(slice, &checker->in_flight.items[i].slice))
            return true;
    return false;
}

// The first intact range that ends after `offset`.
static int intact_from(const intact_ranges *intact, int64_t offset) {
    int low = 0;
    for (int high = intact->count; low < high;) {
        int middle = low + (high - low) / 2;
        if (intact->items[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

// The range that has all of the slice, or NULL.
static intact_range *find_intact(const intact_ranges *intact, const stc_buffer_slice *slice) {
    int at = intact_from(intact, slice->offset);
    if (!intact->items || at == intact->count)
        return NULL;
    intact_range *range = &intact->items[at];
    bool covers = range->offset <= slice->offset && slice->offset + slice->bytes <= range->end;
    return covers && range->allocation == slice->allocation ? range : NULL;
}

// What lies to either side stays intact. A copy that begins early may reuse the start of a unit's
// weights while later layers still read the rest.
static void overwrite(stc_heap *heap, intact_ranges *intact, const stc_buffer_slice *slice,
                      unsigned cases) {
    const intact_range written = {slice->offset, slice->offset + slice->bytes, slice->allocation,
                                  cases};
    int count = intact->count, first = intact_from(intact, written.offset), end = first;
    while (intact->items && end < count && intact->items[end].offset < written.end)
        end++;

    intact_range pieces[3];
    int piece_count = 0;
    if (first < end && intact->items[first].offset < written.offset) {
        pieces[piece_count] = intact->items[first];
        pieces[piece_count++].end = written.offset;
    }
    pieces[piece_count++] = written;
    if (first < end && intact->items[end - 1].end > written.end) {
        pieces[piece_count] = intact->items[end - 1];
        pieces[piece_count++].offset = written.end;
    }
    for (int added = 0; added < piece_count; added++)
        if (!STC_PUSH(heap, intact, written))
            return;
    intact_range *ranges = intact->items;
    memmove(&ranges[first + piece_count], &ranges[end], (size_t)(count - end) * sizeof *ranges);
    memcpy(&ranges[first], pieces, (size_t)piece_count * sizeof *ranges);
    intact->count = count + piece_count - (end - first);
}

// NULL unless the slice has bytes among the activations.
static intact_ranges *ranges_of(memory_checker *checker, const stc_buffer_slice *slice) {
    bool followed =
        slice->space == STC_SPACE_ACTIVATIONS || slice->space == STC_SPACE_OFFLOADED_ACTIVATIONS;
    return followed && slice->bytes ? &checker->intact[stc_space_is_host(slice->space)] : NULL;
}

// What is wrong with an instruction's arguments, or NULL.
static const char *check_arguments(memory_checker *checker, const stc_cursor *at) {
    const stc_instruction *instruction = stc_stored_instruction(at);
    unsigned cases = cases_of(instruction->condition);
    int last_overwrite = 0;
    for (int i = 0; i < instruction->argument_count; i++) {
        stc_buffer_slice slice = stc_argument_at(at, i);
        if (slice.offset < 0 || slice.offset + slice.bytes > checker->needs->bytes[slice.space])
            return "reaches outside its rank's memory";
        if (stc_space_is_host(slice.space) && !is_copy(instruction->opcode))
            return "works on host memory";
        if (disturbs_transfer(checker, &slice))
            return "touches memory that a transfer is still using";
        intact_ranges *intact = ranges_of(checker, &slice);
        if (!intact)
            continue;
        // Only an allocation's first write makes it anew. A later one changes it in place.
        if (slice.writes &&
            !(slice.allocation && stc_set_bit(checker->written, slice.allocation))) {
            overwrite(checker->heap, intact, &slice, cases);
            last_overwrite = i;
        } else if (slice.allocation) {
            intact_range *range = find_intact(intact, &slice);
            if (!range)
                return "reads a buffer that is unwritten or overwritten";
            range->cases |= slice.writes ? cases : 0;
            if (cases & ~range->cases)
                return "reads a buffer that a replica without rows has not written";
        }
    }
    for (int i = 0; i < last_overwrite; i++) {
        if (!stc_stored_argument(at, i)->allocation)
            continue;
        stc_buffer_slice slice = stc_argument_at(at, i);
        const intact_ranges *intact = ranges_of(checker, &slice);
        if (intact && !find_intact(intact, &slice))
            return "has two arguments in one place";
    }
    return NULL;
}

// Gives whether there was anything to close.
static bool close_handle(memory_checker *checker, stc_opcode closer, int handle) {
    int count = checker->in_flight.count;
    for (int i = count - 1; i >= 0; i--) {
        busy_slice *busy = &checker->in_flight.items[i];
        if (busy->closer == closer && busy->handle == handle)
            *busy = checker->in_flight.items[--checker->in_flight.count];
    }
    return checker->in_flight.count < count;
}

static const char *open_handle(memory_checker *checker, const stc_cursor *at, stc_opcode closer,
                               int handles) {
    const stc_instruction *instruction = stc_stored_instruction(at);
    int handle = instruction->handle;
    if (handle < 0 || handle >= handles || close_handle(checker, closer, handle))
        return "takes a handle that is not free";
    for (int i = 0; i < instruction->argument_count; i++)
        STC_PUSH(checker->heap, &checker->in_flight,
                 (busy_slice){stc_argument_at(at, i), closer, handle, instruction->condition,
                              stc_place_of(at)});
    return instruction->argument_count ? NULL : "has nothing to transfer";
}

static const char *check_closer(memory_checker *checker, const stc_instruction *closer) {
    for (int i = 0; i < checker->in_flight.count; i++) {
        const busy_slice *busy = &checker->in_flight.items[i];
        if (busy->closer == closer->opcode && busy->handle == closer->handle &&
            busy->condition != closer->condition)
            return "waits under another condition than its transfer began under";
    }
    return close_handle(checker, closer->opcode, closer->handle) ? NULL
                                                                 : "waits for no open transfer";
}

static const char *check_instruction(memory_checker *checker, const stc_cursor *at) {
    stc_opcode opcode = stc_stored_instruction(at)->opcode;
    if (opcode == STC_DO_WAIT || opcode == STC_DO_FINISH || opcode == STC_DO_WAIT_COPY)
        return check_closer(checker, stc_stored_instruction(at));
    if (splits_its_group(stc_stored_instruction(at)))
        return "has a collective among replicas, and only some of them would run it";
    const char *fault = check_arguments(checker, at);
    if (fault)
        return fault;
    if (stc_is_post(opcode))
        return open_handle(checker, at, STC_DO_WAIT, checker->needs->transfers);
    if (opcode == STC_DO_ASYNC_COPY)
        return open_handle(checker, at, STC_DO_WAIT_COPY, checker->needs->async_copies);
    return opcode == STC_DO_START ? open_handle(checker, at, STC_DO_FINISH, INT_MAX) : NULL;
}

static bool has_its_micro_batch(const stc_program *program, const stc_cursor *at) {
    int number = stc_micro_batch_number(at);
    return !program->data_order || stc_stored_instruction(at)->stage < 0 ||
           (number >= 0 && number < program->micro_batches);
}

stc_status stc_verify_memory(const stc_program *program, int rank, stc_heap *heap) {
    const stc_rank_program *own = &program->ranks[rank];
    stc_heap_clear(heap);
    memory_checker checker = {.needs = &own->needs,
                              .heap = heap,
                              .written = stc_new_bits(heap, own->listing.allocations + 1)};
    if (!checker.written)
        return stc_out_of_memory();
    for (stc_cursor at = stc_cursor_of(program, rank); stc_next_instruction(&at);) {
        const char *fault = has_its_micro_batch(program, &at)
                                ? check_instruction(&checker, &at)
                                : "is for a micro-batch that the pass does not have";
        STC_TRY(stc_heap_status(heap));
        if (fault)
            return stc_refuse_program(rank, stc_place_of(&at), fault);
    }
    return checker.in_flight.count
               ? stc_refuse_program(rank, checker.in_flight.items[0].opener, "is never waited for")
               : STC_OK;
}
