# sm_ll-info --pid, the announcement of a deadlock, and the job's summary.
add_executable(situations scenarios/situations.cpp)
target_compile_definitions(situations PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(situations PRIVATE openmpi Threads::Threads)

foreach(group hung going_on summary)
  add_job(diagnosing.${group} /usr/bin/python3 -B ${scenarios}/diagnosing.py $<TARGET_FILE:situations>
          ${PROJECT_BINARY_DIR}/bin/sm_ll-info ${group})
endforeach()
