// A machine of another size, for what the planner and the trainer decide by it.
#ifndef TESTS_SUPPORT_CORES_H
#define TESTS_SUPPORT_CORES_H

// Has the library see so many cores from now on. It skips the test where a quota allows fewer.
void pretend_cores(int cores);

#endif
