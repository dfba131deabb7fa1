// A trainer's weights as a source, and so as a file.
#include <stagecoach/safetensors.h>

#include "train/trainer.h"

static stc_status read_weights(void *trainer, const stc_parameter_info *info, int64_t first,
                               int64_t count, void *out_data) {
    stc_parameter parameter = stc_model_find_parameter(stc_trainer_model(trainer), info->name);
    return stc_trainer_read_weights(trainer, parameter, first, count, out_data);
}

stc_status stc_trainer_save_weights(stc_trainer *trainer, const char *path) {
    STC_TRY(stc_crew_status(trainer->crew));
    bool writes = !trainer->options.world || trainer->options.world->rank == 0;
    return stc_settle(trainer,
                      stc_safetensors_write(writes ? path : NULL, trainer->model,
                                            (stc_weight_source){read_weights, trainer}, NULL));
}
