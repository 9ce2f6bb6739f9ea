"""What to do about an error, in Python's functions and arguments. A traceback shows it."""

from mobpack.remedy_tables import RemedyTable, remedy_in
from mobpack_signing.errors import MobpackError

_PERMISSIVE = "trust=mobpack.trust_policy(policy='permissive')"
_WITH_KEY = "trust=mobpack.trust_policy(['KEY.pub'])"

REMEDIES: RemedyTable = {
    # Running
    "not_granted": lambda facts: f"If you accept that, pass allow={facts['powers']!r}",
    "input_misfit": "Pass a prompt, or params={NAME: VALUE}.",
    "no_prompt": "Pass prompt=TEXT.",
    "no_param": lambda facts: f"Pass params={{{facts['name']!r}: VALUE}}.",
    "no_file": lambda facts: f"Pass files={{{facts['name']!r}: PATH}}.",
    "file_as_param": lambda facts: f"Pass files={{{facts['name']!r}: PATH}}.",
    "output_exists": "Call mobpack.files with another folder, or with overwrite=True.",
    "other_flows": "Pass flow= with one of them.",
    "no_flows": "Leave out flow=.",
    "no_provider": "To try the team with no model, pass model='rehearsal'.",
    "sealed_without_model": "Pass model='local'.",
    "missing_key": "Or run a model on this machine with model='local', "
    "or try the team without one with model='rehearsal'.",
    "not_a_case": "Correct it, or record it again.",
    # Removing
    "cancel_first": lambda facts: f"Call mobpack.cancel({facts['run_id']!r}).",
    "shared_mob": lambda facts: f"Call mobpack.mob_destroy({facts['mob_id']!r}).",
    # Trust and grants
    "unsigned": f"Sign it with mobpack.sign(PACK, KEY), or accept it unsigned with {_PERMISSIVE}.",
    "unknown_signer": "Get the public key from its owner, then call mobpack.add_key('KEY.pub') "
    f"or pass {_WITH_KEY}.",
    "threshold_not_met": "Have another key sign it, or give trust_policy a lower threshold=.",
    "wrong_key": "If that signer has a new key, add it with mobpack.add_key('KEY.pub').",
    "expired": f"Ask for a newly signed copy, or accept it with {_PERMISSIVE}.",
    "too_old": f"Get a newer release, or accept this one with {_WITH_KEY}.",
    "wrong_pack": "Widen that with mobpack.add_key('KEY.pub', packs=[NAME]).",
    "ambiguous_key": "Pass a fingerprint from mobpack.list_keys().",
    "no_such_key": "See mobpack.list_keys().",
    "keys_are_named": "Leave out name=.",
    "bad_key_name": "Pass another name=.",
    "grant_needs_signer": "Sign the pack and trust its key, or pass allow= to each run.",
    "several_signers": "Name it with signer=.",
    "damaged_grant": "Delete it and store the grant again.",
    # Building and signing
    "no_team": "Start a team with mobpack.init(FOLDER).",
    "wheels_only": "For a package that has only source, call mobpack.lock(DIR, run_builds=True).",
    "not_ed25519": "Make one with mobpack.keygen(KEY).",
    "maybe_a_seed": lambda facts: (
        f"If it is a seed, call mobpack.keygen(KEY, from_key={facts['path']!r}) and use KEY.pub."
    ),
    "no_signing_key": "Pass sign=KEY, or leave out signer=, expires= and revision=.",
    "bad_signer_name": "Pass another signer=.",
    "expiry_passed": "Pass a later expires=.",
    "needs_a_pack": lambda facts: f"Make one with mobpack.build({facts['path']!r}, PACK).",
    "needs_a_file": "Download it first with mobpack.pull(REFERENCE).",
    "other_output": "Pass another output=.",
    "would_replace": lambda facts: f"To replace it, pass output={facts['path']!r}.",
    "meerkat_ignores": "Remove these, or leave out format='meerkat'.",
    "too_large_for_meerkat": "Leave out format='meerkat'.",
    "meerkat_revision": "Leave out revision=.",
    "meerkat_expiry": "Leave out expires=.",
    "meerkat_signed": "To sign the same content, unpack it and build the folder with sign=.",
    # Hosts
    "descriptor_used": "Start the host with rebind=True for a new one.",
    "not_a_descriptor": "Pass the `descriptor` of a member_host.",
    "unsigned_on_host": f"Build and sign it, or start the host with {_PERMISSIVE}.",
    # Sites
    "bad_endpoint": "Check endpoints=.",
    "idle_proxy": "Or leave out proxy=.",
    "damaged_token": "Replace it with new_token=True.",
    "no_token_to_renew": "Leave out new_token=, or pass proxy=.",
    "site_is_built": "Pass those options to mobpack.build_site.",
    "no_deno": "Node.js 20 builds a site too; or pass pyodide= a folder with Deno's wheel.",
    "no_uv": "Mend that, or put uv 0.9 or later on PATH.",
    "no_registry": "Without a registry, pass pyodide= a copy of another machine's download cache.",
    "no_distribution": "Or put the file in the pyodide= folder.",
}


def remedy_for(error: MobpackError) -> str:
    return remedy_in(REMEDIES, error)
