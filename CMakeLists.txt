cmake_minimum_required(VERSION 3.26)
project(Tilery LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(fmt REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tilery_core STATIC ${core_sources})
target_include_directories(tilery_core PUBLIC src include)
target_compile_options(tilery_core PUBLIC -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(tilery_core PUBLIC fmt::fmt)
