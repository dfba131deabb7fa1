# Defines stagecoach::stagecoach, the shared library, and stagecoach::static.
include(${CMAKE_CURRENT_LIST_DIR}/stagecoach-targets.cmake)
