// Drawing the chain of a candidate's cuts.
#include "train/plan/diagram.h"

#include "base/integer.h"

enum { MOST_STAGES = 1 << 16, EFFORT_OF_A_STAGE = 30 };

typedef STC_LIST(stc_stage) stc_stages;

// Adds each length of a stage that its rank's bound allows. Its work alone only grows with it.
static void draw_stage(stc_brief brief, stc_stage stage, stc_stages *drawn, stc_diagram *d) {
    const stc_estimator *e = brief.estimator;
    int spare = e->planner->layers - d->levels;
    bool last = stage.index + 1 == d->levels;
    for (int end = stage.first + 1; end <= stage.index + 1 + spare; end++) {
        stc_grow_stage(e, &stage);
        *brief.effort -= 2;
        if (stc_bound_share(&brief.bounds[stage.rank], &stage, &stage.load.work) >= brief.ceiling)
            return;
        if (last && end < e->planner->layers)
            continue;
        stc_price_stage(e, &stage);
        *brief.effort -= EFFORT_OF_A_STAGE;
        STC_PUSH(&d->heap, &d->edges,
                 (stc_edge){.from = stc_chain_node(e, stage.index, stage.first),
                            .to = stc_chain_node(e, stage.index + 1, end),
                            .level = stage.index,
                            .rank = stage.rank,
                            .first_member = drawn->count,
                            .members = 1});
        STC_PUSH(&d->heap, &d->members, drawn->count);
        STC_PUSH(&d->heap, drawn, stage);
    }
}

stc_status stc_draw_chain(stc_brief brief, stc_diagram *out_chain) {
    const stc_estimator *e = brief.estimator;
    stc_diagram *d = out_chain;
    *d = (stc_diagram){.levels = e->simulation->schedule->stages};
    stc_stages drawn = {0};
    int spare = e->planner->layers - d->levels, farthest = 0;
    int64_t nodes = (d->levels + (int64_t)1) * (spare + 1);
    for (int index = 0; index < d->levels; index++) {
        for (int first = index, last = farthest; first <= last; first++) {
            if (nodes > STC_MOST_EDGES || drawn.count + spare >= MOST_STAGES || *brief.effort <= 0)
                return stc_heap_status(&d->heap);
            draw_stage(brief, stc_empty_stage(e, index, first), &drawn, d);
            if (drawn.count)
                farthest = (int)stc_max(farthest, stc_stage_end(&drawn.items[drawn.count - 1]));
        }
    }
    d->stages = drawn.items;
    return stc_finish_diagram(d, (int)nodes);
}
