"""What a ClickHouse server demands and the embedded engine does not, after its documentation and source."""

import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

LONGEST_URL, LONGEST_FIELD, MOST_FIELDS = 2**20, 2**17, 1000
OPEN_SYSTEM_TABLES = {"one", "functions", "table_functions", "databases", "tables", "columns", "settings"}
# One byte, for the server and in the profile: an older engine heeds only the second.
_DROP_LIMITS = "".join(f"<max_{what}_size_to_drop>1</max_{what}_size_to_drop>" for what in ("table", "partition"))
_STORAGE_DOCS = Path(__file__).parents[2] / "docs" / "storage.md"
# The engine takes a replica with its own host and port for itself, and opens no socket for it.
_REPLICA = "<replica><host>127.0.0.1</host><port>1</port></replica>"
_CLUSTERS = f"""<tcp_port>1</tcp_port><macros><shard>1</shard><replica>1</replica></macros><remote_servers>
<lone><shard>{_REPLICA}</shard></lone><doubled><shard>{_REPLICA * 2}</shard></doubled></remote_servers>"""


class Refusal(RuntimeError):
    def __init__(self, code, message):
        super().__init__(f"Code: {code}. DB::Exception: {message}")


def documented_grants(*, cluster=False):
    """The GRANT statements of the docs, without their grantee."""
    one_server, on_a_cluster = re.findall(r"(?s)```sql\n([^`]*GRANT .*?)```", _STORAGE_DOCS.read_text())
    statements = re.findall(r"(?s)(GRANT .*?)\s+TO tracegrade;", one_server + (on_a_cluster if cluster else ""))
    return [" ".join(statement.split()) for statement in statements]


def _grants_for_tests():
    """Those of the docs on any database, and what tests need to arrange and clear their own."""
    documented = [re.sub(r"\btracegrade\w*\.\*", "*.*", each) for each in documented_grants(cluster=True)]
    return [*documented, "GRANT DROP, OPTIMIZE, SYSTEM MERGES ON *.*"]


@dataclass
class Setup:
    cluster: bool = False
    """It is the only server of the cluster `lone`: Distributed tables are real, and `Replicas` stands for the rest."""
    grants: list = field(default_factory=_grants_for_tests)
    profile: str = ""
    """The user's settings and constraints, in XML."""
    version: str = ""
    """What it claims to be, if not what it is."""

    def write_configuration(self):
        grants = "".join(f"<query>{each}</query>" for each in self.grants)
        Path("users.xml").write_text(
            f"<clickhouse><profiles><default>{_DROP_LIMITS}{self.profile}</default></profiles><users><default>"
            f"<password/><profile>default</profile><grants>{grants}</grants></default></users></clickhouse>"
        )
        Path("server.xml").write_text(
            f"<clickhouse><users_config>users.xml</users_config>{_DROP_LIMITS}{_CLUSTERS * self.cluster}</clickhouse>"
        )


def check_request(url, fields):
    if len(url) > LONGEST_URL or len(fields) > MOST_FIELDS:
        raise Refusal(1000, "HTML Form Exception: URI too long, or too many form fields")
    if any(len(value.encode()) > LONGEST_FIELD for value in fields.values()):
        raise Refusal(1000, "HTML Form Exception: Field value too long")


def check_system_grants(statement, grants):
    """The engine lets anyone read `system`, and a server does not. False is the answer to a CHECK GRANT."""
    granted = OPEN_SYSTEM_TABLES.union(re.findall(r"ON system\.(\w+)", " ".join(grants)))
    named = {name.decode() for name in re.findall(rb"\b(?:FROM|JOIN|ON) system\.(\w+)", statement)}
    if named <= granted or statement.startswith(b"EXPLAIN AST"):
        return True
    if statement.startswith(b"CHECK GRANT"):
        return False
    raise Refusal(
        497, f"Not enough privileges. It's necessary to have the grant SELECT ON system.{min(named - granted)}"
    )


class Replicas:
    """How replicated tables answer. A test brings a fault about with a file in the front's folder.

    `read-only`: the first replica has lost Keeper. `behind`: the replica that is read lacks the rows of `spans` that
    the file's condition excludes. Each read that this refuses adds a character to `refused`. Outside a cluster the
    replicas share their storage, as on ClickHouse Cloud, and one that is asked to catches up before it answers.
    """

    def __init__(self, *, share_storage):
        self._share_storage, self._quorums = share_storage, defaultdict(threading.Lock)

    @contextmanager
    def serving(self, statement, settings):
        is_serial = settings.get("insert_quorum", "0") != "0" and settings.get("insert_quorum_parallel") == "0"
        insert = re.match(rb"\s*INSERT INTO (\S+)", statement)
        if not insert:
            self._read(statement, settings, is_serial)
            yield
            return
        if Path("read-only").exists() and settings.get("distributed_insert_skip_read_only_replicas") != "1":
            raise Refusal(242, "Table is in readonly mode. (TABLE_IS_READ_ONLY)")
        quorum = self._quorums[settings.get("database"), insert[1]] if is_serial else threading.Lock()
        if not quorum.acquire(blocking=False):
            raise Refusal(
                286, "Another quorum insert has been already started. (UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE)"
            )
        try:
            yield
        finally:
            quorum.release()

    def _read(self, statement, settings, is_serial):
        try:
            condition = Path("behind").read_text()
        except FileNotFoundError:
            return
        is_sequential = settings.get("select_sequential_consistency") == "1"
        if b"FROM spans" not in statement or (is_sequential and self._share_storage):
            return
        if is_sequential and is_serial:
            with Path("refused").open("a") as file:
                file.write(".")
            raise Refusal(289, "Replica doesn't have part which was written to quorum. (REPLICA_IS_NOT_IN_QUORUM)")
        settings["additional_table_filters"] = f"{{'{settings['database']}.spans': '{condition}'}}"
