# A user's project that fetches Stagecoach from -DURL=..., and checks that nothing of ours leaks in.
cmake_minimum_required(VERSION 3.21)
project(parent LANGUAGES C)
enable_testing()

# Whatever bears on how this project is built.
function(describe_project out)
    foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
        get_directory_property(value ${property})
        string(APPEND text "${property}=${value}\n")
    endforeach()
    foreach(name BUILD_TYPE C_FLAGS C_STANDARD CUDA_ARCHITECTURES EXPORT_COMPILE_COMMANDS
            RUNTIME_OUTPUT_DIRECTORY)
        string(APPEND text "${name}=${CMAKE_${name}}\n")
    endforeach()
    set(${out} "${text}${BUILD_TESTING}${CURL_FOUND}${CPACK_GENERATOR}" PARENT_SCOPE)
endfunction()

describe_project(before)
include(FetchContent)
FetchContent_Declare(stagecoach GIT_REPOSITORY ${URL} GIT_TAG main)
FetchContent_MakeAvailable(stagecoach)
describe_project(after)

if(NOT before STREQUAL after)
    message(FATAL_ERROR "Stagecoach changed\n${before}\ninto\n${after}")
endif()
if(STC_INSTALL OR EXISTS ${stagecoach_BINARY_DIR}/tests OR EXISTS ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
    message(FATAL_ERROR "Stagecoach added its own tests, packages or rules for installing")
endif()

foreach(library stagecoach static)
    add_executable(mlp_${library} ${stagecoach_SOURCE_DIR}/examples/mlp.c untouched.c)
    target_link_libraries(mlp_${library} PRIVATE stagecoach::${library} m)
    add_test(NAME mlp_${library} COMMAND mlp_${library})
endforeach()
add_test(NAME train COMMAND stagecoach::command train --data ${CMAKE_CURRENT_LIST_FILE} --pp 2 --steps 2)
