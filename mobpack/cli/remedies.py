"""What to do about an error, in commands and flags."""

from mobpack.cli.output import path_argument
from mobpack.platform import quoting
from mobpack.remedy_tables import Facts, RemedyTable, with_remedy
from mobpack_signing.errors import MobpackError


def _allow(facts: Facts) -> str:
    flags = " ".join(f"--allow {quoting.quote(power)}" for power in facts["powers"])
    return f"If you accept that, add: {flags}"


def _give_file(facts: Facts) -> str:
    return f"Give --file {quoting.quote(facts['name'])}=PATH."


def _convert_seed(facts: Facts) -> str:
    command = f"mobpack keygen --from {path_argument(facts['path'])} -o KEY"
    return f"If it is a seed, run `{command}` and use KEY.pub."


def _build_first(facts: Facts) -> str:
    return f"Make one with `mobpack build {path_argument(facts['path'])} -o PACK`."


REMEDIES: RemedyTable = {
    # Running
    "not_granted": _allow,
    "input_misfit": "Give --prompt or --param NAME=VALUE.",
    "no_prompt": "Give --prompt TEXT.",
    "no_param": lambda facts: f"Give --param {quoting.quote(facts['name'])}=VALUE.",
    "no_file": _give_file,
    "file_as_param": _give_file,
    "output_exists": "Choose another --output, or add --overwrite.",
    "other_flows": "Give --flow with one of them.",
    "no_flows": "Leave out --flow.",
    "no_provider": "To try the team with no model, use --model rehearsal.",
    "missing_key": "Or run a model on this machine with --model local, "
    "or try the team without one with --model rehearsal.",
    "sealed_without_model": "Add --model local.",
    "not_a_recording": "Make one with `mobpack run --record FILE`.",
    "other_teams_case": "Record this team with `mobpack run PACK --record FILE`.",
    "not_a_case": "Correct it, or record it again with `mobpack run --record FILE`.",
    # Removing
    "cancel_first": lambda facts: f"Use `mobpack cancel {quoting.quote(facts['run_id'])}`.",
    "shared_mob": lambda facts: f"Use `mobpack mob destroy {quoting.quote(facts['mob_id'])}`.",
    # Trust and grants
    "unsigned": "Sign it with `mobpack sign PACK --key KEY`, "
    "or accept it unsigned with `--trust-policy permissive`.",
    "unknown_signer": "Get the public key from its owner, then run `mobpack trust add KEY.pub` "
    "or pass `--key KEY.pub`.",
    "threshold_not_met": "Have another key sign it, or lower --threshold.",
    "wrong_key": "If that signer has a new key, add it with `mobpack trust add KEY.pub`.",
    "expired": "Ask for a newly signed copy, or accept it with `--trust-policy permissive`.",
    "too_old": "That time is the key's --signed-after limit. "
    "Get a newer release, or accept this one with `--key KEY.pub`.",
    "wrong_pack": "Widen that with `mobpack trust add KEY.pub --pack NAME`.",
    "ambiguous_key": "Give a fingerprint from `mobpack trust list`.",
    "no_such_key": "See `mobpack trust list`.",
    "keys_are_named": "Leave out --name.",
    "bad_key_name": "Give another --name.",
    "no_such_grant": "See `mobpack allow list`.",
    "grant_needs_signer": "Sign the pack and trust its key, or pass --allow to each run.",
    "several_signers": "Name it with --signer.",
    "damaged_grant": "Delete it and run `mobpack allow add` again.",
    # Building and signing
    "no_team": "Start a team with `mobpack init`.",
    "wheels_only": "For a package that has only source, use `mobpack lock DIR --allow python`.",
    "not_ed25519": "Make one with `mobpack keygen -o KEY`.",
    "maybe_a_seed": _convert_seed,
    "no_signing_key": "Add `--sign KEY`, or leave out --signer, --expires and --revision.",
    "bad_signer_name": "Give another --signer.",
    "expiry_passed": "Give --expires a later time.",
    "needs_a_pack": _build_first,
    "needs_a_file": "Download it first with `mobpack pull`.",
    "other_output": "Choose another -o.",
    "would_replace": lambda facts: f"To replace it, add `-o {path_argument(facts['path'])}`.",
    "meerkat_ignores": "Remove these, or leave out `--format meerkat`.",
    "too_large_for_meerkat": "Leave out `--format meerkat`.",
    "meerkat_revision": "Leave out --revision.",
    "meerkat_expiry": "Leave out --expires.",
    "meerkat_signed": "To sign the same content, `mobpack unpack` it and "
    "`mobpack build --sign` the folder.",
    # Servers and hosts
    "bad_url": "Check --url.",
    "no_token": "Set it, or leave out --url.",
    "no_stored_mob": "`serve` and `run --mob NAME` make one.",
    "not_externally_addressable": "Or add --internal.",
    "lost_role": lambda facts: (
        "Or move them to a new role with `mobpack serve PACK --mob "
        f"{quoting.quote(facts['mob_id'])} --rename-role {quoting.quote(facts['role'])}=NEW`."
    ),
    "role_is_gone": lambda facts: (
        "Move them to a new role by starting with "
        f"--rename-role {quoting.quote(facts['role'])}=NEW, or retire them."
    ),
    "wrong_host": "Start it with --allow-host NAME.",
    "damaged_token": "Replace it with --new-token.",
    "no_token_to_renew": "Leave out --new-token, or add --proxy.",
    "cannot_listen": "Give another --port or --host.",
    "no_hosts": "See `mobpack hosts list`.",
    "host_not_bound": "See `mobpack hosts list`.",
    "descriptor_used": "Start the host with --rebind for a new one.",
    "not_a_descriptor": "Give the file that `mobpack host --descriptor-out` wrote.",
    "unsigned_on_host": "Build and sign it, or start the host with --trust-policy permissive.",
    # Sites
    "bad_endpoint": "Check --endpoint.",
    "idle_proxy": "Or leave out --proxy.",
    "site_is_built": "Give those options to `mobpack web build`.",
    "no_deno": "Node.js 20 builds a site too; or give --pyodide a folder with Deno's wheel.",
    "no_uv": "Mend that, or put uv 0.9 or later on PATH.",
    "no_registry": "Without a registry, give --pyodide a copy of another machine's download cache.",
    "no_distribution": "Or put the file in the --pyodide folder.",
}

# Worth knowing, but no part of the error.
_HINTS = {
    "not_granted": "For a signed pack, `mobpack allow add PACK POWER` stores the grant.",
    "run_not_found": "`mobpack runs` lists them.",
}


def explain(error: MobpackError) -> str:
    return with_remedy(REMEDIES, error)


def hint_for(error: MobpackError, command: str | None) -> str | None:
    from mobpack.platform.home import is_denied_user_folder

    if is_denied_user_folder(error.__cause__ or error.__context__):
        return "To keep mobpack's files elsewhere, set MOBPACK_HOME to a folder that you can write."
    if command == "web":  # a site takes no stored grant
        return None
    return _HINTS.get(error.code)
