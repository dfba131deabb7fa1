// The whole library, but for the extension points in ext/.
#ifndef STAGECOACH_STAGECOACH_H
#define STAGECOACH_STAGECOACH_H

#include <stagecoach/batch.h>
#include <stagecoach/callbacks.h>
#include <stagecoach/chat.h>
#include <stagecoach/checkpoint.h>
#include <stagecoach/collectives.h>
#include <stagecoach/config.h>
#include <stagecoach/consensus.h>
#include <stagecoach/dataset.h>
#include <stagecoach/drawing.h>
#include <stagecoach/evaluation.h>
#include <stagecoach/file.h>
#include <stagecoach/format.h>
#include <stagecoach/generation.h>
#include <stagecoach/gpu.h>
#include <stagecoach/graph.h>
#include <stagecoach/group.h>
#include <stagecoach/hub.h>
#include <stagecoach/language_model.h>
#include <stagecoach/launcher.h>
#include <stagecoach/lora.h>
#include <stagecoach/machine.h>
#include <stagecoach/model.h>
#include <stagecoach/ops.h>
#include <stagecoach/optimizer.h>
#include <stagecoach/path.h>
#include <stagecoach/plan.h>
#include <stagecoach/random.h>
#include <stagecoach/requests.h>
#include <stagecoach/run.h>
#include <stagecoach/runner.h>
#include <stagecoach/safetensors.h>
#include <stagecoach/saved.h>
#include <stagecoach/schedule.h>
#include <stagecoach/sharding.h>
#include <stagecoach/state.h>
#include <stagecoach/status.h>
#include <stagecoach/storage.h>
#include <stagecoach/tensor.h>
#include <stagecoach/timeline.h>
#include <stagecoach/tokenizer.h>
#include <stagecoach/trace.h>
#include <stagecoach/trainer.h>

#endif
