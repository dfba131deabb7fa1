# scripts/check-layers reads the includes. The public headers would let a call go around that.
add_test(NAME layers_calls COMMAND_EXPAND_LISTS COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-calls
    $<TARGET_FILE:stagecoach_shared>
    $<TARGET_OBJECTS:stagecoach_objects> $<TARGET_OBJECTS:stagecoach_command> ${STC_GPU_OBJECTS})
add_test(NAME layers_breaches COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/try-breaches)
set_tests_properties(layers_breaches PROPERTIES ENVIRONMENT CC=${CMAKE_C_COMPILER})
