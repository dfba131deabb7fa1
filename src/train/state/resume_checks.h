// Whether a trainer can go on from a saved step, and whether its optimizer does too.
#ifndef STC_TRAIN_STATE_RESUME_CHECKS_H
#define STC_TRAIN_STATE_RESUME_CHECKS_H

#include <stagecoach/saved.h>

// What a manifest calls the optimizer of a trainer with these options.
const char *stc_saved_optimizer_name(const stc_trainer_options *options);

// Whether the options resume a step, and take the optimizer's state from it.
bool stc_resumes_optimizer(const stc_trainer_options *options);

// Checks the step that the options name against them and the model.
STC_MUST_USE stc_status stc_check_resume(const stc_model *model,
                                         const stc_trainer_options *options);

// One of those checks: that each parameter goes on with the rule that it had. The options' groups
// must have been checked.
STC_MUST_USE stc_status stc_check_same_optimizers(const stc_model *model,
                                                  const stc_trainer_options *options);

#endif
