"""Which policy and task contract a run is held to."""

from operator import attrgetter
from typing import NamedTuple

from tracegrade_graders.base.logic import Reason
from tracegrade_graders.base.tokens import SIGN, redacted
from tracegrade_graders.history.run_history import History
from tracegrade_graders.policy.rulebook import CompiledPolicy, CompiledTask, Rulebook
from tracegrade_graders.runs.assembly import Run
from tracegrade_schemas import attributes as names
from tracegrade_schemas.task import EVERY_TENANT
from tracegrade_schemas.tenancy import tenant_of

_name_of = attrgetter("name")


class Choice(NamedTuple):
    policy: CompiledPolicy | None
    task: CompiledTask | None
    task_doubt: str | None
    """Why a contract that may be the run's was not used."""
    is_certain: bool
    """False where a lost root or a redacted name could have chosen otherwise."""
    losses: tuple[Reason, ...] = ()


def choose(history: History, rulebook: Rulebook) -> Choice:
    run = history.run
    policy, is_certain = _best_policy(run, rulebook)
    task_id = run.text(names.TASK_ID) if rulebook.tasks else None
    task, doubt = _own_contract(run, rulebook.contracts.get(task_id or "", {})) if rulebook.tasks else (None, None)
    service = run.roots[0].span.service if run.roots else None
    chosen_by = [run.text(names.AGENT_NAME), run.text(names.TASK_TYPE), service, task_id, *map(_name_of, history.calls)]
    if SIGN in " ".join(filter(None, chosen_by)):
        losses = redacted("Choosing the run's policy, task contract or tools needs").reasons
        return Choice(policy, task, doubt, False, losses)
    return Choice(policy, task, doubt, is_certain)


def _own_contract(run: Run, by_tenant: dict[str, CompiledTask]) -> tuple[CompiledTask | None, str | None]:
    """Findings quote the contract, and an agent can name any task. So it never gets one that may be another's."""
    if not by_tenant:
        return None, None
    tenant = run.text(names.TENANT_ID) or ""
    if tenant in by_tenant:
        return by_tenant[tenant], None
    owners = by_tenant.keys() - {"", EVERY_TENANT}
    if owners and not tenant:
        if len(by_tenant) == 1:  # no tenant's key can read this run
            return by_tenant[owners.pop()], None
        return None, f"The task has contracts for several tenants. Set {names.TENANT_ID} on the run's root span."
    if owners and (SIGN in tenant or tenant.casefold() in map(str.casefold, owners)):
        return None, "The run's tenant is redacted, or in another letter case than the `tenant` of its task's contract."
    if EVERY_TENANT in by_tenant:
        return by_tenant[EVERY_TENANT], None
    if "" in by_tenant and tenant_of(run.id):
        return None, (
            "The task's contract was not used: the run's key has a tenant, and the contract could be another's. "
            f'Give the contract its `tenant`, or `tenant: "{EVERY_TENANT}"` if every tenant may see it.'
        )
    return by_tenant.get(""), None


def _best_policy(run: Run, rulebook: Rulebook) -> tuple[CompiledPolicy | None, bool]:
    if rulebook.sole_policy:
        return rulebook.sole_policy, True
    known: dict[str, str | None] = {}
    if run.roots:
        known = {"agent": run.text(names.AGENT_NAME), "task_type": run.text(names.TASK_TYPE)}
    services = {node.span.service for node in run.roots[:1] or run.traces[0].tops}
    service = services.pop() if len(services) == 1 else None
    matching = rulebook.candidates(**{"agent": None, "task_type": None, "service": service} | known)
    if not matching:
        return None, run.root_is_certain
    rivals = rulebook.candidates(service=service) if service and not run.roots else rulebook.policies
    return matching[0], (run.root_is_certain and not _may_have_lost_its_name(run)) or len(rivals) == 1


def _may_have_lost_its_name(run: Run) -> bool:
    """A root without a name takes that of the first agent below it, and that agent's span may be the lost one."""
    root = run.roots[0]
    if root.attributes.get(names.AGENT_NAME) or root.span.resource.get(names.AGENT_NAME):
        return False
    named = next((node for node in run.subtree(root) if node.attributes.get(names.AGENT_NAME)), None)
    orphans = (top for trace in run.traces for top in trace.tops if top.is_orphan and top is not root.top)
    return any(named is None or top.at < named.at for top in orphans)
