// What a fragment of C in the manual may use without declaring it.
#include <stagecoach/ext/op.h>
#include <stagecoach/ext/transport.h>
#include <stagecoach/stagecoach.h>

#include <stdio.h>

extern stc_graph *g;
extern stc_value x, shard;
extern stc_model *model;
extern stc_trainer *trainer;
extern stc_trainer_options options;
extern stc_group *world;
extern stc_batch batch, batches[];
extern stc_result result;
extern int count;

stc_status generate_waves(stc_schedule *schedule, int ranks, int micro_batches);
