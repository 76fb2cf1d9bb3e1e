# The lane in front of each PML, and ranks that disagree.
set(requests Errors Wildcards)
choose(tests ${requests})
add_job(requests ${launch} -n 3 ${tests} ${by_lane})
choose(tests Errors Lane.Callbacks* Lane.Freed*)
add_job(requests.threads ${launch} -n 3 ${tests} --thread-multiple ${by_lane})
choose(tests Errors)
add_job(requests.lane_off ${launch} ${lane_off} -n 2 ${tests} --thread-multiple ${by_btl})

add_executable(exit_handlers scenarios/exit_handlers.cpp)
target_compile_definitions(exit_handlers PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(exit_handlers PRIVATE openmpi)
set(says ${scenarios}/says)
add_job(exit_handlers ${says} "lane_messages=[1-9]" env MALLOC_PERTURB_=165 ${launch} -n 2 ${scenarios}/odd_rank 0
        OMPI_MCA_btl_sm_ll_report=1 $<TARGET_FILE:exit_handlers>)

choose(tests OtherUsers)
add_job(other_users env SM_LL_BTL=sm_ll,tcp ${spawning} --mca btl_tcp_if_include lo -n 2 ${tests} ${by_lane})

# Who is chosen.
set(any_ucx --mca pml_ucx_tls any --mca pml_ucx_devices any)
set(ucx_on_node ${any_ucx} -x UCX_TLS=sm,self)
set(short_modes ${program} --gtest_filter=Modes.SendrecvReplace:Collectives.Plain:Windows.* --scale=0.05)
add_job(choice.only_ucx ${launch} --mca pml ucx ${ucx_on_node} -n 3 ${short_modes}
        --nonzero=shared_collectives --zero=lane_messages)
add_job(choice.only_ucx.collectives_off ${launch} --mca pml ucx ${ucx_on_node} ${collectives_off} -n 3
        ${short_modes} --zero=lane_messages,shared_collectives)
