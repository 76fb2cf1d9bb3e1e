# The paths of a node with a core for each rank, under the plan of a made-up one.
choose(tests RandomTraffic RandomCollectives SameBits.OnEveryRank* Overlap)
foreach(vendor amd intel arm)
  foreach(cores 128 256)
    add_job(made_up.${vendor}_${cores} env SM_LL_MADE_UP_NODE=${vendor}:${cores} ${launch} -n 17 ${tests}
            --scale=0.1 --seed=${cores} ${by_all} --nonzero=box_sends,list_sends,pipelined_bytes,single_copy_bytes)
  endforeach()
endforeach()
choose(tests RandomTraffic RandomCollectives ManyRanks.MoreBusy*)
add_job(made_up.full_128 env SM_LL_MADE_UP_NODE=amd:128 ${launch} -n 128 ${tests} --scale=0.03 ${by_all})
choose(tests RandomTraffic RandomCollectives ManyRanks Overlap.AFewSmall*)
add_job(made_up.full_256 env SM_LL_MADE_UP_NODE=intel:256 ${launch} -n 256 ${tests} --scale=0.02 ${by_all})

choose(tests Overlap)
add_job(overlap ${launch} -n 3 ${tests} ${by_lane} --nonzero=single_copy_bytes --zero=pipelined_bytes)
add_job(overlap.yield_off ${launch} --mca mpi_yield_when_idle 0 -n 3 ${tests} ${by_lane} --nonzero=pipelined_bytes)
add_job(overlap.threads ${launch} --mca mpi_yield_when_idle 0 -n 3 ${tests} --thread-multiple ${by_lane})
choose(tests Sizes)
add_job(yield_on ${launch} --mca mpi_yield_when_idle 1 -n 2 ${tests} --scale=0.1 ${by_lane} --zero=pipelined_bytes)
