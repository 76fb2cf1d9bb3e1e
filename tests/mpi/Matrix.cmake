# The jobs that CTest runs. Each must exit with 0 and print nothing: no warning, and no skipped test.
set(launch ${CMAKE_CURRENT_SOURCE_DIR}/launch)
set(scenarios ${CMAKE_CURRENT_SOURCE_DIR}/scenarios)
set(program $<TARGET_FILE:mpi_tests>)

function(add_job name)
  add_test(NAME mpi.${name} COMMAND ${ARGN})
  set_tests_properties(mpi.${name} PROPERTIES TIMEOUT 330 PROCESSORS 2 FAIL_REGULAR_EXPRESSION "."
                       ENVIRONMENT SM_LL_ENV_SH=${SM_LL_ENV_SH})
endfunction()

# Sets `variable` to the command that runs these suites ("Sizes") and tests ("Sizes.ToSelf").
function(choose variable)
  list(TRANSFORM ARGN APPEND ".*" REGEX "^[^.]*$")
  list(JOIN ARGN ":" filter)
  set(${variable} ${program} --gtest_filter=${filter} PARENT_SCOPE)
endfunction()

set(alone Sizes Modes Matching Datatypes Eager Collectives RandomCollectives RandomTraffic Windows)
set(anywhere ${alone} Pairs Intercommunicators Backlog Waking SameBits)
choose(on_one_rank ${alone})
choose(on_two_hosts ${anywhere} RunAhead)
choose(general ${anywhere} Away Truncation)
choose(brief Sizes Modes Collectives RandomTraffic)
choose(random RandomTraffic RandomCollectives SameBits.OnEveryRank*)
choose(threads Threads Modes Windows)

set(lane_off --mca pml_sm_ll_enable 0)
set(collectives_off --mca coll_sm_ll_enable 0)
set(smallest_pool --mca btl_sm_ll_memory_per_rank 64k)
set(by_all --nonzero=lane_messages,shared_collectives)
set(by_lane --nonzero=lane_messages)
set(by_btl --nonzero=btl_messages --zero=lane_messages)

# The general suites and the threads, in each configuration.
function(add_configuration name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "RANKS;SCALE" "MCA;PROOF;GENERAL_PROOF")
  add_job(${name} ${launch} ${_MCA} -n ${_RANKS} ${general} --scale=${_SCALE} ${_PROOF} ${_GENERAL_PROOF})
  add_job(${name}.threads ${launch} ${_MCA} -n 3 ${threads} --scale=${_SCALE} --thread-multiple ${_PROOF})
endfunction()

add_configuration(default RANKS 4 SCALE 1 PROOF ${by_all}
                  GENERAL_PROOF --nonzero=box_sends,list_sends,single_copy_bytes,message_collectives)
add_configuration(lane_off RANKS 3 SCALE 1 MCA ${lane_off} PROOF ${by_btl} --nonzero=shared_collectives
                  GENERAL_PROOF --nonzero=box_sends,list_sends,self_sends,single_copy_bytes)
add_configuration(plain_btl RANKS 4 SCALE 0.25 MCA ${lane_off} ${collectives_off}
                  PROOF ${by_btl} --zero=shared_collectives,message_collectives)
add_configuration(smallest_pool RANKS 3 SCALE 0.25 MCA ${smallest_pool} PROOF ${by_lane}
                  GENERAL_PROOF --nonzero=pool_exhaustions,ack_drains)
add_configuration(smallest_pool_lane_off RANKS 3 SCALE 0.25 MCA ${smallest_pool} ${lane_off} PROOF ${by_btl}
                  GENERAL_PROOF --nonzero=pool_exhaustions,ack_drains)
add_configuration(no_fast_boxes RANKS 3 SCALE 0.25 MCA --mca btl_sm_ll_fast_boxes 0
                  PROOF ${by_all} --nonzero=list_sends --zero=box_sends)
add_configuration(no_single_copy RANKS 3 SCALE 0.25 MCA --mca btl_sm_ll_single_copy 0
                  PROOF ${by_all} --zero=single_copy_bytes GENERAL_PROOF --nonzero=pipelined_bytes)

add_job(one_rank ${launch} -n 1 ${on_one_rank} --scale=0.25 ${by_lane})
add_job(one_rank.lane_off ${launch} ${lane_off} -n 1 ${on_one_rank} --scale=0.25 --nonzero=self_sends)
add_job(two_ranks ${launch} -n 2 ${on_two_hosts} --scale=0.25 ${by_all})

# With a core each, ranks wait and copy differently than on a crowded node.
choose(tests Threads Modes Windows PassiveTarget)
add_job(two_ranks.threads ${launch} -n 2 ${tests} --scale=0.25 --thread-multiple ${by_all})
add_job(two_ranks.lane_off ${launch} ${lane_off} -n 2 ${on_two_hosts} --scale=0.25 ${by_btl})
choose(tests PassiveTarget Truncation)
add_job(two_ranks.single_copy ${launch} -n 2 ${tests} --nonzero=single_copy_bytes)

choose(tests Huge)
add_job(huge ${launch} -n 2 ${tests} ${by_lane})
choose(tests Lane Sleep RunAhead ManyCommunicators ManyCalls)
add_job(bounds ${launch} -n 3 ${tests} ${by_all} --nonzero=naps)
choose(tests RunAhead Sleep.CollectiveWaits)
add_job(bounds.lane_off ${launch} ${lane_off} -n 4 ${tests} --scale=0.25 ${by_btl})
choose(tests LaneThreads LaneAway)
add_job(lane_corners ${launch} ${smallest_pool} -n 7 ${tests} --thread-multiple ${by_lane})
choose(tests LaneAway)
add_job(absent_peers.lane_off ${launch} ${smallest_pool} ${lane_off} -n 12 ${tests} ${by_btl})
choose(tests OtherJobs)
set(spawning ${launch})
if(SM_LL_OPENMPI_VERSION VERSION_LESS 5)
  # With epoll, mpirun 4.1.4 at times never answers a spawned process. Without it, 5.0 does not start.
  list(PREPEND spawning env EVENT_NOEPOLL=1)
endif()
add_job(other_jobs ${spawning} -n 2 ${tests} --nonzero=btl_messages,guest_links)
add_job(other_jobs.lane_off ${spawning} ${lane_off} -n 1 ${tests} --scale=0.2 ${by_btl} --nonzero=guest_links)

foreach(ranks 5 6 7 8 9)
  add_job(ranks_${ranks} ${launch} -n ${ranks} ${random} --scale=0.2 --seed=${ranks} ${by_all})
endforeach()
choose(tests ManyRanks)
foreach(ranks 63 64 129)
  add_job(ranks_${ranks} ${launch} -n ${ranks} ${tests} --scale=0.25 ${by_all})
endforeach()
choose(tests ManyRanks RandomTraffic RandomCollectives SameBits.OnEveryRank*)
add_job(ranks_65 ${launch} -n 65 ${tests} --scale=0.1 ${by_all})

# Over tcp, only the component pt2pt has windows, and Debian switches it off.
add_job(two_hosts ${scenarios}/two_hosts 2 2 --mca osc ^ucx ${on_two_hosts} --scale=0.1 ${by_all})
add_job(two_hosts.uneven ${scenarios}/two_hosts 1 4 ${random} --scale=0.2 ${by_all})
add_job(two_hosts.lane_off ${scenarios}/two_hosts 3 2 ${lane_off} ${random} --scale=0.2 ${by_btl})
choose(tests Threads)
add_job(two_hosts.threads ${scenarios}/two_hosts 2 2 ${tests} --scale=0.1 --thread-multiple ${by_all})
choose(tests Sleep)
add_job(two_hosts.sleep ${scenarios}/two_hosts 2 1 ${tests} --nonzero=naps)

# Hostile surroundings.
list(APPEND brief --scale=0.1)
set(deny $<TARGET_FILE:deny_single_copy>)
add_job(dev_shm.small ${scenarios}/dev_shm size=4k -n 3 ${brief} ${by_all})
add_job(dev_shm.read_only ${scenarios}/dev_shm ro -n 3 ${brief} ${by_all})
add_job(killed_job ${scenarios}/killed_job ${program})
add_job(single_copy_denied ${launch} -n 3 ${deny} ${brief} ${by_all} --zero=single_copy_bytes)
add_job(single_copy_denied.one_rank ${launch} -n 1 ${deny} ${brief} ${by_all} : -n 2 ${brief} ${by_all})
add_job(single_copy_denied.lane_off ${launch} ${lane_off} -n 1 ${deny} ${brief} ${by_btl} : -n 2 ${brief} ${by_btl})
set(unshare unshare --map-current-user)
add_job(namespaces.user ${launch} -n 3 ${unshare} ${brief} ${by_all})
# Every rank is process 1 here, so a copy by process id would reach the rank itself.
add_job(namespaces.pid ${launch} -n 3 ${unshare} --pid --fork --kill-child --mount-proc ${brief} ${by_all}
        --zero=single_copy_bytes)

set(refuses ${scenarios}/bad_parameter ${program})
add_job(bad_parameter.too_little_memory ${refuses} btl_sm_ll_memory_per_rank 1000 65536 1073741824)
add_job(bad_parameter.too_much_memory ${refuses} btl_sm_ll_memory_per_rank 1073741825 65536 1073741824)
add_job(bad_parameter.fast_boxes ${refuses} btl_sm_ll_fast_boxes 65 0 64)

add_job(not_selected env SM_LL_BTL=self,vader ${launch} -n 2 ${brief}
        --zero=btl_messages,lane_messages,box_sends,list_sends,self_sends,single_copy_bytes,pipelined_bytes
        --zero=naps,shared_collectives,message_collectives,peak_fragments,segment_bytes)

add_job(hpcc ${scenarios}/hpcc lane_messages)
add_job(hpcc.plain_btl ${scenarios}/hpcc btl_messages ${lane_off} ${collectives_off})
add_job(netpipe ${scenarios}/netpipe lane_messages)
add_job(netpipe.lane_off ${scenarios}/netpipe btl_messages ${lane_off})
add_job(soak ${scenarios}/soak ${program} 3 1)
