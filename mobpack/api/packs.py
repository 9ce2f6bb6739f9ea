"""The async forms of the functions that read whole packs or use the network."""

from mobpack.api.forms import async_form
from mobpack.packs.building import build
from mobpack.packs.inspection import diff, inspect
from mobpack.packs.pinning import lock
from mobpack.packs.registry.transfer import pull, push
from mobpack.packs.signing import sign, verify
from mobpack.packs.unpacking import unpack
from mobpack.packs.validation import validate
from mobpack.web.building import build_site

build_async = async_form(build)
build_site_async = async_form(build_site)
diff_async = async_form(diff)
inspect_async = async_form(inspect)
lock_async = async_form(lock)
pull_async = async_form(pull)
push_async = async_form(push)
sign_async = async_form(sign)
unpack_async = async_form(unpack)
validate_async = async_form(validate)
verify_async = async_form(verify)
