"""The lifecycle scenarios again, on this folder's `world`, whose members are all on hosts."""

from tests.scenarios.test_comms import *  # noqa: F403
from tests.scenarios.test_flows import *  # noqa: F403
from tests.scenarios.test_helpers import *  # noqa: F403
from tests.scenarios.test_hosting import (  # noqa: F401
    test_a_changed_role_breaks_an_identity_unless_this_boot_declares_it,
    test_a_durable_identity_resumes_and_each_operation_moves_only_what_it_should,
    test_a_member_whose_revival_fails_is_broken_not_fresh,
    test_a_wrapped_service_and_an_adapter_see_every_turn_and_checkpoints_stay,
    test_lazy_identities_wake_on_work_and_the_roster_sets_edges_and_retires,
    test_the_orchestrator_can_be_told_of_a_resume,
)
from tests.scenarios.test_roster import *  # noqa: F403
from tests.scenarios.test_work import *  # noqa: F403
