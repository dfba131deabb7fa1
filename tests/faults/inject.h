// Makes one of the calls that the library or the command makes of the system fail. The linker sends
// them all through inject.c. Calls are counted over all threads, from when a fault is armed.
#ifndef TESTS_FAULTS_INJECT_H
#define TESTS_FAULTS_INJECT_H

#include <stdbool.h>

typedef enum fault_kind {
    FAULT_NONE,
    FAULT_ALLOCATION,
    FAULT_EXHAUSTION,      // the Nth allocation and all after it, jansson's among them
    FAULT_JSON_ALLOCATION, // one of Jansson's, unless the program gives it an allocator
    FAULT_THREAD,
    FAULT_OPEN, // of a file or a folder, or the making of one
    FAULT_READ,
    FAULT_WRITE,
    FAULT_SYNC,
    FAULT_RENAME,
    FAULT_TRANSFER,  // the start of an exchange, or the wait for one
    FAULT_FULL_DISK, // it counts bytes, and none is written from the Nth on
    FAULT_HICCUPS,   // reads and writes are by turns interrupted and cut to N bytes, and none fails
    FAULT_KINDS
} fault_kind;

typedef struct fault_description {
    const char *name;
    const char *symptom; // words that its error must hold
} fault_description;

extern const fault_description fault_descriptions[FAULT_KINDS];

// With an `nth` of 0 it only counts.
void fault_arm(fault_kind kind, long nth);

typedef struct fault_tally {
    long count;
    const char *victim; // the function that was made to fail, or NULL
} fault_tally;

fault_tally fault_disarm(void);
bool fault_has_struck(void);

// What has not been freed, joined, unmapped or closed.
typedef struct holdings {
    long blocks;
    long threads;
    long mappings;
    long descriptors;
} holdings;

holdings count_holdings(void);

#endif
