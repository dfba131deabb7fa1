// When an action gathers its units, against when its layers run. With a limit of 1:
//
//                  before                after                   off
//     gathers      c ─▶ b ─────▶         c ─▶       b ──▶        c ─▶          b ─▶
//     layers             ├─ c ─┤              ├─ c ─┤                 ├─ c ─┤
//     reductions               c ──▶                  c ──▶                 c ──▶
//
// Equal times, which a GPU may give, pass for either order.
#include "io/trace/audit.h"

// One action's spans, each by start.
typedef struct action_spans {
    stc_span_name name;
    int64_t direction;
    stc_prefetch prefetch; // a forward's is before, or off
    int limit;
    stc_span_range gathers, layers, reductions;
} action_spans;

static bool is_beyond(const action_spans *t, int layer, int other) {
    return t->direction * layer > t->direction * other;
}

static bool check_gathers_in_order(stc_auditor *a, const action_spans *t) {
    for (int i = 1; i < t->gathers.count; i++) {
        const stc_span *first = t->gathers.items[i - 1], *second = t->gathers.items[i];
        if (is_beyond(t, first->layer, second->layer)) {
            stc_audit_report(a, "prefetch",
                             "%s gathers unit %d before unit %d, which it needs first",
                             t->name.text, first->unit, second->unit);
            return false;
        }
    }
    return true;
}

// The gathers from `ahead` on are for later layers. Those before it have all ended by `ready`.
static void check_layer(stc_auditor *a, const action_spans *t, const stc_span *layer, int ahead,
                        double ready) {
    const stc_span **later = t->gathers.items + ahead;
    int count = t->gathers.count - ahead;
    int allowed = t->prefetch == STC_PREFETCH_OFF ? 0 : t->limit;
    if (count > allowed && later[allowed]->start < layer->start)
        stc_audit_report(a, "prefetch", "%s gathers unit %d before layer %d: more than %d ahead",
                         t->name.text, later[allowed]->unit, layer->layer, allowed);
    int due = count < allowed ? count : allowed;
    if (t->prefetch == STC_PREFETCH_BEFORE && due && later[due - 1]->start > layer->start)
        stc_audit_report(a, "prefetch", "%s runs layer %d before it has begun to gather unit %d",
                         t->name.text, layer->layer, later[due - 1]->unit);
    if (t->prefetch != STC_PREFETCH_AFTER || !ahead || later[-1]->layer != layer->layer)
        return;
    // Between this layer's weights arriving and its start, nothing may be asked for.
    int low = 0, high = count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (later[middle]->start > ready)
            high = middle;
        else
            low = middle + 1;
    }
    if (low < count && later[low]->start < layer->start)
        stc_audit_report(a, "prefetch", "%s gathers unit %d before layer %d, and not after it",
                         t->name.text, later[low]->unit, layer->layer);
}

static void check_layers(stc_auditor *a, const action_spans *t) {
    const stc_span *last_to_end = NULL;
    for (int i = 0, ahead = 0; i < t->layers.count; i++) {
        const stc_span *layer = t->layers.items[i];
        if (i && layer->layer == t->layers.items[i - 1]->layer)
            continue; // W, after the layer's I
        if (i && is_beyond(t, t->layers.items[i - 1]->layer, layer->layer)) {
            stc_audit_report(a, "data", "%s runs layer %d before layer %d", t->name.text,
                             t->layers.items[i - 1]->layer, layer->layer);
            return;
        }
        for (; ahead < t->gathers.count &&
               !is_beyond(t, t->gathers.items[ahead]->layer, layer->layer);
             ahead++)
            if (!last_to_end || t->gathers.items[ahead]->end > last_to_end->end)
                last_to_end = t->gathers.items[ahead];
        if (last_to_end && last_to_end->end > layer->start)
            stc_audit_report(a, "data", "%s runs layer %d before unit %d has been gathered",
                             t->name.text, layer->layer, last_to_end->unit);
        check_layer(a, t, layer, ahead, last_to_end ? last_to_end->end : 0);
    }
}

// A reduction waits for its layer. Under `after`, it also waits for the gather that takes the place
// of weights which that layer was the last to read. Under `off`, no gather overtakes it.
static void check_reductions(stc_auditor *a, const action_spans *t) {
    stc_strategy strategy = a->trace->sharding.strategy;
    bool yields = t->prefetch == STC_PREFETCH_AFTER &&
                  (strategy == STC_SHARD_FULL || strategy == STC_SHARD_HYBRID);
    for (int i = 0, done = 0, ahead = 0; i < t->reductions.count; i++) {
        const stc_span *reduction = t->reductions.items[i];
        while (done < t->layers.count &&
               !is_beyond(t, t->layers.items[done]->layer, reduction->layer))
            done++;
        if (done && t->layers.items[done - 1]->end > reduction->start)
            stc_audit_report(a, "data", "%s reduces unit %d before layer %d has ended",
                             t->name.text, reduction->unit, t->layers.items[done - 1]->layer);
        while (ahead < t->gathers.count &&
               !is_beyond(t, t->gathers.items[ahead]->layer, reduction->layer))
            ahead++;
        if (t->prefetch == STC_PREFETCH_OFF && ahead < t->gathers.count &&
            t->gathers.items[ahead]->start < reduction->start)
            stc_audit_report(a, "prefetch", "%s gathers unit %d before it reduces unit %d",
                             t->name.text, t->gathers.items[ahead]->unit, reduction->unit);
        if (yields && ahead && ahead < t->gathers.count &&
            t->gathers.items[ahead - 1]->last_layer == reduction->layer &&
            t->gathers.items[ahead]->start > reduction->start)
            stc_audit_report(a, "prefetch",
                             "%s reduces unit %d before it has begun to gather unit %d",
                             t->name.text, reduction->unit, t->gathers.items[ahead]->unit);
    }
}

static stc_span_range parts_of(const stc_auditor *a, stc_span action, stc_span_kind kind) {
    action.during = action.kind;
    action.kind = kind;
    return stc_audit_find(a, action);
}

// A collective takes all ranks along dp and cp, so each has the same ones as the next, in the same
// order.
static void check_against_next_replica(stc_auditor *a, stc_span action, const char *name) {
    stc_mesh_sizes mesh = a->trace->mesh;
    stc_coordinates next = stc_audit_coordinates(a);
    next.cp = (next.cp + 1) % mesh.cp;
    next.dp = (next.dp + !next.cp) % mesh.dp;
    stc_span other_action = action;
    other_action.rank = stc_rank_at(mesh, next);
    for (stc_span_kind kind = STC_SPAN_GATHER; kind <= STC_SPAN_REDUCE; kind++) {
        const char *what = kind == STC_SPAN_GATHER ? "gathers" : "reductions";
        stc_span_range own = parts_of(a, action, kind), other = parts_of(a, other_action, kind);
        int same = 0;
        while (same < own.count && same < other.count &&
               own.items[same]->unit == other.items[same]->unit)
            same++;
        if (own.count != other.count)
            stc_audit_report(a, "once", "%s has %d %s, but %d on rank %d", name, own.count, what,
                             other.count, other_action.rank);
        else if (same < own.count)
            stc_audit_report(a, "order", "%s has its %s in another order on rank %d", name, what,
                             other_action.rank);
    }
}

void stc_audit_prefetch(stc_auditor *a) {
    stc_sharding sharding = a->trace->sharding;
    check_against_next_replica(a, (stc_span){.rank = a->rank, .stage = -1, .micro_batch = -1},
                               "the end of the pass");
    for (int i = 0; i < a->actions.count; i++) {
        const stc_span *action = a->actions.items[i];
        if (stc_audit_find(a, *action).items[0] != action)
            continue; // a repeat, which has been told
        bool forward = action->kind == STC_SPAN_FORWARD || action->kind == STC_SPAN_RECOMPUTE;
        action_spans t = {
            .name = stc_name_span(action),
            .direction = forward ? 1 : -1,
            .prefetch = !forward                       ? sharding.backward_prefetch
                        : sharding.no_forward_prefetch ? STC_PREFETCH_OFF
                                                       : STC_PREFETCH_BEFORE,
            .limit = sharding.prefetch_limit,
            .gathers = parts_of(a, *action, STC_SPAN_GATHER),
            .layers = parts_of(a, *action, STC_SPAN_LAYER),
            .reductions = parts_of(a, *action, STC_SPAN_REDUCE),
        };
        check_against_next_replica(a, *action, t.name.text);
        if (!check_gathers_in_order(a, &t))
            continue;
        check_layers(a, &t);
        check_reductions(a, &t);
    }
}
