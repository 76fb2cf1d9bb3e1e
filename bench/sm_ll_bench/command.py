"""The command line of sm_ll-bench."""

import argparse
import importlib.util
import re
import resource
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeVar

from . import app, host, outside, peers, plan, tradeoff
from .cells import make_cells
from .contenders import EVERYONE, OURS, PEERS, SYSTEM, Contender, system_contender
from .records import Ledger
from .report import write_report
from .runner import progress, run_heat

Item = TypeVar("Item")


def number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        match = re.fullmatch(r"(\d+)\s*(?:([KMG])(?:I?B)?)?", text.strip().upper())
        value = int(match[1]) << 10 * " KMG".index(match[2] or " ") if match else -1
        if not lowest <= value <= highest:
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from {lowest} to {highest}")
        return value

    return parse


def one_of(names: Sequence[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"'{text}' is not one of {', '.join(names)}")
        return text

    return parse


def shape(text: str) -> plan.Shape:
    ranks, colon, senders = text.partition(":")
    count = number(2, 512)(ranks)
    return plan.Shape(count, number(0, count - 2)(senders) if colon else None)


def time_pattern(text: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(text, re.MULTILINE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None
    if not pattern.groups:
        raise argparse.ArgumentTypeError(f"'{text}' has no parentheses around the time")
    return pattern


def list_of(parse: Callable[[str], Item]) -> Callable[[str], list[Item]]:
    return lambda text: list(dict.fromkeys(parse(item.strip()) for item in text.strip(", ").split(",")))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sm_ll-bench", description="Measures sm_ll beside other MPIs. With no subcommand, runs tradeoff."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {host.version()}")
    commands = parser.add_subparsers(required=True)

    def add(
        name: str, run: Callable[[argparse.Namespace], int], text: str, rounds: int = 0, fewest: int = 1
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=text, description=text)
        command.set_defaults(run=run)
        if rounds:
            command.add_argument(
                "--rounds",
                type=number(fewest, 1000),
                default=rounds,
                metavar="N",
                help="turns of each contender at each case (%(default)s)",
            )
            command.add_argument(
                "--out",
                type=Path,
                default=Path("sm_ll-bench-results", name),
                metavar="DIR",
                help="where the tables and plots go (%(default)s)",
            )
        return command

    sweep = add("tradeoff", run_tradeoff, "memory against latency, by budget and rank count", rounds=12)
    sweep.add_argument(
        "--ranks",
        type=list_of(number(2, 512)),
        default=tradeoff.usual_ranks(),
        metavar="LIST",
        help="rank counts (32, 128, and one for each core)",
    )
    sweep.add_argument(
        "--budgets",
        type=list_of(number(1 << 16, 1 << 30)),
        default="64K,128K,1M",
        metavar="LIST",
        help="bytes per rank, beside the default budget (%(default)s)",
    )

    compare = add("compare", run_compare, "every case on sm_ll and on four other MPIs", rounds=4)
    compare.add_argument(
        "--groups",
        type=list_of(one_of(plan.GROUPS)),
        default=plan.GROUPS,
        metavar="LIST",
        help=f"of {', '.join(plan.GROUPS)} (all)",
    )
    compare.add_argument(
        "--cases",
        type=list_of(str),
        default="*",
        metavar="LIST",
        help="only these cases of the groups: names or globs, such as halo,'rma/put*'",
    )
    compare.add_argument(
        "--sizes",
        type=list_of(number(0, 256 << 20)),
        metavar="LIST",
        help="bytes, in place of each case's own sizes",
    )
    compare.add_argument(
        "--shapes",
        type=list_of(shape),
        metavar="LIST",
        help="in place of each group's own: 32:12 times two ranks of 32, after 12 others have talked to "
        "both; 27 times all of 27 ranks",
    )
    compare.add_argument(
        "--wait",
        type=number(0, 3600),
        default=0,
        metavar="SECONDS",
        help="in a virtual machine: how long each job with a pair waits for the other core state (0)",
    )
    job = add("app", run_app, "your own job with and without sm_ll, in turn", rounds=5, fewest=2)
    job.usage = "%(prog)s [--rounds N] [--out DIR] [--time-from REGEX] -- ARGS..."
    job.add_argument(
        "--time-from",
        type=time_pattern,
        metavar="REGEX",
        help=r"take the time from the job's output, not from the clock: 'Loop time of (\S+)'",
    )
    job.add_argument("arguments", nargs="+", metavar="ARGS", help="what you would give mpirun")
    elsewhere = add(
        "outside", run_outside, "NetPIPE, HPCC and the Intel MPI Benchmarks, beside vader", rounds=5
    )
    elsewhere.add_argument("--imb", type=Path, metavar="PROGRAM", help="an IMB-MPI1 built for this Open MPI")
    for command, names in ((compare, EVERYONE), (elsewhere, SYSTEM)):
        command.add_argument(
            "--contenders",
            type=list_of(one_of(names)),
            metavar="LIST",
            help=f"of {', '.join(names)}; the ratios are those of the first",
        )
        command.add_argument(
            "--mca",
            nargs=2,
            action="append",
            default=[],
            metavar=("NAME", "VALUE"),
            help="an MCA parameter for sm_ll and plain",
        )
        command.add_argument(
            "--baseline",
            type=Path,
            metavar="PREFIX",
            help="another build or install of sm_ll, as one more contender",
        )
    for command in (compare, add("peers", run_peers, "only install the other MPIs")):
        command.add_argument(
            "--cache",
            type=Path,
            default=peers.default_cache(),
            metavar="DIR",
            help="where the other MPIs are kept (%(default)s)",
        )
    return parser


def chosen_names(options: argparse.Namespace, usual: Sequence[str]) -> list[str]:
    names = list(options.contenders or usual)
    if "baseline" in names and not options.baseline:
        raise host.BenchError("the contender baseline needs --baseline PREFIX")
    return names + ["baseline"] if options.baseline and "baseline" not in names else names


def gather(names: Sequence[str], options: argparse.Namespace, ledger: Ledger) -> list[Contender]:
    contenders = []
    for name in names:
        if name == "baseline":
            contenders.append(system_contender(name, options.baseline.absolute()))
            continue
        if name in SYSTEM:
            contenders.append(system_contender(name).tuned(name, dict(options.mca) if name in OURS else {}))
            continue
        try:
            contenders.append(peers.peer_contender(name, options.cache.absolute()))
        except host.BenchError as error:
            ledger.notes.append(f"Could not get {name}: {error}")
            print(ledger.notes[-1], file=sys.stderr)
    if not contenders:
        raise host.BenchError("there is no contender to run")
    return contenders


def require(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise host.BenchError(f"{module} is not installed (Debian: apt-get install python3-{module})")


def prepare(options: argparse.Namespace) -> Ledger:
    """Finds now what would otherwise fail after minutes of measuring."""
    require("matplotlib")
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "samples.csv").touch()
    return Ledger()


def finish(options: argparse.Namespace, ledger: Ledger, text: str) -> int:
    ledger.write_samples(options.out / "samples.csv")
    progress("done")
    print(f"\n{text}\nTables, CSV and plots are in {options.out}")
    return 1 if ledger.ours_failed or not ledger.records else 0


def command_line() -> str:
    """As the user typed it, without the options that only name places on this machine."""
    line = shlex.join(["sm_ll-bench", *sys.argv[1:]])
    line = re.sub(r" --imb[ =]('[^']*'|\S+)", " --imb IMB-MPI1", line)
    return re.sub(r" --(out|cache|baseline)[ =]('[^']*'|\S+)", "", line)


def finish_comparison(options: argparse.Namespace, contenders: Sequence[Contender], ledger: Ledger) -> int:
    from .memory_plot import plot_memory_against_latency
    from .plots import plot_ratios

    cells = make_cells(ledger.records)
    plot_ratios(options.out, cells, contenders[0].name)
    plot_memory_against_latency(options.out / "memory-latency.svg", cells)
    return finish(options, ledger, write_report(options.out, command_line(), contenders, cells, ledger))


def run_tradeoff(options: argparse.Namespace) -> int:
    ledger = prepare(options)
    from .memory_plot import plot_memory_against_latency

    contenders = tradeoff.sweep_contenders(options.budgets)
    for ranks in options.ranks:
        run_heat(tradeoff.sweep_heat(ranks, options.rounds), contenders, ledger)
    names = [contender.name for contender in contenders]
    cells = make_cells(ledger.records)
    plot_memory_against_latency(options.out / "memory-latency.svg", cells)
    text = tradeoff.write_tradeoff(options.out, command_line(), names, cells, ledger)
    return finish(options, ledger, text)


def chosen_heats(options: argparse.Namespace) -> list[plan.Heat]:
    if "mpi4py" in options.groups:
        require("mpi4py")
    heats = plan.heats(options.groups, options.shapes, options.rounds)
    if not heats:
        raise host.BenchError(
            "--shapes: the chosen groups run in none of these"
            if options.shapes
            else "the group node needs three cores or more"
        )

    def matches(step: plan.Step, pattern: str) -> bool:
        return any(fnmatch(name, pattern) for name in (step.case, step.case.split("/")[1]))

    for pattern in options.cases:
        if not any(matches(step, pattern) for heat in heats for step in heat.steps):
            raise host.BenchError(f"--cases: nothing in the chosen groups matches '{pattern}'")
    chosen = []
    for heat in heats:
        steps = [step for step in heat.steps if any(matches(step, pattern) for pattern in options.cases)]
        if options.sizes:
            sized = {step.case for step in steps if step.size}
            steps = [
                step._replace(size=size)
                for step in steps
                for size in (options.sizes if step.case in sized else [0])
            ]
        if steps:
            chosen.append(replace(heat, steps=list(dict.fromkeys(steps)), wait_for_states=options.wait))
    return chosen


def run_compare(options: argparse.Namespace) -> int:
    heats = chosen_heats(options)
    ledger = prepare(options)
    contenders = gather(chosen_names(options, ["sm_ll", *PEERS]), options, ledger)
    for heat in heats:
        party = [
            contender
            for contender in contenders
            if contender.name in heat.able and (options.contenders or contender.name in heat.usual)
        ]
        if party:
            run_heat(heat, party, ledger)
    return finish_comparison(options, contenders, ledger)


def run_outside(options: argparse.Namespace) -> int:
    suites = list(outside.suites(options.imb))
    ledger = prepare(options)
    contenders = gather(chosen_names(options, ["sm_ll", "plain", "vader", "control"]), options, ledger)
    # These programs cannot read the counters; a job of ours, started in the same way, does.
    run_heat(plan.Heat([plan.Step("reference", "p2p/pingpong", 2, 64)]), contenders, ledger)
    ledger.records.clear()
    for suite in suites if not ledger.ours_failed else ():
        outside.run_suite(suite, contenders, options.rounds, ledger)
    return finish_comparison(options, contenders, ledger)


def run_app(options: argparse.Namespace) -> int:
    text = app.compare_runs(options.arguments, options.rounds, options.out, options.time_from)
    print(f"\n{text}\nThe times and the job's output are in {options.out}")
    return 0


def run_peers(options: argparse.Namespace) -> int:
    ledger = Ledger()
    for contender in gather([name for name in EVERYONE if name not in SYSTEM], options, ledger):
        print(f"{contender.name}: {contender.description}")
    return 1 if ledger.notes else 0


def main() -> int:
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments.insert(0, "tradeoff")
    options = make_parser().parse_args(arguments)
    for ending in (signal.SIGTERM, signal.SIGHUP):  # Unwind, so that the jobs end too.
        signal.signal(ending, signal.default_int_handler)
    # One socket per rank of every contender.
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 65536), hard_limit))
    try:
        return int(options.run(options))
    except (host.BenchError, OSError) as error:
        print(f"sm_ll-bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nsm_ll-bench: interrupted", file=sys.stderr)
        return 130
