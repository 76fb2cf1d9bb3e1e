# Takes from Open MPI's source tree the headers that its install lacks: a few on Debian 13, and most often all.
set(SM_LL_OPENMPI_SOURCE "" CACHE PATH "Open MPI's source tree, for headers that its install omits")

function(sm_ll_require_source)
  set(lines)
  if(EXISTS ${SM_LL_OPENMPI_SOURCE}/VERSION)
    file(STRINGS ${SM_LL_OPENMPI_SOURCE}/VERSION lines REGEX "^(major|minor|release)=")
  endif()
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(JOIN numbers . offered)
  if(offered STREQUAL SM_LL_OPENMPI_VERSION)
    return()
  elseif(offered)
    set(cause "SM_LL_OPENMPI_SOURCE holds version ${offered}. ")
  elseif(SM_LL_OPENMPI_SOURCE)
    set(cause "${SM_LL_OPENMPI_SOURCE} is not such a tree. ")
  endif()
  message(FATAL_ERROR "The Open MPI of ${MPI_C_COMPILER} omits internal headers, so the build needs the source "
                      "tree of version ${SM_LL_OPENMPI_VERSION}. ${cause}Unpack the release's archive (Debian: "
                      "apt-get source openmpi), and name the folder with "
                      "-DSM_LL_OPENMPI_SOURCE=/path/to/openmpi-${SM_LL_OPENMPI_VERSION}. "
                      "It need not be configured or built.")
endfunction()

# For a PMIx that was installed without headers. Its interface is stable, so those of Open MPI's copy serve.
function(sm_ll_write_pmix_headers folder)
  sm_ll_require_source()
  set(pmix ${SM_LL_OPENMPI_SOURCE}/3rd-party/openpmix)
  file(GLOB headers ${pmix}/include/*.h)
  file(COPY ${headers} DESTINATION ${folder})
  file(STRINGS ${pmix}/VERSION lines REGEX "^(major|minor|release)=")
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(POP_FRONT numbers pmixmajor pmixminor pmixrelease)
  math(EXPR pmixnumeric "(${pmixmajor} << 16) + (${pmixminor} << 8) + ${pmixrelease}" OUTPUT_FORMAT HEXADECIMAL)
  foreach(header pmix_common.h pmix_version.h)
    configure_file(${pmix}/include/${header}.in ${folder}/${header} @ONLY)
  endforeach()
endfunction()

# Runs Open MPI's configure with these options, once for each install, and sets `variable` to the include folders.
function(sm_ll_generate_headers variable)
  sm_ll_require_source()
  set(folder ${PROJECT_BINARY_DIR}/open-mpi/configured)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/configure-open-mpi)
  get_filename_component(commands ${MPI_C_COMPILER} DIRECTORY)
  find_program(OPENMPI_INFO ompi_info HINTS ${commands} REQUIRED)
  file(SHA256 ${OPENMPI_MPI_LIBRARY} library_hash)
  file(SHA256 ${script} script_hash)
  string(SHA256 stamp "${library_hash} ${script_hash} ${SM_LL_OPENMPI_SOURCE} ${ARGN}")
  if(NOT EXISTS ${folder}/${stamp})
    message(STATUS "Configuring Open MPI's source for its headers, which takes a minute or two")
    file(REMOVE_RECURSE ${folder})
    file(MAKE_DIRECTORY ${folder})
    execute_process(COMMAND ${script} ${OPENMPI_INFO} ${OPENMPI_MPI_HEADER} ${OPENMPI_PAL_LIBRARY}
                            ${SM_LL_OPENMPI_SOURCE} ${folder} CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} ${ARGN}
                    OUTPUT_FILE ${folder}.log ERROR_FILE ${folder}.log RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "Open MPI's configure failed. The cause is at the end of ${folder}.log.")
    endif()
    file(TOUCH ${folder}/${stamp})
  endif()
  set(${variable} ${folder}/opal/include ${folder}/ompi/include ${folder} PARENT_SCOPE)
endfunction()
