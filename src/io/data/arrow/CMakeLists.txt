target_sources(stagecoach_objects PRIVATE table.c)

set(module_name stagecoach-arrow-${PROJECT_VERSION})
set_property(SOURCE table.c TARGET_DIRECTORY stagecoach_objects PROPERTY COMPILE_DEFINITIONS
    STC_ARROW_MODULE_NAME="lib${module_name}.so")

if(NOT STC_ARROW_FOUND)
    return()
endif()

# Arrow's headers take most of the time, so the files are compiled as one.
add_library(stagecoach_arrow MODULE
    module/batches.cpp module/module.cpp module/pool.cpp module/row_writer.cpp)
set_target_properties(stagecoach_arrow PROPERTIES
    OUTPUT_NAME ${module_name}
    CXX_VISIBILITY_PRESET hidden
    UNITY_BUILD ON)
if(STC_ARROW_BUNDLED)
    set_target_properties(stagecoach_arrow PROPERTIES INSTALL_RPATH $ORIGIN/stagecoach)
else()
    set_target_properties(stagecoach_arrow PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
target_include_directories(stagecoach_arrow PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(stagecoach_arrow PRIVATE -O1 -Wconversion -Wshadow)
target_link_libraries(stagecoach_arrow PRIVATE stagecoach_arrow_libraries)
add_dependencies(stagecoach_static stagecoach_arrow)
add_dependencies(stagecoach_shared stagecoach_arrow)
stc_limit_exports(stagecoach_arrow)
