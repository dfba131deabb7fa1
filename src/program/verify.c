#include "program/verify.h"

#include <string.h>

static bool is_post(const stc_instruction *instruction) {
    return instruction->opcode == STC_DO_SEND || instruction->opcode == STC_DO_RECEIVE;
}

static stc_status refuse(int rank, const stc_rank_program *own, int at, const char *fault) {
    const stc_instruction *instruction = &own->instructions.items[at];
    return stc_fail(
        STC_FAILED,
        "the program is unsound: instruction %d of rank %d (stage %d, micro-batch %d) %s", at, rank,
        instruction->stage, instruction->micro_batch, fault);
}

// ---- Progress ----

// A rank under the strictest transport. Its queue is transfers `completed` to `posted` - 1.
typedef struct walker {
    const stc_rank_program *program;
    int next;
    int *posts; // by transfer: the instruction that posted it
    int posted;
    int completed;
} walker;

static const stc_instruction *queue_head(const walker *w) {
    return w->completed < w->posted ? &w->program->instructions.items[w->posts[w->completed]]
                                    : NULL;
}

// Runs a rank up to a wait for a transfer that is not complete.
static stc_status walk(walker *w, int rank, int ranks, bool *moved) {
    for (; w->next < w->program->instructions.count; w->next++, *moved = true) {
        const stc_instruction *instruction = &w->program->instructions.items[w->next];
        if (instruction->opcode == STC_DO_WAIT && instruction->transfer >= w->completed)
            break;
        if (!is_post(instruction))
            continue;
        if (instruction->transfer != w->posted || w->posted == w->program->needs.transfers ||
            instruction->peer < 0 || instruction->peer >= ranks || instruction->peer == rank)
            return refuse(rank, w->program, w->next,
                          "posts a transfer out of turn, or to no other rank");
        w->posts[w->posted++] = w->next;
    }
    return STC_OK;
}

// Completes transfers while the head of the rank's queue is also at the head of its peer's.
static stc_status complete(walker *walkers, int rank, bool *moved) {
    walker *w = &walkers[rank];
    for (const stc_instruction *own; (own = queue_head(w)); *moved = true) {
        walker *peer = &walkers[own->peer];
        const stc_instruction *other = queue_head(peer);
        if (!other || other->peer != rank || other->opcode == own->opcode)
            break;
        if (other->subject != own->subject || other->micro_batch != own->micro_batch ||
            peer->program->arguments.items[other->first_argument].bytes !=
                w->program->arguments.items[own->first_argument].bytes)
            return refuse(rank, w->program, w->posts[w->completed],
                          "meets a transfer of something else");
        w->completed++;
        peer->completed++;
    }
    return STC_OK;
}

static stc_status verify_progress(const stc_program *program, stc_heap *heap) {
    walker *walkers = STC_NEW(heap, walker, program->rank_count);
    for (int rank = 0; walkers && rank < program->rank_count; rank++)
        walkers[rank] = (walker){.program = &program->ranks[rank],
                                 .posts = STC_NEW(heap, int, program->ranks[rank].needs.transfers)};
    if (!walkers || heap->failed)
        return stc_out_of_memory();
    for (bool moved = true; moved;) {
        moved = false;
        for (int rank = 0; rank < program->rank_count; rank++) {
            STC_TRY(walk(&walkers[rank], rank, program->rank_count, &moved));
            STC_TRY(complete(walkers, rank, &moved));
        }
    }
    for (int rank = 0; rank < program->rank_count; rank++)
        if (walkers[rank].next < program->ranks[rank].instructions.count)
            return refuse(rank, &program->ranks[rank], walkers[rank].next,
                          "waits for ever: a deadlock");
    return STC_OK;
}

// ---- Memory ----

// Bytes that still hold what an allocation's first write put there, or a later one of its own.
typedef struct intact_range {
    int64_t offset;
    int64_t end;
    int allocation;
} intact_range;

// It follows one of the two spaces that hold allocations.
typedef struct memory_checker {
    const stc_rank_program *program;
    stc_space space;
    stc_heap *heap;
    int *in_flight; // the instructions that opened transfers and collectives not yet closed
    int in_flight_count;
    STC_LIST(intact_range) intact; // by offset
    bool *written;                 // by allocation
} memory_checker;

static bool is_copy(stc_opcode opcode) {
    return opcode == STC_DO_COPY || opcode == STC_DO_ASYNC_COPY || opcode == STC_DO_H2D ||
           opcode == STC_DO_D2H;
}

static bool disturbs_transfer(const memory_checker *checker, const stc_buffer_slice *slice) {
    for (int i = 0; i < checker->in_flight_count; i++) {
        const stc_instruction *opener =
            &checker->program->instructions.items[checker->in_flight[i]];
        for (int j = 0; j < opener->argument_count; j++) {
            const stc_buffer_slice *carried =
                &checker->program->arguments.items[opener->first_argument + j];
            if (stc_slices_conflict(slice, carried))
                return true;
        }
    }
    return false;
}

// The first intact range that ends after `offset`.
static int intact_from(const memory_checker *checker, int64_t offset) {
    int low = 0;
    for (int high = checker->intact.count; low < high;) {
        int middle = low + (high - low) / 2;
        if (checker->intact.items[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool is_intact(const memory_checker *checker, const stc_buffer_slice *slice) {
    int at = intact_from(checker, slice->offset);
    if (at == checker->intact.count)
        return false;
    const intact_range *range = &checker->intact.items[at];
    return range->allocation == slice->allocation && range->offset <= slice->offset &&
           slice->offset + slice->bytes <= range->end;
}

// What lies to either side stays intact. A copy that begins early may reuse the start of a unit's
// weights while later layers still read the rest.
static void overwrite(memory_checker *checker, const stc_buffer_slice *slice) {
    const intact_range written = {slice->offset, slice->offset + slice->bytes, slice->allocation};
    int count = checker->intact.count, first = intact_from(checker, written.offset), end = first;
    while (end < count && checker->intact.items[end].offset < written.end)
        end++;

    intact_range pieces[3];
    int piece_count = 0;
    if (first < end && checker->intact.items[first].offset < written.offset) {
        pieces[piece_count] = checker->intact.items[first];
        pieces[piece_count++].end = written.offset;
    }
    pieces[piece_count++] = written;
    if (first < end && checker->intact.items[end - 1].end > written.end) {
        pieces[piece_count] = checker->intact.items[end - 1];
        pieces[piece_count++].offset = written.end;
    }
    for (int added = 0; added < piece_count; added++)
        if (!STC_PUSH(checker->heap, &checker->intact, written))
            return;
    intact_range *ranges = checker->intact.items;
    memmove(&ranges[first + piece_count], &ranges[end], (size_t)(count - end) * sizeof *ranges);
    memcpy(&ranges[first], pieces, (size_t)piece_count * sizeof *ranges);
    checker->intact.count = count + piece_count - (end - first);
}

// What is wrong with an instruction's arguments, or NULL.
static const char *check_arguments(memory_checker *checker, const stc_instruction *instruction) {
    const stc_buffer_slice *arguments =
        &checker->program->arguments.items[instruction->first_argument];
    for (int i = 0; i < instruction->argument_count; i++) {
        const stc_buffer_slice *slice = &arguments[i];
        if (slice->offset < 0 ||
            slice->offset + slice->bytes > checker->program->needs.bytes[slice->space])
            return "reaches outside its rank's memory";
        if (stc_space_is_host(slice->space) && !is_copy(instruction->opcode))
            return "works on host memory";
        if (disturbs_transfer(checker, slice))
            return "touches memory that a transfer is still using";
        if (slice->space != checker->space || !slice->bytes)
            continue;
        // Only an allocation's first write makes it anew. A later one changes it in place.
        if (slice->writes && !(slice->allocation && checker->written[slice->allocation])) {
            overwrite(checker, slice);
            checker->written[slice->allocation] = true;
        } else if (slice->allocation && !is_intact(checker, slice)) {
            return "reads a buffer that is unwritten or overwritten";
        }
    }
    for (int i = 0; i < instruction->argument_count; i++)
        if (arguments[i].space == checker->space && arguments[i].allocation && arguments[i].bytes &&
            !is_intact(checker, &arguments[i]))
            return "has two arguments in one place";
    return NULL;
}

static bool end_in_flight(memory_checker *checker, int opener) {
    for (int i = 0; i < checker->in_flight_count; i++) {
        if (checker->in_flight[i] == opener) {
            checker->in_flight[i] = checker->in_flight[--checker->in_flight_count];
            return true;
        }
    }
    return false;
}

static stc_status verify_memory(const stc_rank_program *own, int rank, stc_space space,
                                stc_heap *heap) {
    stc_heap_clear(heap);
    memory_checker checker = {
        .program = own,
        .space = space,
        .heap = heap,
        .in_flight = STC_NEW(heap, int, own->instructions.count),
        .written = STC_NEW(heap, bool, own->arguments.count + 1),
    };
    if (!checker.in_flight || !checker.written)
        return stc_out_of_memory();
    for (int at = 0; at < own->instructions.count; at++) {
        const stc_instruction *instruction = &own->instructions.items[at];
        const char *fault = NULL;
        if (instruction->opcode == STC_DO_WAIT || instruction->opcode == STC_DO_FINISH ||
            instruction->opcode == STC_DO_WAIT_COPY)
            fault =
                end_in_flight(&checker, instruction->opener) ? NULL : "waits for no open transfer";
        else if (instruction->argument_count)
            fault = check_arguments(&checker, instruction);
        STC_TRY(stc_heap_status(heap));
        if (fault)
            return refuse(rank, own, at, fault);
        if (is_post(instruction) || instruction->opcode == STC_DO_START ||
            instruction->opcode == STC_DO_ASYNC_COPY)
            checker.in_flight[checker.in_flight_count++] = at;
    }
    return checker.in_flight_count ? refuse(rank, own, checker.in_flight[0], "is never waited for")
                                   : STC_OK;
}

stc_status stc_program_verify(const stc_program *program) {
    stc_heap heap = {0};
    stc_status status = verify_progress(program, &heap);
    for (int rank = 0; !status && rank < program->rank_count; rank++) {
        const stc_rank_program *own = &program->ranks[rank];
        status = verify_memory(own, rank, STC_SPACE_ACTIVATIONS, &heap);
        if (!status && own->needs.bytes[STC_SPACE_OFFLOADED_ACTIVATIONS])
            status = verify_memory(own, rank, STC_SPACE_OFFLOADED_ACTIVATIONS, &heap);
    }
    stc_heap_clear(&heap);
    return status;
}
