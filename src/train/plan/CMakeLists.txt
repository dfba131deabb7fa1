target_sources(stagecoach_objects PRIVATE
    advice.c blend.c bound.c budget.c chain.c confirm.c cut.c diagram.c estimate.c game.c hardware.c
    likeness.c load.c mesh.c planner.c prices.c profile.c proof.c reach.c search.c unfold.c)
