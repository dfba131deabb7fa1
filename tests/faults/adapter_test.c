// Whichever call fails while an adapter is opened, given a token, written and merged, the error
// names the cause and nothing is left behind.
#include "cli/command.h"
#include "faults/inject.h"
#include "faults/sweep.h"

COMMAND_SUITE(adapter);

static stc_status use_adapter(stc_language_model *model) {
    STC_TRY(stc_language_model_open("run/model", NULL, model));
    STC_TRY(stc_language_model_add_tokens(model, &(stc_new_token){257, .like = STC_NO_TOKEN}, 1));
    STC_TRY(stc_language_model_attach(model, "attached", NULL));
    STC_TRY(stc_language_model_export(model, NULL, "again", NULL));
    return stc_language_model_export(model, NULL, "merged", &(stc_export_options){.merge = true});
}

// Gives the count of calls.
static long try_fault(fault_kind kind, long nth) {
    holdings before = count_holdings();
    stc_language_model model = {0};
    fault_arm(kind, nth);
    stc_status status = use_adapter(&model);
    fault_tally tally = fault_disarm();
    const char *message = stc_status_message(status);
    cr_expect(!status || (tally.victim && strstr(message, fault_descriptions[kind].symptom)),
              "%s %ld gave '%s'", fault_descriptions[kind].name, nth, message);
    stc_status_free(status);
    stc_language_model_close(&model);
    holdings after = count_holdings();
    cr_expect(!nth || (after.blocks == before.blocks && after.descriptors == before.descriptors),
              "%s %ld left something behind", fault_descriptions[kind].name, nth);
    return tally.count;
}

Test(adapter, fails_cleanly_whichever_allocation_or_file_does) {
    static const fault_kind kinds[] = {FAULT_ALLOCATION, FAULT_JSON_ALLOCATION, FAULT_OPEN,
                                       FAULT_READ, FAULT_WRITE};
    setenv("FAULT", "0 0 0", true);
    put_text("small.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": 16, "
                           "\"n_embd\": 4, \"n_head\": 1, \"n_layer\": 1}");
    stagecoach_json("train --model small.json --data text.txt --steps 1 --out base");
    stagecoach_json("train --model base/model --data text.txt --steps 1 --lora-rank 2 --out run");
    must_succeed(stc_folder_create("attached"));
    try_fault(FAULT_ALLOCATION, 0);
    for (int index = 0; index < STC_COUNT(kinds); index++)
        for (sweep s = sweep_begin(try_fault(kinds[index], 0), sweep_size(20, EVERY_CALL));
             sweep_next(&s);)
            if (sweep_owns(s.made))
                try_fault(kinds[index], s.nth);
}

Test(adapter, weights_are_not_called_damaged_when_there_is_no_memory_for_their_header) {
    static const char header[] =
        "{\"w\": {\"dtype\": \"F32\", \"shape\": [1], \"data_offsets\": [0, 4]}}";
    char bytes[8 + sizeof header + 3] = {sizeof header - 1};
    memcpy(bytes + 8, header, sizeof header);
    put_bytes(STC_ADAPTER_WEIGHTS, bytes, sizeof bytes);
    for (long nth = 1, struck = true; struck; nth++) {
        stc_safetensors *file = NULL;
        fault_arm(FAULT_JSON_ALLOCATION, nth);
        stc_status status = stc_safetensors_open(STC_ADAPTER_WEIGHTS, &file);
        struck = fault_disarm().victim != NULL;
        cr_expect_eq(stc_status_code(status), struck ? STC_OUT_OF_MEMORY : stc_status_code(STC_OK),
                     "allocation %ld gave '%s'", nth, stc_status_message(status));
        stc_status_free(status);
        stc_safetensors_close(file);
    }
}
