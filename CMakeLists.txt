cmake_minimum_required(VERSION 3.26)
project(Tilery LANGUAGES C CXX)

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

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tilery_core STATIC ${core_sources})
target_include_directories(tilery_core PUBLIC src include)
target_compile_options(tilery_core PUBLIC -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(tilery_core PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS} tilery_llvm PkgConfig::isl
                                         PkgConfig::xxhash PkgConfig::sleef PkgConfig::highway nlohmann_json::nlohmann_json)

file(GLOB binding_sources CONFIGURE_DEPENDS python/bindings/*.cpp)
nanobind_add_module(_core STABLE_ABI NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tilery ${binding_sources})
target_link_libraries(_core PRIVATE tilery_core)
target_include_directories(_core SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
# Exporting LLVM's symbols would mix them with those of Numba's, Triton's and JAX's copies.
target_link_options(_core PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/python/bindings/exports.map)
if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION tilery)
else()
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/tilery)
endif()

if(TILERY_TESTS)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
  find_package(GTest REQUIRED)
  add_executable(tilery_tests EXCLUDE_FROM_ALL ${test_sources})
  target_link_libraries(tilery_tests PRIVATE tilery_core GTest::gtest_main GTest::gmock)
  target_compile_definitions(tilery_tests PRIVATE TILERY_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
endif()
