"""The English words from which a draft guesses."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CHECKS = _words("verify check validate authenticate identify")
READS = CHECKS | _words(
    "get list find search read fetch look lookup query retrieve show view describe count calculate compute inspect "
    "browse preview estimate think poll peek compare grep"
)
UNDOES = _words("cancel void undo revert reverse rollback delete remove release revoke")
WRITES = UNDOES | _words(
    "create add insert update upsert modify edit set put write save send submit pay buy sell reserve approve reject "
    "assign invite grant reset replace rename move append upload publish deploy execute exec apply mark clear purge "
    "drop destroy erase wipe kill terminate enable disable merge notify increment decrement consume acquire pop sync "
    "withdraw subscribe unsubscribe activate deactivate reschedule truncate overwrite prune redeem unlock confirm"
)
# In `get_order` these are nouns; before the read verb, or after `and`, they are verbs.
WRITES_OR_NOUNS = _words(
    "order book refund transfer post email mail message schedule charge issue open close run start stop share "
    "exchange return change commit push patch archive reply forward register record log store place lock claim "
    "purchase deposit import restore file make"
)
RUNS = _words("run exec execute")
REPORTS = _words("status state history details info summary stats eligibility options quote policy")
# Writes that no one means to make twice with the same arguments.
ONCE_ONLY = _words(
    "pay payment payout charge refund transfer money withdraw deposit buy sell purchase book reserve redeem invoice"
)
MAKES = _words("create make send issue submit process execute initiate")
SHELLS = _words("bash sh zsh shell terminal exec")
SQL = _words("sql postgres postgresql mysql sqlite")
POLLS = _words("poll wait status progress watch ping sleep tail")
JOINERS = _words("and or then")
HANDOFFS = _words("escalate handoff handover")
PEOPLE = _words("human humans operator person supervisor agent agents")
FILLERS = JOINERS | _words("by to from for of in the a all new details info status id")

IDS = _words("id ids number ref reference sku")
KEYS = _words("idempotency idempotence idempotent idem dedup dedupe deduplication")
LIKELY_KEYS = _words("requestid requestkey clienttoken clientrequestid clientrequesttoken operationid nonce key")
KEY_PARTS = _words("key token nonce uuid guid request req txn operation op attempt client correlation")
# A coding agent runs its tests again after each edit, and may put a file back as it was.
CODING_TOOLS = _words(
    "Bash PowerShell Edit Write NotebookEdit run_shell_command write_file replace "
    "exec_command shell shell_command write_stdin apply_patch wait_agent"
)
REMARKS = _words("reason note notes memo summary description")
DESTINATIONS = _words("to cc bcc recipient recipients email url iban account payee participants phone destination")
PARTIES = _words("from to cc bcc sender recipient recipients participants attendees owner author shared")
FREE_TEXT = REMARKS | _words(
    "body content text message messages comment comments subject review reviews snippet html bio title"
)
OUTSIDE_SOURCES = _words(
    "web webpage page url website internet browse email emails mail inbox message messages file files document "
    "documents review reviews comments attachment"
)
