# Tests of the node's layers without MPI.
function(add_unit_test name)
  add_executable(${name}_test ${ARGN})
  target_compile_options(${name}_test PRIVATE -O1)
  target_link_libraries(${name}_test PRIVATE GTest::gtest_main Threads::Threads)
  add_test(NAME node.${name} COMMAND ${name}_test)
  set_tests_properties(node.${name} PROPERTIES TIMEOUT 300)
endfunction()

add_unit_test(model model_test.cpp)
target_compile_definitions(model_test PRIVATE SM_LL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# One translation unit per sanitizer keeps the build short.
get_target_property(channel_sources sm_ll_channel SOURCES)
function(add_sanitized_test name sanitizers)
  add_unit_test(${name} ${ARGN} ${channel_sources})
  set_target_properties(${name}_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(${name}_test PRIVATE -fsanitize=${sanitizers} -fno-sanitize-recover=all
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  target_link_options(${name}_test PRIVATE -fsanitize=${sanitizers})
endfunction()

add_unit_test(channel channel_test.cpp parts_test.cpp)
target_link_libraries(channel_test PRIVATE sm_ll_channel)
add_sanitized_test(address_sanitizer address,undefined channel_test.cpp parts_test.cpp)
add_sanitized_test(thread_sanitizer thread channel_test.cpp one_mapping.cpp)
target_link_options(thread_sanitizer_test PRIVATE LINKER:--wrap=mmap,--wrap=munmap)

# Compiled for ThreadSanitizer but not linked with it: see shared_lines.hpp.
add_library(counted_channel OBJECT work_test.cpp ${channel_sources} ${PROJECT_SOURCE_DIR}/pml_sm/send.cpp)
set_target_properties(counted_channel PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(counted_channel PRIVATE -O1 -fsanitize=thread
                       $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
add_unit_test(work shared_lines.cpp $<TARGET_OBJECTS:counted_channel>)
