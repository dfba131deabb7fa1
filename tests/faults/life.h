// The whole life of a trainer, through the public headers, in the working folder. It trains the
// model of config.json, saves in saves/ in every way, resumes from there, and exports to model/.
#ifndef TESTS_FAULTS_LIFE_H
#define TESTS_FAULTS_LIFE_H

#include <stagecoach/stagecoach.h>

enum { LIFE_RANKS = 4, LIFE_TIMEOUT = 30 };

// One rank's view of it.
typedef struct life {
    stc_group *world;     // of LIFE_RANKS ranks, or NULL for as many threads
    bool sliced;          // its meshes have tp ranks, and then cp ranks too
    const char *stricken; // what it was doing when it learnt that a fault had struck, or NULL
    int64_t published;    // the last step that it was told has been saved
    double loss;          // of the last step
    stc_status status;
    bool rewrote_frozen; // a save did without the frozen files of the step before
} life;

// After an error it only cleans up, and tells no other rank: that is for the library to do.
void live(life *self);

#endif
