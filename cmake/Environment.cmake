# Writes env.sh for the build tree now, and for the install once its prefix is known.
set(prefix ${PROJECT_BINARY_DIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/env.sh.in ${SM_LL_ENV_SH} @ONLY)
# Open MPI stops reading its component path at a folder that does not exist.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${SM_LL_COMPONENTDIR})

install(CODE "
  get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
  set(SM_LL_COMPONENTDIR ${SM_LL_COMPONENTDIR})
  configure_file(\"${CMAKE_CURRENT_LIST_DIR}/env.sh.in\" \"${PROJECT_BINARY_DIR}/installed/env.sh\" @ONLY)")
install(FILES ${PROJECT_BINARY_DIR}/installed/env.sh DESTINATION ${SM_LL_DATADIR})
