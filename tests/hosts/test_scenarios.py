"""The lifecycle scenarios again, on this folder's `world`, whose members are all on hosts."""

from tests.scenarios.test_bad_values import *  # noqa: F403
from tests.scenarios.test_cancelling import *  # noqa: F403
from tests.scenarios.test_child_mobs import *  # noqa: F403
from tests.scenarios.test_closing import *  # noqa: F403
from tests.scenarios.test_comms import *  # noqa: F403
from tests.scenarios.test_failing_stores import *  # noqa: F403
from tests.scenarios.test_files import *  # noqa: F403
from tests.scenarios.test_flows import *  # noqa: F403
from tests.scenarios.test_helpers import *  # noqa: F403
from tests.scenarios.test_hosting import *  # noqa: F403
from tests.scenarios.test_identities import *  # noqa: F403
from tests.scenarios.test_maps import *  # noqa: F403
from tests.scenarios.test_new_versions import *  # noqa: F403
from tests.scenarios.test_owed_answers import *  # noqa: F403
from tests.scenarios.test_questions import *  # noqa: F403
from tests.scenarios.test_reading import *  # noqa: F403
from tests.scenarios.test_recovery import *  # noqa: F403
from tests.scenarios.test_replies import *  # noqa: F403
from tests.scenarios.test_resumed_models import *  # noqa: F403
from tests.scenarios.test_retry import *  # noqa: F403
from tests.scenarios.test_roster import *  # noqa: F403
from tests.scenarios.test_silence import *  # noqa: F403
from tests.scenarios.test_starting_runs import *  # noqa: F403
from tests.scenarios.test_tool_loops import *  # noqa: F403
from tests.scenarios.test_warnings import *  # noqa: F403
from tests.scenarios.test_work import *  # noqa: F403
