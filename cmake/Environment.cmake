# Writes env.sh and the modulefile for the build tree now. The install reads this file again, as a script,
# because `cmake --install --prefix` may still change the prefix.

# The files go below `staging`, but name `prefix` alone.
function(sm_ll_write_environment staging prefix)
  if(prefix MATCHES ":")
    message(FATAL_ERROR "\"${prefix}\" holds a colon, so it cannot be on a search path. Choose another folder.")
  endif()
  string(REGEX REPLACE "([\\\"$`])" "\\\\\\1" shell_prefix "${prefix}")
  string(REGEX REPLACE "([[\\\"$])" "\\\\\\1" tcl_prefix "${prefix}")
  set(templates env.sh.in modulefile.in)
  set(names env.sh modulefiles/sm_ll)
  foreach(template name IN ZIP_LISTS templates names)
    set(file "${prefix}/${SM_LL_DATADIR}/${name}")
    configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${template}" "${staging}${file}" @ONLY NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${file}")
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
  # Open MPI stops reading its component path at a folder that does not exist.
  file(MAKE_DIRECTORY "${staging}${prefix}/${SM_LL_COMPONENTDIR}")
endfunction()

if(SM_LL_IS_INSTALLING)
  get_filename_component(sm_ll_prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  sm_ll_write_environment("$ENV{DESTDIR}" "${sm_ll_prefix}")
else()
  # Open MPI 5 hands the short name on to PMIx, which then warns about every file on the path.
  if(SM_LL_OPENMPI_VERSION VERSION_LESS 5)
    set(SM_LL_PATH_VARIABLE OMPI_MCA_mca_base_component_path)
  else()
    set(SM_LL_PATH_VARIABLE OMPI_MCA_opal_mca_base_component_path)
  endif()
  sm_ll_write_environment("" "${PROJECT_BINARY_DIR}")
  install(CODE "
    set(SM_LL_IS_INSTALLING ON)
    set(PROJECT_VERSION ${PROJECT_VERSION})
    set(SM_LL_COMPONENTDIR ${SM_LL_COMPONENTDIR})
    set(SM_LL_PATH_VARIABLE ${SM_LL_PATH_VARIABLE})
    set(SM_LL_DATADIR ${SM_LL_DATADIR})
    include([[${CMAKE_CURRENT_LIST_FILE}]])")
endif()
