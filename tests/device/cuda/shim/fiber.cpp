#include "device/cuda/shim/fiber.h"

#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#if !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)
#define __sanitizer_start_switch_fiber(...) ((void)0)
#define __sanitizer_finish_switch_fiber(...) ((void)0)
#endif

#ifdef __x86_64__
// Pushes the registers that a call must keep, and pops them from another stack.
extern "C" void shim_switch_stacks(void **out_from, void *to);
asm(R"(
    .pushsection .text
    .type shim_switch_stacks, @function
shim_switch_stacks:
    .irp name, rbx, rbp, r12, r13, r14, r15
    push %\name
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp name, r15, r14, r13, r12, rbp, rbx
    pop %\name
    .endr
    ret
    .popsection
)");
#endif

namespace shim {
namespace {

constexpr size_t GUARD_BYTES = 64 * 1024, STACK_BYTES = 256 * 1024;

__thread Fiber *leaving, *arriving;

} // namespace

Fiber::Fiber(void (*main)()) : main_(main) {
    void *mapping = mmap(nullptr, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, GUARD_BYTES, PROT_NONE) != 0) {
        perror("a fiber's stack");
        abort();
    }
    mapping_ = static_cast<char *>(mapping);
    bottom_ = mapping_ + GUARD_BYTES;

    // Stacks that all ended at a page's edge would crowd into a few sets of the cache.
    static __thread size_t stagger;
    stagger = (stagger + 576) % 4096;
    size_ = STACK_BYTES - stagger;
#ifdef __x86_64__
    // Six registers, the address to return to, and the place of a caller's return address.
    void **frame = reinterpret_cast<void **>(mapping_ + GUARD_BYTES + size_) - 8;
    frame[6] = reinterpret_cast<void *>(start);
    stack_pointer_ = frame;
#else
    getcontext(&context_);
    context_.uc_stack.ss_sp = mapping_ + GUARD_BYTES;
    context_.uc_stack.ss_size = size_;
    makecontext(&context_, start, 0);
#endif
}

Fiber::~Fiber() {
    if (!mapping_)
        return;
    ASAN_UNPOISON_MEMORY_REGION(bottom_, size_);
    munmap(mapping_, GUARD_BYTES + STACK_BYTES);
}

void Fiber::start() {
    __sanitizer_finish_switch_fiber(nullptr, &leaving->bottom_, &leaving->size_);
    arriving->main_();
}

void Fiber::switch_to(Fiber &next) {
    [[maybe_unused]] void *fake_stack = nullptr;
    leaving = this;
    arriving = &next;
    __sanitizer_start_switch_fiber(&fake_stack, next.bottom_, next.size_);
#ifdef __x86_64__
    shim_switch_stacks(&stack_pointer_, next.stack_pointer_);
#else
    swapcontext(&context_, &next.context_);
#endif
    __sanitizer_finish_switch_fiber(fake_stack, &leaving->bottom_, &leaving->size_);
}

} // namespace shim
