# The collectives' algorithms on made-up nodes, in one thread and without a running MPI.
add_executable(coll_test algorithms_test.cpp buffer_test.cpp simulation.cpp)
target_compile_options(coll_test PRIVATE -O1)
target_link_libraries(coll_test PRIVATE sm_ll_algorithms GTest::gtest_main)
add_test(NAME coll.algorithms COMMAND coll_test)
set_tests_properties(coll.algorithms PROPERTIES TIMEOUT 300)
