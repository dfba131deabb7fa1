// Whether memory suffices.
#include "planner/hardware.h"

#include <stagecoach/format.h>

#include "base/integer.h"

#include <math.h>
#include <stdio.h>

static void consider(stc_shortfall *worst, stc_shortfall other) {
    if (other.needed - other.available > worst->needed - worst->available)
        *worst = other;
}

stc_shortfall stc_find_shortfall(const stc_hardware *hardware, const stc_demand *demands, int ranks,
                                 int copies) {
    const stc_budget *budget = &hardware->budget;
    bool on_gpu = hardware->backend->accelerator != NULL;
    stc_shortfall worst = {.kind = STC_FITS};
    stc_demand total = {0};
    double largest_on_host = 0;
    for (int rank = 0; rank < ranks; rank++) {
        stc_demand own = demands[rank];
        consider(&worst, (stc_shortfall){STC_OVER_LIMIT, rank * copies, own.device, own.activations,
                                         (double)budget->limit});
        if (hardware->world_size)
            consider(&worst, (stc_shortfall){STC_OVER_GPU, rank * copies, own.device + own.graphs,
                                             own.activations, (double)budget->gpu});
        own.host += on_gpu ? 0 : own.device;
        largest_on_host = fmax(largest_on_host, own.host);
        total.device += (own.device + own.graphs) * copies;
        total.activations += own.activations * copies;
        total.host += own.host * copies;
    }
    if (!hardware->world_size)
        consider(&worst, (stc_shortfall){STC_OVER_GPU, -1, total.device, total.activations,
                                         (double)budget->gpu});
    // In a world, as if the largest were every rank that is known to be on one machine.
    double on_host = fmin(total.host, largest_on_host * (double)budget->neighbours);
    consider(&worst, (stc_shortfall){STC_OVER_HOST, -1, on_host,
                                     on_gpu ? 0 : total.activations * on_host / total.host,
                                     (double)budget->host});
    double in_process = hardware->world_size ? largest_on_host : total.host;
    consider(&worst, (stc_shortfall){STC_OVER_ULIMIT, -1, in_process,
                                     on_gpu ? 0 : total.activations * in_process / total.host,
                                     (double)budget->process});
    return worst;
}

int64_t stc_room_in_process(const stc_hardware *hardware, int ranks) {
    const stc_budget *budget = &hardware->budget;
    int64_t own = hardware->world_size ? 1 : ranks, sharing = stc_min(budget->neighbours, ranks);
    int64_t room = stc_min(budget->process, stc_size_multiply(budget->host / sharing, own));
    if (hardware->backend->accelerator)
        return room;
    return stc_min(room, stc_size_multiply(stc_min(budget->limit, STC_TOO_MANY), own));
}

void stc_spare_memory(stc_budget *budget, double share) {
    int64_t *const amounts[] = {&budget->limit, &budget->gpu, &budget->host, &budget->process};
    for (int i = 0; i < STC_COUNT(amounts); i++)
        *amounts[i] -= (int64_t)(share * (double)*amounts[i]);
}

// With four digits, so that a need and a bound that are close still differ.
static stc_short_text format_finely(double bytes) {
    stc_short_text out;
    int unit = bytes >= 0x1p30 ? 2 : bytes >= 0x1p20;
    snprintf(out.text, sizeof out.text, bytes >= 0x1p43 ? "%.0f %ciB" : "%.4g %ciB",
             ldexp(bytes, -10 * (unit + 1)), "KMG"[unit]);
    return out;
}

stc_status stc_report_shortfall(stc_shortfall shortfall) {
    static const char *const bounds[] = {[STC_OVER_LIMIT] = "its memory limit is",
                                         [STC_OVER_GPU] = "the GPU has room for",
                                         [STC_OVER_HOST] = "this machine has memory for",
                                         [STC_OVER_ULIMIT] = "ulimit -v or -d leaves room for"};
    if (shortfall.kind == STC_FITS)
        return STC_OK;
    char who[32] = "the run";
    if (shortfall.rank >= 0)
        snprintf(who, sizeof who, "rank %d", shortfall.rank);
    return stc_fail(STC_INVALID,
                    "%s needs %s, of which %s are activations, but %s %s: %s too little", who,
                    format_finely(shortfall.needed).text, format_finely(shortfall.activations).text,
                    bounds[shortfall.kind], format_finely(shortfall.available).text,
                    format_finely(shortfall.needed - shortfall.available).text);
}
