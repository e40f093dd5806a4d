# The C++ tests. `make sanitize` also builds the last two, with the flags that they need.
find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
add_executable(tilery_tests EXCLUDE_FROM_ALL ${test_sources} ${builder_sources})
target_link_libraries(tilery_tests PRIVATE tilery_core GTest::gtest_main GTest::gmock)
target_compile_definitions(tilery_tests PRIVATE TILERY_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")

add_executable(tilery_runtime_tests EXCLUDE_FROM_ALL tests/cpp/pools_test.cpp)
target_link_libraries(tilery_runtime_tests PRIVATE tilery_runtime GTest::gtest_main GTest::gmock)

add_executable(tilery_parser_fuzzer EXCLUDE_FROM_ALL tests/fuzz/parser_fuzzer.cpp)
target_link_libraries(tilery_parser_fuzzer PRIVATE tilery_core)
target_link_options(tilery_parser_fuzzer PRIVATE -fsanitize=fuzzer)
