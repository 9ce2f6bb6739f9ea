"""Pack a team of LLM agents into one signed file, and run it.

    report = mobpack.run("team.mobpack", "Checkout errors doubled", model="openai/gpt-5.5")
    print(report.result)

Each public name is imported on first use, so that `import mobpack` and the CLI start quickly. It is
listed twice here: in a table for Python, and as an import for type checkers.
"""

from importlib import import_module

from mobpack_signing.errors import ADVISERS

TYPE_CHECKING = False  # which saves importing `typing`

# A traceback says what to do about an error, in this package's functions and arguments.
ADVISERS.append(lambda error: import_module("mobpack.api.remedies").remedy_for(error))

_MODULE_OF = {
    "eval": "mobpack.api.evals",
    "eval_async": "mobpack.api.evals",
    "files": "mobpack.api.files",
    "files_async": "mobpack.api.files",
    "read_file": "mobpack.api.files",
    "read_file_async": "mobpack.api.files",
    "Host": "mobpack.api.mobs",
    "MobBootstrapSpec": "mobpack.api.mobs",
    "PackWarning": "mobpack.api.mobs",
    "open_mob": "mobpack.api.mobs",
    "open_runtime": "mobpack.api.mobs",
    "build_async": "mobpack.api.packs",
    "build_site_async": "mobpack.api.packs",
    "diff_async": "mobpack.api.packs",
    "inspect_async": "mobpack.api.packs",
    "lock_async": "mobpack.api.packs",
    "pull_async": "mobpack.api.packs",
    "push_async": "mobpack.api.packs",
    "sign_async": "mobpack.api.packs",
    "unpack_async": "mobpack.api.packs",
    "validate_async": "mobpack.api.packs",
    "verify_async": "mobpack.api.packs",
    "mob_destroy": "mobpack.api.removing",
    "mob_destroy_async": "mobpack.api.removing",
    "mob_list": "mobpack.api.removing",
    "mob_list_async": "mobpack.api.removing",
    "prune": "mobpack.api.removing",
    "prune_async": "mobpack.api.removing",
    "rm": "mobpack.api.removing",
    "rm_async": "mobpack.api.removing",
    "cancel": "mobpack.api.runs",
    "cancel_async": "mobpack.api.runs",
    "get_run": "mobpack.api.runs",
    "get_run_async": "mobpack.api.runs",
    "logs": "mobpack.api.runs",
    "logs_async": "mobpack.api.runs",
    "resume": "mobpack.api.runs",
    "resume_async": "mobpack.api.runs",
    "retry": "mobpack.api.runs",
    "retry_async": "mobpack.api.runs",
    "run": "mobpack.api.runs",
    "run_async": "mobpack.api.runs",
    "runs": "mobpack.api.runs",
    "runs_async": "mobpack.api.runs",
    "eval_html": "mobpack.evals.html",
    "eval_junit": "mobpack.evals.junit",
    "EvalReport": "mobpack.evals.reports",
    "member_host": "mobpack.hosts.member_host",
    "BuildReport": "mobpack.packs.building",
    "build": "mobpack.packs.building",
    "PackDiff": "mobpack.packs.inspection",
    "diff": "mobpack.packs.inspection",
    "inspect": "mobpack.packs.inspection",
    "mermaid": "mobpack.packs.inspection",
    "keygen": "mobpack.packs.keys",
    "lock": "mobpack.packs.pinning",
    "pull": "mobpack.packs.registry.transfer",
    "push": "mobpack.packs.registry.transfer",
    "PackReport": "mobpack.packs.signing",
    "SignReport": "mobpack.packs.signing",
    "sign": "mobpack.packs.signing",
    "verify": "mobpack.packs.signing",
    "init": "mobpack.packs.starters",
    "add_key": "mobpack.packs.trust",
    "list_keys": "mobpack.packs.trust",
    "remove_key": "mobpack.packs.trust",
    "revoke_key": "mobpack.packs.trust",
    "trust_policy": "mobpack.packs.trust",
    "unpack": "mobpack.packs.unpacking",
    "Validation": "mobpack.packs.validation",
    "validate": "mobpack.packs.validation",
    "McpServers": "mobpack.tools",
    "build_site": "mobpack.web.building",
    "serve_site": "mobpack.web.serving",
    "CallContext": "mobpack_runtime.agent.tools",
    "Tool": "mobpack_runtime.agent.tools",
    "ToolError": "mobpack_runtime.agent.tools",
    "Approval": "mobpack_runtime.engine.approvals",
    "Decision": "mobpack_runtime.engine.approvals",
    "Question": "mobpack_runtime.engine.questions",
    "MobContext": "mobpack_runtime.engine.context",
    "IdentityHooks": "mobpack_runtime.engine.continuity",
    "Feature": "mobpack_runtime.engine.features",
    "Hooks": "mobpack_runtime.engine.hooks",
    "MemberBuild": "mobpack_runtime.engine.hooks",
    "LaunchMode": "mobpack_runtime.engine.member_specs",
    "MEMBER_STATE_ACTIVE": "mobpack_runtime.engine.member_specs",
    "MEMBER_STATE_RETIRING": "mobpack_runtime.engine.member_specs",
    "MemberSnapshot": "mobpack_runtime.engine.member_specs",
    "MemberSpec": "mobpack_runtime.engine.member_specs",
    "SpawnSpec": "mobpack_runtime.engine.member_specs",
    "WorkResult": "mobpack_runtime.engine.member_specs",
    "MobOptions": "mobpack_runtime.engine.setup",
    "InputError": "mobpack_runtime.errors",
    "MobError": "mobpack_runtime.errors",
    "MobpackError": "mobpack_runtime.errors",
    "ModelError": "mobpack_runtime.errors",
    "RefusedError": "mobpack_runtime.errors",
    "StoreError": "mobpack_runtime.errors",
    "RunFile": "mobpack_runtime.files",
    "NewFile": "mobpack_runtime.files.sources",
    "Limits": "mobpack_runtime.limits.runs",
    "Image": "mobpack_runtime.messages",
    "Message": "mobpack_runtime.messages",
    "Text": "mobpack_runtime.messages",
    "Mob": "mobpack_runtime.mob.handle",
    "Runtime": "mobpack_runtime.mob.runtime",
    "MobView": "mobpack_runtime.mob.view",
    "Store": "mobpack_runtime.ports",
    "Model": "mobpack_runtime.providers.model",
    "ScriptedModel": "mobpack_runtime.providers.scripted",
    "ListedMob": "mobpack_runtime.runs.removal",
    "Removed": "mobpack_runtime.runs.removal",
    "RunReport": "mobpack_runtime.runs.reports",
    "RunWarning": "mobpack_runtime.runs.warnings",
    "Schedules": "mobpack_runtime.services.schedules.service",
    "WorkGraph": "mobpack_runtime.services.workgraph.graph",
    "ToolAccess": "mobpack_runtime.state.events",
    "PublicEvent": "mobpack_runtime.state.public_events",
    "RunSummary": "mobpack_runtime.state.summaries",
    "DefinitionError": "mobpack_runtime.team.definition.diagnostics",
    "Diagnostic": "mobpack_runtime.team.definition.diagnostics",
}

if TYPE_CHECKING:
    from mobpack.api.evals import eval as eval
    from mobpack.api.evals import eval_async as eval_async
    from mobpack.api.files import files as files
    from mobpack.api.files import files_async as files_async
    from mobpack.api.files import read_file as read_file
    from mobpack.api.files import read_file_async as read_file_async
    from mobpack.api.mobs import Host as Host
    from mobpack.api.mobs import MobBootstrapSpec as MobBootstrapSpec
    from mobpack.api.mobs import PackWarning as PackWarning
    from mobpack.api.mobs import open_mob as open_mob
    from mobpack.api.mobs import open_runtime as open_runtime
    from mobpack.api.packs import build_async as build_async
    from mobpack.api.packs import build_site_async as build_site_async
    from mobpack.api.packs import diff_async as diff_async
    from mobpack.api.packs import inspect_async as inspect_async
    from mobpack.api.packs import lock_async as lock_async
    from mobpack.api.packs import pull_async as pull_async
    from mobpack.api.packs import push_async as push_async
    from mobpack.api.packs import sign_async as sign_async
    from mobpack.api.packs import unpack_async as unpack_async
    from mobpack.api.packs import validate_async as validate_async
    from mobpack.api.packs import verify_async as verify_async
    from mobpack.api.removing import mob_destroy as mob_destroy
    from mobpack.api.removing import mob_destroy_async as mob_destroy_async
    from mobpack.api.removing import mob_list as mob_list
    from mobpack.api.removing import mob_list_async as mob_list_async
    from mobpack.api.removing import prune as prune
    from mobpack.api.removing import prune_async as prune_async
    from mobpack.api.removing import rm as rm
    from mobpack.api.removing import rm_async as rm_async
    from mobpack.api.runs import cancel as cancel
    from mobpack.api.runs import cancel_async as cancel_async
    from mobpack.api.runs import get_run as get_run
    from mobpack.api.runs import get_run_async as get_run_async
    from mobpack.api.runs import logs as logs
    from mobpack.api.runs import logs_async as logs_async
    from mobpack.api.runs import resume as resume
    from mobpack.api.runs import resume_async as resume_async
    from mobpack.api.runs import retry as retry
    from mobpack.api.runs import retry_async as retry_async
    from mobpack.api.runs import run as run
    from mobpack.api.runs import run_async as run_async
    from mobpack.api.runs import runs as runs
    from mobpack.api.runs import runs_async as runs_async
    from mobpack.evals.html import eval_html as eval_html
    from mobpack.evals.junit import eval_junit as eval_junit
    from mobpack.evals.reports import EvalReport as EvalReport
    from mobpack.hosts.member_host import member_host as member_host
    from mobpack.packs.building import BuildReport as BuildReport
    from mobpack.packs.building import build as build
    from mobpack.packs.inspection import PackDiff as PackDiff
    from mobpack.packs.inspection import diff as diff
    from mobpack.packs.inspection import inspect as inspect
    from mobpack.packs.inspection import mermaid as mermaid
    from mobpack.packs.keys import keygen as keygen
    from mobpack.packs.pinning import lock as lock
    from mobpack.packs.registry.transfer import pull as pull
    from mobpack.packs.registry.transfer import push as push
    from mobpack.packs.signing import PackReport as PackReport
    from mobpack.packs.signing import SignReport as SignReport
    from mobpack.packs.signing import sign as sign
    from mobpack.packs.signing import verify as verify
    from mobpack.packs.starters import init as init
    from mobpack.packs.trust import add_key as add_key
    from mobpack.packs.trust import list_keys as list_keys
    from mobpack.packs.trust import remove_key as remove_key
    from mobpack.packs.trust import revoke_key as revoke_key
    from mobpack.packs.trust import trust_policy as trust_policy
    from mobpack.packs.unpacking import unpack as unpack
    from mobpack.packs.validation import Validation as Validation
    from mobpack.packs.validation import validate as validate
    from mobpack.tools import McpServers as McpServers
    from mobpack.web.building import build_site as build_site
    from mobpack.web.serving import serve_site as serve_site
    from mobpack_runtime.agent.tools import CallContext as CallContext
    from mobpack_runtime.agent.tools import Tool as Tool
    from mobpack_runtime.agent.tools import ToolError as ToolError
    from mobpack_runtime.engine.approvals import Approval as Approval
    from mobpack_runtime.engine.approvals import Decision as Decision
    from mobpack_runtime.engine.context import MobContext as MobContext
    from mobpack_runtime.engine.continuity import IdentityHooks as IdentityHooks
    from mobpack_runtime.engine.features import Feature as Feature
    from mobpack_runtime.engine.hooks import Hooks as Hooks
    from mobpack_runtime.engine.hooks import MemberBuild as MemberBuild
    from mobpack_runtime.engine.member_specs import MEMBER_STATE_ACTIVE as MEMBER_STATE_ACTIVE
    from mobpack_runtime.engine.member_specs import MEMBER_STATE_RETIRING as MEMBER_STATE_RETIRING
    from mobpack_runtime.engine.member_specs import LaunchMode as LaunchMode
    from mobpack_runtime.engine.member_specs import MemberSnapshot as MemberSnapshot
    from mobpack_runtime.engine.member_specs import MemberSpec as MemberSpec
    from mobpack_runtime.engine.member_specs import SpawnSpec as SpawnSpec
    from mobpack_runtime.engine.member_specs import WorkResult as WorkResult
    from mobpack_runtime.engine.questions import Question as Question
    from mobpack_runtime.engine.setup import MobOptions as MobOptions
    from mobpack_runtime.errors import InputError as InputError
    from mobpack_runtime.errors import MobError as MobError
    from mobpack_runtime.errors import MobpackError as MobpackError
    from mobpack_runtime.errors import ModelError as ModelError
    from mobpack_runtime.errors import RefusedError as RefusedError
    from mobpack_runtime.errors import StoreError as StoreError
    from mobpack_runtime.files import RunFile as RunFile
    from mobpack_runtime.files.sources import NewFile as NewFile
    from mobpack_runtime.limits.runs import Limits as Limits
    from mobpack_runtime.messages import Image as Image
    from mobpack_runtime.messages import Message as Message
    from mobpack_runtime.messages import Text as Text
    from mobpack_runtime.mob.handle import Mob as Mob
    from mobpack_runtime.mob.runtime import Runtime as Runtime
    from mobpack_runtime.mob.view import MobView as MobView
    from mobpack_runtime.ports import Store as Store
    from mobpack_runtime.providers.model import Model as Model
    from mobpack_runtime.providers.scripted import ScriptedModel as ScriptedModel
    from mobpack_runtime.runs.removal import ListedMob as ListedMob
    from mobpack_runtime.runs.removal import Removed as Removed
    from mobpack_runtime.runs.reports import RunReport as RunReport
    from mobpack_runtime.runs.warnings import RunWarning as RunWarning
    from mobpack_runtime.services.schedules.service import Schedules as Schedules
    from mobpack_runtime.services.workgraph.graph import WorkGraph as WorkGraph
    from mobpack_runtime.state.events import ToolAccess as ToolAccess
    from mobpack_runtime.state.public_events import PublicEvent as PublicEvent
    from mobpack_runtime.state.summaries import RunSummary as RunSummary
    from mobpack_runtime.team.definition.diagnostics import DefinitionError as DefinitionError
    from mobpack_runtime.team.definition.diagnostics import Diagnostic as Diagnostic
else:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'mobpack' has no attribute '{name}'")
        return getattr(import_module(_MODULE_OF[name]), name)

    def __dir__() -> list[str]:
        return __all__
