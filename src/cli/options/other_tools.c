#include "cli/options/other_tools.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

// The first that matches counts.
const other_option other_tools_options[] = {
    {"model_name_or_path base_model_config lora_model_dir", "use --model"},
    {"model_revision revision_of_model", "use --model owner/name@revision"},
    {"tokenizer_name tokenizer_name_or_path tokenizer_config", "use --tokenizer"},
    {"chat_template_path chat_template_jinja", "use --chat-template, with a file"},
    {"tokens", "use --add-tokens"},
    {"special_tokens eos_token pad_token",
     "the tokenizer's own are used, and padding needs none; new ones take --add-tokens"},
    {"rl reward_model", "use --task dpo or --task classify"},
    {"num_labels", "use --labels"},
    {"beta rl_beta", "use --dpo-beta"},
    {"disable_dropout", "use --dropout 0"},
    {"unfrozen_parameters", "use --freeze, which names the others"},
    {"dataset_name dataset_config dataset_train_split datasets pretraining_dataset train_file",
     "use --data, with files or a folder on this machine"},
    {"dataset_test_split test_datasets validation_file do_eval", "use --val-data"},
    {"val_set_size test_split_size", "use --val-split"},
    {"dataset_text_field", "use --columns text=NAME"},
    {"max_length max_seq_length sequence_len block_size", "use --seq-len"},
    {"max_prompt_length max_completion_length truncation_mode excess_length_strategy",
     "use --seq-len and --overlong"},
    {"packing packing_strategy eval_packing sample_packing* eval_sample_packing", "use --pack"},
    {"shuffle_dataset shuffle_merged_datasets train_sampling_strategy",
     "rows are shuffled, unless you give --no-shuffle"},
    {"completion_only_loss assistant_only_loss train_on_inputs roles_to_train train_on_eos "
     "train_on_eot eot_tokens",
     "none is needed, since only completions and the assistant's turns are scored"},
    {"data_seed", "use --seed"},
    {"per_device_train_batch_size gradient_accumulation_steps",
     "use --batch-size, for all the rows of a step: rows per device * accumulation steps * "
     "devices"},
    {"per_device_eval_batch_size eval_batch_size", "evaluation takes --batch-size too"},
    {"num_train_epochs num_epochs", "use --epochs"},
    {"max_steps", "use --steps"},
    {"learning_rate", "use --lr"},
    {"lr_scheduler_type lr_scheduler", "use --lr-schedule"},
    {"lr_scheduler_kwargs cosine_min_lr_ratio", "use --min-lr, for the rate at the end"},
    {"warmup_ratio", "use --warmup-steps, with a share such as 5%"},
    {"optim optim_args", "use --optimizer"},
    {"adam_beta1 adam_beta2", "use --betas, for both"},
    {"adam_epsilon", "use --eps"},
    {"max_grad_norm", "use --clip"},
    {"use_peft adapter lora_r", "use --lora-rank, which turns LoRA on"},
    {"lora_target_modules", "use --lora-targets"},
    {"lora_target_linear",
     "none is needed, since every linear layer of the blocks is adapted unless you give "
     "--lora-targets"},
    {"load_in_4bit bnb_4bit_* use_bnb_nested_quant", "use --quantize nf4"},
    {"load_in_8bit", "use --quantize int8"},
    {"bf16 fp16 bfloat16 float16 bf16_full_eval fp16_full_eval dtype torch_dtype",
     "use --precision, which is bf16 on a GPU by default"},
    {"gradient_checkpointing* activation_checkpointing*",
     "use --recompute, which by default is the least that fits"},
    {"activation_offloading", "use --offload activations"},
    {"fsdp* deepspeed dp_shard_size dp_replicate_size",
     "use --dp and --shard, or leave them to the planner"},
    {"tensor_parallel_size", "use --tp"},
    {"context_parallel_size sequence_parallel_degree", "use --cp"},
    {"parallelism_config", "use --pp, --dp, --tp and --cp"},
    {"use_cpu no_cuda device_map", "use --device"},
    {"gpu_memory_limit max_memory", "use --memory-limit"},
    {"ddp_timeout", "use --timeout"},
    {"output_dir run_name", "use --out"},
    {"overwrite_output_dir", "use --overwrite"},
    {"resume_from_checkpoint auto_resume_from_checkpoints", "use --resume, with the same --out"},
    {"eval_strategy evaluation_strategy eval_steps evals_per_epoch",
     "use --eval-every, with a count of steps or epoch"},
    {"save_strategy save_steps saves_per_epoch",
     "use --save-every, with a count of steps or epoch"},
    {"save_only_model", "use --save-every never"},
    {"save_total_limit", "use --keep"},
    {"load_best_model_at_end metric_for_best_model greater_is_better",
     "use --export-step best, which goes by the loss on held-out data"},
    {"logging_* report_to use_tensorboard log_level* log_on_each_node disable_tqdm "
     "include_num_input_tokens_seen eval_on_start",
     "none is needed, since a run writes every step to metrics.jsonl and for TensorBoard"},
    {"attn_implementation *_attention flash_attn_* use_liger_kernel liger_* cut_cross_entropy "
     "lora_*_kernel torch_compile* tf32 use_cache torch_empty_cache_steps auto_find_batch_size",
     "none is needed, since kernels and memory are planned for you"},
    {"padding_free pad_to_* group_by_length length_column_name remove_unused_columns "
     "label_names dataloader_* dataset_num_proc dataset_processes dataset_prepared_path "
     "dataset_kwargs dataset_streaming streaming",
     "none is needed, since data is streamed, tokenized on all cores and batched for you"},
    {"model_type tokenizer_type tokenizer_use_fast is_*_derived_model trust_remote_code "
     "lora_task_type lora_fan_in_fan_out",
     "none is needed, since the model's files say what it is"},
    {"do_train strict local_rank ddp ddp_* accelerator_config average_tokens_across_devices "
     "full_determinism save_safetensors save_first_step save_on_each_node "
     "enable_jit_checkpoint loss_watchdog_* precompute_ref_* prediction_loss_only "
     "eval_accumulation_steps eval_do_concat_batches eval_use_gather_object batch_eval_metrics"
     " skip_memory_metrics ignore_bias_buffers debug",
     "none is needed"},
    {"wandb_* mlflow_* comet_* trackio_* project push_to_hub hub_* hf_use_auth_token",
     "nothing is uploaded; the run's folder has the metrics and the model"},
    {"use_dora use_rslora peft_* lora_modules_to_save lora_target_parameters loraplus_* "
     "relora* gptq neftune_noise_alpha label_smoothing* loss_type loss_weights ld_alpha "
     "f_divergence_type f_alpha_divergence_coef use_weighting discopop_tau sync_ref_model "
     "ref_model_* center_rewards_coefficient router_aux_loss_coef optim_target_modules "
     "model_init_kwargs plugins eval_delay eval_table_size eval_max_new_tokens "
     "include_for_metrics do_predict ignore_data_skip restore_callback_states_from_checkpoint",
     "there is no such feature"},
    {0},
};

const other_option other_tools_meanings[] = {
    {"base_model", "use --model, since this only says where an adapter's base has moved"},
    {"micro_batch_size",
     "use --batch-size, for all the rows of a step, since this only splits them"},
    {0},
};

const other_option other_tools_values[] = {
    {"optimizer=adamw_* optimizer=paged_adamw* optimizer=adam",
     "use adamw, which is fused and keeps its state in 32 bits"},
    {"lr_schedule=constant_with_warmup lr_schedule=cosine_with_min_lr",
     "use constant or cosine, with --warmup-steps and --min-lr"},
    {"chat_template=tokenizer_default chat_template=tokenizer_default_fallback_*",
     "leave it out, since the tokenizer's own is the default"},
    {"eval_every=no eval_every=steps save_every=no save_every=steps",
     "give the count of steps itself, or never"},
    {0},
};

static const char *look_up(const other_option *table, const char *name, const char *value) {
    char wanted[256], glob[64];
    snprintf(wanted, sizeof wanted, "%s%s%s", name, value ? "=" : "", value ? value : "");
    for (char *dash; (dash = strchr(wanted, '-'));)
        *dash = '_';
    for (; table->names; table++) {
        for (const char *rest = table->names; *rest; rest += *rest == ' ') {
            int length = (int)strcspn(rest, " ");
            snprintf(glob, sizeof glob, "%.*s", length, rest);
            if (fnmatch(glob, wanted, 0) == 0)
                return table->answer;
            rest += length;
        }
    }
    return NULL;
}

const char *other_tools_answer(const char *name) {
    return look_up(other_tools_options, name, NULL);
}

const char *other_tools_meaning(const char *name) {
    return look_up(other_tools_meanings, name, NULL);
}

const char *other_tools_value(const char *name, const char *value) {
    return look_up(other_tools_values, name, value);
}
