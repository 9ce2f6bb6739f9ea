"""The other types that the API takes or hands out. The commonest are in `mobpack` itself."""

from mobpack.api.runs import ResumeOptions, RunOptions
from mobpack.evals.reports import Comparison, Judgement, SideReport, Trial
from mobpack.hosts.member_host import MemberHost
from mobpack.packs.inspection.changes import Changes, Power, PromptChange, SettingChange, Side
from mobpack.packs.keys import NewKey
from mobpack.packs.registry.transfer import Transfer
from mobpack.packs.selection import LeftOut
from mobpack.packs.trust import ListedKey
from mobpack.web.building import SiteOptions, SiteReport
from mobpack.web.folder import PublicFile
from mobpack_runtime.agent.service import (
    SessionService,
    SessionSpec,
    TurnLink,
    TurnRequest,
    TurnResult,
)
from mobpack_runtime.engine.continuity import (
    ContinuityRecord,
    ContinuityStore,
    Lease,
    LeaseProvider,
)
from mobpack_runtime.engine.identities import IdentityStatus
from mobpack_runtime.engine.member_specs import Failure, ReconcileReport
from mobpack_runtime.files import StoredFile
from mobpack_runtime.files.calls import CallFiles
from mobpack_runtime.files.sources import Upload
from mobpack_runtime.files.uploads import Uploads
from mobpack_runtime.messages import File, Native, Reasoning, ToolCall, ToolResult, Usage
from mobpack_runtime.mob.view import MemberStatus
from mobpack_runtime.offline.drift import Drift
from mobpack_runtime.offline.recording import (
    Exchange,
    RecordedAnswer,
    RecordedDecision,
    RecordedError,
)
from mobpack_runtime.providers.catalog import Endpoint
from mobpack_runtime.providers.model import ModelReply, ModelRequest, ToolSpec
from mobpack_runtime.runs.accounting import Accounting, Spent
from mobpack_runtime.runs.file_outputs import RunOutputs
from mobpack_runtime.runs.removal import Removal
from mobpack_runtime.services.schedules.records import (
    Action,
    MisfirePolicy,
    Occurrence,
    Schedule,
    Target,
)
from mobpack_runtime.services.schedules.service import Settings as ScheduleSettings
from mobpack_runtime.services.schedules.triggers import Trigger
from mobpack_runtime.services.schedules.triggers import Values as TriggerValues
from mobpack_runtime.services.workgraph.graph import Caller as WorkGraphCaller
from mobpack_runtime.services.workgraph.records import (
    Binding,
    Claim,
    Evidence,
    ItemLink,
    WorkGraphEvent,
)
from mobpack_runtime.services.workgraph.records import Item as WorkGraphItem
from mobpack_runtime.services.workgraph.records import Snapshot as WorkGraphSnapshot
from mobpack_runtime.state.events import Edge
from mobpack_runtime.state.feed import Subscription
from mobpack_runtime.state.public_events import EventKind
from mobpack_runtime.state.summaries import RunError
from mobpack_runtime.store.blobs import BlobStore
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.extension import LockedPackage
from mobpack_runtime.team.definition.types import Definition, ProviderParams
from mobpack_signing.trust import Signature, TrustedKey, TrustPolicy

__all__ = [
    "Accounting",
    "Action",
    "Binding",
    "BlobStore",
    "CallFiles",
    "Changes",
    "Claim",
    "Comparison",
    "ContinuityRecord",
    "ContinuityStore",
    "Definition",
    "Drift",
    "Edge",
    "Endpoint",
    "EventKind",
    "Evidence",
    "Exchange",
    "Failure",
    "File",
    "IdentityStatus",
    "ItemLink",
    "Judgement",
    "Lease",
    "LeaseProvider",
    "LeftOut",
    "ListedKey",
    "LockedPackage",
    "MemberHost",
    "MemberStatus",
    "MisfirePolicy",
    "ModelReply",
    "ModelRequest",
    "Native",
    "NewKey",
    "Occurrence",
    "Power",
    "PromptChange",
    "ProviderParams",
    "PublicFile",
    "Reasoning",
    "ReconcileReport",
    "RecordedAnswer",
    "RecordedDecision",
    "RecordedError",
    "Removal",
    "ResumeOptions",
    "RunError",
    "RunOptions",
    "RunOutputs",
    "Schedule",
    "ScheduleSettings",
    "SessionService",
    "SessionSpec",
    "SettingChange",
    "Side",
    "SideReport",
    "Signature",
    "SiteOptions",
    "SiteReport",
    "Spent",
    "StoredFile",
    "Subscription",
    "Target",
    "Team",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "Transfer",
    "Trial",
    "Trigger",
    "TriggerValues",
    "TrustPolicy",
    "TrustedKey",
    "TurnLink",
    "TurnRequest",
    "TurnResult",
    "Upload",
    "Uploads",
    "Usage",
    "WorkGraphCaller",
    "WorkGraphEvent",
    "WorkGraphItem",
    "WorkGraphSnapshot",
]
