add_library(test_toy STATIC toy.c)
target_include_directories(test_toy PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_toy PUBLIC stagecoach_static)

add_library(test_support STATIC
    cores.c expect.c lowered.c moving_net.c net.c probe.c rig.c samples.c spy.c tangle.c world.c)
target_include_directories(test_support PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_support PUBLIC stagecoach_static PkgConfig::CRITERION)
