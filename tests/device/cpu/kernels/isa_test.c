#include "device/cpu/kernels/isa.h"
#include "device/cpu/kernels/rig.h"

#include <string.h>

Test(isa, the_list_ends_with_the_portable_set) {
    int count = 0;
    while (stc_isa_at(count))
        count++;
    cr_assert(count > 0);
    cr_assert(!strcmp(stc_isa_name(stc_isa_at(count - 1)), "portable"));
    cr_assert(!stc_isa_at(-1));
}

// The matmul's tests take a set's word for it, so this is what holds the fast sets to fmaf.
Test(isa, every_set_but_the_portable_one_fuses_multiply_and_add) {
    for (int i = 0; stc_isa_at(i + 1); i++)
        cr_assert(stc_isa_at(i)->fused);
}

static _Atomic int calls;

static void count_call(const void *args, stc_range range, float *workspace) {
    (void)args, (void)range, (void)workspace;
    calls++;
}

// How many tasks a matmul is cut into, on four threads.
static int count_matmul_tasks(int64_t m, int64_t n, int64_t k) {
    stc_isa counting = *stc_isa_at(0);
    counting.multiply = count_call;
    stc_cpu cpu = {.isa = &counting};
    cr_assert(!stc_pool_create(&(stc_pool_options){.threads = 4}, &cpu.pool));
    calls = 0;
    stc_cpu_multiply(&cpu, &(stc_cpu_matmul){.m = m, .n = n, .k = k});
    stc_pool_destroy(cpu.pool);
    return calls;
}

Test(isa, a_small_matmul_stays_on_one_thread_and_a_large_one_reaches_all) {
    cr_assert(count_matmul_tasks(32, 32, 32) == 1);
    cr_assert(count_matmul_tasks(256, 384, 384) == 4);
    cr_assert(count_matmul_tasks(1, 50257, 768) == 4);
    cr_assert(count_matmul_tasks(4096, 8, 768) == 4);
    cr_assert(count_matmul_tasks(128, 50257, 768) > 4);
}
