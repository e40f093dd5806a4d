cmake_minimum_required(VERSION 3.26)
project(Tilery VERSION 0.1.0 LANGUAGES C CXX)

option(TILERY_PYTHON "Build the Python module" ON)
option(TILERY_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-ffunction-sections -fdata-sections)
# The build id tells the disk cache which compiler made an entry.
add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:--build-id=sha1)

include(cmake/FindDependencies.cmake)

# All that exported kernels need: no LLVM, and of shared libraries only those that an export copies.
file(GLOB runtime_sources CONFIGURE_DEPENDS src/support/*.cpp src/runtime/*.cpp)
add_library(tilery_runtime STATIC ${runtime_sources})
target_include_directories(tilery_runtime PUBLIC src include)
target_compile_options(tilery_runtime PUBLIC -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(tilery_runtime PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS} PkgConfig::highway
                                            nlohmann_json::nlohmann_json)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/(support|runtime|builder)/[^/]*$")
add_library(tilery_core STATIC ${core_sources})
target_link_libraries(tilery_core PUBLIC tilery_runtime tilery_llvm PkgConfig::isl PkgConfig::xxhash PkgConfig::sleef)

if(TILERY_PYTHON)
  include(cmake/PythonModule.cmake)
endif()
if(NOT SKBUILD)
  include(cmake/CppLibrary.cmake)
endif()

if(TILERY_TESTS)
  include(cmake/Tests.cmake)
endif()
