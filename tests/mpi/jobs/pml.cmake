# The lane in front of each PML, and ranks that disagree.
set(requests Errors Restarts Wildcards)
choose(tests ${requests})
add_job(requests ${launch} -n 3 ${tests} ${by_lane})
choose(tests Errors Lane.Callbacks* Lane.Freed*)
add_job(requests.threads ${launch} -n 3 ${tests} --thread-multiple ${by_lane})
choose(tests Errors Restarts)
add_job(requests.lane_off ${launch} ${lane_off} -n 2 ${tests} --thread-multiple ${by_btl})

add_executable(exit_handlers scenarios/exit_handlers.cpp)
target_compile_definitions(exit_handlers PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(exit_handlers PRIVATE openmpi)
set(says ${scenarios}/says)
add_job(exit_handlers ${says} "lane_messages=[1-9]" env MALLOC_PERTURB_=165 ${launch} -n 2 ${scenarios}/odd_rank 0
        OMPI_MCA_btl_sm_ll_report=1 $<TARGET_FILE:exit_handlers>)

choose(tests OtherUsers)
add_job(other_users env SM_LL_BTL=sm_ll,tcp ${spawning} --mca btl_tcp_if_include lo -n 2 ${tests} ${by_lane})

# Between two hosts.
set(any_ucx --mca pml_ucx_tls any --mca pml_ucx_devices any)
set(over_ucx --mca pml sm_ll,ucx ${any_ucx} -x UCX_TLS=tcp,self -x UCX_NET_DEVICES=wire)
set(over_cm --mca pml sm_ll,cm --mca mtl ofi --mca mtl_ofi_provider_include "tcp\\\;ofi_rxm" -x FI_TCP_IFACE=wire)
set(by_network ${by_all} --zero=btl_messages)
set(mixed Wildcards MixedWildcards Matching Modes.Persistent Restarts RandomTraffic RandomCollectives)

choose(tests ${requests} MixedWildcards)
add_job(network.ob1 ${scenarios}/two_hosts 2 2 ${tests} ${by_all})
choose(tests Truncation.Writes*)
add_job(network.ob1.truncation ${scenarios}/two_hosts 1 1 ${tests} --scale=0.02 --zero=btl_messages)
add_library(preempt_at_unlock MODULE scenarios/preempt_at_unlock.cpp)
set(preempted -x LD_PRELOAD=$<TARGET_FILE:preempt_at_unlock> ${program} --gtest_filter=CancelRace.*
    --scale=0.2 --thread-multiple)
add_job(cancel_race ${launch} -n 2 ${preempted} ${by_lane})
add_job(cancel_race.network ${scenarios}/two_hosts 1 1 ${preempted} --zero=btl_messages)
add_job(cancel_race.lane_off ${launch} ${lane_off} -n 2 ${preempted} ${by_btl})
foreach(network ucx cm)
  choose(tests ${mixed})
  add_job(network.${network} ${scenarios}/two_hosts 2 2 ${over_${network}} ${tests} --scale=0.1 ${by_network})
  choose(tests Threads)
  add_job(network.${network}.threads ${scenarios}/two_hosts 2 2 ${over_${network}} ${tests} --scale=0.05
          --thread-multiple ${by_network})
endforeach()
choose(tests Threads.KeepTheirOrder*)
add_job(network.ucx.first_sends ${scenarios}/connects_once ${scenarios}/two_hosts 2 2 ${over_ucx} ${tests}
        --scale=0.01 --thread-multiple ${by_lane})
choose(tests ManyPersistentCollectives)
add_job(network.ucx.persistent_tags ${scenarios}/two_hosts 1 1 ${over_ucx} ${tests} --nonzero=message_collectives)

# Who is chosen.
set(ucx_on_node ${any_ucx} -x UCX_TLS=sm,self)
if(SM_LL_OPENMPI_VERSION VERSION_LESS 5)
  set(windows Windows)  # 5.0 starts no BTL for them when only UCX is named.
endif()
choose(short_modes Modes.SendrecvReplace Collectives.Plain ${windows})
list(APPEND short_modes --scale=0.05)
add_job(choice.only_ucx ${launch} --mca pml ucx ${ucx_on_node} -n 3 ${short_modes}
        --nonzero=shared_collectives --zero=lane_messages)
add_job(choice.only_ucx.collectives_off ${launch} --mca pml ucx ${ucx_on_node} ${collectives_off} -n 3
        ${short_modes} --zero=lane_messages,shared_collectives)
set(on_site ${scenarios}/on_site)
set(short_traffic ${program} --gtest_filter=Errors.Waitall*:Collectives.Plain --scale=0.05)
set(any_btl env SM_LL_BTL=^openib,ofi,uct)
# With the lane off, the BTL's counter tells ob1 from UCX.
add_job(choice.btl_named ${on_site} ucx ${launch} ${lane_off} -n 2 ${short_traffic} ${by_btl})
add_job(choice.nothing_named ${on_site} ^cm ${any_btl} ${launch} ${lane_off} -n 2 ${short_traffic}
        --nonzero=shared_collectives --zero=btl_messages)
add_job(choice.site_names_ucx ${on_site} ucx ${any_btl} ${launch} -n 2 ${short_traffic} ${by_all})
add_job(choice.without_btl env SM_LL_BTL=self ${launch} --mca pml sm_ll,ucx ${ucx_on_node} -n 2 ${short_traffic}
        ${by_all})

# One rank differs.
set(odd_rank ${scenarios}/odd_rank)
set(no_collectives --zero=shared_collectives,message_collectives)
add_job(odd_rank.lane ${says} "node's messages, because rank 1 has pml_sm_ll_enable off"
        ${launch} -n 3 ${odd_rank} 1 OMPI_MCA_pml_sm_ll_enable=0 ${short_traffic} ${by_btl})
add_job(odd_rank.monitored ${says} "node's messages, because rank 1 .* is monitored"
        ${launch} -n 2 ${odd_rank} 1 OMPI_MCA_pml_monitoring_enable=1 ${program}
        --gtest_filter=Modes.SendrecvReplace ${by_btl})
add_job(odd_rank.collectives ${says} "the collectives, because rank 0 has coll_sm_ll_enable off"
        ${launch} -n 3 ${odd_rank} 0 OMPI_MCA_coll_sm_ll_enable=0 ${short_traffic} ${by_lane} ${no_collectives})
add_job(odd_rank.budget ${scenarios}/two_hosts 2 2 ${odd_rank} 2 OMPI_MCA_btl_sm_ll_memory_per_rank=64k
        ${program} --gtest_filter=RandomCollectives.* --scale=0.05 ${by_all})
add_job(odd_rank.without_sm_ll ${says} "the collectives, because rank 2 runs without sm_ll"
        ${scenarios}/two_hosts 2 1 ${odd_rank} 2 OMPI_MCA_btl=self,tcp ${short_traffic} ${by_lane} ${no_collectives})
# Above 32 ranks they vote.
set(many_ranks ${scenarios}/two_hosts 17 16)
set(barriers ${program} --gtest_filter=Errors.Waitall*)
add_job(odd_rank.none_of_many ${many_ranks} ${barriers} ${by_all})
add_job(odd_rank.one_of_many ${says} "the collectives, because rank 23 has coll_sm_ll_enable off"
        ${many_ranks} ${odd_rank} 23 OMPI_MCA_coll_sm_ll_enable=0 ${barriers} ${by_lane} ${no_collectives})
