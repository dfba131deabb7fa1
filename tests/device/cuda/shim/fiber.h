// Stacks that one thread of the host takes turns on.
#ifndef STC_TESTS_SHIM_FIBER_H
#define STC_TESTS_SHIM_FIBER_H

#include <stddef.h>

// swapcontext makes a system call, so it is only for machines that have no switch of their own.
#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace shim {

class Fiber {
  public:
    // The host thread's own stack.
    Fiber() = default;

    // A new stack, on which the first switch calls `main`. That must not return. The fiber may be
    // destroyed wherever it stands, so its frames must own nothing.
    explicit Fiber(void (*main)());
    ~Fiber();

    Fiber(const Fiber &) = delete;
    Fiber &operator=(const Fiber &) = delete;

    // For the fiber that is running. It returns when another switches back.
    void switch_to(Fiber &next);

  private:
    static void start();

    void (*main_)() = nullptr;
    char *mapping_ = nullptr;
    const void *bottom_ = nullptr; // of the stack, for ASan
    size_t size_ = 0;
#ifdef __x86_64__
    void *stack_pointer_ = nullptr;
#else
    ucontext_t context_ = {};
#endif
};

} // namespace shim

#endif
