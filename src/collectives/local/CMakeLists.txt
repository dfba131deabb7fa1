target_sources(stagecoach_objects PRIVATE board.c launch.c post.c transport.c)
