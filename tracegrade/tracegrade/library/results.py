"""What grading some input gave."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tracegrade.acceptance.verdict_text import describe
from tracegrade.common.terminal import counted, safe
from tracegrade_schemas.verdict import Finding, Gap, Result, Verdict

MAX_REJECTIONS_SHOWN = 10
_BEST_FIRST: tuple[Result, ...] = ("PASS", "INCONCLUSIVE", "FAIL")


@dataclass(frozen=True, repr=False)
class Graded:
    """True only if it is a PASS. As text, it is the report."""

    runs: list[Verdict]
    """In order of start time."""
    rejections: list[str]
    """For each span that could not be read, its place and the reason."""
    doubts: Sequence[str] = ()
    """What `policy check` warns of in the rules."""

    @property
    def verdict(self) -> Result:
        results = {run.verdict for run in self.runs}
        if "FAIL" in results:
            return "FAIL"
        # A rejected span may be the very call that would have failed its run.
        return "PASS" if results == {"PASS"} and not self.rejections else "INCONCLUSIVE"

    @property
    def findings(self) -> list[Finding]:
        return [finding for run in self.runs for finding in run.findings]

    @property
    def gaps(self) -> list[Gap]:
        return [gap for run in self.runs for gap in run.gaps]

    @property
    def warnings(self) -> list[str]:
        """The doubts and the rejections, as a person is told of them."""
        if not self.rejections:
            return [*self.doubts]
        total = f"{counted(len(self.rejections), 'span')} rejected and not graded, so this input cannot pass"
        return [*self.doubts, *self.rejections[:MAX_REJECTIONS_SHOWN], total]

    def __bool__(self) -> bool:
        return self.verdict == "PASS"

    def __repr__(self) -> str:
        results = Counter(run.verdict for run in self.runs)
        counts = [f"{results[result]:,} {result}" for result in _BEST_FIRST if results[result]]
        counts += [f"{counted(len(self.rejections), 'span')} rejected"] if self.rejections else []
        return f"<Graded {self.verdict}: {', '.join(counts)}>"

    def __str__(self) -> str:
        runs = sorted(self.runs, key=lambda run: _BEST_FIRST.index(run.verdict))
        lines = [" " * indent + line.plain for run in runs for indent, line in describe(run, compact=len(runs) > 1)]
        return "\n".join([*lines, *map(safe, self.warnings)])
