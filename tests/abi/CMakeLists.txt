stc_add_tests(reserved reserved_test.c)
target_link_libraries(test_reserved PRIVATE test_support)

if(STC_SANITIZE)
    return()
endif()

foreach(module stagecoach_mpi stagecoach_cudnn)
    if(TARGET ${module})
        list(APPEND modules $<TARGET_FILE:${module}>)
    endif()
endforeach()
add_test(NAME abi_exports
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-exports $<TARGET_FILE:stagecoach_shared> ${modules})
add_test(NAME abi_baseline COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-abi)
add_test(NAME abi_changes COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/try-changes)
set_tests_properties(abi_exports abi_baseline abi_changes
    PROPERTIES ENVIRONMENT CC=${CMAKE_C_COMPILER})
