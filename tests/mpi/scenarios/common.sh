# shellcheck shell=bash
# Sourced by each scenario.
set -euo pipefail

scenarios=$(dirname "$(realpath "$0")")
# shellcheck disable=SC2034
launch=$scenarios/../launch

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Also for mpirun's session folder. Its name holds a process id, which every isolated run has alike.
make_scratch() {
  scratch=$(mktemp -d)
  export TMPDIR=$scratch
  trap 'rm -rf "$scratch"' EXIT
}

# Starts this script again in namespaces of its own, with a scratch folder. Its mounts, links and processes all
# end with it.
isolate() {
  if [[ $$ != 1 ]]; then
    exec unshare --map-root-user --mount --net --uts --ipc --pid --fork --kill-child --mount-proc "$0" "$@"
  fi
  ip link set lo up
  make_scratch
}

# Prints the process ids of the ranks under a background $launch, once all have mapped the node's segment.
wait_for_ranks() {
  local job=$1 count=$2 mpirun rank ready
  while kill -0 "$job" 2>/dev/null; do
    ready=()
    for mpirun in $(pgrep -P "$job"); do
      for rank in $(pgrep -P "$mpirun"); do
        if grep -qs memfd:sm_ll "/proc/$rank/maps"; then ready+=("$rank"); fi
      done
    done
    if ((${#ready[@]} == count)); then
      echo "${ready[@]}"
      return
    fi
    sleep 0.1
  done
  fail "the job ended before its $count ranks had mapped a segment named sm_ll"
}

# Checks the output of a job that ran with btl_sm_ll_report.
require_counted() {
  local counter=$1 log=$2
  grep -Eq "${counter}[^0-9a-z]+[1-9]" "$log" || fail "the report shows no $counter: $(cat "$log")"
}
