# What a rank links. It needs nothing but libc.
add_library(sm_ll_paths_client STATIC client.cpp table.cpp)
