target_sources(stagecoach_objects PRIVATE
    check_gradient.c device.c fuse.c machine.c meta.c place.c executable.c replay.c run.c runner.c
    cpu/bind_attention.c cpu/bind_each_square.c cpu/bind_reduction.c cpu/bind_sliced_matmul.c
    cpu/bind_embedding.c cpu/bind_layers.c cpu/bind_pieces.c cpu/bind_pointwise.c cpu/bind_update.c
    cpu/bind_bf16.c cpu/bind_channel_norm.c cpu/bind_head.c cpu/bind_sliced_head.c cpu/bind_window.c
    cpu/bind_batched_matmul.c cpu/bind_gather.c cpu/bind_permute.c
    cpu/cpu.c cpu/widen.c)
add_subdirectory(cpu/kernels)
add_subdirectory(cuda)
