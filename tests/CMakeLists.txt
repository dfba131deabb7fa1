pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

# One test program for a folder of tests: stc_add_tests(NAME FILE...).
function(stc_add_tests name)
    add_executable(test_${name} ${ARGN})
    target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(test_${name} PRIVATE stagecoach_static PkgConfig::CRITERION)
    add_test(NAME ${name} COMMAND test_${name})
endfunction()

file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(REMOVE_ITEM folders CMakeLists.txt)
foreach(folder ${folders})
    cmake_path(GET folder PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
