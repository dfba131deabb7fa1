// A thread that ends leaves its fiber to the next, and only one that waits keeps it. So a kernel
// with no barrier and no shuffle runs as a plain loop.
#include "device/cuda/shim/grid.h"

#include "base/random.h"
#include "device/cuda/shim/fiber.h"

#include <memory>
#include <numeric>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vector>

__thread uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace {
constexpr int GUARD_BYTES = 1024; // after a block's shared memory
constexpr int POISON = 0xff;      // NaN in every real type
} // namespace

namespace stc {
alignas(16) thread_local unsigned char shared_memory[shim::MOST_SHARED_BYTES + GUARD_BYTES];
}

namespace shim {
namespace {

using stc::shared_memory;

// Every number below `count` once, in steps that share no factor with it.
struct Order {
    uint64_t count = 1, start = 0, step = 1;

    Order() = default;

    Order(uint64_t size, uint64_t bits)
        : count(size), start(bits % size), step((bits >> 32) % size) {
        while (std::gcd(step, count) != 1)
            step++;
    }

    uint64_t operator[](uint64_t turn) const {
        return (start + turn * step) % count;
    }
};

uint3 index_in(uint3 shape, uint64_t number) {
    return {unsigned(number % shape.x), unsigned(number / shape.x % shape.y),
            unsigned(number / shape.x / shape.y)};
}

enum State { FRESH, READY, AT_WARP, AT_BLOCK, ENDED };

struct Copy {
    void *to;
    const void *from;
};

struct Thread {
    uint3 index;
    State state;
    Fiber *fiber;
    int line; // these three say where it waits
    Instruction *instruction;
    void *operand;
    std::vector<Copy> copies;
};

// Decides which thread runs next.
class Schedule {
  public:
    const char *complaint = nullptr;
    Thread threads[MOST_THREADS] = {};

    void begin(const cudaLaunchConfig_t &config, uint64_t seed) {
        gridDim = config.gridDim;
        blockDim = config.blockDim;
        count_ = int(blockDim.x * blockDim.y * blockDim.z);
        for (int i = 0; i < count_; i++)
            threads[i].index = index_in(blockDim, uint64_t(i));
        shared_bytes_ = config.dynamicSmemBytes;
        complaint = nullptr;
        seed_ = seed;
        draws_ = block_turn_ = 0;
        blocks_ = Order(uint64_t(gridDim.x) * gridDim.y * gridDim.z, draw());
        memset(shared_memory + shared_bytes_, POISON, GUARD_BYTES);
        ASAN_POISON_MEMORY_REGION(shared_memory + shared_bytes_,
                                  sizeof shared_memory - shared_bytes_);
        begin_block();
    }

    void end() {
        ASAN_UNPOISON_MEMORY_REGION(shared_memory, sizeof shared_memory);
        for (size_t i = 0; i < GUARD_BYTES && !complaint; i++)
            if (shared_memory[shared_bytes_ + i] != POISON)
                complaint = "a block wrote past the end of its shared memory";
    }

    // Null at the end of the grid, or after a complaint.
    Thread *next() {
        while (!complaint) {
            while (lane_turn_ < LANES) {
                int number = warp_ + lanes_[lane_turn_++];
                if (number < count_ && threads[number].state <= READY)
                    return &threads[number];
            }
            lane_turn_ = 0;
            if (release_warp())
                continue;
            if (++warp_turn_ < warps_.count)
                warp_ = int(warps_[warp_turn_]) * LANES;
            else if (release_block())
                begin_round();
            else if (!complaint && ++block_turn_ < blocks_.count)
                begin_block();
            else
                break;
        }
        return nullptr;
    }

    bool is_shared(const void *address, size_t bytes) const {
        size_t offset = uintptr_t(address) - uintptr_t(shared_memory);
        return offset <= shared_bytes_ && bytes <= shared_bytes_ - offset;
    }

  private:
    uint64_t draw() {
        return stc_derive_inline(seed_, draws_++);
    }

    void begin_block() {
        blockIdx = index_in(gridDim, blocks_[block_turn_]);
        memset(shared_memory, POISON, shared_bytes_);
        for (int i = 0; i < count_; i++) {
            threads[i].state = FRESH;
            threads[i].copies.clear();
        }
        begin_round();
    }

    // A round lasts from one barrier to the next.
    void begin_round() {
        warps_ = Order(uint64_t(count_ + LANES - 1) / LANES, draw());
        uint64_t bits = draw();
        for (unsigned i = 0; i < LANES; i++)
            lanes_[i] = int((bits + i * (bits >> 32 | 1)) % LANES);
        warp_turn_ = 0;
        lane_turn_ = 0;
        warp_ = int(warps_[0]) * LANES;
    }

    // Lets the threads go on if they all wait at one place. If only some do, they would hang.
    bool release(Thread *first, int count, State state, const char *divergence) {
        int waiting = 0, together = 0;
        for (const Thread *thread = first; thread < first + count; thread++) {
            waiting += thread->state == state;
            together += thread->state == state && thread->line == first->line &&
                        thread->instruction == first->instruction;
        }
        if (waiting && (together < count || (state == AT_WARP && count < LANES)))
            complaint = divergence;
        if (!waiting || complaint)
            return false;
        for (Thread *thread = first; thread < first + count; thread++)
            thread->state = READY;
        return true;
    }

    bool release_warp() {
        Thread *first = &threads[warp_];
        if (!release(first, std::min(LANES, count_ - warp_), AT_WARP,
                     "not all lanes of a warp reached the same instruction"))
            return false;
        void *operands[LANES];
        for (int i = 0; i < LANES; i++)
            operands[i] = first[i].operand;
        first->instruction(operands);
        return true;
    }

    bool release_block() {
        return !complaint && release(threads, count_, AT_BLOCK,
                                     "not all threads of a block reached the same barrier");
    }

    int count_ = 0;
    size_t shared_bytes_ = 0;
    uint64_t seed_ = 0, draws_ = 0;
    Order blocks_, warps_;
    int lanes_[LANES] = {};
    uint64_t block_turn_ = 0, warp_turn_ = 0;
    int lane_turn_ = 0;
    int warp_ = 0; // its first thread
};

// What a thread of the host keeps from one run to the next.
struct Machine {
    Schedule schedule;
    const Launch *launch = nullptr;
    Thread *current = nullptr;
    Fiber host;
    std::vector<std::unique_ptr<Fiber>> fibers;
    std::vector<Fiber *> idle;
    char text[512] = {};
};

__thread Machine *machine; // during a run

void work();

// Goes on with `next`, or with the host if that is null.
void hand_over(Fiber &from, Thread *next) {
    Machine &m = *machine;
    if (!next)
        return from.switch_to(m.host);
    if (next->state == FRESH && m.idle.empty()) {
        next->fiber = m.fibers.emplace_back(new Fiber(work)).get();
    } else if (next->state == FRESH) {
        next->fiber = m.idle.back();
        m.idle.pop_back();
    }
    m.current = next;
    threadIdx = next->index;
    if (next->fiber != &from)
        from.switch_to(*next->fiber);
}

void work() {
    for (Machine &m = *machine;;) {
        m.launch->body();
        if (!m.current->copies.empty())
            complain("a thread ended with a copy under way");
        m.current->state = ENDED;
        Fiber &own = *m.current->fiber;
        m.idle.push_back(&own);
        hand_over(own, m.schedule.next());
    }
}

void wait(State state, int line, Instruction *instruction, void *operand) {
    Thread &thread = *machine->current;
    thread.state = state;
    thread.line = line;
    thread.instruction = instruction;
    thread.operand = operand;
    hand_over(*thread.fiber, machine->schedule.next());
}

} // namespace

const char *run_grid(const shim_launch *given, uint64_t seed) {
    static thread_local auto kept = std::make_unique<Machine>();
    Machine &m = *kept;
    m.launch = static_cast<const Launch *>(given);
    const char *complaint = m.launch->refusal;
    if (!complaint) {
        machine = &m;
        m.schedule.begin(m.launch->config, seed);
        hand_over(m.host, m.schedule.next());
        m.schedule.end();
        machine = nullptr;
        complaint = m.schedule.complaint;
    }
    if (!complaint)
        return nullptr;
    m.idle.clear();
    m.fibers.clear(); // some may stand in the middle of a kernel
    snprintf(m.text, sizeof m.text, "%s, in the kernel of %s", complaint, given->name);
    return m.text;
}

int lane() {
    return int(machine->current - machine->schedule.threads) % LANES;
}

void meet_block(int line) {
    wait(AT_BLOCK, line, nullptr, nullptr);
}

void meet_warp(Instruction *perform, void *operand, int line) {
    wait(AT_WARP, line, perform, operand);
}

void defer_copy(void *to, const void *from) {
    memset(to, POISON, 16);
    machine->current->copies.push_back({to, from});
}

void complete_copies() {
    for (Copy copy : machine->current->copies)
        memcpy(copy.to, copy.from, 16);
    machine->current->copies.clear();
}

void require_shared(const void *address) {
    if (uintptr_t(address) % 16 || !machine->schedule.is_shared(address, 16))
        complain("an instruction got an address that is not 16 aligned bytes of shared memory");
}

void complain(const char *what) {
    if (machine) {
        machine->schedule.complaint = what;
        hand_over(*machine->current->fiber, nullptr);
    }
    fprintf(stderr, "%s, outside any kernel\n", what);
    abort();
}

} // namespace shim

// Kernels are compiled with the sanitizer's check of alignment, which calls this. The rest of a
// sanitized build calls the handlers whose names end in _abort.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __ubsan_handle_type_mismatch_v1(void *, void *address) {
    shim::complain(address ? "an access is not aligned to its type" : "an access is through null");
}
