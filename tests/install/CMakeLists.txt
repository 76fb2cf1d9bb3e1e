# Both install every part, so the build must be complete; the job is sm_ll-mpibench.
if(NOT TARGET sm_ll-mpibench)
  return()
endif()

foreach(kind Prefix Package)
  string(TOLOWER install.${kind} name)
  add_test(NAME ${name} COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/install_test.py ${kind})
  # An install writes a few files in the build tree.
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 RESOURCE_LOCK install
                       ENVIRONMENT SM_LL_BUILD=${PROJECT_BINARY_DIR})
endforeach()
