# The collectives, beyond the general suites.
set(by_collectives --nonzero=shared_collectives)
choose(tests PredefinedOperations PredefinedOperationsElsewhere UserOperations LooseCounts NoWaits)
add_job(collectives.corners ${launch} -n 4 ${tests} ${by_all})
choose(tests UserOperations LooseCounts NoWaits)
add_job(collectives.corners.threads ${launch} -n 3 ${tests} --thread-multiple ${by_all})
choose(tests LooseCounts NoWaits.In* Collectives.Plain Collectives.Nonblocking*)
add_job(collectives.corners.two_hosts ${scenarios}/two_hosts 1 2 ${tests} --scale=0.25 ${by_collectives})
choose(tests FallBack Counters GiveWay)
add_job(collectives.fall_back ${launch} -n 2 ${tests} ${by_all})
choose(tests GiveWay)
add_job(collectives.give_way.lane_off ${launch} ${lane_off} -n 2 ${tests} ${by_collectives})

# More ranks than read one line, with the trees of a full node.
choose(tests RandomCollectives SameBits.OnEveryRank* SameBits.From*)
add_job(collectives.made_up_node env SM_LL_MADE_UP_NODE=intel:256 ${launch} -n 35 ${tests} --scale=0.1 ${by_all})

# With unequal nodes, han gives calls back to the communicator.
choose(tests Collectives.Plain)
add_job(collectives.han ${scenarios}/two_hosts 1 3 --mca coll_han_priority 50 ${tests} --scale=0.5 ${by_collectives})

choose(tests SiteControl.AForced* PredefinedOperations.OnIntegers)
add_job(collectives.forced ${launch} --mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_allreduce_algorithm 4
        -n 2 ${tests} ${by_collectives})
choose(tests SiteControl.AHigher*)
add_job(collectives.priority ${launch} --mca coll_sm_ll_priority 5 -n 2 ${tests} ${by_lane})

add_executable(collectives_at_exit scenarios/collectives_at_exit.cpp)
target_compile_definitions(collectives_at_exit PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(collectives_at_exit PRIVATE openmpi)
add_job(collectives.at_exit ${scenarios}/says "shared_collectives=[1-9]" env MALLOC_PERTURB_=165 ${launch} -n 3
        ${scenarios}/odd_rank 0 OMPI_MCA_btl_sm_ll_report=1 $<TARGET_FILE:collectives_at_exit>)

choose(tests Collectives.Plain)
add_job(collectives.unreachable ${scenarios}/ends_saying "a collective cannot reach rank [0-3] .*Unreachable"
        env SM_LL_NETWORK=self ${scenarios}/two_hosts 2 2 ${tests})
