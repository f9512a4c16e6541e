"""``saddlekit tune``."""

import math
from argparse import Namespace
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any

from saddlekit import Diagnosis
from saddlekit.cli import candidates, inputs, outputs, petsc_options, race, worker
from saddlekit.cli.arguments import spelled
from saddlekit.cli.console import Console
from saddlekit.cli.race import Trial
from saddlekit.cli.runtime import Runtime, System
from saddlekit.cli.solve import setting, where
from saddlekit.cli.status import Status
from saddlekit.errors import InputError
from saddlekit.options import AUTO, DECLARATIONS

WIDTH = 34  # of the column of names
POWERS = (0, 1, -1, 2, -2, 3, -3)  # of the ratio between successive γ, from the rule's choice
GRACE = 30.0  # seconds past three times the limit, at which ranks that are stuck end the job
SLOWEST = 4  # the multiple of the best time at which a candidate is stopped
MARGIN = 0.9  # a candidate takes the lead only with less than this share of the leader's time


def run(args: Namespace, runtime: Runtime, console: Console) -> Status:
    """Race the candidates that agree with the user's options, and then values of γ."""
    outputs.check(args, runtime)
    system = inputs.load(args, runtime, console)
    console.doing("examining")
    found = inputs.diagnose(system, runtime, factorise=False)
    if found.problems:
        if not found.rows:
            raise InputError(found.problems[0])
        console.fail(found.problems[0], Status.NO_SOLUTION)
        return Status.NO_SOLUTION

    with closing(worker.Worker(args)) as child:
        return _race(_Contest(args, system, runtime, console, found, child))


def _race(contest: _Contest) -> Status:
    args, system, runtime, console = contest.args, contest.system, contest.runtime, contest.console
    found = contest.found
    console.say(f"{system.name}: {found.n + found.m:,} unknowns, on {where(runtime)}")
    console.say(f"{'candidate':<{WIDTH}}{'seconds':>9}{'set-up':>9}{'steps':>7}")
    entrants = candidates.trials(found, runtime.options)
    methods = [contest.enter(trial, contest.leader) for trial in entrants]
    rule = _fastest([trial for trial in methods if trial.gamma])
    if args.plot and not rule and runtime.options.get("method", AUTO) in (AUTO, "augmented"):
        trial = Trial("augmented, given longer", runtime.options | {"method": "augmented"})
        methods.append(contest.enter(trial, contest.leader, leniency=5))
        rule = _fastest(methods[-1:])
    sweep = contest.sweep(rule) if rule and runtime.options.get("gamma", AUTO) == AUTO else []

    winner = contest.leader
    if winner is None:
        console.warn("error: no candidate reached a verified answer; try saddlekit inspect")
    else:
        auto, best = methods[0].seconds, winner.seconds
        gain = f", {auto / best:.2g} times as fast as auto" if auto and best else ""
        console.say(f"\nwinner: {winner.name}{gain * (winner is not methods[0])}")
        console.say(f"wrote {args.output}" if args.output else contest.options_file(winner).strip())
    if args.plot is not None:
        outputs.draw(args.plot, "tuning", runtime, system.name, methods, rule, sweep, winner)
        console.say(f"wrote {args.plot}")
    seen = [trial.unused for trial in methods if trial.unused is not None]
    unused = set.intersection(*seen) if seen else set()
    petsc_options.warn_unused(unused, console)

    status = Status.OK if winner else Status.NOT_CONVERGED
    facts = {
        "winner": winner and _facts(winner),
        "candidates": [_facts(trial) for trial in methods],
        "rule_gamma": rule.gamma if rule and sweep else None,
        "sweep": [_facts(trial) for trial in sweep],
        "output": args.output if winner else None,
    }
    console.report(facts | setting(runtime, unused), status)
    return status


@dataclass
class _Contest:
    """Runs trials, and keeps the options file up to date with the leader."""

    args: Namespace
    system: System
    runtime: Runtime
    console: Console
    found: Diagnosis
    child: worker.Worker
    leader: Trial | None = None

    def enter(self, trial: Trial, pacer: Trial | None, leniency: int = 1) -> Trial:
        """Run a trial, for no more than a few times as long as `pacer` took."""
        limit = self.args.limit
        if pacer and pacer.seconds:
            limit = min(limit, leniency * max(SLOWEST * pacer.seconds, race.SHORT))
        self.console.doing(f"trying {trial.name}, for {limit:.2g} s at most")
        trial = self.child.run(trial, limit) or self._run_here(trial, limit)
        if trial.seconds is None:
            self.console.say(f"{trial.name:<{WIDTH}}  {trial.failure}")
            return trial
        times = f"{trial.seconds:9.3f}{trial.setup_time:9.3f}"
        self.console.say(f"{trial.name:<{WIDTH}}{times}{trial.iterations:7d}")
        if trial.seconds < MARGIN * ((self.leader and self.leader.seconds) or math.inf):
            self.leader, text = trial, self.options_file(trial)
            if self.args.output is not None:
                outputs.write(
                    self.args.output, lambda to: to.write_text(text, "utf-8"), self.runtime
                )
        return trial

    def _run_here(self, trial: Trial, limit: float) -> Trial:
        """Run a trial in this process, unless it would be stuck in a factorisation."""
        seconds = self.found.factor_seconds or 0
        if candidates.factorises(trial.options) and seconds > limit:
            return replace(trial, failure=f"skipped: factorising would take about {seconds:.2g} s")
        race.warm_up(trial, self.runtime)
        return race.run(trial, self.system, self.runtime, limit, 3 * limit + GRACE)

    def sweep(self, rule: Trial) -> list[Trial]:
        """Trials of `rule` at other γ, going outward in each direction until one fails."""
        self.console.say(f"\ngamma, for {rule.name}; the rule chose {rule.gamma:.3g}")
        trials, directions = [], {True, False}
        # A factorisation of the augmented block tolerates a wider range of γ than multigrid does.
        ratio = 100.0 if rule.options.get("h_solver") == "direct" else 10.0
        for power in POWERS:
            if (power > 0) in directions:
                gamma = float(f"{(rule.gamma or 0) * ratio**power:.3g}")
                trial = Trial(f"augmented, gamma {gamma:g}", rule.options | {"gamma": gamma})
                trials.append(replace(self.enter(trial, rule), gamma=gamma))
                if power and trials[-1].failure:
                    directions.remove(power > 0)
        return sorted(trials, key=lambda trial: trial.gamma or 0)

    def options_file(self, trial: Trial) -> str:
        """What makes any PETSc program solve as this trial did."""
        chosen = {"rtol": DECLARATIONS["rtol"].default} | trial.options
        settings = petsc_options.PLUGIN | {DECLARATIONS[k].key: spelled(chosen[k]) for k in chosen}
        inner = self.runtime.inner_options()
        settings |= {key: inner[key] for key in inner if key not in (trial.unused or ())}
        outcome = (
            f"{trial.seconds:.3g} s on {where(self.runtime)}, converged at step {trial.iterations}"
        )
        lines = [f"# saddlekit tune: {trial.name}; {outcome}"]
        lines += [
            f"-{key} {petsc_options.quoted(value)}".strip() for key, value in settings.items()
        ]
        return "\n".join(lines) + "\n"


def _fastest(trials: list[Trial]) -> Trial | None:
    return min((t for t in trials if t.seconds), key=lambda t: t.seconds or 0, default=None)


def _facts(trial: Trial) -> dict[str, Any]:
    return {name: value for name, value in asdict(trial).items() if name != "unused"}
