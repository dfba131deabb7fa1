target_sources(stagecoach_objects PRIVATE
    activation.c arithmetic.c dropout.c embedding.c linear.c local_part.c norm.c pieces.c rope.c
    rules.c slice.c sliced_matmul.c store_rows.c totals.c
    attention/attention.c attention/operands.c attention/reference.c
    elementwise/elementwise.c elementwise/functions.c elementwise/sum_to.c
    image/channel_norm.c image/convolution.c image/window.c
    batched_matmul.c indexing/constant.c indexing/gather.c indexing/permute.c
    loss/cross_entropy.c loss/linear_cross_entropy.c loss/pointwise_loss.c loss/sliced_head.c
    loss/cross_entropy_each.c
    reduction/reduction.c reduction/softmax.c reduction/sum_over.c reduction/top_k.c
    storage/decode.c storage/format.c
    update/exact_sum.c update/grad_norm.c update/optimizer.c)
