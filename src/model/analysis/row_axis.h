// Dropout and prediction take the first axis to run over the micro-batch's rows. One shape cannot
// show that it does, as another axis may have as many entries. Two counts of rows can.
#ifndef STC_MODEL_ANALYSIS_ROW_AXIS_H
#define STC_MODEL_ANALYSIS_ROW_AXIS_H

#include "model/scope.h"

// Whether anything that has been recorded depends on it, and is in doubt.
bool stc_row_axis_matters(const stc_model_compiler *compiler);

// `other` has recorded the same layers for another count of rows, up to the first that failed.
STC_MUST_USE stc_status stc_check_row_axis(const stc_model_compiler *compiler,
                                           const stc_model_compiler *other);

#endif
