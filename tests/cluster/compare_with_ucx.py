#!/usr/bin/python3 -B
"""Prints the costs of openib and of UCX on the same guests. Usage: compare_with_ucx.py FABRIC_COSTS [RUNS]"""

import statistics
import sys

import bed

# Both wait a minute for an acknowledgement: if a busy host pauses a guest, they would repeat packets.
OPENIB = "--mca btl self,openib --mca btl_openib_ib_timeout 24".split()
UCX_OVER_VERBS = ("--mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_NET_DEVICES=rxe0:1 "
                  "-x UCX_TLS=rc_verbs,ud_verbs,self -x UCX_UD_VERBS_ETH_DGID_CHECK=n").split()
UCX = [*"--mca pml ucx --mca btl self -x UCX_RC_TIMEOUT=60s".split(), *UCX_OVER_VERBS]


def costs(guests: bed.Bed, transport: list[str], program: str) -> dict[str, float]:
    job = guests.mpirun(["-np", "2", *transport, program])
    if job.wait(300) != 0:
        raise RuntimeError(job.output())
    lines = (line.partition(": ") for line in job.read("stdout").splitlines())
    kinds = ("start-up", "packets", "pinned")
    return {name: float(value) for name, _, value in lines if name.startswith(kinds)}


def main(program: str, runs: int) -> None:
    with bed.running() as guests:
        pairs = [(costs(guests, OPENIB, program), costs(guests, UCX, program)) for _ in range(runs)]
    print(f"| Median of {runs} runs | openib | UCX |\n|---|---|---|")
    for name in pairs[0][0]:
        ours, theirs = (statistics.median(pair[side][name] for pair in pairs) for side in (0, 1))
        print(f"| {name} | {ours:g} | {theirs:g} |")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) == 3 else 5)
