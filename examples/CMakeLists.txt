# Built against an installed Stagecoach: cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=...
cmake_minimum_required(VERSION 3.21)
project(stagecoach_examples LANGUAGES C)

find_package(stagecoach REQUIRED)

foreach(example mlp unet encoder_decoder custom_op own_schedule)
    add_executable(${example} ${example}.c)
    target_link_libraries(${example} PRIVATE stagecoach::stagecoach m)
endforeach()

foreach(example resumable_run parallel_mlp contrastive distill vit lion)
    add_executable(${example} ${example}.c)
    target_link_libraries(${example} PRIVATE stagecoach::stagecoach m)
endforeach()
