#!/usr/bin/python3
"""Compares the sm_ll routing engine with OpenSM's minhop, updn and ftree on ibsim.

Prints Markdown tables, and a verdict on each target. Exits with 1 if one is missed.
"""

import argparse
import contextlib
import json
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from simulator import ALL_LINKS, Fabric, OpenSm, Tree, changes, fat_tree, shares, simulate

OURS = "sm_ll"
RIVALS = ("minhop", "updn", "ftree")
ENGINES = (*RIVALS, OURS)
CLEARLY_LOWER = 0.8
Verdicts = Iterator[tuple[str, bool]]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


@contextlib.contextmanager
def managed(fabric: Fabric, engine: str, *options: str) -> Iterator[OpenSm]:
    """updn and ftree get the roots, without which ftree gives up on a damaged tree. Ours does not."""
    roots = ["-a", str(fabric.roots)] if engine in ("updn", "ftree") else []
    with fabric.opensm(engine, *roots, *options) as manager:
        if engine == OURS and manager.engine_used() != OURS:
            raise RuntimeError(f"the plugin did not route:\n{manager.log.read_text()[-2000:]}")
        yield manager


def label(engine: str, manager: OpenSm) -> str:
    return engine if manager.engine_used() == engine else f"{engine} (fell back)"


def speed(build: Path, pods: int) -> Verdicts:
    tree = fat_tree(pods)
    heading(f"{len(tree.hosts):,} hosts", "Computed, s", "Handed to the sender, s", "Acknowledged, s",
            "Peak memory, MiB")
    computed, handed, acknowledged = {}, {}, {}
    for engine in reversed(ENGINES):
        with simulate(tree, build) as fabric, managed(fabric, engine) as manager:
            if engine == OURS:
                # OpenSM logs nothing between computing and queueing the tables, but the plugin does.
                # Every engine queues the same blocks, so that time is taken off them all.
                queueing = manager.seconds_between("sm_ll: routed", "tables configured")
                timer = [build / "bench/routing/time_routing", fabric.save("ibnetdiscover")]
                library = json.loads(subprocess.run(timer, capture_output=True, check=True).stdout)
                row("sm_ll library", f"{library['seconds']:.3f}", "", "", f"{library['peak_mib']:.0f}")
            start = "STARTING SWITCH TABLE CONFIG"
            computed[engine] = manager.seconds_between("building routing", "tables configured") - queueing
            handed[engine] = manager.seconds_between(start, "tables configured")
            acknowledged[engine] = manager.seconds_between(start, "CONFIGURED FOR UNICAST")
            times = [f"{stage[engine]:.2f}" for stage in (computed, handed, acknowledged)]
            row(f"OpenSM, {label(engine, manager)}", *times, f"{manager.peak_mib():.0f}")
    alone = min(computed[rival] for rival in RIVALS) / library["seconds"]
    yield f"the library is {alone:.0f}x as fast as the fastest engine (target 40x)", alone >= 40
    yield f"the library peaks at {library['peak_mib']:.0f} MiB (target 64)", library["peak_mib"] <= 64
    for title, stage in (("handed to the sender", handed), ("acknowledged", acknowledged)):
        gain = min(stage[rival] for rival in RIVALS) / stage[OURS]
        yield f"inside OpenSM the tables are {title} {gain:.1f}x as fast (target 2x)", gain >= 2


class Quality(NamedTuple):
    sound: bool
    busiest: int
    shift_mean: float
    shift_worst: float


def ftree_host_order(fabric: Fabric) -> list[str]:
    """ftree lays shifts out for a host order of its own. Returns the audit options for that order."""
    dump = fabric.folder / "opensm-ftree-ca-order.dump"
    if not dump.exists():
        return []
    ports = re.findall(r"^\[\d+\]\((\w+)\).*?# lid (\d+)", fabric.save("ibnetdiscover").read_text(), re.M)
    guids = {int(lid): guid for guid, lid in ports}
    lids = [int(line.split()[0], 16) for line in dump.read_text().splitlines()]
    (fabric.folder / "order").write_text("".join(f"0x{guids[lid]}\n" for lid in lids if lid in guids))
    return ["--shift-order", str(fabric.folder / "order")]


def measure_quality(build: Path, tree: Tree, engine: str, title: str) -> Quality:
    with simulate(tree, build) as fabric, managed(fabric, engine, "-D", "0x43") as manager:
        reports = [fabric.audit("--shift")]
        if own_order := ftree_host_order(fabric):
            reports.append(fabric.audit(*own_order))
        report = reports[0]
        shift = min(((r["shift"]["mean"], r["shift"]["worst"]) for r in reports if "shift" in r),
                    default=(float("inf"), float("inf")))
        agrees = fabric.ibdmchk_agrees()
        result = Quality(report["passed"] and agrees, report["busiest_links"][0]["paths"], *shift)
        row(title, label(engine, manager), report["unreachable"]["pairs"],
            "yes" if report["credit_loop"] else "no", "passes" if agrees else "fails", f"{result.busiest:,}",
            f"{result.shift_mean:.2f}", result.shift_worst)
        return result


def quality(build: Path, pods: int, seed: int) -> Verdicts:
    whole = fat_tree(pods)
    heading(f"{len(whole.hosts):,} hosts, cables missing", "Engine", "Unreachable pairs", "Credit loop",
            "ibdmchk", "Busiest link, paths", "Shift: mean", "Shift: worst")
    for damage in (0, 0.01, 0.05):
        tree = whole.damaged(damage, seed)
        results = {engine: measure_quality(build, tree, engine, f"{damage:.0%}") for engine in ENGINES}
        ours = results.pop(OURS)
        case = f"{len(whole.hosts):,} hosts, {damage:.0%} missing"
        busiest = ours.busiest / min(rival.busiest for rival in results.values())
        shift = ours.shift_mean / min(rival.shift_mean for rival in results.values())
        yield f"{case}: all pairs reachable, no credit loop", ours.sound
        yield f"{case}: busiest link at {busiest:.2f} of the best rival's (target 1)", busiest <= 1
        if damage == 0:
            yield f"{case}: no shift shares a link", ours.shift_worst == 1
        else:
            # A leaf that lacks an uplink must put two flows on another, in nearly every shift.
            floor = " and at the floor of 2 flows" if ours.shift_mean <= 2 else ""
            yield f"{case}: shifts at {shift:.2f} of the best rival's{floor}", shift <= CLEARLY_LOWER


def restoring(build: Path, pods: int, seed: int) -> Verdicts:
    tree = fat_tree(pods)
    heading(f"{len(tree.hosts):,} hosts, six cables restored", "Engine", "Entries changed",
            "Least share carried", "Changed by the next sweep")
    for level, title in (("L", "leaf to spine"), ("S", "spine to core")):
        candidates = [cable for cable in tree.cables if cable.lower.startswith(level)]
        if not candidates:
            continue
        cables = random.Random(seed).sample(candidates, 6)
        changed, share, again = {}, {}, {}
        for engine in ENGINES:
            with simulate(tree, build) as fabric:
                fabric.set_cables(cables, up=False)
                with managed(fabric, engine) as manager:
                    before = fabric.tables()
                    fabric.set_cables(cables, up=True)
                    manager.sweep()
                    after = fabric.tables()
                    changed[engine] = changes(before, after)
                    share[engine] = min(shares(tree, fabric.audit(*ALL_LINKS), cables))
                    manager.sweep()
                    again[engine] = changes(after, fabric.tables())
                    row(title, label(engine, manager), f"{changed[engine]:,}", f"{share[engine]:.2f}",
                        again[engine])
        best = min(changed[rival] for rival in RIVALS)
        yield f"{title}: {changed[OURS]} entries change, the best rival changes {best}", changed[OURS] <= best
        yield f"{title}: restored cables carry {share[OURS]:.2f} of an even share", share[OURS] >= 0.99
        yield f"{title}: an unchanged fabric changes no entry", again[OURS] == 0


def main() -> int:
    parts = ["speed", "quality", "restoring"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--speed-pods", type=int, default=36, help="324 hosts each; 1 means two levels")
    parser.add_argument("--pods", type=int, nargs="+", default=[1, 4], help="likewise, for the other parts")
    parser.add_argument("--seed", type=int, default=1, help="chooses the missing cables")
    args = parser.parse_args()

    verdicts: list[tuple[str, bool]] = []
    if "speed" in args.only:
        verdicts += speed(args.build, args.speed_pods)
    if "quality" in args.only:
        for pods in args.pods:
            verdicts += quality(args.build, pods, args.seed)
    if "restoring" in args.only:
        verdicts += restoring(args.build, args.pods[-1], args.seed)
    print()
    for text, met in verdicts:
        print("met   " if met else "MISSED", text)
    return 0 if all(met for _, met in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
