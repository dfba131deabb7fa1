#include "support/probe.h"

#include <stdio.h>
#include <string.h>

static stc_status run(const stc_call *call) {
    const probe *self = call->attributes;
    memcpy(call->outputs[0].data, call->inputs[0].data,
           (size_t)stc_type_bytes(call->inputs[0].type));
    return self->notify(self, call);
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    probe p = *(const probe *)backward->attributes;
    p.backward = true;
    backward->input_gradients[0] = apply_probe(graph, p, backward->output_gradients[0]);
}

stc_value apply_probe(stc_graph *graph, probe p, stc_value x) {
    static const stc_op op = {.name = "probe",
                              .attributes_size = sizeof(probe),
                              .gradient = differentiate,
                              .kernel = run};
    return STC_APPLY(graph, &op, &p, x);
}

static void write_entry(journal *j, const char *first, const char *second) {
    size_t used = strlen(j->text);
    snprintf(j->text + used, sizeof j->text - used, "%s%s%s", used ? ", " : "", first, second);
}

stc_status log_pass(const probe *self, const stc_call *call) {
    (void)call;
    write_entry(self->context, self->name, self->backward ? ":backward" : ":forward");
    return STC_OK;
}

stc_status log_flags(const probe *self, const stc_call *call) {
    if (!self->backward)
        write_entry(self->context,
                    call->checkpointing ? "c"
                    : call->recomputing ? ""
                                        : "-",
                    call->recomputing ? "r" : "");
    return STC_OK;
}
